"""The Ising rectangle with free edges, as free fermions (Schultz, Mattis and Lieb, 1964).

The transfer matrix from row to row is a product of independent modes with energies γ, and the
free edge is a Gaussian state. By Wick's theorem the sum over labellings is then one determinant,
det(cosh(rows · γ / 2) + sinh(rows · γ / 2) · O), where O is the overlap of each mode's two halves.
"""

import math
from functools import partial

import numpy as np

from mrfisher.exact.differences import Stencil
from mrfisher.exact.offer import FULL_PRECISION, POLISHING_SECONDS, Offer
from mrfisher.exact.rectangle import Rectangle
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_REACH = 4
_MOST_TRIES = 4


def offer_free(rectangle: Rectangle, theta: Floats, rtol: float) -> Offer:
    width, sites = min(rectangle.shape), rectangle.sites
    require_memory(200.0 * width**2, "It")
    first = Stencil.first_guess(theta, np.full(len(theta), math.sqrt(sites)), _REACH)
    seconds = len(first.points) * (2e-4 + 1e-7 * width**2 + 1.5e-10 * width**3)

    def compute(run: Run, allowed: float) -> Moments:
        stencil: Stencil | None = first
        tries: list[Moments] = []
        while stencil and len(tries) < min(max(allowed / seconds, 1), _MOST_TRIES):
            couplings = [rectangle.couplings[:2] @ point for point in stencil.points]
            found = run.map(partial(_log_c, rectangle.shape), couplings, "Closed form")
            values, largest_terms = np.transpose(found)
            noise = 2 * 2.0**-52 * largest_terms.max()
            tries.append(
                Moments.computed("closed-form", **vars(stencil.derivatives(values, noise)))
            )
            wanted = rtol if seconds > POLISHING_SECONDS else min(rtol, FULL_PRECISION)
            if tries[-1].relative_error <= wanted:
                break
            stencil = stencil.retuned(values, noise)
        return min(tries, key=lambda moments: moments.relative_error)

    return Offer(seconds, compute)


def _log_c(shape: tuple[int, ...], couplings: Floats) -> tuple[float, float]:
    """log C, and the size of its largest terms, which sets the rounding error."""
    order = np.argsort(shape, kind="stable")
    (width, rows), (within, between) = np.take(shape, order).tolist(), couplings[order]
    # Flipping alternate rows or columns turns a repelling coupling into an attracting one.
    gauge = min(within, 0) * rows * (width - 1) + min(between, 0) * (rows - 1) * width
    within, between = abs(within), abs(between)
    if max(within, between) > 200:
        return math.nan, math.nan
    if between < 1e-9:  # The modes' energies diverge, but the rows are then independent chains.
        chains = rows * (math.log(2) + (width - 1) * np.logaddexp(0, within))
        return gauge + chains + between * (rows - 1) * width / 2, chains

    # The dual coupling of `between` is `dual`; both it and `within` are 2K in Onsager's terms.
    dual = 2 * math.atanh(math.exp(-between)) if between > 1 else -math.log(math.tanh(between / 2))
    # Mirrored, the matrix is symmetric, so its eigenvectors give both sets of singular vectors.
    signed, left = np.linalg.eigh(_mode_matrix(width, within, dual)[:, ::-1])
    gamma, right = np.arcsinh(abs(signed)), left[::-1] * np.copysign(1, signed)
    decay = np.exp(-rows * gamma)
    overlap = (1 - decay)[:, None] * (left.T @ right)
    overlap[np.diag_indices(width)] += 1 + decay

    edge = within * rows * (width - 1) / 2 + width * math.log(2)
    steps = (rows - 1) * width * (math.log1p(math.exp(between)) - dual / 2) - width * dual / 2
    log_c = gauge + edge + steps + rows * gamma.sum() / 2 + np.linalg.slogdet(overlap / 2)[1]
    # Every eigenvalue has the absolute error of the largest, which at strong coupling is huge.
    eigenvalue_error = abs(signed).max() * (1 / np.cosh(gamma)).sum()
    return float(log_c), rows * (width * (1 + within + between + dual) + eigenvalue_error)


def _mode_matrix(width: int, within: float, dual: float) -> Floats:
    """The tridiagonal block of the one-fermion transfer matrix whose singular values are sinh γ."""
    stretch = np.full(width + 1, math.cosh(within))
    stretch[[0, -1]] = 1
    cosh, sinh = math.cosh(dual / 2), math.sinh(dual / 2)
    matrix = np.diag(cosh * sinh * (stretch[:-1] + stretch[1:]))
    inner = np.arange(width - 1)
    matrix[inner + 1, inner] = -math.sinh(within) * cosh**2
    matrix[inner, inner + 1] = -math.sinh(within) * sinh**2
    return matrix
