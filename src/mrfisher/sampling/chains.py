"""Blocks of chains that advance side by side, in slices short enough to interrupt."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import numpy as np

from mrfisher.diagnostics.mixing import first_labels
from mrfisher.diagnostics.summary import Summary, summarize
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import InThisThread
from mrfisher.runtime.memory import require_memory
from mrfisher.sampling.job import Job
from mrfisher.sampling.sampler import Block, Sampler

_SLICE_NANOSECONDS = 6e7
_SLICE_VALUES = 2**20
_WORTH_A_THREAD_NANOSECONDS = 2e5
_MAX_GROUPS = 256
_PRODUCT_VALUES = 2**23


class Chains:
    """Independent chains: `blocks` blocks for each of some like samplers.

    Attributes:
        sampler: The first, which stands for them all.
        sweeps: How many each chain has made.
    """

    def __init__(self, samplers: Sequence[Sampler], blocks: int, job: Job) -> None:
        self.sampler, self.job, self.sweeps = samplers[0], job, 0
        self._samplers, self._strata = [s for s in samplers for _ in range(blocks)], len(samplers)
        self.count = len(self._samplers) * self.sampler.chains
        parameters = len(job.theta)
        groups = 2 ** int(np.log2(np.clip(_PRODUCT_VALUES // parameters**2, 32, _MAX_GROUPS)))
        self._groups_per_block = 0
        self.keep_products(int(np.clip(groups // blocks, 1, self.sampler.chains)) * job.products)
        both = first_labels(self.count, job.model.states)
        starts = {"both": both, "ordered": both[::2].repeat(2), "random": np.full(self.count, -1)}
        self._blocks = [
            sampler.start(job.run.new_seed(), labels)
            for sampler, labels in zip(
                self._samplers, starts[job.start].reshape(-1, self.sampler.chains), strict=True
            )
        ]
        self._center = self._latest = np.zeros(parameters)
        with job.run.budget.paused():  # Compile here, once, before threads share the kernels.
            for sampler in samplers:
                sampler.advance(self._blocks[0], 0)

    def keep_products(self, groups: int) -> None:
        """From now on, sum outer products over so many groups in each block. 0 sums none."""
        each = self.sampler.block_bytes + 64 * groups * len(self.job.theta) ** 2
        require_memory(len(self._samplers) * each, f"Running {self.count} chains")
        self._groups_per_block = groups

    def recenter(self) -> None:
        """Take later sums about the latest mean, so that small variances keep their digits."""
        self._center = self._latest

    def advance(self, sweeps: int, on_slice: Callable[[int], None]) -> Summary:
        """Make so many sweeps, or as many as time allows. `on_slice` hears how many so far."""
        sampler, run, orbit = self.sampler, self.job.run, self.job.columns.orbit
        # Slices depend on nominal costs alone, so sums round the same way on every run.
        by_time = _SLICE_NANOSECONDS / min(len(self._blocks), 8) / sampler.sweep_cost
        by_size = _SLICE_VALUES / (orbit.size * sampler.chains)
        longest = max(int(min(by_time, by_size)), 1)
        worth_threads = min(longest, sweeps) * sampler.sweep_cost > _WORTH_A_THREAD_NANOSECONDS
        executor = run.executor if worth_threads else InThisThread()
        task = partial(
            _advance_block,
            self.job.theta,
            orbit,
            self.job.log_weights,
            self._center,
            self._groups_per_block,
        )
        totals: dict[int, Summary] = {}
        promised = [0] * len(self._blocks)

        def submit(index: int) -> None:
            length = min(longest, sweeps - promised[index])
            promised[index] += length
            running[executor.submit(task, self._samplers[index], self._blocks[index], length)] = (
                index
            )

        # No block waits for another, except that all stop at the same sweep.
        running: dict[Future[tuple[Block, Summary]], int] = {}
        for index in range(len(self._blocks)):
            submit(index)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                self._blocks[index], summary = future.result()
                totals[index] = totals[index] + summary if index in totals else summary
                if index == 0:
                    on_slice(totals[0].sweeps)
                if run.budget.left <= 0:
                    sweeps = max(promised)
                if promised[index] < sweeps:
                    submit(index)
        self.sweeps += sweeps
        whole = Summary.side_by_side([totals[index] for index in sorted(totals)], self._strata)
        self._latest = whole.typical
        return whole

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
    theta: Floats,
    orbit: Integers,
    log_weights: Callable[[Floats], Floats] | None,
    center: Floats,
    groups: int,
    sampler: Sampler,
    block: Block,
    sweeps: int,
) -> tuple[Block, Summary]:
    """One task: the advanced block, and its sums."""
    series = sampler.advance(block, sweeps)
    is_in_order = np.array_equal(orbit, [np.arange(series.shape[1])])
    values, weights = series[:, None] if is_in_order else series.take(orbit, axis=1), None
    if len(orbit) > 1:
        energies = np.einsum("tvic,i->tvc", values, theta)
        weights = np.exp(energies - energies.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
    if log_weights:
        weights = np.exp(log_weights(series))[:, None] * (1 if weights is None else weights)
    return block, summarize(values, weights, center, groups)
