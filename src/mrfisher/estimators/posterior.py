"""Posterior draws by random-walk Metropolis, with a simulation in place of the likelihood."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mrfisher.estimators import acceptance
from mrfisher.mcmc.mixing import MAX_SPREAD, is_drifting
from mrfisher.mcmc.rhat import MAX_RHAT, rhat
from mrfisher.mcmc.stopping import INTERRUPTIBLE, Estimate, Rounds, until_precise
from mrfisher.mcmc.summary import Summary, summarize
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run, at_least

CHAINS = 32
_FIRST_BURN_IN = 24
_FIRST_LENGTH = 96
_WANTED_ESS = 300
_PILOT_ESS = 100
_LEAST_ESS = 40
_MOST_STEPS = 2**14
_BINS = 128
_DEAR_STEP, _SUPERCHAINS = 0.005, 4
FEW_PARAMETERS = 2
"""With more, an auxiliary field from one guess seldom suits a draw, so exchange moves are added.
They keep the same law, in which θ and the auxiliary field are independent."""


@dataclass(frozen=True)
class Settings:
    """The user's choices; None leaves each to be chosen for accuracy."""

    draws: int | None = None
    burn_in: int | None = None
    sweeps: int | None = None
    tolerance: float | None = None
    guess: Floats | None = None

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

    def may_refresh(self, method: str) -> bool:
        """Whether the method keeps an auxiliary field, and is not set to run as in the paper."""
        return method != "exchange" and self.sweeps is None and self.tolerance is None


class Simulator(Protocol):
    """Gives the total Φ of data that are simulated at each chain's θ."""

    step_seconds: float

    def __call__(self, thetas: Floats) -> Floats: ...


