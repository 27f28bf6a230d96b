"""The engine contract: the mean and covariance of Φ, with their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats

_ROUNDING = 1e-12
_SINGULAR = 1e-14
SMALLEST_VARIANCE = 1e-200


class Inverse(NamedTuple):
    """The inverse of a covariance, and its error. Both are infinite if there is no inverse."""

    value: Floats
    error: Floats


@dataclass(frozen=True, eq=False)
class Sampling:
    """What Markov chains did. `ess` and `rhat` have an entry for each statistic."""

    samples: int
    chains: int
    burn_in: int
    ess: Floats
    rhat: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """What every engine returns for one model at one θ.

    Attributes:
        deviations: (D, M, M) independent perturbations of the covariance. The squared error of any
            smooth function of it is the sum of the squared changes that they cause.
        error_limit: (M, M) limits on further errors of unknown sign, from rounding and truncation.
        log_c: The log of the normalising constant, where the engine knows it.
        complete: For a hidden field, the information that its labels would give with the data.
        is_reweighted: Whether the chains aimed at another distribution, as plain ones would fail.
    """

    method: str
    mean: Floats
    mean_error: Floats
    covariance: Floats
    deviations: Floats
    error_limit: Floats
    log_c: float | None = None
    sampling: Sampling | None = None
    complete: Floats | None = None
    is_reweighted: bool = False

    @classmethod
    def computed(
        cls,
        method: str,
        log_c: float,
        mean: Floats,
        covariance: Floats,
        mean_error: Floats | float = 0.0,
        covariance_error: Floats | float = 0.0,
    ) -> Moments:
        """The moments from an engine that does not sample. A failure gives infinite errors."""
        if not np.isfinite(covariance).all():
            covariance, covariance_error = np.zeros_like(covariance), np.inf
        scale = np.sqrt(abs(np.diag(covariance)))
        mean_error = mean_error + _ROUNDING * (abs(mean) + scale)
        error_limit = covariance_error + _ROUNDING * np.outer(scale, scale)
        return cls(
            method,
            mean,
            mean_error,
            covariance,
            np.empty((0, *error_limit.shape)),
            error_limit,
            log_c,
        )

    def projected(self, rows: Floats) -> Moments:
        """Those of these combinations of Φ."""
        covariance, deviations = (rows @ own @ rows.T for own in (self.covariance, self.deviations))
        errors = abs(rows) @ self.mean_error, abs(rows) @ self.error_limit @ abs(rows).T
        return Moments(
            self.method, rows @ self.mean, errors[0], covariance, deviations, errors[1], self.log_c
        )

    @property
    def covariance_error(self) -> Floats:
        return np.hypot(np.hypot.reduce(self.deviations, initial=0), self.error_limit)

    @cached_property
    def inverse(self) -> Inverse:
        """The inverse C of the covariance, whose change under a deviation δ is −CδC + CδCδC.

        The second term is a bias, which matters with hundreds of parameters. Twice its size joins
        the error, so that it is a small part of the error at which sampling stops.
        """
        scale = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        if scale.min() ** 2 > SMALLEST_VARIANCE:
            values, vectors = np.linalg.eigh(self.covariance / np.outer(scale, scale))
            if values[0] > _SINGULAR * values[-1]:
                root = vectors / np.sqrt(values)
                return self._propagated(root @ root.T, np.outer(scale, scale))
        return Inverse(*np.full((2, *self.covariance.shape), np.inf))

    @property
    def relative_error(self) -> float:
        """The largest relative error in a diagonal entry of the inverse: what `rtol` limits."""
        value, error = self.inverse
        return (
            float(np.max(np.diag(error) / np.diag(value))) if np.isfinite(value).all() else np.inf
        )

    def _propagated(self, inverse: Floats, units: Floats) -> Inverse:
        """Works in units that give the covariance a diagonal of ones, so nothing overflows."""
        pulls = inverse @ (self.deviations / units)
        changes = pulls @ inverse
        bias = np.tensordot(pulls, changes, ((0, 2), (0, 1)))
        error_limit = abs(inverse) @ np.minimum(self.error_limit / units, 1e100) @ abs(inverse)
        error = np.hypot.reduce([*changes, 2 * bias, error_limit])
        return Inverse(inverse / units, error / units)
