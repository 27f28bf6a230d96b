"""Estimates by annealed importance sampling with resampling, in independent runs.

Each run's estimate of Z is unbiased, but a run that is too short is usually low and rarely very
high, so its scatter misleads. The effort therefore doubles until the runs agree closely with each
other and with those before. If that never happens, the result is only an approximation.

All the runs can still miss a phase that lies behind a barrier. So the ordered phases are then
weighed from within, and any that the runs have slighted get paths of their own.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from mrfisher.inference.averages import WANTED_ERROR, Averaging, Statistic, jackknife
from mrfisher.inference.paths import Outcome, Path, Region, Scored
from mrfisher.inference.phases import log_marginals, ordered_phases, phase_of, regions
from mrfisher.inference.population import Annealer
from mrfisher.inference.solver import Found
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

RUNS, FIRST_STEPS = 16, 32
_STEP_NANOSECONDS = 6e4
_MOST_NANOSECONDS = 3e10
"""The nominal work in the last round. All the earlier ones add as much again."""
TRUSTED_SPREAD = 1.0
"""Of log Z between the runs. Beyond it, their mean rests on one or two."""
_CLOSE_SPREAD = 0.3
_WANTED_LOG_ERROR = 0.01
_PILOT_RUNS, _MOST_PILOT_STEPS = 2, 128
_NEGLIGIBLE_SHARE = WANTED_ERROR / 4


class Effort(NamedTuple):
    steps: int
    blocks: int

    def doubled(self, longer: bool) -> Effort:
        """Longer runs remove bias, and larger ones noise."""
        if longer:
            return self._replace(steps=2 * self.steps)
        return self._replace(blocks=2 * self.blocks)


class Stratum(NamedTuple):
    """A region of the state space, and the paths that the runs take to it in turn."""

    paths: list[Path]
    region: Region | None


class Round(NamedTuple):
    """`estimate` has the value and its error, or is None if hardly a run got past the zeros."""

    effort: Effort
    outcomes: list[Outcome]
    estimate: tuple[Floats, Floats] | None
    is_trusted: bool


class Annealing(Averaging):
    name = "annealed importance sampling"

    def __init__(self, field: Field, run: Run) -> None:
        self._field, self._run, self._annealer = field, run, Annealer(field)
        self._log_error = _WANTED_LOG_ERROR * max(math.sqrt(field.graph.size) / 20, 1)

    def log_z(self, error: float | None = None) -> Found:
        self._log_error = error or self._log_error
        return self._estimate(None)

    def entropy(self) -> Found:
        return self._estimate(lambda _, scores: scores.mean(), with_log_z=True)

    def draws(self, size: int) -> Integers:
        """The final labellings of runs as long as those that made the marginals agree."""
        if self.marginals().kind != "estimate":
            raise ConvergenceError(
                "The runs of annealing did not come to agree, so their draws could miss some "
                "likely states. Raise max_seconds, or give more evidence."
            )
        rows, random = list[Array](), np.random.default_rng(self._run.new_seed())
        while len(rows) < size:
            outcomes = self._outcomes(self._effort, lambda *_: 0)
            self._run.budget.require("while drawing")
            found: list[Any] = [own for own in outcomes if own.labels is not None]
            # Labellings of one run may share an ancestor, so each run gives only a few.
            pools = [list(random.permutation(own.labels)) for own in found]
            wanted = max(RUNS, min(size // 8, RUNS * len(pools[0]) // 4))
            runs = random.choice(len(pools), wanted, p=softmax([own.log_z for own in found]))
            rows += [pools[run].pop() for run in runs if pools[run]]
        return np.array(rows[:size])

    @cached_property
    def _strata(self) -> list[Stratum]:
        paths = [
            Path.tuned(self._annealer, warms_sites, self._run) for warms_sites in (False, True)
        ]
        return [Stratum(paths, None)]

    def _mean(self, statistic: Statistic, finish: Callable[[Floats], Floats]) -> Found:
        return self._estimate(lambda rows, _: statistic(rows), finish)

    def _estimate(
        self,
        statistic: Scored | None,
        finish: Callable[[Floats], Floats] = np.asarray,
        with_log_z: bool = False,
    ) -> Found:
        """`finish` of the mean statistic; log Z less it if `with_log_z`; or with none, log Z."""
        needs_z = statistic is None or with_log_z
        last = until_precise(self._rounds(statistic, finish, needs_z), self._run.budget)
        if last.estimate is None:
            self._run.budget.require("while annealing")
            raise ConvergenceError(
                "Annealing found no state with positive probability. The evidence may be "
                "impossible; if not, raise max_seconds."
            )
        value, error = last.estimate
        is_trusted = last.is_trusted
        try:
            if strata := self._with_missed_phases(last):
                self._strata = strata
                last = until_precise(self._rounds(statistic, finish, needs_z), self._run.budget)
                is_trusted = last.is_trusted
                value, error = last.estimate or (value, error)
        except ConvergenceError:  # Time ran out, so the phases are unchecked.
            is_trusted = False
        self._effort = last.effort
        if is_trusted:
            return Found(value, error, "estimate")
        note = "The runs had not come to agree, so they may have missed some likely states."
        return Found(value, np.full(np.shape(value), np.nan), "approximation", (note,))

    def _rounds(
        self, statistic: Scored | None, finish: Callable[[Floats], Floats], needs_z: bool
    ) -> Rounds[Round]:
        cost, sites = self._annealer.cost, self._field.graph.size
        blocks = 1 << int(np.log2(np.clip(2 * _STEP_NANOSECONDS / cost, 1, 64)))
        effort, earlier, runs = Effort(FIRST_STEPS, blocks), None, RUNS * len(self._strata)
        wanted = self._log_error if needs_z else WANTED_ERROR
        while True:
            population = effort.blocks * CHAINS
            require_memory(4.0 * runs * population * sites, "Sampling")
            outcomes = self._outcomes(effort, statistic)
            spread, latest = _spread(outcomes), _pooled(outcomes, finish, needs_z, population)
            error = np.inf
            if latest and earlier and _agree(latest, earlier):
                # A mean needs no log Z if the sweeps part a run's labellings again after
                # resampling. Any that stay frozen together show as scatter between the runs.
                free_error = 0.65 / math.sqrt(RUNS * population) * max(abs(latest[0]).max(), 1)
                may_mix = not (needs_z or self._annealer.has_zeros or len(self._strata) > 1)
                has_mixed = may_mix and np.quantile(latest[1], 0.995) < free_error
                if spread < TRUSTED_SPREAD or has_mixed:
                    error = np.quantile(latest[1], 0.99)
            yield Estimate(Round(effort, outcomes, latest, bool(error < np.inf)), error / wanted)
            work = runs * effort.steps * (effort.blocks * cost + _STEP_NANOSECONDS)
            if (2 if earlier else 1) * work > _MOST_NANOSECONDS:
                return
            is_noisy = spread < _CLOSE_SPREAD or effort.blocks * cost < 10 * _STEP_NANOSECONDS
            effort = effort.doubled(longer=not is_noisy or effort.steps == FIRST_STEPS)
            earlier = latest

    def _outcomes(self, effort: Effort, statistic: Scored | None) -> list[Outcome]:
        by_stratum = anneal(self._strata, RUNS, effort, statistic, self._run)
        random = np.random.default_rng(self._run.new_seed())
        return [Outcome.total(parts, random) for parts in by_stratum]

    def _with_missed_phases(self, last: Round) -> list[Stratum] | None:
        """A stratum for each phase, if the runs gave one of them far less than its weight."""
        found = [outcome for outcome in last.outcomes if outcome.labels is not None]
        rows = np.concatenate([own.labels[: 4 * CHAINS] for own in found])  # type: ignore[index]
        known = log_marginals(rows[::2], self._field.states)
        marginals = [
            known,
            *(own.marginals for own in ordered_phases(self._annealer, known, self._run)),
        ]
        if len(marginals) == 1:
            return None
        paths = [[Path.within_phase(self._field, own)] for own in marginals[1:]]
        pilots = list(map(Stratum, paths, regions(marginals)[1:], strict=True))
        effort = Effort(min(last.effort.steps, _MOST_PILOT_STEPS), 2)
        logs = [
            [own.log_z for own in parts]
            for parts in anneal(pilots, _PILOT_RUNS, effort, None, self._run)
        ]
        self._run.budget.require("while weighing the phases")
        log_z = logsumexp([own.log_z for own in found]) - math.log(RUNS)
        shares = np.exp(np.minimum(logsumexp(logs, axis=0) - math.log(_PILOT_RUNS) - log_z, 50))
        seen = np.bincount(phase_of(marginals, rows[1::2]), minlength=len(marginals))[1:]
        if not (shares > 2 * (seen + np.sqrt(seen)) / len(rows[1::2]) + _NEGLIGIBLE_SHARE).any():
            return None
        kept = np.flatnonzero(shares > _NEGLIGIBLE_SHARE / 100 * max(shares.max(), 1)).tolist()
        parts = regions([known, *(marginals[1 + index] for index in kept)])
        return list(
            map(Stratum, [self._strata[0].paths, *(paths[i] for i in kept)], parts, strict=True)
        )


def anneal(
    strata: list[Stratum], runs: int, effort: Effort, statistic: Scored | None, run: Run
) -> list[list[Outcome]]:
    """For each of so many independent runs, the outcome in each stratum."""
    tasks = [(index, stratum, run.new_seed()) for index in range(runs) for stratum in strata]
    flat = run.spread(partial(_anneal_one, effort, statistic, run), tasks, "Annealing")
    return [flat[first : first + len(strata)] for first in range(0, len(flat), len(strata))]


def _anneal_one(
    effort: Effort,
    statistic: Scored | None,
    run: Run,
    task: tuple[int, Stratum, np.random.SeedSequence],
) -> Outcome:
    index, (paths, region), seed = task
    return paths[index % len(paths)].anneal(*effort, seed, run, region, statistic)


def _spread(outcomes: list[Outcome]) -> float:
    """That of log Z between the runs. It is too large to trust if the two paths disagree."""
    logs = np.array([outcome.log_z for outcome in outcomes])
    if not np.isfinite(logs).all():
        return np.inf
    scatter = np.hypot(logs[::2].std(), logs[1::2].std())
    if abs(logs[::2].mean() - logs[1::2].mean()) > 2 * scatter + 0.02:
        return max(logs.std(), TRUSTED_SPREAD)
    return logs.std()


def _pooled(
    outcomes: list[Outcome], finish: Callable[[Floats], Floats], needs_z: bool, population: int
) -> tuple[Floats, Floats] | None:
    """The estimate and its error, by leaving out one run at a time."""
    alive = [outcome for outcome in outcomes if outcome.value is not None]
    if len(alive) < 2:
        return None
    logs, values = np.array([o.log_z for o in alive]), np.array([o.value for o in alive])
    # Runs weigh by their Z, unless one would then outweigh the rest.
    weights = softmax(logs) if logs.std() < TRUSTED_SPREAD else np.ones(len(logs))

    def finished(mean: Floats, kept: Booleans) -> Floats:
        log_z = logsumexp(logs[kept]) - math.log(len(outcomes) - (~kept).sum())
        return log_z - finish(mean) if needs_z else finish(mean)

    value, error = jackknife(values, weights, finished)
    # A state that no run has met may still have a chance of about one in their total size.
    return value, np.hypot(error, 0 if needs_z else 1 / (population * len(logs)))


def _agree(latest: tuple[Floats, Floats], earlier: tuple[Floats, Floats]) -> bool:
    gaps = abs(latest[0] - earlier[0]) / (np.hypot(latest[1], earlier[1]) + 1e-9)
    return bool(
        np.mean(gaps**2) < 2 + 6 / np.sqrt(gaps.size) and gaps.max() < 4 + 0.5 * np.log(gaps.size)
    )
