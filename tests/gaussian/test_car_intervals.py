"""Coverage in small samples. The data come from a dense Cholesky factor, not from `sample`."""

import numpy as np
import pytest
from scipy import linalg

import mrfisher as mrf

COUNTS = [200, pytest.param(2000, marks=pytest.mark.slow)]


def regression(side, covariates):
    extra = np.random.default_rng(1).normal(size=(side, side, covariates))
    return mrf.car(mrf.Lattice((side, side)), np.dstack([np.ones((side, side)), extra]))


def simulated(model, theta, count):
    factor = linalg.cholesky(model.precision(theta).toarray())
    noise = np.random.default_rng(0).normal(size=(count, len(factor)))
    values = model.covariates @ theta[:-2] + linalg.solve_triangular(factor, noise.T).T
    return values.reshape(count, *model.graph.shape)


def coverages(side, covariates, share_of_limit, count):
    """For each parameter: that of its 95% interval, and that of plain normal limits."""
    model = regression(side, covariates)
    theta = np.array([2.0] * (covariates + 1) + [share_of_limit * model.rho_range[1], 3])
    fits = [mrf.fit(model, y, check=False) for y in simulated(model, theta, count)]
    low, high = np.transpose([fit.interval() for fit in fits], (2, 0, 1))
    normal = np.mean([abs(fit.theta - theta) < 1.96 * fit.stderr for fit in fits], axis=0)
    return ((low < theta) & (theta < high)).mean(axis=0), normal


def is_nominal(coverage, count):
    """From 92 to 99%, give or take the simulation's error."""
    error = np.sqrt(0.95 * 0.05 / count)
    return (coverage > 0.92 - 2 * error) & (coverage < 0.99 + error)


@pytest.mark.parametrize("count", COUNTS)
def test_intervals_allow_for_many_coefficients(count):
    coverage, normal = coverages(6, 8, 0.4, count)
    assert is_nominal(coverage, count).all()
    assert normal[-1] < 0.6


@pytest.mark.parametrize("count", COUNTS)
def test_intervals_with_rho_near_its_limit(count):
    coverage, normal = coverages(6, 0, 0.955, count)
    assert is_nominal(coverage, count).all()
    assert coverage[0] > normal[0] + 0.1


def test_the_mean_of_a_torus_is_as_loose_as_a_rho_at_its_limit_makes_it():
    model = mrf.car(mrf.Lattice((6, 6), periodic=True))
    theta = np.array([2, 0.995 * model.rho_range[1], 3])
    low, high = np.transpose(
        [mrf.fit(model, y).interval()[0] for y in simulated(model, theta, 200)]
    )
    assert is_nominal(np.mean((low < 2) & (high > 2)), 200)


def test_intervals_follow_the_units_of_the_response():
    model = regression(6, 3)
    (y,) = simulated(model, np.array([1, 1, 1, 1, 0.2, 1]), 1)
    expected = mrf.fit(model, y).interval() * np.c_[[1e3, 1e3, 1e3, 1e3, 1, 1e6]]
    expected[0] += 50
    assert mrf.fit(model, 1e3 * y + 50).interval() == pytest.approx(expected, rel=1e-3)
