"""The maximum of a latent field's true likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.estimators.method import Options
from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize
from mrfisher.estimators.result import Fit
from mrfisher.exact.choice import is_exact
from mrfisher.gaussian.goodness_of_fit import checked
from mrfisher.gaussian.latent.approximation import Approximation
from mrfisher.gaussian.latent.correction import WARM_UP, ScoreCorrection, controlled
from mrfisher.gaussian.latent.family import LatentField
from mrfisher.gaussian.latent.hamiltonian import Chains
from mrfisher.gaussian.latent.likelihood import Coordinates, Likelihood, Value
from mrfisher.gaussian.latent.propagation import first_guess
from mrfisher.gaussian.latent.responses import Counts
from mrfisher.gaussian.latent.search import (
    Profile,
    climb,
    inverse_among,
    newton_step,
    observed_information,
)
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.identifiability import require_full_rank
from mrfisher.models.scatter import deviations_of, ratio
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.errors import NoEstimateError, OutOfReachError
from mrfisher.runtime.execution import Run

_TOLERANCE, _WANTED_NOISE = 0.02, 0.02
"""In standard errors: the last step that is evaluated, and the Monte Carlo error."""
_SHORT_STEP, _MOST_CORRECTIONS = 0.3, 4
_TRUSTED = 0.5
"""A correction holds only nearby: about so far in the coordinates of the covariance."""
_LEAST_MOVES, _WORTH_CONTROLS, _LONG, _MOST_MOVES = 3, 4, 12, 4000
_LARGEST_VARIANCE = 400
"""Of η. Counts from such a field are all but certain, given the field."""
_NEAR_LIMIT, _NO_NOISE = 8.5, 1e-4
_UNBOUNDED = "The likelihood grows without limit as the noise vanishes, so this is the REML fit."


def fit_latent(field: LatentField, data: Any, options: Options, run: Run) -> Fit:
    values, law = field.observed(data), field.response.law
    if options.coding is not None or (law and options.reml):
        raise ValueError("coding is for labels, and reml for normal responses.")
    if law and is_exact(options.engine):
        raise OutOfReachError('The likelihood of counts over a field needs sampling: use "auto".')
    likelihood = Likelihood(field, values, options.reml)
    point, every = _first_peak(likelihood, run), np.ones(len(field.names), bool)
    own, noise = likelihood.coordinates, np.zeros((1, len(every)))
    if likelihood.is_unbounded and not options.reml:
        prior = field.prior(own.theta(point.place))
        if prior.independent < _NO_NOISE * prior.spatial:
            found = fit_latent(field, data, replace(options, reml=True), run)
            return replace(found, notes=(*found.notes, _UNBOUNDED))
    for _ in range(_MOST_CORRECTIONS):
        point, information = _with_information(likelihood, point)
        if _needs_sampling(likelihood, point):
            covariance = _covariance(likelihood, point, information)
            tilt, noise = _correction(likelihood, point, covariance, run)
            point = point._replace(gradient=point.gradient + tilt - likelihood.tilt)
            likelihood.tilt = tilt
        step = newton_step(likelihood, point, information, every)[0]
        place = point.place + step
        is_inside = (own.lower <= place).all() and (place <= own.upper).all()
        is_short = step @ point.gradient < _SHORT_STEP**2 and abs(step[own.size :]).max() < 0.2
        if is_inside and is_short:
            point = point._replace(place=place, gradient=point.gradient - information @ step)
            break
        start = likelihood.at(point.place, point.data, _TOLERANCE)
        point = climb(likelihood, start, every, _TOLERANCE / 4, run.budget, _TRUSTED)
    result = _result(likelihood, point, information, noise, options, run)
    if law or not options.check:
        return result

    def at(theta: Floats) -> Approximation:
        return Approximation(field.prior(theta), point.data)

    def site_scores() -> Floats:
        return at(result.theta).site_scores() * field.deviation_slopes(result.theta)[:, None, None]

    return checked(result, field, values, lambda theta: at(theta).left_out(), site_scores)


def _first_peak(likelihood: Likelihood, run: Run) -> Value:
    """Before any correction by simulation."""
    field, theta = likelihood.field, _start(likelihood)
    own, every = likelihood.coordinates, np.ones(len(theta), bool)
    point = likelihood.at(own.place(theta), likelihood.start(theta), 3 + field.graph.size**0.5 / 8)
    point = climb(likelihood, point, every, _TOLERANCE, run.budget)
    if field.has_rho and not point.place[own.size + 1]:
        # With no variance ρ has no slope, and yet at another ρ the variance may have one.
        others = np.tile(point.place, (7, 1))
        others[:, own.size] = np.linspace(
            own.lower.clip(-6)[own.size], own.upper.clip(max=6)[own.size], 7
        )
        for place in others:
            other = likelihood.at(place, point.data, _TOLERANCE)
            if other.gradient[own.size + 1] > 1e-6:
                other = climb(likelihood, other, every, _TOLERANCE, run.budget)
                point = max(point, other, key=lambda own: own.value)
    if point.place[index := own.size + field.has_rho] > own.upper[index] - 1:
        raise NoEstimateError(
            'No estimate exists: "variance" grows without limit, as when whole regions have only '
            "successes or only failures.",
            ["variance"],
        )
    if (parts := field.precision.components) and likelihood.constraints.any():
        prior = field.prior(own.theta(point.place))
        misses = parts.sums(np.nan_to_num(likelihood.values - prior.mean)[..., None])[..., 0]
        if (misses**2 / parts.sizes)[likelihood.constraints].max() > 1e3 / point.data.weights.max():
            raise NoEstimateError(
                "An intrinsic field sums to 0 on each connected part of the map, which these data "
                'cannot. Add noise, with Hidden(model, Normal()), or use the structure "bym2".'
            )
    return point


def _start(likelihood: Likelihood) -> Floats:
    """From a regression that ignores the field. It also sets the likelihood's coordinates."""
    field, counts, values = likelihood.field, likelihood.counts, likelihood.values
    covariates, names = field.covariates, field.names[: field.covariates.shape[1]]
    is_seen = counts.sizes > 0 if counts else ~np.isnan(values)
    if (seen := is_seen.sum()) < len(field.names):
        raise NoEstimateError("No estimate exists: the data are too few.")
    products = covariates.T @ (is_seen.sum(axis=0)[:, None] * covariates)
    require_full_rank(products, names, "are collinear on the sites that have data")
    if counts:
        coefficients = _regression(counts, covariates, products / seen, names)
        _, misses, means = counts.terms(covariates @ coefficients)
        weights = counts.curvature(means)
        unit = np.sqrt(2 / np.sum(weights**2))
        # Weighted so that no large area decides it, by a first estimate of the extra variance.
        shares = 1 / (1 + weights * np.log1p(np.mean(misses**2) / np.mean(weights**2))) ** 2
        excess = np.sum(shares * (misses**2 - weights)) / np.sum(shares * weights**2)
        spread = np.log1p(max(excess, min(unit, 1) / 2))
    else:
        coefficients = np.linalg.solve(products, np.nansum(values, axis=0) @ covariates)
        spread = np.nanmean((values - covariates @ coefficients) ** 2)
        unit = spread * np.sqrt(2 / seen)
        if spread <= (1e-13 * np.nanmax(abs(values))) ** 2:
            raise NoEstimateError("No estimate exists: the data have no variance left.")
    rho = [0.7 * field.rho_range[1]] * field.has_rho
    theta = np.array([*coefficients, *rho, 1, *[0] * field.response.has_noise], float)
    prior, index = field.prior(theta), len(coefficients) + field.has_rho
    scale = prior.spatial * field.precision.alone(prior.rho).diagonal.mean() + prior.independent
    theta[index] = spread / scale / (1 + field.response.has_noise)
    theta[index + 1 :] = np.sqrt(spread / 2)
    units = min(unit, 1 if counts else np.inf) * np.array([1 / scale, 1])
    largest = _LARGEST_VARIANCE / scale * (1 if counts else 1e4 * spread)
    likelihood.coordinates = Coordinates(field, units[: len(theta) - index], largest)
    return theta


