"""Estimates for a large field from a few chains in equilibrium, where resampling could not work."""

import math
from collections.abc import Callable

import numpy as np

from mrfisher.inference.averages import GRACE, WANTED_ERROR, Averaging, Statistic, jackknife
from mrfisher.inference.integration import Integration
from mrfisher.inference.population import Annealer, Strength
from mrfisher.inference.solver import Found
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.mcmc.mixing import MAX_SPREAD, first_labels, mixing_failure
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.mcmc.summary import summarize
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.scatter import ratio, standard_error
from mrfisher.runtime.arrays import Array, Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_LEAST_SITES = 2000
_BLOCKS = 2
_FIRST_WINDOW, _LONGEST_GIBBS_WINDOW, _LONGEST_WINDOW = 32, 128, 1024
_MOST_NANOSECONDS = 8e9
"""The nominal work in the last round."""
_BUFFER_BYTES = 2**25
_STUCK = 0.75
"""A site whose chains differ by this share of its variance has hardly moved in a window."""
_WANTED_LOG_ERROR = 0.005
"""For the root of each site."""


def in_equilibrium(field: Field, run: Run) -> Equilibrium | None:
    """None for a small field, one with zeros, or one whose chains do not mix."""
    if (
        field.graph.size < _LEAST_SITES
        or field.states > 256
        or np.isneginf(field.factors.tables).any()
    ):
        return None
    require_memory(20.0 * _BLOCKS * CHAINS * field.unary.size, "Sampling")
    for clusters in (False, True)[: 1 + allows_clusters(field)]:
        chains = Equilibrium(field, run, clusters)
        is_last = clusters or not allows_clusters(field)
        if chains.burn_in(_LONGEST_WINDOW if is_last else _LONGEST_GIBBS_WINDOW):
            return chains
    return None


def _is_spent(block_nanoseconds: float) -> bool:
    return 2 * _BLOCKS * block_nanoseconds > _MOST_NANOSECONDS


class Equilibrium(Averaging):
    """Half of the chains start in one colour, and half at random.

    It keeps its own blocks, since `Chains` sums only Φ and these questions need every site.
    """

    def __init__(self, field: Field, run: Run, clusters: bool) -> None:
        self._field, self._run, self._has_clusters = field, run, clusters
        coupled = Features("agreement", field.pairs, np.eye(field.states)[None], field.couplings)
        self._sampler = LaneSampler(field, columns_of([coupled], 1), True, clusters)
        self.name, self._window = self._sampler.name, _FIRST_WINDOW
        favourites = np.argsort(-field.unary.sum(axis=0, where=field.unary > -np.inf))
        starts = first_labels(_BLOCKS * CHAINS, field.states).reshape(_BLOCKS, CHAINS)
        starts = np.where(starts < 0, -1, favourites[starts])
        self._blocks = [self._sampler.start(run.new_seed(), own) for own in starts]

    def burn_in(self, longest: int) -> bool:
        """Whether the chains come to agree, both at each site and on the whole field."""
        self._each_block(lambda block: self._sampler.advance(block, 16), "Burning in")
        cost = self._sampler.sweep_cost
        while self._window <= longest and self._run.budget.left > 0:
            halves = [self._averages(self.shares, self._window // 2) for _ in range(2)]
            means = (halves[0][0] + halves[1][0]) / 2
            whole = means.mean(axis=0)
            spreads = ratio(means.var(axis=0).sum(axis=1), (whole * (1 - whole)).sum(axis=1))
            totals = [summarize(own[1][:, None], None, halves[0][1][0, :, 0], 0) for own in halves]
            is_loose = spreads.mean() < MAX_SPREAD / 2 and spreads.max() < _STUCK
            if is_loose and not mixing_failure(totals[0], totals[1], self._field.states):
                return True
            if self._window > _FIRST_WINDOW and (
                _is_spent(self._window * cost)
                or self._run.budget.left < self._run.budget.seconds / 2
            ):
                break
            self._window *= 2
        return False

    def log_z(self, error: float | None = None) -> Found:
        wanted = error or _WANTED_LOG_ERROR * math.sqrt(self._field.graph.size)
        most = _MOST_NANOSECONDS * (2 if error else 1) / (_BLOCKS * self._sampler.sweep_cost)
        integration = Integration(self._field, self._has_clusters, self._run)
        return until_precise(integration.rounds(self._blocks, wanted, most), self._run.budget)

    def entropy(self) -> Found:
        annealer = Annealer(self._field)

        def sweep(block: Block) -> Floats:
            self._run.budget.require("while sampling", GRACE)
            if self._has_clusters:
                self._sampler.advance(block, 1)
            return annealer.sweep(block.labels[None], block.streams, Strength(1, 1, 0))

        def score(block: Block) -> Floats:
            return np.mean([sweep(block)[:2].sum(axis=0) for _ in range(4 * self._window)], axis=0)

        scores, log_z = np.hstack(self._each_block(score, "Sampling")), self.log_z()
        error = math.hypot(log_z.error, standard_error(scores))
        return Found(log_z.value - scores.mean(), error, "estimate")

    def _mean(self, statistic: Statistic, finish: Callable[[Floats], Floats]) -> Found:
        return until_precise(self._means(statistic, finish), self._run.budget)

    def _means(self, statistic: Statistic, finish: Callable[[Floats], Floats]) -> Rounds[Found]:
        sums, done, sweeps = 0.0, 0, 2 * self._window
        while True:
            sums, done = sums + sweeps * self._averages(statistic, sweeps)[0], done + sweeps
            weights = np.ones(_BLOCKS * CHAINS)
            value, error = jackknife(np.divide(sums, done), weights, lambda mean, _: finish(mean))
            # A state that no chain has met may still have a chance of about one in their length.
            error = np.hypot(error, 1 / (done * len(weights)))
            error_ratio = np.quantile(error, 0.9) / WANTED_ERROR
            growth = yield Estimate(Found(value, error, "estimate"), error_ratio)
            if _is_spent(done * self._sampler.sweep_cost):
                return
            sweeps = math.ceil(done * np.clip(growth - 1, 0.25, 1))

    def _each_block[Outcome](self, task: Callable[[Block], Outcome], stage: str) -> list[Outcome]:
        """The task advances its block, which therefore has to come back with the outcome."""
        both = self._run.spread(lambda block: (task(block), block), self._blocks, stage)
        self._blocks = [block for _, block in both]
        return [outcome for outcome, _ in both]

    def _averages(self, statistic: Statistic, sweeps: int) -> tuple[Array, Floats]:
        """Each chain's mean statistic; and its (sweeps, 2, chains) energy and sum of labels."""
        sites = self._field.graph.size
        each = int(np.clip(_BUFFER_BYTES // (sites * CHAINS), 1, 128))

        def run_block(block: Block) -> tuple[Array, Floats]:
            total, series = np.zeros((), np.float32), []
            for done in range(0, sweeps, each):
                rows = np.empty((CHAINS, min(each, sweeps - done), sites), np.uint8)
                for row in rows.swapaxes(0, 1):
                    self._run.budget.require("while sampling", GRACE)
                    energy = self._sampler.advance(block, 1)[0, 0]
                    row[:] = block.labels.T
                    series.append([energy, row.sum(axis=1, dtype=np.uint32)])
                means = np.array([statistic(own) for own in rows], np.float32)
                total = total + means * rows.shape[1]
            return np.divide(total, sweeps), np.array(series, float)

        means, series = zip(*self._each_block(run_block, "Sampling"), strict=True)
        return np.concatenate(means), np.concatenate(series, axis=2)
