"""Firth's (1993) estimator: the likelihood times the root of its information's determinant.

That removes the first term of the bias, and the estimate is finite even where the MLE is not.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from mrfisher.estimators import sandwich
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.mple import with_usable_rows
from mrfisher.estimators.network_fit import by_node_regressions, has_enough_rows
from mrfisher.estimators.newton import Point, maximize, step_metric
from mrfisher.estimators.result import Fit
from mrfisher.exact.choice import without_sampling
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError, OutOfReachError

_MOST_LISTED, _FEW_PARAMETERS, _NUDGE, _EXACT_SECONDS = 1e7, 6, 1e-4, 0.3

type Slopes = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""At θ: the gradient, the information, and the gradient of the log of its determinant."""


def by_firth(fitting: Fitting, options: Options) -> Fit:
    """With the likelihood if it is cheap and nothing is missing, and else the pseudo-likelihood."""
    model = fitting.model
    if fitting.observed.missing is None:
        if model.graph.size * math.log(model.states) <= math.log(_MOST_LISTED / len(model.names)):
            top = _maximum(fitting, _by_listing(fitting))
            return fitting.result("firth", "enumeration", top.theta + top.step, top.covariance)
        if len(model.names) <= _FEW_PARAMETERS:
            try:
                top = _maximum(fitting, _by_differences(fitting))
                return fitting.result("firth", "exact", top.theta + top.step, top.covariance)
            except OutOfReachError:
                pass
    if has_enough_rows(fitting):
        return with_usable_rows(by_node_regressions(fitting, True, options.check), fitting)
    if fitting.pseudo.usable is not None and not fitting.pseudo.usable.any():
        raise NoEstimateError('No site was seen with all its neighbours. Use method="mle".')
    top = _maximum(fitting, fitting.pseudo.with_log_determinant)
    theta = top.theta + top.step
    covariance = sandwich.from_data(fitting.pseudo, top, 0)
    if covariance is None:
        covariance = sandwich.simulated(fitting.pseudo, theta, 0, fitting.run)
    result = fitting.result("firth", "pseudo-likelihood, sandwich", theta, covariance)
    return with_usable_rows(result, fitting)


def _maximum(fitting: Fitting, slopes: Slopes) -> Point:
    def objective(theta: Floats, last: Point | None) -> Point:
        fitting.run.budget.require("before Firth's estimate was found")
        gradient, information, penalty = slopes(theta)
        return Point(theta, gradient + penalty / 2, information, None, "", 1e-5)

    return maximize(objective, np.zeros(len(fitting.model.names)), step_metric(fitting.model), 1)


def _by_listing(fitting: Fitting) -> Slopes:
    from scipy.special import softmax

    model, seen, count = fitting.model, fitting.statistics.mean(axis=0), len(fitting.statistics)
    listed = model.statistics(model.graph.in_shape(_labellings(model)))

    def slopes(theta: Floats) -> tuple[Floats, Floats, Floats]:
        chances = softmax(listed @ theta)
        centered = listed - (mean := chances @ listed)
        covariance = centered.T * chances @ centered
        squares = np.vecdot(
            centered, centered @ Point(theta, theta, covariance, None, "").covariance
        )
        return count * (seen - mean), count * covariance, chances * squares @ centered

    return slopes


def _labellings(model: Model) -> Floats:
    if model.base is None:
        return np.array(list(itertools.product(range(model.states), repeat=model.graph.size)))
    rows = np.array(list(itertools.product(*map(np.flatnonzero, model.base.unary > -np.inf))))
    return (
        rows[[model.base.factors.total(row) > -np.inf for row in rows]]
        if model.has_joint_zeros
        else rows
    )


def _by_differences(fitting: Fitting) -> Slopes:
    model, seen, count = fitting.model, fitting.statistics.mean(axis=0), len(fitting.statistics)

    def slopes(theta: Floats) -> tuple[Floats, Floats, Floats]:
        steps = np.diag(_NUDGE / model.largest_changes)
        here, *moved = (
            without_sampling(model, theta + step, 1e-8, "auto", _EXACT_SECONDS, fitting.run)
            for step in (0 * theta, *steps)
        )
        first, *others = (np.linalg.slogdet(own.covariance)[1] for own in (here, *moved))
        penalty = (np.array(others) - first) / np.diag(steps)
        return count * (seen - here.mean), count * here.covariance, penalty

    return slopes
