"""First labels for an image, from a mixture of values that borrow from their neighbours.

Unlike k-means, a mixture has shares, so it finds a small class and leaves a large one whole.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.models.emission import is_seen
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import kernel

_SAMPLE, _RESTARTS, _ITERATIONS, _FINAL_ITERATIONS = 1500, 6, 6, 20
_LEAST_VARIANCE = 1e-12


class _Mixture(NamedTuple):
    log_likelihood: float
    centers: Floats
    variance: Floats
    shares: Floats

    def log_odds(self, points: Floats) -> Floats:
        """For (channels, n) points, each class's log-density less what they all share."""
        slopes = self.centers / self.variance
        levels = np.log(self.shares) - (slopes * self.centers).sum(axis=1) / 2
        return np.dot(slopes, points) + levels[:, None]


def first_labels(
    values: Floats, pairs: Integers, states: int, random: np.random.Generator
) -> Integers:
    """For (sites, channels) values, in which NaN is missing. Classes rise with their mean."""
    seen = is_seen(values)
    filled = values if seen.all() else np.where(seen[:, None], values, values[seen].mean(axis=0))
    points = _smoothed(filled, pairs, random).T
    best = _best(points[:, seen], states, random)
    rank = np.argsort(np.argsort(best.centers.sum(axis=1)))
    return rank[best.log_odds(points).argmax(axis=0)]


def best_mixture(values: Floats, states: int, random: np.random.Generator) -> Integers:
    """The likeliest labels of (n, channels) values, with no regard to their neighbours."""
    points = ((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)).T
    return _best(points, states, random).log_odds(points).argmax(axis=0)


def _best(points: Floats, states: int, random: np.random.Generator) -> _Mixture:
    sample, weights = _weighted_sample(points, random)
    order = np.argsort(sample.sum(axis=0))
    middles = np.searchsorted(weights[order].cumsum(), (np.arange(states) + 0.5) / states)
    starts = [sample.T[order[middles]]]
    starts += [far_apart(sample.T, states, random) for _ in range(_RESTARTS - 1)]
    found = [
        _improved(_around(start, sample, weights), sample, weights, _ITERATIONS) for start in starts
    ]
    return _improved(max(found, key=lambda mixture: mixture[0]), sample, weights, _FINAL_ITERATIONS)


def _weighted_sample(points: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Points far from the middle are taken more often, and weigh less."""
    if points.shape[1] <= _SAMPLE:
        return points, np.full(points.shape[1], 1 / points.shape[1])
    distances = np.square(np.square(points).sum(axis=0))
    chances = 2 + distances / (distances.mean() + 1e-300)
    total = chances.cumsum()
    chosen = np.searchsorted(
        total, (np.arange(_SAMPLE) + random.random(_SAMPLE)) * total[-1] / _SAMPLE
    )
    return points[:, chosen], 1 / chances[chosen] / (1 / chances[chosen]).sum()


def _around(centers: Floats, sample: Floats, weights: Floats) -> _Mixture:
    gaps = (sample - centers[:, :, None]) ** 2
    nearest = gaps.sum(axis=1).argmin(axis=0)
    variance = weights @ gaps[nearest, :, np.arange(len(weights))] + _LEAST_VARIANCE
    shares = np.bincount(nearest, weights, len(centers)).astype(float)
    return _Mixture(0, centers, variance, shares + 1e-9)


def _improved(mixture: _Mixture, sample: Floats, weights: Floats, steps: int) -> _Mixture:
    """By EM, with one variance for each channel."""
    squares = sample**2 @ weights
    for _ in range(steps):
        odds = mixture.log_odds(sample)
        top = odds.max(axis=0)
        parts = np.exp(np.maximum(odds - top, -80))
        total = parts.sum(axis=0)
        value = weights @ (top + np.log(total))
        value -= (squares / mixture.variance + np.log(mixture.variance)).sum() / 2
        parts *= weights / total
        shares = parts.sum(axis=1)
        centers = parts @ sample.T / shares[:, None]
        variance = np.maximum(squares - shares @ centers**2, _LEAST_VARIANCE)
        mixture = _Mixture(float(value), centers, variance, shares)
    return mixture


def _smoothed(values: Floats, pairs: Integers, random: np.random.Generator) -> Floats:
    """Mixed with the neighbours' mean, the more so the noisier they are."""
    scale = values.std(axis=0)
    values = (values - values.mean(axis=0)) / np.where(scale > 0, scale, 1)
    if not len(pairs):
        return values
    first, second = values[pairs[random.integers(len(pairs), size=16 * _SAMPLE)].T]
    # The median ignores the edges that join two classes.
    noise = np.median((first - second) ** 2, axis=0).mean() / 0.91
    if noise < 0.02 or (first * second).mean() < 0.02:
        return values
    return pooled(values, pairs, None, min(noise + 0.2, 0.7))


def pooled(values: Floats, pairs: Integers, weights: Floats | None, share: float) -> Floats:
    """(sites, channels) values that take this share from the mean of their neighbours."""
    seen, links = is_seen(values), np.empty(0) if weights is None else abs(weights)
    columns = np.array([seen, *np.nan_to_num(values).T], order="C")
    sums = np.zeros_like(columns)
    for column, total in zip(columns, sums, strict=True):
        _add_neighbors(column, pairs, links, total)
    means = np.divide(sums[1:], sums[0], values.T.copy(), where=sums[0] > 0).T
    return values + share * (means - values)


@kernel
def _add_neighbors(values: Floats, pairs: Integers, weights: Floats, sums: Floats) -> None:
    for edge in range(len(pairs)):
        first, second = pairs[edge, 0], pairs[edge, 1]
        weight = weights[edge] if len(weights) else 1.0
        sums[first] += weight * values[second]
        sums[second] += weight * values[first]


def far_apart(sample: Floats, count: int, random: np.random.Generator) -> Floats:
    """The k-means++ start."""
    chosen, distances = [], np.full(len(sample), 1e30)
    for _ in range(count):
        chosen.append(sample[np.argmax(distances * random.exponential(size=len(sample)) ** 2)])
        distances = np.minimum(distances, ((sample - chosen[-1]) ** 2).sum(axis=1))
    return np.array(chosen)
