"""Any sparse precision matrix, by factorising it.

The traces are derivatives of log det Q. Complex steps at 45° give those to about 12 digits from two
factorisations for each direction, with no dense matrix.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.gaussian.cholesky.factor import Analysis, Factor
from mrfisher.gaussian.lanczos import extreme_eigenvalues
from mrfisher.gaussian.pencil import Pencil, Traces
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats

_STEP = 2e-3
"""The complex step, as a share of the distance to the nearest singular matrix."""
_REAL_STEP, _WELL_CONDITIONED = 1e-3, 1e3
"""Real steps take a quarter of the time. They give 6 digits if no matrix is nearly singular."""
_WORTH_SAVING, _MANY = 5e5, 20_000


class Factorized(Pencil):
    name = "sparse factorisation"

    def __init__(self, matrices: Sequence[Any], most_stored: float) -> None:
        super().__init__(matrices)
        self.analysis = Analysis(matrices, most_stored)
        self._latest: tuple[bytes, Any] = b"", None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": (b"", None)}

    def log_det(self, phi: Floats) -> float:
        if self.size > _MANY and self._latest[0] != phi.tobytes():
            progress.report("Factorising")  # It is a third quicker if the factor is not kept.
            return float(self.analysis.log_pivots(phi @ self.analysis.terms).sum())
        return float(self._factor(phi).log_pivots.sum())

    def extremes(self, phi: Floats) -> tuple[float, float]:
        if self.size <= _MANY:
            return super().extremes(phi)
        order = self.analysis.tree.order  # Neighbours are then close in memory.
        return extreme_eigenvalues(self.at(phi)[order][:, order], 1e-10)

    def traces(self, phi: Floats, rtol: float = 0.01, is_rough: bool = False) -> Traces:
        count, log_det = len(phi), float(self._factor(phi).log_pivots.sum())
        # log det Q(cφ) = n log c + log det Q(φ), which gives the derivatives in one direction.
        sizes = abs(self.analysis.terms).max(axis=1)
        free = int(np.argmax(abs(phi) * sizes))
        others = [index for index in range(count) if index != free]
        reaches = np.array([np.inf if i == free else self._reach(phi, i) for i in range(count)])
        is_rough &= self.analysis.operations > _WORTH_SAVING and bool(
            (reaches / sizes)[others].max(initial=0) * abs(phi @ sizes) < _WELL_CONDITIONED
        )
        along, units = self._by_real_steps if is_rough else self._along, np.diag(1 / reaches)
        first, second = np.zeros(count), np.zeros((count, count))
        for i in others:
            first[i], second[i, i] = along(phi, units[i])
        for i, j in itertools.combinations(others, 2):
            both = 4 * along(phi, (units[i] + units[j]) / 2)[1]
            second[i, j] = second[j, i] = (both - second[i, i] - second[j, j]) / 2
        scale = np.where(np.diag(units) > 0, np.diag(units), 1)
        first, second = first / scale, second / np.outer(scale, scale)
        first[free] = (self.size - phi @ first) / phi[free]
        for i in [*others, free]:
            second[i, free] = second[free, i] = (first[i] - second[i] @ phi) / phi[free]
        return Traces.exact(log_det, first, second)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        return self._factor(phi).solve(columns[None])[0]

    def color(self, phi: Floats, noise: Floats) -> Floats:
        return self._factor(phi).color(noise[None])[0]

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        return self._factor(phi).inverse()[0, self.analysis.diagonal], np.zeros(self.size)

    def _factor(self, phi: Floats) -> Factor:
        key, factor = self._latest
        if key != phi.tobytes():
            progress.report("Factorising")
            self._latest = _, factor = b"", None  # One factor at a time in memory.
            factor = self.analysis.factor((phi @ self.analysis.terms)[None])
            self._latest = phi.tobytes(), factor
        return factor

    def _reach(self, phi: Floats, index: int) -> float:
        """Roughly the largest |eigenvalue| of Q⁻¹qᵢ, by the power method."""
        vector, length = np.random.default_rng(0).normal(size=(self.size, 1)), 1.0
        for _ in range(4):
            vector = self.solve(phi, self.matrices[index] @ vector) / length
            length = float(np.linalg.norm(vector)) or 1.0
        return length

    def _both_ways(self, phi: Floats, step: Any) -> list[Any]:
        progress.report("Factorising")
        own = self.analysis
        return [own.log_pivots((phi + way * step) @ own.terms) for way in (1, -1)]

    def _along(self, phi: Floats, direction: Floats) -> tuple[float, float]:
        """The first derivative of log det Q in this direction, and minus the second."""
        ahead, behind = self._both_ways(phi, _STEP * np.sqrt(1j) * direction)
        odd, even = (ahead - behind).sum(), (ahead + behind).imag.sum()
        return (odd.real + odd.imag) / (2 * np.sqrt(2) * _STEP), -even / _STEP**2

    def _by_real_steps(self, phi: Floats, direction: Floats) -> tuple[float, float]:
        ahead, behind = self._both_ways(phi, _REAL_STEP * direction)
        even = (ahead + behind - 2 * self._factor(phi).log_pivots).sum()
        return (ahead - behind).sum() / (2 * _REAL_STEP), -even / _REAL_STEP**2
