"""Evaluate any statistics for every chain of a block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfisher.kernels.columns import Columns
from mrfisher.kernels.simd.numbers import CHAINS, integers
from mrfisher.kernels.simd.palette import Palette, in_lanes
from mrfisher.runtime.arrays import Array, Floats, Integers, starts
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, Vector, convert, gather, scalars, splat, where

_KINDS = "agreement", "count", "table"
_AGREEMENT, _COUNT, _TABLE = range(3)


class Tallies(NamedTuple):
    """One entry for each column, and flat arrays into which `*_start` point.

    Attributes:
        weight_start: −1 where all the weights are 1.
        color: What a column of kind "count" counts.
    """

    kind: Integers
    scopes: Integers
    arity: Integers
    color: Integers
    site_start: Integers
    weight_start: Integers
    table_start: Integers
    sites: Integers
    weights: Floats | Palette
    tables: Floats


def tallies(recorded: Columns) -> Tallies:
    columns = recorded.features
    site_start, sites = _once_per_term(recorded.terms, [part.scopes for part in columns])
    weight_start, weights = _once_per_term(recorded.terms, [part.weights for part in columns])
    return Tallies(
        np.array([_KINDS.index(part.kind) for part in columns]),
        np.array([len(part.scopes) for part in columns]),
        np.array([part.arity for part in columns]),
        np.array([part.table.argmax() for part in columns]),
        site_start,
        weight_start,
        starts([part.table.size for part in columns]),
        sites.astype(np.int32),
        weights.astype(float),
        np.concatenate([part.table.ravel() for part in columns]),
    )


def _once_per_term(terms: Sequence[int], arrays: Sequence[Array | None]) -> tuple[Integers, Array]:
    """Where each column's array starts in one flat array, or −1 if it has none."""
    distinct = {t: a.ravel() for t, a in zip(terms, arrays, strict=True) if a is not None}
    start = dict(zip(distinct, starts([len(a) for a in distinct.values()]), strict=False))
    flat = np.concatenate([np.empty(0, np.int32), *distinct.values()])
    return np.array([start.get(term, -1) for term in terms]), flat


@inline
def tally(labels: Pointer, states: int, columns: Tallies, out: Pointer) -> None:
    for column in range(len(columns.kind)):
        kind, color = columns.kind[column], columns.color[column]
        sites = scalars(columns.sites) + columns.site_start[column]
        first_weight = columns.weight_start[column]
        total = splat(0.0, CHAINS)
        if kind == _TABLE:
            for scope in range(columns.scopes[column]):
                total += table_value(labels, states, columns, column, scope)
        elif first_weight >= 0:
            for scope in range(columns.scopes[column]):
                hits = _hits(labels, sites, scope, kind, color)
                total += where(hits, in_lanes(columns.weights, first_weight + scope), 0.0)
        else:
            count = integers(0)
            for scope in range(columns.scopes[column]):
                count += where(_hits(labels, sites, scope, kind, color), integers(1), 0)
            total = convert(count, np.float64)
        out[column] = total


@inline
def table_value(labels: Pointer, states: int, columns: Tallies, column: int, scope: int) -> Vector:
    """One scope's part in a column of any kind."""
    arity, first_weight, cell = columns.arity[column], columns.weight_start[column], integers(0)
    first_seat = columns.site_start[column] + scope * arity
    for seat in range(first_seat, first_seat + arity):
        cell = cell * states + convert(labels[scalars(columns.sites)[seat]], np.int32)
    value = gather(scalars(columns.tables), cell + columns.table_start[column])
    return value * in_lanes(columns.weights, first_weight + scope) if first_weight >= 0 else value


@inline
def _hits(labels: Pointer, sites: Pointer, scope: int, kind: int, color: int) -> Vector:
    if kind == _COUNT:
        return labels[sites[scope]] == color
    return labels[sites[2 * scope]] == labels[sites[2 * scope + 1]]
