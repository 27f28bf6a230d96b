"""Estimates by annealed importance sampling with resampling, in independent runs.

Each run's estimate of Z is unbiased, but a run that is too short is usually low and rarely very
high, so its scatter misleads. The effort therefore doubles until the runs agree closely with each
other and with those before. If that never happens, the result is only an approximation.
Half the runs take another path, since one path can miss a phase in every run.
"""

import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from mrfisher.inference.averages import GRACE, WANTED_ERROR, Averaging, Statistic, jackknife
from mrfisher.inference.population import Annealer, Strength, as_rows, set_rows
from mrfisher.inference.solver import Found
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_RUNS = 16
_LARGEST_PENALTY = 12.0
_FIRST_STEPS, _PILOT_STEPS = 32, 64
_HARVESTS = 8
_STEP_NANOSECONDS = 6e4
_MOST_NANOSECONDS = 3e10
"""The nominal work in the last round. All the earlier ones add as much again."""
_TRUSTED_SPREAD = 1.0
"""Of log Z between the runs. Beyond it, their mean rests on one or two."""
_CLOSE_SPREAD = 0.3
_WANTED_LOG_ERROR = 0.01

type Scored = Callable[[Array, Floats], Any]
"""The mean of something over (labellings, sites) labels and their scores."""


class Path(NamedTuple):
    """Times against their `shares` of the way. The sites' own factors may fade in too."""

    shares: Floats
    times: Floats
    warms_sites: bool


class Outcome(NamedTuple):
    """Of one run. If no labelling got past the zeros, `log_z` is −∞ and `value` is None."""

    log_z: float
    value: Floats | None
    labels: Array | None = None


