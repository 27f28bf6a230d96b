"""Emission models: the distribution of a site's data given its label, as exponential families."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from mrfisher.runtime.arrays import Booleans, Floats, Integers
from mrfisher.runtime.execution import at_least

_SINGLE_RESOLUTION = 1e-6
"""The least share of the whole variance that features in single precision can resolve."""
SHARPEST = 1e-6
"""A deviation that is a smaller share of the values' range would be lost to rounding."""


def is_seen(values: Floats) -> Booleans:
    """Where no channel is missing."""
    return ~np.asarray(np.isnan(values).any(axis=-1))


class Emission(ABC):
    """log f(y | k) = natural(ψ)[k] · features(y) + log_base(y), with parameters ψ.

    Values have their channels on the last axis, and NaN where they are missing. The first feature
    is 1 at every site that was seen, and all are 0 at the others.
    """

    channels = 1
    precision: type = np.float32
    """The narrowest floating-point type that is precise enough for the features."""

    @abstractmethod
    def describe(self) -> str:
        """A phrase such as "normal noise"."""

    @abstractmethod
    def names(self, states: int) -> list[str]:
        """A name for each parameter."""

    @abstractmethod
    def natural(self, psi: Floats, states: int) -> Floats:
        """The (K, D) coefficients of the features. It must take complex ψ, for `slopes`."""

    @abstractmethod
    def information(self, psi: Floats, states: int) -> Floats:
        """The (K, P) information on each parameter in one value of each class. It is diagonal."""

    @abstractmethod
    def estimate(self, sums: Floats) -> Floats:
        """The maximum-likelihood ψ, from the (K, D) sums of the features in each class."""

    @abstractmethod
    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        """A value for each label."""

    @abstractmethod
    def _features(self, values: Floats, states: int) -> list[Floats]:
        """The features after the first, which is the indicator that a site was observed."""

    def limits(self, states: int) -> tuple[Floats, Floats]:
        """The lower and upper limit of each parameter, both excluded."""
        count = len(self.names(states))
        return np.zeros(count), np.full(count, np.inf)

    def check(self, psi: Floats, states: int) -> None:
        for name, value, low, high in zip(
            self.names(states), psi, *self.limits(states), strict=True
        ):
            if not low < value < high:
                wanted = "positive" if high == np.inf else f"between {low:g} and {high:.4g}"
                raise ValueError(f'"{name}" must be {wanted}, not {value:g}.')

    def class_order(self, psi: Floats, states: int) -> Integers:
        """The classes by rising mean."""
        return np.argsort(psi[: states * self.channels].reshape(states, -1).sum(1), kind="stable")

    def twins(self, psi: Floats, states: int, log_odds: float = 0) -> list[int]:
        """Two classes that typical data separate by at most these log-odds; or an empty list."""
        natural = self.natural(psi, states)
        alike = np.triu(abs(natural[:, None] - natural).sum(axis=2) <= log_odds, 1)
        return np.argwhere(alike)[:1].ravel().tolist()

    def scaled_to(self, values: Floats) -> Self:
        """A copy that standardises (n, channels) values like these, to limit rounding error."""
        return self

    def log_base(self, values: Floats) -> float:
        """The log of the base measure, summed over (n, channels) values."""
        return 0.0

    def features(self, values: Floats, states: int, dtype: type = float) -> Floats:
        """The (D, ...) sufficient statistics of the values, with 0 where they are missing."""
        seen = is_seen(values)
        features: Floats = np.array([seen, *self._features(values, states)], dtype)
        features[:, ~seen] = 0
        return features

    def slopes(self, psi: Floats, states: int) -> Floats:
        """The (P, K, D) derivatives of `natural`, exact to rounding by a complex step."""
        steps = 1e-20 / np.sqrt(self.information(psi, states).max(axis=0))
        moved = [self.natural(psi + 1j * step, states) for step in np.diag(steps)]
        shape = len(psi), *self.natural(psi, states).shape
        return np.imag(moved).reshape(shape) / steps[:, None, None]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"