class Walk:
    """Chains over θ, one for each lane of the simulator. Each may have its own data, `seen`.

    Args:
        auxiliary_theta: Before each step, propose a fresh auxiliary field from its law at this θ.
            That frees a chain that one lucky field would hold for long.
    """

    def __init__(
        self,
        rule: acceptance.Rule,
        prior: Prior,
        simulator: Simulator,
        seen: Floats,
        centers: Floats,
        covariance: Floats,
        run: Run,
        auxiliary_theta: Floats | None = None,
    ) -> None:
        self._auxiliary_theta = auxiliary_theta
        self._rule, self._prior, self._seen = rule, prior, seen
        self._simulator, self._run = simulator, run
        self._random = np.random.default_rng(run.new_seed())
        self._root = np.linalg.cholesky(
            np.linalg.inv(np.linalg.inv(covariance) + np.diag(prior.precision))
        )
        self._stride = 1.7 / math.sqrt(len(covariance))
        self.theta = centers
        # Where a step is dear, groups of chains share a start, so that nested R-hat can judge them.
        is_dear = simulator.step_seconds > _DEAR_STEP and seen.ndim == 1
        self._superchains = _SUPERCHAINS if is_dear else None
        offsets = self._noise()
        if is_dear:
            offsets = 2 * offsets[:_SUPERCHAINS].repeat(len(offsets) // _SUPERCHAINS, axis=0)
        self.theta = prior.inside(centers + offsets)
        self._log_prior, self._gap = prior.log_density(self.theta), seen - simulator(self.theta)

    def advance(self, steps: int, stage: str) -> Floats:
        """The (steps, chains, M) values of θ; fewer if time runs out."""
        thetas: list[Floats] = []
        while len(thetas) < steps and (self._run.budget.left > 0 or len(thetas) < 2):
            progress.report(stage, len(thetas) / steps)
            self._step()
            thetas.append(self.theta)
        return np.array(thetas)

    def _step(self) -> None:
        if self._auxiliary_theta is not None:
            self._refresh(np.broadcast_to(self._auxiliary_theta, self.theta.shape))
            if self.theta.shape[1] > FEW_PARAMETERS:
                self._move(acceptance.exchange)
        self._gap = self._move(self._rule)

    def _refresh(self, guesses: Floats) -> None:
        fresh = self._seen - self._simulator(guesses)
        moves = self._accepts(self._rule(guesses, self._gap, guesses, fresh))
        self._gap = np.where(moves[:, None], fresh, self._gap)

    def _move(self, rule: acceptance.Rule, proposal: Floats | None = None) -> Floats:
        """One Metropolis step in θ. It gives the gaps that go with the new values."""
        proposal = self.theta + self._stride * self._noise() if proposal is None else proposal
        log_prior = self._prior.log_density(proposal)
        # A proposal that the prior rules out may be one that cannot be simulated.
        allowed = np.where(np.isfinite(log_prior)[:, None], proposal, self.theta)
        gap = self._seen - self._simulator(allowed)
        log_ratio = rule(self.theta, self._gap, proposal, gap) + log_prior - self._log_prior
        moves = self._accepts(log_ratio)
        self._log_prior = np.where(moves, log_prior, self._log_prior)
        self.theta = np.where(moves[:, None], proposal, self.theta)
        return np.where(moves[:, None], gap, self._gap)

    def rhat(self, thetas: Floats) -> Floats:
        """Of (steps, chains, M) draws."""
        return (
            rhat(thetas.swapaxes(0, 1), self._superchains)
            if len(thetas) > 3
            else np.full(1, np.inf)
        )

    def _accepts(self, log_ratio: Floats) -> Booleans:
        return -self._random.exponential(size=len(log_ratio)) < log_ratio

    def _noise(self) -> Floats:
        return self._random.normal(size=self.theta.shape) @ self._root.T


def visited_range(thetas: Floats) -> Floats:
    """The (2, M) limits of the central 95% of (steps, chains, M) draws."""
    return np.quantile(thetas, [0.025, 0.975], axis=(0, 1))


def has_strayed(thetas: Floats, likely: Floats) -> bool:
    """Whether the draws reach well outside the (2, M) range that the moves were chosen for."""
    return bool((abs(visited_range(thetas) - likely.mean(axis=0)) > np.ptp(likely, axis=0)).any())


def draw_posterior(
    walk: Walk, settings: Settings, method: str, run: Run, likely: Floats | None = None
) -> Floats:
    """The (steps, chains, M) draws of θ.

    Unless the user has fixed them, the burn-in and the run grow until the chains have mixed.

    Args:
        likely: Draws that stray from this range are only a pilot for a better-tuned walk. They are
            returned as soon as they show the posterior's spread, whether or not they have mixed.
    """
    walk.advance(_FIRST_BURN_IN if settings.burn_in is None else settings.burn_in, "Burning in")
    rounds = _rounds(walk, settings.draws, likely)
    thetas, is_usable = until_precise(rounds, run.budget, time_share=INTERRUPTIBLE)
    if not is_usable:
        limit = "max_seconds" if settings.draws is None else "draws and burn_in"
        raise ConvergenceError(
            f"The {method} chains did not mix in {len(thetas):,} steps each "
            f'(R-hat {walk.rhat(thetas).max():.2f}). Raise {limit}, or use method="mle".',
            thetas.swapaxes(0, 1),
        )
    return thetas


def _rounds(walk: Walk, draws: int | None, likely: Floats | None) -> Rounds[tuple[Floats, bool]]:
    steps = _FIRST_LENGTH if draws is None else max(math.ceil(draws / len(walk.theta)), 4)
    thetas = walk.advance(steps, "Drawing from the posterior")
    while True:
        summary, drifts = summary_of(thetas), is_drifting(thetas)
        ess = summary.sampling(0).ess.min()
        if draws is not None:
            is_usable = summary.spread.max() <= 4 * MAX_SPREAD and ess >= _LEAST_ESS and not drifts
            yield Estimate((thetas, bool(is_usable)), 0)
            return
        # R-hat's excess falls as one over the length, as a squared error does.
        shortfall = max(
            (walk.rhat(thetas).max() - 1) / (MAX_RHAT - 1), _WANTED_ESS / ess, 2 * drifts
        )
        if likely is not None and ess >= _PILOT_ESS and has_strayed(thetas, likely):
            shortfall = 0
        growth = yield Estimate((thetas, shortfall <= 1), math.sqrt(shortfall))
        if len(thetas) >= _MOST_STEPS:
            return
        steps = math.ceil(np.clip(1.15 * growth - 1, 0.3, 2) * len(thetas))
        more = walk.advance(steps, "Drawing from the posterior")
        start = len(thetas) // (2 if drifts else 12)  # Those steps were burn-in too.
        thetas = np.concatenate([thetas[start:], more])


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
