"""The log-likelihood of a latent field's data, in coordinates that suit Newton's method."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from mrfisher.gaussian.latent.approximation import Approximation, PseudoData
from mrfisher.gaussian.latent.family import LatentField
from mrfisher.gaussian.latent.propagation import first_guess, propagate
from mrfisher.runtime.arrays import Booleans, Floats

_FARTHEST_LOGIT, _FARTHEST_FOR_SAR = 14.0, 9.0
"""The precision of a SAR is a square, so it turns singular sooner."""
_LEAST_NOISE = 1e-8
"""Measurements get this share of their variance as noise, which keeps their weights finite."""
_RIDGE = 0.02
"""For the parameters of the covariance, where the data say nothing."""


class Coordinates:
    """β as it is; ρ by a logit, with any valid end at a finite place; a variance v by log(1 + v/c).

    Attributes:
        units: c for the field's variance and for that of any noise, about their errors at 0.
        largest: The field's variance is sought up to this.
    """

    def __init__(self, field: LatentField, units: Floats, largest: float = np.inf) -> None:
        self._field, self.size, self.units = field, field.covariates.shape[1], units
        self._first = self.size + field.has_rho
        self.lower, self.upper = np.outer([-np.inf, np.inf], np.ones(len(field.names)))
        self.lower[self.size :], self.upper[self._first] = 0, np.log1p(largest / units[0])
        if field.has_rho:
            farthest = _FARTHEST_FOR_SAR if field.structure == "sar" else _FARTHEST_LOGIT
            self.upper[self.size] = 1 if field.structure == "bym2" else farthest
            if field.structure not in ("bym2", "leroux"):
                self.lower[self.size] = -farthest

    def theta(self, place: Floats) -> Floats:
        theta, field = place.copy(), self._field
        theta[self._first :] = self.units * np.expm1(place[self._first :])
        if field.response.has_noise:
            theta[-1] = np.sqrt(theta[-1])
        if field.structure == "leroux":
            theta[self.size] = -np.expm1(-place[self.size])
        elif field.has_rho and field.structure != "bym2":
            low, high = field.rho_range
            theta[self.size] = low + (high - low) * special.expit(place[self.size])
        return theta

    def place(self, theta: Floats) -> Floats:
        place, field = theta.copy(), self._field
        if field.response.has_noise:
            place[-1] **= 2
        place[self._first :] = np.log1p(place[self._first :] / self.units)
        if field.structure == "leroux":
            place[self.size] = -np.log1p(-theta[self.size])
        elif field.has_rho and field.structure != "bym2":
            low, high = field.rho_range
            place[self.size] = special.logit((theta[self.size] - low) / (high - low))
        return place

    def slopes(self, place: Floats) -> Floats:
        """Of each parameter in its coordinate; for the noise, of its variance."""
        slopes, field = np.ones(len(place)), self._field
        slopes[self._first :] = self.units * np.exp(place[self._first :])
        if field.structure == "leroux":
            slopes[self.size] = np.exp(-place[self.size])
        elif field.has_rho and field.structure != "bym2":
            share = special.expit(place[self.size])
            slopes[self.size] = np.ptp(field.rho_range) * share * (1 - share)
        return slopes

    def theta_slopes(self, place: Floats) -> Floats:
        """The same with the noise's "sd"."""
        slopes = self.slopes(place)
        if self._field.response.has_noise:
            slopes[-1] /= 2 * max(self.theta(place)[-1], 1e-150)
        return slopes


class Value(NamedTuple):
    """At one `place`. `data` are the best stand-ins to start from nearby."""

    place: Floats
    value: float
    gradient: Floats
    data: PseudoData


