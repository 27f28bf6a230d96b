"""Posterior draws by random-walk Metropolis, with a simulation in place of the likelihood."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.estimators import acceptance
from mrfisher.mcmc.mixing import MAX_SPREAD
from mrfisher.mcmc.simulator import Simulator
from mrfisher.mcmc.summary import Summary, summarize
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run, at_least

CHAINS = 32
_FIRST_BURN_IN = 24
_FIRST_LENGTH = 96
_WANTED_ESS = 300
_LEAST_ESS = 40
_MOST_STEPS = 2**14
_BINS = 128


@dataclass(frozen=True)
class Settings:
    """The user's choices; None leaves each to be chosen for accuracy."""

    draws: int | None
    burn_in: int | None
    sweeps: int | None
    tolerance: float | None
    guess: Floats | None

    @classmethod
    def checked(cls, draws: Any, burn_in: Any, sweeps: Any, tolerance: Any, guess: Any) -> Settings:
        if not 0 <= (tolerance or 0) < np.inf:
            raise ValueError(f"tolerance must be a number, 0 or more, not {tolerance}.")
        return cls(
            None if draws is None else at_least(draws, 1, "draws"),
            None if burn_in is None else at_least(burn_in, 0, "burn_in"),
            None if sweeps is None else at_least(sweeps, 1, "sweeps"),
            tolerance,
            guess,
        )


class Walk:
    """Chains over θ, one for each lane of the simulator. Each may have its own data, `seen`."""

    def __init__(
        self,
        rule: acceptance.Rule,
        prior: Prior,
        simulator: Simulator,
        seen: Floats,
        centers: Floats,
        covariance: Floats,
        run: Run,
    ) -> None:
        self._rule, self._prior, self._simulator, self._seen, self._run = (
            rule,
            prior,
            simulator,
            seen,
            run,
        )
        self._random = np.random.default_rng(run.new_seed())
        self._root = np.linalg.cholesky(
            np.linalg.inv(np.linalg.inv(covariance) + np.diag(prior.precision))
        )
        self._stride = 1.7 / math.sqrt(len(covariance))
        self.theta = centers
        self.theta = prior.inside(centers + self._noise())
        self._log_prior, self._gap = prior.log_density(self.theta), seen - simulator(self.theta)

    def advance(self, steps: int, stage: str) -> tuple[Floats, Floats]:
        """The (steps, chains, M) values of θ and of the gap in Φ; fewer if time runs out."""
        thetas: list[Floats] = []
        gaps: list[Floats] = []
        while len(thetas) < steps and (self._run.budget.left > 0 or len(thetas) < 2):
            progress.report(stage, len(thetas) / steps)
            proposal = self.theta + self._stride * self._noise()
            log_prior = self._prior.log_density(proposal)
            # A proposal that the prior rules out may be one that cannot be simulated.
            gap = self._seen - self._simulator(
                np.where(np.isfinite(log_prior)[:, None], proposal, self.theta)
            )
            log_ratio = (
                self._rule(self.theta, self._gap, proposal, gap) + log_prior - self._log_prior
            )
            moves = -self._random.exponential(size=len(proposal)) < log_ratio
            self._log_prior = np.where(moves, log_prior, self._log_prior)
            self.theta, self._gap = (
                np.where(moves[:, None], *pair)
                for pair in ((proposal, self.theta), (gap, self._gap))
            )
            thetas.append(self.theta)
            gaps.append(self._gap)
        return np.array(thetas), np.array(gaps)

    def _noise(self) -> Floats:
        return self._random.normal(size=self.theta.shape) @ self._root.T


def draw_posterior(walk: Walk, settings: Settings, method: str, run: Run) -> tuple[Floats, Floats]:
    """The (steps, chains, M) draws of θ, and their gaps in Φ.

    Unless the user has fixed them, the burn-in and the run double until the chains have mixed.
    """
    chains = len(walk.theta)
    burn_in = _FIRST_BURN_IN if settings.burn_in is None else settings.burn_in
    walk.advance(burn_in, "Burning in")
    steps = _FIRST_LENGTH if settings.draws is None else max(math.ceil(settings.draws / chains), 4)
    thetas, gaps = walk.advance(steps, "Drawing from the posterior")
    while settings.draws is None and run.budget.left > 0 and len(thetas) < _MOST_STEPS:
        if summary_of(thetas).sampling(0).ess.min() >= _WANTED_ESS and not _is_drifting(thetas):
            break
        # A sixth of the steps go to burn-in, or half of them if the chains are still moving.
        start = len(thetas) // (2 if _is_drifting(thetas) else 6)
        more = walk.advance(len(thetas), "Drawing from the posterior")
        thetas, gaps = (
            np.concatenate([old[start:], new])
            for old, new in zip((thetas, gaps), more, strict=True)
        )
    summary = summary_of(thetas)
    is_short = settings.draws is not None
    too_spread = summary.spread.max() > (4 if is_short else 2) * MAX_SPREAD
    if too_spread or summary.sampling(0).ess.min() < _LEAST_ESS or _is_drifting(thetas):
        limit = "draws and burn_in" if is_short else "max_seconds"
        raise ConvergenceError(
            f"The {method} chains did not mix in {len(thetas):,} steps each (R-hat "
            f'{summary.sampling(0).rhat.max():.2f}). Raise {limit}, or use method="mle".',
            thetas.swapaxes(0, 1),
        )
    return thetas, gaps


def summary_of(thetas: Floats) -> Summary:
    return summarize(thetas.swapaxes(1, 2)[:, None], None, thetas[0, 0], thetas.shape[1])


def kernel_mode(draws: Floats) -> Floats:
    """The peak of each column of (n, ...) draws, smoothed by a normal kernel.

    The width is the rule for modes, n^(−1/7) deviations, with about 8 steps to a fresh draw.
    """
    from scipy.ndimage import gaussian_filter1d

    columns = draws.reshape(len(draws), -1)
    middle, cell = columns.mean(axis=0), columns.std(axis=0) * 8 / _BINS
    places = (columns - middle) / np.maximum(cell, 1e-300) + _BINS / 2
    bins = np.clip(places, 0, _BINS - 1).astype(np.int64) + _BINS * np.arange(len(middle))
    counts = np.bincount(bins.ravel(), minlength=_BINS * len(middle)).reshape(-1, _BINS)
    density = gaussian_filter1d(
        counts.astype(float), _BINS / 8 * (len(draws) / 8) ** (-1 / 7), mode="constant"
    )
    peaks = np.clip(density.argmax(axis=1), 1, _BINS - 2)
    left, top, right = (density[np.arange(len(middle)), peaks + step] for step in (-1, 0, 1))
    vertex = np.clip((right - left) / np.maximum(2 * (2 * top - left - right), 1e-300), -1, 1)
    return (middle + cell * (peaks + 0.5 + vertex - _BINS / 2)).reshape(draws.shape[1:])


def _is_drifting(thetas: Floats) -> bool:
    half = len(thetas) // 2
    changes = thetas[half:].mean(axis=0) - thetas[:half].mean(axis=0)
    errors = changes.std(axis=0, ddof=1) / math.sqrt(len(changes))
    return bool((abs(changes.mean(axis=0)) > 5 * errors).any())
