"""The kernels that factorise, solve and invert, front by front. Matrices lie by columns.

Each takes a stack of matrices with one pattern.
"""

import functools
from typing import Any

import numpy as np

from mrfisher.gaussian.cholesky.fronts import Fronts, Tree
from mrfisher.runtime.arrays import Array, Floats
from mrfisher.runtime.blas import PLAIN, TRANSPOSED, gemm
from mrfisher.runtime.jit import inline, kernel, specialized_kernel
from mrfisher.runtime.vectors import Pointer, scalars, splat, vectors

_PANEL, _STRIP = 12, 96
"""Columns that are eliminated by plain loops, and columns of an update made by one product."""


@inline
def _shape(tree: Tree, fronts: Fronts, front: int) -> tuple[int, int]:
    """Its rows, and its own columns."""
    height = fronts.row_starts[front + 1] - fronts.row_starts[front]
    return height, tree.columns[front + 1] - tree.columns[front]


@inline
def _subtract(target: Pointer, source: Pointer, weight: Any, first: int, end: int) -> None:
    for at in range(first, end):
        target[at] -= source[at] * weight


@kernel
def factorize(
    blas: int, tree: Tree, fronts: Fronts, entries: Array, room: Array, factors: Array, roots: Array
) -> bool:
    """False if a pivot is not positive. `roots` gets the diagonal of the factor.

    With `factors` of one row that is too short for them, the panels are not kept.
    """
    stack, is_kept = scalars(room), factors.shape[1] >= fronts.panels[-1]
    for which in range(len(entries)):
        for front in range(len(tree.parent)):
            height, width = _shape(tree, fronts, front)
            rest, update = height - width, stack + fronts.updates[front]
            panel = scalars(factors) + (which * factors.shape[1] + fronts.panels[front]) * is_kept
            for at in range(height * width):
                panel[at] = 0
            for at in range(fronts.entry_starts[front], fronts.entry_starts[front + 1]):
                panel[fronts.slots[at]] = entries[which, at]
            _add_children(tree, fronts, front, stack, panel, True)
            if not _eliminate(blas, panel, height, width):
                return False
            for column in range(width):
                roots[which, tree.columns[front] + column] = panel[column * (height + 1)]
            for first in range(0, rest, _STRIP):
                low, size = panel + width + first, (rest - first, min(_STRIP, rest - first), width)
                terms = -1.0, low, height, low, height, 0.0, update + first * (rest + 1), rest
                gemm(blas, (PLAIN, TRANSPOSED), size, terms)
            _add_children(tree, fronts, front, stack, update, False)
    return True


@inline
def _add_children(
    tree: Tree, fronts: Fronts, front: int, stack: Pointer, target: Pointer, is_panel: bool
) -> None:
    """Add their updates to the front's panel, or else to its update."""
    height, width = _shape(tree, fronts, front)
    skipped, child = 0 if is_panel else width, tree.child[front]
    while child >= 0:
        tall, wide = _shape(tree, fronts, child)
        rest, places = tall - wide, scalars(fronts.in_parent) + fronts.row_starts[child] + wide
        for column in range(rest):
            if (places[column] < width) == is_panel:
                source = stack + fronts.updates[child] + column * rest
                own = target + ((places[column] - skipped) * (height - skipped) - skipped)
                for row in range(column, rest):
                    own[places[row]] += source[row]
        child = tree.sibling[child]


@inline
def _eliminate(blas: int, panel: Pointer, height: int, width: int) -> bool:
    for first in range(0, width, _PANEL):
        end = min(first + _PANEL, width)
        if first:
            low, block = panel + first, panel + first * (height + 1)
            size = height - first, end - first, first
            terms = -1.0, low, height, low, height, 1.0, block, height
            gemm(blas, (PLAIN, TRANSPOSED), size, terms)
        for column in range(first, end):
            own = panel + column * height
            for earlier in range(first, column):
                done = panel + earlier * height
                _subtract(own, done, done[column], column, height)
            if not own[column].real > 0:
                return False
            scale = 1 / np.sqrt(own[column])
            for row in range(column, height):
                own[row] *= scale
    return True


