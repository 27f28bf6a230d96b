"""The likelihood of a Gaussian network's rows, of which any values may be missing."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag

from mrfisher.gaussian.network import GaussianNetwork, is_positive
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Budget

_MOST_STEPS, _SETTLED = 2000, 1e-9


class Rows:
    """(rows, variables) values with NaN for unseen, grouped by the variables that they lack."""

    def __init__(self, values: Floats) -> None:
        gaps = np.isnan(values)
        self.values, gaps = values[~gaps.all(axis=1)], gaps[~gaps.all(axis=1)]
        groups = dict[bytes, list[int]]()
        for row in np.flatnonzero(gaps.any(axis=1)).tolist():
            groups.setdefault(gaps[row].tobytes(), []).append(row)
        self.groups = [(rows, np.flatnonzero(gaps[rows[0]])) for rows in groups.values()]
        self.count, self.seen = len(self.values), int((~gaps).sum())

    def unseen(self, precision: Floats) -> Iterator[tuple[list[int], Integers, Floats]]:
        """Each group's rows, the variables that they lack, and their conditional covariance."""
        for rows, lacking in self.groups:
            yield rows, lacking, np.linalg.inv(precision[np.ix_(lacking, lacking)])

    def completed(self, means: Floats, precision: Floats) -> tuple[Floats, Floats, float]:
        """The expected residuals, their total covariance, and the log-likelihood."""
        residuals, doubt = np.nan_to_num(self.values - means), np.zeros_like(precision)
        value = self.count * np.linalg.slogdet(precision)[1] - self.seen * np.log(2 * np.pi)
        pulls = residuals @ precision if self.groups else residuals
        for rows, lacking, covariance in self.unseen(precision):
            residuals[np.ix_(rows, lacking)] = -pulls[np.ix_(rows, lacking)] @ covariance
            doubt[np.ix_(lacking, lacking)] += len(rows) * covariance
            value += len(rows) * np.linalg.slogdet(covariance)[1]
        return residuals, doubt, float(value - np.vdot(residuals.T @ residuals, precision)) / 2

    def moments(
        self, budget: Budget, shrinkage: float = 0, settled: float = _SETTLED
    ) -> tuple[Floats, Floats]:
        """The likeliest means and covariance with every pair joined, by EM if some are missing.

        `shrinkage` is that many further rows of independent variables, for EM alone.
        """
        means, variances = np.nanmean(self.values, axis=0), np.nanvar(self.values, axis=0)
        covariance, scale = np.diag(variances), np.sqrt(np.outer(variances, variances))
        for _ in range(_MOST_STEPS):
            budget.require("while allowing for the missing values")
            firm = covariance + np.diag(variances) * (shrinkage / self.count + 1e-12)
            residuals, doubt, _ = self.completed(means, np.linalg.inv(firm))
            shift, old = residuals.mean(axis=0), covariance
            covariance = (residuals.T @ residuals + doubt) / self.count - np.outer(shift, shift)
            means = means + shift
            if not self.groups or abs((covariance - old) / scale).max() < settled:
                break
        return means, covariance

    def slopes(self, network: GaussianNetwork, theta: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""
        means, precision = network.split(theta)
        if not is_positive(precision):
            return -np.inf, theta
        residuals, doubt, value = self.completed(means, precision)
        gaps = self.count * np.linalg.inv(precision) - residuals.T @ residuals - doubt
        own = gaps[*network.cells.T] * network.repeats / 2
        return value, np.append(precision @ residuals.sum(axis=0), own)

    def information(self, network: GaussianNetwork, theta: Floats) -> Floats:
        """The expected one, given which values are missing."""
        precision = network.split(theta)[1]
        covariance, doubt = np.linalg.inv(precision), np.zeros_like(precision)
        entries = self.count * network.products(covariance, covariance)
        for rows, lacking, own in self.unseen(precision):
            padded = np.zeros_like(precision)
            padded[np.ix_(lacking, lacking)] = own
            doubt += len(rows) * padded
            chosen = np.flatnonzero((np.diag(padded) > 0)[network.cells].all(axis=1))
            entries[np.ix_(chosen, chosen)] += len(rows) * network.products(padded, padded, chosen)
        if self.groups:
            entries -= network.products(covariance, doubt) + network.products(doubt, covariance)
        return block_diag(self.count * precision - precision @ doubt @ precision, entries)

    def scores(self, network: GaussianNetwork, theta: Floats) -> Floats:
        """Each row's part in the gradient, up to a constant."""
        means, precision = network.split(theta)
        residuals, (a, b) = self.completed(means, precision)[0], network.cells.T
        squares = residuals[:, a] * residuals[:, b]
        for rows, lacking, own in self.unseen(precision):
            padded = np.zeros_like(precision)
            padded[np.ix_(lacking, lacking)] = own
            squares[rows] += padded[a, b]
        return np.hstack([residuals @ precision, -squares * network.repeats / 2])


def require_variation(names: list[str], values: Floats) -> None:
    seen = ~np.isnan(values)
    for name, column, own in zip(names, values.T, seen.T, strict=True):
        if not own.any() or np.ptp(column[own]) == 0:
            cause = "constant" if own.any() else "always missing"
            raise NoEstimateError(f'No estimate exists: "{name}" is {cause}. Drop it.', [name])
