"""A fit's intervals, and the p-values that agree with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from mrfisher.runtime.arrays import Floats

type Limit = Callable[[int, int, float, float], float]
"""A parameter's limit, from its position, the side (−1 or 1), the normal quantile z of the level,
and the normal limit."""

USUAL_LEVEL = 0.95
_FARTHEST = 5.0
"""Past this z, where p is 6e-7, the profile is extrapolated and not followed."""
_MOST_STEPS, _TOLERANCE = 12, 0.004


@dataclass(frozen=True, eq=False)
class Intervals:
    """Normal limits about `theta`, unless there are posterior draws or a `profile`.

    Attributes:
        error: (M,) the whole error of each estimate.
        offsets: (draws, M) posterior draws less `theta`.
    """

    theta: Floats
    error: Floats
    offsets: Floats | None = None
    profile: Limit | None = None
    _known: dict[tuple[int, int, float], float] = field(default_factory=dict)

    def at(self, level: float, count: int | None = None) -> Floats:
        """The (count, 2) limits of the first parameters; by default, of all."""
        limits = self.plain(level)[:count]
        for index, end in np.ndindex(limits.shape) if self.profile else ():
            limits[index, end] = self._limit(index, 2 * end - 1, quantile_for(level))
        return limits

    def plain(self, level: float) -> Floats:
        """Without the profile."""
        z = quantile_for(level)
        if self.offsets is None:
            return self.theta[:, None] + np.outer(self.error, [-z, z])
        return (self.theta + np.quantile(self.offsets, [(1 - level) / 2, (1 + level) / 2], 0)).T

    def p_values(self, count: int | None = None) -> Floats:
        """For each parameter, one less the level whose interval ends at 0."""
        if self.offsets is not None:
            return np.array(list(map(_tail, (self.theta + self.offsets).T[:count])))
        sizes = (abs(self.theta) / self.error)[:count]
        roots = map(self._root, range(len(sizes)), sizes, strict=True) if self.profile else sizes
        return np.array([math.erfc(root / math.sqrt(2)) for root in roots])

    def _limit(self, index: int, side: int, z: float) -> float:
        assert self.profile is not None
        if (key := (index, side, z)) not in self._known:
            self._known[key] = self.profile(*key, self.theta[index] + side * z * self.error[index])
        return self._known[key]

    def _root(self, index: int, wald: float) -> float:
        """The z at which the limit on the side of 0 reaches it. It is nearly linear in z."""
        size, side = abs(self.theta[index]), -1 if self.theta[index] > 0 else 1
        z, inside, outside, last = quantile_for(USUAL_LEVEL), 0.0, math.inf, (0.0, 0.0)
        for step in range(_MOST_STEPS):
            reach = side * (self._limit(index, side, z) - self.theta[index])
            slope = (reach - last[1]) / (z - last[0])
            guess = z + (size - reach) / slope if 0 < slope < math.inf else math.nan
            if reach == size > 0:  # It has stopped on a boundary at 0, at some smaller z.
                guess = math.nan
            inside, outside = (z, outside) if reach < size else (inside, z)
            is_normal = step == 0 and math.isclose(guess, wald, rel_tol=1e-6)
            is_far = inside >= _FARTHEST or (step == 0 and guess > 2 * _FARTHEST)
            is_last = is_normal or is_far or isinstance(self.profile, Saved)
            if not inside <= guess <= outside:
                guess = min((inside + outside) / 2, 2 * z)
            if is_last or abs(guess - z) < _TOLERANCE:
                return guess
            last, z = (z, reach if reach < math.inf else math.nan), min(guess, _FARTHEST)
        return z


@dataclass(frozen=True, eq=False)
class Saved:
    """The (M, 2) profile limits of a fit that was loaded from a file."""

    limits: Floats

    def __call__(self, index: int, side: int, z: float, normal: float) -> float:
        if z != quantile_for(USUAL_LEVEL):
            raise ValueError(
                "Only the 95% profile intervals were saved. For others, fit again with no "
                "checkpoint."
            )
        limit = float(self.limits[index, int(side > 0)])
        return side * math.inf if math.isnan(limit) else limit


def quantile_for(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return NormalDist().inv_cdf((1 + level) / 2)


def _tail(draws: Floats) -> float:
    """Twice the posterior chance of the other sign, and no less than one draw would give."""
    below = np.interp(0, np.sort(draws), np.linspace(0, 1, len(draws)))
    return float(2 * max(min(below, 1 - below), 1 / len(draws)))
