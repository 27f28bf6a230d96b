"""Run chains until they forget their starts, and so choose between samplers."""

from collections.abc import Callable

from mrfisher.diagnostics.mixing import MAX_SPREAD, Objection, objection
from mrfisher.diagnostics.summary import Summary
from mrfisher.runtime import progress
from mrfisher.runtime.execution import Budget
from mrfisher.sampling.chains import Chains

_FIRST_WINDOW = 8
_HEAD_START = 64
"""The sweeps that the cheapest sampler gets before one with cluster moves is even built."""


class BurnIn:
    """Chains judged on windows that double, each as long as all that came before it.

    Attributes:
        window: The latest window.
        objection: What was wrong with it, or None if the chains have mixed.
    """

    def __init__(self, chains: Chains, budget: Budget) -> None:
        self.chains, self._budget = chains, budget
        self.objection: Objection | None = Objection(0, "there was no time to judge {}")
        self.window = self._advance(_FIRST_WINDOW)
        self._history: list[Summary] = []
        self._window_seconds = 0.0

    @property
    def next_cost(self) -> float:
        """Nominal nanoseconds spent by each chain once the next window is done."""
        sampler = self.chains.sampler
        return 2 * self.chains.sweeps * sampler.sweep_cost / sampler.chains

    @property
    def is_hopeless(self) -> bool:
        """Whether the chains have stopped approaching each other, too far apart to meet in time."""
        if self.objection is None or len(self._history) < 4:
            return False
        worst = self.window.spread.argmax()
        stalled = self.window.between[worst] > 0.7 * self._history[-4].between[worst]
        windows_needed = min(self.window.spread[worst], 100) / MAX_SPREAD
        return bool(stalled and windows_needed * self._window_seconds > self._budget.left)

    def step(self) -> None:
        half, seconds_left = self.chains.sweeps // 2, self._budget.left
        self.chains.recenter()
        early = self._advance(half)
        if self._budget.left > 0:
            late = self._advance(half)
            if late.sweeps == half:
                self.window, self.objection = early + late, objection(early, late)
                self._history = [*self._history[-3:], self.window]
                self._window_seconds = seconds_left - self._budget.left

    def _advance(self, sweeps: int) -> Summary:
        stage = f"Burning in ({self.chains.sampler.name})"
        progress.report(stage)
        return self.chains.advance(sweeps, lambda _: progress.report(stage))


def settle(first: BurnIn, make_second: Callable[[], BurnIn | None], budget: Budget) -> BurnIn:
    """The first contender to mix; failing that, the one with the stronger moves.

    The two race on nominal cost, which ranks them by cost per independent draw. The second gets
    twice the share, since cluster moves are the safer bet where local ones are slow.
    """
    while first.objection and first.chains.sweeps < _HEAD_START and budget.left > 0:
        first.step()
    second = make_second() if first.objection and budget.left > 0 else None
    shares = {first: 1} if second is None else {first: 1, second: 2}
    while all(contender.objection for contender in shares) and budget.left > 0:
        hopeful = [contender for contender in shares if not contender.is_hopeless]
        if (second or first) not in hopeful:
            break
        min(hopeful, key=lambda contender: contender.next_cost / shares[contender]).step()
    return second if second and first.objection else first
