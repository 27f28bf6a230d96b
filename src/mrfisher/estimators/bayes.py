"""The posterior of θ from labels or a hidden field's data, by one of the paper's three methods."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from mrfisher.estimators import acceptance
from mrfisher.estimators.augmented import AugmentedWalk, Unseen
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.mle import likelihood_top
from mrfisher.estimators.model_data import DiscreteData
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.posterior import (
    CHAINS,
    Settings,
    Walk,
    draw_posterior,
    has_strayed,
    kernel_mode,
    summary_of,
    visited_range,
)
from mrfisher.estimators.result import Fit
from mrfisher.models.links import Link
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NoEstimateError

_MOST_WALKS = 3


def by_posterior(method: str, fitting: Fitting, options: Options) -> Fit:
    model, seen = fitting.model, fitting.observed
    settings, prior = options.posterior, Prior(options.prior, model.names)
    start = _start(fitting, prior, is_quick=settings.sweeps is not None and seen.missing is None)
    link = Link.whole(len(model.names))
    data = [] if seen.missing is None else [(DiscreteData.of(model, seen), link)]
    estimate, more = posterior_of(method, [(fitting, link)], start, prior, settings, data)
    return fitting.result(method, *estimate, **more)


class _Simulators:
    """The total Φ of independent data sets, simulated at a θ for each chain."""

    def __init__(
        self, parts: Sequence[tuple[Fitting, Link]], likely: Floats, sweeps: int | None
    ) -> None:
        from mrfisher.mcmc.simulator import Simulator

        self._parts = []
        for own, link in parts:
            labels = np.broadcast_to(own.observed.labels, (CHAINS, *own.observed.labels.shape))
            self._parts.append(
                (Simulator(own.model, labels, link.own(likely.T).T, sweeps, own.run), link)
            )
        self.name = "; ".join(dict.fromkeys(own.name for own, _ in self._parts))
        self.step_seconds = sum(own.step_seconds for own, _ in self._parts)

    def __call__(self, thetas: Floats, labels: Sequence[Integers] = ()) -> Floats:
        totals = [
            link.vector(own(link.own(thetas.T).T, start))
            for (own, link), start in zip_longest(self._parts, labels)
        ]
        return np.sum(totals, axis=0)


def posterior_of(
    method: str,
    parts: Sequence[tuple[Fitting, Link]],
    start: tuple[Floats, Floats],
    prior: Prior,
    settings: Settings,
    data: Sequence[tuple[DiscreteData, Link]] = (),
) -> tuple[tuple[str, Floats, Floats, Floats], dict[str, Any]]:
    """The engine, the mean, its covariance and its error; and what else a `Fit` keeps.

    `start` is a rough estimate with its covariance. If some labels are unseen, the parts hold a
    first guess at them, and `data` has what was seen of each part.
    """
    if data and not (settings.guess is None and settings.tolerance is None):
        raise ValueError("guess and tolerance need every label to be seen. Leave them out.")
    (center, covariance), run = start, parts[0][0].run
    seen = np.sum([link.vector(own.statistics.sum(axis=0)) for own, link in parts], axis=0)
    likely = prior.inside(center + np.outer([-2, 2], np.sqrt(np.diag(covariance))))
    stride = covariance
    for walks in range(1, _MOST_WALKS + 1):
        simulator = _Simulators(parts, likely, settings.sweeps)
        starts = np.tile(center, (CHAINS, 1))
        if data:
            unseen = [
                Unseen(*part, own.observed.labels, center, run)
                for part, (own, _) in zip(data, parts, strict=True)
            ]
            walk: Walk = AugmentedWalk(method, prior, simulator, unseen, starts, stride, run)
        else:
            guess = prior.inside(center) if settings.guess is None else settings.guess
            rule = acceptance.rule_for(method, guess, covariance, seen, settings.tolerance)
            refreshed = guess if settings.may_refresh(method) else None
            walk = Walk(rule, prior, simulator, seen, starts, stride, run, refreshed)
        # The moves and the guess suit only the values that they were chosen for.
        may_retune = settings.sweeps is None and walks < _MOST_WALKS
        thetas = draw_posterior(walk, settings, method, run, likely if may_retune else None)
        if not (may_retune and has_strayed(thetas, likely)):
            break
        run.budget.require("before the moves were tuned to the posterior")
        draws, likely = thetas.reshape(-1, len(center)), visited_range(thetas)
        center, stride = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
    mixing = walk.rhat(thetas)
    moments = summary_of(thetas).moments(simulator.name, 0)
    assert moments.sampling is not None
    return (simulator.name, moments.mean, moments.covariance, moments.mean_error), {
        "draws": thetas.swapaxes(0, 1),
        "mode": kernel_mode(thetas.reshape(-1, len(center))),
        "ess": moments.sampling.ess,
        "rhat": mixing,
    }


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
