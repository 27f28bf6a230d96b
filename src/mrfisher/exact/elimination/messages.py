"""Sum out sites. A message holds, for each labelling of its axes, a weight and moments of Φ."""

import math

from mrfisher.exact.elimination import operands
from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.merging import emit_rows, gather_moments, merge_case
from mrfisher.exact.elimination.operands import BLOCK, Operands, combine, offset
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.elimination.workspace import Messages, Work
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.vectors import Pointer, scalars

LINEAR, LOGS, MAXIMA = range(3)
"""Weights are plain numbers; or logs, which are slow but cannot overflow; or logs of maxima."""
SAFE_SPAN = 600
_ALL_BITS = 2**63 - 1


@kernel
def pass_messages(
    plan: Plan,
    tables: Tables,
    messages: Messages,
    work: Work,
    sites: Integers,
    part: int,
    parts: int,
    downward: bool,
) -> tuple[float, int, int, int]:
    """Do one of `parts` shares of the steps for these sites.

    Upward it makes their messages. Downward it adds their children's marginals. It gives the log of
    the scale taken out of the weights, which is NaN if they would overflow; the number of `rows`
    used; and this share of the last message's `extreme_bits`.
    """
    room, log_scale, rows, top, least = work.operands, 0.0, 0, 0, 0
    for site in sites:
        children, count = operands.describe(plan, site, room)
        inner, length = operands.block_shape(plan, site)
        blocks = plan.size[site] // length
        first = blocks * part // parts
        operands.seek(plan, site, room, count, inner, first)
        states, top, least = plan.states[site], 0, _ALL_BITS
        scale = _scale_of(tables, messages, room, children, count)
        if not math.isfinite(scale):
            return scale, 0, 0, 0
        log_scale += scale if part == 0 else 0.0
        for label in range(states):
            _weigh_case(tables, messages, work, children, count, length, label, True)
        for operand in range(children if downward else 0):
            theirs = scalars(messages.marginals) + messages.marginal_at[room.source[operand]]
            for entry in range(plan.size[room.source[operand]]):
                theirs[entry] = 0.0

        for block in range(first, blocks * (part + 1) // parts):
            for label in range(states):
                _weigh_case(tables, messages, work, children, count, length, label, False)
            at = messages.weight_at[site] + block * length
            if downward:
                _case_marginals(messages, work, states, length, at, site, block)
                _share_marginals(tables, messages, work, states, children, count, length)
                operands.advance(plan, site, room, count, inner)
                continue
            _sum_cases(messages, work, states, length, at)
            bits = scalars(messages.weight_bits) + at
            for entry in range(length if messages.mode == LINEAR else 0):
                top, least = max(top, bits[entry]), min(least, (bits[entry] - 1) & _ALL_BITS)
            if messages.components:
                start = plan.stack_at[site] * messages.components + block * length
                for label in range(plan.states[site]):
                    gather_moments(plan, tables, messages, work, children, count, length, label)
                    merge_case(messages, work, start, plan.pitch[site], length, label)
                    if label and work.rows.size:
                        emit_rows(messages, work, length, label, at, rows)
                        rows += length
            operands.advance(plan, site, room, count, inner)
        if not downward:
            messages.extreme_bits[site, 0], messages.extreme_bits[site, 1] = top, least
    return log_scale, rows, top, least


@inline
def _scale_of(
    tables: Tables, messages: Messages, room: Operands, children: int, count: int
) -> float:
    """The log of what the messages are divided by. NaN if their product could leave the floats."""
    log_scale = span = 0.0
    for operand in range(count if messages.mode == LINEAR else 0):
        source = room.source[operand]
        if operand >= children:
            span += tables.spans[source]
            continue
        log_top = math.log(messages.extremes[source, 0])
        log_scale, span = (
            log_scale + log_top,
            span + log_top - math.log(messages.extremes[source, 1]),
        )
    for operand in range(children if messages.mode == LOGS else 0):
        log_scale += _level(_weights_of(tables, messages, room, operand, children))
    return math.nan if span > SAFE_SPAN else log_scale


@inline
def _level(logs: Pointer) -> float:
    return logs[0] if logs[0] > -math.inf else 0.0


@inline
def _weigh_case(
    tables: Tables,
    messages: Messages,
    work: Work,
    children: int,
    count: int,
    length: int,
    label: int,
    fixed: bool,
) -> None:
    """For one label, the product of the `fixed` operands, or else that times all the others."""
    room, is_linear = work.operands, messages.mode == LINEAR
    base = scalars(work.fixed) + label * BLOCK
    case = base if fixed else scalars(work.cases) + label * BLOCK
    common = 1.0 if is_linear else 0.0
    for operand in range(count):
        table = _weights_of(tables, messages, room, operand, children)
        if messages.mode == LOGS and operand < children and fixed:
            common -= _level(table)
        if room.is_fixed[operand] == fixed and room.run[operand] == -length:
            value = table[offset(room, operand, label)]
            common = (
                common * (value * _unit(messages, room, operand, children))
                if is_linear
                else common + value
            )
    if fixed:
        for entry in range(length):
            case[entry] = common
    elif is_linear:
        for entry in range(length):
            case[entry] = base[entry] * common
    else:
        for entry in range(length):
            case[entry] = base[entry] + common
    for operand in range(count):
        if room.is_fixed[operand] == fixed and room.run[operand] != -length:
            table = _weights_of(tables, messages, room, operand, children)
            block = table + offset(room, operand, label)
            if is_linear:
                unit = _unit(messages, room, operand, children)
                combine(case, length, block, room, operand, unit, True)
            else:
                combine(case, length, block, room, operand, 1.0, False)


@inline
def _unit(messages: Messages, room: Operands, operand: int, children: int) -> float:
    return 1 / messages.extremes[room.source[operand], 0] if operand < children else 1.0


@inline
def _weights_of(
    tables: Tables, messages: Messages, room: Operands, operand: int, children: int
) -> Pointer:
    if operand < children:
        return scalars(messages.weights) + messages.weight_at[room.source[operand]]
    return scalars(messages.potentials) + tables.layout[room.source[operand], 0]


@inline
def _sum_cases(messages: Messages, work: Work, states: int, length: int, at: int) -> None:
    """Write the block's weights, and leave the cases and their total as plain numbers."""
    cases, total, out = scalars(work.cases), scalars(work.sums), scalars(messages.weights) + at
    if messages.mode == MAXIMA:
        for entry in range(length):
            out[entry] = cases[entry]
        for label in range(1, states):
            for entry in range(length):
                other = cases[label * BLOCK + entry]
                out[entry] = other if other > out[entry] else out[entry]
        return
    if messages.mode == LOGS:
        for entry in range(length):
            top, plain = -1e300, 0.0
            for label in range(states):
                top = max(top, cases[label * BLOCK + entry])
            for label in range(states):
                cases[label * BLOCK + entry] = math.exp(cases[label * BLOCK + entry] - top)
                plain += cases[label * BLOCK + entry]
            total[entry], out[entry] = plain, top + math.log(plain)
        return
    so_far = cases
    for label in range(1, states - 1):
        for entry in range(length):
            total[entry] = so_far[entry] + cases[label * BLOCK + entry]
        so_far = total
    last = cases + (states - 1) * BLOCK
    for entry in range(length):
        out[entry] = total[entry] = so_far[entry] + last[entry] if states > 1 else last[entry]


@inline
def _case_marginals(
    messages: Messages, work: Work, states: int, length: int, at: int, site: int, block: int
) -> None:
    """Turn each case's weights into probabilities."""
    weights, ratio = scalars(messages.weights) + at, scalars(work.sums)
    own = scalars(messages.marginals) + (messages.marginal_at[site] + block * length)
    if messages.mode == LOGS:
        _sum_cases(messages, work, states, length, at)
        weights = ratio
    for entry in range(length):
        ratio[entry] = own[entry] / (weights[entry] + 1e-300)
    for label in range(states):
        case = scalars(work.cases) + label * BLOCK
        for entry in range(length):
            case[entry] *= ratio[entry]


@inline
def _share_marginals(
    tables: Tables,
    messages: Messages,
    work: Work,
    states: int,
    children: int,
    count: int,
    length: int,
) -> None:
    room = work.operands
    for operand in range(count):
        source = room.source[operand]
        if operand < children:
            theirs = scalars(messages.marginals) + messages.marginal_at[source]
        elif tables.layout[source, 0] < len(messages.factor_marginals):
            theirs = scalars(messages.factor_marginals) + tables.layout[source, 0]
        else:
            continue
        for label in range(states):
            case = scalars(work.cases) + label * BLOCK
            operands.add_back(case, length, theirs + offset(room, operand, label), room, operand)
