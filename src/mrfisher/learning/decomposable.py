"""Trees and other chordal models, whose maximum-likelihood tables are empirical frequencies."""

import heapq
import itertools
import math
from typing import Any

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.learning.structure import Structure
from mrfisher.learning.tables import Categories
from mrfisher.models.markov_networks import markov_network

type Neighbors = list[set[int]]


def chow_liu(data: Any, smoothing: float = 0) -> Structure:
    """Learn the tree-structured model with the highest likelihood (Chow and Liu, 1968).

    It is the maximum spanning tree of the mutual information between pairs of variables.

    Args:
        data: Categorical, with a column for each variable: a data frame, a dictionary or an array.
        smoothing: The total pseudo-count to spread evenly over each table, so that cells which the
            data lack do not get probability 0.

    Returns:
        A `Structure`, with the tree's `edges`, its `log_likelihood` and the fitted `field`.

    Examples:
        >>> data = {"a": [0, 0, 0, 0, 1, 1, 1, 1], "b": [0, 0, 0, 1, 1, 1, 1, 1]}
        >>> data["c"] = [0, 0, 1, 1, 1, 1, 1, 1]
        >>> mrf.chow_liu(data).edges
        [('a', 'b'), ('b', 'c')]
    """
    from scipy.sparse.csgraph import minimum_spanning_tree

    table = Categories(data)
    gains = table.pair_gains()
    tree = minimum_spanning_tree(np.triu(gains.max() + 1 - gains, 1))
    return _fitted(
        table, _neighbors(len(gains), np.transpose(tree.nonzero())), smoothing, "Chow-Liu"
    )


def decomposable(
    data: Any,
    edges: Any = None,
    *,
    penalty: float | None = None,
    largest_clique: int = 8,
    smoothing: float = 0,
) -> Structure:
    """Fit a model on a chordal graph by maximum likelihood, and by default choose the graph too.

    The estimate has a closed form (Lauritzen, 1996). The search is stepwise, and keeps the graph
    chordal at each step (Deshpande, Garofalakis and Jordan, 2001).

    Args:
        data: Categorical, with a column for each variable: a data frame, a dictionary or an array.
        edges: A chordal graph. By default, edges are added while one gains more log-likelihood
            than it costs, and any that later ones make needless are removed.
        penalty: The cost of each parameter. By default it is ½ log(rows), and each edge costs
            another 2 log(variables) for being the best of many: the extended BIC of Chen and Chen
            (2008).
        largest_clique: The most variables that the search may put in one clique.
        smoothing: The total pseudo-count to spread evenly over each table, so that cells which the
            data lack do not get probability 0.

    Returns:
        A `Structure`, with the `edges`, the maximal `cliques`, the `log_likelihood` and the fitted
        `field`.

    Raises:
        ValueError: If `edges` is not chordal.

    Examples:
        >>> data = {"a": [0, 0, 0, 0, 1, 1, 1, 1], "b": [0, 0, 0, 1, 1, 1, 1, 1]}
        >>> data["c"] = [0, 0, 1, 1, 1, 1, 1, 1]
        >>> mrf.decomposable(data, penalty=1).cliques
        [('a', 'b'), ('b', 'c')]
    """
    table = Categories(data)
    if edges is not None:
        pairs = Graph(edges, table.names).edges
        return _fitted(table, _neighbors(len(table.names), pairs), smoothing, "given graph")
    if penalty is not None and not penalty >= 0:
        raise ValueError(f"penalty must be 0 or more, not {penalty}.")
    return _fitted(
        table, _Search(table, penalty, largest_clique).run(), smoothing, "stepwise search"
    )


