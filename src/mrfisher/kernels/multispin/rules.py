"""The probabilities of a local update, tabulated for every neighbourhood that can occur.

A site's new label is chosen in stages: keep the first candidate, or pass on to the second, and so
on. The chance of passing depends on the neighbours only through their counts by colour, which
sort the lanes into a few classes. Classes come in groups of three, so that the lanes whose
probability changes at a given digit are one of 8 unions a group, computed once for each word.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.multispin.bitwise import DIGITS, WORD_BYTES, digit_changes
from mrfisher.runtime.arrays import Floats, Integers, starts

GROUP = 3
_MOST_UNROLLED = 4

# How candidates are ordered. The last two use colour symmetry to need fewer classes.
BY_LABEL, BY_COUNT, OWN_FIRST = range(3)


class Rules(NamedTuple):
    """The groups of neighbourhood kind k are those from `start[k]` to `start[k + 1]`.

    Attributes:
        counts: For each class of each group, the (terms, states) counts that define it. Unless
            candidates go BY_COUNT, the count for candidate 0 is that of absent neighbours.
        unions: For each kind, a (states − 1, DIGITS, groups) block. An entry is the byte offset
            of the union of the group's classes whose chance of passing changes at that digit.
            If lanes differ in θ, it is a word for each class: the lanes in which it changes.
    """

    start: Integers
    counts: Integers
    unions: Integers


def candidate_order(states: int, terms: int, symmetric: bool) -> int:
    if symmetric and states == 2:
        return OWN_FIRST
    return BY_COUNT if symmetric and terms == 1 else BY_LABEL


def list_classes(shape: Integers, states: int, order: int, limit: int) -> Integers:
    """The (classes, terms, states) counts that one kind of neighbourhood allows, up to `limit`."""
    by_term = []
    for links, partial in shape.tolist():
        totals = range(links - partial, links + 1)
        splits = (s for total in totals for s in _splits(total, states, order == BY_COUNT, total))
        by_term.append(list(itertools.islice(splits, limit)))
    return np.array(list(itertools.islice(itertools.product(*by_term), limit)))


def passing_chances(classes: Integers, couplings: Floats, external: Floats) -> Floats:
    """Gibbs's (classes, states − 1, lanes) chances. The parameters have a last axis of lanes."""
    energy = classes.swapaxes(1, 2) @ couplings + external
    onward = np.exp(energy - energy.max(axis=1, keepdims=True))
    for candidate in range(len(external) - 1, 0, -1):
        onward[:, candidate - 1] += onward[:, candidate]
    return onward[:, 1:] / np.maximum(onward[:, :-1], 1e-300)


def usual_groups(classes: list[Integers]) -> int:
    """How many groups the kernel unrolls. Every neighbourhood is padded to at least as many."""
    return min(-(-max(map(len, classes)) // GROUP), _MOST_UNROLLED)


def tabulate(
    shapes: Integers,
    classes: list[Integers],
    couplings: Floats,
    external: Floats,
    order: int,
    eagerness: float,
) -> Rules:
    """The rules of the Gibbs update, or with `eagerness` near 1 of Metropolis (OWN_FIRST only).

    The chance of a flip with odds r is r / (1 + r) × (1 + eagerness × min(r, 1 / r)), which is
    reversible for any eagerness. At exactly 1, a fixed scan order would not be ergodic.
    """
    group_counts, counts, unions, usual = [], [], [], usual_groups(classes)
    for shape, own in zip(shapes, classes, strict=True):
        passing = passing_chances(own, couplings[:, None], external[:, None])[..., 0]
        if eagerness:
            passing *= 1 + eagerness * np.exp(-abs(np.diff(couplings @ own)))
        defining = own.copy()
        if order != BY_COUNT:
            defining[..., 0] = shape[:, 0] - own.sum(axis=-1)
        groups = max(-(-len(own) // GROUP), usual)
        padded = np.arange(groups * GROUP) % len(own)  # A repeated class changes no union.
        changes = digit_changes(passing[padded]).reshape(groups, GROUP, -1, DIGITS)
        subsets = np.einsum("gcsd,c->sdg", changes, 1 << np.arange(GROUP))
        group_counts.append(groups)
        counts.append(defining[padded].ravel())
        unions.append(WORD_BYTES * (subsets + (np.arange(groups) << GROUP)).ravel())
    return Rules(
        starts(group_counts),
        np.concatenate(counts).astype(np.uint8),
        np.concatenate(unions).astype(np.uint16),
    )


def _splits(total: int, parts: int, descending: bool, largest: int) -> Iterator[tuple[int, ...]]:
    """The ways to write `total` as a sum of `parts` counts, none above `largest`."""
    if total == 0:
        yield (0,) * parts
    elif parts * largest >= total:
        for first in range(min(total, largest), -1, -1):
            limit = first if descending else largest
            for rest in _splits(total - first, parts - 1, descending, limit) if parts else ():
                yield first, *rest
