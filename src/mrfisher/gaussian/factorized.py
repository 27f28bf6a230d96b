"""Any sparse precision matrix, by factorising it.

The traces are derivatives of log det Q. Complex steps at 45° give those to about 12 digits from two
factorisations for each direction, with no dense matrix. Marginal variances use the recurrence of
Takahashi, Fagan and Chin (1973).
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from mrfisher.gaussian.pencil import NotPositive, Pencil, Traces
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import kernel

_NO_PIVOTING = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
_STEP = 2e-3
"""The complex step, as a share of the distance to the nearest singular matrix."""
_NEEDS_NO_COUNT = 3500


class Factorized(Pencil):
    """`entries` and `operations` predict the size of a factor, and the work of making it."""

    name = "sparse factorisation"

    def __init__(self, matrices: Sequence[Any], most_entries: float) -> None:
        super().__init__(matrices)
        pattern: Any = sum(map(abs, matrices))
        pattern = sparse.csc_array(pattern + sparse.diags_array(1 + pattern.sum(axis=0)))
        # Minimum-degree ordering is far quicker on a banded matrix. SciPy exposes it only through a
        # factorisation, so run an incomplete one that drops every entry.
        banded = csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
        empty = linalg.spilu(
            _reordered(pattern, banded), 1, 1, permc_spec="MMD_AT_PLUS_A", **_NO_PIVOTING
        )
        self._order = banded[np.argsort(empty.perm_c)]
        self._ordered = [_reordered(matrix, self._order) for matrix in matrices]
        self._latest: tuple[bytes, Any] = b"", None
        counts = np.zeros(self.size, np.int64)
        if self.size > _NEEDS_NO_COUNT:
            pattern, (parent, seen) = _reordered(pattern, self._order), np.full((2, self.size), -1)
            rows = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
            _count_fill(*rows, float(most_entries), parent, seen, counts)
        self.entries, self.operations = float(counts.sum()), float(counts @ counts.astype(float))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": (b"", None)}

    def log_det(self, phi: Floats) -> float:
        return float(np.log(self._factor(phi)[1]).sum())

    def traces(self, phi: Floats, rtol: float = 0.01) -> Traces:
        count, log_det = len(phi), self.log_det(phi)
        # log det Q(cφ) = n log c + log det Q(φ), which gives the derivatives in one direction.
        free = int(np.argmax(abs(phi) * [abs(matrix).max() for matrix in self.matrices]))
        others = [index for index in range(count) if index != free]
        units = np.diag([0 if i == free else 1 / self._reach(phi, i) for i in range(count)])
        first, second = np.zeros(count), np.zeros((count, count))
        for i in others:
            first[i], second[i, i] = self._along(phi, units[i])
        for i, j in itertools.combinations(others, 2):
            both = 4 * self._along(phi, (units[i] + units[j]) / 2)[1]
            second[i, j] = second[j, i] = (both - second[i, i] - second[j, j]) / 2
        scale = np.where(np.diag(units) > 0, np.diag(units), 1)
        first, second = first / scale, second / np.outer(scale, scale)
        first[free] = (self.size - phi @ first) / phi[free]
        for i in [*others, free]:
            second[i, free] = second[free, i] = (first[i] - second[i] @ phi) / phi[free]
        return Traces.exact(log_det, first, second)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        return self._restored(self._factor(phi)[0].solve(columns[self._order]))

    def color(self, phi: Floats, noise: Floats) -> Floats:
        factor, pivots = self._factor(phi)
        root = (factor.L @ (np.sqrt(pivots)[:, None] * noise))[factor.perm_r]
        return self._restored(factor.solve(root))

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        factor, pivots = self._factor(phi)
        lower = sparse.tril(factor.L, -1, "csc")
        diagonal = 1 / pivots
        columns = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        _invert_within(*columns, lower.data, np.full(self.size, -1), np.zeros(lower.nnz), diagonal)
        return self._restored(diagonal[factor.perm_c]), np.zeros(self.size)

    def _restored(self, ordered: Floats) -> Floats:
        values = np.empty_like(ordered)
        values[self._order] = ordered
        return values

    def _decomposed(self, phi: Any) -> tuple[Any, Any]:
        progress.report("Factorising")
        matrix = sum(weight * term for weight, term in zip(phi, self._ordered, strict=True))
        try:
            factor = linalg.splu(matrix, "NATURAL", **_NO_PIVOTING)
        except RuntimeError:  # Exactly singular.
            raise NotPositive from None
        return factor, factor.U.diagonal()

    def _factor(self, phi: Floats) -> tuple[Any, Floats]:
        if self._latest[0] != phi.tobytes():
            self._latest = b"", None
            factor, pivots = self._decomposed(phi)
            entries = sum(w * term.diagonal() for w, term in zip(phi, self._ordered, strict=True))
            is_positive = (pivots[factor.perm_c] > 1e-11 * abs(entries)).all()
            if not (is_positive and np.array_equal(factor.perm_r, factor.perm_c)):
                raise NotPositive
            self._latest = phi.tobytes(), (factor, pivots)
        return self._latest[1]

    def _reach(self, phi: Floats, index: int) -> float:
        """Roughly the largest |eigenvalue| of Q⁻¹qᵢ, by the power method."""
        vector, length = np.random.default_rng(0).normal(size=(self.size, 1)), 1.0
        for _ in range(12):
            vector = self.solve(phi, self.matrices[index] @ vector) / length
            length = float(np.linalg.norm(vector)) or 1.0
        return length

    def _along(self, phi: Floats, direction: Floats) -> tuple[float, float]:
        """The first derivative of log det Q in this direction, and minus the second."""
        self._latest = b"", None  # One factor at a time in memory.
        step = _STEP * np.sqrt(1j) * direction
        ahead, behind = (np.log(self._decomposed(phi + way * step)[1]) for way in (1, -1))
        odd, even = (ahead - behind).sum(), (ahead + behind).imag.sum()
        return (odd.real + odd.imag) / (2 * np.sqrt(2) * _STEP), -even / _STEP**2


def _reordered(matrix: Any, order: Integers) -> Any:
    return sparse.csc_array(matrix[order][:, order])


@kernel
def _count_fill(
    start: Integers, rows: Integers, most: float, parent: Integers, seen: Integers, counts: Integers
) -> None:
    """The entries in each column of the factor, by its elimination tree; or just past `most`."""
    total = 0
    for site in range(len(parent)):
        seen[site] = site
        for other in rows[start[site] : start[site + 1]]:
            while other < site and seen[other] != site:
                parent[other] = site if parent[other] < 0 else parent[other]
                seen[other], total = site, total + 1
                counts[other] += 1
                other = parent[other]
        if total > most:
            return


@kernel
def _invert_within(
    start: Integers,
    rows: Integers,
    lower: Floats,
    place: Integers,
    inverse: Floats,
    diagonal: Floats,
) -> None:
    """Takahashi's recurrence: (L·D·Lᵀ)⁻¹ where L has entries. `diagonal` starts as 1/D."""
    for column in range(len(diagonal) - 1, -1, -1):
        first, last = start[column], start[column + 1]
        for entry in range(first, last):
            place[rows[entry]] = entry
        for entry in range(first, last):
            row = rows[entry]
            inverse[entry] -= diagonal[row] * lower[entry]
            for known in range(start[row], start[row + 1]):
                other = place[rows[known]]
                if first <= other < last:
                    inverse[entry] -= inverse[known] * lower[other]
                    inverse[other] -= inverse[known] * lower[entry]
        for entry in range(first, last):
            diagonal[column] -= lower[entry] * inverse[entry]
