"""Newton's method for a concave log-likelihood, exact or noisy, that may have no maximum."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfisher.models.identifiability import information_at_zero
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError

_MOST_STEPS, _CAUTIOUS_STEPS, _MOST_HALVINGS = 100, 25, 50
_RIDGE = 1e-13
_VANISHING_GAIN = 1e-7
_LARGE_LOCAL_CHANGE, _LARGE_SHARE = 0.3, 0.01
"""A step that is a smaller share of θ matters only to sites that are saturated already."""


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at one θ.

    Attributes:
        information: Minus the Hessian.
        tolerance: A step of this many standard errors is as good as none.
        noise: The error in the gradient, as a share of the data's own sampling error.
        is_fine: Whether a fine evaluation would be no better.
    """

    theta: Floats
    gradient: Floats
    information: Floats
    value: float | None
    method: str
    tolerance: float = 1e-4
    noise: float = 0.0
    is_fine: bool = True

    def penalized(self, penalty: float | Floats) -> Point:
        """With a ridge of ½ · penalty · |θ|². The `value` stays the plain log-likelihood."""
        ridge = penalty * np.eye(len(self.theta))
        gradient, information = self.gradient - ridge @ self.theta, self.information + ridge
        return replace(self, gradient=gradient, information=information)

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information. A flat direction gets a huge, finite variance."""
        scale = np.sqrt(np.maximum(np.diag(self.information), 1e-100))
        units = np.outer(scale, scale)
        inverse = np.linalg.inv(self.information / units + _RIDGE * np.eye(len(scale))) / units
        return (inverse + inverse.T) / 2

    @cached_property
    def step(self) -> Floats:
        return self.covariance @ self.gradient

    def finish(self, penalty: float | Floats) -> tuple[Floats, Floats, float | None]:
        """After the last step, which is not evaluated: θ, its noise and the log-likelihood."""
        plain, value = self.penalized(-penalty), self.value
        if value is not None:
            value += float(self.step @ (plain.gradient - plain.information @ self.step / 2))
        return self.theta + self.step, self.noise * np.sqrt(np.diag(self.covariance)), value

    @property
    def distance(self) -> float:
        """The size of the step, in standard errors for each parameter."""
        return float(np.sqrt(abs(self.gradient @ self.step) / len(self.theta)))


type Objective = Callable[[Floats, Point | None], Point]
"""Evaluates at θ. The last point tells it how near the top is, and so what precision pays."""


class Unbounded(Exception):
    """The objective rises for ever along `direction`."""

    def __init__(self, direction: Floats) -> None:
        self.direction = direction


class StepMetric(NamedTuple):
    """What makes a step in θ long.

    Attributes:
        per_site: (M, M). Its quadratic form is the squared change in a typical site's log-odds.
        largest_changes: (M,) the most that any site's log-odds change for a unit of each parameter.
    """

    per_site: Floats
    largest_changes: Floats


def step_metric(model: Model) -> StepMetric:
    return StepMetric(4 * information_at_zero(model) / model.graph.size, model.largest_changes)


def maximize(
    objective: Objective,
    start: Floats | Point,
    metric: StepMetric | Callable[[Floats], StepMetric],
    reach: float,
) -> Point:
    """The last point, whose own `step` leads to the maximum.

    No step changes a typical site's log-odds by more than `reach`. That grows if the climb is long,
    as when one extreme covariate makes every step seem large.

    Raises:
        Unbounded: The gain has vanished while the steps have not. Optimisers that watch only the
            gain call this convergence.
    """
    point = start if isinstance(start, Point) else objective(start, None)
    for done in range(_MOST_STEPS):
        per_site, largest_changes = metric(point.theta) if callable(metric) else metric
        is_felt = abs(point.step) * largest_changes > _LARGE_LOCAL_CHANGE
        is_large = (is_felt & (abs(point.step) > _LARGE_SHARE * abs(point.theta))).any()
        if is_large and point.gradient @ point.step < _VANISHING_GAIN:
            raise Unbounded(point.step)
        is_settled = point.distance <= np.hypot(point.tolerance, 2 * point.noise)
        if is_settled and point.is_fine and not is_large:
            return point
        reach *= 1.5 if done >= _CAUTIOUS_STEPS else 1
        step = point.step / max(math.sqrt(abs(point.step @ per_site @ point.step)) / reach, 1.0)
        point = _advance(objective, point, step)
    raise ConvergenceError(f"Newton's method did not settle in {_MOST_STEPS} steps.")


def _advance(objective: Objective, old: Point, step: Floats) -> Point:
    """Take the step, or as much of it as does not pass the top by much."""
    for _ in range(12):
        new = objective(old.theta + step, old)
        before, after = float(old.gradient @ step), float(new.gradient @ step)
        allowance = 3 * np.hypot(old.noise, new.noise) * np.sqrt(step @ new.information @ step)
        if after > -0.6 * before - allowance:
            break
        # Where the slope vanishes, by a monotone cubic for the distance as a function of it.
        fall = max(before - after, 1e-300)
        t = before / fall
        first, last = (fall / max(float(step @ p.information @ step), fall / 3) for p in (old, new))
        step = step * np.clip(t + t * (1 - t) * ((first - 1) * (1 - t) - (last - 1) * t), 0.2, 0.8)
    return new


def backtracked[Found](
    evaluate: Callable[[Floats], tuple[float, Found]],
    theta: Floats,
    step: Floats,
    value: float,
    gain: float = 0,
) -> tuple[Floats, float, Found]:
    """The end of the step, halved until it is high enough, and what `evaluate` gave there.

    It is for objectives whose information is sparse, or whose steps are not Newton's own. Enough is
    the `value` at the start, plus a tenth of the `gain` that the slope promised.
    """
    for halvings in range(_MOST_HALVINGS):
        reached, found = evaluate(end := theta + step / 2**halvings)
        if reached >= value + gain / 2**halvings / 10 - 1e-12 * abs(value):
            break
    return end, reached, found
