import numpy as np
import pytest
from calibration_cases import Case
from calibration_labels import unseen_posterior
from scipy import stats
from scipy.special import logsumexp, softmax

import mrfisher as mrf


@pytest.mark.parametrize("seed", [6, 12, pytest.param(13, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_posteriors_of_missing_and_noisy_labels_match_a_sum_over_labellings(seed):
    assert unseen_posterior(Case(seed), {"seed": seed, "workers": 1}).errors < 4


@pytest.mark.parametrize("is_pooled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_hidden_posterior_matches_quadrature(is_pooled):
    hidden = mrf.Hidden(mrf.potts(mrf.Lattice(2), 2), mrf.Gamma(8))
    data = mrf.sample(hidden, [1, 1, 4], 60, seed=0)
    priors = [stats.norm(0, 2), stats.expon(0, 3), stats.expon(0, 3)]
    given = (mrf.pooled([hidden] * 2), np.split(data, 2)) if is_pooled else (hidden, data)
    found = mrf.fit(*given, "exchange", prior=priors, seed=0, workers=1)
    axes = found.theta[:, None] + np.outer(found.stderr, np.linspace(-6, 6, 25))
    grid = np.reshape(np.meshgrid(*axes), (3, -1))
    fits = stats.gamma.logpdf(data.T[:, None, :, None], 8, scale=grid[1:, None] / 8)
    pairs = fits[0][:, None] + fits[1] + np.eye(2)[..., None, None] * grid[0]
    logs = logsumexp(pairs, axis=(0, 1)).sum(axis=0) - 60 * np.log1p(np.exp(grid[0]))
    weights = softmax(logs + sum(own.logpdf(x) for own, x in zip(priors, grid, strict=True)))
    assert (abs(found.theta - grid @ weights) < 4 * found.monte_carlo_error).all()
    assert found.stderr**2 == pytest.approx(np.diag(np.cov(grid, aweights=weights)), rel=0.1)
