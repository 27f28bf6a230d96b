"""Log-potentials on cliques of any arity, in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers, starts


class Factors(NamedTuple):
    """Factor f adds weight[f] · tables[table_at[f] + Σ stride · label] to the log-density.

    Its seats, from `start[f]` to `start[f + 1]`, each have a `site` and a `stride`. The last seat
    changes fastest. Factors may share a table. One that holds −∞ has weight 1.
    """

    start: Integers
    site: Integers
    stride: Integers
    table_at: Integers
    weight: Floats
    tables: Floats

    @property
    def size(self) -> int:
        return len(self.weight)

    @property
    def arity(self) -> Integers:
        return np.diff(self.start)

    @property
    def owner(self) -> Integers:
        """The factor of each seat."""
        return np.repeat(np.arange(self.size), self.arity)

    @classmethod
    def alike(cls, scopes: Integers, table: Floats, weights: Floats) -> Factors:
        """(F, arity) scopes that share one table."""
        count, arity = scopes.shape
        strides = np.cumprod([1, *table.shape[:0:-1]])[::-1]
        site, at = scopes.ravel().astype(np.int64), np.zeros(count, np.int64)
        start = arity * np.arange(count + 1)
        return cls(start, site, np.tile(strides, count), at, weights, table.ravel())

    @classmethod
    def packed(cls, start: Integers, site: Integers, sizes: Integers, tables: Floats) -> Factors:
        """Scopes whose own tables follow one another. `sizes` has each site's number of states."""
        stride, cells = strides_of(start, sizes[site])
        return cls(start, site, stride, starts(cells)[:-1], np.ones(len(cells)), tables)

    @classmethod
    def joined(cls, parts: Sequence[Factors]) -> Factors:
        parts = [cls.alike(np.empty((0, 1), int), np.empty(0), np.empty(0)), *parts]
        _, site, stride, _, weight, tables = map(np.concatenate, zip(*parts, strict=True))
        offsets = starts([len(part.tables) for part in parts])
        at = np.concatenate([part.table_at + o for part, o in zip(parts, offsets, strict=False)])
        start = starts(np.concatenate([part.arity for part in parts]))
        return cls(start, site, stride, at, weight, tables)

    def chosen(self, factors: Integers) -> Factors:
        """Only these, with the same `tables`."""
        seats = spans_from(self.start[factors], self.arity[factors])
        own = self.site[seats], self.stride[seats], self.table_at[factors], self.weight[factors]
        return Factors(starts(self.arity[factors]), *own, self.tables)

    def lowered(self) -> tuple[Factors, float]:
        """With each table shifted so that its peak is 0, and the constant that that takes away."""
        if not self.size:
            return self, 0.0
        firsts, own = np.unique(self.table_at, return_inverse=True)
        peaks = np.maximum.reduceat(self.tables, firsts)
        shifts = np.repeat(np.nan_to_num(peaks, neginf=0), np.diff(firsts, append=len(self.tables)))
        tables = self.tables - np.pad(shifts, (firsts[0], 0))
        return self._replace(tables=tables), float(self.weight @ peaks[own])

    def scope(self, factor: int) -> Integers:
        return self.site[self.start[factor] : self.start[factor + 1]]

    def table(self, factor: int, sizes: Integers) -> Floats:
        """One factor's log-potentials, with an axis for each of its sites."""
        strides = self.stride[self.start[factor] : self.start[factor + 1]]
        cells = np.tensordot(strides, np.indices(sizes[self.scope(factor)].tolist()), 1)
        return self.weight[factor] * self.tables[self.table_at[factor] + cells]

    def total(self, labels: Integers) -> float:
        """The sum of the factors at (sites,) labels."""
        if not self.size:
            return 0.0
        cells = np.add.reduceat(self.stride * labels[self.site], self.start[:-1])
        return float(self.weight @ self.tables[self.table_at + cells])

    def interactions(self) -> Integers:
        """The (E, 2) pairs of sites that share a scope, with any repeats."""
        later = self.start[1:][self.owner] - np.arange(1, len(self.site) + 1)
        others = spans_from(np.arange(1, len(self.site) + 1), later)
        return np.column_stack([np.repeat(self.site, later), self.site[others]])


def strides_of(start: Integers, seat_sizes: Integers) -> tuple[Integers, Integers]:
    """Each seat's stride, and the cells in each table."""
    stride, cells = np.empty(len(seat_sizes), np.int64), np.ones(len(start) - 1, np.int64)
    arity = np.diff(start)
    for back in range(arity.max(initial=0)):
        longer = np.flatnonzero(arity > back)
        seats = start[longer + 1] - 1 - back
        stride[seats] = cells[longer]
        cells[longer] *= seat_sizes[seats]
    return stride, cells


def spans_from(firsts: Integers, lengths: Integers) -> Integers:
    """Runs of consecutive numbers, end to end."""
    begins = starts(lengths)
    return np.repeat(firsts - begins[:-1], lengths) + np.arange(begins[-1])
