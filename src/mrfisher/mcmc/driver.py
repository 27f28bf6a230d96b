"""Sample, in rounds, until the bound is precise enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfisher.mcmc.burn_in import BurnIn
from mrfisher.mcmc.mixing import mixing_failure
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

    def is_met(self, moments: Moments) -> bool:
        return self.samples is not None or moments.relative_error <= self._target

    def sweeps(self, seen: Summary, moments: Moments) -> int:
        """The sweeps in each chain to aim for next. An early error is too rough to trust far."""
        if self.samples is not None:
            return max(math.ceil(self.samples / len(seen.sums)), 2)
        growth = min(1.03 * min(moments.relative_error / self._target, 10) ** 2, 6)
        return max(math.ceil(seen.sweeps * growth), 8)

    @property
    def _target(self) -> float:
        return min(self.rtol, MEANINGLESS_ERROR / 2)


def sample_until(
    goal: Goal, burn_in: BurnIn, estimate: Estimator, keep_window: bool = False
) -> Moments:
    """The estimate that meets the goal, or the best that time allows.

    If the longer view shows that the chains had not mixed after all, they go back to burning in.
    """
    chains, budget = burn_in.chains, burn_in.chains.job.run.budget
    moments = estimate(burn_in.window, chains.sweeps - burn_in.window.sweeps)
    kept, seconds_left = burn_in.window if keep_window else None, budget.left

    def advance(done: int, until: int, target: int) -> Summary:
        def report(sweeps: int) -> None:
            share = max((done + sweeps) / target, 1 - budget.left / seconds_left)
            progress.report(f"Sampling ({chains.sampler.name})", share)

        return chains.advance(until - done, report)

    while budget.left > 0 and not (kept and goal.is_met(moments)):
        target = goal.sweeps(kept or burn_in.window, moments)
        if kept is None:
            chains.recenter()
            kept = advance(0, target // 2, target)
        else:
            target = max(target, kept.sweeps + kept.sweeps // 16 + 1)
        latest = advance(kept.sweeps, target, target)
        is_long = kept.sweeps + latest.sweeps >= 2 * burn_in.window.sweeps
        burn_in.failure = mixing_failure(kept, latest, chains.job.model.states, is_long)
        kept += latest
        if burn_in.failure:
            burn_in.window = kept
            return sample_until(goal, burn_in.finish(), estimate, keep_window)
        if budget.left > 0 or kept.sweeps > burn_in.window.sweeps:
            moments = estimate(kept, chains.sweeps - kept.sweeps)
        # If nothing has varied yet, enough events would take far longer than has been spent.
        if (
            np.isinf(moments.relative_error)
            and 30 * chains.seconds_for(kept.sweeps) > budget.seconds
        ):
            break
    return moments
