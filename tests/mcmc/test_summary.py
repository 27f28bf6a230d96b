import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from mrfisher.mcmc.mixing import mixing_failure
from mrfisher.mcmc.summary import summarize

CHAINS = 128


def autoregression(correlation, sweeps, seed=0, size=1):
    """Stationary series of variance 1, of shape (sweeps, size, chains)."""
    noise = np.random.default_rng(seed).normal(size=(sweeps + 500, size, CHAINS))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[500:]


def summary(series):
    return summarize(series[:, None], None, np.zeros(series.shape[1]), CHAINS)


def test_ess_and_rhat_agree_with_arviz():
    series = autoregression(0.9, 2000)
    sampling = summary(series).moments("test", 0).sampling
    draws = series[:, 0].T
    assert sampling.ess[0] == pytest.approx(array_stats.ess(draws, method="mean"), rel=0.3)
    assert sampling.rhat[0] == pytest.approx(array_stats.rhat(draws, method="identity"), abs=1e-5)


def test_short_chains_give_an_unbiased_variance_with_true_errors():
    results = [summary(autoregression(0.95, 10, seed)).moments("test", 0) for seed in range(300)]
    variances = np.array([result.covariance[0, 0] for result in results])
    errors = [result.covariance_error[0, 0] for result in results]
    assert abs(variances.mean() - 1) < 3 * variances.std() / np.sqrt(300)
    assert np.mean(errors) == pytest.approx(variances.std(), rel=0.12)


def test_the_error_of_a_large_inverse_includes_its_bias():
    inverse = summary(autoregression(0, 8, size=150)).moments("test", 0).inverse
    assert np.diag(inverse.value).mean() > 1.1
    assert np.mean(abs(np.diag(inverse.value) - 1) < 2 * np.diag(inverse.error)) > 0.93


def test_a_constant_chain_has_no_precision():
    moments = summary(np.full((100, 1, CHAINS), 3.0)).moments("test", 0)
    assert moments.relative_error == np.inf
    assert moments.sampling.ess[0] == 0


@pytest.mark.parametrize(
    "fault, reason",
    [
        (np.arange(CHAINS) % 2 * 0.2, "disagree"),
        (np.arange(CHAINS) // 2 % 2 * 2.0, "different values"),
        (np.tile([0.15, 0, -0.15, 0], CHAINS // 4), "colour in which"),
        (np.linspace(0.4, 0, 200)[:, None, None], "drifting"),
    ],
)
def test_each_kind_of_poor_mixing_is_noticed(fault, reason):
    series = autoregression(0.5, 200)
    assert mixing_failure(summary(series[:100]), summary(series[100:]), 2) is None
    series += fault
    assert reason in mixing_failure(summary(series[:100]), summary(series[100:]), 2).reason
