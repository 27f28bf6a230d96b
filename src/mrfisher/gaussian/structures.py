"""The precisions of autoregressions on a map. Each is a polynomial in ρ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mrfisher.gaussian.lanczos import extreme_eigenvalues


class Structure(NamedTuple):
    """Both functions take the matrix A of the edges' weights.

    Attributes:
        matrices: The coefficients of 1, ρ and so on.
        limits: Of ρ. They are not themselves valid, but for a lower one that `has_zero`.
    """

    title: str
    matrices: Callable[[Any], list[Any]]
    limits: Callable[[Any], tuple[float, float]]
    has_zero: bool = False


def _identity(links: Any) -> Any:
    return sparse.eye_array(links.shape[0], format="csr")


def _degrees(links: Any, power: float = 1) -> Any:
    """An island counts as having 1, which leaves it independent."""
    sums = links.sum(axis=1)
    return sparse.diags_array(np.where(sums > 0, sums, 1.0) ** power, format="csr")


def _plain_limits(links: Any) -> tuple[float, float]:
    least, greatest = extreme_eigenvalues(links, 1e-10)
    return 1 / least, 1 / greatest


def _standardized_limits(links: Any) -> tuple[float, float]:
    roots = _degrees(links, -0.5)
    return _plain_limits(roots @ links @ roots)[0], 1.0


def _leroux(links: Any) -> list[Any]:
    return [_identity(links), sparse.diags_array(links.sum(axis=1) - 1.0, format="csr") - links]


def _simultaneous(links: Any) -> list[Any]:
    shares = _degrees(links, -1) @ links
    return [_identity(links), -(shares + shares.T), sparse.csr_array(shares.T @ shares)]


STRUCTURES = {
    "proper": Structure(
        "a conditional autoregression", lambda a: [_identity(a), -a], _plain_limits
    ),
    "degree": Structure(
        "a conditional autoregression by degree", lambda a: [_degrees(a), -a], _standardized_limits
    ),
    "leroux": Structure("a Leroux field", _leroux, lambda _: (0.0, 1.0), has_zero=True),
    "sar": Structure("a simultaneous autoregression", _simultaneous, _standardized_limits),
}
INTRINSIC = {
    "intrinsic": "an intrinsic autoregression",
    "scaled": "a scaled intrinsic autoregression",
    "bym2": "a BYM2 field",
}
"""The structures that have no sparse precision, with their titles. They are latent fields."""
