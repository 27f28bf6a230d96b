"""Binary and ordinal networks: thresholds for each variable, and a coupling for each pair."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph
from mrfisher.models.features import Features
from mrfisher.models.field import Field, independent_field
from mrfisher.models.model import Model, base_with_states, checked_states, made_distinct
from mrfisher.models.terms import Laid, Term
from mrfisher.runtime.arrays import Array, Integers, starts
from mrfisher.runtime.resources import require_memory


class Network(Model):
    """A model whose data come as a table, with a column for each variable."""

    graph: Graph
    has_covariates = False

    def __init__(self, graph: Graph, spins: bool, states: Any = 2) -> None:
        """Its terms are made on first use, since a large network has one for every pair."""
        self.graph, self.variables, self.spins = graph, graph.nodes, spins
        self.base = base_with_states(graph, states) if np.ndim(states) else None
        self.states = checked_states(int(np.max(states)) if np.ndim(states) else states)
        self.sizes: Integers = np.broadcast_to(np.array(states, int), graph.size)
        if self.sizes.min() < 2 or (spins and self.states > 2):
            raise ValueError("Each variable needs 2 or more states, and with spins just 2.")

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        nodes = list(map(str, self.variables))
        thresholds = [
            f"{node}({level})" if size > 2 else node
            for node, size in zip(nodes, self.sizes, strict=True)
            for level in range(1, size)
        ]
        return made_distinct(thresholds + pair_names(self.graph))

    @cached_property
    def terms(self) -> tuple[Term, ...]:  # type: ignore[override]
        count, values = len(self.names), np.arange(self.states) * (1.0 + self.spins) - self.spins
        require_memory(64 * count**2, f"A network of {count:,} parameters")
        levels = values[None] if self.spins else np.eye(self.states)[1:]
        parts = [
            Features("table", site, levels[: size - 1])
            for site, size in zip(self.graph.numbers[:, None, None], self.sizes, strict=True)
        ]
        products = np.outer(values, values)[None]
        parts += [Features("table", edge, products) for edge in self.graph.edges[:, None]]
        firsts = starts([len(part.table) for part in parts])
        return tuple(
            Laid(part, self.names[first : first + len(part.table)])
            for part, first in zip(parts, firsts, strict=False)
        )

    def at(self, theta: ArrayLike) -> Field:
        """With z for a label, zᵢzⱼ = ([zᵢ = zⱼ] + zᵢ + zⱼ − 1) / 2, and a spin is 2z − 1."""
        if self.states > 2:
            return super().at(theta)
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

    @cached_property
    def interactions(self) -> Integers:
        return self.graph.edges

    @property
    def network_graph(self) -> Graph:
        return self.graph

    def describe(self) -> str:
        values = "±1" if self.spins else "0/1" if self.states == 2 else "ordinal"
        return (
            f"a network of {self.graph.size} {values} variables and {len(self.graph.edges):,} pairs"
        )


def network(
    variables: int | Iterable[Hashable], edges: Any = None, spins: bool = False, states: Any = 2
) -> Network:
    """The network p(x) ∝ exp(Σ τᵢ(xᵢ) + Σ βᵢⱼxᵢxⱼ), where each pair has its own coupling.

    With more than two states it is the ordinal field of Marsman et al. (2025).

    Args:
        variables: The number of variables, or their names.
        edges: The pairs that are coupled, in the order of their parameters. By default, all i < j.
        spins: Whether a binary x is −1 or 1, not 0 or 1. Either way, the labels are 0 and 1.
        states: The number of levels, or a number for each variable. The levels count from 0.

    Returns:
        The model. Its parameters are the thresholds τ, by variable and then by level from 1, and
        then the couplings β.

    Examples:
        >>> mrf.network(["sleep", "anger", "worry"]).names
        ('sleep', 'anger', 'worry', 'sleep:anger', 'sleep:worry', 'anger:worry')
        >>> mrf.network(["sleep", "anger"], states=[2, 3]).names
        ('sleep', 'anger(1)', 'anger(2)', 'sleep:anger')
    """
    graph = graph_of(variables, edges)
    if hasattr(states, "keys"):
        states = [states[name] for name in graph.nodes]
    return Network(graph, spins, states)


def graph_of(variables: int | Iterable[Hashable], edges: Any) -> Graph:
    nodes = range(variables) if isinstance(variables, int | np.integer) else list(variables)
    if edges is None:
        require_memory(100.0 * len(nodes) ** 2, f"A network of {len(nodes):,} variables")
        edges = itertools.combinations(nodes, 2)
    return Graph(edges, nodes)


def pair_names(graph: Graph) -> list[str]:
    return [f"{graph.nodes[a]}:{graph.nodes[b]}" for a, b in graph.edges.tolist()]


def columns_of(frame: Any, variables: Sequence[Hashable]) -> Array:
    """A data frame's columns, in the order of the variables if those have names."""
    if not isinstance(variables, range):
        if absent := [name for name in variables if name not in frame.columns]:
            raise ValueError(f"The table has no column {absent[0]!r}.")
        frame = frame[list(variables)]
    values = np.asarray(frame)
    is_nullable = values.dtype == object and all(own.kind in "biuf" for own in frame.dtypes)
    return frame.to_numpy(float, na_value=np.nan) if is_nullable else values