def _regression(counts: Counts, covariates: Floats, products: Floats, names: Any) -> Floats:
    """If this has no maximum, neither has the likelihood with a field."""

    def objective(coefficients: Floats, _: Point | None) -> Point:
        slopes, means = counts.terms(covariates @ coefficients)[1:]
        information = covariates.T @ (counts.curvature(means).sum(axis=0)[:, None] * covariates)
        return Point(coefficients, slopes.sum(axis=0) @ covariates, information, None, "", 0.05)

    if not len(names):
        return np.zeros(0)
    share = (counts.values.sum() + 0.5) / (counts.sizes.sum() + 0.5 + (counts.sizes.sum() >= 1) / 2)
    level = counts.law.link(np.array(share)) - np.average(counts.offsets, weights=counts.sizes)
    weights, pulls = (own.sum(axis=0) for own in first_guess(counts, level))
    start = np.linalg.solve(covariates.T @ (weights[:, None] * covariates), pulls @ covariates)
    largest = abs(covariates).max(axis=0)
    try:
        return maximize(objective, start, StepMetric(products, largest), 2.0).theta
    except Unbounded as failure:
        raise NoEstimateError(
            "No estimate exists: the fit improves without limit with "
            f'"{names[abs(failure.direction * largest).argmax()]}", as when a group of areas has '
            "no cases.",
            names,
        ) from None


