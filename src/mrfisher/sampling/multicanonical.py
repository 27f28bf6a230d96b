"""A first-order transition, by sampling with the barrier between the phases flattened.

If Ω(b) counts the labellings together with their sets of b bonds, then Ω(b + 1) / Ω(b) is the mean
of (S − b) / (b + 1) at fixed b. Chains steered slowly up and down through b therefore map the
barrier without having to cross it by chance. The map only sets the weights: its errors cost time,
and do not bias the result.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mrfisher.diagnostics.mixing import first_labels
from mrfisher.graphs import Lattice
from mrfisher.models.field import Field
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.sampling.burn_in import BurnIn
from mrfisher.sampling.chains import Chains
from mrfisher.sampling.choice import Demand
from mrfisher.sampling.job import Job
from mrfisher.sampling.lanes.multibondic import Multibondic
from mrfisher.sampling.lanes.numbers import CHAINS
from mrfisher.sampling.lanes.swendsen_wang import allows_clusters

_SCAN_BLOCKS = 2
_FIRST_SCAN = 256
_BINS = 64
_SLICE_NANOSECONDS = 5e7
_BARRIER = 0.7
"""The depth, in log-probability, that makes a dip between two peaks worth flattening."""
_NEGLIGIBLE = 20.0
"""A phase this far below the other, in log-probability, adds nothing to the variance."""


def may_be_first_order(job: Job) -> bool:
    """Whether this is a Potts field with one attracting coupling, and not known to order smoothly."""
    model, graph = job.model, job.model.graph
    is_square = isinstance(graph, Lattice) and len(graph.shape) <= 2 and len(graph.offsets) <= 2
    if model.states <= (4 if is_square else 2):
        return False
    field = model.at(job.theta)
    is_uniform = len(field.pairs) > 0 and not np.ptp(field.couplings)
    return (
        is_uniform and 0 < field.couplings[0] < 30 and field.is_symmetric and allows_clusters(field)
    )


@dataclass(frozen=True, eq=False)
class Unbiasing:
    """The log-weights that undo a bias on the number of bonds."""

    bias: Floats

    def __call__(self, series: Floats) -> Floats:
        return np.minimum(-self.bias[series[:, -2].astype(np.int64)], 200)


def flattened_chains(job: Job, demand: Demand) -> BurnIn | None:
    """Chains that cross the barrier, not yet burnt in. None if there is none, or no time to map it."""
    field = job.model.at(job.theta)
    profile = _map_barrier(job, field)
    if profile is None:
        return None
    bias = _flattening(profile)
    sampler = Multibondic(field, job.columns, bias)
    return BurnIn(
        Chains([sampler], demand.blocks(CHAINS), replace(job, log_weights=Unbiasing(bias)))
    )


def _map_barrier(job: Job, field: Field) -> Floats | None:
    """log P(b), up to a constant, from ever slower scans until those up and down agree."""
    edges, run = len(field.pairs), job.run
    sampler = Multibondic(field, job.columns, np.zeros(edges + 1))
    starts = first_labels(CHAINS, field.states)
    blocks = [sampler.start(run.new_seed(), starts) for _ in range(_SCAN_BLOCKS)]
    with run.budget.paused():
        sampler.advance(blocks[0], 0)
    # Each start relaxes towards its own phase from outside, so the first sweeps bracket both.
    opening = np.concatenate(run.map(partial(sampler.advance, sweeps=3), blocks, "Scanning"))[
        2::3, -2
    ]
    margin = 2 * math.sqrt(edges)
    low, high = max(opening.min() - margin, 0), min(opening.max() + margin, edges - 1)
    rising, length = starts < 0, _FIRST_SCAN
    while True:
        seconds_left = run.budget.left
        path = np.linspace(low, high, length).round()[:, None]
        schedule = np.where(rising, path, path[::-1])
        series = []
        for part in np.array_split(
            schedule, min(math.ceil(length * sampler.sweep_cost / _SLICE_NANOSECONDS), length)
        ):
            series.append(
                np.stack(list(run.threads.map(partial(sampler.steer, counts=part), blocks)), axis=1)
            )
            progress.report("Mapping the barrier between phases")
            if run.budget.left <= 0:
                return None
        counts, agreeing = np.moveaxis(np.concatenate(series)[:, :, -2:], 2, 0)
        up, down = (
            _profile(counts[..., lanes], agreeing[..., lanes], field, low, high)
            for lanes in (rising, ~rising)
        )
        profile = (up + down) / 2
        if _depth(profile) < _BARRIER and length > _FIRST_SCAN:
            return None
        if _is_mapped(profile, up - down) and length > _FIRST_SCAN:
            return profile
        if 40 * (seconds_left - run.budget.left) > run.budget.left:
            return None
        rising, length = ~rising, 2 * length


def _profile(counts: Floats, agreeing: Floats, field: Field, low: float, high: float) -> Floats:
    """log P(b) for b in 0..E. Outside the scan, the share of S that is unbonded is held fixed."""
    bins = np.clip((counts.ravel() - low) / (high - low) * _BINS, 0, _BINS - 1).astype(np.int64)
    visits = np.bincount(bins)
    centers, spare = (
        np.bincount(bins, values.ravel())[visits > 0] / visits[visits > 0]
        for values in (counts, agreeing - counts)
    )
    every = np.arange(len(field.pairs))
    spare = np.minimum(np.interp(every, centers, np.maximum(spare, 0.5)), len(every) - every)
    steps = np.log(math.expm1(field.couplings[0]) * spare / (every + 1))
    profile = np.concatenate([[0], np.cumsum(steps)])
    return profile - profile.max()


def _filled(profile: Floats) -> Floats:
    """The profile with every dip filled, as by water."""
    return np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])


def _depth(profile: Floats) -> float:
    return float((_filled(profile) - profile).max())


def _peaks(profile: Floats) -> Integers:
    padded = np.concatenate([[-np.inf], profile, [-np.inf]])
    return np.flatnonzero((profile >= padded[:-2]) & (profile >= padded[2:]))


def _is_mapped(profile: Floats, disagreement: Floats) -> bool:
    """Whether the scans agree between the peaks that matter, and surely rule out any other."""
    peaks = _peaks(profile)
    doubts = np.array(
        [
            np.ptp(disagreement[min(p, profile.argmax()) : max(p, profile.argmax()) + 1])
            for p in peaks
        ]
    )
    return bool(
        ((doubts < 1.5) | (profile.max() - profile[peaks] > _NEGLIGIBLE + 2 * doubts)).all()
    )


def _flattening(profile: Floats) -> Floats:
    """The bias on log w(b): flat between the peaks that matter, and no other place to linger."""
    profile = profile - profile.max()
    peaks, relevant = _peaks(profile), np.flatnonzero(profile > -_NEGLIGIBLE)
    first, last = peaks[profile[peaks] > -_NEGLIGIBLE][[0, -1]]
    steps = np.diff(profile)
    wanted = steps.copy()
    wanted[first:last] = 0
    below, above = slice(max(relevant[0] - 1, 0), None, -1), slice(relevant[-1], None)
    if relevant[0]:
        wanted[below] = np.maximum.accumulate(steps[below])
    wanted[above] = np.minimum.accumulate(steps[above])
    bias = np.concatenate([[0], np.cumsum(wanted - steps)])
    return bias - bias[profile.argmax()]
