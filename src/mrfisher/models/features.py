"""A term laid on a graph: plain arrays that every engine can read."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Features:
    """The statistics Φ_p(z) = Σ_f weights[f] · table[p][z[scopes[f]]], for each parameter p.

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

    def changes(
        self, labels: Integers, new_labels: Integers, set_of: Integers, sets: int
    ) -> Floats:
        """The (sets, parameters) change in the statistics if one set alone took its new labels."""
        old, new, owners = labels[self.scopes.T], new_labels[self.scopes.T], set_of[self.scopes.T]
        before = self.table[(slice(None), *old)]
        changes = np.zeros((len(self.table), sets))
        for seat, owner in enumerate(owners):
            moves = owners == owner
            # A scope with several sites in one set counts once, at the first of them.
            weights = self.scope_weights * ~moves[:seat].any(axis=0)
            differences = self.table[(slice(None), *np.where(moves, new, old))] - before
            changes += [np.bincount(owner, row * weights, sets) for row in differences]
        return changes.T

    def evaluate(self, labels: Integers) -> Floats:
        """The (parameters,) statistics of one labelling of the sites."""
        cells = np.ravel_multi_index(tuple(labels[self.scopes].T), self.table.shape[1:])
        flat = self.table.reshape(len(self.table), -1)
        return flat @ np.bincount(cells, self.weights, minlength=flat.shape[1])
