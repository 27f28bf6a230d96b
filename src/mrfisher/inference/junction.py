"""Exact answers, by passing messages up and down the junction tree of an elimination order."""

from functools import cached_property

import numpy as np

from mrfisher.exact.elimination import orders, passes
from mrfisher.exact.elimination.decoding import decode
from mrfisher.exact.elimination.factors import Scopes, Tables
from mrfisher.exact.elimination.messages import LINEAR, MAXIMA
from mrfisher.exact.elimination.plan import Plan
from mrfisher.exact.offer import Declined
from mrfisher.graphs.sites import distinct_pairs
from mrfisher.inference.reduction import IMPOSSIBLE, Reduced
from mrfisher.inference.solver import Deterministic, Found
from mrfisher.models.factors import Factors
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_CELL_SECONDS, _SITE_SECONDS = 4e-9, 3e-6
LONGEST_SEARCH = 2.0
_DRAWN_AT_ONCE = 2**20


def plan_for(
    scopes: Factors,
    sizes: Integers,
    scans: list[Integers],
    cell_seconds: float,
    search_seconds: float = LONGEST_SEARCH,
) -> Plan:
    """Raises Declined if every order that it finds is too wide."""
    require_memory(1000 * len(sizes) + 60 * int((scopes.arity**2).sum()), "Elimination")

    def interactions() -> Integers:
        pairs = scopes.interactions()
        return pairs[distinct_pairs(pairs, len(sizes))]

    plan = orders.search(
        Scopes(*scopes[:3]), sizes, scans, interactions, cell_seconds, search_seconds
    )
    if plan is None:
        raise Declined(f"Elimination would need tables of over {orders.LARGEST_MESSAGE:,} entries.")
    return plan


def tables_of(factors: Factors, constant: float) -> Tables:
    """For factors whose own tables follow one another, and that carry no statistics."""
    layout = np.zeros((factors.size, 5), np.int64)
    layout[:, 0] = factors.table_at
    finite = np.where(factors.tables > -np.inf, factors.tables, 0)
    spans = -np.minimum.reduceat(finite, factors.table_at) if factors.size else finite
    return Tables(layout, factors.weight, np.empty(0), factors.tables, constant, spans)


class JunctionTree(Deterministic):
    """`keeps` says whether more than log Z is wanted, which needs every message to be kept."""

    name, kind = "elimination", "exact"

    def __init__(
        self, reduced: Reduced, run: Run, keeps: bool = True, search_seconds: float = LONGEST_SEARCH
    ) -> None:
        super().__init__(reduced, run)
        self._keeps, cell_seconds = keeps, _CELL_SECONDS / (1 if keeps else 3)
        number_of = np.full(reduced.field.graph.size, -1)
        number_of[reduced.free] = np.arange(len(reduced.free))
        scans = [own[own >= 0] for own in map(number_of.take, orders.scans(reduced.field.graph))]
        self._plan = plan = plan_for(
            reduced.scopes, reduced.sizes, scans, cell_seconds, search_seconds
        )
        self.seconds = plan.cells * cell_seconds + _SITE_SECONDS * len(reduced.free)
        self.bytes = 8.0 * (plan.stack_size + keeps * plan.pitch.sum(dtype=float))
        require_memory(self.bytes, "Elimination")

    def log_z(self, error: float | None = None) -> Found:
        return self._found(self._sums.log_c)

    def _probabilities(self) -> Floats:
        return self._reduced.probabilities(self._factor_marginals(int(self._reduced.sizes.sum())))

    def entropy(self) -> Found:
        logs = self._tables.potentials
        mean = self._factor_marginals(len(logs)) @ np.where(logs > -np.inf, logs, 0)
        return self._found(max(self._sums.log_c - self._tables.offset - float(mean), 0.0))

    def draws(self, size: int) -> Integers:
        random, sites = np.random.default_rng(self._run.new_seed()), len(self._reduced.free)
        each = _DRAWN_AT_ONCE // (sites + 1) + 1
        batches = (random.random((min(each, size - done), sites)) for done in range(0, size, each))
        return np.concatenate([self._decoded(self._sums, batch, len(batch)) for batch in batches])

    def most_likely(self) -> Integers:
        return self._decoded(self._up(MAXIMA), np.empty((0, 0)), 1)[0]

    @cached_property
    def _tables(self) -> Tables:
        return tables_of(*self._reduced.potentials)

    @cached_property
    def _sums(self) -> passes.Upward:
        return self._up(LINEAR)

    def _up(self, mode: int) -> passes.Upward:
        upward = passes.pass_up(self._plan, self._tables, self._run, self._keeps, mode=mode)
        if upward.log_c == -np.inf:
            raise ImpossibleError(IMPOSSIBLE)
        return upward

    def _factor_marginals(self, count: int) -> Floats:
        plan, messages = self._plan, self._sums.messages
        return passes.pass_down(
            plan, self._tables, messages, self._run, False, count
        ).factor_marginals

    def _decoded(self, upward: passes.Upward, uniforms: Floats, count: int) -> Integers:
        plan = self._plan
        ordered, labels = np.zeros((2, count, len(plan.order)), np.int16)
        decode(plan, self._tables, upward.messages, uniforms, np.empty(plan.states.max()), ordered)
        labels[:, plan.order] = ordered
        return self._reduced.labels(labels)
