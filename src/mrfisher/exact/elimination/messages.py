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


class Messages(NamedTuple):
    """All the messages of one computation.

    Attributes:
        in_logs: Whether weights and potentials are logs, which is slower but cannot overflow.
        weight_at: Where each site's message starts in `weights` and in `marginals`.
        marginals: The probability of each labelling of a message's axes; or empty.
        means: How many of the `components` are means. Any others are covariances, row by row.
    """

    in_logs: bool
    potentials: Floats
    weight_at: Integers
    weights: Floats
    marginals: Floats
    means: int
    components: int
    moments: Floats


class Work(NamedTuple):
    """One thread's room, in rows of BLOCK.

    Attributes:
        cases: A row of weights for each label.
        sums: Four rows: the total weight, the weight merged so far, and the old and new shares.
        case: A row for each component of one label's moments.
        rows: (means, n) room for vectors whose outer products add up to the covariance; or empty.
    """

    operands: Operands
    cases: Floats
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
) -> tuple[float, int]:
    """Do one of `parts` shares of the steps for these sites.

    Upward it makes their messages. Downward it adds their children's marginals. It gives the log of
    the scale taken out of the weights, and the number of `rows` used.
    """
    room, log_scale, rows = work.operands, 0.0, 0
    for site in sites:
        children, count = operands.describe(plan, site, room)
        inner, length = operands.block_shape(plan, site)
        blocks = plan.size[site] // length
        first = blocks * part // parts
        operands.seek(plan, site, room, count, inner, first)
        for operand in range(children if part == 0 else 0):
            scale = messages.weights[messages.weight_at[room.source[operand]]]
            log_scale += scale if messages.in_logs else math.log(scale)

        for block in range(first, blocks * (part + 1) // parts):
            for label in range(plan.states[site]):
                _weigh_case(tables, messages, work, children, count, length, label)
            at = messages.weight_at[site] + block * length
            _sum_cases(messages, work, plan.states[site], length, at)
            if downward:
                _share_marginals(messages, work, plan.states[site], children, length, at)
            elif messages.components:
                start = plan.stack_at[site] * messages.components + block * length
                for label in range(plan.states[site]):
                    _gather_moments(plan, tables, messages, work, children, count, length, label)
                    _merge_case(messages, work, start, plan.pitch[site], length, label)
                    if label and work.rows.size:
                        _emit_rows(messages, work, length, label, at, rows)
                        rows += length
            operands.advance(plan, site, room, count, inner)
    return log_scale, rows


@inline
def _weigh_case(
    tables: Tables,
    messages: Messages,
    work: Work,
    children: int,
    count: int,
    length: int,
    label: int,
) -> None:
    """The product of the operands for one label. Each message is divided by its first entry."""
    room, case, in_logs = work.operands, scalars(work.cases) + label * BLOCK, messages.in_logs
    common = 0.0 if in_logs else 1.0
    for operand in range(count):
        table = _weights_of(tables, messages, room, operand, children)
        if in_logs and operand < children:
            common -= table[0]
        if room.run[operand] == -length:
            value = table[offset(room, operand, label)]
            if in_logs:
                common += value
            else:
                common *= value / table[0]
    for entry in range(length):
        case[entry] = common
    for operand in range(count):
        if room.run[operand] != -length:
            table = _weights_of(tables, messages, room, operand, children)
            block = table + offset(room, operand, label)
            if in_logs:
                combine(case, length, block, room, operand, 1.0, False)
            else:
                combine(case, length, block, room, operand, 1 / table[0], True)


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
    if messages.in_logs:
        for entry in range(length):
            top, plain = cases[entry], 0.0
            for label in range(1, states):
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
def _share_marginals(
    messages: Messages, work: Work, states: int, children: int, length: int, at: int
) -> None:
    room, marginals, total = work.operands, scalars(messages.marginals), scalars(work.sums)
    for label in range(states):
        case = scalars(work.cases) + label * BLOCK
        for operand in range(children):
            theirs = marginals + (
                messages.weight_at[room.source[operand]] + offset(room, operand, label)
            )
            index = scalars(room.within) + operand * length
            for entry in range(length):
                theirs[index[entry]] += marginals[at + entry] * (case[entry] / total[entry])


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
        share = old[entry] * (weight[entry] / total[entry])
        root[entry] = math.sqrt(scalars(messages.marginals)[at + entry] * share)
    for component in range(messages.means):
        row = scalars(work.rows) + (component * work.rows.shape[1] + used)
        for entry in range(length):
            row[entry] = root[entry] * scalars(work.case)[component * BLOCK + entry]
