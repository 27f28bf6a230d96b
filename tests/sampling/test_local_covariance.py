import numpy as np
import pytest

import mrfisher as mrf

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
