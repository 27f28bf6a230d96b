"""The maximum-likelihood estimate from labels, of which some may be missing."""

from dataclasses import replace
from functools import partial

import numpy as np

from mrfisher.estimators.existence import unbounded_error
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.likelihood import Likelihood
from mrfisher.estimators.method import Options
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.profile import MOST_PARAMETERS, LikelihoodLimit, is_external
from mrfisher.estimators.result import Fit
from mrfisher.models.emissions import NoNoise
from mrfisher.runtime.arrays import Floats


def by_likelihood(fitting: Fitting, options: Options) -> Fit:
    engine = options.engine
    top = likelihood_top(fitting, engine, fitting.penalty, fine=True)
    theta, noise, value = top.finish(fitting.penalty)
    result = fitting.result(
        "mle", top.method, theta, top.covariance, noise, _exact_likelihood=value
    )
    if fitting.observed.missing is not None or len(theta) > MOST_PARAMETERS:
        return result
    seen, count, run = fitting.statistics.mean(axis=0), len(fitting.statistics), fitting.run
    likelihood, external = (
        partial(Likelihood, fitting.model, seen, count, engine),
        is_external(fitting.model),
    )
    limit = LikelihoodLimit(
        likelihood, external, fitting.penalty, top, run.seed, run.budget.seconds
    )
    return replace(result, _profile=limit)


def likelihood_top(fitting: Fitting, engine: str, penalty: float, fine: bool) -> Point:
    """Newton's method from the pseudo-likelihood estimate. If that exists, so does this one."""
    if not penalty:
        fitting.require_mle()
    start = fitting.pseudo_top
    if isinstance(start, Unbounded):
        start = fitting.pseudo.maximum(penalty=max(penalty, 1.0))
    if fitting.observed.missing is not None:
        return _incomplete_top(fitting, start.theta + start.step, engine, penalty)
    count = len(fitting.statistics)
    likelihood = Likelihood(
        fitting.model,
        fitting.statistics.mean(axis=0),
        count,
        engine,
        fitting.run,
        fitting.exact_seconds,
    )
    try:
        return likelihood.maximum(start, penalty, fine)
    except Unbounded as failure:
        raise unbounded_error(
            fitting.model.names, fitting.model.largest_changes, failure.direction, "mle"
        ) from None


def _incomplete_top(fitting: Fitting, start: Floats, engine: str, penalty: float) -> Point:
    from mrfisher.engines.conditional import ConditionalMoments
    from mrfisher.estimators.incomplete import IncompleteLikelihood, Piece

    labels, missing = fitting.observed.labels, fitting.observed.missing
    assert missing is not None
    has_gaps = missing.any(axis=1)
    values = np.where(missing, np.nan, labels)[has_gaps, :, None]
    unseen = ConditionalMoments(
        fitting.model, NoNoise(), values, labels[has_gaps], engine, fitting.run
    )
    # If no site has all its neighbours, the start is 0, where the likelihood may have a dip.
    start = np.where(start == 0, 0.5 / fitting.model.largest_changes, start)
    piece = Piece(fitting.model, fitting.statistics[~has_gaps], unseen, engine, fitting.run)
    return IncompleteLikelihood([piece], fitting.model.names).maximum(start, penalty)
