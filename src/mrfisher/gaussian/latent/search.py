"""Maximise a latent field's likelihood within the limits of its parameters, and profile it."""

import itertools
import math

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from mrfisher.gaussian.latent.likelihood import Likelihood, Value
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Budget

_MOST_STEPS, _MOST_HALVINGS, _LONGEST_STEP = 200, 12, 1.5
_SECANTS, _NEAR = 4, 0.7
_PROBE, _LONGEST_PROBE = 0.05, 0.01
"""A finite difference, in standard errors; and at most, in the coordinates of the covariance."""
_WELL_KNOWN = 0.15
"""With errors below this in those coordinates, the log-likelihood is as good as quadratic."""
_MOST_NODES = 24


def newton_step(
    likelihood: Likelihood, point: Value, information: Floats, free: Booleans
) -> tuple[Floats, Booleans]:
    """The step, and the parameters that take it. One on a limit stays if it would cross it."""
    at_lower, at_upper = (
        point.place == own for own in (likelihood.coordinates.lower, likelihood.coordinates.upper)
    )
    free = free & ~(at_lower & (point.gradient <= 0) | at_upper & (point.gradient >= 0))
    while True:
        step = inverse_among(information, free) @ point.gradient
        if not (crossing := at_lower & (step < 0) | at_upper & (step > 0)).any():
            return step, free
        free = free & ~crossing


def inverse_among(information: Floats, free: Booleans) -> Floats:
    """That of the `free` parameters' block, with zeros for the others."""
    inverse, block = np.zeros_like(information), np.ix_(free, free)
    units = np.outer(*[np.sqrt(abs(np.diag(information)[free])) + 1e-150] * 2)
    inverse[block] = np.linalg.inv(information[block] / units + 1e-14 * np.eye(len(units))) / units
    return inverse


def climb(
    likelihood: Likelihood,
    point: Value,
    free: Booleans,
    tolerance: float,
    budget: Budget,
    farthest: float = math.inf,
) -> Value:
    """Until the step is below `tolerance` standard errors, or the climb passes `farthest`.

    The likelihood is not concave and may peak on a limit, which `newton.maximize` does not allow.
    Its curvature is the average information, corrected by the last few changes in the gradient.
    """
    own, path, accuracy, start = likelihood.coordinates, [point], math.inf, point.place
    for _ in range(_MOST_STEPS):
        budget.require("before the maximum was found")
        information = _with_secants(likelihood.rough_information(point), path, own.size)
        step = newton_step(likelihood, point, information, free)[0]
        distance = math.sqrt(abs(step @ point.gradient))
        is_far = abs(point.place - start)[own.size :].max() > farthest
        if is_far or (distance < tolerance and accuracy <= 3 * tolerance):
            break
        accuracy = max(min(distance, distance**2) / 4, tolerance)
        step = _shortened(likelihood, step)
        room = np.where(step > 0, own.upper, own.lower) - point.place
        step *= min(
            np.divide(room, step, np.ones(len(step)), where=step != 0).min() * (1 + 1e-9), 1
        )
        for _ in range(_MOST_HALVINGS):
            new = likelihood.at(
                np.clip(point.place + step, own.lower, own.upper), point.data, accuracy
            )
            # The values are less exact than the slopes, so a step that still climbs is taken.
            is_climbing = new.gradient @ step > -0.3 * point.gradient @ step
            if new.value > point.value - (1e-9 + is_climbing * (0.1 + accuracy)):
                break
            step /= 3
        else:
            break  # Nothing along the step is higher.
        path = [*path[-_SECANTS:-1], point._replace(data=None), point := new]  # type: ignore[arg-type]
    else:
        raise ConvergenceError(f"The search for the maximum did not settle in {_MOST_STEPS} steps.")
    return point


def _shortened(likelihood: Likelihood, step: Floats) -> Floats:
    size = likelihood.coordinates.size
    change = abs(step[size:]).max()
    if likelihood.counts:
        change = max(change, np.sqrt(np.mean((likelihood.field.covariates @ step[:size]) ** 2)))
    return step / max(change / _LONGEST_STEP, 1)


def _with_secants(information: Floats, path: list[Value], size: int) -> Floats:
    """BFGS updates, with Powell's damping, for the steps that began nearby."""
    for old, new in itertools.pairwise(path):
        step, fall = new.place - old.place, old.gradient - new.gradient
        expected = information @ step
        if abs(old.place - path[-1].place)[size:].max() < _NEAR and step @ expected > 1e-8:
            if (share := step @ fall / (step @ expected)) < 0.2:
                fall = expected + (fall - expected) * 0.8 / (1 - share)
            information = information + np.outer(fall, fall) / (step @ fall)
            information -= np.outer(expected, expected) / (step @ expected)
    return information


def probes(rough: Floats, size: int, share: float, longest: float) -> Floats:
    """An upper triangle whose columns are uncorrelated steps of so many standard errors."""
    directions = share * np.tril(np.linalg.inv(np.linalg.cholesky(rough))).T
    return directions / np.maximum(abs(directions[size:]).max(axis=0) / longest, 1)


