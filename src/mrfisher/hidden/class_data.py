"""How stochastic EM shows an image to its chain, and finds the likeliest emission from the labels.

`sums` have a row for each class, which starts with its count, and may be averaged over sweeps.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.hidden.chain import Chain, Sums, in_words
from mrfisher.hidden.layout import Layout
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.models.emission import Emission, is_seen, relative
from mrfisher.models.exponential_emission import ExponentialEmission
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import kernel

_BINS, _MOST_POINTS = 1024, 20_000
_FIRST_STEPS, _MOST_HALVINGS, _RESOLUTION = 12, 6, 1e-10


class Sufficient(NamedTuple):
    """For an exponential family, whose features the chain sums as it goes."""

    emission: ExponentialEmission
    states: int
    features: Array

    def of(self, words: Layout, values: Floats) -> Sufficient:
        own = self.emission.features(values, self.states, self.emission.precision)
        return self._replace(features=in_words(words, own))

    def show(self, chain: Chain, psi: Floats) -> Floats:
        """The coefficients of the features, for a sweep at ψ."""
        return self.emission.natural(psi, self.states)

    def sums(self, chain: Chain, swept: Sums) -> Floats:
        return swept.features.sum(axis=0)

    def estimate(self, sums: Floats, psi: Floats) -> Floats:
        return self.emission.estimate(sums)


class Tabulated(NamedTuple):
    """For any other law. One channel is cut into fine bins, so the law is evaluated at few points.

    Attributes:
        points: (n, channels) the mean value in each bin; or with several channels, every value.
        point_of: For each slot, one more than its point's number; 0 if it has no value.
        stride: The histogram counts every so many of the points.
    """

    emission: Emission
    states: int
    features: Array
    points: Floats
    point_of: Integers
    stride: int
    edges: Floats | None = None

    def of(self, words: Layout, values: Floats) -> Tabulated:
        seen, edges = is_seen(values), self.edges
        points, numbers = values[seen], np.arange(seen.sum())
        if values.shape[1] == 1:
            if edges is None:
                some = np.sort(points[:: len(points) // 50_000 + 1, 0])
                even = np.linspace(points.min(), points.max(), _BINS, endpoint=False)
                edges = np.union1d(even, some[:: len(some) // _BINS + 1])
            numbers = np.maximum(np.searchsorted(edges, points[:, 0], "right") - 1, 0)
            counts = np.bincount(numbers, minlength=len(edges))
            sums = np.bincount(numbers, points[:, 0], len(edges))
            points = np.divide(sums, counts, out=edges.copy(), where=counts > 0)[:, None]
        point_of = np.zeros(words.slots, np.int32)
        point_of[words.slot_of[seen]] = 1 + numbers
        present = (point_of > 0).astype(np.float32).reshape(-1, 1, CHAINS)
        stride = len(points) // _MOST_POINTS + 1
        return Tabulated(self.emission, self.states, present, points, point_of, stride, edges)

    def show(self, chain: Chain, psi: Floats) -> Floats:
        logs = relative(self.emission.log_densities(self.points, psi, self.states))
        chain.fits = np.empty((len(self.features), self.states, CHAINS), np.float32)
        _look_up(
            np.pad(logs.T, [(1, 0), (0, 0)]).astype(np.float32, "C"), self.point_of, chain.fits
        )
        return np.zeros((self.states, 1))

    def sums(self, chain: Chain, swept: Sums) -> Floats:
        counts = np.zeros((self.states, 1 + len(self.points)))
        _count(chain.slots, self.point_of, counts)
        some = counts[:, 1 :: self.stride] * self.stride
        return np.column_stack([some.sum(axis=1), some])

    def estimate(self, sums: Floats, psi: Floats) -> Floats:
        """One step of scoring from ψ; or if there is none yet, several from a rough start."""
        return likeliest(self.emission, self.points[:: self.stride], sums[:, 1:], psi)


def class_data(
    emission: Emission, words: Layout, values: Floats, states: int
) -> Sufficient | Tabulated:
    nothing = np.empty(0)
    if isinstance(emission, ExponentialEmission):
        return Sufficient(emission, states, nothing).of(words, values)
    return Tabulated(emission, states, nothing, nothing, nothing.astype(int), 1).of(words, values)


def likeliest(
    emission: Emission,
    points: Floats,
    weights: Floats,
    psi: Floats,
    first_steps: int = _FIRST_STEPS,
) -> Floats:
    """A better ψ for (n, channels) points with (K, n) weights in the classes. ψ may be empty."""
    states = len(weights)
    if isinstance(emission, ExponentialEmission):
        return emission.estimate(weights @ emission.features(points, states).T)
    # A class's far tail holds next to no weight, and may be where its density is 0.
    kept = [own > 1e-7 * own.sum() for own in weights]
    classes = [(points[some], own[some]) for own, some in zip(weights, kept, strict=True)]
    steps = 1 if len(psi) else first_steps
    psi = psi if len(psi) else _rough(emission, classes)
    # A class of equal values would shrink without end.
    ceiling = -np.log(_RESOLUTION * np.ptp(points, axis=0) + 1e-300).sum()
    for _ in range(steps):
        psi = _scored(emission, classes, psi, ceiling)
    return psi


def _rough(emission: Emission, classes: list[tuple[Floats, Floats]]) -> Floats:
    places, random = emission.places(len(classes)), np.random.default_rng(0)
    sums, totals = np.zeros((2, places.max() + 1))
    for where, (points, weights) in zip(places, classes, strict=True):
        found = emission.start(random.choice(points, 500, p=weights / weights.sum()))
        own = np.hstack([np.broadcast_to(found[key], emission.channels) for key in emission._keys])
        sums[where] += weights.sum() * own
        totals[where] += weights.sum()
    return sums / totals


def _scored(
    emission: Emission, classes: list[tuple[Floats, Floats]], psi: Floats, ceiling: float
) -> Floats:
    """A step with the outer product of the scores for the information, halved until it gains."""
    places, (low, high) = emission.places(len(classes)), emission.limits(len(classes))
    gradient, information = np.zeros(len(psi)), np.zeros((len(psi), len(psi)))
    for where, (points, weights) in zip(places, classes, strict=True):
        scores = emission.scores(points, psi[where])
        gradient[where] += scores @ weights
        information[np.ix_(where, where)] += scores * weights @ scores.T

    def total(psi: Floats) -> float:
        own = (emission._named(psi[where]) for where in places)
        logs = [emission._logs(p, named) for named, (p, _) in zip(own, classes, strict=True)]
        if max(each.max() for each in logs) > ceiling:
            return -np.inf
        return sum(w @ each.clip(-1e4) for each, (_, w) in zip(logs, classes, strict=True))

    step = np.linalg.solve(information + np.diag(1e-6 * np.diag(information) + 1e-200), gradient)
    now = total(psi)
    for _ in range(_MOST_HALVINGS):
        moved = np.clip(psi + step, (low + psi) / 2, (high + psi) / 2)
        if total(moved) > now:
            return moved
        step /= 2
    return psi


@kernel
def _look_up(table: Array, point_of: Integers, fits: Array) -> None:
    for slot, point in enumerate(point_of):
        for label in range(table.shape[1]):
            fits[slot // CHAINS, label, slot % CHAINS] = table[point, label]


@kernel
def _count(labels: Array, point_of: Integers, counts: Floats) -> None:
    for slot, point in enumerate(point_of):
        if point:
            counts[labels[slot], point] += 1