class Likelihood:
    """Of (stack, sites) values. For counts it is that of expectation propagation, plus a `tilt`.

    Attributes:
        tilt: A constant in the gradient: what that approximation was found to miss.
    """

    def __init__(self, field: LatentField, values: Floats, reml: bool = False) -> None:
        self.field, self.values, self.reml = field, values, reml
        self.counts = field.counts(values) if field.response.law else None
        self.coordinates: Coordinates
        self.tilt = np.zeros(len(field.names))
        self._latest: tuple[Floats, Approximation] | None = None
        field.precision.require_room(len(values))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_latest": None}

    def start(self, theta: Floats) -> PseudoData:
        prior = self.field.prior(theta)
        if self.counts:
            return first_guess(self.counts, prior.mean)
        spread = prior.spatial + prior.independent
        weights = ~np.isnan(self.values) / (_LEAST_NOISE * (spread or 1))
        return PseudoData(weights, weights * np.nan_to_num(self.values))

    def fitted(
        self, theta: Floats, data: PseudoData | None = None, tolerance: float = 0.01
    ) -> tuple[Approximation, PseudoData, float]:
        """As `propagate` returns, with the whole log-likelihood."""
        prior, data = self.field.prior(theta), data or self.start(theta)
        if self.counts:
            fitted, data, values = propagate(prior, self.counts, data, tolerance)
            return fitted, data, float(values.sum() + self._constant)
        fitted, weight = Approximation(prior, data), data.weights.max()
        seen = np.count_nonzero(data.weights) - self.constraints.sum()
        misses = (fitted.own.residual**2).sum() / weight + seen * np.log(2 * np.pi / weight)
        return fitted, data, float(fitted.log_evidence.sum() - misses / 2)

    def at(self, place: Floats, data: PseudoData, tolerance: float) -> Value:
        self._latest = None  # One factor at a time in memory.
        fitted, data, value = self.fitted(self.coordinates.theta(place), data, tolerance)
        self._latest, gradient = (place, fitted), fitted.scores.sum(axis=0)
        if self.reml and (size := self.coordinates.size):
            residual, smoothed, _ = fitted.whitened(self.field.covariates)
            root = np.linalg.cholesky(self.field.covariates.T @ residual.sum(axis=0))
            inverse = np.linalg.inv(root).T
            forms = fitted.quadratic_scores(residual @ inverse, smoothed @ inverse)
            gradient[size:] += forms.sum(axis=(0, 2))[size:]
            value -= np.log(np.diag(root)).sum()
        gradient = gradient * self.coordinates.slopes(place) + self.tilt
        return Value(place, value + float(self.tilt @ place), gradient, data)

    def approximation(self, point: Value) -> Approximation:
        if self._latest is None or self._latest[0] is not point.place:
            self._latest = None
            prior = self.field.prior(self.coordinates.theta(point.place))
            self._latest = point.place, Approximation(prior, point.data)
        return self._latest[1]

    def forget(self) -> None:
        self._latest = None

    def rough_information(self, point: Value) -> Floats:
        slopes = self.coordinates.slopes(point.place)
        information = self.approximation(point).average_information() * np.outer(slopes, slopes)
        return information + _RIDGE * np.diag(np.isfinite(self.coordinates.lower))

    @cached_property
    def constraints(self) -> Booleans:
        """(stack, components): where measurements with no noise must sum to the mean's sum."""
        is_noisy = self.field.structure == "bym2" or self.field.response.has_noise
        return self._wholly_seen & (not is_noisy)

    @cached_property
    def is_unbounded(self) -> bool:
        """Whether the mean can fit each component's sum exactly, though there is noise.

        The field adds nothing to those sums, so their density has no limit as the noise goes.
        """
        parts, seen = self.field.precision.components, self._wholly_seen
        if not (parts and seen.any()) or self.constraints.any():
            return False
        sums = parts.sums(self.field.covariates[None])[0][seen.nonzero()[1]]
        return bool(sums.size and np.linalg.matrix_rank(sums) == len(sums))

    @cached_property
    def _wholly_seen(self) -> Booleans:
        parts = self.field.precision.components
        if not parts or self.counts:
            return np.zeros((len(self.values), 1), bool)
        return (parts.sums(1.0 * np.isnan(self.values)[..., None])[..., 0] == 0) & parts.constrained

    @cached_property
    def _constant(self) -> float:
        return float(self.counts.constant.sum()) if self.counts else 0.0
