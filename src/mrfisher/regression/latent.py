"""Each area's risk with its interval, and leave-one-out residuals, for a latent Gaussian field."""

from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from mrfisher.gaussian.latent.approximation import Approximation
from mrfisher.gaussian.latent.family import LatentField
from mrfisher.gaussian.latent.likelihood import Likelihood
from mrfisher.gaussian.latent.propagation import tilted_laws
from mrfisher.gaussian.latent.responses import Counts
from mrfisher.regression.prediction import Columns, Estimate, predicted, residuals
from mrfisher.runtime.arrays import Array, Floats

_NODES, _FEW_NODES = 160, 24
_STUDENT = 2.5
"""With f degrees of freedom a variance has the squared error 2 / f, and t² gains 2.5 / f."""
_LEAST_LOG_RISK = -3.0


@predicted.register(LatentField)
def _predicted(
    field: LatentField, estimate: Estimate, data: Array | None, threshold: Any = None, **_: Any
) -> Columns:
    likelihood, fitted = _given(field, estimate, data)
    error = np.zeros(field.graph.size)
    if estimate.covariance is not None:
        steps = estimate.steps * field.deviation_slopes(estimate.theta)
        error = np.linalg.norm(fitted.mean_slopes(field.response.has_noise)[0] @ steps.T, axis=1)
        if likelihood.counts:
            # The variance is an estimate too. This widens the limits about as Student's t would,
            # and leaves them open where the fitted variance is 0.
            own = steps.T[field.covariates.shape[1] :]
            doubt, variance = (
                np.linalg.norm(fitted.variance_slopes()[0] @ own, axis=1),
                fitted.variances[0],
            )
            error = np.hypot(error, np.sqrt(np.hypot(variance, _STUDENT**0.5 * doubt) - variance))
    if likelihood.counts:
        return _risks(fitted, likelihood.counts, error, estimate.z, threshold)
    mean, variance = fitted.mean[0], fitted.variances[0]
    if field.response.has_noise:
        mean, variance = (
            mean - fitted.prior.independent * fitted.own.residual[0, :, 0],
            fitted.spatial_variances[0],
        )
    else:
        is_seen = ~np.isnan(likelihood.values[0])
        mean = np.where(is_seen, likelihood.values[0], mean)
        variance, error = variance * ~is_seen, error * ~is_seen
    columns: Columns = {("mean", None): mean, ("variance", None): variance}
    if estimate.covariance is None:
        return columns
    reach = estimate.z * np.sqrt(variance + error**2)
    return columns | {
        ("stderr", None): error,
        ("lower", None): mean - reach,
        ("upper", None): mean + reach,
    }


def _given(
    field: LatentField, estimate: Estimate, data: Array | None
) -> tuple[Likelihood, Approximation]:
    is_blank = data is None or np.isnan(data).all()
    values = np.full((1, field.graph.size), np.nan) if is_blank else field.observed(data)
    if len(values) > 1:
        raise ValueError("This takes one observation, not a stack of them.")
    likelihood = Likelihood(field, values)
    return likelihood, likelihood.fitted(estimate.theta)[0]


def _risks(
    fitted: Approximation, counts: Counts, error: Floats, z: float, threshold: Any
) -> Columns:
    """From each site's tilted law, which the `error` in its mean stretches about that mean."""
    law, found = counts.law, np.empty((5, len(error)))
    # If the exposure is a population, the risk is a rate, which never comes near 1.
    if threshold is None and not law.has_trials and fitted.prior.mean.mean() > _LEAST_LOG_RISK:
        threshold = 1.0
    if threshold is not None and not 0 < threshold < (1 if law.has_trials else np.inf):
        raise ValueError(f"threshold must be a possible {law.rate_name}, not {threshold}.")
    offsets, cut = counts.offsets[0], law.link(np.array(threshold or 0.5))
    for own in tilted_laws(fitted, counts, _NODES):
        center = own.steps @ own.chances
        spread = (own.steps**2 @ own.chances - center**2) * own.deviations**2
        stretch = own.deviations * np.sqrt(1 + error[own.where] ** 2 / spread)
        middle = own.means + center * own.deviations + offsets[own.where]
        rates = law.cumulants(middle + (own.steps[:, None] - center) * own.deviations)[1]
        # Normal scores of the cumulative chances are nearly linear, so they interpolate well.
        edges = np.broadcast_to(
            (own.steps[1:] + own.steps[:-1])[:, None] / 2, own.chances[1:].shape
        )
        scores = special.ndtri(own.chances.cumsum(axis=0)[:-1].clip(1e-15, 1 - 1e-15))
        steps = np.array([_interpolated(level, scores, edges) for level in (0, -z, z)])
        found[0, own.where] = (own.chances * rates).sum(axis=0)
        found[1:4, own.where] = law.cumulants(middle + (steps - center) * stretch)[1]
        below = _interpolated((cut - middle) / stretch + center, edges, scores)
        found[4, own.where] = special.ndtr(-below)
    names = [law.rate_name, "median", "lower", "upper", "exceedance"]
    is_wanted = [True, True, z > 0, z > 0, threshold is not None]
    return {
        (name, None): own for name, own, kept in zip(names, found, is_wanted, strict=True) if kept
    }


def _interpolated(at: Any, rising: Floats, values: Floats) -> Floats:
    """Linearly, down each column."""
    after, columns = (rising < at).sum(axis=0).clip(1, len(rising) - 1), np.arange(rising.shape[1])
    low, high = rising[after - 1, columns], rising[after, columns]
    share = np.clip((at - low) / np.maximum(high - low, 1e-300), 0, 1)
    return values[after - 1, columns] * (1 - share) + values[after, columns] * share


@residuals.register(LatentField)
def _left_out(field: LatentField, estimate: Estimate, data: Array, seed: Any) -> Columns:
    likelihood, fitted = _given(field, estimate, data)
    values, counts = likelihood.values[0], likelihood.counts
    if counts is None:
        misses, precisions = (own[0] for own in fitted.left_out())
        means, variances = values - misses, 1 / np.where(precisions > 0, precisions, np.nan)
    else:
        spread = fitted.variances / (1 - fitted.data.weights * fitted.variances)
        nodes, weights = hermite_e.hermegauss(_FEW_NODES)
        eta = fitted.mean - spread * fitted.own.residual[..., 0] + np.sqrt(spread) * nodes[:, None]
        rates, weights = counts.terms(eta)[2], weights / weights.sum()
        means = weights @ (counts.sizes * rates)
        variances = weights @ (counts.curvature(rates) + (counts.sizes * rates - means) ** 2)
    means = np.where(np.isnan(values), np.nan, means)
    scaled = (values - means) / np.sqrt(np.where(variances > 0, variances, np.nan))
    return {("fitted", None): means, ("residual", None): scaled}
