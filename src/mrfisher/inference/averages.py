"""What the solvers that sample share: each question as the mean of a statistic, and its error."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from mrfisher.inference.solver import Found, Solver
from mrfisher.models.field import Field
from mrfisher.models.scatter import widening
from mrfisher.runtime.arrays import Array, Booleans, Floats

WANTED_ERROR = 0.004
GRACE = 0.5
"""Seconds past the time limit in which a round that has begun may still finish."""

type Statistic = Callable[[Array], Floats]
"""The mean of something over (labellings, sites) labels."""


class Averaging(Solver):
    _field: Field

    @abstractmethod
    def _mean(self, statistic: Statistic, finish: Callable[[Floats], Floats]) -> Found:
        """`finish` of the statistic's mean under the field."""

    def shares(self, rows: Array) -> Floats:
        kind = np.min_scalar_type(len(rows))  # Narrow sums are several times faster.
        counts = [(rows == k).view(np.uint8).sum(0, kind) for k in range(self._field.states)]
        return np.transpose(counts) / np.float32(len(rows))

    def marginals(self) -> Found:
        return self._mean(self.shares, np.asarray)

    def joint(self, sites: Sequence[int]) -> Found:
        shape = self._field.sizes[list(sites)].tolist()

        def shares(rows: Array) -> Floats:
            cells = np.ravel_multi_index(tuple(rows[:, sites].T), shape)
            return np.bincount(cells, minlength=math.prod(shape)).reshape(shape) / len(rows)

        return self._mean(shares, np.asarray)

    def covariances(self, sites: Sequence[int]) -> Found:
        def products(rows: Array) -> Floats:
            values = rows.astype(float)
            crossed = values[:, sites].T @ values / len(rows)
            return np.vstack([crossed, (values**2).mean(0), values.mean(0)])

        def centered(means: Floats) -> Floats:
            return means[:-1] - np.vstack([np.outer(means[-1, sites], means[-1]), means[-1] ** 2])

        return self._mean(products, centered)


def jackknife(
    values: Array, weights: Floats, finish: Callable[[Floats, Booleans], Floats]
) -> tuple[Floats, Floats]:
    """`finish(mean, which runs count)` and its error, by leaving out one run at a time."""
    count, total = len(values), np.tensordot(weights, values, 1)
    whole = finish(total / weights.sum(), np.ones(count, bool))
    squares = np.zeros(np.shape(whole))
    for run in range(count):
        kept = np.arange(count) != run
        squares += (
            finish((total - weights[run] * values[run]) / (weights @ kept), kept) - whole
        ) ** 2
    return whole, widening(count - 1) * np.sqrt(squares * (1 - 1 / count))
