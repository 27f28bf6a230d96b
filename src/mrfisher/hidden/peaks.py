"""Leave a wrong peak of a hidden field's likelihood, by other starts and split-and-merge moves.

EM that starts with equal deviations can split one wide class and merge two narrow ones. The values
then fit their histogram badly. So mixtures with separate deviations are fitted to a sample of them,
and one that does plainly better starts a second run, which the likelihood judges.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from mrfisher.hidden.predictive import Predictive
from mrfisher.hidden.stochastic_em import StochasticEM
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_SAMPLE, _ITERATIONS, _MOST_SPLITS = 1500, 20, 3
_SAME_PEAK = 0.85
"""Labellings that agree on this share of the sites differ only at their classes' borders."""
_LEAST_GAIN = 0.01
"""In the log-likelihood of one site. A smaller one may only reflect blur."""
_LEAST_VARIANCE = 1e-4
"""As a share of the whole variance, so that no class closes in on one repeated value."""


class Mixtures(NamedTuple):
    """Several normal mixtures: (mixtures, K) shares, and (mixtures, K, channels) moments."""

    shares: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, memberships: Floats, points: Floats) -> Mixtures:
        """From (mixtures, K, n) memberships of (n, channels) points."""
        counts = memberships.sum(axis=2, keepdims=True) + 1e-9
        means = memberships @ points / counts
        variances = np.maximum(memberships @ points**2 / counts - means**2, _LEAST_VARIANCE)
        return cls(counts[..., 0] / len(points), means, variances)

    def log_densities(self, points: Floats) -> Floats:
        """(mixtures, K, n), each with its class's share."""
        precisions = 1 / self.variances
        levels = np.log(self.shares) - (self.means**2 * precisions - np.log(precisions)).sum(2) / 2
        slopes = np.concatenate([self.means * precisions, -precisions / 2], axis=2)
        return slopes @ np.hstack([points, points**2]).T + levels[..., None]


def highest_peak(em: StochasticEM, emission: Emission, run: Run) -> StochasticEM:
    """The settled run itself, or a better one with this emission from another start."""
    for _ in range(
        0 if isinstance(emission, LabelNoise) or em.prior is not None else em.states - 1
    ):
        labels = _other_start(emission.steadied(em.values), em.chain.labels, em.states, run)
        if labels is None or run.budget.left <= 0:
            break
        rival = StochasticEM(em.copies, emission, em.values, em.states, run, labels)
        rival.settle(run)
        ours, theirs = Predictive.of(em), Predictive.of(rival)
        is_same = np.mean(theirs.likeliest == ours.likeliest) > _SAME_PEAK
        if is_same or theirs.scores.mean() < ours.scores.mean() + _LEAST_GAIN:
            break
        em = rival
    return em


def _other_start(values: Floats, labels: Integers, states: int, run: Run) -> Integers | None:
    """The labels of the best mixture, unless it is hardly better than these, or is alike."""
    random, seen = np.random.default_rng(run.new_seed()), np.flatnonzero(is_seen(values))
    chosen = seen if len(seen) <= _SAMPLE else seen[random.integers(len(seen), size=_SAMPLE)]
    center, scale = values[chosen].mean(axis=0), values[chosen].std(axis=0) + 1e-300
    points, classes = (values[chosen] - center) / scale, np.arange(states)[:, None]
    starts = np.array([labels[chosen], *_partitions(points, labels[chosen], states)])
    mixtures = Mixtures.of(1.0 * (starts[:, None] == classes), points)
    present = mixtures.log_densities(points)[0]
    for _ in range(_ITERATIONS):
        densities = mixtures.log_densities(points)
        memberships = np.exp(np.maximum(densities - densities.max(axis=1, keepdims=True), -50))
        mixtures = Mixtures.of(memberships / memberships.sum(axis=1, keepdims=True), points)
    totals = logsumexp(mixtures.log_densities(points), axis=1).sum(axis=1)
    best = Mixtures._make(part[[totals.argmax()]] for part in mixtures)
    rank = np.argsort(np.argsort(best.means[0].sum(axis=1)))
    # Fitting gains half a nat for each parameter by chance.
    chance = best.means.size + states / 2 + 4
    is_same = (
        np.mean(rank[best.log_densities(points)[0].argmax(0)] == present.argmax(0)) > _SAME_PEAK
    )
    if is_same or totals.max() < logsumexp(present, axis=0).sum() + chance:
        return None
    return rank[best.log_densities(np.nan_to_num((values - center) / scale))[0].argmax(axis=0)]


def _partitions(points: Floats, labels: Integers, states: int) -> list[Integers]:
    """Equal shares; and the labels with two classes merged and one split (Ueda et al., 2000)."""
    ranks = points.sum(axis=1).argsort().argsort()
    partitions: list[Integers] = [ranks * states // len(points)]
    counts = np.bincount(labels, minlength=states)
    mixture = Mixtures.of(1.0 * (labels == np.arange(states)[:, None])[None], points)
    means, variances = mixture.means[0], mixture.variances[0]
    gaps = ((means[:, None] - means) ** 2 / (variances[:, None] + variances)).sum(axis=2)
    # Merging costs least for classes that overlap, or of which one is small.
    costs = gaps * np.minimum.outer(counts, counts) + np.where(np.tri(states), np.inf, 0)
    for split in np.argsort(-counts)[:_MOST_SPLITS] if states > 2 else ():
        others = np.where(np.add.outer(*[np.arange(states) == split] * 2), np.inf, costs)
        kept, freed = np.unravel_index(others.argmin(), others.shape)
        moved, axis = np.where(labels == freed, kept, labels), variances[split].argmax()
        moved[(labels == split) & (points[:, axis] > means[split, axis])] = freed
        partitions.append(moved)
    return partitions
