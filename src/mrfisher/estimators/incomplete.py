"""The likelihood of noisy or incomplete data, with the unseen labels integrated out.

Its gradient is the mean, given the data, of the gradient that the labels would give. Its
information is theirs, less the variance of that gradient given the data (Louis).
"""

from dataclasses import replace

import numpy as np

from mrfisher.engines.conditional import Conditional, ConditionalMoments
from mrfisher.estimators.likelihood import FINE_RTOL, Likelihood, precision_after
from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize, step_metric
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.emissions import Emission
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError

_LEAST_SHARE = 0.003
"""If the data keep less than this of the labels' information, the likelihood counts as flat."""
_ROUGH_SHARE = 0.03
_WANTED_NOISE = 0.1
_NEAR = 1.5
_SHARE_OF_TIME = 0.4
"""For one evaluation, since further ones follow."""


class IncompleteLikelihood:
    """Of the images in `unseen`, and of further fields whose statistics are `whole`."""

    def __init__(self, unseen: ConditionalMoments, whole: Floats, engine: str) -> None:
        self._unseen, self._whole = unseen, whole
        self._model: Model = unseen.model
        self._emission: Emission = unseen.emission
        self._count, self._size = unseen.images + len(whole), len(unseen.model.names)
        self._field = Likelihood(self._model, np.zeros(self._size), self._count, engine, unseen.run)
        self._shares, self._directions = np.array([0.5]), np.ones((1, 1))

    def maximum(self, start: Floats, penalty: float) -> Point:
        """The penalty bears on the field's parameters alone."""
        ridge = np.where(np.arange(len(start)) < self._size, penalty, 0.0)

        def objective(theta: Floats, last: Point | None) -> Point:
            theta = theta if last is None else self._inside(theta, last.theta)
            is_near = last is not None and last.distance < _NEAR
            return self._at(theta, FINE_RTOL if is_near else precision_after(last, True), ridge)

        names = (*self._model.names, *self._emission.names(self._model.states))
        try:
            top = maximize(objective, start, self._metric, reach=1.0)
        except Unbounded as failure:
            raise _flat_error(
                names, failure.direction * self._metric(start).largest_changes
            ) from None
        if self._shares[0] < _LEAST_SHARE:
            raise _flat_error(
                names, self._directions[:, 0] * self._metric(top.theta).largest_changes
            )
        if (self._inside(top.theta + top.step, top.theta) != top.theta + top.step).any():
            raise _flat_error(names, top.step * self._metric(top.theta).largest_changes)
        return top

    def _metric(self, theta: Floats) -> StepMetric:
        from scipy.linalg import block_diag

        field = step_metric(self._model)
        own = self._emission.information(theta[self._size :], self._model.states).max(axis=0)
        return StepMetric(
            block_diag(field.per_site, np.diag(4 * own)), np.append(field.largest_changes, own**0.5)
        )

    def _inside(self, theta: Floats, old: Floats) -> Floats:
        """No step goes more than two thirds of the way to a limit."""
        limits = self._emission.limits(self._model.states)
        low, high = ((2 * limit + old[self._size :]) / 3 for limit in limits)
        return np.append(theta[: self._size], np.clip(theta[self._size :], low, high))

    def _at(self, theta: Floats, rtol: float, ridge: Floats) -> Point:
        own, psi = np.split(theta, [self._size])
        is_fine = rtol == FINE_RTOL
        # What the noise leaves is a difference, so its terms must be that much more precise.
        field = self._field.at(
            own, rtol, share=max(self._shares[0], _ROUGH_SHARE) if is_fine else 1
        )
        wanted = 1.5 * rtol if is_fine else 0.4

        def rounds() -> Rounds[tuple[Point, Conditional, float, float]]:
            for given in self._unseen.ever_better(own, psi):
                point, error = self._combined(theta, field, given, ridge, is_fine)
                noises = np.sqrt(np.diag(point.covariance @ given.noise @ point.covariance))
                noise = (noises / np.sqrt(np.diag(point.covariance))).max()
                enough = max(_WANTED_NOISE * (1 if is_fine else 3), point.distance / 5)
                # Far from the top, precision in the information is wasted.
                error_ratio = max(noise / enough, error / wanted if point.distance <= 1 else 0)
                yield Estimate((point, given, noise, error), error_ratio)

        budget = self._unseen.run.budget
        point, given, noise, error = until_precise(rounds(), budget, time_share=_SHARE_OF_TIME)
        is_exact = given.log_c is not None
        caveat = f"; the errors are good only to {min(error, 2) / 2:.0%}" * bool(error > 2 * wanted)
        return replace(
            point,
            method=point.method + caveat,
            noise=float(np.hypot(noise, field.noise / np.sqrt(max(self._shares[0], _ROUGH_SHARE)))),
            tolerance=field.tolerance
            if is_exact
            else max(field.tolerance, 0.15 if is_fine else 0.4),
            is_fine=field.is_fine and (is_exact or (is_fine and point.distance <= 1)),
        )

    def _combined(
        self, theta: Floats, field: Point, given: Conditional, ridge: Floats, is_fine: bool
    ) -> tuple[Point, float]:
        """The point, and the relative error of its covariance."""
        from scipy.linalg import block_diag, eigh

        size, states = self._size, self._model.states
        gradient, seen = given.scores.copy(), self._whole.sum(axis=0)
        gradient[:size] += field.gradient + seen
        own = np.maximum(given.counts, 0.01) @ self._emission.information(theta[size:], states)
        complete = block_diag(field.information, np.diag(own)) + np.diag(ridge)
        complete += np.diag(1e-12 * np.diag(complete) + 1e-100)
        # Away from its top the likelihood may curve upwards. Steps then follow a gentle curve.
        self._shares, self._directions = eigh(complete - given.missing, complete)
        basis = complete @ self._directions
        floor = _LEAST_SHARE if is_fine else _ROUGH_SHARE
        information = basis * np.maximum(abs(self._shares), floor) @ basis.T
        value = None
        if field.value is not None and given.log_c is not None:
            value = field.value + given.log_c + float(theta[:size] @ seen)
        method = f"{field.method}; {given.method}"
        moments = Moments(method, gradient, gradient, information, given.deviations, 0 * complete)
        point = Point(theta, gradient - ridge * theta, information, value, method)
        return point, moments.relative_error


def _flat_error(names: tuple[str, ...], direction: Floats) -> NoEstimateError:
    sizes = abs(direction)
    moving = [names[i] for i in np.argsort(-sizes)[:6] if sizes[i] > 0.25 * sizes.max()]
    listed = " and ".join(f'"{name}"' for name in moving)
    return NoEstimateError(
        f"No estimate exists: with the labels unseen, these data do not pin down {listed}. That "
        "happens with more classes than the data show, with no noise at all, and with too little "
        "seen. Try fewer states or terms, or penalty=1.0.",
        moving,
    )
