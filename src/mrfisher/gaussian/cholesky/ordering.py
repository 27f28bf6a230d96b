"""An order of elimination that keeps the factor sparse, with its assembly tree.

It is the approximate minimum degree method of Amestoy, Davis and Duff (1996). An eliminated pivot
becomes an *element*, the clique of its neighbours. Variables with the same neighbours are merged.
"""

from typing import Any, NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.vectors import Pointer, scalars

# A node's record is one cache line, because the time goes in reaching nodes.
_START, _LENGTH, _ELEMENTS, _WEIGHT, _DEGREE, _NEXT, _PREVIOUS, _PARENT = range(8)
_SEEN, _OUTSIDE, _HASH, _SAME_HASH, _KIND, _COMPARED = range(8, 14)
_RECORD = 16
_VARIABLE, _ELEMENT, _ABSORBED, _MERGED = range(4)
_MOST_POOL = 2**31 - 1


class Elimination(NamedTuple):
    """Pivots in their order, each of which takes some variables along.

    Attributes:
        pivot_of: The position of each variable's pivot.
        parents: The later pivot that takes up each one's clique, or −1.
        cliques: The number of variables left in that clique.
    """

    pivot_of: Integers
    parents: Integers
    cliques: Integers


def minimum_degree(pattern: Any, most_entries: float) -> Elimination | None:
    """For a symmetric CSR matrix. None if the factor would have far more than `most_entries`."""
    size, room = pattern.shape[0], 4 * pattern.nnz + 16 * pattern.shape[0]
    start, neighbors = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32)
    # Each of its neighbours would search a hub's whole list, so hubs are left for the end.
    is_hub = np.diff(start) > 100 + 10 * np.sqrt(size)
    while True:
        pool, nodes = np.empty(min(room, _MOST_POOL), np.int32), np.zeros((size, _RECORD), np.int32)
        pivots, lists = np.empty(size, np.int32), np.full((2, size + 1), -1, np.int32)
        count = _eliminate(start, neighbors, is_hub, pool, nodes, lists[0], lists[1], pivots)
        if count >= 0:
            break
        if (room := 4 * room) > 4 * min(most_entries, _MOST_POOL):
            return None
    position = np.full(size + 1, count if is_hub.any() else -1)
    position[pivots[:count]] = np.arange(count)
    leader = np.where(nodes[:, _KIND] == _MERGED, nodes[:, _PARENT], np.arange(size))
    while not np.array_equal(further := leader[leader], leader):
        leader = further
    parents, cliques = position[nodes[pivots[:count], _PARENT]], nodes[pivots[:count], _DEGREE]
    if is_hub.any():
        parents, cliques = np.append(parents, -1), np.append(cliques, 0)
    return Elimination(position[leader], parents, cliques.astype(np.int64))


@inline
def _enlist(table: Pointer, heads: Pointer, node: int) -> None:
    """Put a variable first among those of its degree."""
    own = table + _RECORD * node
    own[_NEXT], own[_PREVIOUS] = heads[own[_DEGREE]], -1
    if own[_NEXT] >= 0:
        table[_RECORD * own[_NEXT] + _PREVIOUS] = node
    heads[own[_DEGREE]] = node


@inline
def _unlist(table: Pointer, heads: Pointer, own: Pointer) -> None:
    if own[_NEXT] >= 0:
        table[_RECORD * own[_NEXT] + _PREVIOUS] = own[_PREVIOUS]
    if own[_PREVIOUS] >= 0:
        table[_RECORD * own[_PREVIOUS] + _NEXT] = own[_NEXT]
    else:
        heads[own[_DEGREE]] = own[_NEXT]


@kernel
def _eliminate(
    start: Integers,
    neighbors: Integers,
    is_hub: Any,
    room: Integers,
    nodes: Integers,
    by_degree: Integers,
    by_hash: Integers,
    pivots: Integers,
) -> int:
    """The number of pivots, or −1 if the lists outgrow their `room`.

    A variable's list has its elements and then its variables. An element's has its variables.
    """
    pool, table, heads, size = scalars(room), scalars(nodes), scalars(by_degree), len(nodes)
    used = left = count = least = comparison = 0
    for node in range(size):
        own = table + _RECORD * node
        own[_START], own[_PARENT] = used, -1
        if not is_hub[node]:
            for at in range(start[node], start[node + 1]):
                if neighbors[at] != node and not is_hub[neighbors[at]]:
                    pool[used] = neighbors[at]
                    used += 1
            own[_WEIGHT], left = 1, left + 1
            own[_LENGTH] = own[_DEGREE] = used - own[_START]
            _enlist(table, heads, node)
    while left > 0:
        if used + left > len(room):
            return -1
        while heads[least] < 0:
            least += 1
        pivots[count] = pivot = heads[least]
        count, first, element = count + 1, used, table + _RECORD * pivot
        _unlist(table, heads, element)
        left -= element[_WEIGHT]
        used, degree = _gather_clique(pool, table, heads, pivot, count, used)
        _count_outside(pool, table, first, used, count)
        for at in range(first, used):
            own = table + _RECORD * pool[at]
            if _prune(pool, table, own, pivot, count):
                own[_HASH] %= size
                own[_SAME_HASH], by_hash[own[_HASH]] = by_hash[own[_HASH]], pool[at]
            else:  # All its neighbours are in the clique, so it goes with the pivot at no cost.
                degree, left = degree - own[_WEIGHT], left - own[_WEIGHT]
                own[_WEIGHT], own[_KIND], own[_PARENT] = 0, _MERGED, pivot
        for at in range(first, used):
            own = table + _RECORD * pool[at]
            if own[_WEIGHT] > 0:
                comparison = _merge_twins(pool, table, by_hash[own[_HASH]], comparison)
                by_hash[own[_HASH]] = -1
        end, used = used, first
        for at in range(first, end):
            own = table + _RECORD * pool[at]
            if own[_WEIGHT] > 0:
                own[_DEGREE] = min(own[_DEGREE] + degree, left) - own[_WEIGHT]
                _enlist(table, heads, pool[at])
                least, pool[used] = min(least, own[_DEGREE]), pool[at]
                used += 1
        element[_START], element[_LENGTH], element[_DEGREE] = first, used - first, degree
    return count


