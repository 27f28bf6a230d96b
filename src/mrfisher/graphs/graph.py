"""General graphs, from edge lists, networkx or SciPy."""

import os
import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from mrfisher.graphs.sites import MAX_SITES, Sites, counted, distinct_pairs, whole_numbers
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import TooLargeError

_ROUNDING = 1e-9


class Graph(Sites):
    """An undirected graph. A pair that is listed twice, in either direction, is one edge.

    Args:
        edges: Pairs of node numbers or of names, a networkx graph, libpysal weights, or a sparse
            adjacency matrix.
        nodes: The number of nodes, or their names in order. This is how to add isolated nodes.
            By default numbers run from 0 to the largest, and names in order of appearance.
        weights: A number for each listed pair.

    Attributes:
        nodes: The nodes' names in order, or a range if they have only numbers.
        size: The number of nodes.
        edges: (E, 2) the positions in `nodes` of each edge's ends.
        weights: The weight of each edge, as given here, in the matrix or in networkx's "weight";
            otherwise 1. A model uses them only through `Agreement(weights=graph.weights)`.

    Raises:
        ValueError: If there is a self-loop, or an edge is listed twice with different weights.

    Examples:
        >>> graph = mrf.Graph([("a", "b"), ("b", "c"), ("c", "b")])
        >>> graph.nodes
        ('a', 'b', 'c')
        >>> graph.edges.tolist()
        [[0, 1], [1, 2]]
    """

    def __init__(
        self, edges: Any, nodes: int | Iterable[Hashable] | None = None, weights: Any = None
    ) -> None:
        pairs, carried_nodes, carried_weights = _unpack(edges)
        self._set_nodes(_node_list(carried_nodes if nodes is None else nodes, pairs))
        self._set_edges(self.locate(pairs, 2), carried_weights if weights is None else weights)

    @classmethod
    def from_numbers(cls, pairs: Integers, nodes: Iterable[Hashable], weights: Any = None) -> Self:
        """Build a graph from the positions of its edges' ends, which is quicker than by name.

        Args:
            pairs: (E, 2) integer array of positions in `nodes`.
            nodes: The nodes' names in order.
            weights: A number for each pair.

        Returns:
            The graph.

        Examples:
            >>> mrf.Graph.from_numbers(np.array([[0, 2]]), ["a", "b", "c"])
            <Graph: the graph of 3 nodes and 1 edge>
        """
        graph = cls.__new__(cls)
        graph._set_nodes(_node_list(nodes, pairs))
        graph._set_edges(pairs, weights)
        return graph

    def _set_nodes(self, nodes: Sequence[Hashable]) -> None:
        self.nodes, self.size = nodes, len(nodes)
        self.shape = (self.size,)
        if self.size == 0:
            raise ValueError("The graph has no nodes.")
        if self.size > MAX_SITES:
            raise TooLargeError(
                f"Node numbers run to {self.size - 1:,}, past the limit of {MAX_SITES:,} sites. "
                "If they are ids, list them in nodes=."
            )

    def _set_edges(self, pairs: Integers, weights: Any) -> None:
        listed = pairs.reshape(-1, 2)
        if np.shape(weights) == (len(listed),):
            # libpysal lists an island as its own neighbour, with weight 0.
            is_edge = (listed[:, 0] != listed[:, 1]) | (np.asarray(weights) != 0)
            listed, weights = listed[is_edge], np.asarray(weights)[is_edge]
        if (loops := listed[listed[:, 0] == listed[:, 1], 0]).size:
            raise ValueError(
                f"Node {self.nodes[loops[0]]!r} is joined to itself: remove the self-loops."
            )
        kept = distinct_pairs(listed, self.size)
        self._edges = listed[kept].astype(np.int32)
        self.weights = self._edge_weights(weights, listed, kept)

    @property
    def edges(self) -> Integers:
        return self._edges

    @property
    def variables(self) -> Sequence[Any]:
        return self.nodes

    @property
    def uneven_weights(self) -> Floats | None:
        return self.weights if (self.weights != 1).any() else None

    def locate(self, places: Any, ndim: int) -> Integers:
        """Places are the nodes' names, which are their numbers if they have no others."""
        if isinstance(self.nodes, range):
            numbers = whole_numbers(places, "Node numbers")
            if (outside := numbers[(numbers < 0) | (numbers >= self.size)]).size:
                raise ValueError(f"Node {outside[0]} is not among the nodes 0..{self.size - 1}.")
            return numbers
        if ndim > 0:
            return np.array([self.locate(place, ndim - 1) for place in places], np.int64)
        if places not in self._number_of:
            raise ValueError(f"{places!r} is not among the graph's nodes.")
        return self._number_of[places]  # type: ignore[return-value]

    def describe(self) -> str:
        return f"the graph of {counted(self.size, 'node')} and {counted(len(self.edges), 'edge')}"

    @cached_property
    def _number_of(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.nodes)}

    def _edge_weights(self, weights: Any, listed: Integers, kept: Integers) -> Floats:
        if weights is None:
            return np.ones(len(kept))
        values = np.asarray(weights, float)
        if values.shape != (len(listed),) or not np.isfinite(values).all():
            raise ValueError(f"weights needs a finite number for each of {len(listed)} pairs.")
        if len(kept) < len(listed):
            keys = np.sort(listed).astype(np.int64) @ [self.size, 1]
            order = np.argsort(keys)
            first, second = (order[side] for side in (slice(-1), slice(1, None)))
            differs = ~np.isclose(values[first], values[second], _ROUNDING, 0)
            if (wrong := first[(keys[first] == keys[second]) & differs]).size:
                one, other = (self.nodes[site] for site in listed[wrong[0]])
                raise ValueError(
                    f"The edge between {one!r} and {other!r} is listed twice with different "
                    "weights, as row-standardised ones are: make them agree."
                )
        return values[kept]


