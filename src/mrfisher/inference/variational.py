"""Fast approximations whose error is unknown: belief propagation and mean field."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import entr, softmax

from mrfisher.inference.propagation import LOG_OF_ZERO, FactorGraph, Group
from mrfisher.inference.solver import Deterministic, Found
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats

_MOST_ROUNDS, _ITERATIONS_PER_ROUND = 100, 10
_SETTLED = 2e-5
_WORDS_AT_ONCE = 128
_MEAN_FIELD_LOG_OF_ZERO = -30


class Variational(Deterministic):
    """Iterate beliefs to a fixed point. log Z is their entropy plus their mean log-potential."""

    kind = "approximation"

    @abstractmethod
    def _iterate(self, graph: FactorGraph, round_: int) -> float:
        """Run one round of iterations, and return the size of the last change."""

    @abstractmethod
    def _factor_terms(self, graph: FactorGraph, chances: Floats) -> tuple[float, float]:
        """What the factors add to the mean log-potential, and to the sites' entropy."""

    def log_z(self, error: float | None = None) -> Found:
        return self._found(sum(self._terms))

    def entropy(self) -> Found:
        return self._found(self._terms[1])

    def _probabilities(self) -> Floats:
        return self._reduced.probabilities(np.exp(self._graph.normalized(self._graph.beliefs)))

    @cached_property
    def _graph(self) -> FactorGraph:
        graph = FactorGraph(self._reduced)
        for round_ in range(_MOST_ROUNDS):
            progress.report(self.name.capitalize())
            if self._iterate(graph, round_) < _SETTLED:
                return graph
            if self._run.budget.left <= 0:
                break
        self.notes = ("The iterations did not converge.",)
        return graph

    @cached_property
    def _terms(self) -> tuple[float, float]:
        graph = self._graph
        chances = np.exp(graph.normalized(graph.beliefs))
        energy, entropy = self._factor_terms(graph, chances)
        return graph.constant + float(chances @ graph.unary) + energy, entr(chances).sum() + entropy


class BeliefPropagation(Variational):
    """Loopy sum-product, with log Z from the Bethe free energy (Yedidia et al., 2005)."""

    name = "belief propagation"

    def _iterate(self, graph: FactorGraph, round_: int) -> float:
        return graph.propagate(_ITERATIONS_PER_ROUND, 0.1 if round_ < 5 else 0.5, maxima=False)

    def _factor_terms(self, graph: FactorGraph, chances: Floats) -> tuple[float, float]:
        """In Bethe's entropy, each factor subtracts the mutual information of its sites."""
        energy = entropy = 0.0
        for group in graph.groups:
            if group.is_potts:
                added = _potts_terms(group, graph.beliefs, chances)
                energy, entropy = energy + added[0], entropy + added[1]
                continue
            places, tables = group.belief_of_slots, group.by_factor(group.tables)
            cavities = graph.beliefs[places] - group.by_factor(group.messages)
            joint = softmax(tables + sum(cavities[:, slots] for slots in group.slot_of.T), axis=1)
            energy += (joint * tables).sum()
            entropy += entr(joint).sum() - entr(chances[places]).sum()
        return energy, entropy


class MeanField(Variational):
    """Naive mean field (Wainwright and Jordan, 2008).

    Its log Z is a lower bound, provided that no table has a zero.
    """

    name = "mean field"

    def _iterate(self, graph: FactorGraph, round_: int) -> float:
        if not round_:  # Uniform beliefs can be a saddle.
            graph.beliefs += np.random.default_rng(0).normal(0, 0.01, len(graph.beliefs))
        chances, change = np.exp(graph.normalized(graph.beliefs)), 0.0
        for _ in range(_ITERATIONS_PER_ROUND):
            logs = graph.unary + self._pulls(graph, chances)[0]
            gaps = np.exp(graph.normalized(logs)) - chances
            chances, change = chances + 0.4 * gaps, float(abs(gaps).max(initial=0))
        graph.beliefs[:] = np.log(chances + 1e-300)
        return change

    def _factor_terms(self, graph: FactorGraph, chances: Floats) -> tuple[float, float]:
        return self._pulls(graph, chances)[1], 0.0

    def _pulls(self, graph: FactorGraph, chances: Floats) -> tuple[Floats, float]:
        """The mean field on each state of each site, and the mean log-potential of all factors."""
        pulls, energy = np.zeros(len(chances)), 0.0
        for group in graph.groups:
            places, tables = group.belief_of_slots, group.by_factor(group.tables)
            marginals = np.maximum(chances[places], 1e-30)
            if group.is_potts:
                by_slot = tables * np.roll(marginals, group.first_slot[1], axis=1)
            else:
                tables = np.where(tables != LOG_OF_ZERO, tables, _MEAN_FIELD_LOG_OF_ZERO)
                terms = tables * np.prod([marginals[:, slots] for slots in group.slot_of.T], axis=0)
                by_slot = terms @ np.eye(places.shape[1])[group.slot_of].sum(axis=1) / marginals
            pulls += np.bincount(places.ravel(), by_slot.ravel(), len(chances))
            energy += np.vdot(by_slot, marginals) / (len(group.first_slot) - 1)
        return pulls, energy


def _potts_terms(group: Group, beliefs: Floats, chances: Floats) -> tuple[float, float]:
    """Bethe's terms for Potts couplings, whose joint beliefs are a product but for the diagonal."""
    states, energy, entropy = int(group.first_slot[1]), 0.0, 0.0
    by_site = sliding_window_view(np.stack([beliefs, chances, entr(chances)]), states, axis=1)
    for first in range(0, len(group.places), _WORDS_AT_ONCE):
        words = slice(first, first + _WORDS_AT_ONCE)
        count = group.factors - first * group.places.shape[2]
        places, sent, coupling = (
            group.by_factor(values[words])[:count]
            for values in (group.places, group.messages, group.tables)
        )
        cavities = by_site[0][places] - sent.reshape(-1, 2, states)
        cavities -= cavities.max(axis=2, keepdims=True)
        weights, coupling = np.exp(cavities), coupling[:, 0].astype(float)
        alike = np.einsum("fk,fk->f", weights[:, 0], weights[:, 1])
        unlike = np.einsum("fk,fk->f", weights[:, 0] @ (1 - np.eye(states)), weights[:, 1])
        total = unlike + alike * np.exp(coupling)
        mean = coupling @ (1 - unlike / total)
        energy += mean
        entropy += np.log(total).sum() - mean - np.vdot(by_site[1][places], cavities)
        entropy -= by_site[2][places].sum()
    return energy, entropy
