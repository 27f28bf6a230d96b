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

    def evaluate(self, labels: Integers) -> Floats:
        """The (parameters,) statistics of one labelling of the sites."""
        cells = np.ravel_multi_index(tuple(labels[self.scopes].T), self.table.shape[1:])
        flat = self.table.reshape(len(self.table), -1)
        return flat @ np.bincount(cells, self.weights, minlength=flat.shape[1])
