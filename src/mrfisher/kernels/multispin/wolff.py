"""Wolff's cluster move in 256 lanes at once, for fields with no external term.

Bonds are drawn as in Swendsen-Wang. Clusters then grow from a few seeds along the bonds of
every lane together, and the clusters' sites are recoloured by one permutation. The seeds and the
permutation are common to all lanes; each choice of them leaves the distribution as it is, so the
chains stay independent.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.multispin.bitwise import (
    DIGITS,
    blend,
    digit_changes,
    lanes_equal_to,
    planes_for,
    rotated,
    toss,
    word,
)
from mrfisher.kernels.multispin.folding import Edges, Folding
from mrfisher.kernels.recoloring import draw_recoloring, recolored
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import inline
from mrfisher.runtime.random import below, random_bits, unit_interval
from mrfisher.runtime.vectors import Pointer, any_bit, scalars, scratch


class Bonding(NamedTuple):
    """Each term's sign and the digit changes of its bond probability, and where the sites are."""

    repels: Integers
    changes: Integers
    word_of: Integers
    bit_of: Integers
    stride: int


def bonding(couplings: Floats, folding: Folding) -> Bonding:
    changes = -digit_changes(-np.expm1(-abs(couplings)))
    repels = (couplings < 0).astype(np.int64)
    return Bonding(repels, changes, folding.word_of, folding.bit_of, folding.stride)


def wolff_room(edges: Edges, words: int, states: int) -> int:
    """The words of working space that a move needs."""
    return len(edges.first) + words * (1 + planes_for(states))


def wolff_move_for(states: int) -> Callable[[Pointer, int, Pointer, Edges, Bonding, Array], None]:
    """The cluster move, with the number of states as a constant."""
    planes = planes_for(states)

    @inline
    def wolff_move(
        labels: Pointer, words: int, streams: Pointer, edges: Edges, rule: Bonding, room: Pointer
    ) -> None:
        member, images, bonds = room, room + words, room + words * (1 + planes)
        any_repel = False
        for term in range(len(rule.repels)):
            any_repel |= rule.repels[term] != 0
        choice = draw_recoloring(random_bits(streams)[0], states, any_repel)
        image = scratch(planes, word(0))
        for index in range(words):
            member[index] = word(0)
            for plane in range(planes):
                image[plane] = word(0)
            for color in range(states):
                lanes = lanes_equal_to(color, labels + index * planes, planes)
                new = recolored(color, choice, states, any_repel)
                for plane in range(planes):
                    image[plane] |= lanes & word(-(new >> plane & 1))
            for plane in range(planes):
                images[index * planes + plane] = image[plane]

        _draw_bonds(bonds, labels, images, planes, edges, rule, streams)
        _sow(member, rule, streams)
        backward = False
        while _spread(member, bonds, edges, backward):
            backward = not backward
        for index in range(words):
            for place in range(index * planes, (index + 1) * planes):
                labels[place] = blend(member[index], images[place], labels[place])

    return wolff_move


@inline
def _draw_bonds(
    bonds: Pointer,
    labels: Pointer,
    images: Pointer,
    planes: int,
    edges: Edges,
    rule: Bonding,
    streams: Pointer,
) -> None:
    """Bond, by chance, the edges that would lose weight if only one end were recoloured."""
    for term in range(len(rule.repels)):
        wanted = images if rule.repels[term] else labels
        changes = scalars(rule.changes) + term * DIGITS
        for edge in range(edges.start[term], edges.start[term + 1]):
            near, far = scalars(edges.first)[edge] * planes, scalars(edges.second)[edge] * planes
            eligible, moving = word(scalars(edges.mask)[edge]), word(0)
            for plane in range(planes):
                other = rotated(labels[far + plane], scalars(edges.rotation)[edge])
                eligible &= ~(wanted[near + plane] ^ other)
                moving |= labels[near + plane] ^ images[near + plane]
            bonds[edge] = toss(eligible & moving, changes, streams)


@inline
def _sow(member: Pointer, rule: Bonding, streams: Pointer) -> None:
    """Usually one or two seeds; now and then many, which reaches every small cluster too."""
    sites = len(rule.word_of)
    seeds = int(min(1 / (1 - unit_interval(random_bits(streams)[0])), sites))
    first_tile = ~np.uint64(0) >> np.uint64(64 - rule.stride)
    for _ in range(seeds):
        site = below(random_bits(streams)[0], sites)
        member[rule.word_of[site]] |= word(first_tile << rule.bit_of[site])


@inline
def _spread(member: Pointer, bonds: Pointer, edges: Edges, backward: bool) -> bool:
    """One pass of membership across the bonds. Says whether anything changed."""
    changed = word(0)
    count = len(edges.first)
    edge, step = (count - 1, -1) if backward else (0, 1)
    for _ in range(count):
        near, far = member + scalars(edges.first)[edge], member + scalars(edges.second)[edge]
        rotation = scalars(edges.rotation)[edge]
        if rotation:
            crossing = (near[0] ^ rotated(far[0], rotation)) & bonds[edge]
            far[0] |= rotated(crossing, -rotation)
        else:
            crossing = (near[0] ^ far[0]) & bonds[edge]
            far[0] |= crossing
        near[0] |= crossing
        changed |= crossing
        edge += step
    return any_bit(changed)
