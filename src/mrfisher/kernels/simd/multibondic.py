"""Swendsen-Wang with any weight on the number of bonds (Janke and Kappler's multibondic sampler).

With one attracting coupling θ, a labelling and a set of b bonds on its S like-coloured edges have
weight (e^θ − 1)^b. Another weight w(b) can flatten the barrier between two phases. A sweep draws b
given S, picks that many of the edges, and recolours the clusters. Gibbs sweeps in between move
the border between the phases, which cluster moves do only slowly.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.columns import Columns
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.gibbs import Neighborhoods
from mrfisher.kernels.simd.many_states import copying_cost, copying_sweep
from mrfisher.kernels.simd.numbers import CHAINS, LANE_NUMBERS, STREAMS, floats, uniform
from mrfisher.kernels.simd.palette import Palette
from mrfisher.kernels.simd.sampler import LaneSampler, cluster_cost
from mrfisher.kernels.simd.swendsen_wang import Bonds, link_clusters, paint_clusters
from mrfisher.kernels.simd.tally import Tallies, tally
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, random_bits, unit_interval
from mrfisher.runtime.vectors import Pointer, Vector, convert, scratch, splat, vectors, where

_LOCAL_SWEEPS = 2
MAX_EDGES = 2**24
"""Bonds are counted in single-precision floats."""


class Ensemble(NamedTuple):
    """Tables over 0..E: log w(b), log b!, and twice the likeliest b for each S."""

    log_weight: Floats
    log_factorial: Floats
    mirror: Integers


class Local(NamedTuple):
    """For Gibbs sweeps at fixed b: how many, both orders of the sites, and each lane's e^J − 1."""

    sweeps: int
    forward: Neighborhoods
    backward: Neighborhoods
    growth: Palette


class Multibondic(LaneSampler):
    """Samples with log w(b) raised by `bias[b]`. Its last two columns are b and the new S."""

    def __init__(self, field: Field, columns: Columns, theta: Floats, bias: Floats) -> None:
        super().__init__(field, columns, gibbs=True, clusters=True)
        self._local_sweeps = _LOCAL_SWEEPS * (copying_cost(field) < 200 * self._sites)
        self.name = "multicanonical"
        self.sweep_cost = (1.3 + 0.5 * self._local_sweeps) * cluster_cost(
            self._sites, len(field.pairs)
        )
        # The field has nothing else, so its energy θ·Φ is the coupling times S.
        self._coupled = np.zeros(len(columns.terms))
        np.add.at(self._coupled, columns.orbit[0], theta / field.couplings[0])
        counts = np.arange(len(bias))
        log_weight = bias + counts * math.log(math.expm1(field.couplings[0]))
        agreeing = counts[:-1] + counts[1:] / np.exp(np.diff(log_weight))
        likeliest = np.interp(counts, np.maximum.accumulate(agreeing), counts[:-1] + 0.5)
        log_factorial = np.concatenate([[0], np.cumsum(np.log(counts[1:]))])
        self._ensemble = Ensemble(
            log_weight, log_factorial, np.round(2 * likeliest).astype(np.int64)
        )

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        return super().start(seed, first_labels)._replace(memory=np.full(CHAINS, -1, np.int32))

    def advance(self, block: Block, sweeps: int) -> Floats:
        return self._run(block, sweeps, np.empty((0, CHAINS), np.int32))

    def steer(self, block: Block, counts: Integers) -> Floats:
        """Advance with these (sweeps, chains) numbers of bonds, as far as the edges allow."""
        return self._run(block, len(counts), np.ascontiguousarray(counts, np.int32))

    def _run(self, block: Block, sweeps: int, schedule: Integers) -> Floats:
        out = np.empty((sweeps, len(self._tallies.kind) + 2, CHAINS))
        assert self._bonds is not None and self._near is not None
        links, rows = (
            np.zeros(len(self._near.neighbor), np.int32),
            np.empty((1, CHAINS), np.float32),
        )
        backward = self._near._replace(visits=self._near.visits[::-1].copy())
        repeats = 0 if len(schedule) else self._local_sweeps
        local = Local(repeats, self._near, backward, Palette(links, rows, LANE_NUMBERS))
        parents = aligned_zeros((self._sites, CHAINS), np.int32)
        _run_sweeps(
            block.labels,
            block.streams,
            block.memory,
            self._states,
            self._bonds,
            self._ensemble,
            schedule,
            local,
            np.empty_like(block.labels),
            parents,
            self._tallies,
            self._coupled,
            out,
        )
        return out


