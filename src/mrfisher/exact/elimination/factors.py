"""A model's factors, as the flat arrays that elimination reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfisher.models.factors import Factors
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Floats, Integers, starts


class Scopes(NamedTuple):
    """Factor f has the seats from `start[f]` to `start[f + 1]`: a site, and its stride."""

    start: Integers
    site: Integers
    stride: Integers


class Tables(NamedTuple):
    """For each factor: where its potentials start, and its share of the statistics.

    Attributes:
        layout: (F, 5). The offset in `potentials`; the offset in `features`; the cells in one
            parameter's table; the first parameter; the number of parameters.
        weights: (F,) what multiplies the factor's features.
        potentials: Logs, each table less one of its finite entries. Those add up to `offset`.
        spans: (F,) the range of each factor's finite log-potentials.
    """

    layout: Integers
    weights: Floats
    features: Floats
    potentials: Floats
    offset: float
    spans: Floats


def scopes_of(features: Sequence[Features], states: int) -> Scopes:
    return Scopes(
        starts(np.repeat([p.arity for p in features], [len(p.scopes) for p in features])),
        np.concatenate([p.scopes.ravel() for p in features]).astype(np.int64),
        np.concatenate(
            [np.tile(states ** np.arange(p.arity)[::-1], len(p.scopes)) for p in features]
        ),
    )


def table_cells(features: Sequence[Features]) -> int:
    return sum(p.table[0].size * (1 if p.weights is None else len(p.scopes)) for p in features)


def tables_at(features: Sequence[Features], parameters: Sequence[Floats]) -> Tables:
    layouts, potentials, spans = [], [], []
    potential_at = feature_at = first = 0
    offset = 0.0
    for part, theta in zip(features, parameters, strict=True):
        table, weights = theta @ part.table.reshape(len(theta), -1), part.scope_weights
        offset += table[0] * weights.sum()
        # Unweighted factors share one table.
        own = np.outer([1] if part.weights is None else weights, table - table[0])
        own_at = potential_at + np.arange(len(weights)) * (table.size * (part.weights is not None))
        columns = own_at, feature_at, table.size, first, len(theta)
        layouts.append(np.column_stack(np.broadcast_arrays(*columns)))
        potentials.append(own.ravel())
        spans.append(abs(weights) * np.ptp(table))
        potential_at, feature_at = potential_at + own.size, feature_at + part.table.size
        first += len(theta)
    return Tables(
        np.concatenate(layouts),
        np.concatenate([part.scope_weights for part in features]),
        np.concatenate([part.table.ravel() for part in features]),
        np.concatenate(potentials),
        float(offset),
        np.concatenate(spans),
    )


def zeros_of(base: Field) -> Factors:
    """A model's base field as factors. States past a site's own number need none."""
    has_zero = (np.isneginf(base.unary) & (np.arange(base.states) < base.sizes[:, None])).any(
        axis=1
    )
    sites = np.flatnonzero(has_zero)
    widths = np.full(base.graph.size, base.states)
    single = Factors.packed(np.arange(len(sites) + 1), sites, widths, base.unary[sites].ravel())
    return Factors.joined([single, base.factors])


def with_scopes_of(scopes: Scopes, zeros: Factors) -> Scopes:
    start = np.append(scopes.start, scopes.start[-1] + zeros.start[1:])
    return Scopes(start, np.append(scopes.site, zeros.site), np.append(scopes.stride, zeros.stride))


def with_tables_of(tables: Tables, zeros: Factors) -> Tables:
    """With further factors that carry no statistics."""
    layout = np.zeros((zeros.size, 5), np.int64)
    layout[:, 0] = len(tables.potentials) + zeros.table_at
    return tables._replace(
        layout=np.vstack([tables.layout, layout]),
        weights=np.append(tables.weights, zeros.weight),
        potentials=np.append(tables.potentials, zeros.tables),
        spans=np.append(tables.spans, np.zeros(zeros.size)),
    )
