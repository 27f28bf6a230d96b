"""Stochastic EM for a hidden Potts field, with the pseudo-likelihood for its coupling.

Each iteration is one Gibbs sweep, then the likeliest emission and one Newton step in the coupling.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfisher.graphs import Sites
from mrfisher.graphs.tiles import tiles_of
from mrfisher.hidden.chain import Chain, in_words, on_sites
from mrfisher.hidden.class_data import class_data
from mrfisher.hidden.layout import Layout, lay_out
from mrfisher.hidden.mixtures import first_labels
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.normal_noise import Normal
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

RIDGE = 0.1
"""Keeps the coupling finite where neighbours predict every label."""
_LONGEST_STEP, _OVERSHOOT = 0.3, 0.8
_LEAST_WINDOW, _MOST_WINDOW, _SITES_PER_WINDOW = 8, 64, 1e6
_HUGE_IMAGE, _HUGE_WINDOW = 2e6, 3
"""So many sites leave no noise in the parameters to average away."""
_MOST_WINDOWS = 24
_NOISE = 4
_TRUST = 1.0
"""The log-odds that a first clustering is worth beside a prior."""
_SETTLED = 0.012
"""A change between windows that moves no typical site's log-odds by more than this."""


@dataclass(frozen=True, eq=False)
class Copies:
    """The edges of several independent copies of a graph, and tiles for local sums."""

    pairs: Integers
    weights: Floats | None
    tile_of: Integers

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.pairs, self.weights, self.tile_of)

    @classmethod
    def of(cls, graph: Sites, pairs: Integers, weights: Floats | None, count: int) -> Copies:
        total = graph.size * count
        tile_of = tiles_of(graph, max(np.clip(total / 64, 16, 512), total / 1024))
        if count == 1:
            return cls(pairs, weights, tile_of)
        order = np.arange(count, dtype=np.int32)[:, None]
        return cls(
            (pairs + graph.size * order[..., None]).reshape(-1, 2),
            None if weights is None else np.tile(weights, count),
            (tile_of + (tile_of.max() + 1) * order).ravel(),
        )


