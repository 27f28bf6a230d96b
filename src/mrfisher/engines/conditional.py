"""What given data say of the statistics of the unseen labels: exactly if cheap, else by chains."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mrfisher.exact.choice import is_exact
from mrfisher.exact.narrow import offer_narrow_elimination
from mrfisher.exact.offer import Declined
from mrfisher.inference.junction import JunctionTree
from mrfisher.inference.reduction import Reduced
from mrfisher.mcmc.paired import Evidence, PairedChains, Pairs
from mrfisher.models.emission import Emission, Linear, is_seen
from mrfisher.models.model import Model
from mrfisher.models.terms import Count
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

_EXACT_SECONDS = 0.3
_LEAST_PAIRS = 16
_LEAST_OBSERVED = 0.2
_LEAST_UPDATES, _MOST_UPDATES, _SWEEP_OVERHEAD = 4e6, 5e8, 5e4


class Conditional(NamedTuple):
    """Totals over the images, given the data. A score is Φ, or a slope in an emission parameter.

    Attributes:
        noise: The covariance of the error in `scores`.
        emitted: The information on the emission that the labels would give.
        missing, deviations: The covariance of the scores, and perturbations as in `Moments`.
        log_c: The log of the sum over the labels of exp(θ·Φ) times the data's density.
    """

    method: str
    scores: Floats
    noise: Floats
    emitted: Floats
    missing: Floats
    deviations: Floats
    log_c: float | None = None


def evidence_of(linear: Linear) -> Evidence:
    """Its statistics are the emission's scores and then, if it has any, the classes' counts."""
    natural, slopes = linear[:2]
    counts = np.eye(len(natural))[:, :, None] * np.eye(slopes.shape[2])[0]
    return Evidence(natural, np.concatenate([slopes, counts]) if len(slopes) else slopes)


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
        self._values, self._labels, self._engine = values, labels, engine
        self._features: Any = None
        self._repeats = math.ceil(_LEAST_PAIRS / self.images)
        self._chains = PairedChains(model, run, self.images * self._repeats / 2)
        rows, each = (
            np.arange(self.images * self._repeats) % self.images,
            self._chains.pairs_per_task,
        )
        self._tasks = [
            partial(self._images, own) for own in np.split(rows, range(each, len(rows), each))
        ]
        self._posterior: Model | None = None

    def _evidence(self, psi: Floats) -> Evidence:
        """It also makes the features, unless they are the same at every ψ."""
        linear, is_first = self.emission.linear(psi, self.model.states), self._features is None
        if is_first or not self.emission.is_exponential:
            self._features = linear.features(self._values)
            if is_first or self._posterior:
                self._posterior = self._exact_posterior(self._engine)
                self._log_base = linear.log_base(self._values[is_seen(self._values)])
        return evidence_of(linear)

    def _emitted(self, psi: Floats, counts: Floats, shares: Callable[[], Floats]) -> Floats:
        """At the maximum, an exponential family's observed information is the expected one."""
        if self.emission.is_exponential:
            return self.emission.information(psi, np.maximum(counts, 0.01))
        seen = is_seen(self._values)
        observed = self.emission.observed_information(psi, self._values[seen], shares()[:, seen])
        expected = self.emission.information(psi, np.maximum(counts, 0.01))
        # Far from the maximum the observed one is no guide.
        is_near = (
            np.linalg.eigvals(np.linalg.solve(expected, observed)).real.min() > _LEAST_OBSERVED
        )
        return observed if is_near else expected

    def ever_better(self, theta: Floats, psi: Floats) -> Iterator[Conditional]:
        """Each estimate rests on twice the work of the last, for as long as that is affordable."""
        evidence, size = self._evidence(psi), len(theta) + len(psi)
        if self._posterior:
            yield self._eliminated(self._posterior, theta, psi, evidence)
            return
        rounds: list[tuple[int, Pairs]] = []
        sites = 2 * self.images * self._repeats * self.model.graph.size
        least = int(np.clip(_LEAST_UPDATES / sites / self._chains.burn_in, 2, 16))
        for spans in (least << max(power, 0) for power in itertools.count(-1)):
            burn_in = self._chains.burn_in
            found = Pairs.joined(self._chains.measure(theta, evidence, self._tasks, spans))
            rounds = [*(rounds if burn_in == self._chains.burn_in else []), (spans, found)]
            yield self._pooled(rounds, psi, size)
            if spans * self._chains.burn_in * (sites + _SWEEP_OVERHEAD) > _MOST_UPDATES:
                return

    def draws(self, theta: Floats, psi: Floats) -> Integers:
        """Some (draws, images, sites) labels given the data."""
        evidence = self._evidence(psi)
        found = Pairs.joined(self._chains.measure(theta, evidence, self._tasks, 1))
        return found.labels.reshape(self._repeats, self.images, -1)

    def _images(self, rows: Integers, _: np.random.Generator) -> tuple[Floats, Integers, Floats]:
        return self._features[:, rows], self._labels[rows], np.ones(len(rows))

    def _pooled(self, rounds: list[tuple[int, Pairs]], psi: Floats, size: int) -> Conditional:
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

        def shares() -> Floats:
            labels = np.reshape([pairs.labels for _, pairs in rounds], (-1, *self._labels.shape))
            return np.array([(labels == k).mean(axis=0) for k in range(self.model.states)])

        emitted = self._emitted(psi, counts, shares)
        return Conditional(
            self._chains.name, totals[:size], halves.T @ halves, emitted, missing, deviations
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
        self, posterior: Model, theta: Floats, psi: Floats, evidence: Evidence
    ) -> Conditional:
        size, states = len(theta) + len(psi), self.model.states
        natural, totals = evidence.natural, self._features.sum(axis=(1, 2))
        parameters = np.append(theta, (natural[1:] - natural[0]).T)
        offer = offer_narrow_elimination(posterior, parameters, 0, _EXACT_SECONDS)
        moments = offer.compute(self.run, math.inf)
        recorded = len(theta) + evidence.recorded * (states - 1)
        means = evidence.statistics(moments.mean[:recorded], totals)
        pick = evidence.statistics(np.eye(len(parameters))[:recorded], 0 * totals[:, None])[:size]

        def shares() -> Floats:
            tree = JunctionTree(Reduced(posterior.at(parameters)), self.run)
            return tree.marginals().value.T.reshape(states, *self._labels.shape)

        return Conditional(
            "elimination given the data",
            means[:size],
            np.zeros((size, size)),
            self._emitted(psi, means[size:] if len(means) > size else np.zeros(states), shares),
            pick @ moments.covariance @ pick.T,
            np.empty((0, size, size)),
            (moments.log_c or 0) + float(natural[0] @ totals) + self._log_base,
        )
