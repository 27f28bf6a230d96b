"""The precision Q(ρ) of a field on a map, plus a diagonal, under any sum-to-zero constraints.

An intrinsic Q is singular. One site of each component gets a larger diagonal so that it can be
factorised. Two corrections of rank one then impose the constraint and take that addition away.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from mrfisher.gaussian.cholesky.factor import Analysis
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.resources import free_bytes, require_memory

_BYTES_PER_STORED = 40
"""A fit holds up to four factors at once, and their workspace."""


class Components:
    """The connected parts of a graph. The field sums to 0 on those that are `constrained`."""

    def __init__(self, links: Any, has_free_islands: bool) -> None:
        count, self.labels = csgraph.connected_components(links, directed=False)
        self.sizes, self.anchors = np.bincount(self.labels), np.empty(count, int)
        self.anchors[self.labels] = sites = np.arange(len(self.labels))
        self.constrained: Booleans = self.sizes > has_free_islands
        self._members = sparse.csr_array((np.ones(len(sites)), (self.labels, sites)))

    def sums(self, columns: Floats) -> Floats:
        """Of (stack, sites, n) columns, as (stack, components, n)."""
        flat = self._members @ columns.swapaxes(0, 1).reshape(len(self.labels), -1)
        return flat.reshape(len(self.sizes), len(columns), -1).swapaxes(0, 1)

    def spread(self, values: Floats) -> Floats:
        """From components to their sites, on the second axis."""
        return values if len(self.sizes) == 1 else values[:, self.labels]


class Precision:
    """`matrices` are the coefficients of 1, ρ and so on."""

    def __init__(self, matrices: Sequence[Any], components: Components | None = None) -> None:
        self.matrices, self.components = list(matrices), components
        self.analysis = Analysis(matrices, free_bytes() / _BYTES_PER_STORED)
        self.require_room(1)
        self._latest: tuple[float, Inverse] | None = None

    @classmethod
    def intrinsic(cls, links: Any, is_scaled: bool) -> Precision:
        """D − A. If it is scaled, each component's variances have a geometric mean of 1, and an
        island is independent (Freni-Sterrantino, Ventrucci and Rue, 2018)."""
        sums, parts = links.sum(axis=1), Components(links, is_scaled)
        own = cls([sparse.diags_array(sums + (sums == 0), format="csr") - links], parts)
        if is_scaled:
            scales = np.exp(
                np.bincount(parts.labels, np.log(own.alone(0).diagonal[0])) / parts.sizes
            )
            scales[parts.sizes == 1] = 1
            own = cls([sparse.diags_array(scales[parts.labels]) @ own.matrices[0]], parts)
        return own

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def require_room(self, stack: int) -> None:
        needed = stack * (_BYTES_PER_STORED * self.analysis.stored + 1200 * self.analysis.size)
        require_memory(min(needed, 1e18), "Factorising the precision of this field")

    def plus(self, rho: float, diagonals: Floats) -> Inverse:
        """That of Q(ρ) plus each of the (stack, sites) diagonals."""
        own = rho ** np.arange(len(self.matrices)) @ self.analysis.terms
        entries = np.repeat(own[None], len(diagonals), axis=0)
        entries[:, self.analysis.diagonal] += diagonals
        return Inverse(self, rho, entries)

    def alone(self, rho: float) -> Inverse:
        if (latest := self._latest) is None or latest[0] != rho:
            self._latest = latest = None
            self._latest = latest = rho, self.plus(rho, np.zeros((1, self.analysis.size)))
        return latest[1]

    def slope_weights(self, rho: float) -> Floats:
        """dQ/dρ, as a combination of the matrices."""
        powers = np.arange(len(self.matrices))
        return powers * rho ** np.maximum(powers - 1, 0)

    def slope_times(self, rho: float, columns: Floats) -> Floats:
        flat = columns.swapaxes(0, 1).reshape(self.analysis.size, -1)
        terms = zip(self.slope_weights(rho)[1:], self.matrices[1:], strict=True)
        total = sum((weight * (matrix @ flat) for weight, matrix in terms), np.zeros(flat.shape))
        return total.reshape(-1, *columns.shape[::2]).swapaxes(0, 1)


class Inverse:
    """Of each of a stack of matrices, among the fields that meet the constraints."""

    def __init__(self, precision: Precision, rho: float, entries: Floats) -> None:
        self._analysis, self._parts = analysis, parts = precision.analysis, precision.components
        self._slope_weights = precision.slope_weights(rho)
        if parts:
            added = entries[:, analysis.diagonal[parts.anchors], None] * parts.constrained[:, None]
            entries[:, analysis.diagonal[parts.anchors]] += added[..., 0]
        self._factor = analysis.factor(entries)
        self.log_det = self._factor.log_pivots.sum(axis=1)
        if parts:
            pulls = np.zeros((2, len(entries), analysis.size, 1))
            pulls[0, :, :, 0], pulls[1][:, parts.anchors] = parts.constrained[parts.labels], added
            self._level, anchored = map(self._factor.solve, pulls)
            self._totals = parts.sums(self._level) + ~parts.constrained[:, None]
            anchored = self._centered(anchored)
            left = 1 - anchored[:, parts.anchors]
            self._release = anchored / parts.spread(left)
            self._anchor_variances = left / np.where(added > 0, added, 1)
            self.log_det += np.log(left * self._totals / parts.sizes[:, None]).sum(axis=(1, 2))

    def solve(self, columns: Floats) -> Floats:
        solved = self._factor.solve(columns)
        if parts := self._parts:
            solved = self._centered(solved)
            solved += self._release * parts.spread(solved[:, parts.anchors])
        return solved

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """(stack, sites, count) normal values with this covariance."""
        shape = len(self.log_det), self._analysis.size, count
        values = self._factor.color(random.standard_normal(shape))
        if parts := self._parts:
            freed = random.standard_normal((shape[0], len(parts.sizes), count))
            freed *= np.sqrt(self._anchor_variances)
            values = self._centered(values) + self._release * parts.spread(freed)
        return values

    @property
    def diagonal(self) -> Floats:
        return self._entries[0]

    @property
    def slope_trace(self) -> Floats:
        """The derivative of `log_det` in ρ."""
        return self._entries[1]

    @cached_property
    def _entries(self) -> tuple[Floats, Floats]:
        inverse = self._factor.inverse()
        diagonal = inverse[:, self._analysis.diagonal]
        if parts := self._parts:
            diagonal -= (self._level**2 / parts.spread(self._totals))[..., 0]
            diagonal += (self._release**2 * parts.spread(self._anchor_variances))[..., 0]
            return np.maximum(diagonal, 0), np.zeros(len(inverse))
        return diagonal, self._analysis.traces(inverse) @ self._slope_weights

    def _centered(self, columns: Floats) -> Floats:
        assert self._parts is not None
        return columns - self._level * self._parts.spread(self._parts.sums(columns) / self._totals)
