"""Cut a graph into compact tiles, so that sums over distant tiles are nearly independent."""

from typing import Any

import numpy as np

from mrfisher.graphs.lattice import Lattice
from mrfisher.graphs.sites import Sites, link_matrix
from mrfisher.runtime.arrays import Floats, Integers

_MOST_BALLS = 24


def tiles_of(graph: Sites, size: float) -> Integers:
    """Each site's tile, numbered from 0 with no gaps. A tile has about `size` sites, or fewer."""
    tile_of = _boxes(graph, size) if isinstance(graph, Lattice) else _neighborhoods(graph, size)
    return (np.cumsum(np.bincount(tile_of) > 0) - 1)[tile_of]


def strips_of(graph: Sites, width: float) -> Integers:
    """Each site's tile. A tile is about `width` sites across, and on a lattice it is long."""
    if not isinstance(graph, Lattice):
        return tiles_of(graph, width**2)
    tiles, lengths = np.zeros((), np.int64), list(graph.shape)
    *across, along = np.argsort(lengths, kind="stable").tolist()
    # Two tiles along an axis keep one from wrapping round a torus.
    sides = {along: (lengths[along] + 1) // 2}
    for done, axis in enumerate(across):
        side = int(width ** (1 / (len(across) - done)) + 0.5)
        sides[axis] = max(min(side, (lengths[axis] + 1) // 2), 1)
        width = max(width / sides[axis], 1)
    for axis, length in enumerate(lengths):
        tiles = tiles[..., None] * length + np.arange(length) // sides[axis]
    return graph.on_sites(tiles)


def nearby_tiles(tile_of: Integers, pairs: Integers) -> Any:
    """A sparse matrix of ones for tiles that the pairs join in at most two steps."""
    from scipy import sparse

    count, (first, second) = int(tile_of.max()) + 1, tile_of.astype(np.int32)[pairs].T
    apart = first != second
    joined = sparse.coo_array((apart[apart], (first[apart], second[apart])), (count, count))
    steps = (joined + joined.T + sparse.eye_array(count, dtype=bool)).tocsr()
    return (steps @ steps).astype(float)


def tiles_within(tile_of: Integers, pairs: Integers, links: int) -> Any:
    """A sparse matrix with a 1 for each two tiles that are at most `links` edges apart.

    It is None if each site is that near to very many tiles, as with hubs or long-range edges.
    """
    from scipy import sparse

    sites = len(tile_of)
    step = link_matrix(pairs, sites, np.ones(len(pairs), bool)) + sparse.eye_array(
        sites, dtype=bool
    )
    # Balls grow round the tiles until those of nearby tiles meet half way.
    balls = [sparse.csr_array((np.ones(sites, bool), tile_of, np.arange(sites + 1)))]
    for _ in range(links - links // 2):
        if np.diff(step.indptr) @ np.diff(balls[-1].indptr).astype(float) > _MOST_BALLS * step.nnz:
            return None
        balls.append(step @ balls[-1])
    return (balls[links // 2].T @ balls[-1]).tocsr().astype(float)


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
    """Voronoi cells round random centres, one centre to each `size` consecutive nodes.

    A connected component that has no centre goes into one tile whole.
    """
    from scipy.sparse import csgraph

    links = link_matrix(graph.edges, graph.size)
    firsts = np.arange(0, graph.size, round(size))
    # Evenly numbered centres would line up on a grid, and make tiles one row thick.
    centers = np.random.default_rng(0).integers(firsts, np.append(firsts[1:], graph.size))
    nearest = csgraph.dijkstra(links, False, centers, True, min_only=True)[2]
    islands = csgraph.connected_components(links, directed=False)[1]
    return np.where(nearest >= 0, nearest // round(size), islands % len(centers))
