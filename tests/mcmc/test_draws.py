import numpy as np
import pytest
from oracles import enumerated, torus
from scipy.stats import chisquare
from zoo import ZOO

import mrfisher as mrf


@pytest.mark.parametrize("name", ["masked", "islands", "ordered in a field", "triple tables"])
def test_draws_have_the_exact_distribution(name):
    model, theta = ZOO[name]
    draws = model.graph.on_sites(mrf.sample(model, theta, size=20_000, seed=0))
    sites = model.graph.size
    exact = enumerated(model, theta).probabilities.reshape((model.states,) * sites)
    expected = exact.sum(axis=tuple(range(2, sites - 1))).ravel() * len(draws)
    cells = np.ravel_multi_index(draws[:, [0, 1, -1]].T, (model.states,) * 3)
    assert chisquare(np.bincount(cells, minlength=len(expected)), expected).pvalue > 1e-3


def test_draws_at_the_critical_point_are_independent():
    model, size = mrf.ising(torus(32)), 4096
    statistics = model.statistics(mrf.sample(model, mrf.critical_theta(2), size, seed=0))[:, 0]
    assert statistics.var() == pytest.approx(2434.4, rel=4 * np.sqrt(2 / size))
    for lag in 1, 128, 256, 512:
        assert abs(np.corrcoef(statistics[lag:], statistics[:-lag])[0, 1]) < 4 / np.sqrt(size)


@pytest.mark.parametrize("theta", [[3, 0], [-3, 0.5]])
def test_an_ordered_field_takes_each_of_its_ground_states(theta):
    model = mrf.Model(torus(16), 2, [mrf.Agreement(), mrf.Count(1)])
    corners = [mrf.sample(model, theta, seed=seed)[0, 0, 0] for seed in range(40)]
    assert 10 <= sum(corners) <= 30


def test_a_large_masked_lattice_is_folded_and_unfolded_rightly():
    rows, columns = np.indices((201, 183))
    lattice = mrf.Lattice(mask=np.hypot(rows - 100, columns - 90) < 95)
    model = mrf.potts(lattice, 3)
    draws = mrf.sample(model, 0.5, size=3, seed=0)
    assert np.array_equal(draws >= 0, np.broadcast_to(lattice.mask, draws.shape))
    other = mrf.bound(model, 0.5, "swendsen-wang", samples=256, seed=0)
    assert (abs(model.statistics(draws) - other.mean) < 4 * np.sqrt(other.fisher)).all()


def test_the_seed_fixes_the_draws_for_any_number_of_workers():
    one, two, other = (
        mrf.sample(mrf.potts(torus(64), 3), 0.9, 40, seed, workers=workers)
        for seed, workers in [(5, 1), (5, 2), (6, 2)]
    )
    assert np.array_equal(one, two) and not np.array_equal(one, other)


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(mrf.TooLargeError, match="memory"):
        mrf.sample(mrf.ising(torus(1000)), 0.3, size=10**9)


def test_arithmetic_on_draws_does_not_overflow():
    spins = 2 * mrf.sample(mrf.ising(mrf.Lattice(300)), 0.5, seed=0)[0] - 1
    assert spins @ spins == 300
