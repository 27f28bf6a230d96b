"""What all Gaussian fields share: a mean that is linear in covariates, and a linear precision."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.data.observations import measured_on_sites
from mrfisher.data.placement import matched_by_index
from mrfisher.gaussian.choice import Pencils
from mrfisher.gaussian.likelihood import Likelihood, Pattern
from mrfisher.gaussian.pencil import Pencil
from mrfisher.graphs import Graph, Sites
from mrfisher.models.family import Family
from mrfisher.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Conditional:
    """In the graph's shape. A site that was seen has its own value, and variance 0."""

    mean: Floats
    variance: Floats
    variance_error: Floats


class GaussianField(Family):
    """θ has the coefficients of the (sites, P) `covariates`, then what sets the precision's φ."""

    states = 0
    covariates: Floats
    pencils: Pencils
    has_array_covariates = False

    @abstractmethod
    def precision_weights(self, own: Floats) -> tuple[Floats, Floats]:
        """φ, and its derivatives with respect to the parameters that set it, in columns."""

    @abstractmethod
    def valid_range(self, own: Floats, pencil: Pencil) -> str:
        """For a message about a precision that is not positive definite."""

    @abstractmethod
    def maximum(self, likelihood: Likelihood, reml: bool = False) -> tuple[Floats, Any]:
        """The likeliest of those parameters, and their profile.

        Its `limit` takes how much Monte Carlo error widens each interval, θ and its covariance,
        and is then a `Limit`.
        """

    def notes_on(self, own: Floats) -> tuple[str, ...]:
        """What a reader should know of this estimate."""
        return ()

    @property
    def limits(self) -> Floats:
        """(parameters, 2) outer limits."""
        return np.tile([-np.inf, np.inf], (len(self.names), 1))

    def identity(self) -> tuple[Any, ...]:
        return (
            self.names,
            self.covariates,
            [(q.indptr, q.indices, q.data) for q in self.pencils.matrices],
        )

    def precision(self, theta: ArrayLike) -> Any:
        """As a sparse matrix."""
        return self.pencils.by("monte-carlo").at(self.parts(self.checked_theta(theta))[1])

    def conditional(self, data: Any, theta: ArrayLike) -> Conditional:
        """The distribution of the sites that are NaN in one observation, given the rest."""
        values, theta = self.observed(data), self.checked_theta(theta)
        if len(values) > 1:
            raise ValueError(f"Give one observation, not a stack of {len(values)}.")
        pencil, (mean, phi, _) = self.checked_pencil(theta, "auto", 0), self.parts(theta)
        pattern = Pattern.of((values - mean).T, pencil, "auto", 0)
        variances = np.zeros((2, self.graph.size))
        if pattern.pencil:
            variances[:, pattern.unseen] = pattern.pencil.variances(phi)
        filled = mean + pattern.completed(pencil, phi, pattern.values)[:, 0]
        return Conditional(*(self.graph.in_shape(own, np.nan) for own in (filled, *variances)))

    def parts(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        coefficients, own = np.split(theta, [self.covariates.shape[1]])
        return self.covariates @ coefficients, *self.precision_weights(own)

    def checked_pencil(self, theta: Floats, method: str, seed: int) -> Pencil:
        pencil, own = self.pencils.by(method, seed), theta[self.covariates.shape[1] :]
        if not pencil.is_positive(self.precision_weights(own)[0]):
            raise ValueError(
                f"The precision is not positive definite. {self.valid_range(own, pencil)}"
            )
        return pencil

    def observed(self, data: Any) -> Floats:
        """(observations, sites), with NaN for unseen."""
        return measured(data, self.graph, self.has_array_covariates)


def measured(data: Any, graph: Sites, has_arrays: bool) -> Floats:
    """(observations, sites). `has_arrays` says that other values were given by position."""
    if hasattr(data, "iloc") and np.ndim(data) == 1:
        data = matched_by_index(data, graph, has_arrays).to_numpy(float)
    shape = getattr(data, "shape", None) or np.shape(data)
    if shape[-1:] == (graph.size,) and shape[-len(graph.shape) :] != graph.shape:
        graph = Graph([], graph.size)  # A value for each site of a lattice, in a row.
    return measured_on_sites(data, graph, has_arrays)[..., 0]
