"""Precision matrices too large to factorise, by Chebyshev series and random probes.

Traces use the estimator of Hutchinson (1989), and log determinants follow Han, Malioutov and Shin
(2015).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import fft

from mrfisher.gaussian.lanczos import extreme_eigenvalues
from mrfisher.gaussian.pencil import NotPositive, Pencil, Traces
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.scatter import deviations_of, ratio
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Budget

_PROBES_AT_ONCE, _LEAST_PROBES, _MOST_PROBES = 8, 16, 256
_HIGHEST_DEGREE = 20_000


class Stochastic(Pencil):
    """Stochastic trace estimates, with the same probes at every φ so that they are smooth in φ.

    The log determinant and its gradient share a fixed number of probes. That number grows with the
    `observations` to be fitted, because the statistical error that it must stay below shrinks.
    """

    name = "stochastic traces"

    def __init__(self, matrices: Sequence[Any], seed: int, observations: int = 1) -> None:
        super().__init__(matrices)
        self._fixed = min(_LEAST_PROBES * observations, _MOST_PROBES)
        self._seed, self._latest = seed, (b"", 0.0, 0.0)

    def log_det(self, phi: Floats) -> float:
        batches = map(self._probes, range(self._fixed // _PROBES_AT_ONCE))
        return float(sum((z * self._apply(np.log, phi, z)).sum() for z in batches)) / self._fixed

    def traces(self, phi: Floats, rtol: float = 0.01, is_rough: bool = False) -> Traces:
        rounds, unlimited = self._probed(phi, rtol), Budget(math.inf)
        first, second, *scatters = until_precise(rounds, unlimited, "Probing the precision matrix")
        return Traces(self.log_det(phi), first, second, *scatters)

    def _probed(self, phi: Floats, rtol: float) -> Rounds[tuple[Floats, Floats, Floats, Floats]]:
        firsts, seconds = [], []
        for batch in range(_MOST_PROBES // _PROBES_AT_ONCE):
            probes = self._probes(batch)
            solved = self.solve(phi, probes)
            left = np.array([matrix @ solved for matrix in self.matrices])
            right = np.array([self.solve(phi, matrix @ probes) for matrix in self.matrices])
            firsts += list(np.einsum("isp,sp->pi", left, probes))
            seconds += [(each + each.T) / 2 for each in np.einsum("isp,jsp->pij", left, right)]
            count, mean = len(firsts), np.mean(seconds, axis=0)
            scatter, inverse = _scatter(np.array(seconds)), np.linalg.pinv(mean)
            errors = np.linalg.norm(np.diagonal(inverse @ scatter @ inverse, 0, 1, 2), axis=0)
            shared = np.array(firsts[: self._fixed])
            error_ratio = ratio(errors, rtol * np.diag(inverse)).max()
            found = shared.mean(axis=0), mean, _scatter(shared), scatter
            yield Estimate(found, error_ratio if count >= self._fixed else np.inf)

    def solve(self, phi: Floats, columns: Floats) -> Floats:
        return self._apply(np.reciprocal, phi, columns)

    def color(self, phi: Floats, noise: Floats) -> Floats:
        return self._apply(lambda values: values**-0.5, phi, noise)

    def variances(self, phi: Floats) -> tuple[Floats, Floats]:
        """Rao-Blackwellised: the conditional variance is exact, and only the rest is sampled."""
        matrix, random = self.at(phi), np.random.default_rng(self._seed)
        conditional, squares = 1 / matrix.diagonal(), np.zeros(self.size)
        for _ in range(_MOST_PROBES // _PROBES_AT_ONCE):
            draws = self.color(phi, random.normal(size=(self.size, _PROBES_AT_ONCE)))
            squares += ((draws - conditional[:, None] * (matrix @ draws)) ** 2).sum(
                axis=1
            ) / _MOST_PROBES
        return conditional + squares, squares * math.sqrt(2 / _MOST_PROBES)

    def _probes(self, batch: int) -> Floats:
        random = np.random.default_rng([self._seed, batch])
        return random.integers(2, size=(self.size, _PROBES_AT_ONCE)) * 2.0 - 1

    def _apply(self, function: Callable[[Floats], Floats], phi: Floats, columns: Floats) -> Floats:
        """function(Q) times the columns, by its Chebyshev series, to about 8 digits."""
        matrix = self.at(phi)
        if self._latest[0] != phi.tobytes():
            self._latest = phi.tobytes(), *extreme_eigenvalues(matrix, 1e-7)
        low, high = 0.9 * self._latest[1], 1.01 * self._latest[2]
        if not low > 0:
            raise NotPositive
        if (degree := math.ceil(10 * math.sqrt(high / low))) > _HIGHEST_DEGREE:
            raise ConvergenceError("The precision is too nearly singular for a field of this size.")
        middle, radius = (high + low) / 2, (high - low) / 2
        nodes = np.cos(np.pi * (np.arange(degree) + 0.5) / degree)
        series = fft.dct(function(middle + radius * nodes)) / degree
        earlier, term = columns, (matrix @ columns - middle * columns) / radius
        total = series[0] / 2 * columns
        for coefficient in series[1:]:
            total += coefficient * term
            earlier, term = term, (matrix @ term - middle * term) * (2 / radius) - earlier
        return total


def _scatter(values: Floats) -> Floats:
    """Perturbations whose squares add up to the variance of the mean along the first axis."""
    return deviations_of((values - values.mean(axis=0)) / len(values))
