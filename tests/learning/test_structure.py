import itertools

import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf


def chordal_sample(variables, parents, rows, seed=0):
    """Each variable copies one of a clique of earlier ones, or is noise."""
    rng = np.random.default_rng(seed)
    data, cliques, edges = rng.integers(3, size=(rows, variables)), [[0]], set()
    for child in range(1, variables):
        clique = rng.permutation(cliques[rng.integers(len(cliques))])[
            : rng.integers(1, parents + 1)
        ]
        copied = data[np.arange(rows), rng.choice(clique, rows)]
        data[:, child] = np.where(rng.random(rows) < 0.65, copied, data[:, child])
        cliques.append([*clique, child])
        edges |= {(int(parent), child) for parent in clique}
    return data, edges


@pytest.mark.parametrize(
    "learn, parents", [(mrf.chow_liu, 1), (mrf.decomposable, 1), (mrf.decomposable, 2)]
)
def test_a_known_structure_of_200_variables_is_recovered(learn, parents):
    data, edges = chordal_sample(200, parents, 5000)
    found = learn(data)
    assert set(found.edges) == edges and mrf.is_chordal(found.field)


def test_the_closed_form_is_the_maximum_likelihood_estimate():
    data, edges = chordal_sample(6, 2, 3000, seed=1)
    found = mrf.decomposable(data, edges)
    model, theta = mrf.log_linear(found.field)
    newton = mrf.fit(model, data)
    assert theta == pytest.approx(newton.theta, abs=1e-4) and found.parameters == len(theta)
    assert found.log_likelihood == pytest.approx(newton.log_likelihood)
    assert sorted(map(sorted, found.cliques)) == sorted(
        map(sorted, mrf.maximal_cliques(found.field))
    )


def test_names_and_values_are_kept_and_smoothing_fills_empty_cells():
    frame = pd.DataFrame({"sky": ["Clear", "grey", "clear", "grey"], "wet": [1, 5, 1, 5]})
    plain, smooth = (mrf.chow_liu(frame, smoothing).field.given({"wet": 5}) for smoothing in (0, 4))
    assert mrf.marginals(plain)["sky"] == pytest.approx([0, 1])
    assert mrf.marginals(smooth)["sky"] == pytest.approx([0.25, 0.75])
    assert "sky" in str(mrf.chow_liu(frame)) and mrf.chow_liu(frame).to_json()


def test_the_lasso_recovers_a_sparse_network_and_its_couplings():
    rng = np.random.default_rng(0)
    edges = sorted(
        map(tuple, rng.permutation(list(itertools.combinations(range(40), 2)))[:55].tolist())
    )
    model, theta = mrf.network(40, edges), np.r_[rng.normal(0, 0.4, 40), rng.choice([-1, 1], 55)]
    data = mrf.sample(model, theta, 3000, seed=0)
    found = mrf.sparse_network(data)
    assert found.edges == edges
    assert found.strengths == pytest.approx(
        mrf.fit(model, data, "pseudolikelihood").theta[40:], abs=0.01
    )
    assert mrf.marginals(found.field).probabilities[:, 1] == pytest.approx(
        data.mean(axis=0), abs=0.01
    )
    assert 0 < len(mrf.sparse_network(data, penalty=0.09).edges) < 55


def test_independent_variables_get_no_edges():
    data = np.random.default_rng(0).integers(2, size=(1000, 60))
    assert not mrf.decomposable(data).edges and not mrf.sparse_network(data).edges


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: mrf.decomposable(np.eye(4), [(0, 1), (1, 2), (2, 3), (3, 0)]), "not chordal"),
        (lambda: mrf.chow_liu({"a": [0, 1, np.nan], "b": [0, 1, 1]}), '"a" has 1 missing'),
        (lambda: mrf.chow_liu({"a": [0, 1], "b": [1, 0, 1]}), "different lengths"),
        (lambda: mrf.sparse_network({"a": [0, 1, 2], "b": [0, 1, 1]}), '"a" needs 2 different'),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_cliques_of_one_and_constant_columns_give_no_edges():
    column = np.arange(100) % 2
    data = {"a": column, "b": column, "c": 0 * column}
    assert mrf.decomposable(data, largest_clique=1).edges == []
    assert mrf.decomposable(data).edges == [("a", "b")]


@pytest.mark.parametrize("parents", [[0] * 11, [0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8], range(11)])
def test_near_copies_get_the_edges_that_made_them(parents):
    rng, data = np.random.default_rng(0), np.zeros((3000, 12), int)
    data[:, 0] = rng.random(3000) < 0.5
    for child, parent in enumerate(parents, 1):
        data[:, child] = data[:, parent] ^ (rng.random(3000) < (0.02 if child % 4 else 0.03))
    found = {tuple(sorted(map(int, edge))) for edge in mrf.sparse_network(data).edges}
    assert found == {(parent, child) for child, parent in enumerate(parents, 1)}
