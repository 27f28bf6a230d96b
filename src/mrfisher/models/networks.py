"""Binary networks: a threshold for each variable and a coupling for each pair."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph
from mrfisher.models.features import Features
from mrfisher.models.field import Field, independent_field
from mrfisher.models.model import Model, made_distinct
from mrfisher.models.terms import Laid, Term
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.resources import require_memory


class Network(Model):
    """A model whose data come as a table, with a column for each variable."""

    graph: Graph

    def __init__(self, graph: Graph, spins: bool) -> None:
        """Its terms are made on first use, since a large network has one for every pair."""
        self.graph, self.states, self.base = graph, 2, None
        self.variables, self.spins = graph.nodes, spins

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        nodes = list(map(str, self.variables))
        return made_distinct(
            [*nodes, *(f"{nodes[a]}:{nodes[b]}" for a, b in self.graph.edges.tolist())]
        )

    @cached_property
    def terms(self) -> tuple[Term, ...]:  # type: ignore[override]
        count, values = len(self.names), np.array([-1.0 if self.spins else 0.0, 1.0])
        require_memory(64 * count**2, f"A network of {count:,} parameters")
        scopes = [*self.graph.numbers[:, None, None], *self.graph.edges[:, None]]
        tables = {1: values[None], 2: np.outer(values, values)[None]}
        parts = (Features("table", scope, tables[scope.size]) for scope in scopes)
        return tuple(Laid(part, [name]) for part, name in zip(parts, self.names, strict=True))

    def at(self, theta: ArrayLike) -> Field:
        """With z for a label, zᵢzⱼ = ([zᵢ = zⱼ] + zᵢ + zⱼ − 1) / 2, and a spin is 2z − 1."""
        size, edges = self.graph.size, self.graph.edges
        thresholds, couplings = np.split(self.checked_theta(theta), [size])
        shares = np.bincount(edges.ravel(), couplings.repeat(2), size)
        if self.spins:
            unary = np.outer(thresholds, [-1, 1]) - shares[:, None] / 2
        else:
            unary = np.outer(thresholds + shares / 2, [0, 1]) - shares[:, None] / 4
        couplings = couplings * (2 if self.spins else 0.5)
        field = independent_field(self.graph, unary)
        return replace(field, pairs=edges[couplings != 0], couplings=couplings[couplings != 0])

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
        require_memory(100.0 * len(nodes) ** 2, f"A network of {len(nodes):,} variables")
        edges = itertools.combinations(nodes, 2)
    return Network(Graph(edges, nodes), spins)
