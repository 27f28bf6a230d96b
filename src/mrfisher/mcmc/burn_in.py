"""Run chains until they forget their starts, and so choose between samplers."""

import math
from collections.abc import Sequence

from mrfisher.graphs.sites import counted
from mrfisher.kernels.sampler import Sampler
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.mixing import MAX_SPREAD, MixingFailure, mixing_failure
from mrfisher.mcmc.summary import Summary
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError

_FIRST_WINDOW = 8
_HEAD_START = 64
"""The sweeps that the cheapest sampler gets before one with cluster moves is even built."""
_BEFORE_TEMPERING = 512


class BurnIn:
    """Chains judged on windows that double, each as long as all that came before it.

    Attributes:
        window: The latest window.
        failure: What was wrong with it, or None if the chains have mixed.
    """

    def __init__(self, chains: Chains) -> None:
        self.chains, self._budget = chains, chains.job.run.budget
        self.failure: MixingFailure | None = MixingFailure(0, "there was no time to judge {}")
        self.window = self._advance(max(_FIRST_WINDOW, chains.sampler.least_burn_in // 2))
        self._history: list[Summary] = []

    @property
    def next_cost(self) -> float:
        """Nominal nanoseconds spent by each chain once the next window is done."""
        sampler = self.chains.sampler
        return 2 * self.chains.sweeps * sampler.sweep_cost / sampler.chains

    @property
    def is_hopeless(self) -> bool:
        """Whether the chains have stopped approaching each other, too far apart to meet in time."""
        if self.failure is None or len(self._history) < 4:
            return False
        worst = self.window.spread.argmax()
        stalled = self.window.between[worst] > 0.7 * self._history[-4].between[worst]
        windows_needed = min(self.window.spread[worst], 100) / MAX_SPREAD
        return bool(
            stalled
            and windows_needed * self.chains.seconds_for(self.window.sweeps) > self._budget.seconds
        )

    def step(self) -> None:
        half = self.chains.sweeps // 2
        self.chains.recenter()
        early = self._advance(half)
        if self._budget.left > 0:
            late = self._advance(half)
            if late.sweeps == half:
                self.window, self.failure = (
                    early + late,
                    mixing_failure(early, late, self.chains.job.model.states),
                )
                self._history = [*self._history[-3:], self.window]

    def finish(self) -> BurnIn:
        """Go on until the chains have mixed, or raise ConvergenceError."""
        while self.failure and self._budget.left > 0 and not self.is_hopeless:
            self.step()
        if self.failure:
            chains, window = self.chains, self.window
            discarded = chains.sweeps - window.sweeps
            partial = (
                window.moments(chains.sampler.name, discarded) if chains.job.products else None
            )
            raise ConvergenceError(self._explanation(self.failure), partial)
        return self

    def _explanation(self, failure: MixingFailure) -> str:
        job, name = self.chains.job, self.chains.sampler.name
        reason = failure.reason.format(f'"{job.model.names[failure.statistic]}"')
        if self._budget.left <= 0:
            advice = f"The time limit of {self._budget.seconds:g} s ran out: raise max_seconds"
        else:
            advice = "They show no sign of meeting in the time allowed: raise max_seconds greatly"
        if job.method != "monte-carlo":
            advice += ', or use method="monte-carlo", which has better moves'
        elif self._budget.left > 0:
            advice += ", or move θ away from a first-order transition or a glassy state"
        sweeps = counted(self.chains.sweeps, "sweep")
        return f"The {name} chains did not mix: after {sweeps}, {reason}. {advice}."

    def _advance(self, sweeps: int) -> Summary:
        stage = f"Burning in ({self.chains.sampler.name})"
        progress.report(stage)
        return self.chains.advance(sweeps, lambda _: progress.report(stage))


class Race:
    """A cheap sampler against one with cluster moves and then tempering, at each of some θ.

    They race on nominal cost, which ranks them by cost per independent draw. The second gets twice
    the share, since cluster moves are the safer bet where local ones are slow. In a volume it gets
    less: there the slow mode holds little of the variance, and local moves measure the rest well.
    """

    def __init__(self, chooser: Chooser, thetas: Sequence[Floats]) -> None:
        self._chooser, self._thetas = chooser, thetas
        self._first = self._strongest = self._start(chooser.for_all(chooser.first, thetas))
        self._waiting = [(_HEAD_START, chooser.second), (_BEFORE_TEMPERING, chooser.third)]
        self._share = 0.3 if sum(side > 8 for side in chooser.job.model.graph.shape) > 2 else 2

    def winner(self) -> BurnIn:
        """The first to mix, or else a ConvergenceError."""
        return self.leader().finish()

    def leader(self, most_sweeps: float = math.inf) -> BurnIn:
        """The first to mix; or the stronger one, once it is hopeless or has made `most_sweeps`."""
        first, budget = self._first, self._chooser.job.run.budget
        while first.failure and self._strongest.failure and budget.left > 0:
            while self._waiting and self._is_due(most_sweeps):
                if samplers := self._chooser.for_all(self._waiting.pop(0)[1], self._thetas):
                    self._strongest = self._start(samplers)
            strongest = self._strongest
            if strongest.is_hopeless or strongest.chains.sweeps >= most_sweeps:
                break
            is_behind = self._share * first.next_cost <= strongest.next_cost
            is_in = first.chains.sweeps < most_sweeps and not first.is_hopeless
            (first if is_behind and is_in else strongest).step()
        return self._strongest if first.failure else first

    def _is_due(self, most_sweeps: float) -> bool:
        """Whether the next sampler should join. Only cluster moves can help in a short race."""
        sweeps, strongest = self._waiting[0][0], self._strongest
        if sweeps == _HEAD_START:
            sweeps = int(min(sweeps, most_sweeps))
        return strongest.chains.sweeps >= sweeps or (strongest.is_hopeless and sweeps < most_sweeps)

    def _start(self, samplers: Sequence[Sampler]) -> BurnIn:
        blocks = self._chooser.demand.blocks(samplers[0].chains)
        return BurnIn(Chains(samplers, blocks, self._chooser.job))
