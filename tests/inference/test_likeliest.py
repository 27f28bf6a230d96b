import itertools

import numpy as np
import pytest
from fields import random_field
from hypothesis import given
from hypothesis import strategies as st
from oracles import SHARED, needs_shared

import mrfisher as mrf
from mrfisher.inference import branch_and_bound
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.runtime.execution import running

SEEDS = st.integers(0, 10**6)


def associative(seed, shape, states, whole=False):
    rng, lattice = np.random.default_rng(seed), mrf.Lattice(shape, neighbors=8)
    weights, unary = rng.exponential(size=len(lattice.edges)), 3 * rng.normal(size=(states, *shape))
    weights, unary = (weights.round(), unary.round()) if whole else (weights, unary)
    terms = [mrf.Agreement(weights=weights), *map(mrf.Count, range(states), unary, strict=True)]
    return mrf.Model(lattice, states, terms).at([0.6] + [1] * states).given({(1, 1): 1})


@given(SEEDS)
def test_elimination_and_annealing_find_the_largest_product(seed):
    field, product = random_field(seed)
    for method in "auto", "annealing":
        found = mrf.most_likely(field, method, seed=0)
        assert product[tuple(found.labels)] == pytest.approx(product.max())
        assert found.score == pytest.approx(np.log(product.max()), abs=1e-9)
        assert found.optimal == (method == "auto")


@given(SEEDS, st.booleans())
def test_a_cut_equals_elimination(seed, has_ties):
    field = associative(seed, (7, 30), 2, has_ties)
    # A table that is no coupling sends the same field to elimination.
    tables = [
        ((a, b), j * np.eye(2))
        for (a, b), j in zip(field.pairs.tolist(), field.couplings, strict=True)
    ]
    same = mrf.markov_network(
        [2] * 210, [*tables, *enumerate(field.unary), ((0, 1, 2), np.zeros((2, 2, 2)))], log=True
    )
    cut, eliminated = mrf.most_likely(field), mrf.most_likely(same)
    assert (cut.method, eliminated.method) == ("graph cut", "elimination")
    assert cut.optimal and cut.score == pytest.approx(eliminated.score, abs=1e-9)


@given(SEEDS)
def test_no_expansion_move_improves_the_result(seed):
    field = associative(seed, (2, 4), 4)
    found = mrf.most_likely(field, "graph-cut")
    moves = itertools.product(range(4), np.array(list(np.ndindex((2,) * 8))).reshape(-1, 2, 4))
    best = max(field.score(np.where(moved, label, found.labels)) for label, moved in moves)
    assert best <= found.score + 1e-9 and not found.optimal and found.labels[1, 1] == 1


@given(SEEDS)
def test_max_product_is_right_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    tables = [((v, rng.integers(v)), rng.normal(size=(3, 3))) for v in range(1, 30)]
    field = mrf.markov_network([3] * 30, tables, log=True)
    assert mrf.most_likely(field, "max-product").score == pytest.approx(
        mrf.most_likely(field).score, abs=1e-3
    )


def test_wide_fields_are_not_called_optimal():
    assert mrf.most_likely(associative(0, (60, 60), 3)).method == "expansion moves"
    repelling = mrf.most_likely(mrf.potts(mrf.Lattice((52, 52)), 4).at(-1), seed=0)
    assert repelling.score == 0 and not repelling.optimal and "annealing" in repelling.method
    with pytest.raises(mrf.OutOfReachError):
        mrf.most_likely(associative(0, (60, 60), 3), "exact")


@pytest.mark.parametrize("seed", range(6))
def test_branch_and_bound_equals_elimination(seed):
    field = pruned(random_field(seed)[0])
    with running(0, 1, None, 60) as run:
        labels, is_proved = branch_and_bound.solved(Reduced(field), 10**6, run)
    assert is_proved and field.score(labels) == pytest.approx(mrf.most_likely(field).score)


@needs_shared
@pytest.mark.parametrize("number, best", [(15, -56.503), (30, -24.037), (60, -23.110)])
def test_diagnosis_models_are_proved_but_not_by_a_search_that_was_cut_short(number, best):
    path = SHARED / "data" / "uai" / "map" / f"Promedas_{number}.uai"
    field = mrf.read_uai(path, f"{path}.evid")
    found = mrf.most_likely(field)
    assert found.optimal and found.score == pytest.approx(best, abs=1e-3)
    with running(0, 1, None, 60) as run:
        assert number != 15 or not branch_and_bound.solved(Reduced(pruned(field)), 1, run)[1]
