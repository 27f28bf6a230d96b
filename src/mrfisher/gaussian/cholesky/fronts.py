"""The symbolic analysis: the dense fronts of a multifrontal factor.

A front eliminates a run of columns. Its rows are those columns and then the later ones that they
touch. What it leaves of the later rows, its *update*, is added into its parent.
"""

from typing import Any, NamedTuple

import numpy as np

from mrfisher.gaussian.cholesky.ordering import Elimination
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.jit import kernel

_FREE_ZEROS, _SHARE_OF_ZEROS = 24, 0.06
"""A front joins its parent if that stores so few more zeros. Larger fronts are more efficient."""


class Tree(NamedTuple):
    """Fronts, each after its children.

    Attributes:
        order: The site of each column.
        columns: Where each front's columns start.
        child, sibling: A front's first child, and the next child of its parent; or −1.
    """

    order: Integers
    columns: Integers
    parent: Integers
    child: Integers
    sibling: Integers


class Fronts(NamedTuple):
    """Where everything lies. Each of the first four has the starts of the fronts' parts.

    Attributes:
        panels: In the factor, which holds each front's own columns one after another.
        updates: In the stack.
        rows, in_parent: Each front's rows, and their positions among the parent's.
        slots: The place in its panel of each entry of the matrix's lower triangle.
    """

    row_starts: Integers
    entry_starts: Integers
    panels: Integers
    updates: Integers
    rows: Integers
    in_parent: Integers
    slots: Integers


def assembly_tree(elimination: Elimination) -> Tree:
    pivot_of, parents, cliques = elimination
    joined, place = np.arange(len(parents)), np.zeros(len(parents), np.int64)
    widths, spare = np.bincount(pivot_of), np.zeros((2, len(parents)), np.int64)
    count = _amalgamate(parents, cliques, widths, joined, spare[0], spare[1], place)
    front_of, kept = place[joined], np.flatnonzero(joined == np.arange(len(parents)))
    parent, child, sibling = np.full((3, count), -1)
    parent[place[kept]] = np.append(front_of, -1)[parents[kept]]
    _link(parent, child, sibling)
    of_sites = front_of[pivot_of]
    return Tree(np.argsort(of_sites), starts(np.bincount(of_sites)), parent, child, sibling)


def count_rows(pattern: Any, tree: Tree) -> tuple[Integers, Integers]:
    """Of each front: its rows, and the entries of the matrix that it takes."""
    counts = np.zeros((2, len(tree.parent)), np.int64)
    _trace(pattern, tree, *counts, *np.empty((4, 0), np.int32))
    return counts[0], counts[1]


def lay_out(pattern: Any, tree: Tree, heights: Integers, entries: Integers) -> tuple[Fronts, Any]:
    """The fronts, and for each stored entry of the pattern its number if it is in the triangle."""
    row_starts, entry_starts, widths = starts(heights), starts(entries), np.diff(tree.columns)
    rows, in_parent = np.zeros((2, row_starts[-1]), np.int32)
    slots, numbers = np.empty(entry_starts[-1], np.int32), np.full(pattern.nnz, -1, np.int32)
    cursors = row_starts[:-1].copy(), entry_starts[:-1].copy()
    _trace(pattern, tree, *cursors, rows, in_parent, slots, numbers, row_starts)
    updates = np.zeros(len(widths) + 1, np.int64)
    _stack(tree, (heights - widths) ** 2, np.zeros(len(widths), np.int64), updates)
    panels = starts(heights * widths)
    return Fronts(row_starts, entry_starts, panels, updates, rows, in_parent, slots), numbers


def operations_of(heights: Integers, widths: Integers) -> float:
    """The sum of the squared lengths of the factor's columns."""
    cubes: Floats = heights.astype(float) ** 3 - (heights - widths).astype(float) ** 3
    return float(cubes.sum() / 3)


def _trace(pattern: Any, tree: Tree, *arrays: Integers) -> None:
    rank, front_of = np.empty((2, len(tree.order)), np.int32)
    rank[tree.order] = np.arange(len(rank))
    front_of[:] = np.repeat(np.arange(len(tree.parent)), np.diff(tree.columns))
    start, reached = pattern.indptr.astype(np.int64), np.full(len(tree.parent), -1)
    unknown = [np.zeros(1, np.int64)] * (len(arrays) == 6)
    _trace_rows(start, rank[pattern.indices], tree, front_of, reached, *arrays, *unknown)


