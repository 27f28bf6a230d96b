"""The Fisher information in noisy data alone, by simulating images and then their labels.

It is the variance, over images, of the mean score given the image. It is also the information with
the labels, less the mean variance of the score given the image. The first form is the more precise
where the noise hides nearly everything, the second elsewhere, and the result is their best blend.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from mrfisher.engines.conditional import evidence_of
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.mcmc.draws import label_stream
from mrfisher.mcmc.driver import MEANINGLESS_ERROR
from mrfisher.mcmc.paired import PairedChains, Pairs
from mrfisher.mcmc.stopping import INTERRUPTIBLE, Estimate, Rounds, until_precise
from mrfisher.models.emission import Emission
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import deviations_of
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_GROUPS = 256
_FIRST_TASKS, _MOST_TASKS = 4, 32
_SPANS = 4
_BLENDS = 0, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 1


class Simulation:
    """Images at one θ and ψ, with running sums over independent groups of them."""

    def __init__(self, model: Model, emission: Emission, theta: Floats, psi: Floats, run: Run):
        self._model, self._theta, self._psi, self._run = model, theta, psi, run
        states, random = model.states, np.random.default_rng(0)
        typical = emission.draw(np.arange(16 * states) % states, psi, states, random)
        self._emission = emission.scaled_to(typical)
        self._linear = self._emission.linear(psi, states)
        self._evidence, self._by_class = (
            evidence_of(self._linear),
            emission.information(psi, np.eye(states)),
        )
        self._chains, self._size = PairedChains(model, run), len(theta) + len(psi)
        self._is_symmetric = model.at(theta).is_symmetric
        self._clear()

    def information(self, request: Request) -> Moments:
        """`request.samples`, if given, counts the sweeps given the data."""
        budget, rounds = self._run.budget, self._rounds(request)
        best = until_precise(rounds, budget, "Simulating images", INTERRUPTIBLE)
        if budget.left <= 0 and best.relative_error > MEANINGLESS_ERROR:
            raise budget.ran_out("while simulating images", best)
        return best

    def _rounds(self, request: Request) -> Rounds[Moments]:
        finer = replace(request, rtol=request.rtol / 4)
        field = compute_moments(self._model, self._theta, finer, self._run)
        method = request.method if request.method in ("gibbs", "swendsen-wang") else "monte-carlo"
        fields, tasks, has_refined = self._fields(method), _FIRST_TASKS, False
        while True:
            self._add([next(fields) for _ in range(tasks)], field)
            best = self._best(field)
            error_ratio = best.relative_error / request.rtol
            if request.samples is not None:
                sweeps = 2 * _SPANS * self._chains.burn_in * self._counts.sum()
                error_ratio = np.sqrt(request.samples / sweeps)
            growth = yield Estimate(best, error_ratio)
            if not has_refined and request.samples is None and best.relative_error < 0.2:
                field, has_refined = self._refined(field, best, request), True
            done = self._counts.sum() / self._chains.pairs_per_task
            tasks = 2 * int(np.clip(done * (growth - 1) / 2 + 1, 1, _MOST_TASKS / 2))

    def _refined(self, field: Moments, best: Moments, request: Request) -> Moments:
        """The information with the labels, so precise that the noise cannot magnify its error."""
        assert best.complete is not None
        gain = np.linalg.eigvals(best.inverse.value @ best.complete).real.max()
        wanted = request.rtol / (2 * gain)
        if field.relative_error <= wanted or gain > 30:
            return field
        return compute_moments(self._model, self._theta, replace(request, rtol=wanted), self._run)

    def _fields(self, method: str) -> Iterator[Integers]:
        """Labels for one task at a time."""
        each, spare = self._chains.pairs_per_task, np.empty((0, self._model.graph.size), np.uint8)
        batch = int(np.clip(2**24 // self._model.graph.size, 16, _MOST_TASKS * each))
        for labels in label_stream(self._model, self._theta, batch, method, self._run):
            spare = np.concatenate([spare, labels])
            while len(spare) >= each:
                yield spare[:each]
                spare = spare[each:]
        raise self._run.budget.ran_out("while simulating images")

    def _clear(self) -> None:
        self._counts, self._next = np.zeros(_GROUPS), 0
        self._direct, self._missing = np.zeros((2, _GROUPS, self._size, self._size))
        self._classes = np.zeros((_GROUPS, self._model.states))

    def _image(
        self, labels: Integers, field: Moments, random: np.random.Generator
    ) -> tuple[Floats, Integers, Floats]:
        states, weights = self._model.states, np.ones(len(labels))
        if not (self._is_symmetric or self._model.base):
            labels, weights = _shifted(self._model, self._theta, labels, field, random)
        values = self._emission.draw(labels, self._psi, states, random)
        return self._linear.features(values), labels, weights

    def _add(self, fields: list[Integers], field: Moments) -> None:
        burn_in = self._chains.burn_in
        tasks = [partial(self._image, labels, field) for labels in fields]
        found = self._chains.measure(self._theta, self._evidence, tasks, _SPANS)
        if self._chains.burn_in > burn_in:
            self._clear()  # The earlier chains were too short, though too few to show it.
        for pairs in found:
            self._record(pairs, np.append(field.mean, np.zeros(len(self._psi))))

    def _record(self, pairs: Pairs, mean: Floats) -> None:
        size, groups = self._size, len(pairs.missing)
        means = pairs.means.reshape(-1, groups, *pairs.means.shape[1:])
        own, self._next = slice(self._next, self._next + groups), (self._next + groups) % _GROUPS
        weights = pairs.weights.reshape(-1, groups)
        first, second = np.moveaxis(means[..., :size] - mean, 2, 0)
        products = np.einsum("pg,pgi,pgj->gij", weights, first, second)
        self._direct[own] += (products + products.swapaxes(1, 2)) / 2
        self._missing[own] += pairs.missing[:, :size, :size]
        self._classes[own] += np.einsum("pg,pgk->gk", weights, means[..., size:].mean(axis=2))
        self._counts[own] += weights.sum(axis=0)

    def _best(self, field: Moments) -> Moments:
        used, states = self._counts > 0, self._model.states
        shares = self._counts[used] / self._counts.sum()
        direct, missing, classes = (
            sums[used] / self._counts.sum() for sums in (self._direct, self._missing, self._classes)
        )
        if self._is_symmetric:
            classes = np.outer(shares, np.full(states, self._model.graph.size / states))
        padding = [(0, len(self._psi))] * 2
        own = np.tensordot(classes, self._by_class, 1)
        complete = np.pad(own, [(0, 0), *[(len(self._theta), 0)] * 2])
        # A law of the user's own in several channels has its information from a sample.
        is_rough = (
            self._emission.channels > 1 and type(self._emission).by_class is Emission.by_class
        )
        complete += shares[:, None, None] * np.pad(field.covariance, padding)

        def blended(weight: float) -> Moments:
            parts = weight * direct + (1 - weight) * (complete - missing)
            total = parts.sum(axis=0)
            inherited = (1 - weight) * np.pad(field.deviations, [(0, 0), *padding])
            scale = np.sqrt(np.diag(complete.sum(axis=0)))
            return Moments(
                f"{field.method}; {self._chains.name}",
                np.pad(field.mean, padding[0]),
                np.pad(field.mean_error, padding[0]),
                total,
                np.concatenate([deviations_of(parts - shares[:, None, None] * total), inherited]),
                (1 - weight)
                * (np.pad(field.error_limit, padding) + 0.005 * is_rough * np.diag(scale**2))
                + 1e-9 * np.outer(scale, scale),
                complete=complete.sum(axis=0),
            )

        return min(map(blended, _BLENDS), key=lambda moments: moments.relative_error)


def _shifted(
    model: Model, theta: Floats, labels: Integers, field: Moments, random: np.random.Generator
) -> tuple[Integers, Floats]:
    """Each field with all its colours shifted at random, and its importance weight.

    An ordered field seldom takes a colour that the external field disfavours, yet those images can
    hold most of the information. The chance of each shift is known, so they are drawn more often.
    """
    orbit = ((labels + np.arange(model.states)[:, None, None]) % model.states).astype(np.uint8)
    flat = orbit.reshape(-1, model.graph.size)
    parts = [
        np.zeros((len(flat), 1)) if part.kind == "agreement" else part.evaluate(flat)
        for part in model.features
    ]
    statistics = np.hstack(parts).reshape(*orbit.shape[:2], -1)
    chances = softmax(statistics @ theta, axis=0)
    gaps = statistics - np.einsum("sn,sni->ni", chances, statistics)
    share_of_variance = chances * (gaps**2 / np.maximum(np.diag(field.covariance), 1e-200)).max(
        axis=2
    )
    proposal = np.maximum(chances, np.minimum(np.sqrt(share_of_variance), 1 / model.states))
    proposal /= proposal.sum(axis=0)
    shifts = (proposal.cumsum(axis=0)[:-1] < random.random(len(labels))).sum(axis=0)
    chosen = shifts, np.arange(len(labels))
    return orbit[chosen], chances[chosen] / proposal[chosen]
