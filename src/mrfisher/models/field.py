"""A field: one concrete distribution, as log-potentials in flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted, whole_numbers
from mrfisher.models.factors import Factors
from mrfisher.models.features import Features
from mrfisher.runtime.arrays import Booleans, Floats, Integers
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.resources import require_memory


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """log p(z) = Σ_i unary[i, z_i] + Σ_e couplings[e] · [pair e agrees] + factors − log Z.

    Whatever can be written with `unary` and `couplings` is, because cluster moves and graph cuts
    need that form.

    Attributes:
        states: The most that any site has. `unary` is −∞ past a site's own number.
        state_names: For each site, a name for each of its states; None if all have `states`.
    """

    graph: Sites
    states: int
    unary: Floats
    pairs: Integers
    couplings: Floats
    factors: Factors
    state_names: Sequence[Sequence[Any]] | None = None

    @cached_property
    def sizes(self) -> Integers:
        """Each site's number of states."""
        if self.state_names is None:
            return np.full(self.graph.size, self.states)
        return np.array(list(map(len, self.state_names)))

    @property
    def variables(self) -> Sequence[Any]:
        return self.graph.variables

    @property
    def is_symmetric(self) -> bool:
        """Whether it is plain that renaming the labels leaves the distribution as it is."""
        return not self.factors.size and bool((self.unary == self.unary[:, :1]).all())

    @property
    def cliques(self) -> Factors:
        """The couplings and the factors together."""
        agreement = np.eye(self.states if len(self.pairs) else 1)
        coupled = Factors.alike(self.pairs, agreement, self.couplings)
        return Factors.joined([coupled, self.factors])

    def given(self, evidence: Mapping[Any, Any]) -> Field:
        """The field conditioned on {variable: state}. A state is its name, or else its number."""
        sites = list(map(self.graph.site_of, evidence))
        labels = list(map(self.label_of, evidence, evidence.values(), strict=True))
        return self.clamped(np.array(sites, int), np.array(labels, int))

    def clamped(self, sites: Integers, labels: Integers) -> Field:
        """Like `given`, for arrays of site numbers and labels."""
        unary = self.unary.copy()
        np.add.at(unary, sites, np.where(np.arange(self.states) == labels[:, None], 0, -np.inf))
        if (stuck := sites[np.isneginf(unary[sites]).all(axis=1)]).size:
            raise ImpossibleError(
                f"The evidence is impossible: {self.variables[stuck[0]]!r} cannot be in that state."
            )
        return replace(self, unary=unary)

    def times(self, other: Field) -> Field:
        """The product of two fields on the same sites, with this one's names for the states."""
        return replace(
            self,
            unary=self.unary + other.unary,
            pairs=np.concatenate([self.pairs, other.pairs]),
            couplings=np.concatenate([self.couplings, other.couplings]),
            factors=Factors.joined([self.factors, other.factors]),
        )

    def repeated(self, copies: int) -> Field:
        """Independent copies as one field, with their sites numbered one after another."""
        firsts = self.graph.size * np.arange(copies, dtype=np.int32)
        shifted = [self.factors._replace(site=self.factors.site + first) for first in firsts]
        return Field(
            Graph([], copies * self.graph.size),
            self.states,
            np.tile(self.unary, (copies, 1)),
            (self.pairs + firsts[:, None, None]).reshape(-1, 2),
            np.tile(self.couplings, copies),
            Factors.joined(shifted if self.factors.size else []),
            self.state_names and list(self.state_names) * copies,
        )

    def identity(self) -> tuple[Any, ...]:
        """All that defines it, so that a checkpoint can tell it from another."""
        return self.describe(), self.unary, self.pairs, self.couplings, self.factors

    def score(self, labels: ArrayLike) -> float:
        """The log of the product of the factors, at labels in the graph's shape."""
        if np.shape(labels) != self.graph.shape:
            raise ValueError(f"Labels need shape {self.graph.shape}, not {np.shape(labels)}.")
        own = whole_numbers(self.graph.on_sites(np.asarray(labels)), "Labels")
        if own.min() < 0 or (own >= self.sizes).any():
            raise ValueError("A label is not among its variable's states.")
        first, second = own.astype(np.int16).take(self.pairs).T
        single = self.unary.take(own + self.states * np.arange(len(own))).sum()
        return float(single + self.couplings @ (first == second) + self.factors.total(own))

    def describe(self) -> str:
        if self.state_names is None:
            return f"{self.states} states on {self.graph.describe()}"
        cliques = counted(len(self.pairs) + self.factors.size, "joint factor")
        return f"a field of {counted(self.graph.size, 'variable')} and {cliques}"

    def states_of(self, site: int) -> Sequence[Any]:
        return range(self.states) if self.state_names is None else self.state_names[site]

    def label_of(self, variable: Any, state: Any) -> int:
        names = self.states_of(self.graph.site_of(variable))
        if state in names:
            return names.index(state)
        if state in range(len(names)) and all(isinstance(name, str) for name in names):
            return int(state)
        wanted = (
            f"a label in 0..{len(names) - 1}" if isinstance(names, range) else f"one of {names}"
        )
        raise ValueError(f"Evidence at {variable!r} needs {wanted}, not {state!r}.")

    def __repr__(self) -> str:
        return f"<Field: {self.describe()}>"


