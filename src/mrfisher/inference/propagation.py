"""Loopy belief propagation (Pearl, 1988), as sum-product or max-product on a factor graph.

The messages are those of Kschischang, Frey and Loeliger (2001). Each SIMD word updates 16 factors
of the same shape, one in each lane. A Potts coupling needs no table, so its messages cost K and
not K².
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfisher.inference.reduction import Reduced
from mrfisher.kernels.simd.numbers import CHAINS, exp_of_negative, floats, log_of
from mrfisher.runtime.arrays import Array, Floats, Integers, starts
from mrfisher.runtime.jit import inline, kernel, specialized_kernel
from mrfisher.runtime.resources import require_memory
from mrfisher.runtime.vectors import (
    Pointer,
    Vector,
    convert,
    gather,
    scalars,
    scratch,
    vectors,
    where,
)

LOG_OF_ZERO = -1000.0
_STRONGEST_COUPLING = 30
"""Its messages are summed as chances, which stop falling at e^−80."""


class Group(NamedTuple):
    """Factors of one shape, padded to whole words with dummy factors that touch no real site.

    A seat is a position in a factor's scope, a slot is one state of one seat, and a cell is an
    entry of the factor's table.

    Attributes:
        first_slot: (arity + 1) where each seat's states start among a factor's slots.
        slot_of: (cells, arity) the slot of each seat's state in each cell.
        places: (words, arity, lanes) where each seat's beliefs start.
        tables: (words, cells, lanes) log-potentials. Potts couplings have no cells, and a
            (words, 1, lanes) coupling here.
        messages: (words, slots, lanes) log-messages from the factors to their sites.
    """

    factors: int
    first_slot: Integers
    slot_of: Integers
    places: Integers
    tables: Array
    messages: Array

    @property
    def is_potts(self) -> bool:
        return not len(self.slot_of)

    def by_factor(self, values: Array) -> Array:
        """(words, n, lanes) values as (factors, n)."""
        return values.swapaxes(1, 2).reshape(-1, values.shape[1])[: self.factors]

    @property
    def belief_of_slots(self) -> Integers:
        """For each factor and slot, its place among the beliefs."""
        sizes = np.diff(self.first_slot)
        within = np.arange(sizes.sum()) - np.repeat(self.first_slot[:-1], sizes)
        return np.repeat(self.by_factor(self.places), sizes, axis=1) + within


class FactorGraph:
    """Messages and beliefs for the sites whose labels are not fixed.

    `beliefs` holds each site's unary log-potentials plus its incoming messages, site after site.
    """

    def __init__(self, reduced: Reduced) -> None:
        field = reduced.field
        is_whole = np.zeros(field.graph.size, bool)
        is_whole[reduced.free] = (reduced.sizes == field.states) & (field.states > 2)
        is_potts = is_whole[field.pairs].all(axis=1) & (abs(field.couplings) < _STRONGEST_COUPLING)
        if is_potts.any():
            rest = replace(
                field, pairs=field.pairs[~is_potts], couplings=field.couplings[~is_potts]
            )
            reduced = Reduced(rest)
        factors, self.constant = reduced.potentials
        self.sizes, self.first = reduced.sizes, starts(reduced.sizes)
        self.unary = factors.tables[: self.first[-1]]
        self._beliefs = np.append(self.unary, np.zeros(reduced.field.states))
        self.beliefs = self._beliefs[: self.first[-1]]
        self.groups: list[Group] = []
        size = 16.0 * len(factors.tables) + 32.0 * field.states * is_potts.sum()
        require_memory(size, "Belief propagation")
        if is_potts.any():
            sites: Integers = np.searchsorted(reduced.free, field.pairs[is_potts])
            group = self._group(np.full(2, field.states), sites, field.couplings[is_potts, None])
            self.groups.append(group._replace(slot_of=group.slot_of[:0]))
        for arity in np.unique(factors.arity[len(self.sizes) :]):
            chosen = np.flatnonzero(factors.arity[len(self.sizes) :] == arity) + len(self.sizes)
            sites = factors.site[factors.start[chosen, None] + np.arange(arity)]
            keys = np.ravel_multi_index(self.sizes[sites].T - 1, self.sizes[sites].max(axis=0))
            for key in np.unique(keys):
                shape = self.sizes[sites[(keys == key).argmax()]]
                cells = factors.table_at[chosen[keys == key], None] + np.arange(shape.prod())
                self.groups.append(self._group(shape, sites[keys == key], factors.tables[cells]))

    def propagate(self, iterations: int, damping: float, maxima: bool) -> float:
        """Update every message, and return the largest change in the last iteration.

        With `maxima` the updates are max-product, and otherwise sum-product.
        """
        rooms = [
            np.empty((3 * g.first_slot[-1] + len(g.slot_of) + 1, CHAINS), np.float32)
            for g in self.groups
        ]
        updates = [
            _update_potts if group.is_potts else _update_for(2 * (group.slot_of.shape == (4, 2)))
            for group in self.groups
        ]
        for _ in range(iterations):
            changes = [
                update(group, self._beliefs, 1.0 - damping, maxima, room)
                for update, group, room in zip(updates, self.groups, rooms, strict=True)
            ]
        return max(changes, default=0)

    def normalized(self, logs: Floats) -> Floats:
        """Logs like `beliefs`, shifted so that each site's exponentials add up to 1."""
        if not len(logs):
            return logs
        logs = logs - np.repeat(np.maximum.reduceat(logs, self.first[:-1]), self.sizes)
        return logs - np.repeat(np.log(np.add.reduceat(np.exp(logs), self.first[:-1])), self.sizes)

    def likeliest(self) -> Integers:
        padded = np.full((len(self.sizes), self.sizes.max(initial=1)), -np.inf)
        padded[np.arange(padded.shape[1]) < self.sizes[:, None]] = self.beliefs
        return padded.argmax(axis=1)

    def _group(self, shape: Integers, sites: Integers, tables: Floats) -> Group:
        def in_words(values: Array, spare: float, dtype: type) -> Array:
            padded = np.pad(values, [(0, -len(values) % CHAINS), (0, 0)], constant_values=spare)
            return np.ascontiguousarray(
                padded.reshape(-1, CHAINS, values.shape[1]).swapaxes(1, 2), dtype
            )

        first_slot, places = starts(shape), in_words(self.first[sites], self.first[-1], np.int32)
        slot_of = np.ascontiguousarray(
            np.indices(shape.tolist()).reshape(len(shape), -1).T + first_slot[:-1]
        )
        tables = np.where(tables > -np.inf, np.maximum(tables, -1e30), LOG_OF_ZERO)
        tables = in_words(tables, 0, np.float32)
        messages = np.zeros((len(places), first_slot[-1], CHAINS), np.float32)
        return Group(len(sites), first_slot, slot_of, places, tables, messages)