def _needs_sampling(likelihood: Likelihood, point: Value) -> bool:
    """With no variance there is nothing to integrate."""
    own = likelihood.coordinates
    return bool(likelihood.counts and point.place[own.size + likelihood.field.has_rho])


def _inside(likelihood: Likelihood, place: Floats) -> Booleans:
    """The parameters that are on no limit. With no variance, ρ means nothing."""
    own = likelihood.coordinates
    inside = (own.lower < place) & (place < own.upper)
    if likelihood.field.has_rho:
        inside[own.size] &= inside[own.size + 1]
    return inside


def _with_information(likelihood: Likelihood, point: Value) -> tuple[Value, Floats]:
    """The observed information, where it shows a peak. On a limit it need not."""
    rough, inside = likelihood.rough_information(point), _inside(likelihood, point.place)
    point, information = observed_information(likelihood, point)
    for chosen in np.ones(len(inside), bool), inside:
        root = np.linalg.inv(np.linalg.cholesky(rough[block := np.ix_(chosen, chosen)]))
        if np.linalg.eigvalsh(root @ information[block] @ root.T).min(initial=1) > 0.02:
            blended = np.diag(1 / np.diag(inverse_among(rough, inside | True)))
            blended[block] = information[block]
            return point, blended
    return point, rough


def _covariance(likelihood: Likelihood, point: Value, information: Floats) -> Floats:
    """A parameter on a limit is held there for the others' errors."""
    inside = _inside(likelihood, point.place)
    whole = np.diag(inverse_among(information, inside | True))
    return inverse_among(information, inside) + np.diag(whole * ~inside)


