"""The greedy order that always sums out the site whose neighbours lack the fewest edges."""

from typing import NamedTuple

import numpy as np

from mrfisher.graphs.adjacency import Adjacency
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import inline, kernel

_ROOM_PER_SITE = 160


class _Search(NamedTuple):
    """Site i has `degree[i]` neighbours from `at[i]` in `pool`, with `room[i]` for them.

    Attributes:
        fill: The missing edges among each site's neighbours.
        load: The log of the size of the table that summing a site out would leave.
        scores, best: A tournament tree over the sites.
    """

    pool: Integers
    at: Integers
    degree: Integers
    room: Integers
    fill: Integers
    mark: Integers
    load: Floats
    log_states: Floats
    noise: Floats
    scores: Floats
    best: Integers


def min_fill(
    graph: Adjacency, states: Integers, noise: Floats, most_cells: float, effort: float
) -> tuple[Integers | None, float]:
    """The order, unless its tables pass `most_cells` in all; and the operations that it took.

    `graph` has no repeated edges. Each site's (2,) `noise` scales and then shifts its score.
    """
    size, leaves = len(states), 1 << max(len(states) - 1, 1).bit_length()
    pool = np.empty(3 * len(graph.neighbor) + _ROOM_PER_SITE * size, np.int32)
    pool[: len(graph.neighbor)] = graph.neighbor
    count, order = np.diff(graph.start), np.empty(size, np.int64)
    search = _Search(
        pool,
        graph.start[:-1].copy(),
        count,
        count.copy(),
        count * (count - 1) // 2,
        np.full(size, -1),
        np.zeros(size),
        np.log(states),
        noise,
        np.full(leaves, np.inf),
        np.zeros(2 * leaves, np.int64),
    )
    is_done, spent = _run(search, len(graph.neighbor), float(most_cells), float(effort), order)
    return order if is_done else None, spent


@kernel
def _run(
    s: _Search, used: int, most_cells: float, effort: float, order: Integers
) -> tuple[bool, float]:
    _count_triangles(s)
    leaves, cells, spent = len(s.scores), 0.0, 20.0 * (len(order) + used)
    for node in range(2 * leaves - 1, 0, -1):
        s.best[node] = node - leaves if node >= leaves else s.best[2 * node]
    for site in range(len(order)):
        _rescore(s, site)
    stamp = len(order)
    for step in range(len(order)):
        site = order[step] = s.best[1]
        cells += np.exp(s.load[site] + s.log_states[site])
        if cells > most_cells or spent > effort:
            return False, spent
        first, last = s.at[site], s.at[site] + s.degree[site]
        for entry in range(first, last if s.fill[site] else first):
            one, stamp = s.pool[entry], stamp + 1
            _mark_neighbors(s, one, stamp)
            for later in range(entry + 1, last):
                other = s.pool[later]
                if s.mark[other] != stamp:
                    if used + 2 * (s.degree[one] + s.degree[other]) + 16 > len(s.pool):
                        return False, spent
                    used = _join(s, one, other, stamp, used)
                    spent += 4 * s.degree[other]
        for entry in range(first, last):
            spent += 2 * s.degree[s.pool[entry]] + 30
            _detach(s, site, s.pool[entry])
        s.fill[site] = -1
        _rescore(s, site)
    return True, spent


@inline
def _mark_neighbors(s: _Search, site: int, stamp: int) -> None:
    for entry in range(s.at[site], s.at[site] + s.degree[site]):
        s.mark[s.pool[entry]] = stamp


@inline
def _count_triangles(s: _Search) -> None:
    """Each from its corner with the most neighbours, so that a hub costs little."""
    for site in range(len(s.at)):
        _mark_neighbors(s, site, site)
        for entry in range(s.at[site], s.at[site] + s.degree[site]):
            other = s.pool[entry]
            s.load[site] += s.log_states[other]
            if (s.degree[other], other) < (s.degree[site], site):
                for far in range(s.at[other], s.at[other] + s.degree[other]):
                    if s.mark[s.pool[far]] == site:
                        s.fill[s.pool[far]] -= 1


@inline
def _join(s: _Search, one: int, other: int, stamp: int, used: int) -> int:
    """Add an edge. The neighbours of `one` bear the `stamp`."""
    shared = 0
    for entry in range(s.at[other], s.at[other] + s.degree[other]):
        if s.mark[s.pool[entry]] == stamp:
            shared += 1
            s.fill[s.pool[entry]] -= 1
            _rescore(s, s.pool[entry])
    for site, new in ((one, other), (other, one)):
        s.fill[site] += s.degree[site] - shared
        if s.degree[site] == s.room[site]:
            for entry in range(s.degree[site]):
                s.pool[used + entry] = s.pool[s.at[site] + entry]
            s.at[site], s.room[site] = used, 2 * s.degree[site] + 8
            used += s.room[site]
        s.pool[s.at[site] + s.degree[site]] = new
        s.degree[site] += 1
        s.load[site] += s.log_states[new]
    s.mark[other] = stamp
    return used


@inline
def _detach(s: _Search, site: int, other: int) -> None:
    """Take away a site whose neighbours are all joined."""
    s.fill[other] -= s.degree[other] - s.degree[site]
    entry = s.at[other] + s.degree[other] - 1
    while s.pool[entry] != site:
        entry -= 1
    s.degree[other] -= 1
    s.pool[entry] = s.pool[s.at[other] + s.degree[other]]
    s.load[other] -= s.log_states[site]
    _rescore(s, other)


@inline
def _rescore(s: _Search, site: int) -> None:
    score = s.fill[site] * s.noise[site, 0] + s.noise[site, 1] + 0.01 * s.load[site]
    s.scores[site] = score if s.fill[site] >= 0 else np.inf
    node = (len(s.scores) + site) >> 1
    while node:
        left, right, old = s.best[2 * node], s.best[2 * node + 1], s.best[node]
        s.best[node] = left if s.scores[left] <= s.scores[right] else right
        if s.best[node] == old and old != site:
            break
        node >>= 1
