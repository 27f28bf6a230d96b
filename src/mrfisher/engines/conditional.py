"""What given data say of the statistics of the unseen labels: exactly if cheap, else by chains."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfisher.exact.choice import is_exact
from mrfisher.exact.narrow import offer_narrow_elimination
from mrfisher.exact.offer import Declined
from mrfisher.mcmc.paired import Evidence, PairedChains, Pairs
from mrfisher.models.emissions import Emission
from mrfisher.models.model import Model
from mrfisher.models.terms import Count
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

_EXACT_SECONDS = 0.3
_LEAST_PAIRS = 16
_LEAST_UPDATES, _MOST_UPDATES, _SWEEP_OVERHEAD = 4e6, 5e8, 5e4


class Conditional(NamedTuple):
    """Totals over the images, given the data. A score is Φ, or a slope in an emission parameter.

    Attributes:
        noise: The covariance of the error in `scores`.
        counts: Of the seen sites in each class.
        missing, deviations: The covariance of the scores, and perturbations as in `Moments`.
        log_c: The log of the sum over the labels of exp(θ·Φ) times the data's density.
    """

    method: str
    scores: Floats
    noise: Floats
    counts: Floats
    missing: Floats
    deviations: Floats
    log_c: float | None = None


def evidence_of(emission: Emission, psi: Floats, states: int) -> Evidence:
    """Its statistics are the emission's scores and then, if it has any, the classes' counts."""
    natural, slopes = emission.natural(psi, states), emission.slopes(psi, states)
    counts = np.eye(states)[:, :, None] * np.eye(natural.shape[1])[0]
    return Evidence(natural, np.concatenate([slopes, counts]) if len(psi) else slopes)


class ConditionalMoments:
    """The labels behind (images, sites, channels) values, of which `labels` are a first guess."""

    def __init__(
        self,
        model: Model,
        emission: Emission,
        values: Floats,
        labels: Integers,
        engine: str,
        run: Run,
    ) -> None:
        self.model, self.emission, self.run, self.images = model, emission, run, len(values)
        self._features, self._labels = emission.features(values, model.states), labels
        self._log_base = emission.log_base(values[self._features[0] > 0])
        self._repeats = math.ceil(_LEAST_PAIRS / self.images)
        self._chains = PairedChains(model, run, self.images * self._repeats / 2)
        rows, each = (
            np.arange(self.images * self._repeats) % self.images,
            self._chains.pairs_per_task,
        )
        self._tasks = [
            partial(self._images, own) for own in np.split(rows, range(each, len(rows), each))
        ]
        self._posterior = self._exact_posterior(engine)

    def ever_better(self, theta: Floats, psi: Floats) -> Iterator[Conditional]:
        """Each estimate rests on twice the work of the last, for as long as that is affordable."""
        evidence, size = evidence_of(self.emission, psi, self.model.states), len(theta) + len(psi)
        if self._posterior:
            yield self._eliminated(self._posterior, theta, evidence, size)
            return
        rounds: list[tuple[int, Pairs]] = []
        sites = 2 * self.images * self._repeats * self.model.graph.size
        least = int(np.clip(_LEAST_UPDATES / sites / self._chains.burn_in, 2, 16))
        for spans in (least << max(power, 0) for power in itertools.count(-1)):
            burn_in = self._chains.burn_in
            found = Pairs.joined(self._chains.measure(theta, evidence, self._tasks, spans))
            rounds = [*(rounds if burn_in == self._chains.burn_in else []), (spans, found)]
            yield self._pooled(rounds, size)
            if spans * self._chains.burn_in * (sites + _SWEEP_OVERHEAD) > _MOST_UPDATES:
                return

    def draws(self, theta: Floats, psi: Floats) -> Integers:
        """Some (draws, images, sites) labels given the data."""
        evidence = evidence_of(self.emission, psi, self.model.states)
        found = Pairs.joined(self._chains.measure(theta, evidence, self._tasks, 1))
        return found.labels.reshape(self._repeats, self.images, -1)

    def _images(self, rows: Integers, _: np.random.Generator) -> tuple[Floats, Integers, Floats]:
        return self._features[:, rows], self._labels[rows], np.ones(len(rows))

    def _pooled(self, rounds: list[tuple[int, Pairs]], size: int) -> Conditional:
        weights = np.array([spans for spans, _ in rounds], float)
        weights /= weights.sum() * self._repeats
        means = np.array([pairs.means for _, pairs in rounds]) * weights[:, None, None, None]
        totals = means.mean(axis=2).sum(axis=(0, 1))
        halves = (means[:, :, 0, :size] - means[:, :, 1, :size]).reshape(-1, size) / 2
        groups = np.array([pairs.missing[:, :size, :size] for _, pairs in rounds])
        groups *= weights[:, None, None, None]
        deviations = (groups - groups.mean(axis=1, keepdims=True)).reshape(-1, size, size)
        counts = totals[size:] if len(totals) > size else np.zeros(self.model.states)
        missing = groups.sum(axis=(0, 1))
        return Conditional(
            self._chains.name, totals[:size], halves.T @ halves, counts, missing, deviations
        )

    def _exact_posterior(self, engine: str) -> Model | None:
        """The model of all the images whose extra terms are their features, unless it is dear.

        The planner is not asked, since its chains could not give each image its own data.
        """
        model, is_required = self.model, is_exact(engine)
        allowed = self.run.budget.seconds if is_required else _EXACT_SECONDS
        if (is_required or engine == "auto") and allowed > 1e-5 * self._labels.size:
            model = model.repeated(self.images)
            own = itertools.product(self._features, range(1, model.states))
            terms = [Count(label, weights.ravel()) for weights, label in own]
            posterior = Model(model.graph, model.states, [*model.terms, *terms])
            with suppress(Declined, TooLargeError):
                steep = np.full(len(posterior.names), 1e3)  # Data can make the potentials steep.
                if offer_narrow_elimination(posterior, steep, 0, allowed).seconds <= allowed:
                    return posterior
        if is_required:
            raise OutOfReachError(
                'The unseen labels cannot be summed out exactly here. Use engine="auto".'
            )
        return None

    def _eliminated(
        self, posterior: Model, theta: Floats, evidence: Evidence, size: int
    ) -> Conditional:
        natural, totals = evidence.natural, self._features.sum(axis=(1, 2))
        parameters = np.append(theta, (natural[1:] - natural[0]).T)
        offer = offer_narrow_elimination(posterior, parameters, 0, _EXACT_SECONDS)
        moments = offer.compute(self.run, math.inf)
        recorded = len(parameters) if evidence.recorded else len(theta)
        means = evidence.statistics(moments.mean[:recorded], totals)
        pick = evidence.statistics(np.eye(len(parameters))[:recorded], 0 * totals[:, None])[:size]
        return Conditional(
            "elimination given the data",
            means[:size],
            np.zeros((size, size)),
            means[size:] if len(means) > size else np.zeros(self.model.states),
            pick @ moments.covariance @ pick.T,
            np.empty((0, size, size)),
            (moments.log_c or 0) + float(natural[0] @ totals) + self._log_base,
        )
