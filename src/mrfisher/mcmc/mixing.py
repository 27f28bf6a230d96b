"""Whether chains that began in opposite states have forgotten them.

The tests compare means, because two metastable phases can each look well mixed and even have the
same variance. All use the limits of `significance`. There are three forms, for three kinds of
record: running sums of many chains, every draw of a few, and pairs that each have their own data.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.mcmc.summary import Summary
from mrfisher.models.scatter import ratio, significance, t_limit
from mrfisher.runtime.arrays import Floats, Integers

MAX_SPREAD = 0.2
"""Chains must run for five autocorrelation times, which is an R-hat of about 1.1."""
_LEAST_MEMORY, _LEAST_DRIFT = 0.03, 0.02
"""A correlation across half the burn-in, and a gap in deviations, that would matter."""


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


def is_drifting(draws: Floats) -> bool:
    """Whether the two halves of some (steps, chains, M) draws differ. R-hat also judges these."""
    half = len(draws) // 2
    return bool(significance(draws[half:].mean(axis=0) - draws[:half].mean(axis=0)).max() > 1)


def pairs_have_mixed(means: Floats, between: Floats, within: Floats) -> bool:
    """Whether the two chains of each pair agree, and their variance is the same from both sides.

    Very many pairs would show a trace of memory that does no harm, so a sign must also be large.

    Args:
        means: (pairs, 2, S) of each chain.
        between, within: (pairs, S) estimates of the variance, from above and from below.
    """
    variance, rounding = np.maximum(between.mean(axis=0), 0), 1e-11 * abs(means).max(axis=(0, 1))
    signs = [
        (between - within, _LEAST_MEMORY * variance + rounding**2),
        (means[:, 0] - means[:, 1], _LEAST_DRIFT * np.sqrt(variance) + rounding),
    ]
    return not any(
        ((significance(gaps) > 1) & (abs(gaps.mean(axis=0)) > least)).any() for gaps, least in signs
    )


def _color_memory(whole: Summary, states: int) -> Floats:
    """The largest |z| of the chains that started in one colour. Pooled, their biases can cancel."""
    starts = first_labels(len(whole.sums), states)
    members = starts == np.arange(starts.max() + 1)[:, None]
    sums = members @ whole.chain_offsets / np.sqrt(members.sum(axis=1))[:, None]
    return ratio(abs(sums).max(axis=0), np.sqrt(whole.between))
