"""Whether chains that began in opposite states have forgotten them.

Even-numbered chains start in one colour and odd-numbered ones at random. The tests compare means,
because two metastable phases can each look well mixed and even have the same variance.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.diagnostics.summary import Summary, ratio
from mrfisher.runtime.arrays import Floats

MAX_SPREAD = 0.2
"""Chains must run for five autocorrelation times, which is an R-hat of about 1.1."""


class Objection(NamedTuple):
    """Why the chains have not mixed. `reason` has a {} for the statistic's name."""

    statistic: int
    reason: str


def objection(early: Summary, late: Summary, long_enough: bool = True) -> Objection | None:
    """The first sign of poor mixing in two consecutive stretches, if there is one.

    R-hat is not judged unless the stretches are `long_enough` to be expected to pass.
    """
    whole = early + late
    gap = _contrast(whole.chain_means[::2] - whole.chain_means[1::2])
    # A false alarm, in about one test in 10,000, only costs time.
    limit = 3.9 + 0.3 * np.log(len(gap)) + 20 / len(whole.sums)
    tests = [
        (gap / limit, "chains from ordered and from random starts disagree about {}"),
        (
            long_enough * np.minimum(whole.spread / MAX_SPREAD, 1e300),
            "the chains stay at different values of {}",
        ),
        (_contrast(late.chain_means - early.chain_means) / limit, "{} is still drifting"),
    ]
    for excess, reason in tests:
        if excess.max() > 1:
            return Objection(int(excess.argmax()), reason)
    return None


def _contrast(differences: Floats) -> Floats:
    """|t| for the hypothesis that independent differences have mean 0."""
    error = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
    return ratio(abs(differences.mean(axis=0)), error)
