"""The Swendsen-Wang sweep, for fields of couplings and external terms.

Bonds are drawn and clusters labelled in all lanes at once; only a bond that joins two labelled
branches needs a scalar union-find. In a symmetric, attractive field each cluster takes a uniform
colour. Otherwise each cluster takes a reflection of the colours, or not, by its own odds.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.kernels.recoloring import draw_recoloring
from mrfisher.kernels.simd.numbers import (
    CHAINS,
    LANE_NUMBERS,
    draw_bit,
    floats,
    random_words,
    uniform_label,
)
from mrfisher.kernels.simd.palette import Palette, by_lane, in_lanes
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Floats, Integers, starts
from mrfisher.runtime.jit import inline
from mrfisher.runtime.random import random_bits
from mrfisher.runtime.vectors import (
    Pointer,
    Vector,
    convert,
    gather,
    lowest_bit,
    pack,
    scalars,
    scratch,
    vectors,
    where,
)

MAX_SITES = 2**31 // CHAINS


class Bonds(NamedTuple):
    """For each site, its edges to earlier sites, from `start[i]` to `start[i + 1]`.

    Attributes:
        breaking: 2^32 × the chance that an eligible edge has no bond.
        unary: The field's, or empty if it favours no colour.
        reflect: Whether clusters take a reflection, not a uniform colour.
        lanes: 0..CHAINS−1.
    """

    start: Integers
    earlier: Integers
    breaking: Array | Palette
    repels: Array | Palette
    unary: Floats | Palette
    reflect: bool
    lanes: Integers


def allows_clusters(field: Field) -> bool:
    return not field.factors.size and field.graph.size < MAX_SITES


def bond_order(pairs: Integers) -> Integers:
    return np.argsort(pairs.max(axis=1), kind="stable")


def breaking_thresholds(couplings: Floats) -> Array:
    return np.minimum(np.round(np.exp(-abs(couplings)) * 2**32), 2**32 - 1).astype(np.uint32)


def bonds(field: Field) -> Bonds:
    later, order = field.pairs.max(axis=1), bond_order(field.pairs)
    couplings = field.couplings[order]
    return Bonds(
        starts(np.bincount(later, minlength=field.graph.size)),
        field.pairs.min(axis=1)[order],
        breaking_thresholds(couplings),
        (couplings < 0).astype(np.uint8),
        field.unary[:0] if field.is_symmetric else field.unary,
        not field.is_symmetric or bool((couplings < 0).any()),
        LANE_NUMBERS,
    )


@inline
def swendsen_wang_sweep(
    labels: Array, states: int, streams: Pointer, edges: Bonds, parents: Integers, gains: Floats
) -> None:
    """`parents` and `gains` are room for a number for each site and lane; `gains` may be empty."""
    choice = draw_recoloring(random_bits(streams)[0], states, True)
    link_clusters(labels, states, choice, streams, edges, parents, None)
    if not edges.reflect:
        paint_clusters(labels, states, streams, parents)
        return
    if len(gains):
        _sum_gains(labels, states, choice, edges.unary, parents, gains)
    label_of, parent_of = vectors(labels, CHAINS), vectors(parents, CHAINS)
    energies = scratch(2, floats(0.0))
    for site in range(len(labels)):
        energies[0] = energies[1] = floats(0.0)
        if len(gains):
            energies[1] = convert(vectors(gains, CHAINS)[site], np.float32)
        parent = parent_of[site]
        parent_of[site] = draw_bit(energies, streams)
        parent_of[site] = gather(scalars(parents), parent)
        image = _reflected(label_of[site], choice, states)
        label_of[site] = where(parent_of[site] == 1, image, label_of[site])


@inline
def paint_clusters(labels: Array, states: int, streams: Pointer, parents: Integers) -> None:
    """Every site draws a colour, then copies its parent's, which is earlier. So roots decide."""
    label_of = vectors(labels, CHAINS)
    for site in range(len(labels)):
        label_of[site] = convert(uniform_label(states, streams), np.uint8)
        label_of[site] = gather(scalars(labels), vectors(parents, CHAINS)[site])


@inline
def _reflected(colors: Vector, choice: int, states: int) -> Vector:
    return (~colors + (choice + 1)) + where(colors > choice, states, colors ^ colors)


@inline
def link_clusters(
    labels: Array,
    states: int,
    choice: int,
    streams: Pointer,
    edges: Bonds,
    parents: Integers,
    quota: Pointer | None,
) -> None:
    """Draw the bonds, and leave a forest whose trees are the clusters. Parents come earlier.

    A `quota` fixes how many bonds each lane draws, and out of how many eligible edges.
    """
    label_of, parent_of = vectors(labels, CHAINS), vectors(parents, CHAINS)
    start = scalars(edges.start)
    for site in range(len(labels)):
        own = label_of[site]
        image = _reflected(own, choice, states)
        parent = itself = vectors(edges.lanes, CHAINS)[0] + site * CHAINS
        for edge in range(start[site], start[site + 1]):
            other = scalars(edges.earlier)[edge]
            eligible = label_of[other] == own
            repels = in_lanes(edges.repels, edge) != 0
            if pack(repels):
                eligible = where(repels, (label_of[other] == image) & ~eligible, eligible)
            if quota is None:
                bonded = eligible & ~(random_words(streams) < in_lanes(edges.breaking, edge))
            else:
                fraction = convert(random_words(streams) >> 8, np.float32) * 2.0**-24
                bonded = eligible & (fraction * quota[1] < quota[0])
                quota[0] -= where(bonded, floats(1.0), 0.0)
                quota[1] -= where(eligible, floats(1.0), 0.0)
            theirs = parent_of[other]
            parent = where(bonded & (parent == itself), theirs, parent)
            clashes = pack(bonded & (parent != theirs))
            while clashes:
                lane = lowest_bit(clashes)
                _unite(scalars(parents), parent[lane], theirs[lane])
                clashes &= clashes - 1
        parent_of[site] = parent


@inline
def _unite(parents: Pointer, first: int, second: int) -> None:
    first, second = root_of(parents, first), root_of(parents, second)
    parents[max(first, second)] = min(first, second)


@inline
def root_of(parents: Pointer, node: int) -> int:
    # Two blind steps usually arrive, so the loop's branch is well predicted.
    root = parents[parents[node]]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[node] = root
    return root


@inline
def _sum_gains(
    labels: Array,
    states: int,
    choice: int,
    unary: Floats | Palette,
    parents: Integers,
    gains: Floats,
) -> None:
    """Leave at each root the log-odds of reflecting its cluster."""
    for site in range(len(labels)):
        own, row = vectors(labels, CHAINS)[site], site * states
        image = convert(_reflected(own, choice, states), np.int32)
        vectors(gains, CHAINS)[site] = by_lane(unary, row, image) - by_lane(
            unary, row, convert(own, np.int32)
        )
    gain = scalars(gains)
    for node in range(gains.size - 1, -1, -1):
        parent = scalars(parents)[node]
        own_gain, gain[node] = gain[node], 0.0
        gain[parent] += own_gain
