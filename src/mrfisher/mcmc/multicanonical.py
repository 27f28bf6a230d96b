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

from mrfisher.graphs import Lattice
from mrfisher.kernels.simd.multibondic import MAX_EDGES, Multibondic
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.mcmc.burn_in import BurnIn, Race
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.mixing import first_labels
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers

_WEAK_PULL = 2.0
"""If a site's neighbours can change its log-odds by no more, there is one phase (Dobrushin)."""
_SCAN_BLOCKS = 2
_FIRST_SCAN = 256
_BINS = 64
_SLICE_NANOSECONDS = 5e7
_BARRIER = 1.0
"""The depth, in log-probability, that makes a dip between two phases worth flattening."""
_ROUGHNESS = 1.0
"""A map that is good to this, in log-probability, lets the chains cross freely."""
_NEGLIGIBLE = 20.0
"""A phase this far below the other, in log-probability, adds nothing to the variance."""


def may_order_abruptly(model: Model, theta: Floats) -> bool:
    """False where a first-order transition is known not to occur.

    That is so for pairs of binary sites, for up to 4 states on the square lattice (Baxter, 1978),
    and for weak couplings.
    """
    graph, is_pairwise = model.graph, all(part.arity <= 2 for part in model.features)
    is_square = isinstance(graph, Lattice) and len(graph.shape) <= 2 and len(graph.offsets) <= 2
    is_square = is_square and all(
        part.kind == "count" or (part.kind == "agreement" and getattr(term, "offsets", 0) is None)
        for term, part in zip(model.terms, model.features, strict=True)
    )
    if is_pairwise and model.states <= (4 if is_square else 2):
        return False
    is_joint = [part.arity > 1 for part in model.features for _ in part.table]
    return bool(abs(theta) @ (model.largest_changes * is_joint) > _WEAK_PULL)


def may_be_first_order(job: Job) -> bool:
    """Whether this is a Potts field with one attracting coupling that may order abruptly."""
    model = job.model
    if not may_order_abruptly(model, job.theta):
        return False
    terms = zip(model.features, model.split(job.theta), strict=True)
    if any(part.kind != "agreement" and own.any() for part, own in terms):
        return False
    field = model.at(job.theta)
    is_uniform = 0 < len(field.pairs) < MAX_EDGES and not np.ptp(field.couplings)
    return (
        is_uniform and 0 < field.couplings[0] < 30 and field.is_symmetric and allows_clusters(field)
    )


@dataclass(frozen=True, eq=False)
class Unbiasing:
    """The log-weights that undo a bias on the number of bonds."""

    bias: Floats

    def __call__(self, series: Floats) -> Floats:
        return np.minimum(-self.bias[series[:, -2].astype(np.int64)], 200)


def across_barrier(job: Job, demand: Demand) -> BurnIn | None:
    """Mixed chains that cross the barrier, or None if there is none.

    If the phase beyond it is negligible, ordinary chains serve, all started on the near side.
    """
    field, budget = job.model.at(job.theta), job.run.budget
    scanner = _Scanner(job, field)
    length = _FIRST_SCAN
    profile = scanner.scan(length)
    while True:
        earlier, length = profile, 2 * length
        profile = scanner.scan(length)
        if budget.left <= 0 or _dips(profile).max() < _BARRIER:
            return None
        phases, doubt = _phases_that_matter(profile, profile - earlier)
        if doubt < _ROUGHNESS or 20 * scanner.seconds_for(length) > budget.seconds:
            break
    deepest = _dips(profile).argmax()
    if not phases[0] < deepest < phases[-1]:
        start = "ordered" if profile.argmax() > deepest else "random"
        return Race(Chooser(replace(job, start=start), demand), [job.theta]).winner()
    bias = _flattening((2 * profile + earlier) / 3, phases[0], phases[-1])
    job = replace(job, log_weights=Unbiasing(bias))
    sampler = Multibondic(field, job.columns, job.theta, bias)
    return BurnIn(Chains([sampler], demand.blocks(CHAINS), job)).finish()


class _Scanner:
    """Chains that are steered through the range of b, half of them up and half down."""

    def __init__(self, job: Job, field: Field) -> None:
        self._run, self._field, edges = job.run, field, len(field.pairs)
        self._sampler = sampler = Multibondic(field, job.columns, job.theta, np.zeros(edges + 1))
        starts = first_labels(CHAINS, field.states)
        self._blocks = [sampler.start(job.run.new_seed(), starts) for _ in range(_SCAN_BLOCKS)]
        self._rising = starts < 0
        with job.run.budget.paused():
            sampler.advance(self._blocks[0], 0)
        # Each start relaxes towards its own phase from outside, so the first sweeps bracket both.
        opening = np.array([sampler.advance(block, 2)[-1, -2] for block in self._blocks])
        margin = 2 * math.sqrt(edges)
        self._low, self._high = max(opening.min() - margin, 0), min(opening.max() + margin, edges)

    def seconds_for(self, sweeps: int) -> float:
        return 1e-9 * sweeps * self._sampler.sweep_cost

    def scan(self, sweeps: int) -> Floats:
        """log P(b), less its maximum. The lags of the two directions cancel in their average."""
        path = np.linspace(self._low, self._high, sweeps).round()[:, None]
        schedule = np.where(self._rising, path, path[::-1])
        series: list[Floats] = []
        self._rising = ~self._rising
        slices = min(math.ceil(sweeps * self._sampler.sweep_cost / _SLICE_NANOSECONDS), sweeps)
        for part in np.array_split(schedule, slices):
            series += self._run.threads.map(partial(self._sampler.steer, counts=part), self._blocks)
            progress.report("Mapping the barrier between phases")
            if self._run.budget.left <= 0:
                break
        counts, agreeing = np.concatenate(series).swapaxes(0, 1)[-2:]
        return _profile(counts, agreeing, self._field, self._low, self._high)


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


def _dips(profile: Floats) -> Floats:
    """How far the profile lies below its concave hull. Two phases coexist across a dip."""
    from scipy.optimize import isotonic_regression

    steps = np.diff(profile)
    return np.concatenate([[0], np.cumsum(isotonic_regression(steps, increasing=False).x - steps)])


def _phases_that_matter(profile: Floats, change: Floats) -> tuple[Integers, float]:
    """The phases that are not surely negligible, and how much the last scan changed between them.

    Away from the transition, the lesser phase is only a shoulder at the end of the deepest dip.
    """
    dips, top = _dips(profile), profile.argmax()
    on_hull = np.flatnonzero(dips < 1e-6)
    ends = on_hull[np.searchsorted(on_hull, dips.argmax()) - 1 :][:2]
    phases = np.sort([top, *ends])
    doubts = np.array([np.ptp(change[min(b, top) : max(b, top) + 1]) for b in phases])
    matter = profile[phases] > -_NEGLIGIBLE - 3 * doubts
    return phases[matter], float(doubts[matter].max())


def _flattening(profile: Floats, first: int, last: int) -> Floats:
    """The bias on log w(b) that makes the profile flat between two phases."""
    counts = np.clip(np.arange(len(profile)), first, last)
    # A slight arch keeps the chains in the middle, where they move slowest.
    return profile.max() - profile[counts] + 0.7 * np.sin(np.pi * (counts - first) / (last - first))
