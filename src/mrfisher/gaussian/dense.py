"""A small precision matrix with several parameters, by dense algebra."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.gaussian.pencil import NotPositive, Pencil, Traces
from mrfisher.runtime.arrays import Floats


class Dense(Pencil):
    name = "dense factorisation"

    def __init__(self, matrices: Sequence[Any]) -> None:
        super().__init__(matrices)
        self._stack = np.array([matrix.toarray() for matrix in matrices])

    def _root(self, phi: Floats) -> Floats:
        try:
            return np.linalg.cholesky(np.tensordot(phi, self._stack, 1))
        except np.linalg.LinAlgError:
            raise NotPositive from None

    def log_det(self, phi: Floats) -> float:
        return 2 * float(np.log(np.diag(self._root(phi))).sum())

    def traces(self, phi: Floats, rtol: float = 0.01, is_rough: bool = False) -> Traces:
        inverse = np.linalg.inv(self._root(phi))
        whitened = inverse @ self._stack @ inverse.T
        flat = whitened.reshape(len(phi), -1)
        return Traces.exact(self.log_det(phi), np.trace(whitened, 0, 1, 2), flat @ flat.T)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        inverse = np.linalg.inv(self._root(phi))
        return inverse.T @ (inverse @ columns)

    def color(self, phi: Floats, noise: Floats) -> Floats:
        return np.linalg.solve(self._root(phi).T, noise)

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        return (np.linalg.inv(self._root(phi)) ** 2).sum(axis=0), np.zeros(self.size)
