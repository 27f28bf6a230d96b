"""Which way to work with a precision matrix."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from mrfisher.gaussian.dense import Dense
from mrfisher.gaussian.pencil import Pencil
from mrfisher.gaussian.spectral import diagonalized, likely_shapes
from mrfisher.gaussian.stochastic import Stochastic
from mrfisher.graphs import Lattice, Sites
from mrfisher.runtime.errors import OutOfReachError
from mrfisher.runtime.resources import free_bytes

METHODS = "auto", "exact", "monte-carlo"
_BYTES_PER_ENTRY = 24
_FEW_OPERATIONS, _MOST_OPERATIONS, _MOST_PER_NONZERO = 1e10, 1e11, 1e5
"""Between the first two, the factor must not be far dearer than products with the matrix."""
_WIDEST_FRONT = 8000
_WORTH_GUESSING, _MOST_DENSE, _ALWAYS_FITS = 1000, 100, 4000


class Pencils:
    """Makes the pencil for each method, and lays the exact one out only once."""

    def __init__(self, matrices: Sequence[Any], graph: Sites | None = None) -> None:
        self.matrices, self._graph = matrices, graph
        self._exact: Pencil | None = None
        self._is_cheap = self._fits = True

    def by(self, method: str, seed: int = 0, observations: int = 1) -> Pencil:
        if method not in METHODS:
            raise ValueError(f"For a Gaussian field, the method is one of {', '.join(METHODS)}.")
        if method != "monte-carlo" and not (method == "auto" and self._is_tangled):
            self._exact = self._exact or self._spectral() or self._factorized()
            if self._fits and (self._is_cheap or method == "exact"):
                return self._exact
        if method == "exact":
            raise OutOfReachError(
                'The factor of this precision would not fit in memory. Use "auto".'
            )
        return Stochastic(self.matrices, seed, observations)

    @cached_property
    def _is_tangled(self) -> bool:
        """Whether all sites are a few steps apart, so that even ordering them would take long."""
        size = self.matrices[0].shape[0]
        if size < _WIDEST_FRONT or isinstance(self._graph, Lattice):
            return False
        pattern: Any = sum(map(abs, self.matrices))
        busiest = np.diff(pattern.indptr).argmax()
        steps = csgraph.dijkstra(pattern, indices=busiest, unweighted=True)
        fronts = np.bincount(steps[np.isfinite(steps)].astype(int))[2:]
        has_loops = pattern.nnz > 3.5 * size
        return bool(has_loops and fronts.max(initial=0) > max(_WIDEST_FRONT, size / 5))

    def _spectral(self) -> Pencil | None:
        graph = self._graph
        if isinstance(graph, Lattice):
            return (
                diagonalized(self.matrices, graph.shape, graph.periodic)
                if graph.mask is None
                else None
            )
        shapes = likely_shapes(self.matrices) if graph and graph.size > _WORTH_GUESSING else []
        return next(
            filter(None, (diagonalized(self.matrices, shape, None) for shape in shapes)), None
        )

    def _factorized(self) -> Pencil:
        # The sparse traces take two factorisations for every pair of parameters.
        if len(self.matrices) > 2 and self.matrices[0].shape[0] <= _MOST_DENSE:
            return Dense(self.matrices)
        from mrfisher.gaussian.factorized import Factorized

        is_small = self.matrices[0].shape[0] <= _ALWAYS_FITS
        pencil = Factorized(
            self.matrices, most := np.inf if is_small else free_bytes() / _BYTES_PER_ENTRY
        )
        fair = _MOST_PER_NONZERO * sum(matrix.nnz for matrix in self.matrices)
        self._is_cheap = pencil.analysis.operations <= np.clip(
            fair, _FEW_OPERATIONS, _MOST_OPERATIONS
        )
        self._fits = pencil.analysis.stored <= most
        return pencil
