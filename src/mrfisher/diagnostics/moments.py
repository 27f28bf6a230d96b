"""The engine contract: the mean and covariance of Φ, with their errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats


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
        rounding: A relative error that holds in every entry whatever the deviations are.
        log_c: The log of the normalising constant, where the engine knows it.
    """

    method: str
    mean: Floats
    mean_error: Floats
    covariance: Floats
    deviations: Floats
    rounding: float
    log_c: float | None = None
    sampling: Sampling | None = None

    @property
    def covariance_error(self) -> Floats:
        return _combined(self.deviations, self.covariance, self.rounding)

    @cached_property
    def inverse(self) -> Inverse:
        """The inverse C of the covariance, whose change under a deviation δ is −CδC + CδCδC.

        The second term is a bias, which matters with hundreds of parameters. Twice its size joins
        the error, so that it is a small part of the error at which sampling stops.
        """
        scale = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        if scale.min() > _SMALLEST_SCALE:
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
        error = _combined(changes, inverse, self.rounding * np.diag(inverse).max())
        return Inverse(inverse / units, np.hypot(error, 2 * bias) / units)


_SINGULAR = 1e-14
_SMALLEST_SCALE = 1e-145


def _combined(changes: Floats, matrix: Floats, rounding: float) -> Floats:
    scale = np.sqrt(abs(np.diag(matrix)))
    return np.hypot(np.hypot.reduce(changes, initial=0), rounding * np.outer(scale, scale))
