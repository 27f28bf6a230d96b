"""A frozen field, by sampling it warmer and reweighting.

Deep in order, Φ changes once in very many sweeps. The conditional probabilities of single flips
say how far to shrink θ so that it changes about once a sweep. Every kind of excitation is then
commoner than it should be, so the weights are bounded and the errors are true.
"""

from dataclasses import dataclass

import numpy as np

from mrfisher.engines.rare_events import Jumps
from mrfisher.runtime.arrays import Floats, Integers

_FROZEN_RATE = 0.05
_WANTED_RATE = 0.7


def warmer_theta(jumps: Jumps) -> Floats | None:
    """θ with the parameters of frozen statistics shrunk, or None if no statistic is frozen."""
    theta, moves = jumps.theta, jumps.flips != 0
    frozen = jumps.chances(jumps.flips @ theta) @ moves < _FROZEN_RATE
    if not theta[frozen].any():
        return None
    thawing = moves[:, frozen].any(axis=1)
    warm, cold = -80.0, 0.0  # Logs of the shrinking factor.
    for _ in range(30):
        middle = (warm + cold) / 2
        rate = jumps.chances(jumps.flips @ (theta * np.exp(middle * frozen))) @ thawing
        warm, cold = (middle, cold) if rate > _WANTED_RATE else (warm, middle)
    return theta * np.exp(cold * frozen)


@dataclass(frozen=True, eq=False)
class ImportanceWeights:
    """The log-weights `shift` · (Φ − `ground`), which lead back to the true θ."""

    columns: Integers
    shift: Floats
    ground: Floats

    def __call__(self, series: Floats) -> Floats:
        return np.minimum(self.shift @ (series[:, self.columns] - self.ground[:, None]), 200)
