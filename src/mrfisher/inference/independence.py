"""What a field's graph says about which variables depend on which. These need networkx."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.models.factors import Factors
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.plot.graphs import draw_network
from mrfisher.runtime.extras import optional_module


def markov_graph(field: Field | Model) -> Any:
    """The networkx graph that joins two variables if they share a factor."""
    graph, pairs = _networkx().Graph(), _cliques(field).interactions().tolist()
    graph.add_nodes_from(names := list(field.graph.variables))
    graph.add_edges_from((names[a], names[b]) for a, b in pairs)
    return graph


def factor_graph(field: Field | Model) -> Any:
    """The bipartite networkx graph of the variables and of ("factor", i) for each joint factor."""
    graph, cliques, names = _networkx().Graph(), _cliques(field), list(field.graph.variables)
    graph.add_nodes_from(names, bipartite=0)
    graph.add_nodes_from((("factor", index) for index in range(cliques.size)), bipartite=1)
    seats = zip(cliques.owner.tolist(), cliques.site.tolist(), strict=True)
    graph.add_edges_from((("factor", index), names[site]) for index, site in seats)
    return graph


def markov_blanket(field: Field | Model, variable: Any) -> set[Any]:
    """The variables given which this one is independent of all the rest."""
    return set(markov_graph(field)[_known(field, [variable]).pop()])


def separated(field: Field | Model, first: Any, second: Any, given: Any = ()) -> bool:
    """Whether every path between two variables, or lists of them, passes through `given`.

    If so, they are independent given those. Evidence already in a field does not count.
    """
    graph = markov_graph(field)
    sources, targets, walls = (
        _known(field, [own] if own in graph or np.isscalar(own) else own)
        for own in (first, second, given)
    )
    graph.remove_nodes_from(walls)
    parts = _networkx().connected_components(graph)
    return not any(part & sources and part & targets for part in parts)


def maximal_cliques(field: Field | Model) -> list[set[Any]]:
    return list(map(set, _networkx().find_cliques(markov_graph(field))))


def is_chordal(field: Field | Model) -> bool:
    """Whether every cycle of four or more has a chord, which makes a model decomposable."""
    return bool(_networkx().is_chordal(markov_graph(field)))


def draw_graph(
    field: Field | Model,
    path: str | os.PathLike[str] | None = None,
    factors: bool = False,
    ax: Any = None,
) -> Any:
    """Draw the Markov graph, or with `factors` the factor graph; return the Axes."""
    graph = factor_graph(field) if factors else markov_graph(field)
    return draw_network(graph, ax, None if path is None else Path(path))


def _cliques(field: Field | Model) -> Factors:
    if isinstance(field, Field):
        return field.cliques
    if not isinstance(field, Model):
        raise ValueError("This takes a Field or a Model. Results have their own .plot().")
    joint = [part for part in field.features if part.arity > 1]
    return Factors.joined([Factors.alike(p.scopes, p.table[0], p.scope_weights) for p in joint])


def _known(field: Field | Model, variables: Iterable[Any]) -> set[Any]:
    return {field.graph.variables[field.graph.site_of(variable)] for variable in variables}


def _networkx() -> Any:
    return optional_module("networkx", "graphs")
