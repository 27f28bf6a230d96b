"""Cut a graph into compact tiles, so that sums over distant tiles are nearly independent."""

from typing import Any

import numpy as np

from mrfisher.graphs.lattice import Lattice
from mrfisher.graphs.sites import Sites, link_matrix
from mrfisher.runtime.arrays import Floats, Integers


def tiles_of(graph: Sites, size: float) -> Integers:
    """Each site's tile, numbered from 0 with no gaps. A tile has about `size` sites, or fewer."""
    tile_of = _boxes(graph, size) if isinstance(graph, Lattice) else _neighborhoods(graph, size)
    return (np.cumsum(np.bincount(tile_of) > 0) - 1)[tile_of]


def nearby_tiles(tile_of: Integers, pairs: Integers) -> Any:
    """A sparse matrix of ones for tiles that the pairs join in at most two steps."""
    from scipy import sparse

    count, (first, second) = int(tile_of.max()) + 1, tile_of.astype(np.int32)[pairs].T
    apart = first != second
    joined = sparse.coo_array((apart[apart], (first[apart], second[apart])), (count, count))
    steps = (joined + joined.T + sparse.eye_array(count, dtype=bool)).tocsr()
    return (steps @ steps).astype(float)


def with_nearby(values: Floats, nearby: Any) -> Floats:
    """For each tile, on the first axis, the sum over the tiles near it. None means all of them.

    Products with these sums give a total's covariance without the noise of distant pairs.
    """
    if nearby is None:
        return np.broadcast_to(values.sum(axis=0), values.shape)
    return (nearby @ values.reshape(len(values), -1)).reshape(values.shape)


def _boxes(lattice: Lattice, size: float) -> Integers:
    """Boxes of about `size` cells, as near to cubes as thin axes allow."""
    cuts = {}
    for done, axis in enumerate(np.argsort(lattice.shape)):
        length = lattice.shape[axis]
        cuts[axis] = max(round(length / size ** (1 / (len(lattice.shape) - done))), 1)
        size = max(size * cuts[axis] / length, 1)
    tiles = np.zeros((), np.int64)
    for axis, length in enumerate(lattice.shape):
        tiles = tiles[..., None] * cuts[axis] + np.arange(length) * cuts[axis] // length
    return lattice.on_sites(tiles)


def _neighborhoods(graph: Sites, size: float) -> Integers:
    """Each node joins the nearest of some evenly numbered centres. Other islands stay whole."""
    from scipy.sparse import csgraph

    links = link_matrix(graph.edges, graph.size)
    centers = np.arange(0, graph.size, round(size))
    nearest = csgraph.dijkstra(links, False, centers, True, min_only=True)[2]
    islands = csgraph.connected_components(links, directed=False)[1]
    return np.where(nearest >= 0, nearest // round(size), islands % len(centers))
