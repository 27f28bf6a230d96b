"""Maximum flow and minimum cut, by the two search trees of Boykov and Kolmogorov (2004)."""

from typing import NamedTuple

import numpy as np

from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.resources import require_memory
from mrfisher.runtime.vectors import scalars

SOURCE, _FREE, SINK = 1, 0, -1
_ROOT, _ORPHAN = -1, -2
_FAR = 2**30


class Network(NamedTuple):
    """A residual graph, with the state of the search.

    Node i has the arcs from `start[i]` to `start[i + 1]`.

    Attributes:
        head, sister: Each arc's end node, and the arc that runs the opposite way.
        spare: The residual capacity of each arc.
        excess: The same from the source to each node; if negative, from the node to the sink.
        tree, parent: Each node's search tree, and its arc towards the root.
        stamp, depth: When a node's distance from its root was last known, and that distance.
        queue, is_queued: The active nodes, from which the trees may grow.
        orphans: The nodes whose arc to their parent has been saturated or removed.
    """

    start: Integers
    head: Integers
    sister: Integers
    spare: Floats
    excess: Floats
    tree: Array
    parent: Integers
    stamp: Integers
    depth: Integers
    queue: Integers
    is_queued: Array
    orphans: Integers


def network_of(field: Field) -> Network:
    """The flow network of a field, with each coupling as the capacity of its arcs both ways."""
    size, arcs = field.graph.size, field.pairs.size
    require_memory(32 * arcs + 50 * size, "The graph cut")
    start, head, sister = (
        np.zeros(size + 2, np.int32),
        np.empty(arcs, np.int32),
        np.empty(arcs, np.int32),
    )
    parent, stamp, depth, queue, orphans = np.empty((5, size + 1), np.int32)
    tree, is_queued = np.empty((2, size), np.int8)
    network = Network(
        start[:-1],
        head,
        sister,
        np.empty(arcs),
        np.empty(size),
        tree,
        parent,
        stamp,
        depth,
        queue,
        is_queued,
        orphans,
    )
    _link(field.pairs, field.couplings, start, network)
    return network


@kernel
def _link(pairs: Integers, couplings: Floats, start: Integers, n: Network) -> None:
    """`start` has one more entry than the network's, and is used to count."""
    ends, next_arc = scalars(pairs), scalars(start) + 1
    for end in range(pairs.size):
        next_arc[ends[end] + 1] += 1
    for node in range(1, len(start) - 1):
        next_arc[node] += next_arc[node - 1]
    head, sister, spare = scalars(n.head), scalars(n.sister), scalars(n.spare)
    for edge in range(len(pairs)):
        one, other = ends[2 * edge], ends[2 * edge + 1]
        there, back = next_arc[one], next_arc[other]
        next_arc[one], next_arc[other] = there + 1, back + 1
        head[there], head[back], sister[there], sister[back] = other, one, back, there
        spare[there] = spare[back] = couplings[edge]


@kernel
def push_flow(n: Network) -> None:
    """Push the greatest flow. The source's tree is then its side of a minimum cut."""
    start, head, sister, spare = (
        scalars(n.start),
        scalars(n.head),
        scalars(n.sister),
        scalars(n.spare),
    )
    tree, parent, stamp, depth = (
        scalars(n.tree),
        scalars(n.parent),
        scalars(n.stamp),
        scalars(n.depth),
    )
    _push_to_neighbors(n)
    first, last, time = 0, _plant(n), 0
    while first != last:
        node = scalars(n.queue)[first]
        side, bridge = tree[node], -1
        for arc in range(start[node], start[node + 1] if side else 0):
            other = head[arc]
            if tree[other] != side and spare[arc if side == SOURCE else sister[arc]] > 0:
                if tree[other]:
                    bridge = arc if side == SOURCE else sister[arc]
                    break
                tree[other], parent[other] = side, sister[arc]
                stamp[other], depth[other] = stamp[node], depth[node] + 1
                last = _enqueue(n, other, last)
        if bridge < 0:
            scalars(n.is_queued)[node], first = 0, _after(n, first)
            continue
        time += 1
        next_orphan, end = 0, _augment(n, bridge)
        while next_orphan != end:
            end, last = _adopt(n, scalars(n.orphans)[next_orphan], time, end, last)
            next_orphan = _after(n, next_orphan)


@inline
def _push_to_neighbors(n: Network) -> None:
    """Most of the flow takes one arc, and needs no tree."""
    start, head, spare, excess = (
        scalars(n.start),
        scalars(n.head),
        scalars(n.spare),
        scalars(n.excess),
    )
    for node in range(len(n.excess)):
        for arc in range(start[node], start[node + 1] if excess[node] > 0 else 0):
            if excess[head[arc]] < 0:
                flow = min(excess[node], spare[arc], -excess[head[arc]])
                excess[node] -= flow
                excess[head[arc]] += flow
                spare[arc] -= flow
                spare[scalars(n.sister)[arc]] += flow


