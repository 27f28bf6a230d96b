"""A precision matrix Q(φ) = Σ φᵢ·qᵢ, and what Gaussian fields need of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats

_MOST_LANCZOS_STEPS = 20_000


class NotPositive(Exception):
    """Q(φ) is not positive definite."""


class Traces(NamedTuple):
    """log det Q; its gradient tr(Q⁻¹qᵢ); and minus its Hessian, tr(Q⁻¹qᵢQ⁻¹qⱼ).

    Attributes:
        first_scatter, second_scatter: Their Monte Carlo errors, as independent perturbations like
            those of `Moments`. They are empty if the traces are exact.
    """

    log_det: float
    first: Floats
    second: Floats
    first_scatter: Floats
    second_scatter: Floats

    @classmethod
    def exact(cls, log_det: float, first: Floats, second: Floats) -> Traces:
        return cls(log_det, first, second, np.empty((0, len(first))), np.empty((0, *second.shape)))


class Pencil(ABC):
    """Linear algebra on Q(φ). A method that needs Q(φ) positive definite raises NotPositive."""

    name: str

    def __init__(self, matrices: Sequence[Any]) -> None:
        self.matrices, self.size = matrices, matrices[0].shape[0]

    def at(self, phi: Any) -> Any:
        terms = [weight * matrix for weight, matrix in zip(phi, self.matrices, strict=True)]
        return sum(terms[1:], terms[0])

    @abstractmethod
    def log_det(self, phi: Floats) -> float: ...

    @abstractmethod
    def traces(self, phi: Floats, rtol: float = 0.01) -> Traces: ...

    @abstractmethod
    def solve(self, phi: Floats, columns: Floats) -> Floats:
        """Q⁻¹ times (sites, n) columns."""

    @abstractmethod
    def color(self, phi: Floats, noise: Floats) -> Floats:
        """Turn (sites, n) standard normal columns into ones with covariance Q⁻¹."""

    @abstractmethod
    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        """The diagonal of Q⁻¹, and its error."""

    def extremes(self, phi: Floats) -> tuple[float, float]:
        """The least and the greatest eigenvalue of Q(φ), which need not be positive definite."""
        return extreme_eigenvalues(self.at(phi).dot, self.size, 1e-10)

    def is_positive(self, phi: Floats) -> bool:
        try:
            self.log_det(phi)
        except NotPositive:
            return False
        return True


def extreme_eigenvalues(
    apply: Callable[[Floats], Floats], size: int, rtol: float
) -> tuple[float, float]:
    """The least and greatest eigenvalue of a symmetric operator, by the method of Lanczos (1950).

    The extreme eigenvalues converge without reorthogonalisation, so none is done.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    vector, earlier = np.random.default_rng(0).normal(size=size), np.zeros(size)
    vector /= np.linalg.norm(vector)
    diagonal, beside, ends = [], [0.0], np.zeros(2)
    for step in range(_MOST_LANCZOS_STEPS):
        image = apply(vector) - beside[-1] * earlier
        diagonal.append(image @ vector)
        image -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(image)))
        is_spent = beside[-1] <= 1e-12 * (abs(diagonal[-1]) + beside[-2])
        if is_spent or step % 32 == 31:
            before = ends
            ends = np.concatenate(
                [eigvalsh_tridiagonal(diagonal, beside[1:-1], "i", (i, i)) for i in (0, step)]
            )
            if is_spent or abs(ends - before).max() <= rtol * abs(ends).max():
                break
        vector, earlier = image / beside[-1], vector
    return float(ends[0]), float(ends[1])
