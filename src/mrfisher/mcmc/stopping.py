"""The one rule for how long a Monte Carlo estimate runs: until its error is as small as wanted.

It is the fixed-width rule of Glynn and Whitt (1992). An estimator supplies the rounds of work.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

from mrfisher.runtime import progress
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Budget

_MARGIN = 1.03
"""An error is itself an estimate, so a round that aimed exactly at the target would often miss."""
_MOST_GROWTH = 6
"""An early error is too rough to trust far."""
INTERRUPTIBLE = math.inf
"""The `time_share` of rounds that are short, or that give an estimate even when cut short."""


class Estimate[Value](NamedTuple):
    """A value, and its error over the error wanted. That is ∞ while it cannot be trusted."""

    value: Value
    error_ratio: float


type Rounds[Value] = Generator[Estimate[Value], Any]
"""Yields ever better estimates, and ends when more would take too much nominal work.

After each, it is sent the factor by which its total work should grow, which it need not heed.
"""


def until_precise[Value](
    rounds: Rounds[Value], budget: Budget, stage: str | None = None, time_share: float = 0.9
) -> Value:
    """The first estimate that is precise enough, or else the last whole one.

    Args:
        rounds: The estimator.
        budget: The call's time limit.
        stage: Report progress under this name after each round.
        time_share: Begin no round that, by doubling the work, would take the loop past this share
            of the time left at its start. The caller may need the rest.
    """
    seconds = budget.left
    estimate = next(rounds)
    while not estimate.error_ratio <= 1 and budget.left > 0:
        if 2 * (seconds - budget.left) > time_share * seconds:
            break
        if stage:
            progress.report(stage, estimate.error_ratio**-2)
        try:
            estimate = rounds.send(growth_for(estimate.error_ratio))
        except StopIteration:
            break
        except ConvergenceError:
            if budget.left > 0:
                raise
    return estimate.value


def growth_for(error_ratio: float) -> float:
    """The factor in the work that should bring the error down by this ratio."""
    return min(_MOST_GROWTH, _MARGIN * min(error_ratio, _MOST_GROWTH) ** 2)
