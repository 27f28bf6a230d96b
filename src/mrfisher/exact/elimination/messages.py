"""Sum out sites. A message holds, for each labelling of its axes, a weight and moments of Φ.

The moments are those of the part of Φ summed out so far, given that labelling. The cases of a
site's label are merged by the law of total variance, which only adds positive terms, so even a
frozen field keeps all its digits.
"""

import math
from typing import NamedTuple

from mrfisher.exact.elimination import operands
from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.operands import BLOCK, Operands, combine, offset
from mrfisher.exact.elimination.plan import Plan
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.vectors import Pointer, scalars

LINEAR, LOGS, MAXIMA = range(3)
"""Weights are plain numbers; or logs, which are slow but cannot overflow; or logs of maxima."""
SAFE_SPAN = 600
_ALL_BITS = 2**63 - 1


class Messages(NamedTuple):
    """All the messages of one computation.

    Attributes:
        weight_at, marginal_at: Where each site's message starts in `weights` and in `marginals`.
        extremes: (sites, 2) each message's largest weight, and its smallest other than 0.
        weight_bits, extreme_bits: The same as integers, whose comparisons vectorise.
        marginals: The probability of each labelling of a message's axes; or empty.
        factor_marginals: The same for the first so many `potentials`.
        means: How many of the `components` are means. Any others are covariances, row by row.
    """

    mode: int
    potentials: Floats
    weight_at: Integers
    weights: Floats
    weight_bits: Integers
    extremes: Floats
    extreme_bits: Integers
    marginal_at: Integers
    marginals: Floats
    factor_marginals: Floats
    means: int
    components: int
    moments: Floats


class Work(NamedTuple):
    """One thread's room, in rows of BLOCK.

    Attributes:
        cases: A row of weights for each label.
        fixed: The same for the operands that are alike in every block.
        sums: Four rows: the total weight, the weight merged so far, and the old and new shares.
        case: A row for each component of one label's moments.
        rows: (means, n) room for vectors whose outer products add up to the covariance; or empty.
    """

    operands: Operands
    cases: Floats
    fixed: Floats
    sums: Floats
    case: Floats
    rows: Floats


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
                    _gather_moments(plan, tables, messages, work, children, count, length, label)
                    _merge_case(messages, work, start, plan.pitch[site], length, label)
                    if label and work.rows.size:
                        _emit_rows(messages, work, length, label, at, rows)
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


@inline
def _gather_moments(
    plan: Plan,
    tables: Tables,
    messages: Messages,
    work: Work,
    children: int,
    count: int,
    length: int,
    label: int,
) -> None:
    """One label's moments. Given the labels, the operands' parts of Φ are independent, and add."""
    room, case = work.operands, scalars(work.case)
    for component in range(messages.components):
        for entry in range(length):
            case[component * BLOCK + entry] = 0.0
    for operand in range(count):
        source = room.source[operand]
        if operand < children:
            table = scalars(messages.moments) + plan.stack_at[source] * messages.components
            pitch, first, number, weight = plan.pitch[source], 0, messages.components, 1.0
        else:
            layout = scalars(tables.layout) + 5 * source
            table = scalars(tables.features) + layout[1]
            pitch, first, number, weight = layout[2], layout[3], layout[4], tables.weights[source]
        table = table + offset(room, operand, label)
        for component in range(number):
            row = case + (first + component) * BLOCK
            combine(row, length, table + component * pitch, room, operand, weight, False)


@inline
def _merge_case(
    messages: Messages, work: Work, start: int, pitch: int, length: int, label: int
) -> None:
    """Merge one label's moments into the message. `case` is left with the gaps between means."""
    case, out = scalars(work.case), scalars(messages.moments) + start
    weight, merged = scalars(work.cases) + label * BLOCK, scalars(work.sums) + BLOCK
    old, new = merged + BLOCK, merged + 2 * BLOCK
    if label == 0:
        for entry in range(length):
            merged[entry] = weight[entry]
        for component in range(messages.components):
            for entry in range(length):
                out[component * pitch + entry] = case[component * BLOCK + entry]
        return
    for entry in range(length):
        both = merged[entry] + weight[entry]
        inverse = 1 / max(both, 1e-300)
        old[entry], new[entry], merged[entry] = (
            merged[entry] * inverse,
            weight[entry] * inverse,
            both,
        )
    for component in range(messages.means):
        mean, gap = out + component * pitch, case + component * BLOCK
        for entry in range(length):
            gap[entry] -= mean[entry]
            mean[entry] += new[entry] * gap[entry]
    component = messages.means
    for i in range(messages.means if messages.components > messages.means else 0):
        for j in range(i + 1):
            variance, own = out + component * pitch, case + component * BLOCK
            for entry in range(length):
                between = old[entry] * case[i * BLOCK + entry] * case[j * BLOCK + entry]
                variance[entry] = old[entry] * variance[entry] + new[entry] * (own[entry] + between)
            component += 1


@inline
def _emit_rows(messages: Messages, work: Work, length: int, label: int, at: int, used: int) -> None:
    """The merge's between-case term, weighed by the probability of each labelling."""
    total, weight = scalars(work.sums), scalars(work.cases) + label * BLOCK
    old, root = total + 2 * BLOCK, total + 3 * BLOCK
    for entry in range(length):
        share = old[entry] * (weight[entry] / (total[entry] + 1e-300))
        root[entry] = math.sqrt(scalars(messages.marginals)[at + entry] * share)
    for component in range(messages.means):
        row = scalars(work.rows) + (component * work.rows.shape[1] + used)
        for entry in range(length):
            row[entry] = root[entry] * scalars(work.case)[component * BLOCK + entry]
