"""The likelihood, on whichever engine serves. Its gradient is the data's Φ less its mean."""

import numpy as np

from mrfisher.engines.planner import Request, discrete_moments
from mrfisher.estimators.newton import Point, StepMetric, maximize, step_metric
from mrfisher.exact.choice import without_sampling
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import ratio
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError
from mrfisher.runtime.execution import Run

_EXACT_RTOL, FINE_RTOL, ROUGH_RTOL, _SCOUTING_RTOL = 1e-6, 0.03, 0.15, 0.9
_NEAR, _FAR = 0.5, 10
"""Distances from the top, in standard errors, at which the precision of an evaluation changes."""
_WRONG_PHASE = 30
EXACT_SECONDS = 5.0
"""One exact evaluation of a single fit may take this long."""
_WANTED_NOISE = 0.1
"""A Monte Carlo error of a tenth of the standard error widens an interval by 0.5%."""


class Likelihood:
    """Of `observations` independent fields whose mean statistics are `seen`."""

    def __init__(
        self,
        model: Model,
        seen: Floats,
        observations: int,
        engine: str,
        run: Run,
        exact_seconds: float = EXACT_SECONDS,
    ):
        self.model, self._seen, self._observations = model, seen, observations
        self._engine, self._run, self._worth = engine, run, exact_seconds
        self._converges_fast = False

    def maximum(self, pseudo: Point, penalty: float, fine: bool) -> Point:
        """From the top of a rougher objective. Unless `fine`, rough evaluations are final."""

        def objective(theta: Floats, last: Point | None) -> Point:
            return self.at(theta, precision_after(last, fine), fine).penalized(penalty)

        start = first = objective(pseudo.theta + pseudo.step, None)
        # In an ordered field, a slight error in an external field's sign selects the wrong phase.
        # Newton's steps would zigzag across that kink, but a few errors uphill lead past it.
        if first.distance > _WRONG_PHASE and any(p.arity == 1 for p in self.model.features):
            uphill = pseudo.covariance @ first.gradient
            uphill /= np.sqrt(uphill @ first.gradient)
            tries = (objective(first.theta + errors * uphill, first) for errors in (1.5, 4))
            start = next((own for own in tries if own.distance < first.distance / 4), first)
        return maximize(objective, start, step_metric(self.model), reach=1.0)

    def metric(self, theta: Floats) -> StepMetric:
        return step_metric(self.model)

    def at(self, theta: Floats, rtol: float, needs_fine: bool = True, share: float = 1) -> Point:
        """If only a `share` of the information will be left, it is that much more precise."""
        self._run.budget.require("before the likelihood's maximum was found")
        count, is_fine = self._observations, rtol == FINE_RTOL
        moments = self._moments(theta, rtol * min(1.5 * share, 1), is_fine)
        mean, error = moments.mean, moments.mean_error
        deviation = np.sqrt(np.diag(moments.covariance) / count)
        is_plain = moments.sampling and not moments.is_reweighted
        wanted = _WANTED_NOISE * np.sqrt(share)
        if is_fine and is_plain and _noise(error, deviation) > 1.5 * wanted:
            from mrfisher.engines.means import sampled_mean

            mean, error = sampled_mean(self.model, theta, count / wanted**2, self._run)
        truncation = np.inf if moments.sampling else moments.relative_error
        self._converges_fast, is_exact = truncation < FINE_RTOL / 10, truncation <= _EXACT_RTOL
        return Point(
            theta,
            count * (self._seen - mean),
            count * moments.covariance,
            None if moments.log_c is None else count * float(theta @ self._seen - moments.log_c),
            moments.method,
            tolerance=2e-3 / np.sqrt(len(theta)) if is_exact else 0.15 if is_fine else 0.4,
            noise=_noise(error, deviation),
            is_fine=is_fine or is_exact or (not needs_fine and rtol == ROUGH_RTOL),
        )

    def _moments(self, theta: Floats, rtol: float, is_fine: bool) -> Moments:
        model, run, engine = self.model, self._run, self._engine
        if is_fine and self._converges_fast:
            # The last evaluation needed no sampling, and a few more digits then cost little.
            try:
                return without_sampling(model, theta, _EXACT_RTOL, engine, self._worth, run, 1.0)
            except OutOfReachError as shortfall:
                if shortfall.partial and shortfall.partial.relative_error <= rtol:
                    return shortfall.partial
        return discrete_moments(model, theta, Request(engine, rtol, None), run, self._worth)


def precision_after(last: Point | None, fine: bool) -> float:
    """The relative precision that the next evaluation is worth."""
    distance = last.distance / max(1, 6 * last.noise) if last else _FAR
    if fine and distance < _NEAR:
        return FINE_RTOL
    return _SCOUTING_RTOL if distance > _FAR else ROUGH_RTOL


def _noise(error: Floats, deviation: Floats) -> float:
    """The mean's error as a share of the data's. Among many, the largest would only be unlucky.

    A statistic whose variance has underflowed is constant, and has no error.
    """
    return float(
        np.quantile(np.where(deviation > 0, ratio(error, deviation), 0), 0.9, method="higher")
    )
