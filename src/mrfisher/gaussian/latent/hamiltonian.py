"""Draws of a latent field given the counts, by Hamiltonian Monte Carlo.

The law is a Gaussian approximation times exp R(η). The Gaussian part of the motion is an exact
rotation, so only the small remainder R limits the step (Beskos and others, 2011).
"""

import math
from typing import NamedTuple

import numpy as np

from mrfisher.gaussian.cholesky.factor import LANES
from mrfisher.gaussian.latent.approximation import Approximation, inner
from mrfisher.gaussian.latent.responses import Counts
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Budget

_WANTED_ACCEPTANCE = 0.75
_MOST_STEPS, _MOST_WARMING = 200, 200


class State(NamedTuple):
    """Columns of η less its approximate mean, with what follows from them.

    Attributes:
        remainder: R for each chain.
        means: Of the counts, for a size of 1.
        force: The gradient of R. The last three are the approximation's reaction to it.
    """

    remainder: Floats
    gaps: Floats
    means: Floats
    force: Floats
    residual: Floats
    smoothed: Floats
    shift: Floats


class Chains:
    """Several for each of the stack. Those with `powers` t aim at the Gaussian times exp tR."""

    def __init__(
        self,
        fitted: Approximation,
        counts: Counts,
        random: np.random.Generator,
        budget: Budget,
        powers: Floats | float = 1.0,
    ) -> None:
        self.fitted, self.counts = fitted, counts.taken((..., None))
        self._random, self._budget, self.powers = random, budget, powers
        self.steps, self.state = 2, self._at(np.zeros((*fitted.mean.shape, LANES)))

    def warm_up(self, moves: int) -> None:
        """Until the steps are short enough, and a chain has typically made so many `moves`."""
        # From the centre every path has a large energy error. Only wild ones are refused.
        leniency = 10 + 0.02 * self.fitted.mean.shape[1]
        while self.advance(leniency).mean() < _WANTED_ACCEPTANCE and self.steps < _MOST_STEPS:
            self.steps *= 2
        made = 0.0
        for _ in range(_MOST_WARMING):
            made += (accepted := float(self.advance().mean()))
            if accepted < _WANTED_ACCEPTANCE and self.steps < _MOST_STEPS:
                self.steps = math.ceil(self.steps * (2 - accepted))
            elif made > moves - 0.5:
                return
        raise ConvergenceError(
            "The draws of the latent field did not mix: it is too far from normal."
        )

    def advance(self, leniency: float = 0) -> Floats:
        """Returns each chain's chance of having moved."""
        self._budget.require("while drawing the latent field")
        old = state = self.state
        angle = math.pi / 2 / self.steps * self._random.uniform(0.85, 1.15)
        velocity, gain = self.fitted.draw(self._random, LANES), -self.powers * old.remainder
        with np.errstate(all="ignore"):  # A path that diverges is refused.
            for step in range(self.steps + 1):
                kick = self.powers * angle * (1 if 0 < step < self.steps else 0.5)
                pushed = velocity + kick * state.shift
                gain -= kick * inner(state.force, velocity + pushed) / 2
                if step < self.steps:
                    velocity = math.cos(angle) * pushed - math.sin(angle) * state.gaps
                    state = self._at(math.cos(angle) * state.gaps + math.sin(angle) * pushed)
            gain += self.powers * state.remainder + leniency
            chances = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        stacks, lanes = np.nonzero(self._random.random(chances.shape) >= chances)
        for new, kept in zip(state, old, strict=True):
            new[stacks, ..., lanes] = kept[stacks, ..., lanes]
        self.state = state
        return chances

    def remainders(self, gaps: Floats) -> tuple[Floats, Floats, Floats]:
        """Each site's part of R, its slope, and the mean of its count."""
        fitted = self.fitted
        logs, slopes, means = self.counts.terms(fitted.mean[..., None] + gaps)
        restoring = fitted.data.weights[..., None] * gaps - fitted.own.residual
        logs += gaps * (restoring - fitted.own.residual) / 2
        return logs, slopes + restoring, means

    def _at(self, gaps: Floats) -> State:
        logs, force, means = self.remainders(gaps)
        return State(np.einsum("bsn->bn", logs), gaps, means, force, *self.fitted.reaction(force))
