"""What a Gaussian approximation misses of the true score and log-likelihood, by simulation.

The likelihood is the approximation's times the mean of exp R(η) under it, for any pseudo-data.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, legendre

from mrfisher.gaussian.cholesky.factor import LANES
from mrfisher.gaussian.latent.approximation import Approximation
from mrfisher.gaussian.latent.hamiltonian import Chains
from mrfisher.gaussian.latent.responses import Counts
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.scatter import standard_error
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

WARM_UP = 4
_BATCHES, _DEGREE = 8, 4
_NODES, _WEIGHTS = hermite_e.hermegauss(LANES)
_MOST_DRAWN = 3e6
"""Past so many values in each chain, the log-likelihood need only be as precise as was asked."""
_FINE_ERROR, _FEW_SITES = 0.02, 2000


class ScoreCorrection:
    """The slope of the log of that mean.

    By Price's theorem it is E[μ′ᵀr + ½ rᵀΣ′r + ½ tr Σ′R″], for the approximation's mean μ and
    covariance Σ. All of that is small, because r is the gradient of R.
    """

    def __init__(self, chains: Chains) -> None:
        self._chains, self._fitted = chains, chains.fitted
        self._slopes = self._fitted.variance_slopes()
        self._base = self._fitted.quadratic_scores(*self._fitted.own[:2])

    def draw(self) -> Floats:
        """After one more move, (stack, parameters, chains) values whose mean is the correction."""
        self._chains.advance()
        own, state = self._fitted.own, self._chains.state
        found = self._fitted.quadratic_scores(
            own.residual + state.residual, own.smoothed + state.smoothed
        )
        found[:, -self._slopes.shape[2] :] += self._slopes.mT @ self._bends(state.means) / 2
        return found - self._base

    @cached_property
    def control(self) -> _Control:
        """It follows the terms that involve one site alone."""
        _, forces, means = self._chains.remainders(_deviations(self._chains) * _NODES)
        terms = self._fitted.mean_slopes()[..., None] * forces[:, :, None]
        squares = (self._bends(means) + forces**2)[:, :, None]
        terms[:, :, -self._slopes.shape[2] :] += self._slopes[..., None] * squares / 2
        return _Control(self._chains, terms)

    def _bends(self, means: Floats) -> Floats:
        return self._fitted.data.weights[..., None] - self._chains.counts.curvature(means)


def log_likelihood(fitted: Approximation, counts: Counts, error: float, run: Run) -> Floats:
    """Its value and its error, by integrating the mean of R along the path from t = 0 to 1.

    Each chain stands at one node of a Gauss rule in √t.
    """
    roots, weights = legendre.leggauss(LANES)
    roots = (roots + 1) / 2
    chains = Chains(fitted, counts, np.random.default_rng(run.new_seed()), run.budget, roots**2)
    chains.warm_up(WARM_UP)
    control = _Control(chains, chains.remainders(_deviations(chains) * _NODES)[0][:, :, None])

    def rounds() -> Rounds[Floats]:
        draws, wanted = list[Any](), _BATCHES * (8 if fitted.mean.size < _FEW_SITES else 2)
        while True:
            while len(draws) < wanted:
                chains.advance()
                draws.append((chains.state.remainder.sum(axis=0), control.value().sum(axis=(0, 1))))
            totals = controlled(*np.swapaxes(draws, 0, 1)) @ (weights * roots)
            found = float(
                standard_error(totals.reshape(min(wanted // 2, 2 * _BATCHES), -1).mean(axis=1))
            )
            is_cheap = wanted * (fitted.mean.size + 1000) * chains.steps < _MOST_DRAWN
            yield Estimate(
                np.array([totals.mean(), found]),
                found / (min(error, _FINE_ERROR) if is_cheap else error),
            )
            wanted *= 2

    found = until_precise(rounds(), run.budget, "Measuring the log-likelihood")
    return found + np.array([(fitted.log_evidence + counts.constant).sum(), 0])


class _Control:
    """Functions with mean 0 that follow some sums over the sites.

    Each term is replaced by its Hermite series, which Stein's identity then completes.

    Args:
        terms: (stack, sites, functions, nodes) values at `_NODES` deviations from the mean.
    """

    def __init__(self, chains: Chains, terms: Floats) -> None:
        self._chains = chains
        scales = [math.factorial(degree) * _WEIGHTS.sum() for degree in range(_DEGREE + 1)]
        basis = hermite_e.hermevander(_NODES, _DEGREE) * _WEIGHTS[:, None] / scales
        self._series = np.ascontiguousarray((terms @ basis[:, 1:]).transpose(3, 0, 2, 1))
        self._deviations = _deviations(chains)

    def value(self) -> Floats:
        """(stack, functions, chains)"""
        state, total = self._chains.state, np.zeros(())
        standard = state.gaps / self._deviations
        drift = self._chains.powers * state.shift / self._deviations
        earlier, last = np.ones(()), standard
        for degree, coefficients in enumerate(self._series, 1):
            total = total + coefficients @ (last - drift * earlier)
            earlier, last = last, standard * last - degree * earlier
        return total


def _deviations(chains: Chains) -> Floats:
    return np.sqrt(chains.fitted.variances)[..., None] + 1e-9


def controlled(values: Floats, controls: Floats) -> Floats:
    """(draws, n) values, each column less its regression on that of the controls.

    Each half takes its slopes from the other, so that they bring no bias.
    """
    found, halves = values.copy(), np.array_split(np.arange(len(values)), 2)
    for own, other in zip(halves, halves[::-1], strict=True):
        centered = controls[other] - controls[other].mean(axis=0)
        slopes = (centered * values[other]).sum(axis=0) / ((centered**2).sum(axis=0) + 1e-300)
        found[own] -= slopes * controls[own]
    return found
