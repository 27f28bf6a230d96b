"""What summing out the sites in one order involves, worked out before any table is made.

Summing out a site leaves a message: a table over the sites, still to come, that it is now tied to.
The message goes to the first of those, so the sites form a tree. Here they are numbered in the
order of elimination, and one more site, with one state, is the root of everything.
"""

from typing import NamedTuple

import numpy as np

from mrfisher.exact.elimination.factors import Scopes
from mrfisher.runtime.arrays import Integers, starts
from mrfisher.runtime.jit import inline, kernel

_PADDING = 40
"""Keeps the components of a large message from falling on the same cache lines."""


class Plan(NamedTuple):
    """Unless stated, there is one entry for each site; `*_start` arrays have one more.

    Attributes:
        order: The number that each site has outside the plan.
        steps: The sites in an order in which each subtree is finished before the next begins.
        axes: The sites of each message, fastest-changing first.
        parent: Where the message goes.
        child, sibling: The first site that sends its message here, and the next; or −1.
        factors: The factors whose first site is this one.
        pitch: The message's size with its padding.
        stack_at: Where the message lies, if room is reused once a message has been read.
        seat_start, seat_site, seat_stride: The factors' scopes, in this numbering.
    """

    order: Integers
    steps: Integers
    states: Integers
    axis_start: Integers
    axes: Integers
    parent: Integers
    child: Integers
    sibling: Integers
    factor_start: Integers
    factors: Integers
    size: Integers
    pitch: Integers
    stack_at: Integers
    seat_start: Integers
    seat_site: Integers
    seat_stride: Integers

    @property
    def cells(self) -> float:
        """The entries of all the tables that are summed: a measure of the work."""
        return float(self.size @ self.states.astype(float))

    @property
    def stack_size(self) -> int:
        return int((self.stack_at + self.pitch).max())


def make_plan(scopes: Scopes, states: Integers, order: Integers, largest: int) -> Plan | None:
    """The plan for this order, or None if a message would have over `largest` entries."""
    count = len(order)
    rank = np.empty(count, np.int64)
    rank[order] = np.arange(count)
    seat_site = rank[scopes.site]
    owner = np.minimum.reduceat(seat_site, scopes.start[:-1])

    def per_site(fill: int, extra: int = 1) -> Integers:
        return np.full(count + extra, fill, np.int64)

    plan = Plan(
        order=order.astype(np.int64),
        steps=per_site(0),
        states=np.append(states[order], 1),
        axis_start=per_site(0, extra=2),
        axes=np.empty((count + 1) * min(largest.bit_length() + 1, count), np.int32),
        parent=per_site(-1),
        child=per_site(-1),
        sibling=per_site(-1),
        factor_start=starts(np.bincount(owner, minlength=count + 1)),
        factors=np.argsort(owner, kind="stable"),
        size=per_site(1),
        pitch=per_site(1),
        stack_at=per_site(0),
        seat_start=scopes.start,
        seat_site=seat_site,
        seat_stride=scopes.stride,
    )
    if not _shape_messages(plan, per_site(-1), largest):
        return None
    _stack_messages(plan, per_site(0))
    return plan._replace(axes=plan.axes[: plan.axis_start[-1]].copy())


@kernel
def _shape_messages(plan: Plan, seen_at: Integers, largest: int) -> bool:
    parent, root = plan.parent, len(plan.parent) - 1
    for site in range(root):
        begin = end = plan.axis_start[site]
        seen_at[site] = site
        child, hole = plan.child[site], -1
        while child >= 0:
            for axis in range(plan.axis_start[child], plan.axis_start[child + 1]):
                if plan.axes[axis] == site and child == plan.child[site]:
                    hole = end
                end = _add_axis(plan, seen_at, site, plan.axes[axis], end, largest)
            child = plan.sibling[child]
        inherited = end
        for entry in range(plan.factor_start[site], plan.factor_start[site + 1]):
            factor = plan.factors[entry]
            for seat in range(plan.seat_start[factor], plan.seat_start[factor + 1]):
                end = _add_axis(plan, seen_at, site, plan.seat_site[seat], end, largest)
        if plan.size[site] > largest:
            return False
        # A new site takes the axis that this one leaves, so that the others keep their strides.
        if hole >= 0 and end > inherited:
            new = plan.axes[end - 1]
            for axis in range(end - 1, hole, -1):
                plan.axes[axis] = plan.axes[axis - 1]
            plan.axes[hole] = new

        plan.axis_start[site + 1], parent[site] = end, root
        for axis in range(begin, end):
            parent[site] = min(parent[site], plan.axes[axis])
        plan.pitch[site] = plan.size[site] + (_PADDING if plan.size[site] >= 512 else 0)
        first = plan.child[parent[site]]
        if first < 0 or plan.size[site] >= plan.size[first]:  # The largest message stays first.
            plan.sibling[site], plan.child[parent[site]] = first, site
        else:
            plan.sibling[site], plan.sibling[first] = plan.sibling[first], site
    plan.axis_start[root + 1] = plan.axis_start[root]
    return True


@inline
def _add_axis(plan: Plan, seen_at: Integers, site: int, other: int, end: int, largest: int) -> int:
    if seen_at[other] == site or plan.size[site] > largest:
        return end
    seen_at[other], plan.axes[end] = site, other
    plan.size[site] *= plan.states[other]
    return end + 1


@kernel
def _stack_messages(plan: Plan, on_upper: Integers) -> None:
    """Walk the tree, children first. Alternate generations use two stacks, so nothing is copied."""
    parent, root = plan.parent, len(plan.parent) - 1
    for site in range(root - 1, -1, -1):
        on_upper[site] = 1 - on_upper[parent[site]]
    upper = lower = lower_peak = 0
    site, descending = root, True
    for step in range(root + 1):
        while descending and plan.child[site] >= 0:
            site = plan.child[site]
        plan.steps[step] = site
        freed, child = 0, plan.child[site]
        while child >= 0:
            freed, child = freed + plan.pitch[child], plan.sibling[child]
        if on_upper[site]:
            plan.stack_at[site], upper, lower = upper, upper + plan.pitch[site], lower - freed
        else:
            plan.stack_at[site], lower, upper = lower, lower + plan.pitch[site], upper - freed
        lower_peak = max(lower_peak, lower)
        descending = plan.sibling[site] >= 0
        site = plan.sibling[site] if descending else parent[site]
    for site in range(root + 1):
        plan.stack_at[site] += on_upper[site] * lower_peak
