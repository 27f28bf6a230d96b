"""The polygons of a table of areas, and the graph of those that touch."""

from typing import Any

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.graphs.sites import counted
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.extras import optional_module

_SNAP = 1e-8
"""Borders closer than this share of the map's width count as shared. Rounding parts many."""
_SLIVER, _MANY_SLIVERS, _USUAL_NEIGHBORS = 1e-3, 0.05, 5.5
"""If this share of an area's width parts so many neighbours, the borders were drawn apart."""


def shape_column(frame: Any) -> Any:
    """The name of the first column of polygons, or None."""
    for name, column in frame.items():
        present: Any = column.dropna() if column.dtype.name in ("geometry", "object") else []
        if len(present) and getattr(present.iloc[0], "geom_type", "").endswith("Polygon"):
            return name
    return None


def contiguity(shapes: Array, ids: list[Any]) -> tuple[Graph, list[str]]:
    """Areas are neighbours if they share a point, which is the queen's rule. It gives notes too."""
    shapely, notes = optional_module("shapely", "tables"), []
    if (is_blank := ~((areas := shapely.area(shapes)) > 0)).any():
        raise ValueError(f"The area {ids[is_blank.argmax()]!r} has no polygon. Correct or drop it.")
    outlines = np.c_[
        shapely.bounds(shapes), areas, shapely.get_coordinates(shapely.centroid(shapes))
    ]
    _, first, copy_of = np.unique(outlines, True, True, axis=0)
    if (copies := np.flatnonzero(first[copy_of] != np.arange(len(ids)))).size:
        raise ValueError(
            f"The areas {ids[first[copy_of[copies[0]]]]!r} and {ids[copies[0]]!r} have the same "
            "polygon. If the table has several years or groups, give the id and the groups."
        )
    tree, width = shapely.STRtree(shapes), np.ptp(outlines[:, :4].reshape(-1, 2), axis=0).max()
    pairs = tree.query(shapes, "dwithin", _SNAP * width).T
    if len(pairs) < (1 + _USUAL_NEIGHBORS) * len(ids):
        near = tree.query(shapes, "dwithin", gap := _SLIVER * np.sqrt(np.median(areas))).T
        if len(near) - len(pairs) > _MANY_SLIVERS * (len(near) - len(ids)):
            pairs = near
            notes.append(f"Many borders do not quite meet, so gaps under {gap:.2g} count as none.")
    graph = Graph.from_numbers(pairs[pairs[:, 0] < pairs[:, 1]], ids)
    if islands := graph.size - len(np.unique(graph.edges)):
        notes.append(f"The map has {counted(islands, 'island')}, with no neighbour.")
    return graph, notes
