"""What `bound`, `sample`, `fit` and `predict` do for a Gaussian field."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.method import Method, Options
from mrfisher.estimators.regression import predicted
from mrfisher.estimators.result import Fit
from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.likelihood import Likelihood
from mrfisher.models.family import Draws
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


@predicted.register(GaussianField)
def _predict(
    field: GaussianField, theta: ArrayLike, data: Any, **options: Any
) -> dict[str, Floats]:
    if data is None:
        return {"mean": field.parts(field.checked_theta(theta))[0]}
    found = vars(field.conditional(data, theta))
    return {name: field.graph.on_sites(values) for name, values in found.items()}


def _fit(field: GaussianField, data: Any, options: Options, run: Run) -> Fit:
    if options.coding is not None:
        raise ValueError("coding is for labels, not for a Gaussian field.")
    values, engine = field.observed(data), options.engine
    pencil = field.pencils.by(engine, run.seed, len(values))
    likelihood = Likelihood(pencil, values, field.covariates, engine, run.seed)
    if likelihood.seen < len(field.names) or likelihood.spread <= 1e-13 * np.nanmax(abs(values)):
        raise NoEstimateError("No estimate exists: the data are too few, or have no variance left.")
    likelihood.budget = run.budget
    own, profile = field.maximum(likelihood)
    likelihood.budget = None  # Intervals may be asked for at any later time.
    phi, slopes = field.precision_weights(own)
    fitted = likelihood.regression(phi)
    value, _, information, scatter = likelihood.slopes(phi, fitted)
    blocks = [_inverse(fitted.information), _inverse(slopes.T @ information @ slopes)]
    covariance, shifts = block_diag(*blocks), np.linalg.qr(scatter @ slopes @ blocks[1], "r")
    nudged = [likelihood.regression(phi + _NUDGE * slopes @ shift) for shift in shifts]
    moves = [(each.coefficients - fitted.coefficients) / _NUDGE for each in nudged]
    noise = np.linalg.norm(
        np.hstack([np.reshape(moves, (len(shifts), len(blocks[0]))), shifts]), axis=0
    )
    theta = np.append(fitted.coefficients, own)
    return Fit.of(
        field,
        "mle",
        likelihood.pencil.name,
        theta,
        covariance,
        noise,
        len(values),
        run.seed,
        log_likelihood=None if len(scatter) else value,
        missing=int(np.isnan(values).sum()),
        _profile=partial(
            _profile_limits,
            profile,
            np.sqrt(1 + noise**2 / np.diag(covariance)),
            theta,
            covariance,
        ),
    )


methods_of.register(GaussianField, lambda field: {"mle": Method(_fit, ("engine",))})


def _profile_limits(
    profile: Any, widening: Floats, theta: Floats, covariance: Floats, normal: Floats, level: float
) -> Floats:
    return profile(widening, theta, covariance, level)


def _inverse(information: Floats) -> Floats:
    scale = np.sqrt(abs(np.diag(information)))
    units = np.outer(scale, scale)
    if len(scale) and not (scale.all() and np.linalg.eigvalsh(information / units)[0] > 1e-13):
        raise NoEstimateError("No estimate exists: the likelihood is flat in some direction.")
    return np.linalg.inv(information / units) / units
