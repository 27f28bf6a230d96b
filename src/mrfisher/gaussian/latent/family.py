"""A Gaussian field on a map that shows through counts or noise, or that sums to zero."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import hermite_e
from numpy.typing import ArrayLike

from mrfisher.gaussian.car import Autoregression, on_sites
from mrfisher.gaussian.family import measured
from mrfisher.gaussian.latent.approximation import Prior
from mrfisher.gaussian.latent.precision import Precision
from mrfisher.gaussian.latent.responses import BinomialLaw, CountLaw, Counts, PoissonLaw
from mrfisher.gaussian.structures import INTRINSIC
from mrfisher.models.count_noise import Binomial, Poisson
from mrfisher.models.emission import Emission
from mrfisher.models.family import Family
from mrfisher.models.normal_noise import Normal
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NotIdentifiableError

_TOO_MANY = "With no exposure the count must be 0, but", "A count cannot exceed its trials=, but"
_LARGEST_COUNT = 1e10
"""Beyond it, rounding hides the field. Such a count's logarithm is a measurement."""


class Response(NamedTuple):
    """Counts if there is a `law`, with `sizes` and `offsets` on the sites. Otherwise the field
    itself, plus any noise."""

    law: CountLaw | None = None
    sizes: Any = 1.0
    offsets: Any = 0.0
    has_noise: bool = False

    @property
    def kind(self) -> str:
        """Empty for the field itself."""
        return self.law.title if self.law else "normal noise" * self.has_noise


