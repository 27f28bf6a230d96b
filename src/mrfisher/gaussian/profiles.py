"""Where a profile likelihood has fallen far enough to end an interval."""

import math
from collections.abc import Callable

_MOST_STEPS = 60


def root_of_drop(profile: Callable[[float], float], z: float) -> float:
    """The t > 0 at which profile(t) is z²/2 below profile(0), for t in rough standard errors.

    The root of twice the drop is nearly linear in t, so secants need few evaluations.
    """
    top, inside, outside, last, steps = profile(0), 0.0, math.inf, (0.0, 0.0), z
    for _ in range(_MOST_STEPS):
        root = math.sqrt(2 * max(top - profile(steps), 0))
        if abs(root - z) < 1e-3 * z or outside - inside < 1e-6:
            break
        inside, outside = (steps, outside) if root < z else (inside, steps)
        slope = (root - last[1]) / (steps - last[0])
        last, steps = (steps, root), steps + (z - root) / slope if 0 < slope < 1e6 else math.nan
        if not inside < steps < min(outside, 4 * last[0]):
            steps = min((inside + outside) / 2, 2 * last[0])
    return steps
