"""E[Φ] along one parameter's axis. Its slope is the information, so few nodes suffice."""

import numpy as np

from mrfisher.engines.planner import Request, summable_moments
from mrfisher.models.identifiability import information_at_zero
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_NODE_RTOL = 0.03
_MOST_NODES = 400
_FROZEN_LOG_ODDS, _FROZEN_SHARE = 50, 1e-20


class MeanCurve:
    """Any other parameters keep their values in `through`."""

    def __init__(
        self, model: Model, method: str, run: Run, axis: int = 0, through: Floats | None = None
    ) -> None:
        self.model, self._run, self.axis = model, run, axis
        self._request = Request.checked(method, _NODE_RTOL, None)
        self._through = np.zeros(1) if through is None else through
        self.nodes: dict[float, Moments] = {}

    def at(self, theta: float) -> Moments:
        if theta not in self.nodes:
            point = np.where(np.arange(len(self._through)) == self.axis, theta, self._through)
            self.nodes[theta] = summable_moments(self.model, point, self._request, self._run)
        return self.nodes[theta]

    def thawed(self, theta: float) -> float:
        """θ, or a value nearer to 0 beyond which the field is frozen.

        The most heavily loaded site freezes first, which may be long before the rest do.
        """
        model, axis = self.model, self.axis
        end = float(np.copysign(_FROZEN_LOG_ODDS / model.largest_changes[axis], theta))
        least = _FROZEN_SHARE * information_at_zero(model)[axis, axis]
        while abs(end) < abs(theta) and self.at(end).covariance[axis, axis] > least:
            end *= 2
        return min(theta, end, key=abs)

    def traced(self, thetas: list[float], steps: int) -> tuple[Floats, Floats]:
        """So many steps between each two of these rising values, and the (steps, M) means there.

        They lie on the cubic through the means and slopes at the values.
        """
        from scipy.interpolate import CubicHermiteSpline

        nodes = list(map(self.at, thetas))
        slopes = [node.covariance[self.axis] for node in nodes]
        spline = CubicHermiteSpline(thetas, [node.mean for node in nodes], slopes)
        grid = np.interp(np.arange(steps * (len(nodes) - 1) + 1) / steps, range(len(nodes)), thetas)
        return grid, spline(grid)

    def solve(self, means: Floats, start: float) -> Floats:
        """The θ at which the model has each mean: its maximum-likelihood estimate. NaN if none."""
        shortest = 1 / self.model.largest_changes[0]
        for sign, goal in (-1, means.min(initial=np.inf)), (1, means.max(initial=-np.inf)):
            theta = start
            while len(self.nodes) < _MOST_NODES:
                # The limit grows, since one hub would otherwise make every step tiny.
                node, longest = self.at(theta), max(shortest, abs(theta - start) / 8)
                # Past the end of its range the mean stops moving, and no estimate exists.
                is_stuck = node.covariance[0, 0] * longest < 1e-6 * sign * (goal - node.mean[0])
                if theta != start and (sign * (node.mean[0] - goal) >= 0 or is_stuck):
                    break
                theta += sign * min(0.7 / np.sqrt(node.covariance[0, 0]), longest)
        grid, traced = self.traced(sorted(self.nodes), 64)
        return np.interp(means, np.maximum.accumulate(traced[:, 0]), grid, np.nan, np.nan)
