"""Each site's neighbours, and classes of sites that hold no two neighbours."""

from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Integers, starts
from mrfisher.runtime.jit import kernel


class Adjacency(NamedTuple):
    """Site i has the `neighbor`s from `start[i]` to `start[i + 1]`, each by way of an `edge`."""

    start: Integers
    neighbor: Integers
    edge: Integers


def adjacency(pairs: Integers, size: int) -> Adjacency:
    ends = pairs.ravel()
    order = np.argsort(ends, kind="stable")
    start = starts(np.bincount(ends, minlength=size))
    return Adjacency(start, ends[order ^ 1].astype(np.int32, copy=False), order >> 1)


def color_classes(graph: Adjacency) -> Integers:
    """A greedy class for each site. On a lattice with nearest neighbours it is the checkerboard."""
    classes = np.full(len(graph.start) - 1, -1, np.int64)
    seen_by = np.full(np.diff(graph.start).max() + 1, -1, np.int64)
    _color(graph.start, graph.neighbor, classes, seen_by)
    return classes


@kernel
def _color(start: Integers, neighbors: Integers, classes: Integers, seen_by: Integers) -> None:
    for site in range(len(classes)):
        for entry in range(start[site], start[site + 1]):
            taken = classes[neighbors[entry]]
            if taken >= 0:
                seen_by[taken] = site
        free = 0
        while seen_by[free] == site:
            free += 1
        classes[site] = free
