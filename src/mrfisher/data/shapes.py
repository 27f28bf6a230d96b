"""The polygons of a table of areas, and the graph of those that touch."""

from typing import Any

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.extras import optional_module

_SNAP = 1e-8
"""Borders closer than this share of the map's width count as shared. Rounding parts many."""


def shape_column(frame: Any) -> Any:
    """The name of the first column of polygons, or None."""
    for name, column in frame.items():
        present: Any = column.dropna() if column.dtype.name in ("geometry", "object") else []
        if len(present) and getattr(present.iloc[0], "geom_type", "").endswith("Polygon"):
            return name
    return None


def contiguity(shapes: Array, ids: list[Any]) -> Graph:
    """Areas are neighbours if they share a point, which is the queen's rule."""
    shapely = optional_module("shapely", "tables")
    if (is_blank := ~(shapely.area(shapes) > 0)).any():
        raise ValueError(f"The area {ids[is_blank.argmax()]!r} has no polygon. Correct or drop it.")
    width = np.ptp(shapely.total_bounds(shapes).reshape(2, 2), axis=0).max()
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", _SNAP * width).T
    return Graph.from_numbers(pairs[pairs[:, 0] < pairs[:, 1]], ids)
