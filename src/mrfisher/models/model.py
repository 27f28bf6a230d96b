"""A model: a graph, a number of states and terms, with no parameter values."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import distinct_pairs, whole_numbers
from mrfisher.models.family import Family
from mrfisher.models.features import Features
from mrfisher.models.field import Field, independent_field, weigh_features
from mrfisher.models.terms import Agreement, Count, Laid, Term
from mrfisher.runtime.arrays import Array, Floats, Integers, starts

MAX_STATES = 256


class Model(Family):
    """The family p(z) = exp(θ·Φ(z)) / C(θ) over labels 0..states−1, with Φ given by the terms.

    Args:
        graph: A Lattice or a Graph, or anything that Graph accepts.
        states: The number of labels, from 2 to 256; or a number for each site, in the graph's
            shape. The terms' tables then have the size of the largest.
        terms: Agreement, Count and Table terms. The parameters follow their order.
        base: A field on the same graph whose zeros rule labellings out, and which names the states.
            Its tables hold only 0 and 1. `log_linear` uses this.

    Examples:
        >>> model = mrf.Model([(0, 1), (1, 2)], [2, 3, 3], [mrf.Agreement(), mrf.Count(2)])
        >>> model.statistics([0, 2, 2])
        array([1., 2.])
    """

    def __init__(
        self, graph: Any, states: Any, terms: Iterable[Term], *, base: Field | None = None
    ) -> None:
        self.graph = graph if isinstance(graph, Sites) else Graph(graph)
        self.states = checked_states(int(np.max(states)) if np.ndim(states) else states)
        if base is not None:
            _check_base(base, self.graph, states)
        self.base = base or (base_with_states(self.graph, states) if np.ndim(states) else None)
        self.terms = (terms,) if isinstance(terms, Term) else tuple(terms)
        if not self.terms or not all(isinstance(term, Term) for term in self.terms):
            raise ValueError("A model needs a list of terms, such as [Agreement(), Count(1)].")
        for term in self.terms:
            term.check(self.graph, self.states)
        self.names = made_distinct([name for term in self.terms for name in term.names])

    @property
    def label_model(self) -> Model:
        return self

    @property
    def scope_count(self) -> int:
        """The sites, edges and cliques that the terms sum over, in all."""
        return sum(len(part.scopes) for part in self.features)

    @cached_property
    def features(self) -> tuple[Features, ...]:
        """Each term as arrays over the graph's sites."""
        return tuple(term.features(self.graph, self.states) for term in self.terms)

    @cached_property
    def interactions(self) -> Integers:
        """The (E, 2) pairs of sites that share a scope, each pair once."""
        seats = [
            (part, two) for part in self.features for two in combinations(range(part.arity), 2)
        ]
        if len(seats) == 1 and seats[0][0].kind == "agreement" and not self.has_joint_zeros:
            return seats[0][0].scopes
        ruled_out = self.base.factors.interactions() if self.base else np.empty((0, 2), np.int32)
        pairs = np.concatenate([ruled_out, *(part.scopes[:, two] for part, two in seats)])
        return pairs[distinct_pairs(pairs, self.graph.size)]

    @cached_property
    def largest_changes(self) -> Floats:
        """For each statistic, a limit on how much one site can change it."""
        return self._changes(np.max)

    @cached_property
    def typical_changes(self) -> Floats:
        """The same at the site where a random edge ends, so that a few hubs count for less."""
        return self._changes(lambda loads: loads @ loads / (loads.sum() or 1))

    @cached_property
    def ranges(self) -> Floats:
        """For each statistic, a limit on the distance between its extreme values."""
        return self._changes(np.sum) / [part.arity for part in self.features for _ in part.table]

    def _changes(self, summary: Callable[[Any], Any]) -> Floats:
        limits = []
        for part in self.features:
            weights = None if part.weights is None else np.repeat(abs(part.weights), part.arity)
            ranges = np.ptp(part.table.reshape(len(part.table), -1), axis=1)
            limits.append(ranges * summary(np.bincount(part.scopes.ravel(), weights, 1)))
        return np.concatenate(limits)

    @property
    def has_joint_zeros(self) -> bool:
        """Whether some combinations of labels are ruled out, so that chains could be walled in."""
        return self.base is not None and bool(np.isneginf(self.base.factors.tables).any())

    @property
    def has_covariates(self) -> bool:
        """Whether a term has a value for each site, given by position."""
        return any(isinstance(term, Count) and term.weights is not None for term in self.terms)

    def extended(self, term: Term) -> Model:
        """This model with one more term, sharing the arrays that it has already built."""
        model = Model(self.graph, self.states, [*self.terms, term]).weighted(self.base)
        model.features = (*self.features, term.features(self.graph, self.states))
        return model

    def weighted(self, base: Field | None) -> Model:
        """These terms over any base field. Samplers allow that, but not every estimator does."""
        model = Model(self.graph, self.states, self.terms)
        model.base = base
        return model

    def repeated(self, copies: int) -> Model:
        """Independent copies of the field as one, with their sites numbered one after another."""
        if copies == 1:
            return self
        parts = (part.repeated(copies, self.graph.size) for part in self.features)
        terms = map(Laid, parts, (term.names for term in self.terms), strict=True)
        base = self.base and self.base.repeated(copies)
        return Model(Graph([], copies * self.graph.size), self.states, terms).weighted(base)

    def resized(self, size: int | Sequence[int]) -> Model:
        old = self.graph
        is_uniform = all(isinstance(t, Agreement | Count) and t.weights is None for t in self.terms)
        if not (isinstance(old, Lattice) and old.mask is None and is_uniform and not self.base):
            raise ValueError(
                "Only a whole lattice with no covariates, weights or Tables can change its size. "
                "Vary the number of observations, or build a model for each design."
            )
        return Model(old.resized(size), self.states, self.terms)

    def split(self, theta: Array) -> list[Array]:
        """The parameters of each term."""
        return np.split(theta, starts([len(term.names) for term in self.terms])[1:-1])

    def statistics(self, labels: ArrayLike) -> Floats:
        """Φ(z): shape (M,) for labels in the graph's shape, or (..., M) for a stack of them."""
        values, shape = np.asarray(labels), self.graph.shape
        if values.shape[-len(shape) :] != shape:
            raise ValueError(f"Labels need shape {shape}, or a stack of it, not {values.shape}.")
        on_sites = self.graph.on_sites(values)
        if on_sites.size and not 0 <= on_sites.min() <= on_sites.max() < self.states:
            raise ValueError(f"Labels must lie in 0..{self.states - 1}, with none missing.")
        rows = whole_numbers(on_sites, "Labels") if on_sites.dtype.kind not in "iu" else on_sites
        flat = rows.reshape(-1, self.graph.size).astype(np.uint8)
        statistics = np.hstack([part.evaluate(flat) for part in self.features])
        return statistics.reshape(*on_sites.shape[:-1], len(self.names))

    def at(self, theta: ArrayLike) -> Field:
        """The one distribution that these parameter values give."""
        parameters = self.split(self.checked_theta(theta))
        field = weigh_features(self.graph, self.states, self.features, parameters)
        return field if self.base is None else self.base.times(field)

    def identity(self) -> tuple[Any, ...]:
        identity = self.describe(), self.names, self.features
        return identity if self.base is None else (*identity, self.base)

    def describe(self) -> str:
        fewest = self.states if self.base is None else self.base.sizes.min()
        states = self.states if fewest == self.states else f"{fewest} to {self.states}"
        return f"{states} states on {self.graph.describe()}"


