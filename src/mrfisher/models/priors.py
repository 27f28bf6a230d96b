"""Independent priors on the parameters, from SciPy's distributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.runtime.arrays import Floats


class Frozen:
    """One of SciPy's random variables, such as `Normal`, with the methods of a frozen one."""

    def __init__(self, variable: Any) -> None:
        self.ppf, self.isf, self.support = variable.icdf, variable.iccdf, variable.support
        self.pdf, self.logpdf, self.cdf = variable.pdf, variable.logpdf, variable.cdf

    def identity(self) -> tuple[Any, ...]:
        return (self.ppf(np.linspace(0, 1, 33)),)


def _is_discrete(law: Any) -> bool:
    """SciPy's random variables all have `pmf`, and their base classes are private."""
    if hasattr(law, "icdf"):
        return any(kind.__name__ == "DiscreteDistribution" for kind in type(law).__mro__)
    return hasattr(law, "pmf")


class Prior:
    """One distribution for every parameter, or one for each. None is flat."""

    def __init__(self, prior: Any, names: Sequence[str]) -> None:
        given = prior if isinstance(prior, list | tuple) else [prior] * len(names)
        if any(isinstance(own, type) or _is_discrete(own) for own in given):
            raise ValueError(
                "A prior is a continuous distribution with its values, as in Normal()."
            )
        self.parts: list[Any] = [Frozen(own) if hasattr(own, "icdf") else own for own in given]
        usable = all(part is None or hasattr(part, "ppf") for part in self.parts)
        if len(self.parts) != len(names) or not usable:
            raise ValueError(
                "prior needs a scipy.stats distribution, such as Normal(mu=0, sigma=1) or "
                f"uniform(0, 1), or a list of {len(names)}, one for each parameter."
            )
        if any(np.ndim(part.ppf(0.5)) for part in self.parts if part):
            raise ValueError("Each prior is for one parameter: give a list of them, not arrays.")
        self.is_proper = all(part is not None for part in self.parts)
        lower, upper = self._quantiles(0.16), self._quantiles(0.84)
        self.precision: Floats = 4 / (upper - lower) ** 2

    def log_density(self, thetas: Floats) -> Floats:
        """For each row."""
        logs = [part.logpdf(x) for part, x in zip(self.parts, thetas.T, strict=True) if part]
        return sum(logs, np.zeros(len(thetas)))

    def inside(self, thetas: Floats) -> Floats:
        """The rows, moved out of the far tails."""
        return np.clip(thetas, self._quantiles(1e-4), self._quantiles(1 - 1e-4))

    def _quantiles(self, share: float) -> Floats:
        return np.array(
            [part.ppf(share) if part else np.copysign(np.inf, share - 0.5) for part in self.parts]
        )