@inline
def _gather_clique(
    pool: Pointer, table: Pointer, heads: Pointer, pivot: int, step: int, used: int
) -> tuple[int, int]:
    """List the pivot's neighbours from `used` on. Returns the list's end, and its weight."""
    element, degree = table + _RECORD * pivot, 0
    element[_WEIGHT], element[_KIND] = 0, _ELEMENT
    for index in range(element[_ELEMENTS] + 1):
        first, end = element[_START] + index, element[_START] + element[_LENGTH]
        if index < element[_ELEMENTS]:
            older = table + _RECORD * pool[first]
            first, end = older[_START], older[_START] + older[_LENGTH]
            older[_KIND], older[_PARENT] = _ABSORBED, pivot
        for at in range(first, end):
            own = table + _RECORD * pool[at]
            if own[_WEIGHT] > 0 and own[_SEEN] != step:
                _unlist(table, heads, own)
                own[_SEEN], pool[used] = step, pool[at]
                used, degree = used + 1, degree + own[_WEIGHT]
    return used, degree


@inline
def _count_outside(pool: Pointer, table: Pointer, first: int, end: int, step: int) -> None:
    """For each element that touches the new clique, the weight of its variables outside it."""
    for at in range(first, end):
        own = table + _RECORD * pool[at]
        for place in range(own[_START], own[_START] + own[_ELEMENTS]):
            element = table + _RECORD * pool[place]
            before = element[_OUTSIDE] if element[_SEEN] == step else element[_DEGREE]
            element[_SEEN], element[_OUTSIDE] = step, before - own[_WEIGHT]


@inline
def _prune(pool: Pointer, table: Pointer, own: Pointer, pivot: int, step: int) -> bool:
    """Put the new element in a variable's list, for all that it covers. True if more is left."""
    first = kept = own[_START]
    outside = total = 0
    for at in range(first, first + own[_ELEMENTS]):
        element = table + _RECORD * pool[at]
        if element[_KIND] == _ELEMENT and element[_OUTSIDE] > 0:
            outside, total, pool[kept] = outside + element[_OUTSIDE], total + pool[at], pool[at]
            kept += 1
        elif element[_KIND] == _ELEMENT:
            element[_KIND], element[_PARENT] = _ABSORBED, pivot
    variables = kept
    for at in range(first + own[_ELEMENTS], first + own[_LENGTH]):
        other = table + _RECORD * pool[at]
        if other[_WEIGHT] > 0 and other[_SEEN] != step:
            outside, total, pool[kept] = outside + other[_WEIGHT], total + pool[at], pool[at]
            kept += 1
    # The pivot, or one of its elements, has left the list, so there is room for this.
    pool[kept] = pool[variables]
    pool[variables] = pivot
    own[_ELEMENTS], own[_LENGTH] = variables - first + 1, kept - first + 1
    own[_DEGREE], own[_HASH] = min(own[_DEGREE], outside), total & 0x7FFFFFFF
    return outside > 0


@inline
def _merge_twins(pool: Pointer, table: Pointer, node: int, comparison: int) -> int:
    """Merge the variables that have equal lists, among those chained from `node`."""
    while node >= 0 and table[_RECORD * node + _SAME_HASH] >= 0:
        own, comparison = table + _RECORD * node, comparison + 1
        if own[_WEIGHT] > 0:
            for at in range(own[_START], own[_START] + own[_LENGTH]):
                table[_RECORD * pool[at] + _COMPARED] = comparison
            candidate = own[_SAME_HASH]
            while candidate >= 0:
                twin = table + _RECORD * candidate
                at, end = twin[_START], twin[_START] + twin[_LENGTH]
                if twin[_WEIGHT] > 0 and twin[_LENGTH] == own[_LENGTH]:
                    while at < end and table[_RECORD * pool[at] + _COMPARED] == comparison:
                        at += 1
                if at == end:
                    own[_WEIGHT] += twin[_WEIGHT]
                    twin[_WEIGHT], twin[_KIND], twin[_PARENT] = 0, _MERGED, node
                candidate = twin[_SAME_HASH]
        node = own[_SAME_HASH]
    return comparison
