"""Errors for the learner's estimate that allow for the unseen labels, and for a wrong model.

The estimate solves E[u | image] = 0, with u the pseudo-likelihood's score and the emission's.
The slope of that mean is the slope of u, less the covariance of u with the true score given the
image. The variance of the mean comes from its scatter between tiles.
"""

import numpy as np

from mrfisher.estimators.blocks import scatter
from mrfisher.graphs.tiles import nearby_tiles, with_nearby
from mrfisher.hidden.chain import Chain
from mrfisher.hidden.learner import RIDGE, Learner
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_LEAST_SWEEPS, _MOST_SWEEPS, _SITES_IN_ALL = 96, 1024, 3e7
_LEAST_TILES = 12
_BATCHES = 8


def sandwich_errors(learner: Learner, run: Run) -> tuple[Floats, Floats]:
    """The covariance of the estimate, and how far it is from the root for want of more sweeps."""
    emission, theta, natural, copies = (
        learner.emission,
        learner.theta,
        learner.natural,
        learner.copies,
    )
    slopes = emission.slopes(theta[1:], learner.states)
    nearby = nearby_tiles(copies.tile_of, copies.pairs)
    sweeps = int(np.clip(_SITES_IN_ALL / len(copies.tile_of), _LEAST_SWEEPS, _MOST_SWEEPS))
    twin = Chain(learner.words, learner.features, learner.chain.labels, run.new_seed())

    means, missing = np.zeros((_BATCHES, learner.words.tiles, len(theta))), 0.0
    curvature, each = RIDGE, sweeps // _BATCHES
    for sweep in range(-2 * each, _BATCHES * each):
        progress.report("Measuring the errors", max(sweep, 0) / sweeps)
        for chain in learner.chain, twin:
            chain.sweep(theta[0], natural, run.threads)
        if sweep < 0:
            continue
        both = [chain.measure(theta[0], natural, run.threads) for chain in (learner.chain, twin)]
        own = [np.einsum("tkd,pkd->tp", sums.features, slopes) for sums in both]
        first, second = (np.column_stack([s.score, o]) for s, o in zip(both, own, strict=True))
        gaps = np.column_stack([both[0].agreement - both[1].agreement, own[0] - own[1]])
        missing += (first - second).T @ with_nearby(gaps, nearby) / (2 * _BATCHES * each)
        means[sweep // each] += (first + second) / (2 * each)
        curvature += both[0].curvature.sum() / (_BATCHES * each)

    complete = np.append(
        curvature, learner.counts @ emission.information(theta[1:], learner.states)
    )
    # An empty class says nothing of its own parameters.
    known = np.append(True, complete[1:] > emission.information(theta[1:], learner.states).max(0))
    block, scale = np.ix_(known, known), np.sqrt(complete[known])
    slope, units = (np.diag(complete) - missing)[block], np.outer(scale, scale)
    bread = np.linalg.pinv(slope / units) / units
    by_tile, totals = means.mean(axis=0)[:, known], means.sum(axis=1)[:, known]
    meat = scatter(by_tile.T) if len(by_tile) >= _LEAST_TILES else np.diag(complete[known])
    meat[0, 0] += RIDGE
    covariance, noise = np.diag(np.where(known, 0, np.inf)), np.zeros(len(theta))
    covariance[block] = bread @ meat @ bread.T
    totals[:, 0] -= RIDGE * theta[0]
    steps = totals @ bread.T
    noise[known] = np.hypot(steps.mean(axis=0), steps.std(axis=0) / np.sqrt(_BATCHES - 1))
    return covariance, noise
