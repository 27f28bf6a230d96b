"""How the data depend on the linear predictor η."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.elementary import exp, log

_LARGEST_LOG = 200.0


class CountLaw(ABC):
    """log p(y) = y·η − size · A(η) + a constant. The size is an exposure, or a number of trials."""

    title: ClassVar[str]
    size_name: ClassVar[str]
    rate_name: ClassVar[str]
    has_trials = False

    def checked(self, given: Any) -> Floats:
        sizes = np.asarray(given, float)
        is_usable = (sizes >= 0) & (sizes < 1e15) & ((sizes % 1 == 0) | (not self.has_trials))
        if not is_usable.all():
            wrong = sizes[~is_usable][0]
            kind = "whole numbers" if self.has_trials else "numbers"
            raise ValueError(f"{self.size_name} must be {kind}, 0 or more, but has {wrong:g}.")
        return sizes

    @abstractmethod
    def cumulants(self, eta: Floats) -> tuple[Floats, Floats]:
        """A and A′, which is the mean for a size of 1."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """A″, from A′."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def constant(self, values: Floats, sizes: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, means: Floats, sizes: Floats, random: np.random.Generator) -> Floats: ...


class PoissonLaw(CountLaw):
    title, size_name, rate_name = "Poisson counts", "exposure", "risk"

    def cumulants(self, eta: Floats) -> tuple[Floats, Floats]:
        mean = exp(np.minimum(eta, _LARGEST_LOG))
        return mean, mean

    def variance(self, mean: Floats) -> Floats:
        return mean

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def constant(self, values: Floats, sizes: Floats) -> Floats:
        return special.xlogy(values, sizes) - special.gammaln(values + 1)

    def draw(self, means: Floats, sizes: Floats, random: np.random.Generator) -> Floats:
        if (expected := means * sizes).max() > 1e15:
            raise ValueError("These parameters give counts beyond 1e15. The link is a logarithm.")
        return random.poisson(expected).astype(float)


class BinomialLaw(CountLaw):
    title, size_name, rate_name = "binomial counts", "trials", "chance"
    has_trials = True

    def cumulants(self, eta: Floats) -> tuple[Floats, Floats]:
        odds = exp(eta)
        return np.maximum(log(total := 1 + odds), eta), odds / total

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def link(self, mean: Floats) -> Floats:
        return special.logit(mean)

    def constant(self, values: Floats, sizes: Floats) -> Floats:
        return -np.log1p(sizes) - special.betaln(values + 1, sizes - values + 1)

    def draw(self, means: Floats, sizes: Floats, random: np.random.Generator) -> Floats:
        return random.binomial(sizes.astype(np.int64), means).astype(float)


class Counts(NamedTuple):
    """(stack, sites) counts. Where one is missing, its value and its size are 0.

    Attributes:
        offsets: Added to η.
    """

    law: CountLaw
    values: Floats
    sizes: Floats
    offsets: Floats

    def taken(self, where: Any) -> Counts:
        """With its arrays indexed so."""
        return Counts(self.law, *(own[where] for own in self[1:]))

    def flat(self) -> Counts:
        return Counts(self.law, *(own.ravel() for own in self[1:]))

    def terms(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The log-likelihood less its constant, its slope, and the mean for a size of 1."""
        cumulant, mean = self.law.cumulants(eta + self.offsets)
        return self.values * eta - self.sizes * cumulant, self.values - self.sizes * mean, mean

    def curvature(self, mean: Floats) -> Floats:
        return self.sizes * self.law.variance(mean)

    @property
    def constant(self) -> Floats:
        return (self.law.constant(self.values, self.sizes) + self.values * self.offsets).sum(axis=1)
