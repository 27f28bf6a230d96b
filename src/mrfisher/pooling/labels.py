"""The pseudo-likelihood of several sets of labels: the start of every pooled fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mrfisher.estimators import sandwich
from mrfisher.estimators.existence import require_beaten, unbounded_error
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.incomplete import Slopes
from mrfisher.estimators.newton import Point, StepMetric, step_metric
from mrfisher.estimators.pseudolikelihood import maximum_of
from mrfisher.models.links import Link
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError


class PooledLabels:
    """Parameters that no link reaches are held at 0."""

    def __init__(self, parts: Sequence[tuple[Fitting, Link]], names: tuple[str, ...]) -> None:
        self.parts, self._names, self._run = parts, names, parts[0][0].run
        self._is_idle = ~np.isin(range(len(names)), np.hstack([link.where for _, link in parts]))

    @cached_property
    def metric(self) -> StepMetric:
        own = [(step_metric(part.model), link) for part, link in self.parts]
        sites = [part.observed.labels.size for part, _ in self.parts]
        return StepMetric(
            np.average([link.matrix(each.per_site) for each, link in own], 0, sites),
            np.array([link.absolute.vector(e.largest_changes) for e, link in own]).max(axis=0),
        )

    def at(self, theta: Floats) -> Point:
        points = [(part.pseudo.at(link.own(theta)), link) for part, link in self.parts]
        return replace(
            points[0][0],
            theta=theta,
            gradient=np.sum([link.vector(own.gradient) for own, link in points], axis=0),
            information=np.diag(1.0 * self._is_idle)
            + sum(link.matrix(own.information) for own, link in points),
        )

    def maximum(self, penalty: float) -> Point:
        """Raises Unbounded if there is none."""
        start = np.zeros(len(self._names))
        return maximum_of(self.at, self.metric, penalty, start, self._run.budget)

    def no_estimate(self, direction: Floats, method: str) -> NoEstimateError:
        return unbounded_error(self._names, self.metric.largest_changes, direction, method)

    def require_beaten(self, direction: Floats) -> None:
        """Raise NoEstimateError if each model's data score the most that they can along it."""
        largest = (abs(direction) * self.metric.largest_changes).max()
        for part, link in self.parts:
            own = link.own(direction)
            if (abs(own) * part.model.largest_changes).max() > 1e-3 * largest:
                try:
                    require_beaten(part.model, part.observed.labels, own, self._run)
                except NoEstimateError:
                    continue
                return
        raise self.no_estimate(direction, "mle")

    def slopes(self, theta: Floats) -> list[tuple[Slopes, Floats]]:
        """For each part, the pseudo-likelihood's slopes and the variance of its gradient."""
        found = []
        for part, link in self.parts:
            point = part.pseudo.at(link.own(theta))
            variance = sandwich.gradient_variance(part.pseudo, point, self._run)
            information, nothing = link.matrix(point.information), np.zeros((link.size,) * 2)
            own = Slopes(link.vector(point.gradient), information, nothing, nothing, nothing, 0, "")
            found.append((own, link.matrix(variance)))
        return found