@inline
def _plant(n: Network) -> int:
    """Make roots. Only one that borders on another tree, or on none, can grow."""
    start, head, tree, last = scalars(n.start), scalars(n.head), scalars(n.tree), 0
    for node in range(len(n.excess)):
        tree[node] = (scalars(n.excess)[node] > 0) - (scalars(n.excess)[node] < 0)
        scalars(n.parent)[node], scalars(n.stamp)[node], scalars(n.depth)[node] = _ROOT, 0, 1
    for node in range(len(n.excess)):
        borders = False
        for arc in range(start[node], start[node + 1]):
            borders |= tree[head[arc]] != tree[node]
        borders &= tree[node] != _FREE
        scalars(n.queue)[last], scalars(n.is_queued)[node] = node, borders
        last += borders
    return last


@inline
def _after(n: Network, place: int) -> int:
    return place + 1 if place < len(n.excess) else 0


@inline
def _enqueue(n: Network, node: int, last: int) -> int:
    if scalars(n.is_queued)[node]:
        return last
    scalars(n.queue)[last], scalars(n.is_queued)[node] = node, 1
    return _after(n, last)


@inline
def _orphan(n: Network, node: int, end: int) -> int:
    scalars(n.orphans)[end], scalars(n.parent)[node] = node, _ORPHAN
    return _after(n, end)


@inline
def _augment(n: Network, bridge: int) -> int:
    """Push along the path through an arc from one tree to the other, and count the new orphans."""
    head, sister, spare, parent = (
        scalars(n.head),
        scalars(n.sister),
        scalars(n.spare),
        scalars(n.parent),
    )
    flow, orphans, excess = spare[bridge], 0, scalars(n.excess)
    for side in (SOURCE, SINK):
        node = head[sister[bridge] if side == SOURCE else bridge]
        while parent[node] != _ROOT:
            arc = parent[node]
            flow, node = min(flow, spare[sister[arc] if side == SOURCE else arc]), head[arc]
        flow = min(flow, side * excess[node])
    spare[bridge] -= flow
    spare[sister[bridge]] += flow
    for side in (SOURCE, SINK):
        node = head[sister[bridge] if side == SOURCE else bridge]
        while parent[node] != _ROOT:
            arc = parent[node]
            along = sister[arc] if side == SOURCE else arc
            spare[along] -= flow
            spare[sister[along]] += flow
            if spare[along] <= 0:
                orphans = _orphan(n, node, orphans)
            node = head[arc]
        excess[node] -= side * flow
        if excess[node] == 0:
            orphans = _orphan(n, node, orphans)
    return orphans


@inline
def _adopt(n: Network, node: int, time: int, end: int, last: int) -> tuple[int, int]:
    """Give an orphan the parent nearest to a root, or else free it and orphan its children."""
    start, head, sister, spare = (
        scalars(n.start),
        scalars(n.head),
        scalars(n.sister),
        scalars(n.spare),
    )
    tree, parent = scalars(n.tree), scalars(n.parent)
    side, nearest = tree[node], _FAR
    chosen = _ORPHAN
    for arc in range(start[node], start[node + 1]):
        if tree[head[arc]] == side and spare[sister[arc] if side == SOURCE else arc] > 0:
            distance = _distance(n, head[arc], time)
            if distance < nearest:
                nearest, chosen = distance, arc
    if chosen != _ORPHAN:
        parent[node], scalars(n.stamp)[node], scalars(n.depth)[node] = chosen, time, nearest + 1
        return end, last
    tree[node] = _FREE
    for arc in range(start[node], start[node + 1]):
        other = head[arc]
        if tree[other] == side and parent[other] == sister[arc]:
            end = _orphan(n, other, end)
        if tree[other] and spare[sister[arc] if tree[other] == SOURCE else arc] > 0:
            last = _enqueue(n, other, last)
    return end, last


@inline
def _distance(n: Network, node: int, time: int) -> int:
    """To the root, or _FAR if the way leads to an orphan. The nodes on the way remember it."""
    head, parent, stamp, depth = (
        scalars(n.head),
        scalars(n.parent),
        scalars(n.stamp),
        scalars(n.depth),
    )
    ancestor, distance = node, 0
    while stamp[ancestor] != time and parent[ancestor] >= 0:
        ancestor, distance = head[parent[ancestor]], distance + 1
    if parent[ancestor] == _ORPHAN:
        return _FAR
    distance += 1 if parent[ancestor] == _ROOT else depth[ancestor]
    remaining = distance
    while node != ancestor:
        stamp[node], depth[node] = time, remaining
        node, remaining = head[parent[node]], remaining - 1
    return distance
