"""Besag's conditional autoregression."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.placement import matched_by_index
from mrfisher.gaussian.choice import Pencils
from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.likelihood import Likelihood
from mrfisher.gaussian.pencil import Pencil
from mrfisher.gaussian.rho_profile import RhoProfile
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.graph import require_symmetric
from mrfisher.graphs.sites import link_matrix
from mrfisher.models.identifiability import require_full_rank
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NotIdentifiableError


class Autoregression(GaussianField):
    """Mean Xβ and precision (I − ρA) / σ². The parameters are β, "rho" and "variance"."""

    def __init__(self, graph: Sites, covariates: dict[str, Floats]) -> None:
        self.graph, self.names = graph, (*covariates, "rho", "variance")
        self.covariates = np.array(list(covariates.values()), float).reshape(-1, graph.size).T
        if not np.isfinite(self.covariates).all():
            name = self.names[np.isfinite(self.covariates).all(axis=0).argmin()]
            raise ValueError(f'The covariate "{name}" has missing or infinite values.')
        links = link_matrix(graph.edges, graph.size, graph.uneven_weights)
        self.pencils = Pencils([sparse.eye_array(graph.size, format="csr"), -links], graph)

    def checked(self) -> Self:
        """Itself, if it can tell its parameters apart. One of several pooled fields need not."""
        require_full_rank(self.covariates.T @ self.covariates, self.names[:-2], "are collinear")
        if not self.pencils.matrices[1].nnz:
            raise NotIdentifiableError(
                '"rho" cannot be identified on a graph with no edges.', ["rho"]
            )
        return self

    @functools.cached_property
    def rho_range(self) -> tuple[float, float]:
        """ρ must lie strictly between these: one over the extreme eigenvalues of A."""
        least, greatest = self.pencils.by("auto").extremes(np.array([0.0, -1.0]))
        return 1 / least, 1 / greatest

    def describe(self) -> str:
        return f"a conditional autoregression on {self.graph.describe()}"

    def resized(self, size: int | Sequence[int]) -> Autoregression:
        if not isinstance(self.graph, Lattice) or (self.covariates != 1).any():
            raise ValueError("Sizes need a lattice, and no covariates but the mean.")
        lattice = self.graph.resized(size)
        return Autoregression(
            lattice, dict.fromkeys(self.names[:-2], np.ones(lattice.size))
        ).checked()

    def checked_theta(self, theta: ArrayLike) -> Floats:
        if not (values := super().checked_theta(theta))[-1] > 0:
            raise ValueError(f'"variance" must be positive, not {values[-1]:g}.')
        return values

    def precision_weights(self, own: Floats) -> tuple[Floats, Floats]:
        phi = np.array([1, own[0]]) / own[1]
        return phi, np.column_stack([[0, 1], -phi]) / own[1]

    def _valid_range(self, own: Floats, pencil: Pencil) -> str:
        return '"rho" must lie between {:.7g} and {:.7g} on this graph, not at {:.7g}.'.format(
            *self.rho_range, own[0]
        )

    def maximum(self, likelihood: Likelihood) -> tuple[Floats, Any]:
        profile = RhoProfile(likelihood, *self.rho_range)
        return np.array([profile.rho(profile.top), profile.at(profile.top)[1]]), profile


def car(graph: Any, covariates: Any = None) -> Autoregression:
    """The field with mean Xβ and precision (I − ρA) / σ², where A holds the edges' weights.

    Args:
        graph: A Lattice, a Graph, libpysal weights, or anything else that Graph accepts.
        covariates: X, with a row for each site, or in a lattice's shape with a last axis. It is
            used as it is, so include a column of ones for an intercept. A data frame is matched to
            a graph's nodes by its index. By default there is one constant, "mean".

    Returns:
        A model whose parameters are the coefficients β, then ρ and σ².

    Examples:
        >>> mrf.car(mrf.Lattice((8, 8))).names
        ('mean', 'rho', 'variance')
    """
    require_symmetric(graph)
    sites = graph if isinstance(graph, Sites) else Graph(graph)
    if covariates is None:
        return Autoregression(sites, {"mean": np.ones(sites.size)}).checked()
    if is_frame(covariates):
        frame = as_frame(covariates)
        # Only pandas has an index. Other frames are in the order of the nodes.
        has_index = hasattr(covariates, "iloc")
        covariates = {name: own if has_index else own.to_numpy() for name, own in frame.items()}
    elif hasattr(covariates, "iloc"):
        covariates = {"x0": covariates}
    elif not isinstance(covariates, Mapping):
        values = np.asarray(covariates, float)
        values = values[..., None] if values.shape in (sites.shape, (sites.size,)) else values
        covariates = {f"x{index}": own for index, own in enumerate(np.moveaxis(values, -1, 0))}
    arrays = [np.asarray(own, float) for own in covariates.values() if not hasattr(own, "iloc")]
    has_arrays = any(own.size and (own != own.flat[0]).any() for own in arrays)
    columns = {
        str(name): np.asarray(matched_by_index(own, sites, has_arrays), float)
        for name, own in covariates.items()
    }
    for name, own in columns.items():
        if own.shape not in (sites.shape, (sites.size,)):
            raise ValueError(
                f"A covariate needs a value for each of {sites.size:,} sites, not {own.shape}."
            )
        columns[name] = sites.on_sites(own) if own.shape == sites.shape else own
    model = Autoregression(sites, columns).checked()
    model.has_array_covariates = has_arrays
    return model
