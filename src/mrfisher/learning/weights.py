"""The weights of a conditional random field, and the free parameters behind them.

Adding a number to a feature's weight for every label changes nothing. So those weights add up to 0,
and the free parameters are orthonormal contrasts, in which a ridge is the same as in the weights.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag, helmert, null_space

from mrfisher.graphs import Graph
from mrfisher.learning.examples import Examples
from mrfisher.models.features import Features
from mrfisher.models.model import Model
from mrfisher.models.terms import Laid
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.reporting import Result, Table
from mrfisher.runtime.resources import require_memory
from mrfisher.runtime.version import __version__


class Contrasts:
    """The weights are (D, K) for the features, then (K, K) for the pairs."""

    def __init__(self, features: int, states: int, pairwise: str, is_directed: bool) -> None:
        self._features, self.states, self.single = features, states, helmert(states)
        eye = np.eye(states)
        if pairwise != "agreement":
            require_memory(32.0 * states**4, f"A full table of pairs for {states} labels")
        if pairwise == "agreement":
            self.pairs = (eye - 1 / states).reshape(1, -1) / np.sqrt(states - 1)
        elif is_directed:
            self.pairs = helmert(states**2)
        else:  # The intercept already holds what a row or a column would add.
            swap = np.eye(states**2).reshape(states, states, -1).swapaxes(0, 1)
            asymmetry = np.eye(states**2) - swap.reshape(states**2, -1)
            self.pairs = null_space(np.vstack([asymmetry, np.kron(eye, np.ones(states))])).T
        self.size = features * (states - 1) + len(self.pairs)

    def weights(self, theta: Floats) -> tuple[Floats, Floats]:
        """The (K, D) coefficients and the (K, K) table."""
        own, pairs = np.split(theta, [self.size - len(self.pairs)])
        return (own.reshape(self._features, -1) @ self.single).T, (pairs @ self.pairs).reshape(
            self.states, -1
        )

    def free(self, coef: Floats, pairs: Floats) -> Floats:
        """The transpose of `weights`, which also takes statistics to those of the parameters."""
        return np.append(coef.T @ self.single.T, self.pairs @ pairs.ravel())

    def for_each(self, by_feature: Floats, for_pairs: float) -> Floats:
        """A value for each parameter."""
        own = np.repeat(by_feature, self.states - 1)
        return np.append(own, np.full(len(self.pairs), for_pairs))

    def spread(self, covariance: Floats, center: Floats, scale: Floats) -> Floats:
        """That of the weights, from that of the parameters of standardised features."""
        uncentered = np.diag(np.append(1, 1 / scale))
        uncentered[1:, 0] = -center / scale
        basis = block_diag(np.kron(uncentered, self.single), self.pairs)
        return basis.T @ covariance @ basis

    def model(self, examples: Examples) -> Model:
        """All the examples as one, with these parameters."""
        size, states = int(examples.start[-1]), self.states
        edges = [
            graph.edges + first
            for graph, first in zip(examples.graphs, examples.start, strict=False)
        ]
        graph = Graph(np.concatenate(edges), size)
        columns = examples.features.T
        columns = columns.toarray() if hasattr(columns, "toarray") else columns
        parts = [
            Features("table", graph.numbers[:, None], self.single, own.copy()) for own in columns
        ]
        parts.append(Features("table", graph.edges, self.pairs.reshape(-1, states, states)))
        titles = [*(f"feature {d}" for d in range(len(columns))), "pairs"]
        return Model(
            graph,
            states,
            [
                Laid(part, [title] * len(part.table))
                for part, title in zip(parts, titles, strict=True)
            ],
        )


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Result):
    """Each feature's weight for each label, then each pair's. `std` is an error, or a least one."""

    title: str
    names: list[str]
    theta: Floats
    std: Floats
    covariance: Floats
    method: str
    version: str = __version__

    def _columns(self) -> dict[str, Any]:
        return {"weight": self.names, "value": self.theta, "std": self.std}

    def table(self) -> Table:
        rows: list[Any] = [
            [n, f"{t:.5g}", f"{s:.3g}"]
            for n, t, s in zip(self.names, self.theta, self.std, strict=True)
        ]
        return Table(self.title, ["weight", "value", "std"], rows, [f"Method: {self.method}."])