class LatentField(Family):
    """The parameters are β, any "rho", "variance", and for normal noise its "sd".

    Attributes:
        field: It has the graph and the covariates. If the `structure` is intrinsic, it is Leroux's.
        has_arrays: Whether some values on the sites were given by position.
    """

    states = 0

    def __init__(self, field: Autoregression, structure: str, response: Response) -> None:
        self.field, self.structure, self.response = field, structure, response
        self.graph, self.covariates = field.graph, field.covariates
        self.has_arrays = field.has_array_covariates
        self.has_rho = structure not in ("intrinsic", "scaled")
        own = ["rho"] * self.has_rho + ["variance"] + ["sd"] * response.has_noise
        self.names = (*field.names[:-2], *own)
        if structure in INTRINSIC and field.weights is not None:
            raise ValueError(f'The structure "{structure}" takes no weights.')

    @classmethod
    def through(cls, field: Autoregression, structure: str, emission: Emission) -> Self:
        if isinstance(emission, Normal) and emission.channels == 1:
            return cls(field, structure, Response(has_noise=True)).checked()
        if not isinstance(emission, Poisson | Binomial):
            raise ValueError("A Gaussian field is seen through Poisson(), Binomial() or Normal().")
        law: CountLaw
        if isinstance(emission, Poisson):
            law, given = PoissonLaw(), 1.0 if emission.exposure is None else emission.exposure
        else:
            law, given = BinomialLaw(), emission.trials
        sizes = given
        if np.ndim(given):
            sizes = on_sites(given, field.graph, field.has_array_covariates, law.size_name)
        own = cls(field, structure, Response(law, law.checked(sizes)))
        own.has_arrays |= bool(np.ptp(sizes)) and not hasattr(given, "iloc")
        return own.checked()

    def seen_through(self, emission: Emission) -> Family | None:
        return None if self.response.kind else self.through(self.field, self.structure, emission)

    def checked(self) -> Self:
        self.field.checked()
        if self.structure == "bym2" and self.response.has_noise:
            raise NotIdentifiableError(
                'A BYM2 field has independent noise of its own, so "sd" cannot be told from it. '
                'Fit it as it is, or give the structure "scaled" the noise.',
                ["sd"],
            )
        return self

    @functools.cached_property
    def precision(self) -> Precision:
        if self.structure in INTRINSIC:
            return Precision.intrinsic(self.field.links, self.structure != "intrinsic")
        return Precision(self.field.pencils.matrices)

    @property
    def rho_range(self) -> tuple[float, float]:
        return self.field.rho_range

    @property
    def limits(self) -> Floats:
        """(parameters, 2)"""
        shared = self.field.limits[: self.covariates.shape[1] + self.has_rho]
        return np.vstack([shared, [[0, np.inf]] * (len(self.names) - len(shared))])

    def with_covariates(self, covariates: dict[str, Floats]) -> LatentField:
        return LatentField(self.field.with_covariates(covariates), self.structure, self.response)

    def describe(self) -> str:
        seen, own = self.response.kind, self.field.describe()
        if self.structure in INTRINSIC:
            own = f"{INTRINSIC[self.structure]} on {self.graph.describe()}"
        return f"{own}, seen through {seen}" if seen else own

    def identity(self) -> tuple[Any, ...]:
        return self.describe(), self.field.identity(), *self.response[1:]

    def resized(self, size: int | Sequence[int]) -> LatentField:
        if np.ndim(self.response.sizes) or np.ndim(self.response.offsets):
            raise ValueError("Sizes need one exposure, or one number of trials, for all sites.")
        return LatentField(self.field.resized(size), self.structure, self.response)

    def with_exposure(self, factor: float) -> Family:
        sizes = self.response.sizes * factor
        if self.response.law is None:
            return super().with_exposure(factor)
        if self.response.law.has_trials:
            sizes = np.ceil(sizes - 1e-9)
        own = LatentField(self.field, self.structure, self.response._replace(sizes=sizes))
        own.precision = self.precision
        return own

    def expected_total(self, theta: Floats) -> float | None:
        prior, (law, sizes, offsets, _) = self.prior(theta), self.response
        spatial = prior.spatial * self.precision.alone(prior.rho).diagonal
        nodes, weights = hermite_e.hermegauss(32)
        eta = prior.mean + offsets + np.sqrt(spatial + prior.independent) * nodes[:, None]
        return (
            float(np.sum(weights @ law.cumulants(eta)[1] * sizes) / weights.sum()) if law else None
        )

    def checked_theta(self, theta: ArrayLike) -> Floats:
        values = super().checked_theta(theta)
        size = self.covariates.shape[1]
        for name, value in zip(self.names[size:], values[size:], strict=True):
            if name != "rho" and value < 0:
                raise ValueError(f'"{name}" cannot be negative, as {value:g} is.')
        if self.has_rho:
            (low, high), rho = self.rho_range, values[size]
            is_closed = {"leroux": rho == 0, "bym2": rho in (0, 1)}.get(self.structure)
            if not (low < rho < high or is_closed):
                raise ValueError(self.field.valid_range(values[size:]))
        return values

    def prior(self, theta: Floats) -> Prior:
        """Its slopes are for the noise's variance, not its "sd", which has none at 0."""
        coefficients, own = np.split(theta, [self.covariates.shape[1]])
        variance, noise = own[int(self.has_rho)], own[-1] ** 2 * self.response.has_noise
        rho, room, slopes = 0.0, 1.0, np.eye(3)[:, [self.has_rho, True, self.response.has_noise]]
        if self.structure == "bym2":
            slopes = np.array([[0, 0], [variance, own[0]], [-variance, 1 - own[0]]])
            variance, noise = variance * own[0], variance * (1 - own[0])
        elif self.has_rho:
            rho, (low, high) = own[0], self.rho_range
            room = high - rho if self.structure == "leroux" else min(high - rho, rho - low)
        mean = self.covariates @ coefficients
        return Prior(self.precision, self.covariates, mean, rho, variance, noise, slopes, room)

    def deviation_slopes(self, theta: Floats) -> Floats:
        """What turns slopes in the noise's variance into slopes in its "sd"."""
        return np.append(np.ones(len(theta) - 1), 2 * theta[-1] if self.response.has_noise else 1)

    def observed(self, data: Any) -> Floats:
        """(observations, sites), with NaN for unseen."""
        values, (law, sizes, *_) = measured(data, self.graph, self.has_arrays), self.response
        if law:
            most = sizes if law.has_trials else np.where(sizes > 0, np.inf, 0)
            for is_wrong, cause in [
                ((values < 0) | (values % 1 > 0), "Counts are whole numbers, 0 or more, but"),
                (values > _LARGEST_COUNT, f"Counts go up to {_LARGEST_COUNT:g}, but"),
                (values > most, _TOO_MANY[law.has_trials]),
            ]:
                if is_wrong.any():
                    node = self.graph.variables[int(is_wrong.any(axis=0).argmax())]
                    shown = values.T[is_wrong.T][0]
                    raise ValueError(f"{cause} site {node!r} has {shown:g}.")
        return values

    def counts(self, values: Floats) -> Counts:
        law, sizes, offsets, _ = self.response
        assert law is not None
        sizes = np.where(np.isnan(values), 0.0, sizes)
        return Counts(law, np.nan_to_num(values), sizes, np.broadcast_to(offsets, values.shape))

    def draw(self, theta: Floats, count: int, random: np.random.Generator) -> Floats:
        """(count, sites) data."""
        eta, (law, sizes, offsets, _) = self.prior(theta).draw(random, count), self.response
        return law.draw(law.cumulants(eta + offsets)[1], np.asarray(sizes), random) if law else eta
