"""Many labellings, carried by Gibbs sweeps from independent sites to the whole field.

Along the way the factors are raised to a power that grows, and each zero counts as a penalty that
grows too.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.energy import Potentials, add_up, potentials
from mrfisher.kernels.simd.gibbs import Neighborhoods, gibbs_sweep_for, neighborhoods
from mrfisher.kernels.simd.numbers import CHAINS, STREAMS
from mrfisher.kernels.simd.sampler import gibbs_cost
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams
from mrfisher.runtime.vectors import (
    scratch,
    vectors,
)

MOST_STATES = 256


class Strength(NamedTuple):
    """The powers of the sites' own factors and of the joint ones, and the penalty for each zero."""

    single: float
    joint: float
    zeros: float


class Annealer:
    """`cost` is the nominal nanoseconds for one sweep of 16 labellings."""

    def __init__(self, field: Field) -> None:
        if field.states > MOST_STATES:
            raise ValueError(f"Sampling takes at most {MOST_STATES} states for each variable.")
        self.field, self._near = field, neighborhoods(field)
        self._potentials = potentials(field)
        self._is_zero = np.isneginf(self._near.tables)
        self._finite = np.where(self._is_zero, np.float32(0), self._near.tables)
        self.has_zeros = bool(self._is_zero.any())
        seats = len(field.factors.site)
        self.cost = 1.5 * gibbs_cost(field.states, field.graph.size, len(field.pairs))
        self.cost += (10 * field.states + 25) * seats

    def start(
        self, blocks: int, seed: np.random.SeedSequence, strength: Strength
    ) -> tuple[Array, Array]:
        """(blocks, sites, lanes) draws at a strength with no joint factors; and random streams."""
        labels = aligned_zeros((blocks, self.field.graph.size, CHAINS), np.uint8)
        streams = new_streams(seed, STREAMS)
        self.sweep(labels, streams, strength)
        return labels, streams

    def sweep(self, labels: Array, streams: Array, strength: Strength, sweeps: int = 1) -> Floats:
        """Gives the (3, labellings) sums whose weights in the log-density are the strength."""
        single, joint, zeros = np.maximum(strength, [1e-30, 0, 0]).astype(np.float32)
        near = self._near._replace(
            unary=single * np.asarray(self._near.unary),
            coupling=joint * np.asarray(self._near.coupling),
            tables=joint * self._finite - zeros * self._is_zero,
        )
        out = np.empty((len(labels), 3, CHAINS))
        _sweeps_for(self.field.states)(labels, streams, near, sweeps, self._potentials, out)
        return out.swapaxes(0, 1).reshape(3, -1)

    def energy(self, block: Block) -> Floats:
        """The sum of the joint factors in each lane."""
        out, sweep = np.empty((1, 3, CHAINS)), _sweeps_for(self.field.states)
        sweep(block.labels[None], block.streams, self._near, 0, self._potentials, out)
        return out[0, 1]


def as_rows(labels: Array) -> Array:
    """(blocks, sites, lanes) labels as (labellings, sites)."""
    return labels.swapaxes(1, 2).reshape(-1, labels.shape[1])


def set_rows(labels: Array, rows: Integers) -> None:
    labels[:] = rows.reshape(-1, CHAINS, rows.shape[1]).swapaxes(1, 2)


@functools.cache
def _sweeps_for(states: int) -> Callable[..., None]:
    gibbs_sweep = gibbs_sweep_for(states)

    @specialized_kernel(states)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        near: Neighborhoods,
        sweeps: int,
        field: Potentials,
        out: Floats,
    ) -> None:
        saved = vectors(saved_streams, STREAMS)
        streams = scratch(STATE_WORDS, saved[0])
        copy_streams(saved, streams)
        for block in range(len(labels)):
            own = vectors(labels[block], CHAINS)
            for _ in range(sweeps):
                gibbs_sweep(own, streams, near)
            add_up(own, field, vectors(out[block], CHAINS))
        copy_streams(streams, saved)

    return run_sweeps
