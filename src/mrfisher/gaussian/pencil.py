"""A precision matrix Q(φ) = Σ φᵢ·qᵢ, and what Gaussian fields need of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrfisher.gaussian.lanczos import extreme_eigenvalues
from mrfisher.runtime.arrays import Floats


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
        terms = [own for weight, own in zip(phi, terms, strict=True) if weight] or terms
        return sum(terms[1:], terms[0])

    @abstractmethod
    def log_det(self, phi: Floats) -> float: ...

    @abstractmethod
    def traces(self, phi: Floats, rtol: float = 0.01, is_rough: bool = False) -> Traces:
        """`rtol` is for random estimates. If it `is_rough`, six digits of an exact one will do."""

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
        return extreme_eigenvalues(self.at(phi), 1e-10)

    def is_positive(self, phi: Floats) -> bool:
        try:
            self.log_det(phi)
        except NotPositive:
            return False
        return True
