"""The mean and variance of statistics given data, from two independent chains for each image.

Half the squared difference between the two is an unbiased estimate of the variance, whatever their
autocorrelation. They start far apart, so until they have mixed it is too large, while the squared
change within one chain is too small. That brackets the truth, and tests the mixing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mrfisher.graphs.tiles import with_nearby
from mrfisher.kernels.simd.conditioned import PAIRS, ConditionedSampler
from mrfisher.kernels.simd.tiled import MOST_STATISTICS, local_tiles
from mrfisher.mcmc.choice import has_tight_parts
from mrfisher.mcmc.mixing import pairs_have_mixed
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_FIRST_BURN_IN = 8
_LONGEST_LOCAL_BURN_IN = 32
"""Chains that mix in so few local sweeps cannot carry a correlation across a tile."""
_LONGEST_GIBBS_BURN_IN = 64
_SITES_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Evidence:
    """How data bear on the labels, and which statistics are wanted.

    Attributes:
        natural: (K, D). Label k at a site gains row k times the site's D features.
        slopes: (S, K, R). Statistic s is the sum over sites of `slopes[s, label]` times the first
            R features. These follow the model's own Φ.
    """

    natural: Floats
    slopes: Floats

    @property
    def recorded(self) -> int:
        return self.slopes.shape[2] if len(self.slopes) else 0

    def statistics(self, recorded: Floats, totals: Floats) -> Floats:
        """From Φ and the features' sums for labels 1.., on the first axis, and their totals."""
        if not len(self.slopes):
            return recorded
        gains = (
            (self.slopes[:, 1:] - self.slopes[:, :1]).swapaxes(1, 2).reshape(len(self.slopes), -1)
        )
        own, sums = np.split(recorded, [len(recorded) - gains.shape[1]])
        base = np.tensordot(self.slopes[:, 0], totals[: self.recorded], 1)
        return np.concatenate([own, np.tensordot(gains, sums, 1) + base])


class Pairs(NamedTuple):
    """What pairs of chains found. Except in `missing`, there is a row for each pair.

    Attributes:
        means: (pairs, 2, S) of each chain.
        between, within: (pairs, S) estimates of the variance, from above and from below.
        labels: (pairs, sites) where the first chains ended.
        weights: (pairs,) of the images. All the variances have been multiplied by them.
        missing: (groups, S, S) sums of the pairs' estimates of the covariance. Pair i is in
            group i mod `groups`.
    """

    means: Floats
    between: Floats
    within: Floats
    labels: Integers
    weights: Floats
    missing: Floats

    @staticmethod
    def joined(parts: Sequence[Pairs]) -> Pairs:
        *rows, missing = zip(*parts, strict=True)
        return Pairs._make([*map(np.concatenate, rows), np.sum(missing, axis=0)])


type Images = Callable[[np.random.Generator], tuple[Floats, Integers, Floats]]
"""Makes one task's (D, pairs, sites) features, (pairs, sites) first labels and (pairs,) weights."""


