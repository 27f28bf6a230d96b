"""The estimate of a conditional autoregression's ρ, and the intervals that depend on it."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from mrfisher.gaussian.likelihood import Likelihood
from mrfisher.gaussian.pencil import NotPositive
from mrfisher.gaussian.profiles import root_of_drop
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError

_FARTHEST_LOGIT = 19.0
"""Of ρ's place in its range, whose ends are known to about 9 digits."""
_WELL_KNOWN = 0.2
"""With an error below this in that logit, the other parameters hardly feel ρ's."""
_FEW_COEFFICIENTS = 0.1
"""The variance is too low by p / n, which is p / √(2n) of its errors. This many do not matter."""
_NEGLIGIBLE = 9.0
"""A weight whose log is this far below the largest ends the sum over ρ."""


class Restricted(NamedTuple):
    """At one ρ: the restricted (REML) log-likelihood, and the regression."""

    value: float
    coefficients: Floats
    errors: Floats
    squares: float


class RhoProfile:
    """The likelihood at its best for each ρ, against the logit of ρ's place in its range."""

    def __init__(self, likelihood: Likelihood, low: float, high: float) -> None:
        self._likelihood, self._low, self._high = likelihood, low, high
        self._known: dict[float, tuple[float, float]] = {}
        self._restricted_at: dict[float, Restricted] = {}
        self.top = optimize.minimize_scalar(
            lambda logit: -self.at(logit)[0], (0, 1.5), method="brent", options={"xtol": 1e-5}
        ).x
        if abs(self.top) > _FARTHEST_LOGIT - 1:
            raise NoEstimateError(
                f'No estimate exists: "rho" runs to its limit of {self.rho(self.top):.6g}, as when '
                "the data are one smooth trend. Put the trend among the covariates.",
                ["rho"],
            )

    def rho(self, logit: float) -> float:
        return self._low + (self._high - self._low) * float(special.expit(logit))

    def at(self, logit: float) -> tuple[float, float]:
        """The log-likelihood, and the variance that gives it."""
        if abs(logit) > _FARTHEST_LOGIT:
            return self.at(np.sign(logit) * _FARTHEST_LOGIT)[0] - abs(logit), np.nan
        if logit not in self._known:
            phi, own = np.array([1, self.rho(logit)]), self._likelihood
            try:
                log_det, variance = own.log_det(phi), phi @ own.regression(phi).squares / own.seen
                self._known[logit] = (
                    own.value(log_det - own.seen * np.log(variance), own.seen),
                    variance,
                )
            except NotPositive:
                self._known[logit] = -1e100, np.nan
        return self._known[logit]

    def __call__(self, widening: Floats, theta: Floats, covariance: Floats, level: float) -> Floats:
        """For ρ, where the profile has fallen by the χ² limit.

        In a large sample the others are normal, the variance on a log scale. In a small one they
        allow for the fitted coefficients and for the error in ρ.
        """
        z, errors = widening * NormalDist().inv_cdf((1 + level) / 2), np.sqrt(np.diag(covariance))
        limits = theta[:, None] + np.outer(errors * z, [-1, 1])
        limits[-1] = theta[-1] * np.exp(np.array([-1, 1]) * z[-1] * errors[-1] / theta[-1])
        unit = errors[-2] * (1 / (theta[-2] - self._low) + 1 / (self._high - theta[-2]))
        coefficients, top, profile = len(theta) - 2, self.top, self._value
        is_biased = coefficients > _FEW_COEFFICIENTS * np.sqrt(2 * self._likelihood.seen)
        if (is_biased or unit > _WELL_KNOWN) and self._likelihood.seen > coefficients + 2:
            averaged = self._averaged_limits(unit, special.ndtr(-z[-1]))
            limits[:-2], limits[-1] = averaged[:-1], averaged[-1]
            if is_biased:
                profile = self._restricted_value
                top = optimize.minimize_scalar(
                    lambda logit: -profile(logit),
                    bounds=(-_FARTHEST_LOGIT, _FARTHEST_LOGIT),
                    options={"xatol": 0.02 * min(unit, 1)},
                ).x
        for end, way in enumerate((-1, 1)):
            steps = root_of_drop(partial(self._along, profile, top, way * unit), z[-2])
            limits[-2, end] = self.rho(
                np.clip(top + way * unit * steps, -_FARTHEST_LOGIT, _FARTHEST_LOGIT)
            )
        return limits

    def _value(self, logit: float) -> float:
        return self.at(logit)[0]

    def _restricted_value(self, logit: float) -> float:
        return self._restricted(logit).value

    @staticmethod
    def _along(profile: Callable[[float], float], top: float, unit: float, steps: float) -> float:
        """Past the ends of the range it falls, so that a search for a limit stops there."""
        logit = top + unit * steps
        inside = min(max(logit, -_FARTHEST_LOGIT), _FARTHEST_LOGIT)
        return profile(inside) - abs(logit - inside)

    def _restricted(self, logit: float) -> Restricted:
        if logit not in self._restricted_at:
            phi, likelihood = np.array([1, self.rho(logit)]), self._likelihood
            try:
                log_det, fitted = likelihood.log_det(phi), likelihood.regression(phi)
            except NotPositive:
                return Restricted(-1e100, np.empty(0), np.empty(0), np.nan)
            squares, freedom = phi @ fitted.squares, likelihood.seen - len(fitted.coefficients)
            value = log_det - np.linalg.slogdet(fitted.information)[1] - freedom * np.log(squares)
            errors = np.sqrt(abs(np.diag(np.linalg.inv(fitted.information))) * squares / freedom)
            self._restricted_at[logit] = Restricted(value / 2, fitted.coefficients, errors, squares)
        return self._restricted_at[logit]

    def _averaged_limits(self, unit: float, tail: float) -> Floats:
        """Of the coefficients and then the variance.

        At a known ρ they have exact t and χ² laws. Those are averaged over ρ, by its restricted
        likelihood and the arcsine law on its range.
        """
        nodes: list[tuple[float, Restricted]] = []
        for way in 1, -1:
            logit = self.top if way > 0 else self.top - min(unit, 1)
            while (
                abs(logit) <= _FARTHEST_LOGIT and (found := self._restricted(logit)).value > -1e99
            ):
                nodes.append((found.value - np.logaddexp(logit / 2, -logit / 2), found))
                if nodes[-1][0] < max(weight for weight, _ in nodes) - _NEGLIGIBLE:
                    break
                logit += way * min(unit, 1)
        weights = special.softmax([weight for weight, _ in nodes])
        _, centers, errors, squares = map(np.array, zip(*(own for _, own in nodes), strict=True))
        freedom = self._likelihood.seen - centers.shape[1]

        def limits_of(cdf: Callable[[float], Floats], ends: Floats) -> list[float]:
            """`ends` are each ρ's own limits, which bracket those of the mixture."""
            low, high = ends.min() - 1e-3 * np.ptp(ends), ends.max() + 1e-3 * np.ptp(ends)
            tolerance = 1e-6 * np.ptp(ends, axis=0).min()
            return [
                optimize.brentq(
                    lambda x, share=share: weights @ cdf(x) - share, low, high, xtol=tolerance
                )
                for share in (tail, 1 - tail)
            ]

        tails = np.array([[tail], [1 - tail]])
        rows = [
            limits_of(
                lambda x, center=center, error=error: special.stdtr(freedom, (x - center) / error),  # type: ignore[misc]
                center + error * special.stdtrit(freedom, tails),
            )
            for center, error in zip(centers.T, errors.T, strict=True)
        ]
        logs = np.log(squares / special.chdtri(freedom, tails))
        variance = limits_of(lambda x: special.chdtrc(freedom, squares / np.exp(x)), logs)
        return np.array([*rows, np.exp(variance)])
