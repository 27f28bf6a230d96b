"""Simulate whole data sets at many values of θ at once, starting from the real data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.multispin.bitwise import LANES
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout, suits_bit_lanes
from mrfisher.kernels.multispin.varying import VaryingBits
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.kernels.simd.varying import VaryingSampler
from mrfisher.mcmc.burn_in import BurnIn, Race
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.offers import offer_simd
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.remote import Dispatch
from mrfisher.runtime.resources import require_memory

_CORRELATION_TIMES = 2.5
"""What is left of the start after this long is about e⁻⁵."""
_MOST_PILOT_SWEEPS = 2048
_WIDE_LOG_ODDS = 2
_MOST_SITES_AT_ONCE = 20_000
_LEAST_IN_BITS = LANES // 4
"""A whole word of bit lanes costs about as much as so many chains in vector lanes."""


class Simulator:
    """Call it with a θ for each chain, and get the total Φ of a data set simulated there.

    Args:
        labels: The (chains, observations, sites) data from which each chain's simulations start.
        likely: Values of θ that bracket those to come.
        sweeps: Gibbs sweeps for each field. None measures what the `likely` values need.
        phase: The label in whose phase the fields are to stay, if the caller allows for the others.
            Each simulation then goes on from the last, and is not quite independent of it.
    """

    def __init__(
        self,
        model: Model,
        labels: Integers,
        likely: Floats,
        sweeps: int | None,
        run: Run,
        phase: int | None = None,
    ):
        scopes = sum(part.scopes.size for part in model.features)
        size = 40.0 * len(model.names) * (scopes + model.graph.size * model.states)
        require_memory(size + 2 * labels.size, "Simulating")
        job = Job(
            model,
            likely.mean(axis=0),
            "monte-carlo",
            columns_of(model.features, 1),
            run,
            start="both" if phase is None else phase,
            products=False,
        )
        # Small fields are laid side by side, since each call of a kernel has a fixed cost.
        copies = labels.shape[1] if labels[0].size <= _MOST_SITES_AT_ONCE else 1
        whole = model.repeated(copies)
        self._shape = len(labels), labels.shape[1] // copies, whole.graph.size
        labels = labels.reshape(self._shape)
        in_bits = _in_bits(job, whole, likely, sweeps) if len(labels) >= _LEAST_IN_BITS else None
        self._sampler: VaryingBits | VaryingSampler
        self._sampler, self._sweeps = in_bits or _in_lanes(job, whole, likely, sweeps)
        goes_on = phase is not None and in_bits is not None and labels.shape[1] == 1
        if goes_on:
            self._sweeps = math.ceil(self._sweeps / _CORRELATION_TIMES)
        self.step_seconds = 1e-9 * self._sweeps * labels.shape[1] * self._sampler.sweep_cost
        self.name = f"{self._sweeps} sweeps of {self._sampler.name}"
        self._order, width = job.columns.orbit[0], self._sampler.chains
        # The last block is filled up with repeats.
        self._chains = (np.arange(math.ceil(len(labels) / width) * width) % len(labels)).reshape(
            -1, width
        )
        self._starts = self._packed(labels)
        self._blocks = [
            self._sampler.start(run.new_seed(), np.zeros(width, int)) for _ in self._chains
        ]
        with run.budget.paused():
            self._sampler.advance_at(self._blocks[0], likely[[0] * width], 1)
        for block, starts in zip(self._blocks, self._starts, strict=True):
            block.labels[:] = starts[0]
        shared = self._sampler, None if goes_on else self._starts, self._sweeps
        self._dispatch = Dispatch(run.executor, shared)

    def _packed(self, labels: Integers) -> list[list[Array]]:
        return [
            [self._sampler.pack(fields) for fields in labels[chains].swapaxes(0, 1)]
            for chains in self._chains
        ]

    def __call__(self, thetas: Floats, labels: Integers | None = None) -> Floats:
        """`labels` are data to start from, in place of the first."""
        starts = None if labels is None else self._packed(labels.reshape(self._shape))
        totals = np.zeros((*self._chains.shape, thetas.shape[1]))
        for index, block in enumerate(self._blocks):
            own = thetas[self._chains[index]], starts and starts[index]
            self._dispatch.submit(index, _simulate, index, block, *own)
        for index, (block, total) in self._dispatch.results():
            self._blocks[index], totals[index] = block, total[:, self._order]
        return totals.reshape(-1, thetas.shape[1])[: len(thetas)]


def _simulate(
    shared: Any, index: int, block: Block, thetas: Floats, fresh: list[Array] | None
) -> tuple[Block, Floats]:
    sampler, starts, sweeps = shared
    if starts is None:
        return block, sampler.advance_at(block, thetas, sweeps)
    total = 0
    for start in fresh or starts[index]:
        block.labels[:] = start
        total += sampler.advance_at(block, thetas, sweeps)
    return block, np.asarray(total)


def _in_bits(
    job: Job, whole: Model, likely: Floats, sweeps: int | None
) -> tuple[VaryingBits, int] | None:
    """Gibbs in bit lanes, if the model fits there and local moves are enough."""
    generic, in_phase = _generic(job.model), isinstance(job.start, int)
    if not suits_bit_lanes(job.model, generic):
        return None
    if sweeps is None and _may_meet_walls(job.model, likely):
        return None
    layout = Layout(whole, columns_of(whole.features, 1), fold(whole.graph, 1))
    if not layout.serves(generic):
        return None
    if sweeps is None:
        chooser = Chooser(replace(job, method="gibbs"), Demand(2 * CHAINS, 0))
        slowest = job.theta if in_phase else _slowest(job.model, likely)
        pilot = Race(chooser, [slowest]).leader(_MOST_PILOT_SWEEPS)
        if pilot.failure:
            return None
        sweeps = _sweeps_to_forget(pilot)
    return VaryingBits(layout, generic), sweeps


def _in_lanes(
    job: Job, whole: Model, likely: Floats, sweeps: int | None
) -> tuple[VaryingSampler, int]:
    clusters = False
    if sweeps is None:
        thetas = np.unique([*likely, _slowest(job.model, likely)], axis=0)
        pilot = Race(Chooser(job, Demand(2 * CHAINS, 0), [offer_simd]), list(thetas)).winner()
        sweeps, clusters = _sweeps_to_forget(pilot), pilot.chains.sampler.has_clusters
        clusters = clusters or _may_meet_walls(job.model, likely)
    return VaryingSampler(whole, columns_of(whole.features, 1), clusters), sweeps


def _generic(model: Model) -> Floats:
    """A θ in which no parameter is 0, or equals another."""
    return np.sqrt(np.arange(len(model.names)) + np.pi)


def _may_meet_walls(model: Model, likely: Floats) -> bool:
    """Whether a coupling is so loosely known that it may stray to where only clusters can move."""
    is_coupling = [part.arity > 1 for part in model.features for _ in part.table]
    widths = np.ptp(likely, axis=0) * model.typical_changes * is_coupling
    return bool(widths.max() > _WIDE_LOG_ODDS) and allows_clusters(model.at(_generic(model)))


def _slowest(model: Model, likely: Floats) -> Floats:
    """The strongest couplings with the weakest external field, where a phase can trap a chain."""
    is_external = np.array([part.kind == "count" for part in model.features for _ in part.table])
    strongest = likely[(abs(likely) @ ~is_external).argmax()]
    return np.where(is_external, np.clip(0, likely.min(axis=0), likely.max(axis=0)), strongest)


def _sweeps_to_forget(pilot: BurnIn) -> int:
    return math.ceil(_CORRELATION_TIMES * pilot.window.sweeps * pilot.window.spread.max()) + 1
