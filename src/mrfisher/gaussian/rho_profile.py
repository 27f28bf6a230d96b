"""The estimate of a conditional autoregression's ρ, and the intervals that depend on it."""

from collections.abc import Callable
from functools import partial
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
_MANY, _MOST_INTERPOLATIONS, _SETTLED = 1000, 8, 2e-5
_NEGLIGIBLE = 9.0
"""A log-likelihood this far below the largest ends the range of ρ that matters."""


class Restricted(NamedTuple):
    """At one ρ: the restricted (REML) log-likelihood, and the regression."""

    value: float
    coefficients: Floats
    errors: Floats
    squares: float


class RhoProfile:
    """The likelihood at its best for each ρ, against the logit of ρ's place in its range."""

    def __init__(self, likelihood: Likelihood, low: float, high: float, has_low: bool) -> None:
        """`has_low` says that the lower limit is itself valid."""
        self._likelihood, self._low, self._high, self._has_low = likelihood, low, high, has_low
        self._powers = np.arange(len(likelihood.pencil.matrices))
        self._known: dict[float, tuple[float, float]] = {}
        self._limits_at: dict[float, Floats] = {}
        self._restricted_at: dict[float, Restricted] = {}
        top = self._sharp_peak() if likelihood.seen > _MANY else None
        self.top = self._peak(self._value) if top is None else top

    def _sharp_peak(self) -> float | None:
        """From the pseudo-likelihood's peak, by interpolating cubics. None if that fails.

        Each value costs a factorisation, and this needs five where Brent's method needs thirteen.
        """
        pseudo = self._likelihood.pseudolikelihood()
        start = optimize.minimize_scalar(
            lambda logit: -pseudo(self._phi(logit)), bounds=(-6, 6), options={"xatol": 0.05}
        ).x
        tried = list(start + 6 / np.sqrt(self._likelihood.seen) * np.array([-1, 1, 0]))
        for _ in range(_MOST_INTERPOLATIONS):
            best = max(tried, key=self._value)
            near = np.array(sorted(tried, key=lambda logit: abs(logit - best))[:4])
            drops = [self._value(logit) - self._value(best) for logit in near]
            slope, bend, twist = [*np.linalg.solve(np.vander(near - best), drops)[-2::-1], 0][:3]
            if bend >= 0 or (root := bend**2 - 3 * slope * twist) <= 0:
                return None
            if abs(step := slope / (np.sqrt(root) - bend)) < _SETTLED and len(tried) > 3:
                return float(best)
            if abs(best + step) > _FARTHEST_LOGIT / 2 or abs(near - best - step).min() < 1e-9:
                return None
            tried.append(best + np.clip(step, -1.5, 1.5))
        return None

    def _peak(self, profile: Callable[[float], float]) -> float:
        top = optimize.minimize_scalar(
            lambda logit: -self._along(profile, 0, 1, logit),
            (0, 1.5),
            method="brent",
            options={"xtol": 1e-5},
        ).x
        if self._has_low and profile(-_FARTHEST_LOGIT) > profile(max(top, -_FARTHEST_LOGIT)) - 1e-7:
            return -_FARTHEST_LOGIT
        if abs(top) > _FARTHEST_LOGIT - 1:
            raise NoEstimateError(
                f'No estimate exists: "rho" runs to its limit of {self.rho(top):.6g}, as when '
                "the data are one smooth trend. Put the trend among the covariates.",
                ["rho"],
            )
        return float(top)

    def estimate(self, reml: bool) -> Floats:
        """ρ and the variance."""
        if not reml:
            return np.array([self.rho(self.top), self.at(self.top)[1]])
        own = self._restricted(top := self._peak(self._restricted_value))
        return np.array([self.rho(top), own.squares / (self._likelihood.seen - len(own.errors))])

    def rho(self, logit: float) -> float:
        if self._has_low and logit <= -_FARTHEST_LOGIT:
            return self._low
        return self._low + (self._high - self._low) * float(special.expit(logit))

    def _phi(self, logit: float) -> Floats:
        return np.power(self.rho(logit), self._powers, dtype=float)

    def at(self, logit: float) -> tuple[float, float]:
        """The log-likelihood, and the variance that gives it."""
        if abs(logit) > _FARTHEST_LOGIT:
            return self.at(np.sign(logit) * _FARTHEST_LOGIT)[0] - abs(logit), np.nan
        if logit not in self._known:
            phi, own = self._phi(logit), self._likelihood
            try:
                log_det, variance = (
                    own.log_det(phi),
                    float(phi @ own.regression(phi).squares) / own.seen,
                )
                self._known[logit] = (
                    own.value(log_det - own.seen * np.log(variance), own.seen),
                    variance,
                )
            except NotPositive:
                self._known[logit] = -1e100, np.nan
        return self._known[logit]

    def limit(
        self,
        widening: Floats,
        theta: Floats,
        covariance: Floats,
        index: int,
        side: int,
        z: float,
        normal: float,
    ) -> float:
        """For ρ, where the profile has fallen by the χ² limit.

        In a large sample the others are normal, the variance on a log scale. In a small one they
        allow for the fitted coefficients and for the error in ρ.
        """
        errors, coefficients, seen = (
            np.sqrt(np.diag(covariance)),
            len(theta) - 2,
            self._likelihood.seen,
        )
        above = max(theta[-2] - self._low, errors[-2] * self._has_low)
        unit = errors[-2] * (1 / above + 1 / (self._high - theta[-2]))
        is_biased = coefficients > _FEW_COEFFICIENTS * np.sqrt(2 * seen) and seen > coefficients + 2
        if index == coefficients:
            return self._rho_limit(side * unit, widening[index] * z, is_biased)
        if is_biased or (unit > _WELL_KNOWN and seen > coefficients + 2):
            if z not in self._limits_at:
                tail = special.ndtr(-widening[-1] * z)
                self._limits_at[z] = self._small_sample_limits(min(unit, 1) / 2, tail)
            return float(self._limits_at[z][min(index, coefficients), int(side > 0)])
        if index < coefficients:
            return normal
        return float(theta[-1] * np.exp(side * widening[-1] * z * errors[-1] / theta[-1]))

    def _rho_limit(self, unit: float, z: float, is_biased: bool) -> float:
        top, profile = self.top, self._restricted_value if is_biased else self._value
        if is_biased:
            top = optimize.minimize_scalar(
                lambda logit: -profile(logit),
                bounds=(-_FARTHEST_LOGIT, _FARTHEST_LOGIT),
                options={"xatol": 0.02 * min(abs(unit), 1)},
            ).x
        if self._has_low:  # The profile is flat in the logit near that end, so it is bracketed.
            level, end = profile(top) - z**2 / 2, np.sign(unit) * _FARTHEST_LOGIT
            if profile(end) > level:
                return self.rho(end)
            return self.rho(optimize.brentq(lambda at: profile(at) - level, top, end, xtol=1e-3))
        steps = root_of_drop(partial(self._along, profile, top, unit), z)
        return self.rho(np.clip(top + unit * steps, -_FARTHEST_LOGIT, _FARTHEST_LOGIT))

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
            phi, likelihood = self._phi(logit), self._likelihood
            try:
                log_det, fitted = likelihood.log_det(phi), likelihood.regression(phi)
            except NotPositive:
                return Restricted(-1e100, np.empty(0), np.empty(0), np.nan)
            squares, freedom = (
                float(phi @ fitted.squares),
                likelihood.seen - len(fitted.coefficients),
            )
            if squares <= 0:  # Rounding, beside a singular precision.
                return Restricted(-1e100, np.empty(0), np.empty(0), np.nan)
            value = log_det - np.linalg.slogdet(fitted.information)[1] - freedom * np.log(squares)
            errors = np.sqrt(abs(np.diag(np.linalg.inv(fitted.information))) * squares / freedom)
            self._restricted_at[logit] = Restricted(value / 2, fitted.coefficients, errors, squares)
        return self._restricted_at[logit]

    def _small_sample_limits(self, step: float, tail: float) -> Floats:
        """Of the coefficients and then the variance, which at a known ρ have exact t and χ² laws.

        A coefficient's interval is the union over ρ of those that the restricted likelihood ratio
        allows. The variance's law is averaged over ρ, with the arcsine law on its range.
        """
        nodes = self._nodes(step, max(_NEGLIGIBLE, special.ndtri(tail) ** 2))
        logits = np.array(list(nodes))
        values, centers, errors, squares = map(np.array, zip(*nodes.values(), strict=True))
        seen = self._likelihood.seen
        freedom, drops = seen - centers.shape[1], 2 * (values.max() - values)
        allowed = np.log1p(special.stdtrit(freedom, tail) ** 2 / freedom) - drops / seen
        reach = errors * np.sqrt(freedom * np.expm1(np.maximum(allowed, 0)))[:, None]
        lower, upper = (centers - reach)[allowed >= 0], (centers + reach)[allowed >= 0]

        weights = special.softmax(values - np.logaddexp(logits / 2, -logits / 2))
        ends = np.log(squares / special.chdtri(freedom, [[tail], [1 - tail]]))

        def excess(log_variance: float, share: float) -> float:
            return weights @ special.chdtrc(freedom, squares / np.exp(log_variance)) - share

        bracket = ends.min() - 1e-3, ends.max() + 1e-3
        variance = [optimize.brentq(excess, *bracket, (share,)) for share in (tail, 1 - tail)]
        return np.vstack([np.c_[lower.min(axis=0), upper.max(axis=0)], np.exp(variance)])

    def _nodes(self, step: float, drop: float) -> dict[float, Restricted]:
        """Evenly spaced logits, out to where the restricted likelihood has fallen by `drop`."""
        nodes: dict[float, Restricted] = {}
        for way in step, -step:
            logit = self.top if way > 0 else self.top + way
            while abs(logit) <= _FARTHEST_LOGIT and self._restricted_value(logit) > -1e99:
                nodes[logit] = self._restricted(logit)
                if nodes[logit].value < max(node.value for node in nodes.values()) - drop:
                    break
                logit += way
        return nodes
