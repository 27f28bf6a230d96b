"""Which binary variables are coupled, by the pseudo-likelihood with a lasso penalty."""

import math

import numpy as np

from mrfisher.learning.selection import Arguments, Selection
from mrfisher.learning.stepwise import RIDGE, Stepwise
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Booleans
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Budget, Run

_PATH_RATIO, _LONGEST_PATH, _PATIENCE = 0.75, 25, 3
_MOST_ITERATIONS, _SETTLED = 2000, 2e-4


def select_jointly(labels: Array, arguments: Arguments, run: Run) -> Selection:
    """The lasso chooses the edges (Höfling and Tibshirani, 2009), which are then refitted."""
    if (labels == labels[0]).all(axis=0).any():
        raise NoEstimateError("A column is constant.")
    fitter = _Fitter(labels, run.budget)
    if arguments.penalty is None:
        weights = _best_on_path(fitter, arguments)
    else:
        weights = fitter.refit(fitter.lasso(fitter.independent, arguments.penalty))
    edges = np.argwhere(np.triu(weights, 1))
    thresholds = np.diag(weights) - fitter.means @ (weights - np.diag(np.diag(weights)))
    couplings = weights[*edges.T].astype(float)
    return Selection(edges, np.append(thresholds, couplings), couplings, arguments.penalty)


class _Fitter:
    """The log pseudo-likelihood of binary data, and its penalised maximum.

    `weights` is a symmetric matrix: couplings of the centred variables, with intercepts on the
    diagonal.
    """

    def __init__(self, labels: Array, budget: Budget) -> None:
        self._budget = budget
        self.rows, self.size = labels.shape
        # Equal rows count once, which also keeps the sums in single precision short.
        packed = np.ascontiguousarray(np.packbits(labels.astype(bool), axis=1))
        _, first, counts = np.unique(packed.view(f"V{packed.shape[1]}"), True, return_counts=True)
        self.values = np.ascontiguousarray(labels[first], np.float32)
        self.counts = counts[:, None].astype(np.float32)
        self.means = labels.mean(axis=0, dtype=float).astype(np.float32)
        self._centered, self._off = self.values - self.means, ~np.eye(self.size, dtype=bool)
        self.independent = np.diag(np.log(self.means / (1 - self.means)))
        variances = self.means * (1 - self.means)
        self._curvature = np.where(self._off, 2 * np.outer(variances, variances), variances)
        self._pace = 1.0

    def value(self, weights: Array) -> float:
        odds = self._odds(weights)
        return float((self.counts * (self.values * odds - np.logaddexp(0, odds))).sum(dtype=float))

    def gradient(self, weights: Array) -> Array:
        """The mean gradient per row, with a weak ridge."""
        misses = self.counts * (self.values - 0.5 - 0.5 * np.tanh(self._odds(weights) / 2))
        slopes = self._centered.T @ misses
        return (
            np.where(
                self._off, slopes + slopes.T - RIDGE * weights, misses.sum(axis=0, dtype=float)
            )
            / self.rows
        )

    def lasso(self, start: Array, penalty: float, allowed: Booleans | bool = True) -> Array:
        """Maximise by FISTA (Beck and Teboulle, 2009), restarting the momentum on an overshoot."""
        self._budget.require("on the lasso's path")
        weights = ahead = start
        momentum, slopes = 0, self.gradient(start)
        for _ in range(_MOST_ITERATIONS):
            step = self._pace / self._curvature
            new = ahead + step * slopes
            new = np.sign(new) * np.maximum(abs(new) - step * penalty * self._off, 0) * allowed
            move = new - ahead
            if (abs(move) * np.sqrt(self._curvature)).max() < _SETTLED * self._pace:
                return new
            momentum = 0 if np.vdot(move / step, new - weights) < 0 else momentum + 1
            further = new + max(momentum - 1, 0) / (momentum + 2) * (new - weights)
            further_slopes, leap = self.gradient(further), further - ahead
            if np.vdot(slopes - further_slopes, leap) > np.vdot(leap / step, leap):
                self._pace *= 0.7
                continue
            weights, ahead, slopes = new, further, further_slopes
        return weights

    def refit(self, weights: Array) -> Array:
        return self.lasso(weights, 0, (weights != 0) | ~self._off)

    def evidence(self, weights: Array) -> Array:
        """A Wald approximation to the log-likelihood that removing each coupling would lose."""
        spreads = self.counts * (1 - np.tanh(self._odds(weights) / 2) ** 2) / 4
        information = (self._centered**2).T @ spreads
        return weights**2 * (information + information.T) / 4

    def _odds(self, weights: Array) -> Array:
        return self._centered @ (weights * self._off).astype(np.float32) + np.diag(weights).astype(
            np.float32
        )


def _best_on_path(fitter: _Fitter, arguments: Arguments) -> Array:
    """The refitted weights with the best extended BIC, along a path of falling penalties."""
    edge_cost = arguments.edge_cost(fitter.rows, fitter.size) / 2
    weights = best = fitter.independent
    penalty, best_score, idle = abs(fitter.gradient(weights)).max(), fitter.value(weights) / 2, 0
    noise = 0.5 * math.sqrt(edge_cost / fitter.rows)
    for step in range(_LONGEST_PATH):
        progress.report("Following the lasso's path", step / _LONGEST_PATH)
        weights = fitter.lasso(weights, penalty := penalty * _PATH_RATIO)
        refitted = fitter.refit(weights)
        refitted = fitter.refit(
            refitted * ((fitter.evidence(refitted) > edge_cost) | np.eye(fitter.size, dtype=bool))
        )
        # The pseudo-likelihood counts each edge's gain at both of its ends.
        score = fitter.value(refitted) / 2 - edge_cost * np.count_nonzero(np.triu(refitted, 1))
        best, best_score, idle = (
            (refitted, score, 0) if score > best_score + 0.1 else (best, best_score, idle + 1)
        )
        if idle >= _PATIENCE and penalty < noise:
            break
    edges = (best != 0) & ~np.eye(fitter.size, dtype=bool)
    return fitter.refit(Stepwise(fitter.values, fitter.counts[:, 0], edge_cost).best(edges))
