"""Orders in which to sum out the sites. The cost is exponential in how wide the order gets."""

import heapq
import itertools
import math

import numpy as np

from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.adjacency import Adjacency
from mrfisher.runtime.arrays import Integers

_MOST_SCANS = 6
_FILL_IS_AFFORDABLE = 3000
"""On more sites than this, the greedy order goes by degree, not by fill."""


def scans(graph: Sites) -> list[Integers]:
    """Row by row, along the axes that are likeliest to keep the front narrow."""
    if not isinstance(graph, Lattice):
        return [graph.numbers]
    numbers = graph.in_shape(graph.numbers).squeeze()
    longest_first = np.argsort(np.negative(numbers.shape), kind="stable").tolist()
    turns = itertools.islice(itertools.permutations(longest_first), _MOST_SCANS)
    return [cells[cells >= 0] for turn in turns for cells in [numbers.transpose(turn).ravel()]]


def banded(neighbors: Adjacency) -> Integers:
    """Reverse Cuthill-McKee, which is perfect for forests and good for anything long and thin."""
    from scipy.sparse import csgraph, csr_array

    size = len(neighbors.start) - 1
    parts = np.ones(len(neighbors.neighbor), bool), neighbors.neighbor, neighbors.start
    return csgraph.reverse_cuthill_mckee(csr_array(parts, (size, size)), symmetric_mode=True)


def greedy(neighbors: Adjacency, widest: int, effort: float) -> Integers | None:
    """Always the site that adds the fewest edges. None if that gets too wide, or takes too long.

    `effort` is a number of set operations.
    """
    near = [set(part.tolist()) for part in np.split(neighbors.neighbor, neighbors.start[1:-1])]
    by_fill = len(near) <= _FILL_IS_AFFORDABLE

    def score(site: int) -> tuple[float, int, int]:
        own = near[site]
        if len(own) > widest:
            return math.inf, len(own), site
        return sum(len(own - near[other]) - 1 for other in own) if by_fill else 0, len(own), site

    scores: list[tuple[float, int, int] | None] = list(map(score, range(len(near))))
    heap, order = sorted(filter(None, scores)), []
    while heap:
        fill, _, site = entry = heapq.heappop(heap)
        if scores[site] != entry:
            continue
        own, scores[site] = near[site], None
        if fill == math.inf or effort < 0:
            return None
        order.append(site)
        for other in own:
            near[other] |= own
            near[other] -= {other, site}
        changed = own.union(*(near[other] for other in own)) if fill else own
        effort -= 4 * len(own) + by_fill * len(changed) * len(own)
        for other in changed:
            scores[other] = new = score(other)
            heapq.heappush(heap, new)
    return np.array(order)
