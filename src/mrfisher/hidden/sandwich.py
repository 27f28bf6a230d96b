"""Errors for the stochastic EM estimate that allow for the unseen labels, and for a wrong model.

The estimate solves E[u | image] = 0, with u the pseudo-likelihood's score and the emission's.
The slope of that mean is the slope of u, less the covariance of u with the true score given the
image. The variance of the mean comes from its scatter between tiles.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mrfisher.estimators.blocks import scatter
from mrfisher.estimators.sandwich import godambe
from mrfisher.graphs.tiles import nearby_tiles, with_nearby
from mrfisher.hidden.chain import in_words
from mrfisher.hidden.stochastic_em import RIDGE, StochasticEM
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.scatter import standard_error
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_LEAST_SWEEPS, _MOST_SWEEPS, _UPDATES_PER_BATCH = 12, 128, 4e6
_LEAST_BATCHES, _MOST_BATCHES, _MOST_UPDATES = 8, 64, 3e8
_LEAST_TILES = 12
ROUGH = 0.15


class Errors(NamedTuple):
    """Of the estimate.

    Attributes:
        noise: How far it is from the root, for want of more sweeps.
        roughness: The largest relative error in a standard error.
    """

    covariance: Floats
    noise: Floats
    roughness: float


class _Batch(NamedTuple):
    """Means over some sweeps: of each tile's u, of the covariance, and of the coupling's slope."""

    scores: Floats
    missing: Floats
    curvature: float


def sandwich_errors(em: StochasticEM, run: Run) -> Errors:
    """The slope is a small difference where classes overlap, so it is sampled until it is firm."""
    return until_precise(_rounds(em, run), run.budget)


def _rounds(em: StochasticEM, run: Run) -> Rounds[Errors]:
    sites, batches = len(em.copies.tile_of), list[_Batch]()
    each = int(np.clip(_UPDATES_PER_BATCH / sites, _LEAST_SWEEPS, _MOST_SWEEPS))
    stream = itertools.islice(_batches(em, each, run), 2, None)
    while True:
        batches += itertools.islice(stream, max(len(batches), _LEAST_BATCHES))
        errors = _errors(em, batches)
        yield Estimate(errors, errors.roughness / ROUGH)
        if len(batches) >= _MOST_BATCHES or 2 * len(batches) * each * sites > _MOST_UPDATES:
            return


def _batches(em: StochasticEM, sweeps: int, run: Run) -> Iterator[_Batch]:
    coupling, (natural, slopes, features, _) = (
        em.theta[0],
        em.emission.linear(em.theta[1:], em.states),
    )
    words = in_words(em.words, features(em.values).astype(getattr(em.emission, "precision", float)))
    nearby = nearby_tiles(em.copies.tile_of, em.copies.pairs)
    twins = [em.chain.copy(run.new_seed(), words) for _ in range(2)]

    def step() -> _Batch:
        progress.report("Measuring the errors")
        run.budget.require("while measuring the errors")
        for chain in twins:
            chain.sweep(coupling, natural, run.threads)
        both = [chain.measure(coupling, natural, run.threads) for chain in twins]
        own = [
            np.einsum("tkd,pkd->tp", sums.features[..., : slopes.shape[2]], slopes) for sums in both
        ]
        first, second = (np.column_stack([s.score, o]) for s, o in zip(both, own, strict=True))
        gaps = np.column_stack([both[0].agreement - both[1].agreement, own[0] - own[1]])
        missing = (first - second).T @ with_nearby(gaps, nearby) / 2
        return _Batch((first + second) / 2, missing, both[0].curvature.sum())

    while True:
        yield _mean([step() for _ in range(sweeps)])


def _mean(batches: list[_Batch]) -> _Batch:
    return _Batch._make(np.mean(parts, axis=0) for parts in zip(*batches, strict=True))


def _errors(em: StochasticEM, batches: list[_Batch]) -> Errors:
    theta, whole, count = em.theta, _mean(batches), len(batches)
    matrix = block_diag(whole.curvature + RIDGE, em.emission.information(theta[1:], em.counts))
    complete, by_class = np.diag(matrix), em.emission.precisions(theta[1:], em.states)
    # An empty class says nothing of its own parameters.
    known = np.append(True, complete[1:] > by_class.max(axis=0))
    block, units = np.ix_(known, known), np.sqrt(np.outer(complete[known], complete[known]))
    by_tile = whole.scores[:, known]
    meat = scatter(by_tile.T) if len(by_tile) >= _LEAST_TILES else matrix[block]
    ridge = RIDGE * np.eye(len(meat))[0]

    def bread_for(missing: Floats) -> Floats:
        return np.linalg.pinv((matrix - missing)[block] / units) / units

    bread = bread_for(whole.missing)
    covariance, noise = np.diag(np.where(known, 0, np.inf)), np.zeros(len(theta))
    covariance[block] = godambe(bread, meat, ridge)
    totals = np.array([batch.scores.sum(axis=0)[known] for batch in batches])
    totals[:, 0] -= RIDGE * theta[0]
    steps = totals @ bread.T
    noise[known] = np.hypot(steps.mean(axis=0), standard_error(steps))
    left_out = [bread_for((count * whole.missing - own.missing) / (count - 1)) for own in batches]
    logs = np.log([np.diag(godambe(own, meat, ridge)) + 1e-300 for own in left_out]) / 2
    return Errors(covariance, noise, float(logs.std(axis=0).max() * np.sqrt(count - 1)))