@kernel
def _amalgamate(
    parents: Integers,
    cliques: Integers,
    widths: Integers,
    joined: Integers,
    zeros: Integers,
    below: Integers,
    place: Integers,
) -> int:
    """Find the pivot that each has `joined`, and each front's `place` in postorder."""
    for pivot in range(len(parents)):
        parent = parents[pivot]
        if parent >= 0:
            width = widths[parent] + widths[pivot]
            added = widths[pivot] * (widths[parent] + cliques[parent] - cliques[pivot])
            total = added + zeros[pivot] + zeros[parent]
            if added <= _FREE_ZEROS or total < _SHARE_OF_ZEROS * width * (width + cliques[parent]):
                joined[pivot], widths[parent], zeros[parent] = parent, width, total
            below[parent] += below[pivot] + (joined[pivot] == pivot)
    count = 0
    for pivot in range(len(parents) - 1, -1, -1):
        if joined[pivot] != pivot:
            joined[pivot] = joined[joined[pivot]]
        elif parents[pivot] < 0:
            count += below[pivot] + 1
            place[pivot] = zeros[pivot] = count - 1
        else:  # `zeros` now holds the end of the places that are free for a front's children.
            parent = joined[parents[pivot]]
            place[pivot] = zeros[pivot] = zeros[parent] - 1
            zeros[parent] -= below[pivot] + 1
    return count


@kernel
def _link(parent: Integers, child: Integers, sibling: Integers) -> None:
    for front in range(len(parent) - 1, -1, -1):
        if parent[front] >= 0:
            sibling[front], child[parent[front]] = child[parent[front]], front


@kernel
def _stack(tree: Tree, sizes: Integers, side: Integers, updates: Integers) -> None:
    """A front and its children use opposite ends of one array, so that no update has to move."""
    for front in range(len(sizes) - 1, -1, -1):
        side[front] = 1 - side[tree.parent[front]] if tree.parent[front] >= 0 else 0
    low = high = most = 0
    for front in range(len(sizes)):
        updates[front] = -high - sizes[front] if side[front] else low
        low, high = low + sizes[front] * (1 - side[front]), high + sizes[front] * side[front]
        most, child = max(most, low + high), tree.child[front]
        while child >= 0:
            low, high = low - sizes[child] * side[front], high - sizes[child] * (1 - side[front])
            child = tree.sibling[child]
    for front in range(len(sizes)):
        updates[front] += most * side[front]
    updates[len(sizes)] = most


@kernel
def _trace_rows(
    start: Integers,
    ranks: Integers,
    tree: Tree,
    front_of: Integers,
    reached: Integers,
    next_row: Integers,
    next_entry: Integers,
    rows: Integers,
    in_parent: Integers,
    slots: Integers,
    numbers: Integers,
    row_starts: Integers,
) -> None:
    """A row is in every front on the way from each of its entries to its own front.

    With no room for `rows` it only counts.
    """
    is_writing = len(rows) > 0
    for row in range(len(front_of)):
        site, home = tree.order[row], front_of[row]
        if is_writing:
            rows[next_row[home]] = row
        reached[home] = row
        next_row[home] += 1
        for at in range(start[site], start[site + 1]):
            column = ranks[at]
            if column > row:
                continue
            first = front = np.int64(front_of[column])
            while reached[front] != row:
                parent = tree.parent[front]
                if is_writing:
                    position = next_row[parent] - row_starts[parent] - (reached[parent] == row)
                    rows[next_row[front]], in_parent[next_row[front]] = row, position
                reached[front] = row
                next_row[front] += 1
                front = parent
            if is_writing:
                height = row_starts[first + 1] - row_starts[first]
                position = next_row[first] - 1 - row_starts[first]
                slots[next_entry[first]] = (column - tree.columns[first]) * height + position
                numbers[at] = next_entry[first]
            next_entry[first] += 1
