"""Blocks of chains that advance side by side, in slices short enough to interrupt."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.journal import Journal
from mrfisher.mcmc.mixing import first_labels
from mrfisher.mcmc.summary import Summary, summarize
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.remote import Dispatch, InThisThread
from mrfisher.runtime.resources import require_memory

_SLICE_NANOSECONDS = 6e7
_LEG_NANOSECONDS = 4e9
"""All the blocks meet after this much work, so that a checkpoint can be taken."""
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
        first = starts[job.start] if isinstance(job.start, str) else np.full(self.count, job.start)
        self._blocks = [
            sampler.start(job.run.new_seed(), labels)
            for sampler, labels in zip(
                self._samplers, first.reshape(-1, self.sampler.chains), strict=True
            )
        ]
        self._journal = Journal(job.run.checkpoint, f"chains {job.run.streams.n_children_spawned}")
        self._blocks = self._journal.blocks(self._blocks)
        plain = partial(_plain_sums, job.theta, job.columns.orbit, job.log_weights)
        self._shared = _Shared(self._samplers, job.sums or plain)
        self._center = self._latest = np.zeros(parameters)
        with job.run.budget.paused():  # Compile here, once, before threads share the kernels.
            for sampler in samplers:
                sampler.advance(self._blocks[0], 0)

    def keep_products(self, groups: int) -> None:
        """From now on, sum outer products over so many groups in each block. 0 sums none."""
        each = self.sampler.block_bytes + 64 * groups * len(self.job.theta) ** 2
        require_memory(len(self._samplers) * each, f"Running {self.count} chains")
        self._groups_per_block = groups

    def seconds_for(self, sweeps: float) -> float:
        """The nominal time on two cores. Choices use it, and no clock, so a seed fixes them."""
        return 1e-9 * sweeps * self.sampler.sweep_cost * max(len(self._samplers) / 2, 1)

    def recenter(self) -> None:
        """Take later sums about the latest mean, so that small variances keep their digits."""
        self._center = self._latest

    def advance(self, sweeps: int, on_slice: Callable[[int], None]) -> Summary:
        """Make so many sweeps, or as many as time allows. `on_slice` hears how many so far."""
        sampler, budget, blocks = self.sampler, self.job.run.budget, len(self._blocks)
        # Slices and legs depend on nominal costs alone, so sums round the same way on every run.
        by_time = _SLICE_NANOSECONDS / min(blocks, 8) / sampler.sweep_cost
        by_size = _SLICE_VALUES / (self.job.columns.orbit.size * sampler.chains)
        longest = max(int(min(by_time, by_size)), 1)
        leg = longest * max(
            int(_LEG_NANOSECONDS / (min(blocks, 8) * longest * sampler.sweep_cost)), 1
        )
        whole = self._journal.sums(self.sweeps, sweeps)
        while whole is None or (whole.sweeps < sweeps and budget.left > 0):
            done = whole.sweeps if whole else 0
            more = self._advance_leg(done, min(leg, sweeps - done), longest, on_slice)
            whole = whole + more if whole else more
            if budget.left > 0:
                self._journal.record(self.sweeps, sweeps, whole, self._blocks)
        self.sweeps, self._latest = self.sweeps + whole.sweeps, whole.typical
        return whole

    def _advance_leg(
        self, done: int, sweeps: int, longest: int, on_slice: Callable[[int], None]
    ) -> Summary:
        """No block waits for another, except that all stop at the same sweep."""
        is_worth_sharing = (
            min(longest, sweeps) * self.sampler.sweep_cost > _WORTH_A_THREAD_NANOSECONDS
        )
        dispatch = self._dispatch if is_worth_sharing else Dispatch(InThisThread(), self._shared)
        totals: dict[int, Summary] = {}
        promised = [0] * len(self._blocks)

        def submit(index: int) -> None:
            length = min(sweeps if dispatch.is_remote else longest, sweeps - promised[index])
            promised[index] += length
            sums = self._center, self._groups_per_block, totals.get(index)
            dispatch.submit(
                index, _advance_block, index, self._blocks[index], length, longest, *sums
            )

        for index in range(len(self._blocks)):
            submit(index)
        for index, (self._blocks[index], totals[index]) in dispatch.results():
            if index == 0:
                on_slice(done + totals[0].sweeps)
            if self.job.run.budget.left <= 0:
                sweeps = max(promised)
            if promised[index] < sweeps:
                submit(index)
        return Summary.side_by_side([totals[index] for index in sorted(totals)], self._strata)

    @cached_property
    def _dispatch(self) -> Dispatch:
        return Dispatch(self.job.run.executor, self._shared)

    def labels(self, chains: int) -> Integers:
        """The (chains, sites) current labels of the first chains."""
        per_block = self.sampler.chains
        wanted = range(0, chains, per_block)
        parts = zip(self._blocks, wanted, strict=False)
        now = [self.sampler.labels(block, min(per_block, chains - first)) for block, first in parts]
        return self._journal.labels(self.sweeps, np.concatenate(now))


class _Shared(NamedTuple):
    """What all the tasks of some chains need. There is a sampler for each block."""

    samplers: list[Sampler]
    sums: Callable[[Floats, Floats, int], Summary]


def _advance_block(
    shared: _Shared,
    index: int,
    block: Block,
    sweeps: int,
    longest: int,
    center: Floats,
    groups: int,
    total: Summary | None,
) -> tuple[Block, Summary | None]:
    """One task, in slices of the `longest` length: the advanced block, and its sums so far."""
    for done in range(0, sweeps, longest):
        series = shared.samplers[index].advance(block, min(longest, sweeps - done))
        summary = shared.sums(series, center, groups)
        total = total + summary if total else summary
    return block, total


def _plain_sums(
    theta: Floats,
    orbit: Integers,
    log_weights: Callable[[Floats], Floats] | None,
    series: Floats,
    center: Floats,
    groups: int,
) -> Summary:
    is_in_order = np.array_equal(orbit, [np.arange(series.shape[1])])
    values, weights = series[:, None] if is_in_order else series.take(orbit, axis=1), None
    if len(orbit) > 1:
        energies = np.einsum("tvic,i->tvc", values, theta)
        weights = np.exp(energies - energies.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
    if log_weights:
        weights = np.exp(log_weights(series))[:, None] * (1 if weights is None else weights)
    return summarize(values, weights, center, groups)