class Normal(Emission):
    """Normal noise, for `Hidden`: given label k, a site's value is N(mean(k), sd(k)²).

    The parameters are each class's means, then the standard deviations in the same order.

    Args:
        shared_sd: Whether all the classes have the same standard deviation.
        channels: The number of values at each site. They are independent given the label.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Normal(shared_sd=True)).names
        ('agreement', 'mean(0)', 'mean(1)', 'sd')
    """

    def __init__(self, shared_sd: bool = False, channels: int = 1) -> None:
        self.shared_sd, self.channels = bool(shared_sd), at_least(channels, 1, "channels")
        self.origin, self.unit = np.zeros(self.channels), np.ones(self.channels)
        self._least_variance = _SINGLE_RESOLUTION

    def describe(self) -> str:
        if self.channels > 1:
            return f"normal noise in {self.channels} channels"
        return "normal noise"

    def names(self, states: int) -> list[str]:
        channels = [f"[{c}]" for c in range(self.channels)] if self.channels > 1 else [""]
        classes = [f"({k})" for k in range(states)]
        means = [f"mean{k}{c}" for k in classes for c in channels]
        return means + [
            f"sd{k}{c}" for k in ([""] if self.shared_sd else classes) for c in channels
        ]

    def split(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        """The (K, channels) means and deviations."""
        rows = psi.reshape(-1, self.channels)
        return rows[:states], np.broadcast_to(rows[states:], (states, self.channels))

    def limits(self, states: int) -> tuple[Floats, Floats]:
        low, high = super().limits(states)
        low[: states * self.channels] = -np.inf
        return low, high

    def check(self, psi: Floats, states: int) -> None:
        super().check(psi, states)
        means, deviations = self.split(psi, states)
        if (deviations < SHARPEST * (1 - 1e-9) * np.ptp(means, axis=0) / states).any():
            raise ValueError(
                f"A deviation below {SHARPEST:g} of the gap between the means is too small to "
                "compute with. The labels are then plain to see: use the model without Hidden."
            )

    def scaled_to(self, values: Floats) -> Self:
        scaled = copy.copy(self)
        scaled.origin, spread = values.mean(axis=0), values.std(axis=0)
        scaled.unit = np.where(spread > 0, spread, 1)
        steps = abs(np.diff(values[:: len(values) // 2000 + 1], axis=0)) / scaled.unit
        finest = min((np.quantile(s[s > 0], 0.25) for s in steps.T if s.any()), default=1)
        if (least := (finest / 10) ** 2) < _SINGLE_RESOLUTION:
            scaled.precision, scaled._least_variance = np.float64, max(least, 1e-14)
        return scaled

    def natural(self, psi: Floats, states: int) -> Floats:
        means, deviations = self.split(psi, states)
        centers, precisions = (means - self.origin) / self.unit, (self.unit / deviations) ** 2
        constant = -(centers**2 * precisions / 2 + np.log(deviations)).sum(axis=1)
        return np.column_stack([constant, centers * precisions, -precisions / 2])

    def log_base(self, values: Floats) -> float:
        return -values.size * np.log(2 * np.pi) / 2

    def information(self, psi: Floats, states: int) -> Floats:
        precisions = self.split(psi, states)[1][:, None] ** -2.0
        by_class = np.eye(states)[:, :, None] * precisions
        both = [by_class, 2 * (precisions if self.shared_sd else by_class)]
        return np.concatenate(both, axis=1).reshape(states, -1)

    def estimate(self, sums: Floats) -> Floats:
        counts, (firsts, seconds) = sums[:, :1], np.split(sums[:, 1:], 2, axis=1)
        means, squares = firsts / counts, seconds - firsts**2 / counts
        pooled = squares.sum(axis=0) / counts.sum()
        variances = pooled if self.shared_sd else squares / counts
        deviations = np.sqrt(np.maximum(variances, self._least_variance))
        return np.append(self.origin + self.unit * means, self.unit * deviations)

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        means, deviations = (part.take(labels, axis=0) for part in self.split(psi, states))
        return means + deviations * random.standard_normal(means.shape)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        scaled = np.moveaxis((values - self.origin) / self.unit, -1, 0)
        return [*scaled, *scaled**2]


class Poisson(Emission):
    """Counts, for `Hidden`: given label k, a site's value is Poisson with its class's mean.

    The parameters are those means.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Poisson()).names
        ('agreement', 'mean(0)', 'mean(1)')
    """

    precision = np.float64

    def describe(self) -> str:
        return "Poisson counts"

    def names(self, states: int) -> list[str]:
        return [f"mean({k})" for k in range(states)]

    def natural(self, psi: Floats, states: int) -> Floats:
        return np.column_stack([-psi, np.log(psi)])

    def log_base(self, values: Floats) -> float:
        from scipy.special import gammaln

        return -float(gammaln(values + 1).sum())

    def information(self, psi: Floats, states: int) -> Floats:
        return np.diag(1 / psi)

    def estimate(self, sums: Floats) -> Floats:
        return np.maximum(sums[:, 1], 0.5) / sums[:, 0]

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        return random.poisson(psi[labels])[..., None].astype(float)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        if (wrong := values[(values < 0) | (values % 1 > 0)]).size:
            raise ValueError(f"Poisson data are counts, but these include {wrong[0]:g}.")
        return [values[..., 0]]


class LabelNoise(Emission):
    """Misclassified labels, for `Hidden`. Every wrong label is equally likely.

    The one parameter is the probability that a label is wrong, between 0 and 1 − 1/K.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.LabelNoise()).names
        ('agreement', 'error rate')
    """

    def describe(self) -> str:
        return "label noise"

    def names(self, states: int) -> list[str]:
        return ["error rate"]

    def limits(self, states: int) -> tuple[Floats, Floats]:
        return np.zeros(1), np.array([1 - 1 / states])

    def class_order(self, psi: Floats, states: int) -> Integers:
        return np.arange(states)

    def natural(self, psi: Floats, states: int) -> Floats:
        table = np.where(np.eye(states), np.log(1 - psi), np.log(psi / (states - 1)))
        return np.column_stack([table[:, 0], table[:, 1:] - table[:, :1]])

    def information(self, psi: Floats, states: int) -> Floats:
        return np.full((states, 1), 1 / (psi * (1 - psi)))

    def estimate(self, sums: Floats) -> Floats:
        right, total = np.trace(sums) - sums[0, 1:].sum(), sums[:, 0].sum()
        return np.clip([1 - right / total], 0.5 / total, 0.95 * (1 - 1 / len(sums)))

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        shifts = random.integers(1, states, labels.shape) * (random.random(labels.shape) < psi[0])
        return ((labels + shifts) % states)[..., None].astype(float)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [values[..., 0] == label for label in range(1, states)]


class NoNoise(LabelNoise):
    """Labels that are right wherever they were seen. It has no parameters."""

    def names(self, states: int) -> list[str]:
        return []

    def limits(self, states: int) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty(0)

    def natural(self, psi: Floats, states: int) -> Floats:
        return 20 * super().natural(np.array([1e-100]), states)

    def information(self, psi: Floats, states: int) -> Floats:
        return np.empty((states, 0))
