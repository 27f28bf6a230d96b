"""Interval ends, against a likelihood that is summed over every labelling."""

import numpy as np
import pytest
from oracles import all_labellings
from scipy import optimize, special, stats

import mrfisher as mrf

MODEL = mrf.Model(mrf.Lattice((3, 4)), 2, [mrf.Agreement(), mrf.Count(1)])
ORDERED = np.array([[[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 0, 0]], [[0, 1, 1, 1], [1] * 4, [1] * 4]])


def exact_roots(model, data, limits):
    """The root of twice the fall in the profile log-likelihood, at each limit."""
    every = model.statistics(model.graph.in_shape(all_labellings(model)))
    values, counts = np.unique(every, axis=0, return_counts=True)
    gaps = values - model.statistics(data).mean(axis=0)

    def deviance(theta):
        return 2 * len(data) * special.logsumexp(gaps @ theta, b=counts)

    def profile(index, value):
        if len(limits) == 1:
            return deviance([value])
        return optimize.minimize_scalar(
            lambda other: deviance(np.insert([other], index, value))
        ).fun

    least = optimize.minimize(deviance, np.zeros(len(limits))).fun
    return np.sqrt([[profile(i, end) - least for end in ends] for i, ends in enumerate(limits)])


@pytest.mark.parametrize("engine", ["exact", "monte-carlo"])
@pytest.mark.parametrize("level", [0.95, 0.99])
def test_limits_lie_where_the_likelihood_ratio_reaches_its_quantile(engine, level):
    fit, z = mrf.fit(MODEL, ORDERED, engine=engine, seed=0), stats.norm.isf((1 - level) / 2)
    normal = fit.theta[:, None] + np.outer(fit.stderr, [-z, z])
    assert abs(exact_roots(MODEL, ORDERED, normal) / z - 1).max() > 0.3
    # A normal limit is kept if its root is within 6%.
    assert exact_roots(MODEL, ORDERED, fit.interval(level)) == pytest.approx(z, rel=0.07)


def test_a_rare_label_has_the_binomial_likelihood_ratio_interval():
    coins = mrf.Model(mrf.Lattice(50), 2, [mrf.Count(1)])
    ends = special.expit(mrf.fit(coins, np.arange(50) < 2).interval()[0])
    falls = stats.binom.logpmf(2, 50, 2 / 50) - stats.binom.logpmf(2, 50, ends)
    assert np.sqrt(2 * falls) == pytest.approx(1.96, rel=0.01)


def test_a_quadratic_likelihood_keeps_its_normal_limits():
    data = mrf.sample(MODEL, [0.2, 0.1], 300, seed=0)
    fit = mrf.fit(MODEL, data, seed=0)
    assert fit.interval() == pytest.approx(
        fit.theta[:, None] + np.outer(fit.stderr, [-1, 1]) * 1.959964
    )
    assert exact_roots(MODEL, data, fit.interval()) == pytest.approx(1.96, rel=0.06)


def test_swapping_the_labels_mirrors_the_interval_of_the_field():
    coupling, field = mrf.fit(MODEL, ORDERED, seed=0).interval()
    swapped = mrf.fit(MODEL, 1 - ORDERED, seed=0).interval()
    assert swapped == pytest.approx(np.array([coupling, -field[::-1]]), abs=1e-3)
