"""A term laid on a graph: plain arrays that every engine can read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Features:
    """The statistics Φ_p(z) = Σ_f weights[f] · table[p][z[scopes[f]]], for each parameter p.

    The methods take (fields, sites) labels.

    Attributes:
        kind: Structure that fast kernels recognise. "agreement" has the identity as its table,
            and "count" a single 1.
        scopes: (F, arity) site numbers.
        table: (parameters, K, ..., K) feature values.
        weights: (F,), or None for all ones.
    """

    kind: Literal["agreement", "count", "table"]
    scopes: Integers
    table: Floats
    weights: Floats | None = None

    @property
    def arity(self) -> int:
        return self.scopes.shape[1]

    @property
    def scope_weights(self) -> Floats:
        return np.ones(len(self.scopes)) if self.weights is None else self.weights

    def repeated(self, copies: int, sites: int) -> Features:
        """On so many copies of a graph of so many sites, numbered one after another."""
        scopes = self.scopes + sites * np.arange(copies, dtype=np.int32)[:, None, None]
        weights = None if self.weights is None else np.tile(self.weights, copies)
        return replace(self, scopes=scopes.reshape(-1, self.arity), weights=weights)

    def evaluate(self, labels: Integers) -> Floats:
        """The (fields, parameters) statistics."""
        batch = max(_VALUES_AT_ONCE // max(len(self.scopes) * len(self.table), 1), 1)
        batches = np.split(labels, range(batch, len(labels), batch))
        return np.concatenate([self.by_scope(some).sum(axis=2).T for some in batches])

    def by_scope(self, labels: Integers) -> Floats:
        """The (parameters, fields, scopes) parts of the statistics."""
        values = self.table.reshape(len(self.table), -1).take(self._cells(labels), axis=1)
        return values if self.weights is None else values * self.weights

    def changes(
        self, labels: Integers, shifts: Sequence[int], owners: Integers, sets: int
    ) -> Floats:
        """The (parameters, shifts, fields, sets) change if one set's labels alone were shifted.

        `owners` has the set of each site in `scopes`.
        """
        from mrfisher.models.changes import changes_by_set

        return changes_by_set(self.scopes, self.table, self.weights, labels, shifts, owners, sets)

    def _cells(self, labels: Integers) -> Integers:
        cells = labels.take(self.scopes[:, 0], axis=1).astype(np.intp)
        for sites in self.scopes.T[1:]:
            cells *= self.table.shape[1]
            cells += labels.take(sites, axis=1)
        return cells
