"""The extreme eigenvalues of a sparse symmetric matrix, by the method of Lanczos (1950)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import kernel
from mrfisher.runtime.vectors import scalars

_MOST_STEPS, _LEAST_STEPS = 20_000, 16


def extreme_eigenvalues(matrix: Any, rtol: float) -> tuple[float, float]:
    """The least and the greatest. These converge without reorthogonalisation, so none is done."""
    matrix = sparse.csr_array(matrix, dtype=float)
    rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    basis = np.zeros((2, matrix.shape[0]))
    basis[0] = np.random.default_rng(0).normal(size=matrix.shape[0])
    basis[0] /= np.linalg.norm(basis[0])
    diagonal, beside, ends, done = np.zeros(_MOST_STEPS), np.zeros(_MOST_STEPS + 1), np.zeros(2), 0
    while done < _MOST_STEPS:
        wanted = min(done + max(_LEAST_STEPS, done // 8), _MOST_STEPS)
        before, done = ends, _advance(*rows, basis, diagonal, beside, done, wanted)
        bands = diagonal[:done], beside[1 : max(done, 2)]
        ends = np.array([lapack.dstebz(*bands, 2, 0, 0, i, i, 0, "E")[1][0] for i in (1, done)])
        if not beside[done] or abs(ends - before).max() <= rtol * abs(ends).max():
            break
    return float(ends[0]), float(ends[1])


@kernel
def _advance(
    start: Integers,
    columns: Integers,
    values: Floats,
    basis: Floats,
    diagonal: Floats,
    beside: Floats,
    done: int,
    wanted: int,
) -> int:
    """Returns the steps made. If the basis is complete, the last entry `beside` stays 0."""
    size, column, value = basis.shape[1], scalars(columns), scalars(values)
    for step in range(done, wanted):
        vector, image = scalars(basis) + step % 2 * size, scalars(basis) + (1 - step % 2) * size
        along = square = 0.0
        for row in range(size):
            total = -beside[step] * image[row]
            for at in range(start[row], start[row + 1]):
                total += value[at] * vector[column[at]]
            image[row], along = total, along + total * vector[row]
        for row in range(size):
            image[row] -= along * vector[row]
            square += image[row] ** 2
        diagonal[step], length = along, np.sqrt(square)
        if length <= 1e-12 * (abs(along) + beside[step]):
            return step + 1
        beside[step + 1] = length
        for row in range(size):
            image[row] *= 1 / length
    return wanted