def independent_field(
    graph: Sites, unary: Floats, state_names: Sequence[Sequence[Any]] | None = None
) -> Field:
    """The field with these (sites, K) log-potentials and no others."""
    no_pairs = np.empty((0, 2), np.int32)
    return Field(
        graph, unary.shape[1], unary, no_pairs, np.empty(0), Factors.joined([]), state_names
    )


def weigh_features(
    graph: Sites, states: int, features: Sequence[Features], parameters: Sequence[Floats]
) -> Field:
    """The field whose log-density is the features weighed by their parameters."""
    size = 16 * graph.size * states + 32 * sum(len(part.scopes) for part in features)
    require_memory(size, f"A field on {graph.describe()}")
    unary = np.zeros((graph.size, states))
    pairs: list[Integers] = [np.empty((0, 2), np.int32)]
    couplings, factors = [np.empty(0)], []
    for part, theta in zip(features, parameters, strict=True):
        table, weights = np.tensordot(theta, part.table, 1), part.scope_weights
        coupling, site_tables = 0.0, [table] if part.arity == 1 else None
        if not table.any():
            continue
        if part.arity == 2 and (split := split_couplings(table[None]))[0].all():
            coupling, site_tables = split[1][0], list(split[2][0])
        if site_tables is None:
            factors.append(Factors.alike(part.scopes, table, weights))
            continue
        if coupling:
            pairs.append(part.scopes)
            couplings.append(coupling * weights)
        for sites, site_table in zip(part.scopes.T, site_tables, strict=True):
            for state in np.flatnonzero(site_table):
                np.add.at(unary[:, state], sites, site_table[state] * weights)
    return Field(
        graph,
        states,
        unary,
        np.concatenate(pairs),
        np.concatenate(couplings),
        Factors.joined(factors),
    )


def split_couplings(tables: Floats) -> tuple[Booleans, Floats, Floats]:
    """Write (n, K, K) tables as J·[a = b] + u[a] + v[b]: which have that form, J, and (n, 2, K).

    Every table on two states has it, unless it holds a zero.
    """
    is_finite = np.asarray(np.isfinite(tables).all(axis=(1, 2)))
    tables = np.where(is_finite[:, None, None], tables, 0)
    coupling = (tables[:, 0, 0] - tables[:, 0, 1]) / 2 + (tables[:, 1, 1] - tables[:, 1, 0]) / 2
    rest = tables - coupling[:, None, None] * np.eye(tables.shape[1])
    first, second = rest[:, :, 0], rest[:, 0] - rest[:, :1, 0]
    misfit = abs(rest - first[:, :, None] - second[:, None]).max(axis=(1, 2))
    largest = abs(tables).max(axis=(1, 2))
    # Splitting a huge entry would round away the ordinary terms that it is added to.
    is_safe = (largest < 1e4) | ~rest.any(axis=(1, 2))
    fits = is_finite & is_safe & (misfit <= 1e-14 * largest)
    return fits, coupling, np.stack([first, second], axis=1)


def checked_field(field: Field) -> Field:
    if not isinstance(field, Field):
        raise ValueError("This takes a Field, such as model.at(theta) or read_uai(path).")
    return field
