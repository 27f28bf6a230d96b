"""Count like-coloured edges and sites of a colour, for every chain of a block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.multispin.bitwise import (
    PARTS,
    increment,
    lanes_equal_to,
    planes_for,
    rotated,
    word,
)
from mrfisher.kernels.multispin.folding import Edges
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, Vector, count_bits, scalars, scratch

_LOW_BITS = 4
_BATCH = 2**_LOW_BITS - 1
"""So many items are counted in registers before they are carried into the long counter."""


class Tallies(NamedTuple):
    """What each column counts: the edges of term `term`, or if that is −1, sites of `color`.

    Attributes:
        counted: (columns that count sites, words) lanes of the sites to count.
        chain_lanes: For each chain of a part, its lanes.
    """

    term: Integers
    color: Integers
    counted: Array
    chain_lanes: Array


def tally_for(states: int) -> Callable[[Pointer, Edges, Tallies, Floats, int, int], None]:
    """The counting pass, with the number of states as a constant.

    It counts one `share` of so many `shares` of the items, into a (columns, chains) array.
    """
    planes = planes_for(states)

    @inline
    def tally(
        labels: Pointer, edges: Edges, tallies: Tallies, out: Floats, share: int, shares: int
    ) -> None:
        low, total = scratch(_LOW_BITS, word(0)), scratch(64, word(0))
        counted = scalars(tallies.counted)
        for column in range(len(tallies.term)):
            term = tallies.term[column]
            begin, end = 0, tallies.counted.shape[1]
            if term >= 0:
                begin, end = edges.start[term], edges.start[term + 1]
            length = _LOW_BITS
            while ((end - begin) // shares + _BATCH) >> length:
                length += 1
            for place in range(length):
                total[place] = word(0)

            for batch in range(begin + share * _BATCH, end, shares * _BATCH):
                for place in range(_LOW_BITS):
                    low[place] = word(0)
                if term < 0:
                    for index in range(batch, min(batch + _BATCH, end)):
                        hits = lanes_equal_to(
                            tallies.color[column], labels + index * planes, planes
                        )
                        increment(low, _LOW_BITS, hits & word(counted[index]))
                elif batch + _BATCH <= end:  # The constant length lets the compiler drop carries.
                    for edge in range(_BATCH):
                        increment(low, _LOW_BITS, _agreeing(labels, planes, edges, batch + edge))
                else:
                    for edge in range(batch, end):
                        increment(low, _LOW_BITS, _agreeing(labels, planes, edges, edge))
                _add(total, length, low)

            if term < 0:
                counted = counted + end
            _sum_by_chain(total, length, tallies.chain_lanes, out, column)

    return tally


@inline
def _agreeing(labels: Pointer, planes: int, edges: Edges, edge: int) -> Pointer:
    near, far = scalars(edges.first)[edge] * planes, scalars(edges.second)[edge] * planes
    rotation = scalars(edges.rotation)[edge]
    unlike = word(0)
    for plane in range(planes):
        other = rotated(labels[far + plane], rotation) if rotation else labels[far + plane]
        unlike |= labels[near + plane] ^ other
    return word(scalars(edges.mask)[edge]) & ~unlike


@inline
def _add(total: Pointer, length: int, low: Pointer) -> None:
    carry = word(0)
    for place in range(_LOW_BITS):
        before = total[place]
        half = before ^ low[place]
        total[place] = half ^ carry
        carry = (before & low[place]) | (half & carry)
    increment(total + _LOW_BITS, length - _LOW_BITS, carry)


@inline
def _sum_by_chain(
    total: Pointer, length: int, chain_lanes: Array, out: Floats, column: int
) -> None:
    for chain in range(len(chain_lanes)):
        sums = word(0)
        for place in range(length - 1, -1, -1):
            sums = sums + sums + count_bits(total[place] & chain_lanes[chain])
        _store_sums(out, column, chain * PARTS, sums)


@inline
def _store_sums(out: Floats, column: int, chain: int, sums: Vector) -> None:
    row = scalars(out) + column * out.shape[1] + chain
    for part in range(PARTS):
        row[part] = np.int64(sums[part])
