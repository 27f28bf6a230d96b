"""Run a plan: cut it into pieces that threads can share and Ctrl-C can interrupt."""

import itertools
from functools import partial

import numpy as np

from mrfisher.exact.elimination.factors import Tables
from mrfisher.exact.elimination.messages import Messages, Work, pass_messages
from mrfisher.exact.elimination.operands import BLOCK, room_for_operands
from mrfisher.exact.elimination.plan import Plan
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers, aligned_zeros, starts
from mrfisher.runtime.execution import Run

MOST_CARRIED = 5
"""Up to this many parameters, messages carry the covariance. More would make them too large, so it
is summed from outer products instead, weighed by marginals that two more passes find."""

_SAFE_SPAN = 600
_PIECE_WORK = 2e6
_MOST_PARTS = 16
_PIECE_ROW_VALUES = 2**21


def components_for(parameters: int) -> int:
    return parameters + (parameters * (parameters + 1) // 2 if parameters <= MOST_CARRIED else 0)


def bytes_needed(plan: Plan, parameters: int) -> float:
    weights = plan.stack_size if parameters <= MOST_CARRIED else 2 * plan.pitch.sum(dtype=float)
    return 8.0 * (weights + plan.stack_size * components_for(parameters))


def needs_logs(plan: Plan, tables: Tables) -> bool:
    """Whether the weights in one step could span more than a float can.

    A table over some sites spans no more than all the factors that touch those sites do.
    """
    spans = np.repeat(tables.spans, np.diff(plan.seat_start))
    by_site = np.bincount(plan.seat_site, spans, len(plan.steps))
    owner = np.repeat(np.arange(len(plan.steps)), np.diff(plan.axis_start))
    by_step = by_site + np.bincount(owner, by_site[plan.axes], len(by_site))
    return bool(by_step.max() > _SAFE_SPAN)


def eliminate(
    plan: Plan, tables: Tables, parameters: int, run: Run
) -> tuple[float, Floats, Floats]:
    """log C, and the mean and covariance of the statistics. With 0 `parameters`, only log C."""
    in_logs, carried = needs_logs(plan, tables), parameters <= MOST_CARRIED
    components = components_for(parameters)
    weight_at = plan.stack_at if carried else starts(plan.pitch)[:-1]
    weights = np.empty(plan.stack_size if carried else plan.pitch.sum())
    messages = Messages(
        in_logs,
        tables.potentials if in_logs else np.exp(tables.potentials),
        weight_at,
        weights,
        np.zeros(0 if carried else len(weights)),
        parameters,
        components,
        np.empty(plan.stack_size * components),
    )
    if not carried:
        bare = messages._replace(means=0, components=0)
        _run_pass(plan, tables, bare, False, run)
        messages.marginals[weight_at[-1]] = 1
        _run_pass(plan, tables, bare, True, run)
    log_scale, covariance = _run_pass(plan, tables, messages, False, run)

    last = weights[weight_at[-1]]
    moments = messages.moments[plan.stack_at[-1] * components :][:components]
    if carried:
        rows, columns = np.tril_indices(parameters)
        covariance[rows, columns] = covariance[columns, rows] = moments[parameters:]
    log_c = tables.offset + log_scale + (last if in_logs else np.log(last))
    return float(log_c), moments[:parameters].copy(), covariance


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
    done = np.cumsum(work) / work.sum()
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
        for part_scale, part_products in (run.threads.map if parts > 1 else map)(
            task, range(parts)
        ):
            log_scale, products = log_scale + part_scale, products + part_products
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
) -> tuple[float, Floats]:
    most_operands, indices, states, rows = room
    width = int((plan.axis_start[sites + 1] - plan.axis_start[sites]).max())
    cases, sums, case = (aligned_zeros((n, BLOCK), float) for n in (states, 4, messages.components))
    operands = room_for_operands(most_operands, width, indices)
    work = Work(operands, cases, sums, case, np.empty((messages.means, rows)))
    log_scale, used = pass_messages(plan, tables, messages, work, sites, part, parts, downward)
    return log_scale, work.rows[:, :used] @ work.rows[:, :used].T