class StochasticEM:
    """Of (sites, channels) values, in which NaN is missing.

    Attributes:
        theta: The coupling, then the emission's parameters.
        counts: The expected number of seen sites in each class.
    """

    theta: Floats
    counts: Floats

    def __init__(
        self,
        copies: Copies,
        emission: Emission,
        values: Floats,
        states: int,
        run: Run,
        labels: Integers | None = None,
        prior: Floats | None = None,
    ) -> None:
        """`prior` has (K, sites) log-chances of the classes, which then keep its order."""
        linear = len(emission.names(1)) if emission.is_exponential else 0
        each = 50 + 20 * states + 20 * max(linear, 2 * values.shape[1])
        require_memory(each * len(values) + 32 * len(copies.pairs), "Segmenting")
        self.copies, self.states, self._is_held, self.prior = copies, states, False, prior
        self.emission = emission.scaled_to(values[is_seen(values)])
        self.words, self.values = copies.layout, values
        if labels is None:
            random = np.random.default_rng(run.new_seed())
            labels = _seed(emission, values, copies.pairs, states, random)
            labels = labels if prior is None else _as_in_prior(labels, prior)
        self._data = class_data(self.emission, self.words, values, states)
        self._restart(labels, run)
        self.window = int(np.clip(_SITES_PER_WINDOW / len(values), _LEAST_WINDOW, _MOST_WINDOW))
        if len(values) > _HUGE_IMAGE:
            self.window = _HUGE_WINDOW
        first = self.chain.measure(0, np.zeros((states, self._data.features.shape[1])), run.threads)
        sums = self._data.sums(self.chain, first)
        self._typical = np.tile(sums.sum(axis=0) / sums[:, 0].sum(), (states, 1))
        self.theta = np.zeros(1)
        # With no coupling, the first sweep would hand a small class much of a large one.
        self._set(first.score.sum() / (first.curvature.sum() + RIDGE), sums, weight=1e-3)

    @property
    def log_densities(self) -> Floats:
        """(K, sites)."""
        return self.emission.log_densities(self.values, self.theta[1:], self.states)

    def _restart(self, labels: Integers, run: Run) -> None:
        self.chain = Chain(self.words, self._data.features, labels, run.new_seed())
        if self.prior is not None:
            self.chain.pulls = in_words(self.words, self.prior.astype(np.float32))

    @property
    def empty_classes(self) -> Integers:
        return np.flatnonzero(self.counts < 1)

    @property
    def class_deviations(self) -> Floats:
        """For normal noise, the (K, channels) deviation that each class would have on its own."""
        separate = self._with_separate_deviations()
        return separate.split(separate.estimate(self._typical), self.states)[1]

    def separate_deviations(self) -> None:
        self.emission = self._with_separate_deviations()
        self._data = self._data._replace(emission=self.emission)
        self.theta = np.append(self.theta[0], self._data.estimate(self._typical, self.theta[1:]))

    def see(self, values: Floats, run: Run) -> None:
        """Go on with other values."""
        self.values, self._data = values, self._data.of(self.words, values)
        self._restart(self.chain.labels, run)

    def hold(self, coupling: float) -> None:
        self.theta, self._is_held = np.append(coupling, self.theta[1:]), True

    def branch(self, run: Run) -> StochasticEM:
        """A copy that goes its own way from here."""
        other = copy.copy(self)
        other.chain = self.chain.copy(run.new_seed())
        return other

    def settle(self, run: Run, closely: bool = False) -> bool:
        """Iterate until the parameters stop moving, and say whether they did.

        Labels need them only roughly. `closely` goes on until they move by no more than noise.
        """
        sites, windows = len(self.words.slot_of), [self._average(self.window, run)]
        tolerance, closest = 0 if closely else _SETTLED, np.inf
        while len(windows) < _MOST_WINDOWS * (1 + closely) and run.budget.left > 0:
            progress.report("Estimating the classes", len(windows) / _MOST_WINDOWS / (1 + closely))
            windows.append(self._average(self.window, run))
            change = self._local_size(windows[-1] - windows[-2])
            if change < tolerance or closest < change < _NOISE / np.sqrt(sites):
                break
            closest = min(closest, change)
        is_settled = len(windows) < _MOST_WINDOWS * (1 + closely) and run.budget.left > 0
        if closely:
            self._average(4 * self.window, run)
        order = self.emission.class_order(self.theta[1:], self.states)
        if self.prior is None and (order != np.arange(self.states)).any():
            self._restart(np.argsort(order)[self.chain.labels], run)
            self.theta = np.append(self.theta[0], self.emission.reordered(self.theta[1:], order))
            self._typical, self.counts = self._typical[order], self.counts[order]
            self._set(self.theta[0], self._typical * self.counts[:, None], weight=1)
        return is_settled

    def _average(self, count: int, run: Run) -> Floats:
        couplings, sums = zip(*self.iterations(count, run), strict=True)
        self._set(float(np.mean(couplings)), np.mean(sums, axis=0), weight=1)
        return self.theta

    def _with_separate_deviations(self) -> Normal:
        assert isinstance(self.emission, Normal)
        separate = copy.copy(self.emission)
        separate.shared_sd = False
        return separate

    def iterations(self, count: int, run: Run) -> Iterator[tuple[float, Floats]]:
        is_unlimited = np.isinf(self.emission.limits(self.states)).all(axis=0)
        for _ in range(count):
            coupling = float(self.theta[0])
            sums = self.chain.sweep(
                coupling, self._data.show(self.chain, self.theta[1:]), run.threads
            )
            step = (sums.score.sum() - RIDGE * coupling) / (sums.curvature.sum() + RIDGE)
            coupling += 0 if self._is_held else np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            old = self.theta[1:]
            self._set(coupling, features := self._data.sums(self.chain, sums), weight=1)
            # EM creeps. Going further is safe for means, which have no limits.
            has_no_limit = is_unlimited & (self.counts.min() > 100)
            self.theta[1:] += _OVERSHOOT * has_no_limit * (self.theta[1:] - old)
            yield coupling, features
            if run.budget.left <= 0:
                return

    def probabilities(self, sweeps: int, run: Run) -> Array:
        """The (sites, K) chance of each label given the image, at the present parameters."""
        total, natural = (
            np.zeros((self.words.slots // CHAINS, self.states, CHAINS), np.float32),
            self._data.show(self.chain, self.theta[1:]),
        )
        for _ in range(self.window // 2):
            if run.budget.left > 0:
                self.chain.sweep(self.theta[0], natural, run.threads)
        for done in range(1, sweeps + 1):
            progress.report("Averaging the labels", done / sweeps)
            self.chain.sweep(self.theta[0], natural, run.threads, total)
            if run.budget.left <= 0:
                break
        total /= done
        return on_sites(self.words, total)

    def _set(self, coupling: float, sums: Floats, weight: float) -> None:
        """Each class gets a `weight` of sites as it was, so that one which empties stays put."""
        padded, self.counts = sums + weight * self._typical, sums[:, 0]
        self._typical = padded / padded[:, :1]
        self.theta = np.append(coupling, self._data.estimate(padded, self.theta[1:]))

    def _local_size(self, change: Floats) -> float:
        own = (
            self.counts @ self.emission.precisions(self.theta[1:], self.states) / self.counts.sum()
        )
        relative = change[0] / max(abs(self.theta[0]), 1)
        return float(np.sqrt(relative**2 + own @ change[1:] ** 2))


def _as_in_prior(labels: Integers, prior: Floats) -> Integers:
    """The clusters, numbered as best suits the prior; or its own likeliest, if they do not suit."""
    from scipy.optimize import linear_sum_assignment

    chances, states = np.exp(prior), len(prior)
    overlaps = np.array([np.bincount(labels, own - own.mean(), states) for own in chances]).T
    renamed = linear_sum_assignment(overlaps, maximize=True)[1][labels]
    return (prior + _TRUST * (renamed == np.arange(states)[:, None])).argmax(axis=0)


def _seed(
    emission: Emission, values: Floats, pairs: Integers, states: int, random: np.random.Generator
) -> Integers:
    if isinstance(emission, LabelNoise):
        # Labels that equal the data would be a fixed point, with no errors.
        noisy = emission.draw(
            np.nan_to_num(values[:, 0]).astype(int), np.array([0.1]), states, random
        )
        return noisy[:, 0].astype(np.uint8)
    return first_labels(emission.steadied(values), pairs, states, random)
