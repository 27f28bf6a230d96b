"""Precision matrices that a fast transform makes diagonal, as on regular lattices."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from mrfisher.gaussian.pencil import NotPositive, Pencil, Traces
from mrfisher.runtime.arrays import Floats

type Axes = tuple[tuple[int, ...], Any, Any]
"""A lattice's shape, which axes wrap, and the transform for the others."""

_LONGEST_DENSE_AXIS = 4096


class Spectral(Pencil):
    name = "spectral"

    def __init__(self, matrices: Sequence[Any], axes: Axes, spectra: Floats) -> None:
        super().__init__(matrices)
        self._axes, self._transform, self._spectra = axes, partial(_transform, *axes), spectra

    def log_det(self, phi: Floats) -> float:
        return float(np.log(self._eigenvalues(phi)).sum())

    def traces(self, phi: Floats, rtol: float = 0.01, is_rough: bool = False) -> Traces:
        ratios = self._spectra / self._eigenvalues(phi)
        return Traces.exact(self.log_det(phi), ratios.sum(axis=1), ratios @ ratios.T)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        return self._transform(
            self._transform(columns, False) / self._eigenvalues(phi)[:, None], True
        )

    def color(self, phi: Floats, noise: Floats) -> Floats:
        return self._transform(noise / np.sqrt(self._eigenvalues(phi))[:, None], True)

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        """Sums of the squared eigenvectors over the eigenvalues, one axis at a time."""
        shape, wraps, kind = self._axes
        if max(np.compress(~wraps, shape), default=0) > _LONGEST_DENSE_AXIS:
            from mrfisher.gaussian.factorized import Factorized

            return Factorized(self.matrices, np.inf).variances(phi)
        values = 1 / self._eigenvalues(phi).reshape(shape)
        for axis, side in enumerate(shape):
            if wraps[axis]:
                values = np.broadcast_to(values.mean(axis, keepdims=True), shape)
            else:
                vectors = _transform((side,), np.zeros(1, bool), kind, np.eye(side), True)
                values = np.moveaxis(np.tensordot(vectors**2, values, (1, axis)), 0, axis)
        return values.ravel(), np.zeros(self.size)

    def extremes(self, phi: Floats) -> tuple[float, float]:
        values = phi @ self._spectra
        return float(values.min()), float(values.max())

    def _eigenvalues(self, phi: Floats) -> Floats:
        values = phi @ self._spectra
        if not values.min() > 1e-13 * abs(values).max():
            raise NotPositive
        return values


def diagonalized(
    matrices: Sequence[Any], shape: tuple[int, ...], periodic: Sequence[bool] | None
) -> Spectral | None:
    """Find a fast transform that diagonalises all the matrices, or return None.

    Free axes try the sine transform and then the cosine transform, and periodic axes use Hartley's.
    If `periodic` is None, both free edges and a torus are tried.
    """
    size = matrices[0].shape[0]
    wrappings = (
        [periodic] if periodic is not None else [[wraps] * len(shape) for wraps in (False, True)]
    )
    probes = np.column_stack([np.ones(size), np.random.default_rng(0).uniform(-1, 1, size)])
    for wraps, kind in itertools.product(wrappings, (partial(fft.dstn, type=1), fft.dctn)):
        axes = shape, np.array(wraps), kind
        transform = partial(_transform, *axes)
        mixed, spectra = transform(probes, True), []
        for matrix in matrices:
            if matrix.nnz == size and (matrix.diagonal() == matrix[0, 0]).all() and matrix[0, 0]:
                spectra.append(matrix.diagonal())
                continue
            values, check = transform(matrix @ mixed, False).T
            if abs(check - values * probes[:, 1]).max() > 1e-11 * abs(values).max():
                break
            spectra.append(values)
        else:
            return Spectral(matrices, axes, np.array(spectra))
    return None


def likely_shapes(matrices: Sequence[Any]) -> list[tuple[int, ...]]:
    """Guess the shape of the lattice behind the matrices, from a central site's neighbours."""
    size = matrices[0].shape[0]
    site = (size + int(np.sqrt(size))) // 2 % size
    steps, of_next = (
        {
            abs(int(other) - at)
            for q in matrices
            for other in q.indices[q.indptr[at] : q.indptr[at + 1]]
        }
        for at in (site, site + 1)
    )
    if len(steps ^ of_next) > 4:  # An edge of the lattice would change only a few.
        return []
    strides = sorted(step for step in steps if 1 < step < size and size % step == 0)
    if len(strides) == 2 and strides[1] % strides[0] == 0:
        return [
            (size // strides[1], strides[1] // strides[0], strides[0]),
            (size // strides[0], strides[0]),
        ]
    return [(size // stride, stride) for stride in strides[:2]] or [(size,)]


def _transform(
    shape: tuple[int, ...], wraps: Any, kind: Any, columns: Floats, is_inverse: bool
) -> Floats:
    """The orthogonal transform of (sites, n) columns, or its inverse."""
    values = columns.T.reshape(-1, *shape)
    if not wraps.all():
        kind = fft.idctn if is_inverse and kind is fft.dctn else kind
        values = kind(values, axes=1 + np.flatnonzero(~wraps), norm="ortho")
    if wraps.any():  # Hartley's transform, which is real and its own inverse.
        waves = fft.fftn(values, axes=1 + np.flatnonzero(wraps), norm="ortho")
        values = waves.real - waves.imag
    return values.reshape(len(values), -1).T
