import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import all_labellings, torus
from scipy.optimize import linprog

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model
from mrfisher.mcmc.chains import Chains

SMALL = Model(Lattice((3, 3)), 2, [Agreement(), Count(1)])
POSSIBLE = np.unique(SMALL.statistics(all_labellings(SMALL).reshape(-1, 3, 3)), axis=0)


def is_interior(point):
    """Whether the point is a mixture of all the possible statistics, each with some weight."""
    count = len(POSSIBLE)
    equalities = np.vstack([POSSIBLE.T, np.ones(count)])
    matrix = np.column_stack([equalities, equalities.sum(axis=1)])
    return -linprog([0] * count + [-1], A_eq=matrix, b_eq=[*point, 1]).fun > 1e-9


@given(st.lists(st.integers(0, 511), min_size=1, max_size=2))
def test_an_estimate_is_given_exactly_when_one_exists(codes):
    data = all_labellings(SMALL)[codes].reshape(-1, 3, 3)
    if is_interior(SMALL.statistics(data).mean(axis=0)):
        assert abs(mrf.fit(SMALL, data).theta).max() < 20
    else:
        with pytest.raises(mrf.NoEstimateError):
            mrf.fit(SMALL, data)


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood", "exchange"])
def test_one_colour_has_no_estimate(method):
    with pytest.raises(mrf.NoEstimateError, match="same label") as caught:
        mrf.fit(mrf.ising(torus(32)), np.ones((32, 32)), method)
    assert caught.value.names == ("agreement",)


def test_two_halves_have_a_likelihood_estimate_but_no_pseudolikelihood_one():
    halves = np.indices((16, 16))[0] < 8
    assert 1 < mrf.fit(mrf.ising(Lattice((16, 16))), halves).theta[0] < 2
    with pytest.raises(mrf.NoEstimateError, match='"agreement" rises'):
        mrf.fit(mrf.ising(Lattice((16, 16))), halves, "pseudolikelihood")


@pytest.mark.parametrize("engine", ["auto", "monte-carlo"])
def test_a_covariate_that_separates_the_labels_is_named(engine):
    x = np.random.default_rng(0).uniform(0.5, 1, (8, 8)) * np.random.default_rng(1).choice(
        [-1, 1], (8, 8)
    )
    model = Model(Lattice((8, 8)), 2, [Count(1), Count(1, x + 3, name="depth")])
    with pytest.raises(mrf.NoEstimateError, match='"depth" rises'):
        mrf.fit(model, x > 0, engine=engine, seed=0)


def test_an_empty_cell_names_the_variables_and_a_penalty_gives_an_estimate():
    table = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(200, 3)), columns=["sleep", "anger", "fear"]
    )
    table["anger"] &= 1 - table["sleep"]
    model = mrf.network(table.columns)
    with pytest.raises(mrf.NoEstimateError, match='"sleep" and "anger" are never both 1') as caught:
        mrf.fit(model, table)
    assert caught.value.names == ("sleep", "anger")
    result = mrf.fit(model, table, penalty=1.0)
    excess = (
        model.statistics(table).sum(axis=0) - 200 * mrf.bound(model, result.theta, "exact").mean
    )
    assert excess == pytest.approx(result.theta, abs=1e-4)
    with pytest.raises(mrf.NoEstimateError, match='"fear" is constant'):
        mrf.fit(model, table.assign(fear=0))


def test_a_habitat_with_no_presence_is_named_without_any_sampling(monkeypatch):
    monkeypatch.setattr(Chains, "__init__", lambda *_: pytest.fail("Chains were started."))
    bog = np.indices((100, 100))[0] < 20
    model = Model(Lattice(bog.shape), 2, [Count(1), Count(1, ~bog, name="dry"), Agreement()])
    with pytest.raises(mrf.NoEstimateError, match='"dry" rises'):
        mrf.fit(model, (np.random.default_rng(0).random(bog.shape) < 0.4) & ~bog)


def test_a_parameter_that_only_the_penalty_holds_has_a_wide_error():
    table = np.random.default_rng(0).integers(2, size=(300, 3)) * [0, 1, 1]
    mle, pseudo = (
        mrf.fit(mrf.network(3), table, m, penalty=1) for m in ("mle", "pseudolikelihood")
    )
    assert pseudo.stderr[3] == pytest.approx(mle.stderr[3], rel=0.4)


@pytest.mark.parametrize("graph", [torus(60), Lattice((14, 14, 14))], ids=["torus", "cube"])
def test_a_rare_label_that_never_touches_itself_has_no_estimate(graph):
    model, labels = Model(graph, 2, [Agreement(), Count(1)]), np.zeros(graph.shape, int)
    labels[(slice(2, 12, 3),) * labels.ndim] = 1
    with pytest.raises(mrf.NoEstimateError, match='"agreement" falls'):
        mrf.fit(model, labels, seed=0, max_seconds=60)
    labels[(3,) + (2,) * (labels.ndim - 1)] = 1
    assert mrf.fit(model, labels, seed=0).theta[1] < 0


def test_a_gap_does_not_hide_that_no_estimate_exists():
    labels = np.zeros((60, 60))
    labels[5:50:4, 5:50:9], labels[55, 55] = 1, np.nan
    with pytest.raises(mrf.NoEstimateError, match='"agreement" falls'):
        mrf.fit(Model(torus(60), 2, [Agreement(), Count(1)]), labels, max_seconds=60)


def test_a_term_on_missing_cells_alone_can_have_an_estimate():
    unseen = (np.indices((6, 120)) % 4 == 1).all(axis=0)
    model = Model(Lattice(unseen.shape), 2, [Count(1, unseen), Agreement()])
    labels = np.where(unseen, np.nan, mrf.sample(model, [0.3, 0.8], seed=1)[0])
    result = mrf.fit(model, labels, seed=0)
    assert (abs(result.theta - [0.3, 0.8]) < 3 * result.stderr).all() and result.stderr.max() < 2


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood"])
def test_a_saturated_outlier_changes_nothing(method):
    x = np.random.default_rng(0).normal(size=(5, 200))
    terms = lambda: [Count(1, x.copy()), Agreement()]  # noqa: E731
    labels, found = mrf.sample(Model(Lattice(x.shape), 2, terms()), [0.5, 0.4], seed=0)[0], []
    for outlier in 100, 1e7:
        x[2, 5], labels[2, 5] = outlier, 1
        found.append(mrf.fit(Model(Lattice(x.shape), 2, terms()), labels, method, seed=0))
    assert (abs(found[0].theta - found[1].theta) < 0.2 * found[0].stderr).all()
