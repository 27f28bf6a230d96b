"""The elimination engine: find a good order, predict its cost, and run it."""

from weakref import WeakKeyDictionary

import numpy as np

from mrfisher.exact.elimination import orders, passes
from mrfisher.exact.elimination.factors import (
    scopes_of,
    table_cells,
    tables_at,
    with_scopes_of,
    with_tables_of,
    zeros_of,
)
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.offer import Declined, Offer
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_SECONDS_PER_SITE = 1e-6
_LONGEST_SEARCH = 2.0
_STEEP = 60
"""Factors that span more than this, in logs, are likely to need the slower arithmetic."""

# A plan does not depend on θ. With it goes the number of seconds that the search was allowed.
_plans: WeakKeyDictionary[Model, tuple[Plan | None, float]] = WeakKeyDictionary()


def offer_elimination(model: Model, theta: Floats, rival_seconds: float) -> Offer:
    """The search for an order takes no more than a share of what another engine would take."""
    parameters = len(theta)
    plan = best_plan(model, min(rival_seconds / 4, _LONGEST_SEARCH))
    require_memory(passes.bytes_needed(plan, parameters) + 24 * table_cells(model.features), "It")
    tables = tables_at(model.features, model.split(theta))
    if model.base:
        tables = with_tables_of(tables, zeros_of(model.base))
    seconds = (
        seconds_for(model, plan.cells)
        + (tables.spans.max(initial=0) > _STEEP) * 1.5e-8 * plan.cells
    )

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
    return (
        1e-3 + _SECONDS_PER_SITE * model.graph.size + passes.cell_seconds(len(model.names)) * cells
    )


def best_plan(model: Model, search_seconds: float) -> Plan:
    plan, searched = _plans.get(model, (None, -1.0))
    if searched < search_seconds / 2:
        plan = _search(model, search_seconds)
        _plans[model] = plan, search_seconds
    if plan is None:
        raise Declined(f"would need tables of over {orders.LARGEST_MESSAGE:,} entries")
    return plan


def _search(model: Model, search_seconds: float) -> Plan | None:
    graph = model.graph
    seats = sum(part.scopes.size * part.arity for part in model.features)
    require_memory(1000 * graph.size + 60 * seats, "It")
    scopes, states = scopes_of(model.features, model.states), np.full(graph.size, model.states)
    if model.base:
        scopes, states = with_scopes_of(scopes, zeros_of(model.base)), model.base.sizes
    per_cell = passes.cell_seconds(len(model.names))
    scans = orders.scans(graph)
    return orders.search(
        scopes, states, scans, lambda: model.interactions, per_cell, search_seconds
    )
