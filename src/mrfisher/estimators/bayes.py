"""The posterior of θ from labels, by one of the paper's three methods."""

import numpy as np

from mrfisher.estimators import acceptance
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.mle import likelihood_top
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.posterior import (
    CHAINS,
    Walk,
    draw_posterior,
    has_strayed,
    kernel_mode,
    summary_of,
    visited_range,
)
from mrfisher.estimators.result import Fit
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError

_MOST_WALKS = 3


def by_posterior(method: str, fitting: Fitting, options: Options) -> Fit:
    from mrfisher.mcmc.simulator import Simulator

    if fitting.observed.missing is not None:
        raise ValueError(
            f'{fitting.observed.missing.sum():,} values are missing, and method="{method}" needs '
            'them all. Use method="mle", which integrates them out.'
        )
    settings = options.posterior
    prior, seen = Prior(options.prior, fitting.model.names), fitting.statistics.sum(axis=0)
    center, covariance = _start(fitting, prior, is_quick=settings.sweeps is not None)
    labels = np.broadcast_to(fitting.observed.labels, (CHAINS, *fitting.observed.labels.shape))
    likely = prior.inside(center + np.outer([-2, 2], np.sqrt(np.diag(covariance))))
    stride = covariance
    for walks in range(1, _MOST_WALKS + 1):
        simulator = Simulator(fitting.model, labels, likely, settings.sweeps, fitting.run)
        guess = prior.inside(center) if settings.guess is None else settings.guess
        rule = acceptance.rule_for(method, guess, covariance, seen, settings.tolerance)
        starts = np.tile(center, (CHAINS, 1))
        refreshed = guess if settings.may_refresh(method) else None
        walk = Walk(rule, prior, simulator, seen, starts, stride, fitting.run, refreshed)
        # The moves and the guess suit only the values that they were chosen for.
        may_retune = settings.sweeps is None and walks < _MOST_WALKS
        thetas = draw_posterior(walk, settings, method, fitting.run, likely if may_retune else None)
        if not (may_retune and has_strayed(thetas, likely)):
            break
        fitting.run.budget.require("before the moves were tuned to the posterior")
        draws, likely = thetas.reshape(-1, len(center)), visited_range(thetas)
        center, stride = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
    mixing = walk.rhat(thetas)
    moments = summary_of(thetas).moments(simulator.name, 0)
    assert moments.sampling is not None
    return fitting.result(
        method,
        simulator.name,
        moments.mean,
        moments.covariance,
        moments.mean_error,
        draws=thetas.swapaxes(0, 1),
        mode=kernel_mode(thetas.reshape(-1, len(center))),
        ess=moments.sampling.ess,
        rhat=mixing,
    )


def _start(fitting: Fitting, prior: Prior, is_quick: bool) -> tuple[Floats, Floats]:
    """Roughly where the likelihood is and how wide. A proper prior needs it to have no peak."""
    top, spread = fitting.pseudo_top, fitting.pseudo_covariance
    if (
        is_quick
        and isinstance(top, Point)
        and spread is not None
        and np.linalg.eigvalsh(spread)[0] > 0
    ):
        return top.theta + top.step, spread
    penalty = 1 if prior.is_proper and isinstance(top, Unbounded) else 0
    try:
        top = likelihood_top(fitting, "auto", penalty, fine=False)
    except NoEstimateError as error:
        if not prior.is_proper:
            message = str(error).replace("penalty=1.0", "a prior")
            raise NoEstimateError(message, error.names) from None
        top = likelihood_top(fitting, "auto", 1, fine=False)
    return top.theta + top.step, top.covariance
