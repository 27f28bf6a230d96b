"""The local sweep: each site draws a new label given its neighbours, in 256 lanes at once."""

from collections.abc import Callable
from typing import Any

from mrfisher.kernels.multispin.bitwise import (
    DIGITS,
    PARTS,
    SURE_DIGITS,
    blend,
    decide,
    increment,
    lanes_equal_to,
    planes_for,
    rotated,
    word,
)
from mrfisher.kernels.multispin.links import Links
from mrfisher.kernels.multispin.rules import BY_COUNT, GROUP, OWN_FIRST, Rules
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.jit import by_type, inline
from mrfisher.runtime.vectors import Pointer, Vector, any_bit, at_byte, scalars, scratch, vectors

MAX_GROUPS = 96


def local_sweep_for(
    states: int, terms: int, degree: int, order: int, usual: int
) -> Callable[[Pointer, Pointer, Links, Rules, int, int, int], None]:
    """The sweep for these sizes as constants, so that its small loops unroll into circuits.

    `degree` is the most links that a word has in one term, and `order` that of the candidates.
    Every neighbourhood has at least the `usual` number of groups, and that case is unrolled.
    The sweep makes the visits in `range(first, last, step)`.
    """
    planes, bits, values = planes_for(states), planes_for(degree + 1), degree + 1
    rows = terms * states
    counts_size, candidates_size, decoded_size = states * bits, states * planes, rows * values
    unions_size = MAX_GROUPS << GROUP

    @inline
    def count_neighbor(
        counts: Pointer, far: Pointer, rotation: int, present: Vector, reference: Vector
    ) -> None:
        label = scratch(planes, word(0))
        for plane in range(planes):
            label[plane] = rotated(far[plane], rotation) ^ reference
        for color in range(states):
            absent = color == 0 and order != BY_COUNT
            lanes = ~present if absent else present & lanes_equal_to(color, label, planes)
            increment(counts + color * bits, bits, lanes)

    @inline
    def local_sweep(
        labels: Pointer,
        streams: Pointer,
        links: Links,
        rules: Rules,
        first: int,
        last: int,
        step: int,
    ) -> None:
        start, target = scalars(links.start), scalars(links.target)
        chosen = scratch(planes, word(0))
        counts, candidates = scratch(counts_size, word(0)), scratch(candidates_size, word(0))
        decoded, unions = scratch(decoded_size, word(0)), scratch(unions_size, word(0))
        for visit in range(first, last, step):
            own = labels + scalars(links.visits)[visit] * planes
            reference = own[0] if order == OWN_FIRST else word(0)
            for place in range(candidates_size):
                candidates[place] = word(-(place // planes >> place % planes & 1))

            for term in range(terms):
                for place in range(counts_size):
                    counts[place] = word(0)
                run = start + 2 * (visit * terms + term)
                # Most words have only plain links, and a loop of constant length is much faster.
                if run[1] - run[0] == degree:
                    for link in range(degree):
                        far = labels + target[run[0] + link] * planes
                        count_neighbor(counts, far, 0, word(-1), reference)
                else:
                    for link in range(run[0], run[1]):
                        count_neighbor(
                            counts, labels + target[link] * planes, 0, word(-1), reference
                        )
                    for link in range(run[1], run[2]):
                        far, present = (
                            labels + target[link] * planes,
                            word(scalars(links.mask)[link]),
                        )
                        count_neighbor(
                            counts, far, scalars(links.rotation)[link], present, reference
                        )
                if order == BY_COUNT:
                    _sort_by_count(counts, bits, candidates, planes, states)
                for candidate in range(states):
                    row = decoded + (term * states + candidate) * values
                    for value in range(values):
                        if order != BY_COUNT or value * (candidate + 1) <= degree:
                            row[value] = lanes_equal_to(value, counts + candidate * bits, bits)

            kind = scalars(rules.start) + scalars(links.kinds)[visit]
            groups = kind[1] - kind[0]
            classes = scalars(rules.counts) + kind[0] * GROUP * rows
            for group in range(usual):
                _unite(
                    unions + (group << GROUP), classes + group * GROUP * rows, decoded, rows, values
                )
            for group in range(usual, groups):
                _unite(
                    unions + (group << GROUP), classes + group * GROUP * rows, decoded, rows, values
                )

            at = kind[0] * (states - 1) * DIGITS
            passing = word(-1)
            for plane in range(planes):
                chosen[plane] = candidates[plane]
            for stage in range(1, states):
                passing = _toss_by_class(
                    passing, unions, rules.unions, at, groups, usual, streams, stage == 1
                )
                for plane in range(planes):
                    chosen[plane] = blend(
                        passing, candidates[stage * planes + plane], chosen[plane]
                    )
                at += DIGITS * groups
            for plane in range(planes):
                own[plane] = chosen[plane] ^ reference

    return local_sweep


@inline
def _sort_by_count(counts: Pointer, bits: int, colors: Pointer, planes: int, states: int) -> None:
    """Insertion sort in every lane, commonest colour first."""
    for last in range(1, states):
        for back in range(last):
            upper = last - back - 1
            rising = word(0)
            for place in range(upper * bits, (upper + 1) * bits):
                below = counts[place + bits]
                rising = blend(counts[place] ^ below, below, rising)
            _swap_with_next(counts + upper * bits, bits, rising)
            _swap_with_next(colors + upper * planes, planes, rising)


@inline
def _swap_with_next(number: Pointer, length: int, lanes: Vector) -> None:
    for place in range(length):
        change = lanes & (number[place] ^ number[place + length])
        number[place] ^= change
        number[place + length] ^= change


@inline
def _unite(unions: Pointer, classes: Pointer, decoded: Pointer, rows: int, values: int) -> None:
    """The lanes in each subset of a group's classes."""
    unions[0] = word(0)
    for member in range(GROUP):
        lanes = word(-1)
        for row in range(rows):
            lanes &= decoded[row * values + classes[member * rows + row]]
        for subset in range(1 << member):
            unions[subset + (1 << member)] = unions[subset] | lanes


@by_type
def _digit_change(unions: Any, table: Any, at: Any, groups: Any) -> Any:
    """The lanes whose probability changes at one digit, whose entries in the table start `at`."""

    def one_theta(unions: Pointer, table: Array, at: int, groups: int) -> Vector:
        change = at_byte(unions, scalars(table)[at])
        for group in range(1, groups):
            change |= at_byte(unions, scalars(table)[at + group])
        return change

    def theta_by_lane(unions: Pointer, table: Array, at: int, groups: int) -> Vector:
        change, changing = word(0), vectors(table, PARTS) + at * GROUP
        for group in range(groups):
            for member in range(GROUP):
                change |= (
                    unions[(group << GROUP) + (1 << member)] & changing[group * GROUP + member]
                )
        return change

    return one_theta if table.ndim == 1 else theta_by_lane


@inline
def _toss_by_class(
    lanes: Vector,
    unions: Pointer,
    table: Array,
    at: int,
    groups: int,
    usual: int,
    streams: Pointer,
    crowded: bool,
) -> Vector:
    """Heads among the given lanes, each with the probability of its class."""
    heads, step = word(0), 0
    if groups == usual:
        for _ in range(SURE_DIGITS if crowded else SURE_DIGITS - 2):
            change = _digit_change(unions, table, at + step * usual, usual)
            heads, lanes = decide(change, heads, lanes, streams)
            step += 1
    while any_bit(lanes) and step < DIGITS:
        change = _digit_change(unions, table, at + step * groups, groups)
        heads, lanes = decide(change, heads, lanes, streams)
        step += 1
    return heads
