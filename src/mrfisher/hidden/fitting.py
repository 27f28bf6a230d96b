"""`fit` for a hidden field."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfisher.data.observations import measured_on_sites
from mrfisher.data.observed import observe
from mrfisher.engines.conditional import ConditionalMoments
from mrfisher.estimators.goodness_of_fit import FitCheck
from mrfisher.estimators.incomplete import IncompleteLikelihood, Piece
from mrfisher.estimators.likelihood import Likelihood
from mrfisher.estimators.method import Options
from mrfisher.estimators.newton import Point
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.estimators.result import Fit
from mrfisher.estimators.sandwich import robust_errors
from mrfisher.hidden.chain import MAX_CLASSES
from mrfisher.hidden.goodness_of_fit import Residuals, check_hidden, score_scatter
from mrfisher.hidden.peaks import highest_peak
from mrfisher.hidden.sandwich import ROUGH, sandwich_errors
from mrfisher.hidden.stochastic_em import Copies, StochasticEM
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

if TYPE_CHECKING:
    from mrfisher.hidden.family import Hidden

LEAST_ERROR_RATE = 0.03
"""For a start. The first labels are the data themselves, which would suggest none."""
_MOST_EM_STEPS = 6
_TWIN_LOG_ODDS = 0.05


def fit_hidden(method: str, hidden: Hidden, data: Any, options: Options, run: Run) -> Fit:
    check, penalty, engine = options.check, options.penalty, options.engine
    model, (values, shown) = hidden.model, observed_values(hidden, data, options.coding)
    require_classes(present := values[is_seen(values)], 2 if shown else model.states)
    if (constant := np.flatnonzero(np.ptp(present, axis=0) == 0)).size:
        raise ValueError(f"Channel {constant[0]} is constant: remove it.")
    require_identifiable(model)
    is_potts = len(model.names) == 1 and model.features[0].kind == "agreement"
    if method == "pseudolikelihood" and (penalty or shown or not is_potts):
        raise ValueError(
            "For a hidden field, the pseudo-likelihood takes one Agreement term and no penalty, "
            'and cannot tell label noise from a weak coupling. Use method="mle".'
        )
    # For other models, a Potts field on the same neighbours only finds the start.
    pairs = model.features[0].scopes if is_potts else model.interactions
    copies = Copies.of(
        model.graph, pairs, model.features[0].weights if is_potts else None, len(values)
    )
    flat = values.reshape(-1, values.shape[-1])

    first_guess = partial(on_highest_peak, copies, hidden.emission, flat, model.states, is_potts)

    def by_stochastic_em(run: Run) -> Fit:
        em = first_guess(run)
        em.settle(run, closely=True)
        return pseudo_fit(hidden, em, values, check, run)

    if method == "pseudolikelihood":
        return run.as_one_task(by_stochastic_em, "Fitting")
    em = first_guess(run)
    start = _start(model, em, len(values), is_potts, engine, run)
    labels = em.chain.labels.reshape(len(values), -1)
    unseen = ConditionalMoments(model, em.emission, values, labels, engine, run)
    piece = Piece(model, np.empty((0, len(model.names))), unseen, engine, run)
    likelihood = IncompleteLikelihood([piece], hidden.names)
    top = likelihood.maximum(start, penalty)
    theta, noise, value = top.finish(likelihood.ridge(penalty))
    require_distinct_classes(em.emission, hidden.split(theta)[1], model.states)
    result = _result(hidden, values, "mle", top.method, theta, top.covariance, noise, run)
    result = replace(result, _exact_likelihood=value, penalty=penalty, coding=shown)
    if not check:
        return result
    verdict, meat = verdict_on(unseen, values, theta)
    robust = None if meat is None else robust_errors(top.covariance, meat, result.stderr)
    return replace(result, check=verdict, robust_stderr=robust)


def on_highest_peak(
    copies: Copies, emission: Emission, values: Floats, states: int, is_potts: bool, run: Run
) -> StochasticEM:
    em = StochasticEM(copies, emission, values, states, run)
    if isinstance(emission, LabelNoise):
        return em
    # Under the wrong field, EM could only make the first labels worse, so it runs on a copy.
    trial = em if is_potts else em.branch(run)
    trial.settle(run)
    best = highest_peak(trial, emission, run)
    return em if best is trial else best


def require_distinct_classes(emission: Emission, psi: Floats, states: int) -> None:
    if twins := emission.twins(psi, states, _TWIN_LOG_ODDS):
        raise NoEstimateError(
            f"No estimate exists: classes {twins[0]} and {twins[1]} come out alike, so the data "
            "show fewer classes. Use fewer states.",
            emission.names(states),
        )


def verdict_on(
    unseen: ConditionalMoments, values: Floats, theta: Floats
) -> tuple[FitCheck | None, Floats | None]:
    """The check of fit and, if that fails, the real variance of the gradient."""
    own, psi = np.split(theta, [len(unseen.model.names)])
    draws, residuals = unseen.draws(own, psi), Residuals(unseen.model, unseen.emission, psi, values)
    check = check_hidden(residuals, draws[0], unseen.run)
    return check, score_scatter(residuals, draws) if check and not check.passed else None


def _start(
    model: Model, em: StochasticEM, count: int, is_potts: bool, engine: str, run: Run
) -> Floats:
    """By EM steps on drawn labels, which cost far less than Newton's."""
    top: Point | None = None
    is_noise = isinstance(em.emission, LabelNoise)
    for _ in range(_MOST_EM_STEPS):
        # Under the wrong field, or with label noise, the first labels can only get worse.
        if is_potts and not (is_noise and top is None):
            em.settle(run)
        labels = em.chain.labels.reshape(count, -1)
        last = top or Pseudolikelihood(model, labels).maximum(penalty=1.0)
        seen = model.statistics(model.graph.in_shape(labels.astype(np.int16))).mean(axis=0)
        top = Likelihood(model, seen, count, engine, run).maximum(last, 1.0, fine=False)
        theta = top.theta + top.step
        change = theta - last.theta - last.step
        if not is_potts or change @ top.information @ change < 9:
            break
        em.hold(theta[0])
    return np.append(theta, np.maximum(em.theta[1:], LEAST_ERROR_RATE if is_noise else -np.inf))