def per_model[Fact](function: Callable[[Model], Fact]) -> Callable[[Model], Fact]:
    """Remember a fact that does not depend on θ, for as long as its model lives."""
    facts: WeakKeyDictionary[Model, Fact] = WeakKeyDictionary()

    @wraps(function)
    def remembered(model: Model) -> Fact:
        if model not in facts:
            facts[model] = function(model)
        return facts[model]

    return remembered


def checked_states(states: Any) -> int:
    if not isinstance(states, int | np.integer) or not 2 <= states <= MAX_STATES:
        raise ValueError(
            f"states must be a whole number, at least 2 and at most {MAX_STATES}, not {states}."
        )
    return int(states)


def _check_base(base: Field, graph: Sites, states: Any) -> None:
    if not isinstance(base, Field) or list(base.variables) != list(graph.variables):
        raise ValueError("base must be a Field with the sites of the model's graph, in order.")
    if np.ndim(states) or base.states != states:
        raise ValueError(f"The base gives each site's states, so states must be {base.states}.")
    logs = base.unary, base.couplings, base.factors.tables
    if any(own[own > -np.inf].any() for own in logs):
        raise ValueError(
            "A base only rules labellings out, so its tables must hold only 0 and 1. Give its "
            "other values as a Table term."
        )


def base_with_states(graph: Sites, states: Any) -> Field | None:
    """The uniform field with a number of states for each site; None if they are all the same."""
    sizes = whole_numbers(states, "Numbers of states")
    if sizes.shape != graph.shape or (sizes := graph.on_sites(sizes)).min() < 1:
        raise ValueError(f"states needs one number, or a positive one in the shape {graph.shape}.")
    most = checked_states(int(np.max(states)))
    if sizes.min() == most:
        return None
    unary = np.where(np.arange(most) < sizes[:, None], 0, -np.inf)
    return independent_field(graph, unary, list(map(range, sizes.tolist())))


def made_distinct(names: list[str]) -> tuple[str, ...]:
    if len(set(names)) == len(names):
        return tuple(names)
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return tuple(distinct)
