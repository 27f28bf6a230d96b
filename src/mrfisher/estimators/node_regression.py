"""One variable of a network given the others: a logistic regression on adjacent categories."""

from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers

_RIDGE = 1e-9


class Slopes(NamedTuple):
    """Of the objective. `misses` are (levels, rows) residuals, of which the gradient is a sum."""

    value: float
    gradient: Floats
    information: Floats
    misses: Floats
    chances: Floats


class NodeRegression:
    """P(k) ∝ exp(aₖ + k·step·b·z), with a₀ = 0. The parameters are a₁, a₂, ..., and then b.

    Args:
        predictors: (neighbours, rows), best centred.
        step: The gap between the values of two levels.
    """

    def __init__(self, predictors: Floats, labels: Integers, levels: int, step: float = 1) -> None:
        self.predictors, self.labels, self.cuts = predictors, labels, levels - 1
        self.values = step * np.arange(levels, dtype=float)
        self._seen = labels == np.arange(levels)[:, None]

    def chances(self, theta: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and the (levels, rows) chances."""
        logs = self.values[:, None] * (theta[self.cuts :] @ self.predictors)
        logs[1:] += theta[: self.cuts, None]
        logs -= logs.max(axis=0)
        totals = (odds := np.exp(logs)).sum(axis=0)
        return float(np.vdot(logs, self._seen) - np.log(totals).sum()), odds / totals

    def at(self, theta: Floats, is_firth: bool = False) -> Slopes:
        """With Firth's penalty, the information is still that of the likelihood."""
        value, chances = self.chances(theta)
        gaps, own = self.values[:, None] - self.values @ chances, chances[1:]
        mixed = (own * gaps[1:]) @ self.predictors.T
        weighted = self.predictors * np.sqrt((chances * gaps**2).sum(axis=0))
        information = np.block(
            [[np.diag(own.sum(axis=1)) - own @ own.T, mixed], [mixed.T, weighted @ weighted.T]]
        )
        misses = self._seen - chances
        if is_firth:
            parts = self.leverages(chances, information)
            misses += (parts - chances * parts.sum(axis=0)) / 2
            value += np.linalg.slogdet(_firm(information))[1] / 2
        return Slopes(value, self.total(misses), information, misses, chances)

    def total(self, misses: Floats) -> Floats:
        return np.append(misses[1:].sum(axis=1), self.predictors @ (self.values @ misses))

    def scores(self, misses: Floats) -> Floats:
        """The (parameters, rows) terms of `total`."""
        return np.vstack([misses[1:], self.predictors * (self.values @ misses)])

    def leverages(self, chances: Floats, information: Floats) -> Floats:
        """Each level's part in each row's leverage."""
        inverse, cuts = np.linalg.inv(_firm(information)), self.cuts
        gaps = self.values[:, None] - self.values @ chances
        of_cuts = np.pad(inverse[:cuts, :cuts], (1, 0))
        pulled, mixed = of_cuts @ chances, np.pad(inverse[:cuts, cuts:], [(1, 0), (0, 0)])
        mixed = mixed @ self.predictors
        squares = np.diag(of_cuts)[:, None] - 2 * pulled + (chances * pulled).sum(axis=0)
        squares += 2 * gaps * (mixed - (chances * mixed).sum(axis=0))
        of_slopes = (self.predictors * (inverse[cuts:, cuts:] @ self.predictors)).sum(axis=0)
        return chances * (squares + gaps**2 * of_slopes)

    def independent(self) -> Floats:
        """The estimate with no slopes, kept finite."""
        counts = self._seen.sum(axis=1) + 0.01
        return np.pad(np.log(counts[1:] / counts[0]), (0, len(self.predictors)))


def wald_squares(slopes: Floats, information: Floats) -> Floats:
    """Of the last parameters, whose values are `slopes`."""
    return slopes**2 / np.diag(np.linalg.inv(_firm(information)))[len(information) - len(slopes) :]


def _firm(information: Floats) -> Floats:
    return information + np.diag(_RIDGE * np.diag(information) + 1e-30)
