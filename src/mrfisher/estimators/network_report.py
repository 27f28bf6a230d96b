"""What a paper reports of a fitted network: its edges' weights, and each variable's strength."""

from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.intervals import quantile_for
from mrfisher.graphs import Graph
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.extras import optional_module

_DRAWS, _CLEAR = 2000, 3


class Edges(NamedTuple):
    """From a fit's θ and errors. A Gaussian edge's weight is its partial correlation."""

    graph: Graph
    is_gaussian: bool
    theta: Floats
    covariance: Floats
    errors: Floats
    rows: int

    @property
    def weights(self) -> Floats:
        own = self.theta[len(self.theta) - len(self.graph.edges) :]
        return -own / self._roots if self.is_gaussian else own

    @property
    def _roots(self) -> Floats:
        return np.sqrt(self.theta[self.graph.size + self.graph.edges].prod(axis=1))

    def covariance_of(self, chosen: Integers) -> Floats:
        """Of some edges' weights, by the delta method."""
        places = (len(self.theta) - len(self.graph.edges) + chosen)[:, None]
        slopes, weights, share = np.ones(places.shape), self.weights[chosen], 1.0
        if self.is_gaussian:
            ends = self.graph.size + self.graph.edges[chosen]
            slopes = np.c_[1 / self._roots[chosen], weights[:, None] / (2 * self.theta[ends])]
            places = np.c_[places, ends]
            share = max(1 - (2 * len(self.graph.edges) / self.graph.size + 2) / self.rows, 0.01)
        if not self.covariance.size:
            return np.diag((1 - weights**2) ** 2) / self.rows / share
        slopes = slopes * self.errors[places] / np.sqrt(self.covariance[places, places])
        inner = self.covariance[places[:, :, None, None], places]
        return np.einsum("ai,aibj,bj->ab", slopes, inner, slopes) / share

    def partial_correlations(self, level: float) -> dict[str, Any]:
        """Their limits are normal on Fisher's scale."""
        blocks = np.array_split(np.arange(len(self.graph.edges)), len(self.graph.edges) // 100 + 1)
        errors = np.sqrt(np.concatenate([np.diag(self.covariance_of(own)) for own in blocks]))
        reach = quantile_for(level) * errors / (1 - (weights := self.weights) ** 2)
        first, second = ([self.graph.nodes[at] for at in own] for own in self.graph.edges.T)
        lower, upper = np.tanh(np.arctanh(weights) + np.outer([-1, 1], reach))
        ends = {"first": first, "second": second}
        return ends | {"estimate": weights, "stderr": errors, "lower": lower, "upper": upper}

    def strengths(self, level: float) -> dict[str, Any]:
        """The sum of a variable's absolute weights.

        Noise only adds to that sum, and most of all if the weights are 0. So the lower limit allows
        for what it would add if each weight that is not clear of 0 were 0.
        """
        random, z, rows = np.random.default_rng(0), quantile_for(level), []
        for site in range(self.graph.size):
            chosen = np.flatnonzero((self.graph.edges == site).any(axis=1))
            weights, covariance = self.weights[chosen], self.covariance_of(chosen)
            values, vectors = np.linalg.eigh(covariance)
            noise = random.normal(size=(_DRAWS, len(chosen))) @ (vectors * values.clip(0) ** 0.5).T
            clear = weights * (weights**2 > _CLEAR**2 * np.diag(covariance))
            added = np.quantile((abs(clear + noise) - abs(clear)).sum(axis=1), (1 + level) / 2)
            total, error = abs(weights).sum(), abs(weights + noise).sum(axis=1).std()
            rows.append([total, max(total - added, 0), total + z * error])
        columns = zip(["strength", "lower", "upper"], np.transpose(rows), strict=True)
        return {"variable": list(self.graph.nodes), **dict(columns)}


def as_networkx(nodes: Any, pairs: Any, attributes: dict[str, Any]) -> Any:
    graph = optional_module("networkx", "graphs").Graph()
    graph.add_nodes_from(nodes)
    for at, pair in enumerate(pairs):
        graph.add_edge(*pair, **{name: float(own[at]) for name, own in attributes.items()})
    return graph
