"""Intervals from the likelihood ratio, where the log-likelihood is not close to quadratic.

The profile of one parameter is concave, and its slope is the gradient at the best values of the
others. So slopes alone bracket how far it has fallen, even where an engine gives no likelihood.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from mrfisher.estimators.likelihood import ROUGH_RTOL
from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize
from mrfisher.models.model import Model
from mrfisher.models.quadrature import cell_errors
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.execution import Run, running

MOST_PARAMETERS = 8
"""Each limit costs about as much as a fit, and models with more parameters have many rows."""
_NEARLY_QUADRATIC = 0.06
"""Normal limits stay if the signed root there is this near to its own: 93.5 to 96.2% for 95%."""
_LINEAR_LOG_ODDS = 0.02
"""A move that changes no site's log-odds by more can bend the likelihood only at a transition."""
_MOST_NODES = 40


class Concave(Protocol):
    """A log-likelihood."""

    def at(self, theta: Floats, rtol: float, needs_fine: bool = True) -> Point: ...

    def metric(self, theta: Floats) -> StepMetric: ...


class Node(NamedTuple):
    """At a distance from the top: the rate of fall, and the best point at that distance."""

    distance: float
    slope: float
    point: Point


class Profile:
    """The log-likelihood at its best for each value of one parameter, on one side of the top."""

    def __init__(
        self, likelihood: Concave, penalty: float, top: Point, index: int, side: float
    ) -> None:
        self._likelihood, self._penalty, self._index, self._side = likelihood, penalty, index, side
        self._others = np.delete(np.arange(len(top.theta)), index)
        self._origin = top.theta[index] + top.step[index]
        _, _, value = top.finish(penalty)
        self._peak = value and value - penalty * float(np.sum((top.theta + top.step) ** 2)) / 2
        at_top = replace(top, theta=top.theta + top.step, gradient=0 * top.gradient)
        self._nodes = {0.0: Node(0.0, 0.0, at_top)}

    def root(self, distance: float) -> float:
        """The root of twice the fall in the log-likelihood at this distance."""
        node = self._node(distance)
        if self._peak is not None and (value := self._value(node.point)) is not None:
            return math.sqrt(2 * max(self._peak - value, 0))
        for _ in range(_MOST_NODES):
            nodes = [self._nodes[own] for own in sorted(self._nodes) if own <= distance]
            places, slopes = np.array([own[:2] for own in nodes]).T
            curvatures = 1 / np.array(
                [own.point.covariance[self._index, self._index] for own in nodes]
            )
            fall, doubts = np.trapezoid(slopes, places), cell_errors(places, slopes, curvatures)
            if doubts.sum() < 0.05 * max(fall, 1):
                break
            self._node(float(places[doubts.argmax() :][:2].mean()))
        return math.sqrt(2 * max(fall, 0))

    def theta_at(self, distance: float) -> Floats:
        return self._node(distance).point.theta

    def distance_at(self, z: float, guess: float) -> float:
        """Where `root` is z: the guess itself if it is close. ∞ if the profile stays higher."""
        inside, outside, distance = 0.0, math.inf, guess
        for step in range(_MOST_NODES):
            root = self.root(distance)
            tolerance = _NEARLY_QUADRATIC if step == 0 else 0.01
            if abs(root - z) < tolerance * z or outside < 1.01 * inside:
                return distance
            inside, outside = (distance, outside) if root < z else (inside, distance)
            slope = self._nodes[distance].slope
            distance += (z - root) * root / slope if slope > 0 else math.inf
            if not inside < distance < min(outside, 8 * inside or math.inf):
                distance = min((inside + outside) / 2, 8 * inside or math.inf)
        return outside

    def _node(self, distance: float) -> Node:
        if distance not in self._nodes:
            near = self._nodes[min(self._nodes, key=lambda known: abs(known - distance))].point
            point = self._best(near, self._origin + self._side * distance)
            moves = self._conditional(point).step if len(self._others) else np.empty(0)
            slope = (
                point.gradient[self._index] - point.information[self._index, self._others] @ moves
            )
            self._nodes[distance] = Node(distance, -self._side * float(slope), point)
        return self._nodes[distance]

    def _best(self, near: Point, value: float) -> Point:
        index, others, evaluated = self._index, self._others, {}

        def objective(free: Floats, last: Point | None) -> Point:
            theta = np.insert(free, index, value)
            point = self._likelihood.at(theta, ROUGH_RTOL, needs_fine=False).penalized(
                self._penalty
            )
            evaluated[free.tobytes()] = point
            # The rest of the climb is predicted, so a rough top will do.
            return replace(self._conditional(point), tolerance=0.3)

        if not len(others):
            objective(np.empty(0), None)
            return evaluated[b""]
        whole = self._likelihood.metric(near.theta)
        metric = StepMetric(whole.per_site[np.ix_(others, others)], whole.largest_changes[others])
        change = value - near.theta[index]
        pull = near.information[others, index] * change
        step = self._conditional(near).covariance @ (near.gradient[others] - pull)
        # What only offsets the change, as an intercept does for a covariate's mean, is no risk.
        offset = -np.linalg.solve(metric.per_site, whole.per_site[others, index] * change)
        step -= offset
        start = near.theta[others] + offset
        start += step / max(math.sqrt(step @ metric.per_site @ step), 1)
        return evaluated[maximize(objective, start, metric, reach=1.0).theta.tobytes()]

    def _conditional(self, point: Point) -> Point:
        """As a function of the other parameters."""
        others = self._others
        information = point.information[np.ix_(others, others)]
        return replace(
            point,
            theta=point.theta[others],
            gradient=point.gradient[others],
            information=information,
        )

    def _value(self, point: Point) -> float | None:
        if point.value is None:
            return None
        rest = self._conditional(point)
        gain = float(rest.gradient @ rest.step) / 2 if len(self._others) else 0
        return point.value - self._penalty * float(point.theta @ point.theta) / 2 + gain


def is_external(model: Model) -> Booleans:
    """Which parameters are not plain couplings."""
    return np.array([part.kind != "agreement" for part in model.features for _ in part.table])


@dataclass(frozen=True, eq=False)
class LikelihoodLimit:
    """A `Limit` for a fit to complete labels."""

    likelihood: Callable[[Run], Concave]
    is_external: Booleans
    penalty: float
    top: Point
    seed: int
    max_seconds: float

    def __call__(self, index: int, side: int, z: float, normal: float) -> float:
        middle = self.top.theta[index] + self.top.step[index]
        guess = abs(normal - middle)
        with running(self.seed, None, None, self.max_seconds) as run:
            likelihood = self.likelihood(run)
            # Very short intervals are normal, unless an external field could switch the phase.
            is_short = (
                guess * likelihood.metric(self.top.theta).largest_changes[index] <= _LINEAR_LOG_ODDS
            )
            if is_short and (self.is_external.all() or not self.is_external[index]):
                return normal
            try:
                profile = Profile(likelihood, self.penalty, self.top, index, side)
                distance = profile.distance_at(z, guess)
            except Unbounded:
                distance = math.inf
        return normal if distance == guess else middle + side * distance
