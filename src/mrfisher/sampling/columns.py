"""What samplers record after each sweep: Φ, and Φ with the whole field's colours shifted.

The K labellings z, z + 1, ..., z + K − 1 (mod K) have known relative probabilities, so the
moments of Φ can be averaged over them exactly. That covers the rare visits of an ordered field
to a colour that the external field disfavours, which a finite run would miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfisher.models.features import Features
from mrfisher.runtime.arrays import Integers


@dataclass(frozen=True, eq=False)
class Columns:
    """Single-parameter features to record, and where Φ is among them.

    Attributes:
        orbit: (shifts, M). Column `orbit[s, p]` is Φ_p(z + s); there is one row if shifts change
            nothing.
    """

    features: tuple[Features, ...]
    orbit: Integers


def columns_of(features: Sequence[Features], shifts: int) -> Columns:
    """The distinct statistics among the features under the first `shifts` colour shifts."""
    if all(part.kind == "agreement" for part in features):
        shifts = 1
    distinct: dict[tuple[int, int, bytes], int] = {}
    recorded: list[Features] = []
    orbit = []
    for part in features:
        for table in part.table:
            row = []
            for shift in range(shifts):
                shifted = np.roll(table, -shift, range(part.arity))
                sites = id(part.scopes.base if part.kind == "count" else part.scopes)
                key = sites, id(part.weights), shifted.tobytes()
                if key not in distinct:
                    distinct[key] = len(recorded)
                    recorded.append(replace(part, table=shifted[None]))
                row.append(distinct[key])
            orbit.append(row)
    return Columns(tuple(recorded), np.transpose(orbit))