def _correction(
    likelihood: Likelihood, point: Value, covariance: Floats, run: Run
) -> tuple[Floats, Floats]:
    """What the gradient lacks, and perturbations of the estimate for its Monte Carlo error."""
    assert likelihood.counts is not None
    random, slopes = (
        np.random.default_rng(run.new_seed()),
        likelihood.coordinates.slopes(point.place),
    )
    fitted = likelihood.approximation(point)
    chains = Chains(fitted, likelihood.counts, random, run.budget)
    chains.warm_up(WARM_UP)
    wanted, root = _WANTED_NOISE * np.sqrt(np.diag(covariance)), np.linalg.cholesky(covariance)
    # It is measured from the gradient of these stand-ins, which the point's may not quite be.
    base = fitted.scores.sum(axis=0) * slopes - (point.gradient - likelihood.tilt)

    def rounds() -> Rounds[tuple[Floats, Floats]]:
        correction, draws, planned = ScoreCorrection(chains), list[Any](), _LEAST_MOVES
        while len(draws) < _MOST_MOVES:
            while len(draws) < planned:
                value = correction.draw().sum(axis=0)
                is_long = planned > _WORTH_CONTROLS  # Then the first few go without.
                control = correction.control.value().sum(axis=0) if is_long else 0 * value
                draws.append((value.T * slopes, control.T * slopes))
            values, controls = np.transpose(draws, (1, 2, 0, 3)) @ root
            flat = controlled(*(own.reshape(-1, len(slopes)) for own in (values, controls)))
            # A long chain's halves are as good as independent, and steady the error.
            parts = np.array_split(flat.reshape(values.shape), 1 + (planned >= _LONG), axis=1)
            each = np.linalg.solve(root.T, np.vstack([own.mean(axis=1) for own in parts]).T).T
            noise = deviations_of((each - each.mean(axis=0)) / len(each)) @ covariance
            error_ratio = ratio(np.linalg.norm(noise, axis=0), wanted).max()
            growth = yield Estimate((base + each.mean(axis=0), noise), error_ratio)
            planned = min(int(planned * np.clip(growth, 1.3, 3)) + 1, _MOST_MOVES)

    return until_precise(rounds(), run.budget, "Correcting the likelihood", 0.4)


def _result(
    likelihood: Likelihood,
    top: Value,
    information: Floats,
    noise: Floats,
    options: Options,
    run: Run,
) -> Fit:
    field, own, values = likelihood.field, likelihood.coordinates, likelihood.values
    theta, inside = own.theta(top.place), _inside(likelihood, top.place)
    covariance, slopes = _covariance(likelihood, top, information), own.theta_slopes(top.place)
    errors, notes = np.sqrt(np.diag(covariance)), []
    for index in range(own.size, len(theta)):
        name, is_rho = field.names[index], field.has_rho and index == own.size
        if not inside[index]:  # A slope says nothing there, so step one error inside.
            way = -1 if top.place[index] == own.upper[index] else 1
            moved = np.clip(top.place + way * np.minimum(errors, 3), own.lower, own.upper)
            slopes[index] = abs(own.theta(moved) - theta)[index] / errors[index]
        if is_rho and not inside[index + 1]:
            slopes[index] = np.ptp(field.rho_range) / np.sqrt(12) / errors[index]
            notes.append('With no variance, the data say nothing of "rho".')
        elif not inside[index] or (is_rho and abs(top.place[index]) > _NEAR_LIMIT):
            notes.append(
                f'"{name}" lies on its boundary of {theta[index]:.4g}: read its interval, not its '
                "standard error."
            )
    exact, likelihood.tilt = None, np.zeros(len(theta))
    if not (options.reml or _needs_sampling(likelihood, top)):
        exact = likelihood.fitted(theta, top.data, 1e-4)[2]
    likelihood.forget()
    likelihood.reml |= likelihood.is_unbounded  # A profile must not climb that spike.
    return Fit.of(
        field,
        "reml" if options.reml else "mle",
        "expectation propagation, corrected by simulation"
        if noise.any()
        else "sparse factorisation",
        theta,
        covariance * np.outer(slopes, slopes),
        np.linalg.norm(noise, axis=0) * slopes * inside,
        len(values),
        run.seed,
        notes=tuple(notes),
        missing=int(np.isnan(values).sum()),
        _exact_likelihood=exact,
        _profile=Profile(likelihood, top, information, covariance),
    )
