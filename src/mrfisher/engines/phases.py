"""The moments of a field whose order sets in abruptly, by weighing its two kinds of phase.

Near such a transition a rare ordered phase can hold much of the variance, though chains never
visit it; or chains may stay for ever in the phase where they start. So the labellings are parted by
their score. Chains sample each side that can hold them, and annealing within the phases gives the
weights, and the moments of a side that chains soon leave.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from mrfisher.inference.annealing import RUNS, TRUSTED_SPREAD, Effort, Stratum, anneal
from mrfisher.inference.paths import Outcome, Path, Region
from mrfisher.inference.phases import log_marginals, ordered_phases, regions
from mrfisher.inference.population import Annealer
from mrfisher.mcmc.driver import Goal
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.features import Features
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import deviations_of
from mrfisher.runtime.arrays import Array, Booleans, Floats
from mrfisher.runtime.errors import ConvergenceError

_APART = 5
"""Chains do visit scores within this many of their own deviations."""
_PILOT_RUNS, _PILOT_STEPS = 4, (4, 16, 64)
_NEGLIGIBLE = 0.1
"""A phase that adds less than this share of `rtol` to every variance is left out."""


@dataclass(frozen=True, eq=False)
class Side:
    """The labellings whose score θ·Φ, at its best colour shift, is above or below a threshold."""

    theta: Floats
    orbit: Array
    threshold: float
    is_above: bool

    def holds(self, series: Floats) -> Booleans:
        """For (sweeps, columns, chains) statistics."""
        return (_scores(self.theta, self.orbit, series) > self.threshold) == self.is_above

    def __call__(self, series: Floats) -> Floats:
        """Log-weights that keep only this side."""
        return np.where(self.holds(series), 0, -np.inf)


class Weighed(NamedTuple):
    """From each run of annealing: the log of both sides' sums, and the upper one's moments."""

    lower: Floats
    upper: Floats
    means: Floats
    seconds: Floats


class Coexistence:
    """Of the phase that chains with these (labellings, sites) labels are in, and any above it."""

    def __init__(self, job: Job, labels: Array) -> None:
        self._job, field = job, job.model.at(job.theta)
        known, annealer = log_marginals(labels, field.states), Annealer(field)
        self._cost, scores = annealer.cost, self._scores(labels)
        least = float(np.median(scores) + _APART * scores.std())
        phases = ordered_phases(annealer, known, job.run)
        phases = [phase for phase in phases if np.median(self._scores(phase.labels)) > least]
        self.has_phases = bool(phases)
        if not phases:
            return
        lowest = min(float(np.median(self._scores(phase.labels))) for phase in phases)
        # Chains would seldom pass 3 deviations, and annealing from order would seldom end there.
        threshold = max((np.median(scores) + lowest) / 2, np.median(scores) + 3 * scores.std())
        self._lower = Side(job.theta, job.columns.orbit, float(threshold), False)
        self._upper = replace(self._lower, is_above=True)
        marginals = [phase.marginals for phase in phases]
        parts = [
            partial(_within, job.columns.features, self._upper, own) for own in regions(marginals)
        ]
        parts = [partial(_within, job.columns.features, self._lower, None), *parts]
        paths = [[Path.within_phase(field, own)] for own in (known, *marginals)]
        self._strata = list(map(Stratum, paths, parts, strict=True))

    def adds_variance(self, seen: Moments, goal: Goal) -> bool:
        """Whether the upper side, by a rough weighing, adds to these variances."""
        weight, mean, _ = _pooled(self._pilot[1], np.ones(_PILOT_RUNS, bool))
        added = weight * (mean - seen.mean) ** 2
        return bool((added > _NEGLIGIBLE * goal.rtol * np.diag(seen.covariance)).any())

    def moments(
        self, goal: Goal, sample: Callable[[Job, Goal], Moments], is_stuck: bool
    ) -> Moments:
        """`is_stuck` says that chains stay in the phase where they start."""
        job, finer = self._job, replace(goal, rtol=0.7 * goal.rtol)
        lower = sample(
            replace(job, log_weights=self._lower, start="random" if is_stuck else job.start), finer
        )
        upper = (
            sample(replace(job, log_weights=self._upper, start="ordered"), finer)
            if is_stuck
            else None
        )
        best = until_precise(self._rounds(goal, lower, upper), job.run.budget)
        if best is None:
            raise ConvergenceError(
                "The field has an ordered and a disordered phase, and there was no time to weigh "
                "them: raise max_seconds, or move θ away from the transition.",
                lower,
            )
        return best

    def _rounds(self, goal: Goal, lower: Moments, upper: Moments | None) -> Rounds[Moments | None]:
        effort, budget = Effort(self._pilot[0], 2), self._job.run.budget
        best = Estimate[Moments | None](None, np.inf)
        while True:
            weighed = self._weigh(RUNS, effort)
            is_whole = budget.left > 0 and np.isfinite(weighed[:2]).all()
            spread = max(weighed.lower.std(), weighed.upper.std()) if is_whole else np.inf
            if spread < TRUSTED_SPREAD:
                moments = _combined(lower, upper, weighed)
                best = Estimate(moments, goal.error_ratio(moments))
            yield best
            if 4e-9 * RUNS * len(self._strata) * math.prod(effort) * self._cost > budget.seconds:
                return
            is_biased = effort.steps >= _PILOT_STEPS[-1] and spread > TRUSTED_SPREAD / 2
            effort = effort.doubled(longer=is_biased)

    @cached_property
    def _pilot(self) -> tuple[int, Weighed]:
        """The best number of steps. More is not always better, as a phase can melt on the way.

        Each run is unbiased for the sums, so the steadiest runs have the highest mean logarithm.
        """
        pilots = [self._weigh(_PILOT_RUNS, Effort(steps, 2)) for steps in _PILOT_STEPS]
        logs = np.array([np.mean(own.lower + own.upper) for own in pilots])
        best = int(np.argmax(logs >= logs.max() - TRUSTED_SPREAD / 2))
        return _PILOT_STEPS[best], pilots[best]

    def _scores(self, labels: Array) -> Floats:
        job = self._job
        return _scores(job.theta, job.columns.orbit, _series(job.columns.features, labels))[0]

    def _weigh(self, runs: int, effort: Effort) -> Weighed:
        model, random = self._job.model, np.random.default_rng(self._job.run.new_seed())
        size, rows = len(model.names), []
        for lower, *parts in anneal(self._strata, runs, effort, None, self._job.run):
            upper = Outcome.total(parts, random)
            values = np.zeros((1, size))
            if upper.labels is not None:
                values = model.statistics(model.graph.in_shape(upper.labels.astype(np.int16)))
            rows.append(
                (lower.log_z, upper.log_z, values.mean(axis=0), values.T @ values / len(values))
            )
        return Weighed._make(map(np.array, zip(*rows, strict=True)))


def _series(features: Sequence[Features], labels: Array) -> Floats:
    return np.hstack([part.evaluate(labels) for part in features]).T[None]


def _scores(theta: Floats, orbit: Array, series: Floats) -> Floats:
    return np.einsum("tvic,i->tvc", series.take(orbit, axis=1), theta).max(axis=1)


def _within(
    features: Sequence[Features], side: Side, region: Region | None, labels: Array
) -> Booleans:
    is_held: Booleans = side.holds(_series(features, labels))[0]
    return is_held if region is None else is_held & region(labels)


def _pooled(weighed: Weighed, kept: Booleans) -> tuple[float, Floats, Floats]:
    """The upper side's weight, mean and covariance, from some of the runs."""
    lower, upper, means, seconds = (part[kept] for part in weighed)
    if not np.isfinite(upper).any():
        return 0.0, means[0], seconds[0]
    shares = softmax(upper)
    mean = shares @ means
    weight = float(expit(logsumexp(upper) - logsumexp(lower)))
    return weight, mean, np.tensordot(shares, seconds, 1) - np.outer(mean, mean)


