"""Normal noise, in one channel or several."""

import copy
import functools
from typing import Self

import numpy as np

from mrfisher.models.emission import ANY, POSITIVE
from mrfisher.models.exponential_emission import ExponentialEmission
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.execution import at_least

_SINGLE_RESOLUTION = 1e-6
"""The least share of the whole variance that features in single precision can resolve."""
SHARPEST = 1e-6
"""A deviation that is a smaller share of the values' range would be lost to rounding."""
_LEAST_EIGENVALUE = 1e-6
"""Of a correlation matrix."""


class Normal(ExponentialEmission):
    """Normal noise, for `Hidden`: given label k, a site's value is N(mean(k), sd(k)²).

    The parameters are each class's means, then the standard deviations in the same order, and
    then any correlations between channels i < j.

    Args:
        shared_sd: Whether all the classes have the same deviations and correlations.
        channels: The number of values at each site.
        covariance: "diagonal" if the channels are independent given the label, or else "full".

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Normal(shared_sd=True)).names
        ('agreement', 'mean(0)', 'mean(1)', 'sd')
    """

    def __init__(
        self, shared_sd: bool = False, channels: int = 1, covariance: str = "diagonal"
    ) -> None:
        require_choice("covariance", covariance, ["diagonal", "full"])
        self.shared_sd, self.channels = bool(shared_sd), at_least(channels, 1, "channels")
        self.origin, self.unit = np.zeros(self.channels), np.ones(self.channels)
        self._least_variance, self.covariance = _SINGLE_RESOLUTION, covariance
        self._pairs = np.triu_indices(self.channels if covariance == "full" else 0, 1)

    @property
    def is_correlated(self) -> bool:
        return bool(len(self._pairs[0]))

    def describe(self) -> str:
        if self.channels > 1:
            return f"{'correlated ' * self.is_correlated}normal noise in {self.channels} channels"
        return "normal noise"

    def names(self, states: int) -> list[str]:
        channels = [f"[{c}]" for c in range(self.channels)] if self.channels > 1 else [""]
        classes = [f"({k})" for k in range(states)]
        means = [f"mean{k}{c}" for k in classes for c in channels]
        owners, pairs = [""] if self.shared_sd else classes, np.transpose(self._pairs)
        deviations = [f"sd{k}{c}" for k in owners for c in channels]
        return means + deviations + [f"correlation{k}[{i},{j}]" for k in owners for i, j in pairs]

    def places(self, states: int) -> Integers:
        return _places(states, self.shared_sd, self.channels, len(self._pairs[0]))

    def split(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        """The (K, channels) means and deviations."""
        own = psi[self.places(states)]
        return own[:, : self.channels], own[:, self.channels : 2 * self.channels]

    moments = split

    def correlations(self, psi: Floats, states: int) -> Floats:
        """(K, channels, channels)."""
        matrices = np.tile(np.eye(self.channels, dtype=psi.dtype), (states, 1, 1))
        own = psi[self.places(states)][:, 2 * self.channels :]
        matrices[:, *self._pairs] = matrices[:, *self._pairs[::-1]] = own
        return matrices

    def limits(self, states: int) -> tuple[Floats, Floats]:
        ranges = np.zeros((len(self.names(states)), 2))
        counts = [self.channels, self.channels, len(self._pairs[0])]
        ranges[self.places(states)] = np.repeat([ANY, POSITIVE, (-1, 1)], counts, axis=0)
        return ranges[:, 0], ranges[:, 1]

    def is_valid(self, psi: Floats, states: int) -> bool:
        return not len(self._pairs[0]) or bool(
            np.linalg.eigvalsh(self.correlations(psi, states)).min() > _LEAST_EIGENVALUE / 2
        )

    def check(self, psi: Floats, states: int) -> None:
        super().check(psi, states)
        if not self.is_valid(psi, states):
            raise ValueError(
                "No normal law has these correlations: they are not positive definite."
            )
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
        if self.is_correlated:  # Channels that are nearly alike leave small differences.
            scaled.precision = np.float64
        return scaled

    def natural(self, psi: Floats, states: int) -> Floats:
        means, deviations = self.split(psi, states)
        centers, inverses = (means - self.origin) / self.unit, self.unit / deviations
        constant = -np.log(deviations).sum(axis=1)
        if not self.is_correlated:
            pulls, squares = centers * inverses**2, [-(inverses**2) / 2]
        else:
            correlations = self.correlations(psi, states)
            precisions = np.linalg.inv(correlations) * inverses[:, None] * inverses[:, :, None]
            pulls = (precisions * centers[:, None]).sum(axis=2)
            squares = [-np.diagonal(precisions, 0, 1, 2) / 2, -precisions[:, *self._pairs]]
            constant = constant - np.log(np.linalg.det(correlations)) / 2
        return np.column_stack([constant - (centers * pulls).sum(axis=1) / 2, pulls, *squares])

    def log_base(self, values: Floats) -> Floats:
        return np.full(len(values), -self.channels * np.log(2 * np.pi) / 2)

    def by_class(self, psi: Floats, states: int) -> Floats:
        """For the covariance Σ, it is ½ tr(Σ⁻¹ ∂Σ Σ⁻¹ ∂Σ)."""
        deviations, (i, j), size = self.split(psi, states)[1], self._pairs, self.channels
        correlations, eye = self.correlations(psi, states), np.eye(size)
        inverse = np.linalg.inv(correlations)
        found = np.zeros((states, *[2 * size + len(i)] * 2))
        own, rest = slice(size, 2 * size), slice(2 * size, None)
        found[:, :size, :size], found[:, own, own] = inverse, eye + inverse * correlations
        found[:, own, rest] = inverse[:, i, j][:, None] * (eye[:, i] + eye[:, j])
        found[:, rest, own] = found[:, own, rest].swapaxes(1, 2)
        found[:, rest, rest] = (
            inverse[:, i[:, None], i] * inverse[:, j[:, None], j]
            + inverse[:, i[:, None], j] * inverse[:, j[:, None], i]
        )
        units = np.hstack([deviations, deviations, np.ones((states, len(i)))])
        return found / units[:, None] / units[:, :, None]

    def estimate(self, sums: Floats) -> Floats:
        counts, (i, j), size = sums[:, :1], self._pairs, self.channels
        firsts, seconds = sums[:, 1 : 1 + size], sums[:, 1 + size :]
        means = firsts / counts
        squares = seconds - np.hstack([firsts * means, firsts[:, i] * means[:, j]])
        moments = (
            squares.sum(axis=0, keepdims=True) / counts.sum()
            if self.shared_sd
            else squares / counts
        )
        deviations = np.sqrt(np.maximum(moments[:, :size], self._least_variance))
        correlations = moments[:, size:] / deviations[:, i] / deviations[:, j]
        parts = (
            self.origin + self.unit * means,
            self.unit * deviations,
            correlations * (1 - _LEAST_EIGENVALUE),
        )
        return np.concatenate([part.ravel() for part in parts])

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        means, deviations = (part.take(labels, axis=0) for part in self.split(psi, states))
        noise = random.standard_normal(means.shape)
        if self.is_correlated:
            for label, root in enumerate(np.linalg.cholesky(self.correlations(psi, states))):
                noise[labels == label] = noise[labels == label] @ root.T
        return means + deviations * noise

    def _features(self, values: Floats, states: int) -> list[Floats]:
        scaled = np.moveaxis((values - self.origin) / self.unit, -1, 0)
        return [
            *scaled,
            *scaled**2,
            *(scaled[i] * scaled[j] for i, j in zip(*self._pairs, strict=True)),
        ]


@functools.cache
def _places(states: int, is_shared: bool, channels: int, pairs: int) -> Integers:
    owners, blocks, first = 1 if is_shared else states, [], 0
    for rows, width in (states, channels), (owners, channels), (owners, pairs):
        block = np.arange(first, first := first + rows * width).reshape(rows, width)
        blocks.append(np.broadcast_to(block, (states, width)))
    return np.hstack(blocks)
