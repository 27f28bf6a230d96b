"""The information of a large field as a sum of covariances between nearby tiles.

Where chains mix in a few sweeps, distant tiles are independent, and their sample covariance is only
noise. Leaving it out makes the sweeps needed fall as the field grows, for any number of parameters.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfisher.graphs.tiles import with_nearby
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.tiled import TiledSampler, local_tiles
from mrfisher.mcmc.burn_in import BurnIn
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.driver import Goal, sample_until
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.summary import Summary, summarize
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import deviations_of, widening
from mrfisher.runtime.arrays import Floats

_BLOCKS, _MOST_SWEEPS = 2, 64
_BURN_IN_DRAWS = _BLOCKS * CHAINS * _MOST_SWEEPS // 2
_LEAST_GAIN = 2
_SURE_GAIN = 10
"""So many fewer draws make up for any sampler's speed, and no rival need be laid out."""
_NEGLECTED = 0.002
"""An allowance for the covariance between distant tiles."""
_LIVELY_VARIANCE = 100
"""In squares of the largest change that one site can make. Below it, rare events may matter."""


def local_moments(job: Job, goal: Goal) -> Moments | None:
    """The moments to `goal.rtol`, or None where the plain sample variance would serve better."""
    model, is_dear = job.model, goal.draws > _LEAST_GAIN * _BURN_IN_DRAWS
    if not (is_dear and goal.rtol > 2 * _NEGLECTED and job.run.device == "cpu"):
        return None
    if (tiling := local_tiles(model)) is None:
        return None
    tile_of, nearby = tiling
    sampler = TiledSampler(model.at(job.theta), model.features, tile_of, clusters=False)
    draws = _BURN_IN_DRAWS + goal.draws * nearby.nnz / nearby.shape[0] ** 2
    if _SURE_GAIN * draws > goal.draws:
        plain = Chooser(job, Demand(128, goal.draws)).first(job.theta)
        rival = goal.draws * plain.sweep_cost / plain.chains
        if _LEAST_GAIN * draws * sampler.sweep_cost / CHAINS > rival:
            return None
    burn_in = BurnIn(Chains([sampler], _BLOCKS, replace(job, sums=partial(_local_sums, nearby))))
    while burn_in.failure and burn_in.chains.sweeps < _MOST_SWEEPS and job.run.budget.left > 0:
        burn_in.step()
    variances = burn_in.window.chain_variances.mean(axis=0)
    if burn_in.failure or (variances < _LIVELY_VARIANCE * model.largest_changes**2).any():
        return None
    return sample_until(goal, burn_in, _estimate, keep_window=True)


def _local_sums(nearby: Any, series: Floats, center: Floats, groups: int) -> Summary:
    """Each chain is a group, whose products are those of nearby tiles about the block's mean."""
    by_tile = series.reshape(len(series), len(center), -1, CHAINS).transpose(2, 0, 1, 3)
    offsets = np.ascontiguousarray(by_tile - by_tile.mean(axis=3, keepdims=True))
    left, right = (
        values.reshape(-1, len(center), CHAINS).T.copy()
        for values in (offsets, with_nearby(offsets, nearby))
    )
    products = left @ right.swapaxes(1, 2) * (CHAINS / (CHAINS - 1))
    totals = summarize(by_tile.sum(axis=0)[:, None], None, center, CHAINS)
    return replace(totals, group_products=(products + products.swapaxes(1, 2)) / 2)


def _estimate(summary: Summary, discarded: int) -> Moments:
    each, chains = summary.group_products / summary.sweeps, len(summary.sums)
    covariance, widen = each.mean(axis=0), widening(chains - _BLOCKS)
    deviations = deviations_of((each - covariance) / chains, chains - _BLOCKS)
    return Moments(
        "gibbs, local covariance",
        summary.center + summary.chain_means.mean(axis=0),
        widen * np.sqrt(summary.between / chains),
        covariance,
        # The allowance scales the whole matrix, so that inverting it does not magnify it.
        np.vstack([deviations, [_NEGLECTED * covariance]]),
        0 * covariance,
        sampling=summary.sampling(discarded),
    )