@functools.cache
def _update_for(side: int) -> Callable[..., float]:
    """The message kernel: unrolled for pair tables of this `side`, or for any shape if it is 0."""
    room_size = 6 * side + 2 * side * side + 1

    @specialized_kernel(side)
    def update(group: Group, beliefs: Floats, pace: float, maxima: bool, room: Array) -> float:
        arity, slots, cells = len(group.first_slot) - 1, group.first_slot[-1], len(group.slot_of)
        cavity, first_slot = vectors(room, CHAINS), scalars(group.first_slot)
        slot_of = scalars(group.slot_of)
        if side:
            arity, slots, cells = 2, 2 * side, side * side
            cavity, first_slot = scratch(room_size, floats(0.0)), scratch(3, 0)
            slot_of = scratch(room_size, 0)
            first_slot[0], first_slot[1], first_slot[2] = 0, side, slots
            for cell in range(cells):
                slot_of[2 * cell], slot_of[2 * cell + 1] = cell // side, side + cell % side
        top, total, joint = cavity + slots, cavity + 2 * slots, cavity + 3 * slots
        largest = floats(0.0)
        for word in range(len(group.places)):
            places = vectors(group.places, CHAINS) + word * arity
            messages = vectors(group.messages, CHAINS) + word * slots
            for seat in range(arity):
                first, states = first_slot[seat], first_slot[seat + 1] - first_slot[seat]
                _receive(cavity + first, messages + first, states, scalars(beliefs), places + seat)
            for slot in range(slots):
                top[slot], total[slot] = floats(-1e30), floats(0.0)
            for cell in range(cells):
                value = vectors(group.tables, CHAINS)[word * cells + cell]
                for seat in range(arity):
                    value += cavity[slot_of[cell * arity + seat]]
                joint[cell] = value
                for seat in range(arity):
                    slot = slot_of[cell * arity + seat]
                    top[slot] = where(value > top[slot], value, top[slot])
            for cell in range(0 if maxima else cells):
                for seat in range(arity):
                    slot = slot_of[cell * arity + seat]
                    total[slot] += exp_of_negative(joint[cell] - top[slot])
            for slot in range(slots):
                top[slot] -= cavity[slot] if maxima else cavity[slot] - log_of(total[slot])
            for seat in range(arity):
                first, states = first_slot[seat], first_slot[seat + 1] - first_slot[seat]
                change = _send(
                    top + first, messages + first, states, pace, scalars(beliefs), places + seat
                )
                largest = where(change > largest, change, largest)
        return _largest_lane(largest)

    return update


