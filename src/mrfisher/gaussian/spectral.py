"""Precision matrices that a fast transform makes diagonal, as on regular lattices."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from mrfisher.gaussian.pencil import NotPositive, Pencil, Traces
from mrfisher.runtime.arrays import Floats

type Transform = Callable[[Floats, bool], Floats]
"""An orthogonal transform of (sites, n) columns, or its inverse if the flag is True."""


class Spectral(Pencil):
    name = "spectral"

    def __init__(self, matrices: Sequence[Any], transform: Transform, spectra: Floats) -> None:
        super().__init__(matrices)
        self._transform, self._spectra = transform, spectra

    def log_det(self, phi: Floats) -> float:
        return float(np.log(self._eigenvalues(phi)).sum())

    def traces(self, phi: Floats, rtol: float = 0.01) -> Traces:
        ratios = self._spectra / self._eigenvalues(phi)
        return Traces.exact(self.log_det(phi), ratios.sum(axis=1), ratios @ ratios.T)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        return self._transform(
            self._transform(columns, False) / self._eigenvalues(phi)[:, None], True
        )

    def color(self, phi: Floats, noise: Floats) -> Floats:
        return self._transform(noise / np.sqrt(self._eigenvalues(phi))[:, None], True)

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        raise ValueError("Conditional variances need some sites to have been seen.")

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
        transform = partial(_transform, shape, np.array(wraps), kind)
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
            return Spectral(matrices, transform, np.array(spectra))
    return None


def likely_shapes(matrices: Sequence[Any]) -> list[tuple[int, ...]]:
    """Guess the shape of the lattice behind the matrices, from a central site's neighbours."""
    size = matrices[0].shape[0]
    site = (size + int(np.sqrt(size))) // 2 % size
    steps = {abs(int(other) - site) for matrix in matrices for other in matrix[[site]].indices}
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
    values = columns.T.reshape(-1, *shape)
    if not wraps.all():
        kind = fft.idctn if is_inverse and kind is fft.dctn else kind
        values = kind(values, axes=1 + np.flatnonzero(~wraps), norm="ortho")
    if wraps.any():  # Hartley's transform, which is real and its own inverse.
        waves = fft.fftn(values, axes=1 + np.flatnonzero(wraps), norm="ortho")
        values = waves.real - waves.imag
    return values.reshape(len(values), -1).T
