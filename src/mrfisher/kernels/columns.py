"""What samplers record after each sweep: Φ, and Φ with the whole field's colours shifted.

The K labellings z, z + 1, ..., z + K − 1 (mod K) have known relative probabilities, so the
moments of Φ can be averaged over them exactly. That covers the rare visits of an ordered field
to a colour that the external field disfavours, which a finite run would miss.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfisher.models.features import Features
from mrfisher.runtime.arrays import Integers


@dataclass(frozen=True, eq=False)
class Columns:
    """Single-parameter features to record, and where Φ is among them.

    Attributes:
        terms: The term from which each column comes.
        orbit: (shifts, M). Column `orbit[s, p]` is Φ_p(z + s); there is one row if shifts change
            nothing.
    """

    features: tuple[Features, ...]
    terms: tuple[int, ...]
    orbit: Integers


def columns_of(features: Sequence[Features], shifts: int) -> Columns:
    """The distinct statistics among the features under the first `shifts` colour shifts."""
    if all(part.kind == "agreement" for part in features):
        shifts = 1
    column_of: dict[tuple[int | None, bytes], int] = {}
    recorded: list[tuple[Features, int]] = []
    orbit = []
    for term, part in enumerate(features):
        # Shifts turn plain counts into one another, so those share their columns.
        owner = None if part.kind == "count" and part.weights is None else term
        for table, shift in itertools.product(part.table, range(shifts)):
            shifted = np.roll(table, -shift, range(part.arity))
            orbit.append(column_of.setdefault((owner, shifted.tobytes()), len(recorded)))
            if orbit[-1] == len(recorded):
                recorded.append((replace(part, table=shifted[None]), term))
    parts, terms = zip(*recorded, strict=True)
    return Columns(parts, terms, np.reshape(orbit, (-1, shifts)).T)
