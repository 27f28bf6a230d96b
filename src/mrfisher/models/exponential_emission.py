"""Noise laws that are exponential families."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from mrfisher.models.emission import Emission, Linear, is_seen
from mrfisher.runtime.arrays import Floats


class ExponentialEmission(Emission, ABC):
    """log f(y | k) = natural(ψ)[k] · features(y) + log_base(y), so sums of features say all."""

    is_exponential = True
    precision: type = np.float32
    """The narrowest floating-point type that is precise enough for the features."""

    @abstractmethod
    def natural(self, psi: Floats, states: int) -> Floats:
        """The (K, D) coefficients of the features. It must take complex ψ, for `slopes`."""

    @abstractmethod
    def by_class(self, psi: Floats, states: int) -> Floats: ...

    @abstractmethod
    def estimate(self, sums: Floats) -> Floats:
        """The maximum-likelihood ψ, from the (K, D) sums of the features in each class."""

    @abstractmethod
    def _features(self, values: Floats, states: int) -> list[Floats]:
        """The features after the first, which is the indicator that a site was observed."""

    def log_base(self, values: Floats) -> Floats:
        """The log of the base measure at (n, channels) values."""
        return np.zeros(len(values))

    def features(self, values: Floats, states: int, dtype: type = float) -> Floats:
        """The (D, ...) sufficient statistics of the values, with 0 where they are missing."""
        seen = is_seen(values)
        features: Floats = np.array([seen, *self._features(values, states)], dtype)
        features[:, ~seen] = 0
        return features

    def slopes(self, psi: Floats, states: int) -> Floats:
        """The (P, K, D) derivatives of `natural`, exact to rounding by a complex step."""
        steps = 1e-20 / np.sqrt(self.precisions(psi, states).max(axis=0))
        moved = [self.natural(psi + 1j * step, states) for step in np.diag(steps)]
        shape = len(psi), *self.natural(psi, states).shape
        return np.imag(moved).reshape(shape) / steps[:, None, None]

    def log_densities(self, values: Floats, psi: Floats, states: int) -> Floats:
        logs = np.tensordot(self.natural(psi, states), self.features(values, states), 1)
        logs[:, is_seen(values)] += self.log_base(values[is_seen(values)])
        return logs

    def linear(self, psi: Floats, states: int) -> Linear:
        features = partial(self.features, states=states)
        return Linear(
            self.natural(psi, states), self.slopes(psi, states), features, self._total_base
        )

    def twins(self, psi: Floats, states: int, log_odds: float = 0) -> list[int]:
        natural = self.natural(psi, states)
        alike = np.triu(abs(natural[:, None] - natural).sum(axis=2) <= log_odds, 1)
        return np.argwhere(alike)[:1].ravel().tolist()

    def _total_base(self, values: Floats) -> float:
        return float(self.log_base(values).sum())
