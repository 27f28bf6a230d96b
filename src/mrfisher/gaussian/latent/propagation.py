"""Expectation propagation: Gaussian terms that stand in for the counts.

A site's *tilted* law has its true term and all the others' stand-ins. Its own stand-in is chosen to
give the same mean and variance. All sites are updated at once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrfisher.gaussian.latent.approximation import Approximation, Prior, PseudoData
from mrfisher.gaussian.latent.responses import Counts
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.elementary import exp

_REACH, _WIDEST_GAP = 7.0, 0.9
"""The trapezoid rule spans so many deviations each way. A count's term bends in a unit of η."""
_LEAST_NODES, _MOST_NODES = 20, 200
_VALUES_AT_ONCE = 2**15
_LEAST_DEVIATION, _LEAST_SPREAD = 1e-6, 0.05
_MOST_ROUNDS, _MOST_FALL = 60, 4


class Tilted(NamedTuple):
    """Some sites' tilted laws on (nodes, sites) grids, at `steps` deviations from the mean.

    Attributes:
        slopes: Of the log-likelihood.
        log_ratio: The log of the mean of the true term over its stand-in.
    """

    where: slice
    steps: Floats
    means: Floats
    deviations: Floats
    chances: Floats
    slopes: Floats
    log_ratio: Floats


def tilted_laws(
    fitted: Approximation, counts: Counts, least_nodes: int = _LEAST_NODES
) -> Iterator[Tilted]:
    """For the stack's sites in one row, a few at a time so that the grids stay in the cache."""
    means, weights, pulls = map(np.ravel, (fitted.mean, fitted.data.weights, fitted.own.residual))
    deviations = np.maximum(np.sqrt(fitted.variances.ravel()), _LEAST_DEVIATION)
    flat, each = counts.flat(), _VALUES_AT_ONCE // least_nodes
    for where in (slice(first, first + each) for first in range(0, len(means), each)):
        needed = 4 * math.ceil(_REACH * deviations[where].max() / _WIDEST_GAP / 2)
        steps = np.linspace(-_REACH, _REACH, min(max(needed, least_nodes), _MOST_NODES))[:, None]
        gaps = steps * deviations[where]
        logs, slopes, _ = flat.taken(where).terms(means[where] + gaps)
        logs += gaps * (weights[where] / 2 * gaps - pulls[where]) - steps**2 / 2
        chances = exp(logs - (top := logs.max(axis=0)))
        chances /= (total := chances.sum(axis=0))
        log_ratio = top + np.log(total / np.exp(-(steps**2) / 2).sum())
        yield Tilted(
            where, steps[:, 0], means[where], deviations[where], chances, slopes, log_ratio
        )


def matched(fitted: Approximation, counts: Counts) -> tuple[PseudoData, Floats]:
    """New stand-ins, and for each of the stack the log-likelihood that the present ones imply.

    By Stein's identity, matching moments is regressing the log-likelihood's slope on η.
    """
    found, present = np.empty((3, fitted.mean.size)), fitted.data.weights.ravel()
    for own in tilted_laws(fitted, counts):
        center, weighted = own.steps @ own.chances, own.chances * own.slopes
        spread, slope = own.steps**2 @ own.chances - center**2, weighted.sum(axis=0)
        weights = (center * slope - own.steps @ weighted) / own.deviations
        if (lost := np.flatnonzero(spread < _LEAST_SPREAD)).size:
            # The law lies off the grid, or between two nodes. A Newton step goes towards it.
            there = counts.flat().taken(own.where).taken(lost)
            curvature = there.curvature(there.terms((own.means + center * own.deviations)[lost])[2])
            weights[lost], spread[lost] = curvature, 1
        # Where a term is flat, a weight that fell to 0 at once would throw η far past the data.
        weights = np.maximum(weights / spread, present[own.where] / _MOST_FALL)
        pulls = slope + weights * (own.means + center * own.deviations)
        found[:, own.where] = weights, pulls, own.log_ratio
    weights, pulls, log_ratios = found.reshape(3, *fitted.mean.shape)
    return PseudoData(weights, pulls), fitted.log_evidence + log_ratios.sum(axis=1)


def first_guess(counts: Counts, mean: Floats) -> PseudoData:
    """Each term's expansion between the datum and the `mean` of η, so that it exists for a 0."""
    law = counts.law
    expected = law.cumulants(np.clip(mean + counts.offsets, -30, 30))[1]
    added = np.minimum(1 / np.maximum(law.variance(expected), 1e-12), counts.sizes + 1e-100) / 2
    blend = (counts.values + added * expected) / (counts.sizes + added)
    eta = np.clip(law.link(blend), -60, 60) - counts.offsets
    _, slopes, means = counts.terms(eta)
    weights = counts.curvature(means)
    return PseudoData(weights, slopes + weights * eta)


def propagate(
    prior: Prior, counts: Counts, data: PseudoData, tolerance: float, rounds: int = _MOST_ROUNDS
) -> tuple[Approximation, PseudoData, Floats]:
    """Until the stand-ins change by less than `tolerance`, in their own standard deviations.

    Returns:
        The last approximation, the stand-ins that would come next, and the log-likelihoods less
        the counts' constants.
    """
    share, last = 1.0, math.inf
    while True:
        fitted = Approximation(prior, data)
        new, value = matched(fitted, counts)
        weights, pulls = new.weights - data.weights, new.pulls - data.pulls
        scale = new.weights + new.weights.mean() + 1e-100
        change = math.sqrt(
            np.sum((pulls - weights * fitted.mean) ** 2 / scale + (weights / scale) ** 2 / 2)
        )
        if change < tolerance or not (rounds := rounds - 1):
            return fitted, new, value
        share, last = max(share / 2, 0.1) if change > 0.9 * last else share, change
        data = PseudoData(data.weights + share * weights, data.pulls + share * pulls)
        del fitted  # One factor at a time in memory.
