"""The mean and covariance of Φ as derivatives of log C, by central differences."""

import itertools
from dataclasses import dataclass

import numpy as np

from mrfisher.runtime.arrays import Booleans, Floats

_FIRST_STEP, _LARGEST_STEP = 0.02, 0.125


@dataclass(frozen=True, eq=False)
class Derivatives:
    """log C and its derivatives at one θ, with bounds on their errors, entry by entry."""

    log_c: float
    mean: Floats
    covariance: Floats
    mean_error: Floats
    covariance_error: Floats


@dataclass(frozen=True, eq=False)
class Stencil:
    """`reach` points on each side of θ, along each axis and each sum of two axes."""

    theta: Floats
    steps: Floats
    reach: int

    @classmethod
    def first_guess(cls, theta: Floats, deviations: Floats, reach: int) -> Stencil:
        """Steps of 0.1 / sd(Φ), since the curvature of log C can change over 1 / sd(Φ)."""
        return cls(theta, np.minimum(0.1 / deviations, _FIRST_STEP), reach)

    def retuned(self, values: Floats, noise: float) -> Stencil | None:
        """Steps that better balance truncation and rounding error, or None if these are close."""
        _, (_, bend_errors) = self._quotients(values)
        errors = np.nan_to_num(bend_errors[np.equal(*np.transpose(self._axes))], nan=noise)
        # A truncation error below the rounding noise cannot be measured, so just enlarge the step.
        factors = np.where(
            errors < 8 * noise, 4, (8 * noise / (errors + noise)) ** (0.5 / self.reach)
        )
        steps = np.minimum(self.steps * factors, _LARGEST_STEP)
        is_near = abs(np.log(steps / self.steps)).max() < 0.7
        return None if is_near else Stencil(self.theta, steps, self.reach)

    @property
    def _axes(self) -> list[tuple[int, int]]:
        return list(itertools.combinations_with_replacement(range(len(self.theta)), 2))

    @property
    def points(self) -> list[Floats]:
        """θ first, and then the others."""
        units = np.diag(self.steps)
        directions = [units[i] + (i != j) * units[j] for i, j in self._axes]
        multiples = [sign * k for k in range(1, self.reach + 1) for sign in (1, -1)]
        return [self.theta] + [self.theta + k * d for d in directions for k in multiples]

    @property
    def is_inner(self) -> Booleans:
        """Which of the `points` are θ and its nearest."""
        return np.append(True, np.tile(np.arange(2 * self.reach) < 2, len(self._axes)))

    def completed(self, inner: Floats, earlier: Floats) -> Floats:
        """Values at all the points from those at the inner ones, and an `earlier` set of them all.

        The change between the two is taken as quadratic.
        """
        change = inner - earlier[self.is_inner]
        ahead, behind = (change[1:] - change[0]).reshape(-1, 2, 1).swapaxes(0, 1)
        multiples = np.outer(np.arange(1, self.reach + 1), [1, -1]).ravel()
        curve = multiples * (ahead - behind) / 2 + multiples**2 * (ahead + behind) / 2
        return earlier + change[0] + np.append(0, curve)

    def derivatives(self, values: Floats, noise: float) -> Derivatives:
        """From log C at the `points`, each good to `noise`.

        The error allows for the noise, and for the change from leaving out the outermost points.
        """
        (slopes, slope_errors), (bends, bend_errors) = self._quotients(values)
        rows, columns = np.transpose(self._axes)
        on_axis = rows == columns

        def matrix(along: Floats, sign: int) -> Floats:
            mixed = (along + sign * (along[on_axis][rows] + along[on_axis][columns])) / 2
            entries = np.empty((len(self.theta),) * 2)
            entries[rows, columns] = entries[columns, rows] = np.where(on_axis, along, mixed)
            return entries / np.outer(self.steps, self.steps)

        return Derivatives(
            float(values[0]),
            slopes[on_axis] / self.steps,
            matrix(bends, -1),
            (slope_errors[on_axis] + noise) / self.steps,
            matrix(bend_errors + 4 * noise, 1),
        )

    def _quotients(self, values: Floats) -> list[tuple[Floats, Floats]]:
        """The first and second difference along each direction, each with its error."""
        sides = (values[1:] - values[0]).reshape(-1, self.reach, 2)
        multiples = np.arange(1, self.reach + 1)
        slopes = (sides[..., 0] - sides[..., 1]) / (2 * multiples)
        return [_at_zero_step(slopes), _at_zero_step(sides.sum(axis=-1) / multiples**2)]


def _at_zero_step(quotients: Floats) -> tuple[Floats, Floats]:
    """Richardson's extrapolation of quotients at steps 1, 2, ..., and its last correction."""

    def extrapolated(count: int) -> Floats:
        powers = np.vander(np.arange(1.0, count + 1) ** 2, increasing=True)
        return quotients[:, :count] @ np.linalg.inv(powers)[0]

    best = extrapolated(quotients.shape[1])
    return best, abs(best - extrapolated(quotients.shape[1] - 1))
