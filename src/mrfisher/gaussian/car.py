"""Conditional (Besag, 1974) and simultaneous (Whittle, 1954) autoregressions."""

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
from mrfisher.gaussian.structures import INTRINSIC, STRUCTURES, Structure
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.graph import require_symmetric
from mrfisher.graphs.sites import link_matrix
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_full_rank
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NotIdentifiableError, require_choice


class Autoregression(GaussianField):
    """Mean Xβ and precision Q(ρ) / σ². The parameters are β, "rho" and "variance"."""

    def __init__(
        self,
        graph: Sites,
        covariates: dict[str, Floats],
        structure: str = "proper",
        weights: Floats | None = None,
    ) -> None:
        self.structure, self.weights = structure, weights
        self.graph, self.names = graph, (*covariates, "rho", "variance")
        self.covariates = np.array(list(covariates.values()), float).reshape(-1, graph.size).T
        if not np.isfinite(self.covariates).all():
            name = self.names[np.isfinite(self.covariates).all(axis=0).argmin()]
            raise ValueError(f'The covariate "{name}" has missing or infinite values.')
        self.links = link_matrix(graph.edges, graph.size, graph.uneven_weights)
        if structure != "proper" and (self.links.data < 0).any():
            raise ValueError('Only the structure "proper" takes edges with negative weights.')
        matrices = self._kind.matrices(self.links)
        if weights is not None:
            if not ((weights > 0) & (weights < np.inf)).all():
                raise ValueError("weights needs a positive number for each site.")
            roots = sparse.diags_array(np.sqrt(weights), format="csr")
            matrices = [roots @ own @ roots for own in matrices]
        self.pencils = Pencils(matrices, graph)

    @property
    def _kind(self) -> Structure:
        """It holds functions that cannot be pickled, so it is not kept."""
        return STRUCTURES[self.structure]

    def with_covariates(self, covariates: dict[str, Floats]) -> Autoregression:
        return Autoregression(self.graph, covariates, self.structure, self.weights)

    def seen_through(self, emission: Any) -> Family:
        from mrfisher.gaussian.latent.family import LatentField

        return LatentField.through(self, self.structure, emission)

    def checked(self) -> Self:
        """Itself, if it can tell its parameters apart. One of several pooled fields need not."""
        require_full_rank(self.covariates.T @ self.covariates, self.names[:-2], "are collinear")
        if not self.links.nnz:
            raise NotIdentifiableError(
                '"rho" cannot be identified on a graph with no edges.', ["rho"]
            )
        return self

    @functools.cached_property
    def rho_range(self) -> tuple[float, float]:
        """ρ must lie strictly between these. In a Leroux field it may also be 0."""
        if self.structure != "proper" or self.weights is not None:
            return self._kind.limits(self.links)
        least, greatest = self.pencils.by("auto").extremes(np.array([0.0, -1.0]))
        return 1 / least, 1 / greatest

    @property
    def limits(self) -> Floats:
        return np.vstack([super().limits[:-2], self.rho_range, [0, np.inf]])

    def describe(self) -> str:
        weighted = ", weighted," * (self.weights is not None)
        return f"{self._kind.title}{weighted} on {self.graph.describe()}"

    def resized(self, size: int | Sequence[int]) -> Autoregression:
        if (
            not isinstance(self.graph, Lattice)
            or (self.covariates != 1).any()
            or self.weights is not None
        ):
            raise ValueError("Sizes need a lattice, and no weights or covariates but the mean.")
        lattice = self.graph.resized(size)
        return Autoregression(
            lattice, dict.fromkeys(self.names[:-2], np.ones(lattice.size)), self.structure
        ).checked()

    def checked_theta(self, theta: ArrayLike) -> Floats:
        if not (values := super().checked_theta(theta))[-1] > 0:
            raise ValueError(f'"variance" must be positive, not {values[-1]:g}.')
        # Past these limits a precision can be positive definite again.
        if self.structure in ("leroux", "sar"):
            low, high = self.rho_range
            if not (low < values[-2] < high or (self._kind.has_zero and values[-2] == 0)):
                raise ValueError(self.valid_range(values[-2:]))
        return values

    def precision_weights(self, own: Floats) -> tuple[Floats, Floats]:
        powers = np.arange(len(self.pencils.matrices))
        phi, slopes = own[0] ** powers / own[1], powers * own[0] ** np.maximum(powers - 1, 0)
        return phi, np.column_stack([slopes, -phi]) / own[1]

    def valid_range(self, own: Floats, pencil: Pencil | None = None) -> str:
        return '"rho" must lie between {:.7g} and {:.7g} on this graph, not at {:.7g}.'.format(
            *self.rho_range, own[0]
        )

    def maximum(self, likelihood: Likelihood, reml: bool = False) -> tuple[Floats, Any]:
        profile = RhoProfile(likelihood, *self.rho_range, self._kind.has_zero)
        return profile.estimate(reml), profile

    def notes_on(self, own: Floats) -> tuple[str, ...]:
        note = '"rho" lies on its boundary of 0: read its interval, not its standard error.'
        return (note,) * bool(self._kind.has_zero and own[0] == 0)


