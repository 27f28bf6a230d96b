"""Parallel tempering (Hukushima and Nemoto, 1996), for glasses.

Each chain has a replica at each of a ladder of powers of the field. Neighbouring replicas swap, so
a state can warm up, leave its valley, and cool into another. Only the coldest is recorded.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from mrfisher.kernels.columns import Columns
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.energy import Potentials, add_up, potentials
from mrfisher.kernels.simd.gibbs import Neighborhoods, gibbs_sweep_for, single_precision
from mrfisher.kernels.simd.numbers import CHAINS, STREAMS, exp_of_negative, uniform
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.kernels.simd.tally import Tallies, tally
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import inline, specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams
from mrfisher.runtime.vectors import Pointer, convert, scratch, splat, vectors, where

_SPACING = 2.0
"""Between the logs of neighbouring powers, times √sites. About half of the swaps then succeed."""
_SWEEPS_PER_SWAP = 2


def ladder(field: Field) -> Floats:
    """Powers from 1 down to where no glass can form: Σ tanh²(J / 2) is 1 at the average site."""
    finite = field.factors.tables[np.isfinite(field.factors.tables)]
    in_factors = field.factors.weight[field.factors.owner] * (finite.std() if len(finite) else 0)
    pulls = np.concatenate([field.couplings.repeat(2) / 2, in_factors])
    sites, powers = field.graph.size, [1.0]
    while (np.tanh(powers[-1] * pulls) ** 2).sum() > sites:
        powers.append(powers[-1] * math.exp(-_SPACING / math.sqrt(sites)))
    return np.array(powers)


class Tempering(LaneSampler):
    """A block's labels are (powers, sites, chains)."""

    may_copy = False

    def __init__(self, field: Field, columns: Columns, powers: Floats) -> None:
        super().__init__(field, columns, gibbs=True, clusters=False)
        assert self._near is not None
        self._powers, self._potentials = powers, potentials(field)
        scaled = self._near.unary, self._near.coupling, self._near.seat_weight
        self._scaled = tuple(single_precision(np.multiply.outer(powers, part)) for part in scaled)
        self.name = "parallel tempering"
        self.sweep_cost *= len(powers) * (_SWEEPS_PER_SWAP + 0.5)
        self.block_bytes *= len(powers)
        # A glass relaxes too slowly for a short window to show it. This allows some round trips.
        self.least_burn_in = 16 * len(powers) ** 2

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        block = super().start(seed, first_labels)
        return block._replace(labels=np.tile(block.labels, (len(self._powers), 1, 1)))

    def advance(self, block: Block, sweeps: int) -> Floats:
        out = np.empty((sweeps, len(self._tallies.kind), CHAINS))
        tables = self._near, self._scaled, self._powers, self._potentials, self._tallies
        _sweeps_for(self._states)(block.labels, block.streams, *tables, out)
        return out

    def labels(self, block: Block, chains: int) -> Integers:
        return super().labels(block._replace(labels=block.labels[0]), chains)


@inline
def _at_power(near: Neighborhoods, scaled: tuple[Array, ...], rung: int) -> Neighborhoods:
    unary, coupling, seat_weight = scaled[0][rung], scaled[1][rung], scaled[2][rung]
    links = near.link_start, near.neighbor, coupling
    seats = near.seat_start, near.seats, near.factors, near.seat_site, near.seat_stride
    return Neighborhoods(*((near.visits, unary) + links + seats + (seat_weight, near.tables)))  # noqa: RUF005


@inline
def _swap(first: Pointer, second: Pointer, sites: int, lanes: Pointer) -> None:
    for site in range(sites):
        one, other = first[site], second[site]
        first[site], second[site] = where(lanes, other, one), where(lanes, one, other)


@functools.cache
def _sweeps_for(states: int) -> Callable[..., None]:
    gibbs_sweep = gibbs_sweep_for(states)

    @specialized_kernel(states)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        near: Neighborhoods,
        scaled: tuple[Array, ...],
        powers: Floats,
        field: Potentials,
        columns: Tallies,
        out: Floats,
    ) -> None:
        saved, sites = vectors(saved_streams, STREAMS), labels.shape[1]
        streams, sums = scratch(STATE_WORDS, saved[0]), scratch(3, splat(0.0, CHAINS))
        copy_streams(saved, streams)
        for sweep in range(len(out)):
            warmer = splat(0.0, CHAINS)
            # From hot to cold, so that a good state can descend the whole ladder at once.
            for rung in range(len(powers) - 1, -1, -1):
                replica = vectors(labels, CHAINS) + rung * sites
                for _ in range(_SWEEPS_PER_SWAP):
                    gibbs_sweep(replica, streams, _at_power(near, scaled, rung))
                add_up(replica, field, sums)
                score = sums[0] + sums[1]
                if rung < len(powers) - 1:
                    gain = convert((warmer - score) * (powers[rung] - powers[rung + 1]), np.float32)
                    swaps = uniform(streams) < exp_of_negative(where(gain < 0.0, gain, 0.0))
                    _swap(replica, replica + sites, sites, swaps)
                    score = where(swaps, warmer, score)
                warmer = score
            tally(vectors(labels, CHAINS), states, columns, vectors(out[sweep], CHAINS))
        copy_streams(streams, saved)

    return run_sweeps
