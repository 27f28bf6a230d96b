"""A field: one concrete distribution, as log-potentials in flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mrfisher.graphs import Sites
from mrfisher.models.features import Features
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.memory import require_memory


class Factors(NamedTuple):
    """Factors of one arity. Factor f adds weights[f] · table[z[scopes[f]]] to the log-density."""

    scopes: Integers
    table: Floats
    weights: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """log p(z) = Σ_i unary[i, z_i] + Σ_e couplings[e] · [pair e agrees] + factors − log C.

    Whatever can be written with `unary` and `couplings` is, because cluster moves need that form.
    """

    graph: Sites
    states: int
    unary: Floats
    pairs: Integers
    couplings: Floats
    factors: tuple[Factors, ...]

    @property
    def is_symmetric(self) -> bool:
        """Whether it is plain that renaming the labels leaves the distribution as it is."""
        return not self.factors and bool((self.unary == self.unary[:, :1]).all())

    def given(self, evidence: Mapping[Any, int]) -> "Field":
        """The field conditioned on {node: label}. A lattice's nodes are coordinates."""
        unary = self.unary.copy()
        for place, label in evidence.items():
            site = self.graph.locate(place, 0)
            if np.ndim(site) or site < 0:
                raise ValueError(f"Evidence at {place!r} is not at a site of the field.")
            if label not in range(self.states):
                raise ValueError(f"Evidence at {place!r} needs a label in 0..{self.states - 1}.")
            unary[site, np.arange(self.states) != label] = -np.inf
        if np.isneginf(unary).all(axis=1).any():
            raise ValueError("The evidence is impossible: it contradicts earlier evidence.")
        return replace(self, unary=unary)

    def __repr__(self) -> str:
        return f"<Field: {self.states} states on {self.graph.describe()}>"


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
        coupling, site_tables = _as_coupling(table)
        if site_tables is None:
            factors.append(Factors(part.scopes, table, weights))
            continue
        if coupling:
            pairs.append(part.scopes)
            couplings.append(coupling * weights)
        for sites, site_table in zip(part.scopes.T, site_tables, strict=True):
            if site_table.any():
                np.add.at(unary, sites, np.outer(weights, site_table))
    return Field(
        graph, states, unary, np.concatenate(pairs), np.concatenate(couplings), tuple(factors)
    )


def _as_coupling(table: Floats) -> tuple[float, list[Floats] | None]:
    """Write a table as J·[a = b] + u[a] + v[b], giving J and [u, v]; None if it has no such form.

    Every pair table on two states has it.
    """
    if table.ndim == 1 or not table.any():
        return 0.0, [table.ravel()[: len(table)]] * table.ndim
    if table.ndim > 2:
        return 0.0, None
    coupling = (table[0, 0] - table[0, 1]) / 2 + (table[1, 1] - table[1, 0]) / 2
    rest = table - coupling * np.eye(len(table))
    first, second = rest[:, 0], rest[0] - rest[0, 0]
    if abs(rest - first[:, None] - second).max() > 1e-14 * abs(table).max():
        return 0.0, None
    return float(coupling), [first, second]
