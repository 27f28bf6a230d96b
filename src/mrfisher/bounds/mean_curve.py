"""E[Φ] as a function of a single parameter. Its slope is the information, so few nodes suffice."""

from typing import Any

import numpy as np

from mrfisher.bounds.engines import Request, compute_moments
from mrfisher.diagnostics.moments import Moments
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_NODE_RTOL = 0.03
_MOST_NODES = 400
_FROZEN_LOG_ODDS = 100


class MeanCurve:
    def __init__(self, model: Model, method: str, run: Run) -> None:
        self._model, self._request, self._run = (
            model,
            Request.checked(method, _NODE_RTOL, None),
            run,
        )
        self.reach = _FROZEN_LOG_ODDS / float(model.largest_changes[0])
        self.nodes: dict[float, Moments] = {}

    def at(self, theta: float) -> Moments:
        if theta not in self.nodes:
            self.nodes[theta] = compute_moments(
                self._model, np.array([theta]), self._request, self._run
            )
        return self.nodes[theta]

    def spline(self, thetas: list[float]) -> Any:
        """The cubic through the means and slopes at these rising values."""
        from scipy.interpolate import CubicHermiteSpline

        nodes = list(map(self.at, thetas))
        return CubicHermiteSpline(
            thetas, [n.mean[0] for n in nodes], [n.covariance[0, 0] for n in nodes]
        )

    def solve(self, means: Floats, start: float) -> Floats:
        """The θ at which the model has each mean: its maximum-likelihood estimate. NaN if none."""
        longest = 1 / self._model.largest_changes[0]
        for sign, goal in (-1, means.min(initial=np.inf)), (1, means.max(initial=-np.inf)):
            theta = start
            while len(self.nodes) < _MOST_NODES:
                node = self.at(theta)
                # Past the end of its range the mean stops moving, and no estimate exists.
                is_stuck = node.covariance[0, 0] * longest < 1e-6 * sign * (goal - node.mean[0])
                if theta != start and (sign * (node.mean[0] - goal) >= 0 or is_stuck):
                    break
                theta += sign * min(0.7 / np.sqrt(node.covariance[0, 0]), longest)
        thetas = sorted(self.nodes)
        grid = np.interp(np.arange(64 * len(thetas) - 63) / 64, range(len(thetas)), thetas)
        return np.interp(
            means, np.maximum.accumulate(self.spline(thetas)(grid)), grid, np.nan, np.nan
        )