@kernel
def invert(
    blas: int, tree: Tree, fronts: Fronts, factors: Floats, room: Floats, work: Floats, out: Floats
) -> None:
    """The inverse Z at the matrix's own entries (Takahashi, Fagan and Chin, 1973).

    With a panel [A; B], and C the part of Z on the front's later rows, Z's own columns are
    [A⁻ᵀ(A⁻¹ − BᵀY); Y], where Y = −CBA⁻¹. Each front hands its children their C.
    """
    stack = scalars(room)
    for which in range(len(factors)):
        for front in range(len(tree.parent) - 1, -1, -1):
            height, width = _shape(tree, fronts, front)
            rest, later = height - width, stack + fronts.updates[front]
            panel = scalars(factors) + which * factors.shape[1] + fronts.panels[front]
            own = scalars(work)
            spare, inverse = own + height * width, own + 2 * height * width
            _invert_triangle(panel, height, width, inverse)
            terms = 1.0, inverse, width, inverse, width, 0.0, own, height
            gemm(blas, (TRANSPOSED, PLAIN), (width, width, width), terms)
            if rest:
                terms = 1.0, panel + width, height, inverse, width, 0.0, spare, rest
                gemm(blas, (PLAIN, PLAIN), (rest, width, width), terms)
                terms = -1.0, later, rest, spare, rest, 0.0, own + width, height
                gemm(blas, (PLAIN, PLAIN), (rest, width, rest), terms)
                terms = -1.0, spare, rest, own + width, height, 1.0, own, height
                gemm(blas, (TRANSPOSED, PLAIN), (width, width, rest), terms)
            for at in range(fronts.entry_starts[front], fronts.entry_starts[front + 1]):
                out[which, at] = own[fronts.slots[at]]
            _hand_down(tree, fronts, front, stack, own, later)


@inline
def _invert_triangle(panel: Pointer, height: int, width: int, inverse: Pointer) -> None:
    for column in range(width):
        own = inverse + column * width
        for row in range(width):
            own[row] = row == column
        for row in range(column, width):
            own[row] /= panel[row * (height + 1)]
            _subtract(own, panel + row * height, own[row], row + 1, width)


@inline
def _hand_down(
    tree: Tree, fronts: Fronts, front: int, stack: Pointer, own: Pointer, later: Pointer
) -> None:
    height, width = _shape(tree, fronts, front)
    child = tree.child[front]
    while child >= 0:
        tall, wide = _shape(tree, fronts, child)
        rest, places = tall - wide, scalars(fronts.in_parent) + fronts.row_starts[child] + wide
        target = stack + fronts.updates[child]
        for column in range(rest):
            source = own + places[column] * height
            if places[column] >= width:
                source = later + ((places[column] - width) * (height - width) - width)
            for row in range(column, rest):
                target[column * rest + row] = target[row * rest + column] = source[places[row]]
        child = tree.sibling[child]


@functools.cache
def substitution(lanes: int) -> Any:
    """The kernel that solves in place for (matrices, sites, lanes) values."""

    @specialized_kernel(lanes)
    def substitute(
        tree: Tree, fronts: Fronts, factors: Floats, values: Floats, work: Floats, is_whole: bool
    ) -> None:
        """By L and then Lᵀ if it `is_whole`, or else by Lᵀ alone."""
        size, ordered = len(tree.order), vectors(work, lanes)
        near = ordered + size  # A front's rows, side by side.
        for which in range(len(factors)):
            given, count = vectors(values, lanes) + which * size, len(tree.parent)
            for column in range(size):
                ordered[column] = given[tree.order[column]]
            for turn in range(0 if is_whole else count, 2 * count):
                front = min(turn, 2 * count - 1 - turn)
                height, width = _shape(tree, fronts, front)
                panel = scalars(factors) + which * factors.shape[1] + fronts.panels[front]
                rows = scalars(fronts.rows) + fronts.row_starts[front]
                for row in range(height):
                    near[row] = ordered[rows[row]]
                for step in range(width):
                    column = step if turn < count else width - 1 - step
                    own = panel + column * height
                    if turn < count:
                        near[column] = solved = near[column] * (1 / own[column])
                        for row in range(column + 1, height):
                            near[row] -= solved * own[row]
                    else:
                        known = _dot(near, own, column + 1, height, splat(0.0, lanes))
                        near[column] = (near[column] - known) * (1 / own[column])
                for row in range(height if turn < count else width):
                    ordered[rows[row]] = near[row]
            for column in range(size):
                given[tree.order[column]] = ordered[column]

    return substitute


@inline
def _dot(values: Pointer, weights: Pointer, first: int, end: int, zero: Any) -> Any:
    """In two sums, so that each addition need not wait for the last."""
    even = odd = zero
    for at in range(first, end - 1, 2):
        even, odd = even + values[at] * weights[at], odd + values[at + 1] * weights[at + 1]
    return even + odd + values[end - 1] * weights[end - 1] if (end - first) % 2 else even + odd
