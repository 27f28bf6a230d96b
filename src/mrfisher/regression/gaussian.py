"""Kriging with its intervals, and leave-one-out residuals, for a Gaussian field."""

from typing import Any

import numpy as np

from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.likelihood import Pattern
from mrfisher.regression.prediction import Columns, Estimate, predicted, residuals
from mrfisher.runtime.arrays import Array, Floats

_NUDGE = 1e-4
"""In standard errors. A whole one could leave the range in which the precision is valid."""
_VALUES_AT_ONCE = 2**22


@predicted.register(GaussianField)
def _kriging(
    field: GaussianField, estimate: Estimate, data: Array | None, **options: Any
) -> Columns:
    """The limits allow for a new value's own variance, and for the error in its mean."""
    values = None if data is None else field.graph.on_sites(data)
    if values is not None and np.isnan(values).all():
        values = None

    def mean_at(theta: Floats) -> Floats:
        return field.parts(theta)[0] if values is None else _completed(field, theta, values)[0]

    mean = mean_at(estimate.theta)
    columns: Columns = {("mean", None): mean}
    if data is None and estimate.covariance is None:
        return columns
    if values is None:
        pencil = field.checked_pencil(estimate.theta, "auto", 0)
        variance, error = pencil.variances(field.parts(estimate.theta)[1])
    else:
        found = field.conditional(values, estimate.theta)
        variance, error = map(field.graph.on_sites, (found.variance, found.variance_error))
    columns |= {("variance", None): variance, ("variance_error", None): error}
    if estimate.covariance is None:
        return columns
    moves = [mean_at(estimate.theta + _NUDGE * step) - mean for step in estimate.steps]
    stderr = np.linalg.norm(moves, axis=0) / _NUDGE
    reach = estimate.z * np.sqrt(variance + stderr**2)
    return columns | {
        ("stderr", None): stderr,
        ("lower", None): mean - reach,
        ("upper", None): mean + reach,
    }


@residuals.register(GaussianField)
def _left_out(field: GaussianField, estimate: Estimate, data: Array, seed: Any) -> Columns:
    """From the precision of the seen sites, which is a Schur complement if some are unseen."""
    values, (mean, phi, _) = field.graph.on_sites(data), field.parts(estimate.theta)
    filled, pattern = _completed(field, estimate.theta, values)
    precision = field.precision(estimate.theta)
    diagonal = precision.diagonal()
    if pattern.pencil:
        across = precision[pattern.unseen].tocsc()
        beside = np.flatnonzero((np.diff(across.indptr) > 0) & ~np.isnan(values))
        each = _VALUES_AT_ONCE // len(pattern.unseen) + 1
        for some in np.split(beside, range(each, len(beside), each)) if len(beside) else ():
            block = across[:, some].toarray()
            diagonal[some] -= (block * pattern.pencil.solve(phi, block)).sum(axis=0)
    misses = np.where(np.isnan(values), np.nan, precision @ (filled - mean) / diagonal)
    return {("fitted", None): values - misses, ("residual", None): misses * np.sqrt(diagonal)}


def _completed(field: GaussianField, theta: Floats, values: Floats) -> tuple[Floats, Pattern]:
    """With each unseen site at its conditional mean."""
    pencil, (mean, phi, _) = field.checked_pencil(theta, "auto", 0), field.parts(theta)
    pattern = Pattern.of((values - mean).reshape(-1, 1), pencil, "auto", 0)
    filled = mean + pattern.completed(pencil, phi, pattern.values)[:, 0]
    return np.where(np.isnan(values), filled, values), pattern
