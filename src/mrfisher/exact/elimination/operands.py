"""Read a step's tables, a block of the outgoing message at a time.

A block is the message's fastest axes. Within one, each incoming table is constant, or comes in
runs that are contiguous or constant, or needs an index for each entry.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.exact.elimination.plan import Plan
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, scalars

BLOCK = 512
_SHORTEST_RUN = 16


class Operands(NamedTuple):
    """Room to describe the tables of one step: first the messages, then the factors.

    Attributes:
        source: The child that sent a message, or the number of a factor.
        strides: (operands, axes + 1) for each axis of the step, and last for the site summed out.
        within: For each operand, the offset of each entry of a block.
        run: The length of the contiguous runs; minus that of the constant runs; or 0 for neither.
        is_fixed: Whether an operand is the same in every block.
        base: The offset of the current block.
        digits: The labels of the axes outside the block.
    """

    source: Integers
    strides: Integers
    within: Integers
    run: Integers
    is_fixed: Integers
    base: Integers
    digits: Integers


def room_for_operands(most: int, width: int, indices: int) -> Operands:
    def room(*shape: int) -> Integers:
        return np.empty(shape, np.int64)

    index = np.empty(indices, np.int32)
    return Operands(
        room(most), room(most, width + 1), index, room(most), room(most), room(most), room(width)
    )


@inline
def block_shape(plan: Plan, site: int) -> tuple[int, int]:
    """How many of the message's axes are inside a block, and the block's length."""
    inner, length = 0, 1
    for axis in range(plan.axis_start[site], plan.axis_start[site + 1]):
        if length * plan.states[plan.axes[axis]] > BLOCK:
            break
        inner, length = inner + 1, length * plan.states[plan.axes[axis]]
    return inner, length


@inline
def describe(plan: Plan, site: int, room: Operands) -> tuple[int, int]:
    """Fill `room` for this step. Gives the number of messages, and of all operands."""
    count, child = 0, plan.child[site]
    while child >= 0:
        _clear(plan, site, room, count, child)
        stride = 1
        for axis in range(plan.axis_start[child], plan.axis_start[child + 1]):
            _set_stride(plan, site, room, count, plan.axes[axis], stride)
            stride *= plan.states[plan.axes[axis]]
        count, child = count + 1, plan.sibling[child]
    messages = count
    for entry in range(plan.factor_start[site], plan.factor_start[site + 1]):
        factor = plan.factors[entry]
        _clear(plan, site, room, count, factor)
        for seat in range(plan.seat_start[factor], plan.seat_start[factor + 1]):
            _set_stride(plan, site, room, count, plan.seat_site[seat], plan.seat_stride[seat])
        count += 1
    for operand in range(count):
        _index_block(plan, site, room, operand)
    return messages, count


@inline
def _clear(plan: Plan, site: int, room: Operands, operand: int, source: int) -> None:
    room.source[operand], room.strides[operand, -1] = source, 0
    for axis in range(plan.axis_start[site + 1] - plan.axis_start[site]):
        room.strides[operand, axis] = 0


@inline
def _set_stride(
    plan: Plan, site: int, room: Operands, operand: int, other: int, stride: int
) -> None:
    if other == site:
        room.strides[operand, -1] = stride
    for axis in range(plan.axis_start[site], plan.axis_start[site + 1]):
        if plan.axes[axis] == other:
            room.strides[operand, axis - plan.axis_start[site]] = stride


@inline
def _index_block(plan: Plan, site: int, room: Operands, operand: int) -> None:
    inner, length = block_shape(plan, site)
    index = scalars(room.within) + operand * length
    index[0], done, contiguous, constant = 0, 1, 1, 1
    for axis in range(inner):
        states, stride = (
            plan.states[plan.axes[plan.axis_start[site] + axis]],
            room.strides[operand, axis],
        )
        for entry in range(done * (states - 1)):
            index[entry + done] = index[entry] + stride
        contiguous *= states if contiguous == done and stride == done else 1
        constant *= states if constant == done and stride == 0 else 1
        done *= states
    room.is_fixed[operand] = True
    for axis in range(inner, plan.axis_start[site + 1] - plan.axis_start[site]):
        room.is_fixed[operand] &= room.strides[operand, axis] == 0
    if constant == length or constant >= _SHORTEST_RUN:
        room.run[operand] = -constant
    else:
        room.run[operand] = contiguous if contiguous >= _SHORTEST_RUN else 0


@inline
def seek(plan: Plan, site: int, room: Operands, count: int, inner: int, block: int) -> None:
    """Point the operands at a block."""
    for operand in range(count):
        room.base[operand] = 0
    for axis in range(inner, plan.axis_start[site + 1] - plan.axis_start[site]):
        states = plan.states[plan.axes[plan.axis_start[site] + axis]]
        room.digits[axis], block = block % states, block // states
        for operand in range(count):
            room.base[operand] += room.digits[axis] * room.strides[operand, axis]


@inline
def advance(plan: Plan, site: int, room: Operands, count: int, inner: int) -> None:
    """Point the operands at the next block, as an odometer turns."""
    for axis in range(inner, plan.axis_start[site + 1] - plan.axis_start[site]):
        wraps = room.digits[axis] + 1 == plan.states[plan.axes[plan.axis_start[site] + axis]]
        turn = -room.digits[axis] if wraps else 1
        room.digits[axis] += turn
        for operand in range(count):
            room.base[operand] += turn * room.strides[operand, axis]
        if not wraps:
            break


@inline
def offset(room: Operands, operand: int, label: int) -> int:
    """Where the current block starts in an operand, for one label of the site summed out."""
    return room.base[operand] + label * room.strides[operand, -1]


@inline
def combine(
    block: Pointer,
    length: int,
    table: Pointer,
    room: Operands,
    operand: int,
    scale: float,
    multiply: bool,
) -> None:
    """Multiply the block by, or add to it, `scale` × the operand's entries."""
    index, run = scalars(room.within) + operand * length, room.run[operand]
    if run == 0:
        for entry in range(length):
            block[entry] = _combined(block[entry], scale * table[index[entry]], multiply)
        return
    start = 0
    while start < length:
        target, source = block + start, table + index[start]
        if run > 0:
            for entry in range(run):
                target[entry] = _combined(target[entry], scale * source[entry], multiply)
        else:
            value = scale * source[0]
            for entry in range(-run):
                target[entry] = _combined(target[entry], value, multiply)
        start += abs(run)


@inline
def add_back(block: Pointer, length: int, table: Pointer, room: Operands, operand: int) -> None:
    """Add each entry of the block to the operand's entry that it would read."""
    index, run = scalars(room.within) + operand * length, room.run[operand]
    if run == 0:
        for entry in range(length):
            table[index[entry]] += block[entry]
        return
    start = 0
    while start < length:
        source, target = block + start, table + index[start]
        if run > 0:
            for entry in range(run):
                target[entry] += source[entry]
        else:
            target[0] += _total(source, -run)
        start += abs(run)


@inline
def _total(values: Pointer, length: int) -> float:
    a = b = c = d = 0.0
    for four in range(length >> 2):
        own = values + 4 * four
        a, b, c, d = a + own[0], b + own[1], c + own[2], d + own[3]
    for entry in range(length & -4, length):
        a += values[entry]
    return (a + b) + (c + d)


@inline
def _combined(first: float, second: float, multiply: bool) -> float:
    return first * second if multiply else first + second
