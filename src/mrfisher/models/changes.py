"""How statistics would change if the labels of one site, or of one set of sites, were shifted."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import specialized_kernel
from mrfisher.runtime.vectors import scalars, scratch


def changes_by_set(
    scopes: Integers,
    table: Floats,
    weights: Floats | None,
    labels: Integers,
    shifts: Sequence[int],
    owners: Integers,
    sets: int,
) -> Floats:
    """See `Features.changes`."""
    changes = np.zeros((len(table), len(shifts), len(labels), sets))
    _adder(scopes.shape[1])(
        np.ascontiguousarray(scopes, np.int32),
        np.ascontiguousarray(owners, np.int32),
        np.empty(0) if weights is None else np.ascontiguousarray(weights),
        np.ascontiguousarray(table.reshape(len(table), -1)),
        table.shape[1],
        np.require(labels, np.uint8, ["C", "W"]),
        np.array(shifts),
        changes,
    )
    return changes


@functools.cache
def _adder(arity: int) -> Callable[..., None]:
    @specialized_kernel(arity)
    def add_changes(
        scopes: Integers,
        owners: Integers,
        weights: Floats,
        table: Floats,
        states: int,
        labels: Integers,
        shifts: Integers,
        changes: Floats,
    ) -> None:
        old, new = scratch(arity, 0), scratch(arity, 0)
        for parameter, index, field in np.ndindex(changes.shape[:3]):
            values, label_of = scalars(table[parameter]), scalars(labels[field])
            out, shift = scalars(changes[parameter, index, field]), shifts[index]
            for scope in range(len(scopes)):
                owner, cell = scalars(owners) + scope * arity, 0
                for seat in range(arity):
                    old[seat] = label_of[scalars(scopes)[scope * arity + seat]]
                    new[seat] = old[seat] + shift - states * (old[seat] + shift >= states)
                    cell = cell * states + old[seat]
                weight = weights[scope] if len(weights) else 1.0
                for seat in range(arity):
                    moved, is_first = 0, True
                    for other in range(arity):
                        same = owner[other] == owner[seat]
                        moved = moved * states + (new[other] if same else old[other])
                        is_first &= other >= seat or not same
                    if is_first:  # A set with several seats in a scope counts once.
                        out[owner[seat]] += weight * (values[moved] - values[cell])

    return add_changes