@kernel
def _update_potts(group: Group, beliefs: Floats, pace: float, maxima: bool, room: Array) -> float:
    """The message to a state is the weight of the others, plus e^J times its own."""
    states, largest = group.first_slot[1], floats(0.0)
    cavity = vectors(room, CHAINS)
    new = cavity + 2 * states
    for word in range(len(group.places)):
        places = vectors(group.places, CHAINS) + 2 * word
        messages = vectors(group.messages, CHAINS) + 2 * states * word
        coupling = vectors(group.tables, CHAINS)[word]
        odds = exp_of_negative(where(coupling > 0.0, floats(0.0) - coupling, coupling))
        odds = where(coupling > 0.0, floats(1.0) / odds, odds)
        for seat in range(2):
            weights, out = cavity + seat * states, new + (1 - seat) * states
            _receive(weights, messages + seat * states, states, scalars(beliefs), places + seat)
            peak, before, after = _peak(weights, states), floats(0.0), floats(0.0)
            # Sums from both ends, because taking one weight from the total would lose its digits.
            for state in range(states):
                weights[state] = exp_of_negative(weights[state] - peak)
                out[state] = _combined(before, weights[state] * odds, maxima)
                before = _combined(before, weights[state], maxima)
            for state in range(states - 1, -1, -1):
                out[state] = log_of(_combined(out[state], after, maxima))
                after = _combined(after, weights[state], maxima)
        for seat in range(2):
            first = seat * states
            change = _send(
                new + first, messages + first, states, pace, scalars(beliefs), places + seat
            )
            largest = where(change > largest, change, largest)
    return _largest_lane(largest)


@inline
def _combined(first: Vector, second: Vector, maxima: bool) -> Vector:
    return where(first > second, first, second) if maxima else first + second


@inline
def _peak(values: Pointer, length: int) -> Vector:
    peak = values[0]
    for place in range(1, length):
        peak = where(values[place] > peak, values[place], peak)
    return peak


@inline
def _largest_lane(values: Vector) -> float:
    result = values[0]
    for lane in range(1, CHAINS):
        result = max(result, values[lane])
    return result


@inline
def _receive(cavity: Pointer, sent: Pointer, states: int, beliefs: Pointer, place: Pointer) -> None:
    """One seat's beliefs, without the message that this factor has sent it."""
    # Beliefs are large sums, and only their differences need to keep their digits.
    level = gather(beliefs, place[0])
    for state in range(states):
        cavity[state] = convert(gather(beliefs + state, place[0]) - level, np.float32) - sent[state]


@inline
def _send(
    new: Pointer, old: Pointer, states: int, pace: float, beliefs: Pointer, place: Pointer
) -> Pointer:
    """Move one seat's message towards `new`, and give the size of the largest change."""
    peak, largest, places = _peak(new, states), floats(0.0), place[0]
    for state in range(states):
        gap = new[state] - peak - old[state]
        moved = old[state] + gap * pace
        size = where(gap > 0.0, gap, floats(0.0) - gap)
        largest = where((size > largest) & (moved > -30.0), size, largest)
        step = convert(moved, np.float64) - convert(old[state], np.float64)
        old[state] = moved
        for lane in range(CHAINS):
            beliefs[places[lane] + state] += step[lane]
    return largest
