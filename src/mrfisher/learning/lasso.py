"""The lasso for a quadratic objective, and the graphical lasso that is built on it."""

from copy import copy
from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import kernel

_MOST_PASSES, _MOST_SWEEPS, _PASSES_TO_SOLVE = 5000, 500, 24


class Workspace(NamedTuple):
    """Working arrays, which a kernel cannot make."""

    active: Integers
    root: Floats
    step: Floats
    slopes: Floats
    penalties: Floats

    @classmethod
    def of(cls, size: int) -> Workspace:
        return cls(np.empty(size, int), np.empty((size, size)), *np.empty((3, size)))


@kernel
def lasso(
    matrix: Floats,
    slopes: Floats,
    weights: Floats,
    penalties: Floats,
    tolerance: float,
    room: Workspace,
) -> None:
    """Maximise a quadratic with Hessian −`matrix`, less Σ penaltyᵢ·|weightᵢ|, one weight at a time.

    `slopes` is the gradient at `weights`, and both are updated. An infinite penalty skips a weight.
    """
    for done in range(1, _MOST_PASSES):
        largest = 0.0
        for i in range(len(weights)):
            if weights[i] == 0 and abs(slopes[i]) <= penalties[i]:
                continue
            pull = slopes[i] + matrix[i, i] * weights[i]
            new = np.sign(pull) * max(abs(pull) - penalties[i], 0.0) / matrix[i, i]
            change, weights[i] = new - weights[i], new
            for j in range(len(weights)):
                slopes[j] -= change * matrix[i, j]
            largest = max(largest, abs(change) * np.sqrt(matrix[i, i]))
        if largest < tolerance:
            return
        if done % _PASSES_TO_SOLVE == 0:
            _newton_step(matrix, slopes, weights, penalties, room)


@kernel
def _newton_step(
    matrix: Floats, slopes: Floats, weights: Floats, penalties: Floats, room: Workspace
) -> None:
    """On the weights that are not 0, as far as keeps their signs. Descent crawls on near copies."""
    active, count = room.active, 0
    for i in range(len(weights)):
        if weights[i] != 0:
            active[count], count = i, count + 1
    root, step = room.root, room.step
    for a in range(count):
        i = active[a]
        step[a] = slopes[i] - np.sign(weights[i]) * penalties[i]
        for b in range(a + 1):
            total = matrix[i, active[b]]
            for c in range(b):
                total -= root[a, c] * root[b, c]
            if b < a:
                root[a, b] = total / root[b, b]
                step[a] -= root[a, b] * step[b]
            elif total > 1e-13 * matrix[i, i]:
                root[a, a] = np.sqrt(total)
            else:
                return
        step[a] /= root[a, a]
    share = 1.0
    for a in range(count - 1, -1, -1):
        step[a] /= root[a, a]
        for b in range(a):
            step[b] -= root[a, b] * step[a]
        if penalties[active[a]] > 0 and step[a] * weights[active[a]] < 0:
            share = min(share, -weights[active[a]] / step[a])
    for a in range(count):
        i = active[a]
        weights[i] += share * step[a]
        for j in range(len(weights)):
            slopes[j] -= share * step[a] * matrix[i, j]


class GraphicalLasso:
    """For a correlation matrix and falling penalties, by Friedman, Hastie and Tibshirani (2008).

    Each start is within the new penalty of the correlations, and so stays positive definite.
    """

    def __init__(self, correlations: Floats) -> None:
        self._given, self._fitted = correlations, np.eye(len(correlations))
        self.penalty = float(abs(correlations - self._fitted).max())
        self._weights = np.zeros_like(correlations)

    def copy(self) -> GraphicalLasso:
        other = copy(self)
        other._fitted, other._weights = self._fitted.copy(), self._weights.copy()
        return other

    def at(self, penalty: float, tolerance: float) -> Floats:
        """The precision. Its diagonal is not penalised."""
        if penalty < self.penalty:
            self._fitted = self._given + (self._fitted - self._given) * (penalty / self.penalty)
            self.penalty = penalty
        _sweeps(
            self._given,
            self._fitted,
            self._weights,
            penalty,
            tolerance,
            Workspace.of(len(self._given)),
        )
        diagonal = 1 / (1 - np.vecdot(self._weights, self._fitted))
        precision = np.diag(diagonal) - self._weights * diagonal[:, None]
        return np.where(precision * precision.T != 0, precision + precision.T, 0) / 2


@kernel
def _sweeps(
    given: Floats,
    fitted: Floats,
    weights: Floats,
    penalty: float,
    tolerance: float,
    room: Workspace,
) -> None:
    size = len(given)
    slopes, penalties = room.slopes, room.penalties
    for i in range(size):
        penalties[i] = penalty
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for i in range(size):
            for j in range(size):
                slopes[j] = given[i, j]
            for k in range(size):
                weight = weights[i, k]
                if weight != 0:
                    for j in range(size):
                        slopes[j] -= weight * fitted[k, j]
            penalties[i] = np.inf
            lasso(fitted, slopes, weights[i], penalties, tolerance, room)
            penalties[i] = penalty
            for j in range(size):
                if j != i:
                    new = given[i, j] - slopes[j]
                    largest = max(largest, abs(new - fitted[i, j]))
                    fitted[i, j] = fitted[j, i] = new
        if largest < tolerance:
            return