class PairedChains:
    """Remembers, from one θ to the next, how long the chains take to mix."""

    def __init__(self, model: Model, run: Run, most_pairs: float = math.inf) -> None:
        self._model, self._run, self.burn_in = model, run, _FIRST_BURN_IN
        copies = min(_SITES_AT_ONCE / max(model.graph.size, len(model.names)), most_pairs / PAIRS)
        self._copies = max(int(copies), 1)
        self.pairs_per_task = PAIRS * self._copies
        self.name = ""

    def measure(
        self, theta: Floats, evidence: Evidence, tasks: Sequence[Images], spans: int
    ) -> list[Pairs]:
        """Run each task for `spans` times its burn-in. Chains that fail to mix start again."""
        while True:
            found = self._attempt(theta, evidence, tasks, spans)
            if pairs_have_mixed(*Pairs.joined(found)[:3]):
                return found
            self.burn_in *= 2

    @property
    def _tiling(self) -> tuple[Integers, Any]:
        tiling = local_tiles(self._model) if self.burn_in <= _LONGEST_LOCAL_BURN_IN else None
        return tiling or (np.zeros(self._model.graph.size, np.int64), None)

    def _attempt(
        self, theta: Floats, evidence: Evidence, tasks: Sequence[Images], spans: int
    ) -> list[Pairs]:
        model, run, (tile_of, _) = self._model, self._run, self._tiling
        room = 1000 * sum(evidence.natural.shape) * model.graph.size
        require_memory(room, f"Sampling the unseen labels on {model.graph.describe()}")
        clusters = self.burn_in > _LONGEST_GIBBS_BURN_IN or has_tight_parts(model, theta)
        sampler = ConditionedSampler(
            model, theta, self._copies, tile_of, evidence.recorded, clusters
        )
        self.name = f"{sampler.name} given the data"
        seeded = [(images, run.new_seed()) for images in tasks]
        return run.spread(
            lambda task: self._run_pairs(sampler, evidence, task[0], task[1], spans),
            seeded,
            "Sampling the unseen labels",
        )

    def _run_pairs(
        self,
        sampler: ConditionedSampler,
        evidence: Evidence,
        images: Images,
        seed: np.random.SeedSequence,
        spans: int,
    ) -> Pairs:
        features, labels, weights = images(np.random.default_rng(seed.spawn(1)[0]))
        count, half, nearby = len(labels), self.burn_in // 2, self._tiling[1]
        # Spare lanes repeat some images, and are left out of the results.
        rows = (np.arange(self.pairs_per_task) % count).reshape(self._copies, PAIRS)
        is_used = np.arange(rows.size).reshape(rows.shape) < count
        roots = np.sqrt(weights[rows])
        in_lanes = features[:, rows].swapaxes(2, 3).reshape(len(features), -1, PAIRS)
        first = labels[rows].swapaxes(1, 2).reshape(-1, PAIRS).astype(np.uint8)
        no_totals = np.zeros((len(features), 1, 1, 1, 1, 1))
        sums: list[Any] = [0, 0, 0, 0]
        earlier = None
        halves = sampler.run(in_lanes, evidence.natural, first, seed, [half] * (2 + 2 * spans))
        for index, recorded in enumerate(halves):
            self._run.budget.require(
                f"while sampling the unseen labels, which need {self.burn_in:,} sweeps or more"
            )
            if index < 2:
                continue
            # (tiles, sweeps, copies, PAIRS, 2, S). Differences need no constant term.
            series = evidence.statistics(recorded.swapaxes(0, 1), no_totals).transpose(
                3, 1, 2, 4, 5, 0
            )
            gaps = (series[..., 0, :] - series[..., 1, :]) * (is_used * roots)[:, :, None]
            spread = with_nearby(gaps, nearby)
            sums[0] += recorded.sum(axis=(0, 3)) / (2 * spans * half)
            sums[1] += np.einsum("ktcps,ktcps->cps", gaps, spread) / (4 * spans * half)
            sums[3] += _products(gaps, spread) / (4 * spans * half)
            if earlier is not None:
                moves = (series - earlier) * roots[:, :, None, None]
                within = np.einsum("ktcpis,ktcpis->cps", moves, with_nearby(moves, nearby))
                sums[2] += within / (4 * (2 * spans - 1) * half)
            earlier = series
        totals = features.sum(axis=2)[:, rows, None]
        means = np.moveaxis(evidence.statistics(sums[0], totals), 0, -1)
        last = first.reshape(self._copies, -1, PAIRS).swapaxes(1, 2)
        return Pairs(
            means[is_used], sums[1][is_used], sums[2][is_used], last[is_used], weights, sums[3]
        )


def _products(gaps: Floats, spread: Floats) -> Floats:
    size = gaps.shape[-1]
    groups = PAIRS if size <= MOST_STATISTICS else 1
    left, right = (values.reshape(-1, groups, size) for values in (gaps, spread))
    products = left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)
    return (products + products.swapaxes(1, 2)) / 2
