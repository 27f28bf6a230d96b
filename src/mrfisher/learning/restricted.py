"""A log-linear family whose variables differ in their states, or that rules some labellings out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize
from mrfisher.estimators.result import Fit
from mrfisher.exact.elimination import passes
from mrfisher.exact.offer import Declined
from mrfisher.graphs.sites import whole_numbers
from mrfisher.inference.junction import JunctionTree, plan_for, tables_of
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.models.factors import Factors
from mrfisher.models.family import Draws, SelfContained
from mrfisher.models.field import Field
from mrfisher.models.markov_networks import assemble
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.errors import NoEstimateError, OutOfReachError
from mrfisher.runtime.execution import Run, running
from mrfisher.runtime.resources import require_memory

_REDUNDANT = 1e-10


class Interaction(NamedTuple):
    """(P, ...) `features` on a scope of free sites."""

    scope: tuple[int, ...]
    features: Floats
    names: list[str]


class Restricted(SelfContained):
    """On the labellings to which a reduced field gives a chance. Its engine is elimination."""

    methods = ("mle",)

    def __init__(self, reduced: Reduced, interactions: Sequence[Interaction]) -> None:
        self._reduced, self._interactions = reduced, interactions
        self.graph, self.states = reduced.field.graph, reduced.field.states
        self.names = tuple(name for own in interactions for name in own.names)
        factors = reduced.potentials[0]
        zeros = factors._replace(tables=np.where(factors.tables > -np.inf, 0, -np.inf))
        scopes = [own.scope for own in interactions]
        self._cells = np.array([own.features[0].size for own in interactions])
        sites = np.concatenate(scopes)
        own = Factors.packed(
            starts(list(map(len, scopes))), sites, reduced.sizes, np.zeros(self._cells.sum())
        )
        self._factors = Factors.joined([own, zeros])
        try:
            cost = passes.cell_seconds(len(self.names))
            self._plan = plan_for(
                self._factors, reduced.sizes, [np.arange(len(reduced.sizes))], cost
            )
        except Declined as reason:
            raise OutOfReachError(
                f"Zeros, and named or mixed states, need a narrow field. {reason}"
            ) from None
        require_memory(passes.bytes_needed(self._plan, len(self.names)), "Elimination")

    @classmethod
    def identifiable(
        cls, reduced: Reduced, interactions: Sequence[Interaction], theta: Floats
    ) -> tuple[Restricted, Floats]:
        """Without the features that earlier ones determine, and θ for the same distribution."""
        with running(0, None, None, 600) as run:
            covariance = (
                cls(reduced, interactions).moments(0 * theta, "exact", 0, None, run).covariance
            )
        kept, left = np.zeros(len(theta), bool), covariance.copy()
        for index in range(len(theta)):
            if left[index, index] > _REDUNDANT * covariance[index, index] + 1e-24:
                kept[index], row = True, left[index, index:]
                left[index:, index:] = left[index:, index:] - np.outer(row, row / row[0])
        flags = np.split(kept, starts([len(own.names) for own in interactions])[1:-1])
        fewer = [
            Interaction(own.scope, own.features[keep], np.array(own.names)[keep].tolist())
            for own, keep in zip(interactions, flags, strict=True)
            if keep.any()
        ]
        return cls(reduced, fewer), np.linalg.solve(
            covariance[np.ix_(kept, kept)], covariance[kept] @ theta
        )

    def identity(self) -> tuple[Any, ...]:
        return self.names, self._factors

    def describe(self) -> str:
        return f"the log-linear family of {self._reduced.field.describe()}"

    def at(self, theta: Any) -> Field:
        """The one distribution that these parameter values give."""
        factors, reduced = self._factors_at(self.checked_theta(theta)), self._reduced
        field, sizes = reduced.field, reduced.field.sizes
        tables = []
        for factor in range(factors.size):
            scope = reduced.free[factors.scope(factor)]
            tables.append(np.full(sizes[scope], -np.inf))
            tables[-1][np.ix_(*(field.unary[s, : sizes[s]] > -np.inf for s in scope))] = (
                factors.table(factor, reduced.sizes)
            )
        states = field.state_names or [range(field.states)] * len(sizes)
        flat = np.concatenate([table.ravel() for table in tables])
        whole = assemble(range(len(sizes)), states, factors.start, reduced.free[factors.site], flat)
        return replace(
            whole, graph=field.graph, unary=np.where(field.unary > -np.inf, whole.unary, -np.inf)
        )

    def statistics(self, labels: Any) -> Floats:
        """Φ: (observations, M), for stacked labels or a table with a column for each variable."""
        field, rows = self._reduced.field, self._rows(labels)
        if impossible := [
            i for i, row in enumerate(rows) if field.score(self.graph.in_shape(row)) == -np.inf
        ]:
            raise ValueError(f"Observation {impossible[0]} is one that the field rules out.")
        free = self._reduced.free
        ranks = (np.cumsum(field.unary > -np.inf, axis=1) - 1)[free, rows[:, free]]
        return np.concatenate(
            [own.features[:, *ranks[:, own.scope].T] for own in self._interactions]
        ).T

    def moments(
        self, theta: Floats, method: str, rtol: float, samples: int | None, run: Run
    ) -> Moments:
        if method not in ("auto", "exact", "elimination"):
            raise ValueError(
                'A family with zeros, or with named or mixed states, takes method="exact".'
            )
        if (seconds := self._plan.cells * passes.cell_seconds(len(theta))) > run.budget.left:
            raise OutOfReachError(
                f"Elimination would take about {seconds:.2g} s, past max_seconds."
            )
        factors, counts = self._factors_at(theta), [len(own.names) for own in self._interactions]
        tables = tables_of(*factors.lowered())
        columns = starts(self._cells * counts)[:-1], self._cells, starts(counts)[:-1], counts
        tables.layout[: len(counts), 1:] = np.column_stack(columns)
        features = np.concatenate([own.features.ravel() for own in self._interactions])
        found = passes.eliminate(self._plan, tables._replace(features=features), len(theta), run)
        return Moments.computed("elimination", *found)

    def draw(self, theta: Floats, size: int, method: str, run: Run) -> Draws:
        labels = self.graph.in_shape(JunctionTree(Reduced(pruned(self.at(theta))), run).draws(size))
        return Draws(labels, lambda: self.statistics(labels))

    def estimate(self, data: Any, method: str, options: dict[str, Any], run: Run) -> Fit:
        statistics, penalty = self.statistics(data), options["penalty"]
        total, count, size = statistics.sum(axis=0), len(statistics), len(self.names)
        if not penalty and (
            never := [self.names[i] for i in np.flatnonzero((total == 0) | (total == count))]
        ):
            raise _no_estimate(f'"{never[0]}" holds in none of the observations, or in all', never)

        def objective(theta: Floats, _: Point | None) -> Point:
            found = self.moments(theta, options["engine"], 0, None, run)
            value = float(theta @ total - count * (found.log_c or 0))
            point = Point(
                theta, total - count * found.mean, count * found.covariance, value, found.method
            )
            return point.penalized(penalty)

        try:
            top = maximize(
                objective, np.zeros(size), StepMetric(np.eye(size) / size, np.ones(size)), 1.0
            )
        except Unbounded as failure:
            moving = [
                self.names[i]
                for i in np.argsort(-abs(failure.direction))[:6]
                if abs(failure.direction[i]) > 0.1
            ]
            raise _no_estimate(
                f"some combination of {', '.join(moving)} never occurs", moving
            ) from None
        theta, noise, value = top.finish(penalty)
        return Fit.of(
            self,
            "mle",
            top.method,
            theta,
            top.covariance,
            noise,
            count,
            run.seed,
            penalty=penalty,
            log_likelihood=value,
        )

    def _factors_at(self, theta: Floats) -> Factors:
        parts = np.split(theta, starts([len(own.names) for own in self._interactions])[1:-1])
        own = [
            np.tensordot(p, each.features, 1).ravel()
            for p, each in zip(parts, self._interactions, strict=True)
        ]
        return self._factors._replace(
            tables=np.concatenate([*own, self._factors.tables[self._cells.sum() :]])
        )

    def _rows(self, data: Any) -> Integers:
        field = self._reduced.field
        if hasattr(data, "columns"):
            if absent := [name for name in field.variables if name not in data.columns]:
                raise ValueError(f"The table has no column {absent[0]!r}.")
            data = np.transpose(
                [[field.label_of(name, value) for value in data[name]] for name in field.variables]
            )
        values = whole_numbers(data, "Labels, with none missing,")
        if values.shape[-len(self.graph.shape) :] != self.graph.shape or not values.size:
            raise ValueError(
                f"The data need shape {self.graph.shape}, or a stack of it, not {values.shape}."
            )
        return self.graph.on_sites(values).reshape(-1, self.graph.size)


def _no_estimate(cause: str, names: list[str]) -> NoEstimateError:
    return NoEstimateError(f"No estimate exists: {cause}. Fit with penalty=1.0.", names)
