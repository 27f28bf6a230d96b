import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import enumerated, errors_apart
from zoo import ZOO

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model, Table
from mrfisher.exact.elimination.engine import best_plan, offer_elimination
from mrfisher.models.identifiability import information_at_zero
from mrfisher.runtime.execution import running


def assert_matches_enumeration(model, theta):
    exact, result = enumerated(model, theta), mrf.bound(model, theta, "elimination")
    assert result.fisher == pytest.approx(exact.fisher, abs=1e-10)
    assert result.mean == pytest.approx(exact.mean, abs=1e-10)
    assert result.log_c == pytest.approx(exact.log_c, abs=1e-10)


@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_model(name):
    assert_matches_enumeration(*ZOO[name])


@given(st.integers(0, 10**6))
def test_random_factor_graphs_with_few_or_many_parameters(seed):
    rng = np.random.default_rng(seed)
    sites, states, terms = 7, int(rng.integers(2, 4)), []
    for _ in range(rng.integers(1, 6)):
        arity = rng.integers(1, 4)
        scopes = [rng.permutation(sites)[:arity] for _ in range(rng.integers(2, 5))]
        features = rng.normal(size=(rng.integers(1, 3) if arity > 1 else 1,) + (states,) * arity)
        terms.append(Table(scopes, features, rng.normal(size=len(scopes))))
    model = Model(mrf.Graph([], nodes=sites), states, terms)
    if np.linalg.cond(information_at_zero(model)) < 1e6:
        assert_matches_enumeration(model, rng.normal(size=len(model.names)) / 2)


def test_a_dense_network_of_78_parameters():
    pairs = list(itertools.combinations(range(12), 2))
    terms = [Table([(i,)], [0, 1]) for i in range(12)] + [
        Table([p], [[0, 0], [0, 1]]) for p in pairs
    ]
    theta = np.random.default_rng(0).normal(size=78) / 3
    assert_matches_enumeration(Model(mrf.Graph(pairs), 2, terms), theta)


@pytest.mark.parametrize("terms", [1, 6])
def test_large_steps_are_shared_between_threads_without_changing_the_result(terms):
    lattice = Lattice((19, 19))
    shares = np.arange(len(lattice.edges)) % terms
    model = Model(lattice, 2, [Agreement(weights=shares == term) for term in range(terms)])
    one, two = (mrf.bound(model, [0.8] * terms, "elimination", workers=n) for n in (1, 2))
    assert np.array_equal(one.fisher, two.fisher)
    closed = mrf.bound(mrf.ising(lattice), 0.8, "closed-form")
    assert errors_apart(closed, one.fisher.sum(), one.mean.sum()) <= 1


@pytest.mark.parametrize("theta", [0.5, 40.0, -200.0])
def test_a_hub_with_thousands_of_leaves_never_overflows(theta):
    model = mrf.potts(mrf.Graph([(0, leaf) for leaf in range(1, 5001)]), 3)
    result = mrf.bound(model, theta, "elimination")
    log_each = np.logaddexp(theta, np.log(2))
    assert result.log_c == pytest.approx(np.log(3) + 5000 * log_each, abs=1e-6)
    expected = 5000 * 2 * np.exp(theta - 2 * log_each)
    assert result.fisher[0, 0] == pytest.approx(expected, rel=1e-9, abs=0)


def test_opposed_huge_fields_lose_no_state_to_underflow():
    pull = np.zeros((2, 5))
    pull[0, 0], pull[1, 4] = 1, -1
    model = Model(Lattice((2, 5)), 2, [Agreement(), Count(1, pull)])
    with running(0, 1, None, 60) as run:
        result = offer_elimination(model, np.array([100.0, 150]), 60).compute(run, 60)
    assert result.log_c == pytest.approx(enumerated(model, [100, 150]).log_c, rel=1e-13)


def test_a_shuffled_strip_finds_a_narrow_order():
    edges = np.random.default_rng(0).permutation(600)[Lattice((6, 100)).edges]
    assert best_plan(mrf.potts(mrf.Graph(edges), 4), 2).size.max() <= 4**8
