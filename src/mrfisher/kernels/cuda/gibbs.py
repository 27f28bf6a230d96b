"""The Gibbs sampler for any field on a GPU, with a byte for each label."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.kernels.columns import Columns
from mrfisher.kernels.cuda.device import (
    THREADS_PER_GROUP,
    WARP,
    HoldsTables,
    cuda,
    device_block,
    moved,
    on_gpu,
)
from mrfisher.kernels.cuda.porting import Porter, on_device
from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.kernels.simd import gibbs, numbers, tally
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.random import STATE_WORDS, many_streams, random_bits, unit_interval

_MOST_CHAINS = 512
_WANTED_THREADS, _LEAST_SITES_PER_THREAD = 2**19, 8
_LAUNCH_NANOSECONDS = 1e5


class CudaSampler(HoldsTables, Sampler):
    """Each chain has `rows` threads, which share out the sites of one colour class at a time."""

    name = "gibbs on cuda"

    def __init__(self, field: Field, columns: Columns, draws: float) -> None:
        self._states, self._sites = field.states, field.graph.size
        self._near, self._tallies = gibbs.neighborhoods(field), tally.tallies(columns)
        # Two sites of one factor must not change at once.
        classes = color_classes(adjacency(field.cliques.interactions(), self._sites))
        self._near = self._near._replace(visits=np.argsort(classes, kind="stable").astype(np.int32))
        self._class_start = starts(np.bincount(classes)).tolist()
        self.chains = 1 << int(
            np.log2(np.clip(min(draws / 100, 2**26 / self._sites), WARP, _MOST_CHAINS))
        )
        self._rows = int(
            np.clip(self._sites // _LEAST_SITES_PER_THREAD, 1, _WANTED_THREADS // self.chains)
        )
        self.is_symmetric = field.is_symmetric
        self.sweep_cost = (
            _LAUNCH_NANOSECONDS * (len(self._class_start) + 1)
            + 0.01 * self._states * self._sites * self.chains
        )
        self.block_bytes = self.chains * (self._sites + 8 * STATE_WORDS * self._rows)

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        random = np.random.default_rng(seed)
        labels = random.integers(self._states, size=(self._sites, self.chains), dtype="u1")
        np.copyto(labels, first_labels, casting="unsafe", where=first_labels >= 0)
        return device_block(labels, many_streams(seed, self._rows * self.chains))

    def advance(self, block: Block, sweeps: int) -> Floats:
        columns = len(self._tallies.kind)
        if not sweeps:
            return np.empty((0, columns, self.chains))
        (update, count, total), (near, tallies) = kernels(self._states), self._on_device
        labels, streams = on_gpu(block)
        parts, out = (
            cuda.device_array((self._rows, columns, self.chains)),
            cuda.device_array((sweeps, columns, self.chains)),
        )
        grid, small_grid = (_grid(rows * self.chains) for rows in (self._rows, columns))
        for sweep in range(sweeps):
            for first, last in itertools.pairwise(self._class_start):
                update[grid](labels, streams, near, first, last)
            count[grid](labels, tallies, parts)
            total[small_grid](parts, out, sweep)
        return out.copy_to_host()

    def labels(self, block: Block, chains: int) -> Integers:
        return np.asarray(block.labels)[:, :chains].T.copy()

    @functools.cached_property
    def _on_device(self) -> list[Any]:
        tables: list[Any] = [self._near, self._tallies]
        return [moved(own._make(map(np.ravel, own))) for own in tables]


def _grid(threads: int) -> tuple[int, int]:
    size = min(threads, THREADS_PER_GROUP)
    return -(-threads // size), size


@functools.cache
def kernels(states: int) -> tuple[Any, Any, Any]:
    """To update one colour class, to sum each thread's share of Φ, and to add those."""
    ported = Porter(**{name: on_device(function) for name, function in _one_lane().items()})
    bits, fraction = ported(random_bits), ported(unit_interval)
    ported.names["uniform"] = on_device(lambda streams: np.float32(fraction(bits(streams))))
    draw_label, add_couplings = ported(numbers.draw_label), ported(gibbs.add_couplings)
    add_factors, table_value = ported(gibbs.add_factors), ported(tally.table_value)

    def update(labels: Any, saved: Any, near: Any, first: int, last: int) -> None:
        thread, chains = cuda.grid(1), labels.shape[1]
        if thread >= saved.shape[1]:
            return
        energies, streams = (
            cuda.local.array(states, np.float32),
            cuda.local.array(STATE_WORDS, np.uint64),
        )
        for word in range(STATE_WORDS):
            streams[word] = saved[word, thread]
        own = labels[:, thread % chains]
        for visit in range(first + thread // chains, last, saved.shape[1] // chains):
            site = near.visits[visit]
            add_couplings(energies, states, own, near, site)
            add_factors(energies, states, own, near, site)
            own[site] = draw_label(energies, states, streams)
        for word in range(STATE_WORDS):
            saved[word, thread] = streams[word]

    def count(labels: Any, columns: Any, parts: Any) -> None:
        row, chain = cuda.grid(1) // labels.shape[1], cuda.grid(1) % labels.shape[1]
        for column in range(parts.shape[1] if row < parts.shape[0] else 0):
            part = 0.0
            for scope in range(row, columns.scopes[column], parts.shape[0]):
                part += table_value(labels[:, chain], states, columns, column, scope)
            parts[row, column, chain] = part

    def total(parts: Any, out: Any, sweep: int) -> None:
        column, chain = cuda.grid(1) // parts.shape[2], cuda.grid(1) % parts.shape[2]
        if column < parts.shape[1]:
            whole = 0.0
            for row in range(parts.shape[0]):
                whole += parts[row, column, chain]
            out[sweep, column, chain] = whole

    return cuda.jit(update), cuda.jit(count), cuda.jit(total)


def _one_lane() -> dict[str, Callable[..., Any]]:
    return {
        "where": lambda condition, chosen, otherwise: chosen if condition else otherwise,
        "convert": lambda value, dtype: dtype(value),
        "scalars": lambda array: array,
        "gather": lambda array, index: array[index],
        "in_lanes": lambda array, index: array[index],
        "floats": lambda value: np.float32(value),
        "integers": lambda value: np.int32(value),
        "exp_of_negative": lambda x: math.exp(x),
    }