def _combined(lower: Moments, upper: Moments | None, weighed: Weighed) -> Moments:
    """By the law of total covariance. The error of annealing comes from leaving out each run."""

    def mixture(kept: Booleans) -> tuple[Floats, Floats]:
        weight, mean, covariance = _pooled(weighed, kept)
        mean, covariance = (upper.mean, upper.covariance) if upper else (mean, covariance)
        gap = mean - lower.mean
        within = (1 - weight) * lower.covariance + weight * covariance
        return lower.mean + weight * gap, within + weight * (1 - weight) * np.outer(gap, gap)

    everything = np.ones(RUNS, bool)
    (mean, covariance), weight = mixture(everything), _pooled(weighed, everything)[0]
    left_out = map(np.array, zip(*map(mixture, ~np.eye(RUNS, dtype=bool)), strict=True))
    in_mean, in_covariance = (
        deviations_of((own - own.mean(axis=0)) * (RUNS - 1) / RUNS) for own in left_out
    )
    sides = [(1 - weight, lower), *([(weight, upper)] if upper else [])]
    return replace(
        lower,
        method=f"{lower.method}, with the phases weighed by annealing",
        mean=mean,
        mean_error=np.linalg.norm(
            [*in_mean, *(share * own.mean_error for share, own in sides)], axis=0
        ),
        covariance=covariance,
        deviations=np.concatenate(
            [in_covariance, *(share * own.deviations for share, own in sides)]
        ),
        error_limit=np.sum([share * own.error_limit for share, own in sides], axis=0),
        is_reweighted=True,
    )
