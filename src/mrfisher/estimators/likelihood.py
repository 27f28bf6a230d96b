"""The likelihood, on whichever engine serves. Its gradient is the data's Φ less its mean."""

import numpy as np

from mrfisher.bounds.engines import EXACT_ENGINES, Request, compute_moments, without_sampling
from mrfisher.diagnostics.moments import Moments
from mrfisher.estimators.newton import Point, maximize
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError
from mrfisher.runtime.execution import Run

_EXACT_RTOL, _FINE_RTOL, _ROUGH_RTOL = 1e-6, 0.03, 0.15
_EXACT_SECONDS = 5.0
"""One exact evaluation may take this long."""
_POLISHING_SECONDS = 1.0
_WANTED_NOISE = 0.1
"""A Monte Carlo error of a tenth of the standard error widens an interval by 0.5%."""
_MANY_PARAMETERS = 60
_DRAWS_PER_PARAMETER = 40


class Likelihood:
    """Of `observations` independent fields whose mean statistics are `seen`."""

    def __init__(
        self, model: Model, seen: Floats, observations: int, engine: str, run: Run
    ) -> None:
        self._model, self._seen, self._observations = model, seen, observations
        self._engine, self._run = engine, run

    def maximum(self, start: Floats, penalty: float, fine: bool = True) -> Point:
        def objective(theta: Floats, is_near: bool) -> Point:
            return self.at(theta, is_near and fine, settle=not fine).penalized(penalty)

        return maximize(objective, start, self._model, reach=1.0)

    def at(self, theta: Floats, fine: bool, settle: bool = False) -> Point:
        """If `settle`, a rough evaluation is final."""
        count, moments = self._observations, self._moments(theta, fine)
        mean, error = moments.mean, moments.mean_error
        deviation = np.sqrt(np.diag(moments.covariance) / count)
        is_plain = moments.sampling and "reweighted" not in moments.method
        if fine and is_plain and _noise(error, deviation) > 1.5 * _WANTED_NOISE:
            from mrfisher.sampling.means import sampled_mean

            mean, error = sampled_mean(self._model, theta, count / _WANTED_NOISE**2, self._run)
        is_exact = not moments.sampling and moments.relative_error <= _EXACT_RTOL
        return Point(
            theta,
            count * (self._seen - mean),
            count * moments.covariance,
            None if moments.log_c is None else count * float(theta @ self._seen - moments.log_c),
            moments.method,
            tolerance=2e-3 / np.sqrt(len(theta)) if is_exact else 0.15 if fine else 0.4,
            noise=_noise(error, deviation),
            is_fine=fine or is_exact or settle,
        )

    def _moments(self, theta: Floats, fine: bool) -> Moments:
        model, run, engine = self._model, self._run, self._engine
        rtol = _FINE_RTOL if fine else _ROUGH_RTOL
        if engine == "auto":
            try:
                wanted = _EXACT_RTOL if fine else rtol
                return without_sampling(
                    model, theta, wanted, EXACT_ENGINES, _EXACT_SECONDS, run, _POLISHING_SECONDS
                )
            except OutOfReachError as shortfall:
                if shortfall.partial and shortfall.partial.relative_error <= rtol:
                    return shortfall.partial
        if engine in ("auto", "monte-carlo") and len(theta) > _MANY_PARAMETERS:
            from mrfisher.sampling.means import pooled_moments

            return pooled_moments(
                model, theta, len(theta) * _DRAWS_PER_PARAMETER / (1 if fine else 4), run
            )
        is_exact = engine in ("exact", *EXACT_ENGINES)
        return compute_moments(
            model, theta, Request(engine, 1e-3 if is_exact and fine else rtol, None), run
        )


def _noise(error: Floats, deviation: Floats) -> float:
    """The mean's error as a share of the data's. Among many, the largest would only be unlucky."""
    return float(np.quantile(error / deviation, 0.9, method="higher"))
