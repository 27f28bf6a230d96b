"""The elimination engine: find a good order, predict its cost, and run it."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from mrfisher.diagnostics.moments import Moments
from mrfisher.exact.elimination import orders, passes
from mrfisher.exact.elimination.factors import scopes_of, table_cells, tables_at
from mrfisher.exact.elimination.plan import Plan, make_plan
from mrfisher.exact.offer import Declined, Offer
from mrfisher.graphs.adjacency import adjacency
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.memory import require_memory

_LARGEST_MESSAGE = 2**29
_SECONDS_PER_SITE = 1e-6
_SECONDS_PER_SET_OPERATION = 4e-7
_LONGEST_SEARCH = 2.0
_NOT_WORTH_SEARCHING = 0.02

# A plan does not depend on θ. With it goes the number of seconds that the search was allowed.
_plans: WeakKeyDictionary[Model, tuple[Plan | None, float]] = WeakKeyDictionary()


def offer_elimination(model: Model, theta: Floats, rival_seconds: float) -> Offer:
    """The search for an order takes no more than a share of what another engine would take."""
    parameters = len(theta)
    plan = best_plan(model, min(rival_seconds / 4, _LONGEST_SEARCH))
    require_memory(passes.bytes_needed(plan, parameters) + 24 * table_cells(model.features), "It")
    tables = tables_at(model.features, model.split(theta))
    seconds = seconds_for(model, plan.cells) + passes.needs_logs(plan, tables) * 1.5e-8 * plan.cells

    def compute(run: Run, allowed: float) -> Moments:
        log_c, mean, covariance = passes.eliminate(plan, tables, parameters, run)
        scale = np.sqrt(abs(np.diag(covariance)))
        # Gaps between conditional means are differences of numbers as large as the means.
        rounding = 2.0**-50 * (len(plan.steps) + abs(mean).max() + tables.spans.max())
        error = rounding * np.outer(scale, scale)
        return Moments.computed("elimination", log_c, mean, covariance, rounding * abs(mean), error)

    return Offer(seconds, compute)


def seconds_for(model: Model, cells: float) -> float:
    """Nominal time on one core, if the tables that are summed have this many cells in all."""
    parameters = len(model.names)
    nanoseconds = 0.7 + 1.3 * passes.components_for(parameters)
    if parameters > passes.MOST_CARRIED:
        nanoseconds += 3 + 0.012 * parameters**2
    return 1e-3 + _SECONDS_PER_SITE * model.graph.size + 1e-9 * nanoseconds * cells


def best_plan(model: Model, search_seconds: float) -> Plan:
    plan, searched = _plans.get(model, (None, -1.0))
    if searched < search_seconds / 2:
        plan = _search(model, search_seconds)
        _plans[model] = plan, search_seconds
    if plan is None:
        raise Declined(f"would need tables of over {_LARGEST_MESSAGE:,} entries")
    return plan


def _search(model: Model, search_seconds: float) -> Plan | None:
    graph = model.graph
    seats = sum(part.scopes.size * part.arity for part in model.features)
    require_memory(300 * graph.size + 60 * seats, "It")
    scopes, states = scopes_of(model.features, model.states), np.full(graph.size, model.states)

    def better(best: Plan | None, order: np.ndarray | None) -> Plan | None:
        plan = None if order is None else make_plan(scopes, states, order, _LARGEST_MESSAGE)
        return plan if plan and (best is None or plan.cells < best.cells) else best

    def is_cheap(plan: Plan | None) -> bool:
        overhead = seconds_for(model, 0)
        return bool(plan and seconds_for(model, plan.cells) < 2 * overhead + _NOT_WORTH_SEARCHING)

    best = None
    for order in orders.scans(graph):
        best = better(best, order)
        if is_cheap(best):
            return best
    neighbors = adjacency(model.interactions, graph.size)
    best = better(best, orders.banded(neighbors))
    if best:
        search_seconds = min(search_seconds, seconds_for(model, best.cells) / 4)
    effort = search_seconds / _SECONDS_PER_SET_OPERATION
    if is_cheap(best) or effort < 10 * graph.size:
        return best
    widest = int(math.log(_LARGEST_MESSAGE, model.states))
    return better(best, orders.greedy(neighbors, widest, effort - 10 * graph.size))
