"""Multispin sweeps on a GPU. A word has 32 parts, one for each thread of a warp.

So a warp reads one word in one access, and its threads take the same branches. One launch makes
many sweeps, with a barrier across the whole GPU between colour classes.
"""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from mrfisher.kernels.cuda.device import (
    IS_SIMULATED,
    THREADS_PER_GROUP,
    WARP,
    HoldsTables,
    cuda,
    device_block,
    moved,
    on_gpu,
)
from mrfisher.kernels.cuda.porting import Porter, at_byte, jit, on_device, scratch, strided
from mrfisher.kernels.multispin import local, tally
from mrfisher.kernels.multispin.bitwise import PARTS, planes_for
from mrfisher.kernels.multispin.layout import Layout
from mrfisher.kernels.multispin.sampler import BitSampler
from mrfisher.kernels.sampler import Block
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.random import STATE_WORDS, copy_streams, many_streams

_MOST_WARPS = 132 * 32
"""What an H100 holds at once. It is fixed, so that a seed gives the same result on any GPU."""
_REGISTERS = 64
_BARRIER_NANOSECONDS = 4e3
_NOMINAL_SPEEDUP = 25
"""A GPU word's speed over a CPU word's. It is a guess, and only sets the nominal cost."""


class CudaBitSampler(HoldsTables, BitSampler):
    """Warp w has a random stream for each thread, and takes every `warps`-th word of a class."""

    parts = WARP

    def __init__(self, layout: Layout, theta: Floats, eager: bool) -> None:
        super().__init__(layout, theta, eager, wolff=False)
        self._rules = self._rules._replace(unions=self._rules.unions // PARTS)
        classes = np.diff(layout.links.class_start)
        self._warps = int(min(classes.max(), _MOST_WARPS))
        # Splitting its counts by chain costs a warp as much as a few edges for each chain.
        edges_each = 8 + 2 * layout.folding.stride
        self._counters = int(np.clip(len(layout.edges.first) // edges_each, 1, self._warps))
        self._groups = int(np.diff(self._rules.start).max())
        self.name += " on cuda"
        barriers = _BARRIER_NANOSECONDS * (len(classes) + 1)
        self.sweep_cost = self.sweep_cost / _NOMINAL_SPEEDUP + barriers + 3 * self.chains
        self.block_bytes = (
            8 * WARP * (layout.folding.words * self._planes + STATE_WORDS * self._warps)
        )

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        labels = self._first_words(seed, first_labels)
        streams = many_streams(seed, self._warps * WARP).reshape(-1, self._warps, WARP)
        return device_block(labels, streams.swapaxes(0, 1).copy())

    def advance(self, block: Block, sweeps: int) -> Floats:
        kernel, tables = self._on_device
        out = cuda.to_device(
            np.zeros((max(sweeps, 1), len(self._layout.tallies.term), self.chains))
        )
        arguments = *on_gpu(block), *tables, self._counters, sweeps, out
        kernel[self._grid(kernel, arguments)](*arguments)
        return out.copy_to_host()[:sweeps]

    def labels(self, block: Block, chains: int) -> Integers:
        return super().labels(block._replace(labels=np.asarray(block.labels)), chains)

    def _grid(self, kernel: Any, arguments: tuple[Any, ...]) -> tuple[int, int]:
        """A barrier needs all its groups of threads to be running at once."""
        if IS_SIMULATED:
            return 1, WARP
        most = kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))
        wanted = -(-self._warps * WARP // THREADS_PER_GROUP)
        return min(wanted, most.max_cooperative_grid_blocks(THREADS_PER_GROUP)), THREADS_PER_GROUP

    @functools.cached_property
    def _on_device(self) -> tuple[Any, list[Any]]:
        layout = self._layout
        tables = layout.links, self._rules, layout.edges, layout.tallies
        return sweeps_for(*self._sizes, self._groups), list(map(moved, tables))


@functools.cache
def sweeps_for(states: int, terms: int, degree: int, order: int, usual: int, groups: int) -> Any:
    """The kernel for these sizes. `groups` is the most that any neighbourhood has."""
    port = Porter(
        PARTS=WARP,
        MAX_GROUPS=groups,
        planes_for=planes_for,
        scratch=scratch,
        at_byte=at_byte,
        scalars=on_device(lambda array: strided(array, 0, 1)),
        word=on_device(lambda bits: np.uint64(np.int64(bits) if bits < 0 else bits)),
        any_bit=on_device(lambda bits: bits != 0),
        count_bits=on_device(lambda bits: np.uint64(cuda.popc(bits))),
        _store_sums=on_device(_add_sum),
        vectors=None,
    )
    choose = port.copy(local._digit_change)
    port.names["_digit_change"] = on_device(choose(None, SimpleNamespace(ndim=1), None, None))
    local_sweep = port.copy(local.local_sweep_for)(states, terms, degree, order, usual)
    count, copy = port.copy(tally.tally_for)(states), port(copy_streams)

    def run_sweeps(
        labels: Array,
        saved: Array,
        links: Any,
        rules: Any,
        edges: Any,
        tallies: Any,
        counters: int,
        sweeps: int,
        out: Array,
    ) -> None:
        grid, part, warps = cuda.cg.this_grid(), cuda.threadIdx.x % WARP, len(saved)
        first, running = cuda.grid(1) // WARP, cuda.gridsize(1) // WARP
        words, streams = strided(labels, part, WARP), scratch(STATE_WORDS, 0)
        for sweep in range(sweeps):
            for color in range(len(links.class_start) - 1):
                begin, end = links.class_start[color], links.class_start[color + 1]
                for warp in range(first, min(warps, end - begin), running):
                    kept = strided(saved, warp * STATE_WORDS * WARP + part, WARP)
                    copy(kept, streams)
                    local_sweep(words, streams, links, rules, begin + warp, end, warps)
                    copy(streams, kept)
                grid.sync()
            for warp in range(first, counters, running):
                count(words, edges, tallies, out[sweep], warp, counters)
            grid.sync()

    return jit(run_sweeps, max_registers=_REGISTERS)


def _add_sum(out: Any, column: int, chain: int, total: Any) -> None:
    """Sums of whole numbers are exact, so their order does not matter."""
    cuda.atomic.add(out, (column, chain + cuda.threadIdx.x % WARP), np.float64(total))
