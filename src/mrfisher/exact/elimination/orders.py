"""Search for an order in which to sum out the sites. The cost is exponential in its width."""

import itertools
from collections.abc import Callable

import numpy as np

from mrfisher.exact.elimination.factors import Scopes
from mrfisher.exact.elimination.min_fill import min_fill
from mrfisher.exact.elimination.plan import Plan, make_plan
from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.adjacency import Adjacency, adjacency
from mrfisher.runtime.arrays import Integers

LARGEST_MESSAGE = 2**29
_MOST_SCANS = 6
_SECONDS_PER_OPERATION, _SECONDS_PER_SITE, _SECONDS_PER_TRY = 2e-9, 1e-6, 1e-4
_NOT_WORTH_SEARCHING = 3e-4
_SHARE_FOR_SEARCH = 0.3
_HOPELESS_TRIES, _HOPELESS_SITES = 20, 1.5e4
"""If so many tries, over so many sites in all, find no order at all, then none will."""


def scans(graph: Sites) -> list[Integers]:
    """Row by row, along the axes that are likeliest to keep the front narrow."""
    if not isinstance(graph, Lattice):
        return [graph.numbers]
    numbers = graph.in_shape(graph.numbers).squeeze()
    longest_first = np.argsort(np.negative(numbers.shape), kind="stable").tolist()
    turns = itertools.islice(itertools.permutations(longest_first), _MOST_SCANS)
    return [cells[cells >= 0] for turn in turns for cells in [numbers.transpose(turn).ravel()]]


def search(
    scopes: Scopes,
    states: Integers,
    orders: list[Integers],
    interactions: Callable[[], Integers],
    seconds_per_cell: float,
    seconds: float,
) -> Plan | None:
    """The best of the given `orders`, a banded one, and greedy ones for some nominal `seconds`.

    The search takes only a share of what the best plan so far would.
    """
    best: Plan | None = None

    def consider(order: Integers | None) -> float:
        """Keep it if it is the best, and give the seconds that the best would take."""
        nonlocal best
        plan = None if order is None else make_plan(scopes, states, order, LARGEST_MESSAGE)
        best = plan if plan and (best is None or plan.cells < best.cells) else best
        return best.cells * seconds_per_cell if best else np.inf

    little = _NOT_WORTH_SEARCHING + _SECONDS_PER_SITE * len(states)
    if any(consider(order) < little for order in orders):
        return best
    neighbors, random = adjacency(interactions(), len(states)), np.random.default_rng(0)
    cost, spent = consider(_banded(neighbors)), 0.0
    hopeless = min(_HOPELESS_TRIES, _HOPELESS_SITES / len(states))
    for attempt in itertools.count():
        allowed = min(seconds, _SHARE_FOR_SEARCH * cost) - spent
        if cost < little or allowed < 0 or (best is None and attempt > hopeless):
            break
        spreads = attempt % 3 / 2, min(attempt, 1)
        noise = random.random((len(states), 2)) * spreads + (1, 0)
        limit = best.cells if best else 64.0 * LARGEST_MESSAGE
        order, work = min_fill(neighbors, states, noise, limit, seconds / _SECONDS_PER_OPERATION)
        spent += _SECONDS_PER_TRY + len(states) * _SECONDS_PER_SITE + work * _SECONDS_PER_OPERATION
        cost = consider(order)
    return best


def _banded(neighbors: Adjacency) -> Integers:
    """Reverse Cuthill-McKee, which is perfect for forests and good for anything long and thin."""
    from scipy.sparse import csgraph, csr_array

    size = len(neighbors.start) - 1
    parts = np.ones(len(neighbors.neighbor), bool), neighbors.neighbor, neighbors.start
    return csgraph.reverse_cuthill_mckee(csr_array(parts, (size, size)), symmetric_mode=True)
