"""Binary networks: a threshold for each variable and a coupling for each pair."""

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.models.model import Model
from mrfisher.models.terms import Table
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.resources import require_memory


class Network(Model):
    """A model whose data come as a table, with a column for each variable."""

    graph: Graph

    def __init__(self, graph: Graph, spins: bool) -> None:
        self.variables, self.spins = graph.nodes, spins
        values = np.array([-1.0 if spins else 0.0, 1.0])
        pairs = [[graph.nodes[site] for site in edge] for edge in graph.edges.tolist()]
        thresholds = [Table([[node]], values, name=str(node)) for node in graph.nodes]
        couplings = [Table([[a, b]], np.outer(values, values), name=f"{a}:{b}") for a, b in pairs]
        super().__init__(graph, 2, thresholds + couplings)

    def columns_of(self, frame: Any) -> Array:
        """A data frame's columns, in the order of the variables if those have names."""
        if isinstance(self.variables, range):
            return np.asarray(frame)
        if absent := [name for name in self.variables if name not in frame.columns]:
            raise ValueError(f"The table has no column {absent[0]!r}.")
        return np.asarray(frame[list(self.variables)])

    def describe(self) -> str:
        values = "±1" if self.spins else "0/1"
        return (
            f"a network of {self.graph.size} {values} variables and {len(self.graph.edges):,} pairs"
        )


def network(variables: int | Iterable[Hashable], edges: Any = None, spins: bool = False) -> Network:
    """The binary network p(x) ∝ exp(Σ τᵢxᵢ + Σ βᵢⱼxᵢxⱼ), where each pair has its own coupling.

    Args:
        variables: The number of variables, or their names.
        edges: The pairs that are coupled, in the order of their parameters. By default, all i < j.
        spins: Whether x is −1 or 1, not 0 or 1. Either way, the labels are 0 and 1.

    Returns:
        The model. Its parameters are the thresholds τ, then the couplings β.

    Examples:
        >>> mrf.network(["sleep", "anger", "worry"]).names
        ('sleep', 'anger', 'worry', 'sleep:anger', 'sleep:worry', 'anger:worry')
    """
    nodes = range(variables) if isinstance(variables, int | np.integer) else list(variables)
    if edges is None:
        parameters = len(nodes) * (len(nodes) + 1) / 2
        require_memory(64 * parameters**2, f"A network of {parameters:,.0f} parameters")
        edges = itertools.combinations(nodes, 2)
    return Network(Graph(edges, nodes), spins)
