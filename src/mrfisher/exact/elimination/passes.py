"""Run a plan: cut it into pieces that threads can share and Ctrl-C can interrupt."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.messages import (
    LINEAR,
    LOGS,
    SAFE_SPAN,
    pass_messages,
)
from mrfisher.exact.elimination.operands import BLOCK, room_for_operands
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.elimination.workspace import Messages, Work
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers, aligned_zeros, starts
from mrfisher.runtime.execution import Run

MOST_CARRIED = 5
"""Up to this many parameters, messages carry the covariance. More would make them too large, so it
is summed from outer products instead, weighed by marginals that two more passes find."""

_PIECE_WORK = 2e6
_MOST_PARTS = 16
_PIECE_ROW_VALUES = 2**21


def components_for(parameters: int) -> int:
    return parameters + (parameters * (parameters + 1) // 2 if parameters <= MOST_CARRIED else 0)


def cell_seconds(parameters: int) -> float:
    """The nominal time for each cell of the tables that are summed."""
    nanoseconds = 0.7 + 1.3 * components_for(parameters)
    return 1e-9 * (nanoseconds + (parameters > MOST_CARRIED) * (3 + 0.012 * parameters**2))


def bytes_needed(plan: Plan, parameters: int) -> float:
    weights = plan.stack_size if parameters <= MOST_CARRIED else 2 * plan.pitch.sum(dtype=float)
    return 8.0 * (weights + plan.stack_size * components_for(parameters))


class Upward(NamedTuple):
    """The messages, the log of the total weight, and room for the covariance."""

    messages: Messages
    log_c: float
    covariance: Floats


def pass_up(
    plan: Plan, tables: Tables, run: Run, keep: bool, parameters: int = 0, mode: int = LINEAR
) -> Upward:
    """Unless the messages are to be kept, they share room. Plain numbers give way to logs."""
    if mode == LINEAR and tables.spans.max(initial=0) > SAFE_SPAN:
        mode = LOGS
    weight_at = starts(plan.pitch)[:-1] if keep else plan.stack_at
    weights = np.empty(plan.pitch.sum() if keep else plan.stack_size)
    extremes, nothing, components = (
        np.ones((len(plan.steps), 2)),
        np.empty(0),
        components_for(parameters),
    )
    messages = Messages(
        mode,
        np.exp(tables.potentials) if mode == LINEAR else tables.potentials,
        weight_at,
        weights,
        weights.view(np.int64),
        extremes,
        extremes.view(np.int64),
        weight_at,
        nothing,
        nothing,
        parameters,
        components,
        np.empty(plan.stack_size * components),
    )
    log_scale, products = _run_pass(plan, tables, messages, False, run)
    if np.isnan(log_scale):
        del messages, weights
        return pass_up(plan, tables, run, keep, parameters, LOGS)
    last = weights[weight_at[-1]] if log_scale > -np.inf else 1
    return Upward(
        messages,
        float(tables.offset + log_scale + (np.log(last) if mode == LINEAR else last)),
        products,
    )


def pass_down(
    plan: Plan, tables: Tables, messages: Messages, run: Run, keep: bool, potentials: int = 0
) -> Messages:
    """With the marginals of the first so many `potentials`, and if kept of all messages."""
    messages = messages._replace(
        marginal_at=messages.weight_at if keep else plan.stack_at,
        marginals=np.empty(len(messages.weights) if keep else plan.stack_size),
        factor_marginals=np.zeros(potentials),
    )
    messages.marginals[messages.marginal_at[-1]] = 1
    _run_pass(plan, tables, messages, True, run)
    return messages


def eliminate(
    plan: Plan, tables: Tables, parameters: int, run: Run
) -> tuple[float, Floats, Floats]:
    """log C, and the mean and covariance of the statistics. With 0 `parameters`, only log C."""
    components = components_for(parameters)
    if parameters <= MOST_CARRIED:
        messages, log_c, covariance = pass_up(plan, tables, run, False, parameters)
    else:
        messages, log_c, _ = pass_up(plan, tables, run, True)
        messages = pass_down(plan, tables, messages, run, True)._replace(
            means=parameters, components=components, moments=np.empty(plan.stack_size * components)
        )
        covariance = _run_pass(plan, tables, messages, False, run)[1]
    moments = messages.moments[plan.stack_at[-1] * components :][:components]
    if parameters <= MOST_CARRIED:
        rows, columns = np.tril_indices(parameters)
        covariance[rows, columns] = covariance[columns, rows] = moments[parameters:]
    return log_c, moments[:parameters].copy(), covariance


def _run_pass(
    plan: Plan, tables: Tables, messages: Messages, downward: bool, run: Run
) -> tuple[float, Floats]:
    """The log of the scale taken out of the weights, and the sum of the rows' outer products."""
    steps = plan.steps[::-1].copy() if downward else plan.steps
    operands = _count_operands(plan)[steps]
    sizes, states = plan.size[steps], plan.states[steps]
    work = (sizes + 50.0) * states * (operands + 3 * messages.components)
    rows = sizes * (states - 1) * (messages.means > MOST_CARRIED)
    share = np.maximum(
        work / (_MOST_PARTS * _PIECE_WORK), rows * messages.means / _PIECE_ROW_VALUES
    )
    # A large step is a piece by itself, in parts. Small ones run together.
    large = (work > 2 * _PIECE_WORK) | (share > 1)
    group = np.cumsum(share).astype(np.int64) + np.cumsum(large | np.roll(large, 1))
    bounds = [*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), len(steps)]

    log_scale, products = 0.0, np.zeros((messages.means,) * 2)
    done = np.cumsum(work) / max(float(work.sum()), 1)
    for begin, end in itertools.pairwise(bounds):
        parts = 1
        if large[begin] and not downward:  # Downward, the parts would add to the same entries.
            wanted = max(min(work[begin] / _PIECE_WORK, _MOST_PARTS), share[begin])
            parts = 1 << int(np.log2(wanted))
        piece = slice(begin, end)
        room = (
            int(operands[piece].max()),
            int((operands[piece] * np.minimum(sizes[piece], BLOCK)).max()),
            int(states[piece].max()),
            int(rows[piece].sum() // parts + BLOCK * states[begin] * rows[piece].any()),
        )
        task = partial(_run_part, plan, tables, messages, steps[piece], room, downward, parts)
        scales, outer, tops, leasts = zip(
            *(run.threads.map if parts > 1 else map)(task, range(parts)), strict=True
        )
        log_scale, products = log_scale + sum(scales), products + sum(outer)
        if not np.isfinite(log_scale):
            break
        if not downward:
            messages.extreme_bits[steps[end - 1]] = max(tops), min(leasts)
        progress.report("Eliminating", done[end - 1])
    return log_scale, products


def _count_operands(plan: Plan) -> Integers:
    return np.diff(plan.factor_start) + np.bincount(plan.parent[:-1], minlength=len(plan.parent))


def _run_part(
    plan: Plan,
    tables: Tables,
    messages: Messages,
    sites: Integers,
    room: tuple[int, int, int, int],
    downward: bool,
    parts: int,
    part: int,
) -> tuple[float, Floats, int, int]:
    most_operands, indices, states, rows = room
    width = int((plan.axis_start[sites + 1] - plan.axis_start[sites]).max())
    cases, fixed, sums, case = (
        aligned_zeros((n, BLOCK), float) for n in (states, states, 4, messages.components)
    )
    operands = room_for_operands(most_operands, width, indices)
    work = Work(operands, cases, fixed, sums, case, np.empty((messages.means, rows)))
    log_scale, used, top, least = pass_messages(
        plan, tables, messages, work, sites, part, parts, downward
    )
    return log_scale, work.rows[:, :used] @ work.rows[:, :used].T, top, least