def require_symmetric(matrix: Any, ids: Sequence[Any] | None = None) -> None:
    """Raise ValueError if a sparse matrix is not symmetric, naming the worst pair of nodes."""
    if hasattr(matrix, "nnz") and matrix.shape[0] == matrix.shape[1]:
        gaps = (matrix.astype(float) - matrix.T.astype(float)).tocoo()
        if gaps.nnz and gaps.data.max() > _ROUNDING * abs(matrix.astype(float)).max():
            ends = [int(indices[gaps.data.argmax()]) for indices in (gaps.row, gaps.col)]
            raise asymmetry_error(*(ids[end] if ids else end for end in ends))


def asymmetry_error(one: Any, other: Any) -> ValueError:
    return ValueError(
        f"The weights are not symmetric: {one!r} has {other!r} as a neighbour, but not the "
        "other way round or not with that weight. Row-standardised and nearest-neighbour "
        "weights are like this: use binary ones, made symmetric."
    )


def _unpack(edges: Any) -> tuple[Any, Any, Any]:
    """The pairs in any accepted kind of graph, with the nodes and weights that it carries."""
    # An object from networkx or SciPy implies that its library is loaded, so neither is imported.
    networkx, sparse = sys.modules.get("networkx"), sys.modules.get("scipy.sparse")
    if networkx and isinstance(edges, networkx.Graph):
        weights = [weight for *_, weight in edges.edges(data="weight", default=1)]
        return list(edges.edges()), list(edges), weights
    if hasattr(edges, "n_components") and hasattr(edges, "sparse"):  # From libpysal.
        ids = list(edges.id_order) if hasattr(edges, "id_order") else edges.unique_ids.tolist()
        require_symmetric(edges.sparse, ids)
        numbers, _, values = _unpack(edges.sparse)
        return [(ids[a], ids[b]) for a, b in numbers.tolist()], ids, values
    if sparse and sparse.issparse(edges):
        if edges.shape[0] != edges.shape[1]:
            raise ValueError(f"An adjacency matrix must be square, not {edges.shape}.")
        entries = sparse.coo_array(edges, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        return np.column_stack(entries.coords), edges.shape[0], entries.data
    if hasattr(edges, "id_order") and hasattr(edges, "sparse"):  # libpysal's WSP.
        return _unpack(edges.to_W(silence_warnings=True))
    if isinstance(edges, str | os.PathLike):
        raise ValueError("To take a graph from a file, use read_graph(path).")
    if hasattr(edges, "__array__"):
        array = np.asarray(edges)
        well_formed = array.size == 0 or (array.ndim == 2 and array.shape[1] == 2)
        pairs = array if array.dtype.kind in "iuf" else array.tolist()
    else:
        pairs = list(edges)
        well_formed = all(
            not isinstance(pair, str) and hasattr(pair, "__len__") and len(pair) == 2
            for pair in pairs
        )
    if not well_formed:
        raise ValueError(
            "edges must be pairs of nodes. For an adjacency matrix, pass scipy.sparse.csr_array(A)."
        )
    return pairs, None, None


def _node_list(nodes: Any, pairs: Any) -> Sequence[Hashable]:
    if isinstance(nodes, int | np.integer):
        return range(nodes)
    if nodes is None:
        if isinstance(pairs, np.ndarray) or all(
            isinstance(node, int | np.integer) for pair in pairs for node in pair
        ):
            return range(
                whole_numbers(pairs, "Node numbers").max(initial=0) + 1 if len(pairs) else 0
            )
        return tuple(dict.fromkeys(node for pair in pairs for node in pair))
    if isinstance(nodes, np.ndarray) and np.array_equal(nodes, np.arange(len(nodes))):
        return range(len(nodes))
    names = tuple(nodes.tolist() if isinstance(nodes, np.ndarray) else nodes)
    if len(set(names)) < len(names):
        raise ValueError("nodes lists a name twice.")
    return range(len(names)) if names == tuple(range(len(names))) else names
