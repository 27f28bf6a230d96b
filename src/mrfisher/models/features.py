"""A term laid on a graph: plain arrays that every engine can read."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    def evaluate(self, labels: Integers) -> Floats:
        """The (fields, parameters) statistics."""
        batch = max(_VALUES_AT_ONCE // max(len(self.scopes) * len(self.table), 1), 1)
        batches = np.split(labels, range(batch, len(labels), batch))
        return np.concatenate([self.by_scope(some).sum(axis=2).T for some in batches])

    def by_scope(self, labels: Integers) -> Floats:
        """The (parameters, fields, scopes) parts of the statistics."""
        return self._weighted(self.table, self._cells(labels))

    def changes(
        self, labels: Integers, shifts: Sequence[int], owners: Integers, sets: int
    ) -> Floats:
        """The (parameters, shifts, fields, sets) change if one set's labels alone were shifted.

        `owners` has the set of each site in `scopes`.
        """
        cells, fields = self._cells(labels), len(labels)
        changes = np.zeros((len(self.table), len(shifts), fields * sets))
        for axes, owner, scopes in self._ways_to_move(owners):
            bins = (owner + sets * np.arange(fields)[:, None] if fields > 1 else owner).ravel()
            for index, shift in enumerate(shifts):
                differences = np.roll(self.table, -shift, axes) - self.table
                for parameter, row in enumerate(self._weighted(differences, cells, scopes)):
                    changes[parameter, index] += np.bincount(bins, row.ravel(), fields * sets)
        return changes.reshape(len(self.table), len(shifts), fields, sets)

    def _ways_to_move(self, owners: Integers) -> list[tuple[list[int], Integers, Integers | slice]]:
        """The table's axes that a set holds, with the sets and the scopes for which that is so."""
        seats = range(self.arity)
        if not any((owners[:, a] == owners[:, b]).any() for a in seats for b in range(a)):
            return [([seat + 1], owners[:, seat].astype(np.intp), slice(None)) for seat in seats]
        ways: list[tuple[list[int], Integers, Integers | slice]] = []
        for seat in seats:
            held = (owners == owners[:, seat, None]) @ (1 << np.arange(self.arity))
            # A set with several seats in a scope counts once, at the first of them.
            for pattern in np.flatnonzero(np.bincount(held[held % (1 << seat) == 0])):
                scopes = np.flatnonzero(held == pattern)
                ways.append(
                    ([a + 1 for a in seats if pattern >> a & 1], owners[scopes, seat], scopes)
                )
        return ways

    def _cells(self, labels: Integers) -> Integers:
        cells = labels.take(self.scopes[:, 0], axis=1).astype(np.intp)
        for sites in self.scopes.T[1:]:
            cells *= self.table.shape[1]
            cells += labels.take(sites, axis=1)
        return cells

    def _weighted(
        self, table: Floats, cells: Integers, scopes: Integers | slice = slice(None)
    ) -> Floats:
        values = table.reshape(len(table), -1).take(cells[:, scopes], axis=1)
        return values if self.weights is None else values * self.weights[scopes]