class Annealing(Averaging):
    name = "annealed importance sampling"

    def __init__(self, field: Field, run: Run) -> None:
        self._field, self._run, self._annealer = field, run, Annealer(field)

    def log_z(self) -> Found:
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
        anneal, rows = self._last_round, list[Array]()
        while len(rows) < size:
            runs = [(self._paths[index % 2], self._run.new_seed()) for index in range(_RUNS)]
            found = [
                own for own in self._run.spread(anneal, runs, "Drawing") if own.labels is not None
            ]
            self._run.budget.require("while drawing")
            # Labellings of one run may share an ancestor, so each run gives only a few.
            chances, random = (
                softmax([own.log_z for own in found]),
                np.random.default_rng(self._run.new_seed()),
            )
            pool = [list(random.permutation(own.labels)) for own in found]  # type: ignore[arg-type]
            wanted = max(_RUNS, min(size // 8, _RUNS * len(pool[0]) // 4))
            rows += [
                pool[run].pop() for run in random.choice(len(pool), wanted, p=chances) if pool[run]
            ]
        return np.array(rows[:size])

    @cached_property
    def _paths(self) -> list[Path]:
        return [self._path(False), self._path(True)]

    def _mean(self, statistic: Statistic, finish: Callable[[Floats], Floats]) -> Found:
        return self._estimate(lambda rows, _: statistic(rows), finish)

    def _estimate(
        self,
        statistic: Scored | None,
        finish: Callable[[Floats], Floats] = np.asarray,
        with_log_z: bool = False,
    ) -> Found:
        """`finish` of the mean statistic; log Z less it if `with_log_z`; or with none, log Z."""
        needs_z, paths = statistic is None or with_log_z, self._paths
        blocks = 1 << int(np.log2(np.clip(2 * _STEP_NANOSECONDS / self._annealer.cost, 1, 64)))
        steps, earlier, budget = _FIRST_STEPS, None, self._run.budget
        while True:
            seconds_left = budget.left
            require_memory(4.0 * _RUNS * blocks * CHAINS * self._field.graph.size, "Sampling")
            runs = [(paths[index % 2], self._run.new_seed()) for index in range(_RUNS)]
            self._last_round = partial(self._anneal, steps, blocks, statistic)
            outcomes = self._run.spread(self._last_round, runs, "Annealing")
            logs = np.array([outcome.log_z for outcome in outcomes])
            spread = logs.std() if np.isfinite(logs).all() else np.inf
            scatter = np.hypot(logs[::2].std(), logs[1::2].std()) if spread < np.inf else 0
            if spread < np.inf and abs(logs[::2].mean() - logs[1::2].mean()) > 2 * scatter + 0.02:
                spread = max(spread, _TRUSTED_SPREAD)  # The two paths disagree.
            latest = _pooled(outcomes, finish, needs_z, blocks * CHAINS)
            agrees = bool(latest and earlier and _agree(latest, earlier))
            # A mean needs no log Z if the sweeps part a run's labellings again after resampling.
            # Any that stay frozen together show as scatter between the runs.
            free_error = 0.65 / math.sqrt(_RUNS * blocks * CHAINS)
            has_mixed = latest is not None and np.quantile(latest[1], 0.995) < free_error * max(
                abs(latest[0]).max(), 1
            )
            may_mix = not (needs_z or self._annealer.has_zeros)
            is_trusted = agrees and (spread < _TRUSTED_SPREAD or (may_mix and has_mixed))
            wanted = (
                _WANTED_LOG_ERROR * max(math.sqrt(self._field.graph.size) / 20, 1)
                if needs_z
                else WANTED_ERROR
            )
            is_done = is_trusted and latest is not None and np.quantile(latest[1], 0.99) <= wanted
            work = _RUNS * steps * (blocks * self._annealer.cost + _STEP_NANOSECONDS)
            if (
                is_done
                or 2 * work > _MOST_NANOSECONDS
                or 2.2 * (seconds_left - budget.left) > budget.left
            ):
                break
            # Longer runs remove bias, and larger ones noise.
            grows = (
                spread < _CLOSE_SPREAD or blocks * self._annealer.cost < 10 * _STEP_NANOSECONDS
            ) and steps > _FIRST_STEPS
            blocks, steps = (2 * blocks, steps) if grows else (blocks, 2 * steps)
            earlier = latest
        if latest is None:
            budget.require("while annealing")
            raise ConvergenceError(
                "Annealing found no state with positive probability. The evidence may be "
                "impossible; if not, raise max_seconds."
            )
        if is_trusted:
            return Found(*latest, "estimate")
        note = "The runs had not come to agree, so they may have missed some likely states."
        return Found(latest[0], np.full(np.shape(latest[0]), np.nan), "approximation", (note,))

    def _strength(self, time: float, warms_sites: bool) -> Strength:
        """The zeros close last, once the rest has found its place."""
        power = min(2 * time, 1) if self._annealer.has_zeros else time
        return Strength(power if warms_sites else 1, power, _LARGEST_PENALTY * time)

    def _path(self, warms_sites: bool) -> Path:
        """Such that equal shares of the way make the weights vary alike."""
        times = np.linspace(0, 1, _PILOT_STEPS + 1) ** 2
        strengths = [self._strength(time, warms_sites) for time in times]
        labels, streams = self._annealer.start(2, self._run.new_seed(), strengths[0])
        spreads = []
        for now, after in itertools.pairwise(strengths):
            self._run.budget.require("before annealing could start")
            sums = self._annealer.sweep(labels, streams, now, 2)
            spreads.append((np.subtract(after, now) @ sums).std())
        lengths = np.cumsum([0, *(spreads + 0.1 * np.mean(spreads) + 1e-9)])
        return Path(lengths / lengths[-1], times, warms_sites)

    def _anneal(
        self,
        steps: int,
        blocks: int,
        statistic: Scored | None,
        own: tuple[Path, np.random.SeedSequence],
    ) -> Outcome:
        annealer, (path, seed), unary = self._annealer, own, self._field.unary
        times = np.interp(np.linspace(0, 1, steps + 1), path.shares, path.times)
        now, random = self._strength(0, path.warms_sites), np.random.default_rng(seed)
        start = np.where(unary > -np.inf, 0, unary) if path.warms_sites else unary
        (labels, streams), log_z = annealer.start(blocks, seed, now), logsumexp(start, axis=1).sum()
        weights = np.zeros(blocks * CHAINS)
        for time in [*times[1:], None]:
            sums = annealer.sweep(labels, streams, now)
            if time is None:
                weights[sums[2] < 0] = -np.inf
            else:
                before, now = now, self._strength(time, path.warms_sites)
                weights += np.subtract(now, before) @ sums
            if (top := weights.max()) == -np.inf or self._run.budget.left < -GRACE:
                return Outcome(-np.inf, None)
            shares = np.exp(weights - top)
            if time is None or shares.sum() ** 2 < 0.7 * len(shares) * (shares @ shares):
                log_z += top + math.log(shares.mean())
                set_rows(labels, as_rows(labels)[_resampled(shares, random)])
                weights[:] = 0
        values = []
        for _ in range(_HARVESTS if statistic else 0):
            sums = annealer.sweep(
                labels, streams, Strength(1, 1, 1e9), max(steps // (4 * _HARVESTS), 1)
            )
            values.append(statistic(as_rows(labels), sums[0] + sums[1]))  # type: ignore[misc]
        return Outcome(log_z, np.mean(values or [0], axis=0), as_rows(labels))


def _resampled(shares: Floats, random: np.random.Generator) -> Integers:
    total = shares.cumsum()
    points = (np.arange(len(total)) + random.random()) * (total[-1] / len(total))
    return np.searchsorted(total, np.minimum(points, np.nextafter(total[-1], 0)), "right")


def _pooled(
    outcomes: list[Outcome], finish: Callable[[Floats], Floats], needs_z: bool, population: int
) -> tuple[Floats, Floats] | None:
    """The estimate and its error, by leaving out one run at a time."""
    alive = [outcome for outcome in outcomes if outcome.value is not None]
    if len(alive) < 2:
        return None
    logs, values = np.array([o.log_z for o in alive]), np.array([o.value for o in alive])
    # Runs weigh by their Z, unless one would then outweigh the rest.
    weights = softmax(logs) if logs.std() < _TRUSTED_SPREAD else np.ones(len(logs))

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
