"""Add and drop the edges of a binary network, by each variable's regression on its neighbours.

The lasso shares one edge's coupling out among variables that are nearly copies of each other. A
likelihood ratio shows which of those edges the others make needless.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.special import expit, xlogy

from mrfisher.estimators.newton import Point, StepMetric, maximize
from mrfisher.runtime.arrays import Array, Booleans, Floats

RIDGE = 0.1
"""Keeps a coupling finite if a cell is empty."""
_MOST_TRIES = 5
"""A score test overstates rare events, so this many of the best additions are checked in full."""


class Regression(NamedTuple):
    """Of one variable. The arrays have an entry for each variable.

    Attributes:
        weights: The couplings of the centred variables, and the intercept in its own place.
        changes: About what the log-likelihood would lose without a neighbour, or gain with another.
    """

    value: float
    weights: Floats
    changes: Floats


class Stepwise:
    """For distinct (rows, variables) `values` that occur `counts` times."""

    def __init__(self, values: Array, counts: Array, edge_cost: float) -> None:
        self._values, self._counts, self._edge_cost = (
            values.T.astype(float),
            counts.astype(float),
            edge_cost,
        )
        self._centered = self._values - (self._values @ counts / counts.sum())[:, None]
        self._squares = self._centered**2
        self._regression = functools.cache(self._regress)

    def best(self, start: Booleans) -> Floats:
        """The symmetric weights of the best network that is found from this one or from a tree."""
        gains = self._pair_gains()
        found = [self._climb(edges) for edges in (start, _forest(gains, self._edge_cost))]
        edges = max(found, key=self._score)
        # A tightly bound variable hardly feels a weak edge. But the true gain of a bridge is known.
        joined = (
            _forest(np.where(edges, 2 * gains.max() + self._edge_cost, gains), self._edge_cost)
            | edges
        )
        weights = np.array([self._at(joined, site).weights for site in range(len(edges))])
        return (weights + weights.T) / 2

    def _climb(self, edges: Booleans) -> Booleans:
        while (better := self._step(edges)) is not None:
            edges = better
        return edges

    def _step(self, edges: Booleans) -> Booleans | None:
        """With one edge dropped, or else one added, if that raises the score."""
        changes = np.array([self._at(edges, site).changes for site in range(len(edges))])
        changes = np.triu(changes + changes.T, 1) / 2
        weak = np.argwhere(np.triu(edges) & (changes < 2 * self._edge_cost))
        strong = np.argwhere(~edges & (changes > self._edge_cost / 2))
        strong = strong[np.argsort(-changes[*strong.T])[:_MOST_TRIES]]
        for a, b in [*weak[np.argsort(changes[*weak.T])], *strong]:
            other = edges.copy()
            other[a, b] = other[b, a] = not edges[a, b]
            gain = sum(self._at(other, site).value - self._at(edges, site).value for site in (a, b))
            if gain / 2 > (-self._edge_cost if edges[a, b] else self._edge_cost):
                return other
        return None

    def _score(self, edges: Booleans) -> float:
        """The pseudo-likelihood counts each edge's gain at both of its ends."""
        total = sum(self._at(edges, site).value for site in range(len(edges)))
        return float(total - self._edge_cost * edges.sum()) / 2

    def _at(self, edges: Booleans, site: int) -> Regression:
        return self._regression(site, tuple(np.flatnonzero(edges[site]).tolist()))

    def _regress(self, site: int, neighbors: tuple[int, ...]) -> Regression:
        seen, counts, size = self._values[site], self._counts, len(neighbors) + 1
        design = np.vstack([np.ones(len(seen)), self._centered[list(neighbors)]])

        def objective(theta: Floats, last: Point | None) -> Point:
            chances = expit(theta @ design)
            information = design * (counts * chances * (1 - chances)) @ design.T
            gradient = design @ (counts * (seen - chances))
            return Point(theta, gradient, information, None, "", 0.02).penalized(RIDGE)

        metric = StepMetric(design * counts @ design.T / counts.sum(), np.zeros(size))
        top = maximize(objective, np.zeros(size), metric, reach=3.0)
        odds = (theta := top.theta + top.step) @ design
        value = counts @ (seen * odds - np.logaddexp(0, odds)) - RIDGE * theta @ theta / 2
        # Score tests for the variables that are out, and Wald tests for those that are in.
        spreads = counts * expit(odds) * expit(-odds)
        shared = self._centered @ (design * spreads).T
        left = self._squares @ spreads - (shared @ top.covariance * shared).sum(axis=1)
        changes = (self._centered @ (counts * (seen - expit(odds)))) ** 2 / (2 * (left + RIDGE))
        weights, places = np.zeros(len(changes)), [site, *neighbors]
        weights[places], changes[places] = theta, theta**2 / (2 * np.diag(top.covariance))
        return Regression(float(value), weights, changes)

    def _pair_gains(self) -> Floats:
        """The log-likelihood ratio of each pair alone: its mutual information, times the rows."""
        rows, sides = self._counts.sum(), (self._values, 1 - self._values)
        cells = np.array([[a * self._counts @ b.T for b in sides] for a in sides])
        expected = cells.sum(axis=1, keepdims=True) * cells.sum(axis=0, keepdims=True) / rows
        return xlogy(cells, cells / expected).sum(axis=(0, 1))


def _forest(gains: Floats, edge_cost: float) -> Booleans:
    """The forest of Chow and Liu (1968), among the edges that gain more than they cost."""
    chosen = csgraph.minimum_spanning_tree(-np.triu(gains * (gains > edge_cost), 1)).toarray() < 0
    return chosen | chosen.T
