"""Numbers that may differ between lanes, so that each chain can have its own θ.

Kernels read a field's numbers through these functions, which compile for a plain array (the same
in every lane) or for a Palette.
"""

from typing import Any, NamedTuple

from numba import types

from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.runtime.arrays import Array, Integers
from mrfisher.runtime.jit import by_type
from mrfisher.runtime.vectors import Vector, gather, scalars, splat, vectors


class Palette(NamedTuple):
    """Entry i has the values `rows[row_of[i]]`, one for each lane. `lanes` is 0..CHAINS−1."""

    row_of: Integers
    rows: Array
    lanes: Integers


@by_type
def in_lanes(values: Any, index: Any) -> Vector:
    """One entry's value in each lane."""
    if isinstance(values, types.Array):
        return lambda values, index: splat(scalars(values)[index], CHAINS)
    return lambda values, index: vectors(values.rows, CHAINS)[scalars(values.row_of)[index]]


@by_type
def by_lane(values: Any, first: Any, offsets: Any) -> Vector:
    """In each lane, its value of entry `first` + its own offset."""
    if isinstance(values, types.Array):
        return lambda values, first, offsets: gather(scalars(values) + first, offsets)

    def from_palette(values: Any, first: Any, offsets: Any) -> Vector:
        rows = gather(scalars(values.row_of) + first, offsets)
        return gather(scalars(values.rows), rows * CHAINS + vectors(values.lanes, CHAINS)[0])

    return from_palette
