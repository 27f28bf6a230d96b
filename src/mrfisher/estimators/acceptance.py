"""The paper's three methods. Each proposes θ′, simulates data there, and accepts by its own rule.

A rule gives the log of the acceptance ratio, prior aside. Its arguments have a row for each chain:
θ, and the data's Φ less that of the simulation that goes with it, before and after the proposal.
"""

from collections.abc import Callable

import numpy as np

from mrfisher.runtime.arrays import Floats

type Rule = Callable[[Floats, Floats, Floats, Floats], Floats]

METHODS = "exchange", "auxiliary", "abc"
_ABC_WIDTH = 1.0
"""In standard deviations of Φ. It bears only on how fast the chains mix."""


def rule_for(
    method: str, guess: Floats, covariance: Floats, seen: Floats, tolerance: float | None
) -> Rule:
    """`covariance` is roughly the inverse information, and `seen` the data's Φ."""
    if method != "abc":
        return exchange if method == "exchange" else auxiliary(guess)
    return (
        smooth_abc(guess, covariance) if tolerance is None else threshold_abc(abs(seen) * tolerance)
    )


def exchange(theta: Floats, gap: Floats, new_theta: Floats, new_gap: Floats) -> Floats:
    """Murray, Ghahramani and MacKay: offer to swap the real data and the simulated."""
    return ((new_theta - theta) * new_gap).sum(axis=1)


def auxiliary(guess: Floats) -> Rule:
    """Møller, Pettitt, Reeves and Berthelsen: an auxiliary field from the model at `guess`."""
    return _ratio_of(lambda theta, gap: ((theta - guess) * gap).sum(axis=1))


def smooth_abc(guess: Floats, inverse_variance: Floats) -> Rule:
    """A normal kernel on the gap between real and simulated Φ, given Cov[Φ]⁻¹, with no blur.

    A kernel alone widens the posterior, without limit where Φ saturates. But Φ is sufficient, so
    the weight exp((θ − guess)·gap) makes θ independent of the gap, with the true posterior.
    """
    precision = inverse_variance / (_ABC_WIDTH**2 * len(inverse_variance))
    return _ratio_of(lambda theta, gap: ((theta - guess - gap @ precision / 2) * gap).sum(axis=1))


def threshold_abc(limits: Floats) -> Rule:
    """The paper's ABC: accept a simulation whose every statistic is within its limit."""
    return lambda _, __, ___, gap: np.where((abs(gap) <= limits).all(axis=1), 0, -np.inf)


def _ratio_of(log_weight: Callable[[Floats, Floats], Floats]) -> Rule:
    return lambda theta, gap, new, new_gap: log_weight(new, new_gap) - log_weight(theta, gap)
