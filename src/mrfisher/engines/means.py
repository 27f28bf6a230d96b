"""Lean estimates for fitting: a very precise mean, or a covariance of very many statistics.

They keep no covariance for each group of chains, which would cost far more than the sampling.
"""

import math

import numpy as np

from mrfisher.kernels.columns import columns_of
from mrfisher.mcmc.burn_in import BurnIn, Race
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.summary import Summary
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_CHAINS = 64


def sampled_mean(model: Model, theta: Floats, draws: float, run: Run) -> tuple[Floats, Floats]:
    """E[Φ] and its error, from about so many independent draws."""
    return _mean_and_error(_retain(_burnt_in(model, theta, draws, run), draws))


def pooled_moments(model: Model, theta: Floats, draws: float, run: Run) -> Moments:
    """The moments from about so many independent draws, with the errors of a normal sample."""
    burn_in = _burnt_in(model, theta, draws, run)
    burn_in.chains.keep_products(groups=1)
    summary = _retain(burn_in, draws)
    mean, error = _mean_and_error(summary)
    offset = mean - summary.center
    covariance = summary.group_products.sum(axis=0) / summary.group_weights.sum() - np.outer(
        offset, offset
    )
    sampling = summary.sampling(burn_in.chains.sweeps - summary.sweeps)
    ess, scale = np.median(sampling.ess), np.sqrt(np.diag(covariance))
    # The inverse of a sample covariance is too large by this factor.
    covariance /= max(1 - len(theta) / ess, 0.5)
    error_limit = np.diag(scale**2 * np.sqrt(2 / ess))
    no_deviations = np.empty((0, *covariance.shape))
    return Moments(
        burn_in.chains.sampler.name,
        mean,
        error,
        covariance,
        no_deviations,
        error_limit,
        sampling=sampling,
    )


def _burnt_in(model: Model, theta: Floats, draws: float, run: Run) -> BurnIn:
    job = Job(model, theta, "monte-carlo", columns_of(model.features, 1), run, products=False)
    return Race(Chooser(job, Demand(_CHAINS, min(draws, 2e4))), [theta]).winner()


def _retain(burn_in: BurnIn, draws: float) -> Summary:
    chains, window = burn_in.chains, burn_in.window
    correlation_time = max(window.sweeps * np.quantile(window.spread, 0.9), 1)
    sweeps = max(math.ceil(draws * correlation_time / chains.count), 2)
    chains.recenter()
    return chains.advance(sweeps, lambda done: progress.report("Sampling", done / sweeps))


def _mean_and_error(summary: Summary) -> tuple[Floats, Floats]:
    return summary.center + summary.chain_means.mean(axis=0), np.sqrt(
        summary.between / len(summary.sums)
    )