def pseudo_fit(hidden: Hidden, em: StochasticEM, values: Floats, check: bool, run: Run) -> Fit:
    """The stochastic EM estimate. Its errors do not rest on the model."""
    covariance, noise, roughness = sandwich_errors(em, run)
    engine = "stochastic EM, sandwich"
    result = _result(hidden, values, "pseudolikelihood", engine, em.theta, covariance, noise, run)
    empty = [f"Class {k} is empty: the image shows fewer classes." for k in em.empty_classes]
    rough = ["The errors are rough: the classes overlap so much that chains mix slowly."]
    residuals = Residuals(hidden.model, em.emission, em.theta[1:], values)
    labels = em.chain.labels.reshape(len(values), -1)
    verdict = check_hidden(residuals, labels, run) if check else None
    is_off = verdict is not None and not verdict.passed
    robust = result.stderr if is_off else None
    notes = (*empty, *rough * (roughness > 2 * ROUGH))
    return replace(result, check=verdict, robust_stderr=robust, notes=notes)


def require_classes(values: Floats, states: int) -> None:
    """Refuse (n, channels) values that cannot fill so many classes."""
    if states > MAX_CLASSES:
        raise ValueError(f"At most {MAX_CLASSES} classes can be learned, not {states}.")
    keys = values @ np.sqrt(np.arange(values.shape[1]) + 1.0)
    # A few values usually settle it, which spares sorting them all.
    distinct = len(np.unique(keys[:: max(len(keys) // 1000, 1)]))
    distinct = distinct if distinct >= states else len(np.unique(keys))
    if distinct < 2:
        raise ValueError("The image is constant, so it shows no classes.")
    if distinct < states:
        raise ValueError(
            f"The image has only {distinct} different values, too few for {states} classes."
        )


def observed_values(
    hidden: Hidden, data: Any, coding: Sequence[Any] | None
) -> tuple[Floats, tuple[str, ...]]:
    """(observations, sites, channels) values, and the coding if they are labels."""
    if isinstance(hidden.emission, LabelNoise):
        seen = observe(hidden.model, data, coding)
        missing = False if seen.missing is None else seen.missing
        return np.where(missing, np.nan, seen.labels)[..., None], seen.coding
    if coding is not None:
        raise ValueError("coding is for data that are labels.")
    channels = hidden.emission.channels
    values = measured_on_sites(data, hidden.graph, hidden.model.has_covariates, channels)
    if not is_seen(values).any():
        raise ValueError("Every site has a missing channel.")
    hidden.emission.require_possible(values[is_seen(values)])
    return values, ()


def _result(
    hidden: Hidden,
    values: Floats,
    method: str,
    engine: str,
    theta: Floats,
    covariance: Floats,
    noise: Floats,
    run: Run,
) -> Fit:
    missing = int((~is_seen(values)).sum())
    return Fit.of(
        hidden, method, engine, theta, covariance, noise, len(values), run.seed, missing=missing
    )
