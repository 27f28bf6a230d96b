"""L-BFGS (Liu and Nocedal, 1989), with a preconditioner that follows the iterates.

SciPy's takes no such preconditioner. With many parameters, it also spends more on bounds that we
do not have than the likelihood costs.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import saxpy

from mrfisher.runtime.arrays import Array, Floats

type Preconditioner = Callable[[Array], Array]

_PAIRS, _STEPS_PER_PRECONDITIONER, _WINDOW = 5, 5, 10
_MOST_HALVINGS = 40
_ERRORS = 1e-3
"""The distance from the minimum that is ignored, in standard errors of a typical parameter."""


class Loss(NamedTuple):
    """A negative log-likelihood at one point.

    Attributes:
        preconditioner: Makes a rough inverse of the Hessian, for vectors in single precision.
    """

    value: float
    gradient: Floats
    preconditioner: Callable[[], Preconditioner]


def minimize(loss: Callable[[Floats], Loss], size: int, limit: int) -> tuple[Floats, int, bool]:
    """The minimum of a convex loss from 0, the steps taken, and whether they converged."""
    point, pairs = np.zeros(size), deque[tuple[Array, Array, float]](maxlen=_PAIRS)
    here = loss(point)
    # The direction need not be exact, and single precision halves its traffic in memory.
    values, gradient = [here.value], here.gradient.astype(np.float32)
    for steps in range(limit):
        if steps % _STEPS_PER_PRECONDITIONER == 0:
            inverse = here.preconditioner()
        step = _direction(gradient, pairs, inverse)
        slope = float(step @ gradient)
        if len(values) > _WINDOW and values[-1 - _WINDOW] - here.value < size * _ERRORS**2 / 2:
            return point, steps, True
        for _ in range(_MOST_HALVINGS):
            there = loss(moved := point + step)
            if there.value <= here.value + 1e-4 * slope:
                break
            step, slope = step / 2, slope / 2
            if -slope < 1e-15 * abs(here.value):
                return point, steps, float(gradient @ inverse(gradient)) < size * _ERRORS**2
        else:
            return point, steps, False
        before, gradient = gradient, there.gradient.astype(np.float32)
        change = gradient - before
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
        point, here = moved, there
        values.append(here.value)
    return point, limit, False


def _direction(
    gradient: Array, pairs: deque[tuple[Array, Array, float]], inverse: Preconditioner
) -> Array:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(float(step @ direction) / curvature)
        direction = saxpy(change, direction, a=-shares[-1])
    direction = inverse(direction)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / float(change @ inverse(change))
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction = saxpy(step, direction, a=share - float(change @ direction) / curvature)
    return direction
