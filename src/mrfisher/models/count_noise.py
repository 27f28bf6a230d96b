"""The built-in laws of counts."""

from typing import Any

import numpy as np

from mrfisher.models.emission import POSITIVE
from mrfisher.models.exponential_emission import ExponentialEmission
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import at_least


class Poisson(ExponentialEmission):
    """Counts, for `Hidden`: given label k, a site's value is Poisson with its class's mean.

    The parameters are those means. Over a Gaussian field it has none, and the link is the log.

    Args:
        exposure: For a Gaussian field: a factor in each site's rate, such as its expected cases.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Poisson()).names
        ('agreement', 'mean(0)', 'mean(1)')
    """

    parameters, precision = {"mean": POSITIVE}, np.float64

    def __init__(self, exposure: Any = None) -> None:
        self.exposure = exposure

    def describe(self) -> str:
        return "Poisson counts"

    def names(self, states: int) -> list[str]:
        if self.exposure is not None:
            raise ValueError("An exposure goes with a Gaussian field, such as car(graph).")
        return super().names(states)

    def natural(self, psi: Floats, states: int) -> Floats:
        return np.column_stack([-psi, np.log(psi)])

    def log_base(self, values: Floats) -> Floats:
        from scipy.special import gammaln

        return -gammaln(values[:, 0] + 1)

    def by_class(self, psi: Floats, states: int) -> Floats:
        return 1 / psi[:, None, None]

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        return psi[:, None], np.sqrt(psi[:, None])

    def estimate(self, sums: Floats) -> Floats:
        return np.maximum(sums[:, 1], 0.5) / sums[:, 0]

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        return random.poisson(psi[labels])[..., None].astype(float)

    def require_possible(self, values: Floats) -> None:
        if (wrong := values[(values < 0) | (values % 1 > 0)]).size:
            raise ValueError(f"Poisson data are counts, but these include {wrong[0]:g}.")

    def steadied(self, values: Floats) -> Floats:
        return np.sqrt(values)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [values[..., 0]]


class Binomial(ExponentialEmission):
    """Successes, for `Hidden`: given label k, each trial at a site has its class's chance.

    The parameters are those chances. Over a Gaussian field it has none, and the link is the logit.

    Args:
        trials: One number; or over a Gaussian field, one for each site.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Binomial(trials=10)).names
        ('agreement', 'chance(0)', 'chance(1)')
    """

    parameters, precision = {"chance": (0.0, 1.0)}, np.float64

    def __init__(self, trials: Any = 1) -> None:
        self.trials = trials

    def describe(self) -> str:
        return f"binomial counts of {self.trials} trials"

    def names(self, states: int) -> list[str]:
        if np.ndim(self.trials):
            raise ValueError("Over labels, trials is one number for all the sites.")
        at_least(self.trials, 1, "trials")
        return super().names(states)

    def natural(self, psi: Floats, states: int) -> Floats:
        return np.column_stack([self.trials * np.log(1 - psi), np.log(psi / (1 - psi))])

    def log_base(self, values: Floats) -> Floats:
        from scipy.special import betaln

        return -np.log1p(self.trials) - betaln(values[:, 0] + 1, self.trials - values[:, 0] + 1)

    def by_class(self, psi: Floats, states: int) -> Floats:
        return (self.trials / (psi * (1 - psi)))[:, None, None]

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        return self.trials * psi[:, None], np.sqrt(self.trials * psi * (1 - psi))[:, None]

    def estimate(self, sums: Floats) -> Floats:
        trials = self.trials * sums[:, 0]
        least = np.minimum(0.5, trials / 4)
        return np.clip(sums[:, 1], least, trials - least) / trials

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        return random.binomial(int(self.trials), psi[labels])[..., None].astype(float)

    def require_possible(self, values: Floats) -> None:
        if (wrong := values[(values < 0) | (values > self.trials) | (values % 1 > 0)]).size:
            raise ValueError(
                f"The data count up to {self.trials} trials, but include {wrong[0]:g}."
            )

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [values[..., 0]]
