"""Blocks of chains that advance side by side, in slices short enough to interrupt."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import numpy as np

from mrfisher.diagnostics.summary import Summary, summarize
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import InThisThread, Run
from mrfisher.runtime.memory import require_memory
from mrfisher.sampling.sampler import Block, Sampler

_SLICE_NANOSECONDS = 6e7
_SLICE_VALUES = 2**20
_WORTH_A_THREAD_NANOSECONDS = 2e5
_MAX_GROUPS = 256
_PRODUCT_VALUES = 2**23


class Chains:
    """Independent chains of one sampler. Even ones start in one colour, odd ones at random.

    Attributes:
        sweeps: How many each chain has made.
    """

    def __init__(
        self, sampler: Sampler, blocks: int, states: int, theta: Floats, orbit: Integers, run: Run
    ) -> None:
        self.sampler, self.count, self.sweeps = sampler, blocks * sampler.chains, 0
        self._theta, self._orbit, self._run = theta, orbit, run
        groups = np.clip(_PRODUCT_VALUES // len(theta) ** 2, 32, _MAX_GROUPS)
        self._groups_per_block = int(
            np.clip(2 ** int(np.log2(groups)) // blocks, 1, sampler.chains)
        )
        require_memory(
            blocks * (sampler.block_bytes + 64 * self._groups_per_block * len(theta) ** 2),
            f"Running {self.count} chains",
        )
        chains = np.arange(self.count)
        first_labels = np.where(chains % 2, -1, chains // 2 % states).reshape(blocks, -1)
        self._blocks = [sampler.start(run.new_seed(), labels) for labels in first_labels]
        self._center = self._latest = np.zeros(len(theta))
        with run.budget.paused():  # Compile here, once, before threads share the kernel.
            sampler.advance(self._blocks[0], 0)

    def recenter(self) -> None:
        """Take later sums about a value just seen, so that small variances keep their digits."""
        self._center = self._latest

    def advance(self, sweeps: int, on_slice: Callable[[int], None]) -> Summary:
        """Make so many sweeps, or as many as time allows. `on_slice` hears how many so far."""
        sampler = self.sampler
        # Slices depend on nominal costs alone, so sums round the same way on every run.
        by_time = _SLICE_NANOSECONDS / min(len(self._blocks), 8) / sampler.sweep_cost
        by_size = _SLICE_VALUES / (self._orbit.size * sampler.chains)
        longest = max(int(min(by_time, by_size)), 1)
        worth_threads = min(longest, sweeps) * sampler.sweep_cost > _WORTH_A_THREAD_NANOSECONDS
        executor = self._run.executor if worth_threads else InThisThread()
        task = partial(
            _advance_block, sampler, self._theta, self._orbit, self._center, self._groups_per_block
        )
        totals: dict[int, Summary] = {}
        promised = [0] * len(self._blocks)

        def submit(index: int) -> None:
            length = min(longest, sweeps - promised[index])
            promised[index] += length
            running[executor.submit(task, self._blocks[index], length)] = index

        # No block waits for another, except that all stop at the same sweep.
        running: dict[Future[tuple[Block, Summary, Floats]], int] = {}
        for index in range(len(self._blocks)):
            submit(index)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                self._blocks[index], summary, latest = future.result()
                totals[index] = totals[index] + summary if index in totals else summary
                if index == 0:
                    self._latest = latest
                    on_slice(totals[0].sweeps)
                if self._run.budget.left <= 0:
                    sweeps = max(promised)
                if promised[index] < sweeps:
                    submit(index)
        self.sweeps += sweeps
        return Summary.side_by_side([totals[index] for index in sorted(totals)])

    def labels(self, chains: int) -> Integers:
        """The (chains, sites) current labels of the first chains."""
        per_block = self.sampler.chains
        wanted = range(0, chains, per_block)
        return np.concatenate(
            [
                self.sampler.labels(block, min(per_block, chains - first))
                for block, first in zip(self._blocks, wanted, strict=False)
            ]
        )


def _advance_block(
    sampler: Sampler,
    theta: Floats,
    orbit: Integers,
    center: Floats,
    groups: int,
    block: Block,
    sweeps: int,
) -> tuple[Block, Summary, Floats]:
    """One task: the advanced block, its sums, and the last Φ of its first chain."""
    values = sampler.advance(block, sweeps).take(orbit, axis=1)
    weights = None
    if len(orbit) > 1:
        energies = np.einsum("tvic,i->tvc", values, theta)
        weights = np.exp(energies - energies.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
    return block, summarize(values, weights, center, groups), values[-1, 0, :, 0].copy()
