"""Choose labels in the reverse order of elimination: the likeliest ones, or exact draws."""

import math

from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.messages import LINEAR
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.elimination.workspace import Messages
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import inline, kernel


@kernel
def decode(
    plan: Plan, tables: Tables, messages: Messages, uniforms: Floats, room: Floats, out: Integers
) -> None:
    """Fill each row of `out`, in the plan's numbering. With no `uniforms`, take the likeliest."""
    for row, labels in enumerate(out):
        for site in range(len(labels) - 1, -1, -1):
            states, best = plan.states[site], 0
            for label in range(states):
                labels[site] = label
                room[label] = _weight(plan, tables, messages, labels, site)
                best = label if room[label] > room[best] else best
            if len(uniforms):
                top, total = room[best], 0.0
                for label in range(states):
                    total += room[label] if messages.mode == LINEAR else math.exp(room[label] - top)
                    room[label] = total
                best = 0
                while room[best] <= uniforms[row, site] * total and room[best] < total:
                    best += 1
            labels[site] = best


@inline
def _weight(plan: Plan, tables: Tables, messages: Messages, labels: Integers, site: int) -> float:
    is_linear, child = messages.mode == LINEAR, plan.child[site]
    weight = 1.0 if is_linear else 0.0
    while child >= 0:
        at, stride = messages.weight_at[child], 1
        for axis in plan.axes[plan.axis_start[child] : plan.axis_start[child + 1]]:
            at, stride = at + stride * labels[axis], stride * plan.states[axis]
        value, child = (
            (
                messages.weights[at] / messages.extremes[child, 0]
                if is_linear
                else messages.weights[at]
            ),
            plan.sibling[child],
        )
        weight = weight * value if is_linear else weight + value
    for factor in plan.factors[plan.factor_start[site] : plan.factor_start[site + 1]]:
        at = tables.layout[factor, 0]
        for seat in range(plan.seat_start[factor], plan.seat_start[factor + 1]):
            at += plan.seat_stride[seat] * labels[plan.seat_site[seat]]
        weight = weight * messages.potentials[at] if is_linear else weight + messages.potentials[at]
    return weight