class _Search:
    """Stepwise selection among chordal graphs.

    An edge's gain in log-likelihood depends only on the common neighbours of its ends, so each step
    changes few gains.
    """

    def __init__(self, table: Categories, penalty: float | None, largest_clique: int) -> None:
        self._table, self._largest, size = table, largest_clique, len(table.names)
        self._penalty = math.log(table.rows) / 2 if penalty is None else penalty
        self._edge_cost = 2 * math.log(size) if penalty is None else 0
        self._near: Neighbors = [set() for _ in range(size)]

    def run(self) -> Neighbors:
        free = self._table.sizes - 1
        gains = self._table.pair_gains() - self._penalty * np.outer(free, free) - self._edge_cost
        hopeful = np.argwhere(np.triu(gains > 0, 1)).tolist()
        while True:
            self._add(self._offers(sorted({*map(tuple, hopeful), *self._two_apart()})))
            if not self._remove():
                return self._near

    def _gain(self, a: int, b: int) -> float:
        shared, table = frozenset(self._near[a] & self._near[b]), self._table
        cells = (
            table.sizes[list(shared)].prod(dtype=float)
            * (table.sizes[a] - 1)
            * (table.sizes[b] - 1)
        )
        if len(shared) + 2 > self._largest or cells > 100 * table.rows:
            return -math.inf
        value = table.log_likelihood
        gain = value(shared | {a, b}) + value(shared) - value(shared | {a}) - value(shared | {b})
        return gain - self._penalty * cells - self._edge_cost

    def _offers(self, pairs: Any) -> list[tuple[float, int, int, int]]:
        gains = ((self._gain(a, b), a, b) for a, b in pairs if a != b and b not in self._near[a])
        return [
            (-gain, a, b, len(self._near[a] & self._near[b])) for gain, a, b in gains if gain > 1e-9
        ]

    def _two_apart(self) -> set[tuple[int, int]]:
        return {pair for near in self._near for pair in itertools.combinations(sorted(near), 2)}

    def _add(self, offers: list[tuple[float, int, int, int]]) -> None:
        near = self._near
        heapq.heapify(offers)
        while offers:
            _, a, b, shared = heapq.heappop(offers)
            if b not in near[a] and shared == len(near[a] & near[b]) and self._stays_chordal(a, b):
                near[a].add(b)
                near[b].add(a)
                for offer in self._offers([(a, c) for c in near[b]] + [(b, c) for c in near[a]]):
                    heapq.heappush(offers, offer)

    def _stays_chordal(self, a: int, b: int) -> bool:
        """A new edge keeps the graph chordal if its ends' common neighbours separate them."""
        seen, front = self._near[a] & self._near[b] | {a}, {a}
        while front and b not in front:
            front = set().union(*(self._near[site] for site in front)) - seen
            seen |= front
        return not front

    def _remove(self) -> bool:
        """Remove edges that lie in one maximal clique and cost more than they gain.

        Returns whether any was removed.
        """
        near, has_removed = self._near, False
        for a, b in _edges(near):
            shared = near[a] & near[b]
            if all(shared - {c} <= near[c] for c in shared) and self._gain(a, b) < -1e-9:
                near[a].remove(b)
                near[b].remove(a)
                has_removed = True
        return has_removed


def _neighbors(size: int, pairs: Any) -> Neighbors:
    near: Neighbors = [set() for _ in range(size)]
    for a, b in pairs.tolist():
        near[a].add(b)
        near[b].add(a)
    return near


def _edges(near: Neighbors) -> list[tuple[int, int]]:
    return [(a, b) for a, others in enumerate(near) for b in sorted(others) if a < b]


def _families(near: Neighbors) -> list[list[int]]:
    """Each variable, preceded by its earlier neighbours, which form a clique.

    The order comes from the maximum cardinality search of Tarjan and Yannakakis (1984).
    """
    marks, families, done = np.zeros(len(near)), [], set[int]()
    for _ in near:
        site = int(marks.argmax())
        earlier = near[site] & done
        if not all(earlier - {other} <= near[other] for other in earlier):
            raise ValueError(
                "The graph is not chordal, so its estimate has no closed form. Add chords, or fit "
                "a model from log_linear."
            )
        families.append([*sorted(earlier), site])
        done.add(site)
        marks[list(near[site])] += 1
        marks[site] = -np.inf
    return families


def _fitted(table: Categories, near: Neighbors, smoothing: float, method: str) -> Structure:
    if not 0 <= smoothing < np.inf:
        raise ValueError(f"smoothing must be a number, 0 or more, not {smoothing}.")
    names, families = table.names, _families(near)
    factors, log_likelihood, parameters = [], 0.0, 0
    for family in families:
        counts = table.counts(family)
        padded = counts + smoothing / counts.size + 1e-300 * (counts.sum(-1, keepdims=True) == 0)
        shares = padded / padded.sum(axis=-1, keepdims=True)
        factors.append(([names[site] for site in family], shares))
        log_likelihood += float(counts[counts > 0] @ np.log(shares[counts > 0]))
        parameters += counts.size - counts[..., 0].size
    value, edges = table.log_likelihood, _edges(near)
    separators = {frozenset(family[:-1]) for family in families}
    cliques = [family for family in families if frozenset(family) not in separators]
    return Structure(
        markov_network(dict(zip(names, table.states, strict=True)), factors),
        names,
        [(names[a], names[b]) for a, b in edges],
        [value(frozenset(pair)) - sum(value(frozenset([end])) for end in pair) for pair in edges],
        [tuple(names[site] for site in sorted(clique)) for clique in cliques],
        log_likelihood,
        parameters,
        table.rows,
        method,
    )
