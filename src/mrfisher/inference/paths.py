"""One run of annealed importance sampling (Neal, 2001) with resampling, along a chosen path."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from mrfisher.inference.averages import GRACE
from mrfisher.inference.population import Annealer, Strength, as_rows, set_rows
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.execution import Run

_LARGEST_PENALTY = 12.0
_PILOT_STEPS = 64
_HARVESTS = 8

type Scored = Callable[[Array, Floats], Any]
"""The mean of something over (labellings, sites) labels and their scores."""
type Region = Callable[[Array], Booleans]
"""Which of (labellings, sites) labels lie in some part of the state space."""


class Outcome(NamedTuple):
    """Of one run. If no labelling got past the zeros, `log_z` is −∞ and the rest is None."""

    log_z: float
    value: Floats | None = None
    labels: Array | None = None

    @staticmethod
    def total(parts: Sequence[Outcome], random: np.random.Generator) -> Outcome:
        """Of runs on regions that make up the whole state space."""
        alive: list[Any] = [part for part in parts if part.labels is not None]
        if len(alive) < 2:
            return alive[0] if alive else Outcome(-np.inf)
        logs = np.array([part.log_z for part in alive])
        rows, shares = np.concatenate([part.labels for part in alive]), softmax(logs)
        chosen = resampled(shares.repeat(len(rows) // len(alive)), random)
        value = np.tensordot(shares, [part.value for part in alive], 1)
        return Outcome(float(logsumexp(logs)), value, rows[chosen])


class Path(NamedTuple):
    """From independent sites to a field.

    Attributes:
        shares, times: Equal shares of the way make the weights vary alike.
        warms_sites: Whether the sites' own factors fade in too.
    """

    annealer: Annealer
    shares: Floats
    times: Floats
    warms_sites: bool

    @classmethod
    def tuned(cls, annealer: Annealer, warms_sites: bool, run: Run) -> Path:
        times = np.linspace(0, 1, _PILOT_STEPS + 1) ** 2
        path = cls(annealer, times, times, warms_sites)
        strengths = list(map(path.strength, times))
        labels, streams = annealer.start(2, run.new_seed(), strengths[0])
        spreads = []
        for now, after in itertools.pairwise(strengths):
            run.budget.require("before annealing could start")
            spreads.append(
                (np.subtract(after, now) @ annealer.sweep(labels, streams, now, 2)).std()
            )
        lengths = np.cumsum([0, *(spreads + 0.1 * np.mean(spreads) + 1e-9)])
        return path._replace(shares=lengths / lengths[-1])

    @classmethod
    def within_phase(cls, field: Field, marginals: Floats) -> Path:
        """From independent sites with the (sites, K) log-probabilities of one phase.

        They hand over to the joint factors step by step, so the order stays and no barrier is met.
        """
        start = np.where(field.unary > -np.inf, marginals, -np.inf)
        rest = np.where(field.unary > -np.inf, field.unary - marginals, 0)
        sites = np.arange(field.graph.size)
        widths = np.full(len(sites), field.states)
        single = Factors.packed(np.arange(len(sites) + 1), sites, widths, rest.ravel())
        same = replace(field, unary=start, factors=Factors.joined([field.factors, single]))
        times = np.linspace(0, 1, 2)
        return cls(Annealer(same), times, times, False)

    def strength(self, time: float) -> Strength:
        """The zeros close last, once the rest has found its place."""
        power = min(2 * time, 1) if self.annealer.has_zeros else time
        return Strength(power if self.warms_sites else 1, power, _LARGEST_PENALTY * time)

    def anneal(
        self,
        steps: int,
        blocks: int,
        seed: np.random.SeedSequence,
        run: Run,
        region: Region | None = None,
        statistic: Scored | None = None,
    ) -> Outcome:
        """An unbiased estimate of the sum over the region, and the statistic's mean from there."""
        annealer, unary = self.annealer, self.annealer.field.unary
        times = np.interp(np.linspace(0, 1, steps + 1), self.shares, self.times)
        now, random = self.strength(0), np.random.default_rng(seed)
        start = np.where(unary > -np.inf, 0, unary) if self.warms_sites else unary
        (labels, streams), log_z = annealer.start(blocks, seed, now), logsumexp(start, axis=1).sum()
        weights = np.zeros(blocks * CHAINS)
        for time in [*times[1:], None]:
            sums = annealer.sweep(labels, streams, now)
            if time is None:
                weights[sums[2] < 0] = -np.inf
                if region:
                    weights[~region(as_rows(labels))] = -np.inf
            else:
                before, now = now, self.strength(time)
                weights += np.subtract(now, before) @ sums
            if (top := weights.max()) == -np.inf or run.budget.left < -GRACE:
                return Outcome(-np.inf)
            shares = np.exp(weights - top)
            if time is None or shares.sum() ** 2 < 0.7 * len(shares) * (shares @ shares):
                log_z += top + math.log(shares.mean())
                set_rows(labels, as_rows(labels)[resampled(shares, random)])
                weights[:] = 0
        values = []
        for _ in range(_HARVESTS if statistic else 0):
            sweeps = max(steps // (4 * _HARVESTS), 1)
            sums = annealer.sweep(labels, streams, Strength(1, 1, 1e9), sweeps)
            values.append(statistic(as_rows(labels), sums[0] + sums[1]))  # type: ignore[misc]
        return Outcome(log_z, np.mean(values or [0], axis=0), as_rows(labels))


def resampled(shares: Floats, random: np.random.Generator) -> Integers:
    """Systematic resampling."""
    total = shares.cumsum()
    points = (np.arange(len(total)) + random.random()) * (total[-1] / len(total))
    return np.searchsorted(total, np.minimum(points, np.nextafter(total[-1], 0)), "right")
