"""Errors from the scatter of independent parts, and the one rule for testing against them."""

import math
from statistics import NormalDist

import numpy as np

from mrfisher.runtime.arrays import Floats

FALSE_ALARM = 1e-4
"""The chance that a test of mixing fails sound chains. That only costs time."""


def student_quantile(tail: float, freedom: float) -> float:
    """The t that is exceeded with this chance. It spares every sampled run the import of SciPy.

    It inverts the normal approximation of Wallace (1959), which is good to 2% from 5 degrees of
    freedom up.
    """
    z = -NormalDist().inv_cdf(tail) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(z * z / freedom))


def widening(freedom: float) -> float:
    """What makes ±1.96 errors Student's 95% interval, for these degrees of freedom."""
    return 1 + 1.21 / freedom + 1.6 / freedom**2


def deviations_of(residuals: Floats, freedom: int | None = None) -> Floats:
    """Perturbations whose squares add up to the squared error of a total of independent parts.

    Args:
        residuals: Along the first axis, each part less its share of the total.
        freedom: By default, one less than the parts.
    """
    freedom = len(residuals) - 1 if freedom is None else freedom
    return residuals * (widening(freedom) * math.sqrt(len(residuals) / freedom))


def standard_error(values: Floats) -> Floats:
    """Of the mean along the first axis."""
    return np.linalg.norm(deviations_of((values - values.mean(axis=0)) / len(values)), axis=0)


def significance(differences: Floats, tests: int | None = None) -> Floats:
    """Above 1 where independent differences, along the first axis, plainly do not have mean 0.

    It is |t| over its Bonferroni limit for so many `tests`; by default, one for each column.
    """
    count = len(differences)
    error = differences.std(axis=0, ddof=1) / math.sqrt(count)
    limit = t_limit(tests or differences[0].size, count - 1)
    return ratio(abs(differences.mean(axis=0)), error) / limit


def t_limit(tests: int, freedom: float) -> float:
    return student_quantile(FALSE_ALARM / (2 * tests), freedom)


def ratio(above: Floats, below: Floats) -> Floats:
    """above / below, with 0 / 0 = 0 and otherwise x / 0 = ∞."""
    return np.divide(above, below, out=np.where(above == 0, 0.0, np.inf), where=below > 0)
