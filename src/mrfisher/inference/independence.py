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
    """The undirected graph that joins two variables if they share a factor.

    Args:
        field: A `Field` or a `Model`.

    Returns:
        A networkx graph whose nodes are the variables.

    Examples:
        >>> chain = mrf.ising(mrf.Graph([("a", "b"), ("b", "c")]))
        >>> list(mrf.markov_graph(chain).edges)
        [('a', 'b'), ('b', 'c')]
    """
    graph, pairs = _networkx().Graph(), _cliques(field).interactions().tolist()
    graph.add_nodes_from(names := list(field.graph.variables))
    graph.add_edges_from((names[a], names[b]) for a, b in pairs)
    return graph


def factor_graph(field: Field | Model) -> Any:
    """The bipartite graph that joins each factor of two or more variables to those variables.

    Args:
        field: A `Field` or a `Model`.

    Returns:
        A networkx graph. Factor i is the node ("factor", i). The attribute "bipartite" is 0 for a
        variable and 1 for a factor.

    Examples:
        >>> chain = mrf.ising(mrf.Graph([("a", "b"), ("b", "c")]))
        >>> list(mrf.factor_graph(chain)["factor", 0])
        ['a', 'b']
    """
    graph, cliques, names = _networkx().Graph(), _cliques(field), list(field.graph.variables)
    graph.add_nodes_from(names, bipartite=0)
    graph.add_nodes_from((("factor", index) for index in range(cliques.size)), bipartite=1)
    seats = zip(cliques.owner.tolist(), cliques.site.tolist(), strict=True)
    graph.add_edges_from((("factor", index), names[site]) for index, site in seats)
    return graph


def markov_blanket(field: Field | Model, variable: Any) -> set[Any]:
    """The variables given which one variable is independent of all the rest.

    Args:
        field: A `Field` or a `Model`.
        variable: Its name, or on a lattice its coordinates.

    Returns:
        The set of its neighbours in the Markov graph.

    Examples:
        >>> sorted(mrf.markov_blanket(mrf.ising(mrf.Lattice((3, 3))), (0, 0)))
        [(0, 1), (1, 0)]
    """
    return set(markov_graph(field)[_known(field, [variable]).pop()])


def separated(field: Field | Model, first: Any, second: Any, given: Any = ()) -> bool:
    """Test the global Markov property: whether `given` blocks every path from `first` to `second`.

    Args:
        field: A `Field` or a `Model`.
        first: A variable, or a list of them.
        second: Another variable, or a list of them.
        given: The variable or variables to condition on. Evidence already in a field is ignored.

    Returns:
        True if they are separated, and so conditionally independent.

    Examples:
        >>> chain = mrf.ising(mrf.Graph([("a", "b"), ("b", "c")]))
        >>> mrf.separated(chain, "a", "c"), mrf.separated(chain, "a", "c", given="b")
        (False, True)
    """
    graph = markov_graph(field)
    sources, targets, observed = (
        _known(field, [group] if group in graph or np.isscalar(group) else group)
        for group in (first, second, given)
    )
    graph.remove_nodes_from(observed)
    parts = _networkx().connected_components(graph)
    return not any(part & sources and part & targets for part in parts)


def maximal_cliques(field: Field | Model) -> list[set[Any]]:
    """The fully connected sets of variables in the Markov graph that lie in no larger one.

    Args:
        field: A `Field` or a `Model`.

    Returns:
        A set of variables for each clique, in no particular order.

    Examples:
        >>> model = mrf.ising(mrf.Graph([(0, 1), (1, 2), (0, 2), (2, 3)]))
        >>> sorted(map(sorted, mrf.maximal_cliques(model)))
        [[0, 1, 2], [2, 3]]
    """
    return list(map(set, _networkx().find_cliques(markov_graph(field))))


def is_chordal(field: Field | Model) -> bool:
    """Test whether every cycle of four or more variables in the Markov graph has a chord.

    Args:
        field: A `Field` or a `Model`.

    Returns:
        True if the graph is chordal, which makes its graphical model decomposable.

    Examples:
        >>> mrf.is_chordal(mrf.ising(mrf.Lattice((2, 2))))
        False
    """
    return bool(_networkx().is_chordal(markov_graph(field)))


def draw_graph(
    field: Field | Model,
    path: str | os.PathLike[str] | None = None,
    factors: bool = False,
    ax: Any = None,
) -> Any:
    """Draw the Markov graph or the factor graph, with Matplotlib.

    Args:
        field: A `Field` or a `Model`.
        path: A PNG, SVG or PDF file to save the figure in.
        factors: Whether to draw the factor graph, with a square for each factor.
        ax: The Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes.

    Raises:
        ValueError: If the graph has more than 1,000 nodes.

    Examples:
        >>> chain = mrf.ising(mrf.Graph([("a", "b"), ("b", "c")]))
        >>> axes = mrf.draw_graph(chain, "chain.svg")
        >>> [label.get_text() for label in axes.texts]
        ['a', 'b', 'c']
    """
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
