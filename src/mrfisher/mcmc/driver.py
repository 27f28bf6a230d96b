"""Sample, in rounds, until the bound is precise enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfisher.mcmc.burn_in import BurnIn
from mrfisher.mcmc.mixing import mixing_failure
from mrfisher.mcmc.stopping import INTERRUPTIBLE, Estimate, Rounds, growth_for, until_precise
from mrfisher.mcmc.summary import Summary
from mrfisher.models.moments import Moments
from mrfisher.runtime import progress

MEANINGLESS_ERROR = 0.3
"""A larger relative error rests on a handful of events, and cannot be trusted itself."""

type Estimator = Callable[[Summary, int], Moments]
"""Moments from a stretch of the chains, given the number of sweeps that came before it."""


@dataclass(frozen=True)
class Goal:
    """When to stop: after `samples` sweeps over all chains, or if that is None, at `rtol`."""

    rtol: float
    samples: int | None

    @property
    def draws(self) -> float:
        """Independent draws for the sample variance. A fixed number of sweeps may hold few."""
        return 2 / self.rtol**2 if self.samples is None else self.samples / 100

    def error_ratio(self, moments: Moments) -> float:
        if self.samples is not None:
            return 0.0
        return moments.relative_error / min(self.rtol, MEANINGLESS_ERROR / 2)

    def sweeps(self, seen: Summary, growth: float) -> int:
        """The sweeps in each chain to aim for next."""
        if self.samples is not None:
            return max(math.ceil(self.samples / len(seen.sums)), 2)
        return max(math.ceil(seen.sweeps * growth), 8)


def sample_until(
    goal: Goal, burn_in: BurnIn, estimate: Estimator, keep_window: bool = False
) -> Moments:
    """The estimate that meets the goal, or the best that time allows.

    Args:
        keep_window: Count the last window of the burn-in among the draws.
    """
    rounds = _rounds(goal, burn_in, estimate, keep_window)
    moments = until_precise(rounds, burn_in.chains.job.run.budget, time_share=INTERRUPTIBLE)
    return moments or sample_until(goal, burn_in.finish(), estimate, keep_window)


def _rounds(
    goal: Goal, burn_in: BurnIn, estimate: Estimator, keep_window: bool
) -> Rounds[Moments | None]:
    """The estimate is None if the longer view shows that the chains had not mixed after all."""
    chains, budget = burn_in.chains, burn_in.chains.job.run.budget
    moments = estimate(burn_in.window, chains.sweeps - burn_in.window.sweeps)
    kept, seconds_left = burn_in.window if keep_window else None, budget.left

    def advance(done: int, until: int, target: int) -> Summary:
        def report(sweeps: int) -> None:
            share = max((done + sweeps) / target, 1 - budget.left / seconds_left)
            progress.report(f"Sampling ({chains.sampler.name})", share)

        return chains.advance(until - done, report)

    while True:
        growth = yield Estimate(moments, goal.error_ratio(moments) if kept else math.inf)
        if kept is None:
            target = goal.sweeps(burn_in.window, growth_for(goal.error_ratio(moments)))
            chains.recenter()
            kept = advance(0, target // 2, target)
        else:
            target = max(goal.sweeps(kept, growth), kept.sweeps + kept.sweeps // 16 + 1)
        latest = advance(kept.sweeps, target, target)
        is_long = kept.sweeps + latest.sweeps >= 2 * burn_in.window.sweeps
        burn_in.failure = mixing_failure(kept, latest, chains.job.model.states, is_long)
        kept += latest
        if burn_in.failure:
            burn_in.window = kept
            yield Estimate(None, 0)
        if budget.left > 0 or kept.sweeps > burn_in.window.sweeps:
            moments = estimate(kept, chains.sweeps - kept.sweeps)
        # If nothing has varied yet, enough events would take far longer than has been spent.
        is_slow = 30 * chains.seconds_for(kept.sweeps) > budget.seconds
        if np.isinf(moments.relative_error) and is_slow:
            return