@kernel
def _run_sweeps(
    labels: Array,
    saved_streams: Array,
    counts: Integers,
    states: int,
    edges: Bonds,
    ensemble: Ensemble,
    schedule: Integers,
    local: Local,
    spare: Array,
    parents: Integers,
    columns: Tallies,
    coupled: Floats,
    out: Floats,
) -> None:
    saved = vectors(saved_streams, STREAMS)
    streams, quota = scratch(STATE_WORDS, saved[0]), scratch(2, floats(0.0))
    copy_streams(saved, streams)
    if not len(out):
        return
    agreeing = _tally(labels, states, columns, coupled, vectors(out, CHAINS))
    for sweep in range(len(out)):
        for lane in range(CHAINS):
            if len(schedule):
                counts[lane] = min(schedule[sweep, lane], agreeing[lane])
            else:
                counts[lane] = _next_count(counts[lane], agreeing[lane], ensemble, streams)
        row, own, earlier = (
            vectors(out[sweep], CHAINS),
            vectors(labels, CHAINS),
            vectors(spare, CHAINS),
        )
        for _ in range(local.sweeps):
            for site in range(len(labels)):
                earlier[site] = own[site]
            _propose(own, states, counts, ensemble, local, streams)
            proposed = _tally(labels, states, columns, coupled, row)
            is_kept = _accepts(agreeing, proposed, counts, ensemble, local.growth, streams)
            agreeing = where(is_kept, proposed, agreeing)
            for site in range(len(labels)):
                own[site] = where(is_kept, own[site], earlier[site])
        quota[0] = convert(vectors(counts, CHAINS)[0], np.float32)
        quota[1] = convert(agreeing, np.float32)
        link_clusters(labels, states, 0, streams, edges, parents, quota)
        paint_clusters(labels, states, streams, parents)
        agreeing = _tally(labels, states, columns, coupled, row)
        row[len(columns.kind)] = convert(vectors(counts, CHAINS)[0], np.float64)
        row[len(columns.kind) + 1] = convert(agreeing, np.float64)
    copy_streams(streams, saved)


@inline
def _tally(labels: Array, states: int, columns: Tallies, coupled: Floats, row: Pointer) -> Vector:
    """Record the columns, and give S, which is their sum with the weights `coupled`."""
    tally(vectors(labels, CHAINS), states, columns, row)
    agreeing = splat(0.5, CHAINS)
    for column in range(len(coupled)):
        agreeing += row[column] * coupled[column]
    return convert(agreeing, np.int32)


@inline
def _propose(
    labels: Pointer,
    states: int,
    counts: Integers,
    ensemble: Ensemble,
    local: Local,
    streams: Pointer,
) -> None:
    """A Gibbs sweep at the coupling that suits each lane's b. Either order makes it reversible."""
    for lane in range(CHAINS):
        count = min(counts[lane], len(ensemble.log_weight) - 2)
        log_growth = ensemble.log_weight[count + 1] - ensemble.log_weight[count]
        local.growth.rows[0, lane] = math.exp(log_growth)
    near = local.forward if random_bits(streams)[0] & 1 else local.backward
    copying_sweep(labels, states, streams, near, local.growth)


@inline
def _accepts(
    old: Vector,
    new: Vector,
    counts: Integers,
    ensemble: Ensemble,
    growth: Palette,
    streams: Pointer,
) -> Vector:
    """The sweep keeps exp(J·S) as it is, but given b a labelling weighs (S choose b)."""
    log_factorial, chances = ensemble.log_factorial, floats(0.0)
    for lane in range(CHAINS):
        count, before, after = counts[lane], old[lane], new[lane]
        if after >= count:
            gain = log_factorial[after] - log_factorial[after - count]
            gain -= log_factorial[before] - log_factorial[before - count]
            gain -= (after - before) * math.log1p(np.float64(growth.rows[0, lane]))
            is_own = vectors(growth.lanes, CHAINS)[0] == lane
            chances = where(is_own, math.exp(min(gain, 1.0)), chances)
    return uniform(streams) < chances


@inline
def _next_count(count: int, agreeing: int, ensemble: Ensemble, streams: Pointer) -> int:
    """A Metropolis step for b. Mirroring b in its mode travels twice as fast as a fresh draw."""
    if count < 0:
        return min(ensemble.mirror[agreeing] // 2, agreeing)
    bits = random_bits(streams)
    proposal = ensemble.mirror[agreeing] - count
    if unit_interval(bits[0]) < 0.05:  # Mirroring alone would not be ergodic.
        proposal = count + round((2 * unit_interval(bits[1]) - 1) * (1 + math.sqrt(agreeing)))
    if not 0 <= proposal <= agreeing:
        return count
    gain = _log_chance(proposal, agreeing, ensemble) - _log_chance(count, agreeing, ensemble)
    return proposal if unit_interval(bits[2]) < math.exp(gain) else count


@inline
def _log_chance(count: int, agreeing: int, ensemble: Ensemble) -> float:
    log_factorial = ensemble.log_factorial
    return ensemble.log_weight[count] - log_factorial[count] - log_factorial[agreeing - count]
