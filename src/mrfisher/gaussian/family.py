"""What all Gaussian fields share: a mean that is linear in covariates, and a linear precision."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from mrfisher.data.observations import measured_on_sites
from mrfisher.data.placement import matched_by_index
from mrfisher.estimators.result import Fit
from mrfisher.gaussian.choice import Pencils
from mrfisher.gaussian.likelihood import Likelihood, Pattern
from mrfisher.gaussian.pencil import Pencil
from mrfisher.graphs import Graph
from mrfisher.models.family import Draws, SelfContained
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_ROUNDING = 1e-11
_NUDGE = 1e-3
"""Of the probes' error in the precision, to see how the coefficients follow it."""


@dataclass(frozen=True, eq=False)
class Conditional:
    """In the graph's shape. A site that was seen has its own value, and variance 0."""

    mean: Floats
    variance: Floats
    variance_error: Floats


class GaussianField(SelfContained):
    """θ has the coefficients of the (sites, P) `covariates`, then what sets the precision's φ."""

    methods, states = ("mle",), 0
    covariates: Floats
    pencils: Pencils
    has_array_covariates = False

    @abstractmethod
    def _weights(self, own: Floats) -> tuple[Floats, Floats]:
        """φ, and its derivatives with respect to the parameters that set it, in columns."""

    @abstractmethod
    def _valid_range(self, own: Floats, pencil: Pencil) -> str:
        """For a message about a precision that is not positive definite."""

    @abstractmethod
    def _maximum(self, likelihood: Likelihood) -> tuple[Floats, Any]:
        """The likeliest of those parameters, and what gives their profile intervals.

        That takes how much Monte Carlo error widens each, θ, its covariance and the level.
        """

    def identity(self) -> tuple[Any, ...]:
        return (
            self.names,
            self.covariates,
            [(q.indptr, q.indices, q.data) for q in self.pencils.matrices],
        )

    def precision(self, theta: ArrayLike) -> Any:
        """As a sparse matrix."""
        return self.pencils.by("monte-carlo").at(self._parts(self.checked_theta(theta))[1])

    def conditional(self, data: Any, theta: ArrayLike) -> Conditional:
        """The distribution of the sites that are NaN in one observation, given the rest."""
        values, theta = self._observed(data), self.checked_theta(theta)
        if len(values) > 1:
            raise ValueError(f"Give one observation, not a stack of {len(values)}.")
        pencil, (mean, phi, _) = self._checked_pencil(theta, "auto", 0), self._parts(theta)
        pattern = Pattern.of((values - mean).T, pencil, "auto", 0)
        variances = np.zeros((2, self.graph.size))
        if pattern.pencil:
            variances[:, pattern.unseen] = pattern.pencil.variances(phi)
        filled = mean + pattern.completed(pencil, phi, pattern.values)[:, 0]
        return Conditional(*(self.graph.in_shape(own, np.nan) for own in (filled, *variances)))

    def predict(self, theta: ArrayLike, data: Any) -> dict[str, Floats]:
        if data is None:
            return {"mean": self._parts(self.checked_theta(theta))[0]}
        found = vars(self.conditional(data, theta))
        return {name: self.graph.on_sites(values) for name, values in found.items()}

    def moments(
        self, theta: Floats, method: str, rtol: float, samples: int | None, run: Run
    ) -> Moments:
        pencil, (_, phi, slopes) = self._checked_pencil(theta, method, run.seed), self._parts(theta)
        traces, size = pencil.traces(phi, rtol), self.covariates.shape[1]
        regression = (
            self.covariates.T @ (pencil.at(phi) @ self.covariates) if size else np.empty((0, 0))
        )
        information = block_diag(regression, slopes.T @ traces.second @ slopes / 2)
        deviations = np.pad(
            slopes.T @ traces.second_scatter @ slopes / 2, [(0, 0), (size, 0), (size, 0)]
        )
        mean, mean_error = (
            np.pad(own, (size, 0))
            for own in (
                -traces.first @ slopes / 2,
                np.linalg.norm(traces.first_scatter @ slopes, axis=0) / 2,
            )
        )
        scale = np.sqrt(np.diag(information))
        log_c = None if len(deviations) else (pencil.size * np.log(2 * np.pi) - traces.log_det) / 2
        error_limit = _ROUNDING * np.outer(scale, scale) * (information != 0)
        return Moments(
            pencil.name,
            mean,
            mean_error + _ROUNDING * abs(mean),
            information,
            deviations,
            error_limit,
            log_c,
        )

    def draw(self, theta: Floats, size: int, method: str, run: Run) -> Draws:
        require_memory(64.0 * size * np.prod(self.graph.shape), f"Holding {size:,} such fields")
        pencil, (mean, phi, slopes) = (
            self._checked_pencil(theta, "auto", run.seed),
            self._parts(theta),
        )
        noise = pencil.color(
            phi, np.random.default_rng(run.new_seed()).normal(size=(size, pencil.size)).T
        )

        def scores() -> Floats:
            squares = np.array(
                [(noise * (matrix @ noise)).sum(axis=0) for matrix in pencil.matrices]
            )
            return np.hstack(
                [(pencil.at(phi) @ noise).T @ self.covariates, -squares.T @ slopes / 2]
            )

        return Draws(self.graph.in_shape(mean + noise.T, np.nan), scores)

    def estimate(self, data: Any, method: str, options: dict[str, Any], run: Run) -> Fit:
        if options["penalty"] or options["coding"] is not None:
            raise ValueError("penalty and coding are for labels, not for a Gaussian field.")
        values, engine = self._observed(data), options["engine"]
        pencil = self.pencils.by(engine, run.seed, len(values))
        likelihood = Likelihood(pencil, values, self.covariates, engine, run.seed)
        if likelihood.seen < len(self.names) or likelihood.spread <= 1e-13 * np.nanmax(abs(values)):
            raise NoEstimateError(
                "No estimate exists: the data are too few, or have no variance left."
            )
        likelihood.budget = run.budget
        own, profile = self._maximum(likelihood)
        likelihood.budget = None  # Intervals may be asked for at any later time.
        phi, slopes = self._weights(own)
        fitted = likelihood.regression(phi)
        value, _, information, scatter = likelihood.slopes(phi, fitted)
        blocks = [_inverse(fitted.information), _inverse(slopes.T @ information @ slopes)]
        covariance, shifts = block_diag(*blocks), np.linalg.qr(scatter @ slopes @ blocks[1], "r")
        nudged = [likelihood.regression(phi + _NUDGE * slopes @ shift) for shift in shifts]
        moves = [(each.coefficients - fitted.coefficients) / _NUDGE for each in nudged]
        noise = np.linalg.norm(
            np.hstack([np.reshape(moves, (len(shifts), len(blocks[0]))), shifts]), axis=0
        )
        theta = np.append(fitted.coefficients, own)
        return Fit.of(
            self,
            "mle",
            likelihood.pencil.name,
            theta,
            covariance,
            noise,
            len(values),
            run.seed,
            log_likelihood=None if len(scatter) else value,
            missing=int(np.isnan(values).sum()),
            _profile=partial(
                _profile_limits,
                profile,
                np.sqrt(1 + noise**2 / np.diag(covariance)),
                theta,
                covariance,
            ),
        )

    def _parts(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        coefficients, own = np.split(theta, [self.covariates.shape[1]])
        return self.covariates @ coefficients, *self._weights(own)

    def _checked_pencil(self, theta: Floats, method: str, seed: int) -> Pencil:
        pencil, own = self.pencils.by(method, seed), theta[self.covariates.shape[1] :]
        if not pencil.is_positive(self._weights(own)[0]):
            raise ValueError(
                f"The precision is not positive definite. {self._valid_range(own, pencil)}"
            )
        return pencil

    def _observed(self, data: Any) -> Floats:
        """(observations, sites), with NaN for unseen."""
        graph = self.graph
        if hasattr(data, "iloc") and np.ndim(data) == 1:
            data = matched_by_index(data, graph, self.has_array_covariates).to_numpy(float)
        shape = getattr(data, "shape", None) or np.shape(data)
        if shape[-1:] == (graph.size,) and shape[-len(graph.shape) :] != graph.shape:
            graph = Graph([], graph.size)  # A value for each site of a lattice, in a row.
        return measured_on_sites(data, graph, self.has_array_covariates)[..., 0]


def _profile_limits(
    profile: Any, widening: Floats, theta: Floats, covariance: Floats, normal: Floats, level: float
) -> Floats:
    return profile(widening, theta, covariance, level)


def _inverse(information: Floats) -> Floats:
    scale = np.sqrt(abs(np.diag(information)))
    units = np.outer(scale, scale)
    if len(scale) and not (scale.all() and np.linalg.eigvalsh(information / units)[0] > 1e-13):
        raise NoEstimateError("No estimate exists: the likelihood is flat in some direction.")
    return np.linalg.inv(information / units) / units
