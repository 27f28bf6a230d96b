"""The numeric-lane sampler: Gibbs, Swendsen-Wang, or one after the other."""

import functools
from collections.abc import Callable

import numpy as np

from mrfisher.kernels.columns import Columns
from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.kernels.simd.gibbs import Neighborhoods, gibbs_sweep_for, neighborhoods
from mrfisher.kernels.simd.many_states import copying_cost, copying_sweep
from mrfisher.kernels.simd.numbers import CHAINS, STREAMS
from mrfisher.kernels.simd.swendsen_wang import Bonds, bonds, swendsen_wang_sweep
from mrfisher.kernels.simd.tally import Tallies, tallies, tally
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams
from mrfisher.runtime.vectors import scratch, vectors


def gibbs_cost(states: int, sites: int, edges: int) -> float:
    """Nominal nanoseconds for one Gibbs sweep of one block over sites and coupled edges."""
    return sites * (24.0 if states == 2 else 14.0 * states) + edges * 2.0 * states


def cluster_cost(sites: int, edges: int) -> float:
    """Nominal nanoseconds for one Swendsen-Wang sweep of one block."""
    return 30.0 * sites + 12.0 * edges


class LaneSampler(Sampler):
    """Each sweep is a Swendsen-Wang move if `clusters`, and then a Gibbs sweep if `gibbs`."""

    chains = CHAINS
    may_copy = True
    """Whether every sweep is for this very field, so that `copying_sweep` may serve."""

    def __init__(self, field: Field, columns: Columns, gibbs: bool, clusters: bool) -> None:
        self._states, self._sites = field.states, field.graph.size
        self._ruled_out = np.isneginf(field.unary) if np.isneginf(field.unary).any() else None
        self._near = neighborhoods(field) if gibbs else None
        self._bonds = bonds(field) if clusters else None
        self._tallies = tallies(columns)
        self._parent_rows = self._sites * clusters
        self.is_symmetric = field.is_symmetric
        self._gain_rows = self._parent_rows * (not self.is_symmetric)

        self.has_clusters = clusters
        self.name = "+".join(["swendsen-wang"] * clusters + ["gibbs"] * gibbs)
        seats = len(field.factors.site)
        local = gibbs_cost(self._states, self._sites, len(field.pairs)) + 8 * self._states * seats
        self._growth = None
        if self._near and self.may_copy and (copying := copying_cost(field)) < 0.7 * local:
            self._growth, local = np.expm1(np.asarray(self._near.coupling)), copying
        self.sweep_cost = (
            gibbs * local
            + clusters * (cluster_cost(self._sites, len(field.pairs)) + 50 * self._gain_rows)
            + sum(len(c.scopes) * (10 if c.kind == "table" else 1) + 50 for c in columns.features)
        )
        self.block_bytes = CHAINS * (self._sites + 4 * self._parent_rows + 8 * self._gain_rows)

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        labels = aligned_zeros((self._sites, CHAINS), np.uint8)
        labels[:] = np.random.default_rng(seed).integers(
            self._states, size=labels.shape, dtype="u1"
        )
        np.copyto(labels, first_labels, casting="unsafe", where=first_labels >= 0)
        if self._ruled_out is not None:
            is_wrong = np.take_along_axis(self._ruled_out, labels, 1)
            labels[:] = np.where(is_wrong, self._ruled_out.argmin(axis=1)[:, None], labels)
        return Block(labels, new_streams(seed, STREAMS))

    def advance(self, block: Block, sweeps: int) -> Floats:
        return self._sweep(block, sweeps, self._near, self._bonds, self._tallies)

    def advance_locally(self, block: Block, sweeps: int) -> Floats:
        """With no cluster moves."""
        return self._sweep(block, sweeps, self._near, None, self._tallies)

    def _sweep(
        self,
        block: Block,
        sweeps: int,
        near: Neighborhoods | None,
        edges: Bonds | None,
        columns: Tallies,
    ) -> Floats:
        out = np.empty((sweeps, len(columns.kind), CHAINS))
        parents = aligned_zeros((self._parent_rows * (edges is not None), CHAINS), np.int32)
        gains = aligned_zeros((self._gain_rows * (edges is not None), CHAINS), np.float64)
        _sweeps_for(self._states)(
            block.labels, block.streams, near, self._growth, edges, parents, gains, columns, out
        )
        return out

    def labels(self, block: Block, chains: int) -> Integers:
        return block.labels[:, :chains].T.copy()


@functools.cache
def _sweeps_for(states: int) -> Callable[..., None]:
    gibbs_sweep = gibbs_sweep_for(states)

    @specialized_kernel(states)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        near: Neighborhoods | None,
        growth: Array | None,
        edges: Bonds | None,
        parents: Integers,
        gains: Floats,
        columns: Tallies,
        out: Floats,
    ) -> None:
        saved = vectors(saved_streams, STREAMS)
        streams = scratch(STATE_WORDS, saved[0])
        copy_streams(saved, streams)
        for sweep in range(len(out)):
            if edges is not None:
                swendsen_wang_sweep(labels, states, streams, edges, parents, gains)
            if near is not None:
                if growth is None:
                    gibbs_sweep(vectors(labels, CHAINS), streams, near)
                if growth is not None:
                    copying_sweep(vectors(labels, CHAINS), states, streams, near, growth)
            tally(vectors(labels, CHAINS), states, columns, vectors(out[sweep], CHAINS))
        copy_streams(streams, saved)

    return run_sweeps
