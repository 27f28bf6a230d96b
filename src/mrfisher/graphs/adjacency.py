"""Adjacency lists, and a graph colouring in which no two neighbours share a class."""

from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Integers, starts
from mrfisher.runtime.jit import kernel


class Adjacency(NamedTuple):
    """Adjacency lists in compressed sparse row form.

    Site i's entries run from `start[i]` to `start[i + 1]`. Each has a `neighbor`, and the number of
    the `edge` that leads to it.
    """

    start: Integers
    neighbor: Integers
    edge: Integers


def adjacency(pairs: Integers, size: int) -> Adjacency:
    ends = np.require(pairs, np.int32, ["C", "W"]).ravel()
    start = starts(np.bincount(ends, minlength=size))
    graph = Adjacency(start, np.empty(len(ends), np.int32), np.empty(len(ends), np.int32))
    _list_neighbors(ends, start[:-1].copy(), graph)
    return graph


@kernel
def _list_neighbors(ends: Integers, next_entry: Integers, graph: Adjacency) -> None:
    for end, site in enumerate(ends):
        graph.neighbor[next_entry[site]], graph.edge[next_entry[site]] = ends[end ^ 1], end >> 1
        next_entry[site] += 1


def color_classes(graph: Adjacency) -> Integers:
    """Each site's class in a greedy colouring: on a nearest-neighbour lattice, a checkerboard."""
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
