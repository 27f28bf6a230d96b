"""The Gaussian law of a latent field, and its law given Gaussian terms in place of the data.

The linear predictor η has mean Xβ and covariance K = a·Q(ρ)⁻¹ + b·I. Nothing divides by a or b,
so either may be 0. Columns have the shape (stack, sites, n).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfisher.gaussian.latent.precision import Precision
from mrfisher.runtime.arrays import Floats

_NUDGE = 1e-5


class Prior(NamedTuple):
    """At one value of the parameters.

    Attributes:
        spatial, independent: a and b.
        slopes: The derivatives of (ρ, a, b), in a column for each parameter after β.
        rho_room: A change in ρ that would reach a singular Q.
    """

    precision: Precision
    covariates: Floats
    mean: Floats
    rho: float
    spatial: float
    independent: float
    slopes: Floats
    rho_room: float

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """(count, sites) values of η."""
        field = np.sqrt(self.spatial) * self.precision.alone(self.rho).draw(random, count)[0].T
        return self.mean + field + np.sqrt(self.independent) * random.standard_normal(field.shape)


class PseudoData(NamedTuple):
    """A term exp(pull · η − weight · η² / 2) at each of the (stack, sites)."""

    weights: Floats
    pulls: Floats


class Reaction(NamedTuple):
    """What a pull on η does. The `shift` in its mean is K times the `residual`, α.

    Attributes:
        smoothed: Q⁻¹α.
    """

    residual: Floats
    smoothed: Floats
    shift: Floats


class Approximation:
    def __init__(self, prior: Prior, data: PseudoData) -> None:
        self.prior, self.data = prior, data
        self._kept = 1 / (1 + prior.independent * data.weights)
        self._weights = self._kept * data.weights  # As the spatial part feels them.
        self._inverse = prior.precision.plus(prior.rho, prior.spatial * self._weights)

    def reaction(self, pulls: Floats) -> Reaction:
        prior = self.prior
        felt = self._kept[..., None] * pulls if prior.independent else pulls
        smoothed = self._inverse.solve(felt)
        shift = prior.spatial * smoothed
        residual = felt - self._weights[..., None] * shift
        if prior.independent:
            shift += prior.independent * residual
        return Reaction(residual, smoothed, shift)

    def whitened(self, columns: Floats) -> Reaction:
        """Its residual is M times the columns, where M = (K + W⁻¹)⁻¹ for the weights W."""
        return self.reaction(self.data.weights[..., None] * columns)

    @cached_property
    def own(self) -> Reaction:
        """To the pseudo-data."""
        return self.reaction((self.data.pulls - self.data.weights * self.prior.mean)[..., None])

    @cached_property
    def mean(self) -> Floats:
        return self.prior.mean + self.own.shift[..., 0]

    @cached_property
    def variances(self) -> Floats:
        return self._kept * (self._kept * self.spatial_variances + self.prior.independent)

    @property
    def spatial_variances(self) -> Floats:
        """Of η without its independent part."""
        return self.prior.spatial * self._inverse.diagonal

    @property
    def residual_variances(self) -> Floats:
        """The diagonal of M."""
        return self._weights * (1 - self._weights * self.spatial_variances)

    def left_out(self) -> tuple[Floats, Floats]:
        """Each pseudo-datum less its mean given the others, and that law's precision."""
        precisions = self.residual_variances
        return self.own.residual[..., 0] / np.where(precisions > 0, precisions, np.inf), precisions

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Columns of η less its mean."""
        values, kept = np.sqrt(self.prior.spatial) * self._inverse.draw(random, count), self._kept
        if self.prior.independent:
            noise = np.sqrt(self.prior.independent * kept)[..., None]
            values = kept[..., None] * values + noise * random.standard_normal(values.shape)
        return values

    @property
    def log_evidence(self) -> Floats:
        """The log of the prior mean of the terms' product, with each scaled to be 1 at `mean`."""
        log_det = self._inverse.log_det - self.prior.precision.alone(self.prior.rho).log_det
        square = (self.own.residual * self.own.shift).sum(axis=(1, 2))
        return (np.log(self._kept).sum(axis=1) - log_det - square) / 2

    def quadratic_scores(self, residual: Floats, smoothed: Floats) -> Floats:
        """(stack, parameters, n): Xᵀα, and then ½αᵀK′α for each parameter of K."""
        prior = self.prior
        forms = np.zeros((len(residual), 3, residual.shape[2]))
        if prior.slopes[0].any():
            bent = prior.precision.slope_times(prior.rho, smoothed)
            forms[:, 0] = -prior.spatial * inner(smoothed, bent)
        forms[:, 1], forms[:, 2] = inner(residual, smoothed), inner(residual, residual)
        return np.concatenate([prior.covariates.T @ residual, prior.slopes.T @ forms / 2], axis=1)

    @cached_property
    def scores(self) -> Floats:
        """The (stack, parameters) gradient of `log_evidence`, for fixed pseudo-data."""
        prior, traces = self.prior, np.zeros((len(self._weights), 3))
        if prior.slopes[0].any():
            traces[:, 0] = self._inverse.slope_trace - prior.precision.alone(prior.rho).slope_trace
        traces[:, 1] = np.vecdot(self._weights, self._inverse.diagonal)
        traces[:, 2] = self.residual_variances.sum(axis=1)
        scores = self.quadratic_scores(*self.own[:2])[..., 0]
        scores[:, prior.covariates.shape[1] :] -= traces @ prior.slopes / 2
        return scores

    def _changes(self) -> Floats:
        """Columns of X, and then of K′α for each parameter of K."""
        prior, (residual, smoothed, _) = self.prior, self.own
        bent = np.zeros_like(residual)
        if prior.slopes[0].any():
            pulls = prior.precision.slope_times(prior.rho, smoothed).T
            bent = -prior.spatial * prior.precision.alone(prior.rho).solve(pulls).T
        changes = np.concatenate([bent, smoothed, residual], axis=2) @ prior.slopes
        covariates = np.broadcast_to(prior.covariates, (len(bent), *prior.covariates.shape))
        return np.concatenate([covariates, changes], axis=2)

    def average_information(self) -> Floats:
        """That of Gilmour, Thompson and Cullis (1995). It needs no trace, and is never negative."""
        size, columns = self.prior.covariates.shape[1], self._changes()
        products = (columns.mT @ self.whitened(columns).residual).sum(axis=0)
        products[:size, size:] = products[size:, :size] = 0
        products[size:, size:] /= 2
        return (products + products.T) / 2

    def mean_slopes(self, is_denoised: bool = False) -> Floats:
        """The (stack, sites, parameters) derivatives of `mean`, or of that less its noise."""
        reaction = self.whitened(columns := self._changes())
        if is_denoised:
            columns[..., -1] = 0
        return columns - (self.prior.spatial * reaction.smoothed if is_denoised else reaction.shift)

    def site_scores(self) -> Floats:
        """(parameters, stack, sites) terms whose sums differ from the scores by a constant."""
        size, terms = self.prior.covariates.shape[1], self._changes() * self.own.residual / 2
        terms[..., :size] = self.whitened(self.prior.covariates).residual * self.own.shift
        return np.moveaxis(terms, 2, 0)

    def variance_slopes(self) -> Floats:
        """The (stack, sites, parameters after β) derivatives of `variances`."""
        prior, slopes = self.prior, np.zeros((*self._weights.shape, 3))
        step = _NUDGE * (prior.spatial + prior.independent or _NUDGE)
        steps = {"rho": _NUDGE * prior.rho_room, "spatial": step, "independent": step}
        for index, (name, step) in enumerate(steps.items()):
            if prior.slopes[index].any():
                moved = prior._replace(**{name: getattr(prior, name) + step})
                slopes[..., index] = (
                    Approximation(moved, self.data).variances - self.variances
                ) / step
        return slopes @ prior.slopes


def inner(left: Floats, right: Floats) -> Floats:
    """The (stack, n) inner products of columns."""
    return np.einsum("bsn,bsn->bn", left, right)
