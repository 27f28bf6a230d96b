"""Whether chains that began in opposite states have forgotten them.

The tests compare means, because two metastable phases can each look well mixed and even have the
same variance.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.mcmc.summary import Summary
from mrfisher.models.scatter import ratio, significance, t_limit
from mrfisher.runtime.arrays import Floats, Integers

MAX_SPREAD = 0.2
"""Chains must run for five autocorrelation times, which is an R-hat of about 1.1."""


class MixingFailure(NamedTuple):
    """Why the chains have not mixed. `reason` has a {} for the statistic's name."""

    statistic: int
    reason: str


def first_labels(chains: int, states: int) -> Integers:
    """Even-numbered chains start in one colour, each in turn. Odd ones, marked −1, at random."""
    numbers = np.arange(chains)
    return np.where(numbers % 2, -1, numbers // 2 % states)


def mixing_failure(
    early: Summary, late: Summary, states: int, long_enough: bool = True
) -> MixingFailure | None:
    """The first sign of poor mixing in two consecutive stretches, if there is one.

    R-hat is not judged unless the stretches are `long_enough` to be expected to pass.
    """
    whole = early + late
    chains, statistics = whole.sums.shape
    gap = significance(whole.chain_means[::2] - whole.chain_means[1::2])
    memory = _color_memory(whole, states) / t_limit(statistics * states, chains - 1)
    spread = np.minimum(whole.spread, 1e100) / MAX_SPREAD * long_enough
    tests = [
        (gap, "chains from ordered and from random starts disagree about {}"),
        (spread, "the chains stay at different values of {}"),
        (memory, "{} still depends on the colour in which a chain started"),
        (significance(late.chain_means - early.chain_means), "{} is still drifting"),
    ]
    for excess, reason in tests:
        if excess.max() > 1:
            return MixingFailure(int(excess.argmax()), reason)
    return None


def _color_memory(whole: Summary, states: int) -> Floats:
    """The largest |z| of the chains that started in one colour. Pooled, their biases can cancel."""
    starts = first_labels(len(whole.sums), states)
    members = starts == np.arange(starts.max() + 1)[:, None]
    sums = members @ whole.chain_offsets / np.sqrt(members.sum(axis=1))[:, None]
    return ratio(abs(sums).max(axis=0), np.sqrt(whole.between))
