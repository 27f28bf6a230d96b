import numpy as np
import pytest
from arviz_stats.base import array_stats
from oracles import enumerated, torus
from scipy import stats
from zoo import ZOO

import mrfisher as mrf
from mrfisher.estimators.posterior import kernel_mode
from mrfisher.mcmc.simulator import Simulator
from mrfisher.runtime.execution import running

METHODS = "exchange", "auxiliary", "abc"
ISING = mrf.ising(torus(32))


def exact_posterior(model, data, grid, prior=None):
    logs = [
        theta * model.statistics(data).sum() - len(data) * mrf.bound(model, theta).log_c
        for theta in grid
    ]
    weights = np.exp(logs - np.max(logs)) * (prior.pdf(grid) if prior else 1)
    mean = np.average(grid, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("theta, prior", [(0.86, None), (0.4, stats.norm(0.3, 0.03))])
def test_the_defaults_give_the_exact_posterior(method, theta, prior):
    data = mrf.sample(ISING, theta, seed=0)
    mean, deviation = exact_posterior(ISING, data, np.linspace(theta - 0.3, theta + 0.2, 80), prior)
    result = mrf.fit(ISING, data, method, prior=prior, seed=0)
    assert abs(result.theta[0] - mean) < 4 * result.monte_carlo_error[0] < 0.3 * deviation
    assert result.stderr[0] == pytest.approx(deviation, rel=0.15)
    assert abs(result.mode[0] - mean) < deviation
    assert array_stats.rhat(result.posterior["agreement"]) < 1.3


@pytest.mark.parametrize("method", METHODS)
def test_the_papers_settings_stay_inside_its_prior(method):
    data, prior = mrf.sample(ISING, 0.5, seed=0), stats.uniform(0, mrf.critical_theta(2))
    exact = mrf.fit(ISING, data)
    extra = {"abc": {"tolerance": 0.01}, "auxiliary": {"guess": exact.theta}}.get(method, {})
    result = mrf.fit(
        ISING, data, method, prior=prior, draws=4000, burn_in=250, sweeps=10, seed=0, **extra
    )
    assert result.draws.shape == (32, 125, 1) and result.engine == "10 sweeps of gibbs"
    assert abs(result.theta - exact.theta) < 0.5 * exact.stderr


def test_a_proper_prior_serves_where_no_maximum_exists():
    model, data, prior = mrf.ising(torus(6)), np.zeros((1, 6, 6)), stats.uniform(0, 2)
    mean, _ = exact_posterior(model, data, np.linspace(0.0125, 1.9875, 80), prior)
    result = mrf.fit(model, data, "exchange", prior=prior, seed=0)
    assert abs(result.theta[0] - mean) < 4 * result.monte_carlo_error[0]
    assert result.draws.min() >= 0 and result.draws.max() <= 2


def test_a_method_that_cannot_mix_says_so():
    with pytest.raises(mrf.ConvergenceError, match="auxiliary chains did not mix"):
        mrf.fit(ISING, mrf.sample(ISING, 0.5, seed=0), "auxiliary", guess=0.1, draws=4000, seed=0)


def test_the_seed_fixes_the_draws_for_any_workers():
    data = mrf.sample(ISING, 0.3, seed=0)
    one, two = (mrf.fit(ISING, data, "exchange", seed=1, workers=n).draws for n in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize(
    "name, chains",
    [
        ("ordered in a field", 32),
        ("weighted", 32),
        ("binary tables", 32),
        ("triple tables", 32),
        ("ising torus", 300),
        ("masked", 300),
        ("two fields", 300),
    ],
)
def test_each_lane_simulates_at_its_own_theta(name, chains):
    model, theta = ZOO[name]
    thetas = np.outer(np.tile([1, -0.5], chains // 2), theta)
    with running(0, 1, None, 60) as run:
        simulate = Simulator(
            model, np.zeros((chains, 2, model.graph.size), int), thetas[:2], None, run
        )
        simulate._sweeps *= 3  # The start is far from typical here.
        draws = np.array([simulate(thetas) for _ in range(6400 // chains)]) / 2
    for lane in 0, 1:
        exact, own = enumerated(model, thetas[lane]), draws[:, lane::2].reshape(-1, np.size(theta))
        assert (
            abs(own.mean(axis=0) - exact.mean) < 4 * np.sqrt(np.diag(exact.fisher) / (2 * len(own)))
        ).all()


def test_the_mode_of_a_skewed_law():
    draws = np.random.default_rng(0).gamma(4, size=(20_000, 1))
    assert kernel_mode(draws)[0] == pytest.approx(3, abs=0.25)


@pytest.mark.parametrize("method, breaks", [("exchange", 1), ("exchange", 3), ("auxiliary", 0)])
@pytest.mark.slow
def test_a_loosely_known_coupling_gets_its_exact_posterior(method, breaks):
    labels, prior = np.arange(31) * (breaks + 1) // 31 % 2, stats.norm(0, 10)
    thetas = np.linspace(-10, 60, 7001)
    weights = prior.pdf(thetas) * np.exp((30 - breaks) * thetas - 30 * np.logaddexp(0, thetas))
    result = mrf.fit(mrf.ising(mrf.Lattice((31,))), labels, method, prior=prior, seed=0)
    exact = np.average(thetas, weights=weights)
    assert abs(result.theta[0] - exact) < 3.5 * result.monte_carlo_error[0]


@pytest.mark.parametrize("theta, prior", [(1.1, None), (0.7, stats.uniform(0, 0.75))])
@pytest.mark.slow
def test_abc_is_not_too_wide_where_the_statistic_saturates_or_the_prior_ends(theta, prior):
    model = mrf.ising(mrf.Lattice((8, 8)))
    data, grid = mrf.sample(model, theta, seed=1), np.linspace(0.005, 2.495, 250)
    mean, deviation = exact_posterior(model, data, grid, prior)
    result = mrf.fit(model, data, "abc", prior=prior, seed=0)
    assert abs(result.theta[0] - mean) < 4 * result.monte_carlo_error[0]
    assert result.stderr[0] == pytest.approx(deviation, rel=0.05)


@pytest.mark.slow
def test_abc_mixes_with_several_parameters():
    model = mrf.network(2)
    data = mrf.sample(model, [-0.2, 0.3, 0.6], 400, seed=0)
    result, normal = mrf.fit(model, data, "abc", seed=0), mrf.fit(model, data)
    assert result.stderr == pytest.approx(normal.stderr, rel=0.05)
