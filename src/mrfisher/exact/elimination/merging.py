"""The moments in a message: those of the part of Φ summed out so far, given each labelling.

The cases of a site's label are merged by the law of total variance, which only adds positive terms,
so even a frozen field keeps all its digits.
"""

import math

from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.operands import BLOCK, combine, offset
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.elimination.workspace import Messages, Work
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import scalars


@inline
def gather_moments(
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
def merge_case(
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
def emit_rows(messages: Messages, work: Work, length: int, label: int, at: int, used: int) -> None:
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
