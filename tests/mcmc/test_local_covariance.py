import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import mrfisher as mrf
from mrfisher.graphs.sites import link_matrix
from mrfisher.graphs.tiles import tiles_within

STRIP = mrf.Lattice((4, 3000))
TREND = np.tile(np.linspace(-1, 2, 3000), (4, 1))
MODEL = mrf.Model(STRIP, 2, [mrf.Agreement(), mrf.Count(1), mrf.Count(1, TREND)])
THETA = [0.5, -0.2, 0.3]


@pytest.mark.parametrize("runs", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_sums_over_nearby_tiles_have_true_errors(runs):
    exact = mrf.bound(MODEL, THETA, "exact")
    found = [mrf.bound(MODEL, THETA, "monte-carlo", 0.015, seed=seed) for seed in range(runs)]
    assert {own.method for own in found} == {"gibbs, local covariance"}
    assert max(own.samples for own in found) < 2 / 0.015**2
    misses = np.array([(own.std - exact.std) / own.std_error for own in found])
    assert abs(misses.mean(axis=0)).max() < 4 / np.sqrt(runs)
    assert abs(misses.std() - 1) < 0.1 + 1 / np.sqrt(runs)
    assert (abs(found[0].mean - exact.mean) < 4 * found[0].mean_error).all()


def test_long_correlations_get_the_whole_sample_covariance():
    assert "local" not in mrf.bound(MODEL, [1.3, 0, 0], "monte-carlo", 0.02, seed=0).method


def test_links_longer_than_a_tile_lose_no_covariance():
    def model(side, step):
        graph = mrf.Lattice((side, side), offsets=[(0, step), (step, 0)])
        trends = [mrf.Count(1, np.indices(graph.shape)[axis] / side - 0.5) for axis in (0, 1)]
        return mrf.Model(graph, 2, [mrf.Agreement(), mrf.Count(1), *trends])

    # The field falls apart into 64 small ones.
    exact = 64 * mrf.bound(model(12, 1), [0.45, 0, 0, 0], "exact").fisher[1, 1]
    found = mrf.bound(model(96, 8), [0.45, 0, 0, 0], "monte-carlo", seed=0)
    assert abs(found.fisher[1, 1] - exact) < 3.5 * found.fisher_error[1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_tiles_are_near_if_a_short_path_joins_them(seed):
    rng = np.random.default_rng(seed)
    pairs, tile_of, links = rng.integers(60, size=(50, 2)), np.arange(60) // 4, seed + 1
    apart = shortest_path(link_matrix(pairs, 60), unweighted=True)
    expected = apart.reshape(15, 4, 15, 4).min(axis=(1, 3)) <= links
    assert (tiles_within(tile_of, pairs, links).toarray() == expected).all()