def observed_information(likelihood: Likelihood, point: Value) -> tuple[Value, Floats]:
    """The point more exactly, and minus the Hessian there, by differences of the gradient."""
    own, rough = likelihood.coordinates, likelihood.rough_information(point)
    directions = probes(rough, own.size, _PROBE, _LONGEST_PROBE)
    accuracy = 0.01 * math.sqrt(np.diag(directions.T @ rough @ directions).min())
    point, steps, falls = likelihood.at(point.place, point.data, accuracy), [], []
    for direction in directions.T:
        last = np.flatnonzero(direction)[-1]
        is_blocked = point.place[last] + direction[last] > own.upper[last]
        end = np.clip(point.place + (-1 if is_blocked else 1) * direction, own.lower, own.upper)
        steps.append(end - point.place)
        falls.append(point.gradient - likelihood.at(end, point.data, accuracy).gradient)
    information = np.linalg.solve(steps, falls)
    return point, (information + information.T) / 2


class Profile:
    """A `Fit`'s limits: where the log-likelihood, at its best in the rest, has fallen enough.

    For counts that is the approximate one, moved so that it peaks at the estimate.
    """

    def __init__(
        self, likelihood: Likelihood, top: Value, information: Floats, covariance: Floats
    ) -> None:
        """In the `covariance`, parameters on a limit are held there."""
        self._likelihood, self._top, self._covariance = likelihood, top, covariance
        self._errors, own = np.sqrt(np.diag(covariance)), likelihood.coordinates
        # With no noise left, the mean's error is no guide to its limits.
        is_pinned = (
            likelihood.is_unbounded and not likelihood.field.prior(own.theta(top.place)).independent
        )
        self._is_quadratic = (self._errors[own.size :] < _WELL_KNOWN).all() and not is_pinned
        self._unconstrained = inverse_among(information, np.ones(len(information), bool))
        self._estimate = top.place
        self._paths: dict[tuple[int, int], list[Value]] = {}

    def __call__(self, index: int, side: int, z: float, normal: float) -> float:
        own, place = self._likelihood.coordinates, self._estimate.copy()
        reach = (self._quadratic_reach if self._is_quadratic else self._reach)(index, side, z)
        place[index] += side * reach
        if np.isinf(reach):
            return float(self._likelihood.field.limits[index, int(side > 0)])
        return float(own.theta(np.clip(place, own.lower, own.upper))[index])

    def _quadratic_reach(self, index: int, side: int, z: float) -> float:
        """A parameter on a limit may leave it inwards, which can take this one farther."""
        own, place, free = self._likelihood.coordinates, self._estimate, self._unconstrained
        on_limit = (place == own.lower) | (place == own.upper)
        to_peak = free @ (gradient := self._top.gradient * on_limit)
        end = to_peak + side * free[index] * np.sqrt(
            (z**2 + gradient @ to_peak) / free[index, index]
        )
        is_inside = (own.lower <= place + end) & (place + end <= own.upper)
        return float(abs(end[index]) if is_inside[on_limit].all() else z * self._errors[index])

    def _reach(self, index: int, side: int, z: float) -> float:
        own, error = self._likelihood.coordinates, self._errors[index]
        end = (own.upper if side > 0 else own.lower)[index]
        if (index, side) not in self._paths:
            if not self._paths:
                every = np.ones(len(own.lower), bool)
                start = self._likelihood.at(self._top.place, self._top.data, 1e-3)
                self._top = climb(self._likelihood, start, every, 0.01, Budget(math.inf))
            self._paths[index, side] = [self._top]
        path, free = self._paths[index, side], np.arange(len(own.lower)) != index
        while self._top.value - (last := path[-1]).value < z**2 / 2:
            if last.place[index] == end or len(path) > _MOST_NODES:
                return math.inf
            if len(path) == 1:
                step = side * self._covariance[index] / error * 1.1
            else:  # Aim one deviate further, at the present slope.
                root = math.sqrt(2 * max(self._top.value - last.value, 0))
                step = last.place - path[-2].place
                step *= min((root + 0.5) / max(float(-last.gradient @ step), 1e-9), 2.5)
            step = _shortened(self._likelihood, step)
            start = self._likelihood.at(
                np.clip(last.place + step, own.lower, own.upper), last.data, 0.1
            )
            path.append(climb(self._likelihood, start, free, 0.04, Budget(math.inf)))
        self._likelihood.forget()
        after = next(at for at, node in enumerate(path) if self._top.value - node.value >= z**2 / 2)
        ends = path[after - 1 : after + 1]
        curve = CubicHermiteSpline(
            [abs(node.place - self._top.place)[index] for node in ends],
            [self._top.value - node.value for node in ends],
            [-side * node.gradient[index] for node in ends],
        )
        return float(curve.solve(z**2 / 2, extrapolate=False)[0])