def car(graph: Any, covariates: Any = None, structure: str = "proper", weights: Any = None) -> Any:
    """The field with mean Xβ and precision Q(ρ) / σ².

    Args:
        graph: A Lattice, a Graph, libpysal weights, or anything else that Graph accepts.
        covariates: X, with a row for each site, or in a lattice's shape with a last axis. It is
            used as it is, so include a column of ones for an intercept. A data frame is matched to
            a graph's nodes by its index. By default there is one constant, "mean".
        structure: With A the edges' weights and D their sums, Q is I − ρA for "proper", D − ρA for
            "degree", and ρ(D − A) + (1 − ρ)I for "leroux". For "intrinsic" it is D − A, and the
            field sums to 0 on each component. "scaled" gives that a typical variance of σ², and
            "bym2" mixes a share ρ of the scaled field with independent noise.
        weights: A positive number for each site, such as its population, that divides its variance.

    Returns:
        A model whose parameters are the coefficients β, then any ρ, then σ².

    Examples:
        >>> mrf.car(mrf.Lattice((8, 8))).names
        ('mean', 'rho', 'variance')
    """
    require_symmetric(graph)
    sites = graph if isinstance(graph, Sites) else Graph(graph)
    if covariates is None:
        covariates = {"mean": np.ones(sites.size)}
    elif is_frame(covariates):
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
    given = [*covariates.values(), *[weights] * (weights is not None)]
    arrays = [np.asarray(own, float) for own in given if not hasattr(own, "iloc")]
    has_arrays = any(own.size and (own != own.flat[0]).any() for own in arrays)
    columns = [on_sites(own, sites, has_arrays) for own in given]
    weights = None if weights is None else columns.pop()
    named = dict(zip(map(str, covariates), columns, strict=True))
    return field_on(sites, named, structure, weights, has_arrays).checked()


def field_on(
    sites: Sites,
    covariates: dict[str, Floats],
    structure: str,
    weights: Floats | None = None,
    has_arrays: bool = False,
    response: Any = None,
) -> Any:
    """An Autoregression; or a LatentField, if it is intrinsic or has a `response`."""
    require_choice("structure", structure, [*STRUCTURES, *INTRINSIC])
    if clash := {"rho", "variance", *["sd"] * bool(response)} & set(covariates):
        raise ValueError(f'A covariate cannot be named "{min(clash)}", as a parameter is.')
    own = Autoregression(
        sites, covariates, "leroux" if structure in INTRINSIC else structure, weights
    )
    own.has_array_covariates = has_arrays
    if structure not in INTRINSIC and response is None:
        return own
    from mrfisher.gaussian.latent.family import LatentField, Response

    return LatentField(own, structure, response or Response())


def sar(graph: Any, covariates: Any = None) -> Any:
    """The spatial error model: each site's error is ρ times its neighbours' mean, plus noise.

    Args:
        graph, covariates: As for `car`. Give symmetric weights; each site's are scaled to sum to 1.

    Returns:
        A model whose parameters are the coefficients β, then ρ and the noise's variance.

    Examples:
        >>> mrf.sar(mrf.Lattice((8, 8))).names
        ('mean', 'rho', 'variance')
    """
    return car(graph, covariates, "sar")


def on_sites(given: Any, sites: Sites, has_arrays: bool, what: str = "A covariate") -> Floats:
    own = np.asarray(matched_by_index(given, sites, has_arrays), float)
    if own.shape not in (sites.shape, (sites.size,)):
        raise ValueError(f"{what} needs a value for each of {sites.size:,} sites, not {own.shape}.")
    return sites.on_sites(own) if own.shape == sites.shape else own
