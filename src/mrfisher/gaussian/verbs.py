"""What `bound`, `sample` and `fit` do for a Gaussian field."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.method import Method, Options
from mrfisher.estimators.model_data import ModelData, with_data
from mrfisher.estimators.result import Fit
from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.goodness_of_fit import checked
from mrfisher.gaussian.likelihood import Likelihood
from mrfisher.models.family import Draws
from mrfisher.models.links import Link
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_ROUNDING = 1e-11
_NUDGE = 1e-3
"""Of the probes' error in the precision, to see how the coefficients follow it."""


@compute_moments.register(GaussianField)
def _moments(field: GaussianField, theta: Floats, request: Request, run: Run) -> Moments:
    pencil, (_, phi, slopes) = (
        field.checked_pencil(theta, request.method, run.seed),
        field.parts(theta),
    )
    traces, size = pencil.traces(phi, request.rtol), field.covariates.shape[1]
    regression = (
        field.covariates.T @ (pencil.at(phi) @ field.covariates) if size else np.empty((0, 0))
    )
    information = block_diag(regression, slopes.T @ traces.second @ slopes / 2)
    deviations = np.pad(
        slopes.T @ traces.second_scatter @ slopes / 2, [(0, 0), (size, 0), (size, 0)]
    )
    mean, mean_error = (
        np.pad(own, (size, 0))
        for own in (
            -traces.first @ slopes / 2,
            np.linalg.norm(traces.first_scatter @ slopes, axis=0) / 2,
        )
    )
    scale = np.sqrt(np.diag(information))
    log_c = None if len(deviations) else (pencil.size * np.log(2 * np.pi) - traces.log_det) / 2
    error_limit = _ROUNDING * np.outer(scale, scale) * (information != 0)
    return Moments(
        pencil.name,
        mean,
        mean_error + _ROUNDING * abs(mean),
        information,
        deviations,
        error_limit,
        log_c,
    )


@draw_data.register(GaussianField)
def _draw(field: GaussianField, theta: Floats, size: int, method: str, run: Run) -> Draws:
    require_memory(64.0 * size * np.prod(field.graph.shape), f"Holding {size:,} such fields")
    pencil, (mean, phi, slopes) = (
        field.checked_pencil(theta, "auto", run.seed),
        field.parts(theta),
    )
    noise = pencil.color(
        phi, np.random.default_rng(run.new_seed()).normal(size=(size, pencil.size)).T
    )

    def scores() -> Floats:
        squares = np.array([(noise * (matrix @ noise)).sum(axis=0) for matrix in pencil.matrices])
        return np.hstack([(pencil.at(phi) @ noise).T @ field.covariates, -squares.T @ slopes / 2])

    return Draws(field.graph.in_shape(mean + noise.T, np.nan), scores)


def _fit(field: GaussianField, data: Any, options: Options, run: Run) -> Fit:
    if options.coding is not None:
        raise ValueError("coding is for labels, not for a Gaussian field.")
    values, engine = field.observed(data), options.engine
    pencil = field.pencils.by(engine, run.seed, len(values))
    likelihood = Likelihood(pencil, values, field.covariates, engine, run.seed)
    if likelihood.seen < len(field.names) or likelihood.spread <= 1e-13 * np.nanmax(abs(values)):
        raise NoEstimateError("No estimate exists: the data are too few, or have no variance left.")
    likelihood.budget = run.budget
    own, profile = field.maximum(likelihood, options.reml)
    likelihood.budget = None  # Intervals may be asked for at any later time.
    phi, slopes = field.precision_weights(own)
    fitted = likelihood.regression(phi)
    value, _, information, scatter = likelihood.slopes(phi, fitted, is_rough=True)
    blocks = [_inverse(fitted.information), _inverse(slopes.T @ information @ slopes)]
    covariance, shifts = block_diag(*blocks), np.linalg.qr(scatter @ slopes @ blocks[1], "r")
    nudged = [likelihood.regression(phi + _NUDGE * slopes @ shift) for shift in shifts]
    moves = [(each.coefficients - fitted.coefficients) / _NUDGE for each in nudged]
    noise = np.linalg.norm(
        np.hstack([np.reshape(moves, (len(shifts), len(blocks[0]))), shifts]), axis=0
    )
    theta = np.append(fitted.coefficients, own)
    result = Fit.of(
        field,
        "reml" if options.reml else "mle",
        likelihood.pencil.name,
        theta,
        covariance,
        noise,
        len(values),
        run.seed,
        _exact_likelihood=None if len(scatter) or options.reml else value,
        notes=field.notes_on(own),
        missing=int(np.isnan(values).sum()),
        _profile=partial(
            profile.limit, np.sqrt(1 + noise**2 / np.diag(covariance)), theta, covariance
        ),
    )
    if not options.check:
        return result
    parts = partial(_left_out, field, values), partial(_site_scores, field, values, theta)
    return checked(result, field, values, *parts)


def _left_out(field: GaussianField, values: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """Beside a gap it is unknown."""
    mean, phi, _ = field.parts(theta)
    terms = list(zip(phi, field.pencils.matrices, strict=True))
    pulls = np.transpose(sum(weight * (matrix @ (values - mean).T) for weight, matrix in terms))
    diagonal = sum(weight * matrix.diagonal() for weight, matrix in terms)
    return np.nan_to_num(pulls) / diagonal, diagonal * ~np.isnan(pulls)


def _site_scores(field: GaussianField, values: Floats, theta: Floats) -> Floats:
    mean, phi, slopes = field.parts(theta)
    misses, matrices = np.nan_to_num(values - mean), field.pencils.matrices
    pulled = np.tensordot(phi, [matrix @ field.covariates for matrix in matrices], 1)
    squares = np.tensordot(slopes.T, [(matrix @ misses.T).T for matrix in matrices], 1)
    return np.concatenate([pulled.T[:, None] * misses, -squares * misses / 2])


methods_of.register(GaussianField, lambda field: {"mle": Method(_fit, ("engine", "reml"))})


class GaussianData(ModelData):
    model: GaussianField

    def log_likelihood(self, theta: Floats, engine: str, error: float, run: Run) -> Floats:
        """It is asked for only after a fit by probes, and one factorisation is then affordable."""
        mean, phi, _ = self.model.parts(theta)
        pencil, residuals = self.model.pencils.by("exact"), self.values[..., 0] - mean
        centered = Likelihood(pencil, residuals, self.model.covariates[:, :0], "exact", run.seed)
        squares = float(phi @ centered.regression(phi).squares)
        return np.array([centered.value(centered.log_det(phi), squares), 0])


@with_data.register(GaussianField)
def _with_data(field: GaussianField, data: Any, coding: Any) -> list[tuple[ModelData, Link]]:
    own = GaussianData(field, field.observed(data)[..., None].copy(), ())
    return [(own, Link.whole(len(field.names)))]


def _inverse(information: Floats) -> Floats:
    scale = np.sqrt(abs(np.diag(information)))
    units = np.outer(scale, scale)
    if len(scale) and not (scale.all() and np.linalg.eigvalsh(information / units)[0] > 1e-13):
        raise NoEstimateError("No estimate exists: the likelihood is flat in some direction.")
    return np.linalg.inv(information / units) / units
