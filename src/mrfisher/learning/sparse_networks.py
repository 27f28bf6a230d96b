"""Which binary variables are coupled, by the pseudo-likelihood with a lasso penalty."""

import math
from typing import Any

import numpy as np

from mrfisher.learning.stepwise import RIDGE, Stepwise
from mrfisher.learning.structure import Structure
from mrfisher.learning.tables import Categories
from mrfisher.models.markov_networks import markov_network
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Booleans
from mrfisher.runtime.execution import one_blas_thread

_PATH_RATIO, _LONGEST_PATH, _PATIENCE = 0.75, 25, 3
_MOST_ITERATIONS, _SETTLED = 2000, 2e-4


def sparse_network(data: Any, penalty: float | None = None) -> Structure:
    """Learn a binary network with few edges, by the pseudo-likelihood with a lasso penalty.

    The lasso chooses the edges (Höfling and Tibshirani, 2009), and their couplings are then fitted
    without it. For standard errors, fit `network(result.variables, result.edges)`.

    Args:
        data: A column of two values for each variable: a data frame, a dictionary or an array.
        penalty: The cost of a unit of coupling, against the mean log pseudo-likelihood of a row.
            By default it is chosen by the extended BIC (Chen and Chen, 2008), which then also
            drops and adds single edges.

    Returns:
        A `Structure`, with the `edges` and the fitted `field`. Its `strengths` are the couplings
        for 0/1 variables.

    Raises:
        ValueError: If a column does not have exactly two different values.

    Examples:
        >>> a = np.repeat([0, 0, 1, 1], [80, 20, 20, 80])
        >>> b = np.repeat([0, 1, 0, 1], [80, 20, 20, 80])
        >>> mrf.sparse_network({"a": a, "b": b, "unrelated": np.tile([0, 1], 100)}).edges
        [('a', 'b')]
    """
    table = Categories(data)
    for name, size in zip(table.names, table.sizes, strict=True):
        if size != 2:
            raise ValueError(
                f'The column "{name}" needs 2 different values, but has {size}. Split scores '
                "first, as in data >= 4, and leave out ids."
            )
    if penalty is not None and not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be positive, not {penalty}.")
    fitter = _Fitter(table.labels.T)
    with one_blas_thread():
        if penalty is None:
            weights = _best_on_path(fitter)
        else:
            weights = fitter.refit(fitter.lasso(fitter.independent, penalty))
    names, edges = table.names, np.argwhere(np.triu(weights, 1)).tolist()
    couplings = [float(weights[a, b]) for a, b in edges]
    thresholds = np.diag(weights) - fitter.means @ (weights - np.diag(np.diag(weights)))
    pairs = [(names[a], names[b]) for a, b in edges]
    factors: list[Any] = [([name], [0, tau]) for name, tau in zip(names, thresholds, strict=True)]
    factors += [(pair, [[0, 0], [0, beta]]) for pair, beta in zip(pairs, couplings, strict=True)]
    field = markov_network(dict(zip(names, table.states, strict=True)), factors, log=True)
    return Structure(
        field,
        names,
        pairs,
        couplings,
        None,
        None,
        len(factors),
        table.rows,
        "lasso pseudo-likelihood",
    )


class _Fitter:
    """The log pseudo-likelihood of binary data, and its penalised maximum.

    `weights` is a symmetric matrix: couplings of the centred variables, with intercepts on the
    diagonal.
    """

    def __init__(self, labels: Array) -> None:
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


def _best_on_path(fitter: _Fitter) -> Array:
    """The refitted weights with the best extended BIC, along a path of falling penalties."""
    fee = math.log(fitter.rows) / 2 + 1.5 * math.log(fitter.size)
    weights = best = fitter.independent
    penalty, best_score, idle = abs(fitter.gradient(weights)).max(), fitter.value(weights) / 2, 0
    noise = 0.5 * math.sqrt(fee / fitter.rows)
    for step in range(_LONGEST_PATH):
        progress.report("Following the lasso's path", step / _LONGEST_PATH)
        weights = fitter.lasso(weights, penalty := penalty * _PATH_RATIO)
        refitted = fitter.refit(weights)
        refitted = fitter.refit(
            refitted * ((fitter.evidence(refitted) > fee) | np.eye(fitter.size, dtype=bool))
        )
        # The pseudo-likelihood counts each edge's gain at both of its ends.
        score = fitter.value(refitted) / 2 - fee * np.count_nonzero(np.triu(refitted, 1))
        best, best_score, idle = (
            (refitted, score, 0) if score > best_score + 0.1 else (best, best_score, idle + 1)
        )
        if idle >= _PATIENCE and penalty < noise:
            break
    edges = (best != 0) & ~np.eye(fitter.size, dtype=bool)
    return fitter.refit(Stepwise(fitter.values, fitter.counts[:, 0], fee).best(edges))
