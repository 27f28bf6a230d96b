"""Factorise sums of some sparse matrices, solve with them, and find entries of their inverses."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mrfisher.gaussian.cholesky import numeric
from mrfisher.gaussian.cholesky.fronts import (
    Fronts,
    assembly_tree,
    count_rows,
    lay_out,
    operations_of,
)
from mrfisher.gaussian.cholesky.ordering import minimum_degree
from mrfisher.gaussian.pencil import NotPositive
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.blas import gemm_address
from mrfisher.runtime.jit import kernel

LANES = 8
"""So many columns are solved for at once, in one vector."""
_LARGEST_PANEL = 2**31
_SINGULAR = 1e-11
"""A pivot that is a smaller share of its entry may be rounding alone."""


class Analysis:
    """The layout of the factor of any sum of these symmetric matrices and a diagonal one.

    Such a matrix is given by its *entries*: those of its lower triangle, in an order of our own.

    Attributes:
        stored, operations: The numbers that a factorisation holds, and its work. Both are infinite
            if the analysis gave up, far past `most_stored`.
    """

    def __init__(self, matrices: Sequence[Any], most_stored: float = np.inf) -> None:
        self._matrices, self.size = list(map(sparse.csr_array, matrices)), matrices[0].shape[0]
        self._pattern = sum(map(abs, self._matrices), sparse.eye_array(self.size, format="csr"))
        self.stored = self.operations = np.inf
        if elimination := minimum_degree(self._pattern, most_stored):
            self.tree = assembly_tree(elimination)
            self._counts = count_rows(self._pattern, self.tree)
            heights, widths = self._counts[0], np.diff(self.tree.columns)
            self.tallest, self.largest = int(heights.max()), int((heights * widths).max())
            if self.largest < _LARGEST_PANEL:
                self.stored = float(heights @ widths + 2 * self.tallest**2)
                self.operations = operations_of(heights, widths)

    @cached_property
    def _layout(self) -> tuple[Fronts, Floats, Integers]:
        fronts, numbers = lay_out(self._pattern, self.tree, *self._counts)
        terms = np.zeros((len(self._matrices) + 1, len(fronts.slots)))
        places = self._pattern.indptr.astype(np.int64), self._pattern.indices.astype(np.int32)
        identity, scratch = sparse.eye_array(self.size, format="csr"), np.empty(self.size, np.int32)
        identity.data += np.arange(self.size)  # It shows where each site's own entry goes.
        for own, matrix in zip(terms, [*self._matrices, identity], strict=True):
            rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
            _align(*places, numbers, *rows, matrix.data.astype(float), scratch, own)
        diagonal, found = np.empty(self.size, np.int64), np.flatnonzero(terms[-1])
        diagonal[terms[-1, found].astype(int) - 1] = found
        return fronts, terms[:-1], diagonal

    @property
    def fronts(self) -> Fronts:
        return self._layout[0]

    @property
    def terms(self) -> Floats:
        """The entries of each of the matrices."""
        return self._layout[1]

    @property
    def diagonal(self) -> Integers:
        """Where each site's own entry is."""
        return self._layout[2]

    @cached_property
    def _pivot_entries(self) -> Integers:
        return self.diagonal[self.tree.order]

    def traces(self, inverse: Floats) -> Floats:
        """(..., matrices): tr(Zq) for each matrix q, from the entries of Z."""
        on_diagonal = inverse[..., self.diagonal] @ self.terms[:, self.diagonal].T
        return 2 * inverse @ self.terms.T - on_diagonal

    def log_pivots(self, entries: Array) -> Array:
        """The logs whose sum is log det, for real or complex entries. The factor is not kept."""
        return 2 * np.log(self._factorized(entries[None], self.largest)[1][0])

    def factor(self, entries: Floats) -> Factor:
        """Of the (matrices, entries) given. It raises NotPositive if any is singular or worse."""
        panels, roots = self._factorized(entries, self.fronts.panels[-1])
        return Factor(self, panels, 2 * np.log(roots))

    def _factorized(self, entries: Array, length: int) -> tuple[Array, Array]:
        panels, roots, stack = (
            np.empty(shape, entries.dtype)
            for shape in [
                (len(entries), length),
                (len(entries), self.size),
                self.fronts.updates[-1],
            ]
        )
        blas, entries = gemm_address(entries.dtype.kind == "c"), np.ascontiguousarray(entries)
        if not numeric.factorize(blas, self.tree, self.fronts, entries, stack, panels, roots) or (
            (roots.real**2 <= _SINGULAR * entries.real[:, self._pivot_entries]).any()
        ):
            raise NotPositive
        return panels, roots


class Factor:
    """LLᵀ for each of a stack of matrices. Columns have the shape (matrices, sites, n)."""

    def __init__(self, analysis: Analysis, panels: Floats, log_pivots: Floats) -> None:
        self._analysis, self._panels, self.log_pivots = analysis, panels, log_pivots

    def solve(self, columns: Floats) -> Floats:
        return self._substituted(columns, True)

    def color(self, noise: Floats) -> Floats:
        """Turn standard normal columns into ones whose covariance is the inverse."""
        return self._substituted(noise, False)

    def inverse(self) -> Floats:
        """Its (matrices, entries) values where the matrices have entries."""
        own = self._analysis
        out = np.empty((len(self._panels), len(own.fronts.slots)))
        rooms = np.empty(own.fronts.updates[-1]), np.empty(3 * own.largest)
        numeric.invert(gemm_address(False), own.tree, own.fronts, self._panels, *rooms, out)
        return out

    def _substituted(self, columns: Floats, is_whole: bool) -> Floats:
        own, count = self._analysis, columns.shape[2]
        lanes = 1 if count == 1 else LANES
        work, blocks = aligned_zeros((own.size + own.tallest, lanes), float), []
        for first in range(0, max(count, 1), lanes):
            block, width = np.zeros((*columns.shape[:2], lanes)), min(lanes, count - first)
            block[..., :width] = columns[..., first : first + width]
            numeric.substitution(lanes)(own.tree, own.fronts, self._panels, block, work, is_whole)
            blocks.append(block[..., :width])
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=2)


@kernel
def _align(
    start: Integers,
    columns: Integers,
    numbers: Integers,
    own_start: Integers,
    own_columns: Integers,
    values: Floats,
    number_of: Integers,
    entries: Floats,
) -> None:
    """Add a CSR matrix's values into its entries."""
    for row in range(len(number_of)):
        for at in range(start[row], start[row + 1]):
            number_of[columns[at]] = numbers[at]
        for at in range(own_start[row], own_start[row + 1]):
            if values[at] != 0 and number_of[own_columns[at]] >= 0:
                entries[number_of[own_columns[at]]] += values[at]
