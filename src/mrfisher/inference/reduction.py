"""Shrink a field to what is still in doubt: the possible states of sites with several."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mrfisher.models.factors import Factors, strides_of
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Booleans, Floats, Integers, starts
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.resources import require_memory

IMPOSSIBLE = "The evidence is impossible, or the factors are: every state has probability 0."
_MOST_ROUNDS = 64


def pruned(field: Field) -> Field:
    """The same distribution, with states that no cell of some factor supports ruled out."""
    allowed = field.unary > -np.inf
    if np.isneginf(field.factors.tables).any():
        digits = np.zeros(field.factors.arity.max(initial=0), np.int64)
        _prune(
            field.factors, field.sizes, allowed, np.empty((len(digits), field.states), bool), digits
        )
        field = replace(field, unary=np.where(allowed, field.unary, -np.inf))
    if not (allowed.all() or allowed.any(axis=1).all()):
        raise ImpossibleError(IMPOSSIBLE)
    return field


class Reduced:
    """A pruned field's free sites, renumbered from 0, with their possible states renumbered too.

    Attributes:
        free: The field's number for each free site.
        sizes: The states that each has left.
    """

    def __init__(self, field: Field) -> None:
        self.field, self._cliques = field, field.cliques
        self._allowed = field.unary > -np.inf
        self._counts = self._allowed.sum(axis=1)
        self.free = np.flatnonzero(self._counts > 1)
        self.sizes = self._counts[self.free]
        is_free = (self._counts > 1)[self._cliques.site]
        arity = np.bincount(self._cliques.owner[is_free], minlength=self._cliques.size)
        self._is_left = arity > 0
        # Each free site's own potentials come first.
        start = starts(np.append(np.ones(len(self.free), int), arity[self._is_left]))
        sites = (np.cumsum(self._counts > 1) - 1)[self._cliques.site[is_free]]
        site = np.append(np.arange(len(self.free)), sites)
        stride, self.cells = strides_of(start, self.sizes[site])
        weights = np.ones(len(self.cells))
        self.scopes = Factors(start, site, stride, starts(self.cells)[:-1], weights, np.empty(0))

    @cached_property
    def potentials(self) -> tuple[Factors, float]:
        """The `scopes` with tables that each peak at 0, and the constant that is left over."""
        require_memory(32.0 * self.cells.sum(), "Listing the factors' tables")
        cliques, unary = self._cliques, self.field.unary
        cells = np.ones(cliques.size, np.int64)
        cells[self._is_left] = self.cells[len(self.free) :]
        tables, digits = np.empty(cells.sum()), np.zeros(cliques.arity.max(initial=0), np.int64)
        _restrict(cliques, self._counts, self._state_of, digits, tables)
        is_left, is_free = np.repeat(self._is_left, cells), (self._counts > 1)[:, None]
        constant = tables[~is_left].sum() + unary[self._allowed & ~is_free].sum()
        tables = np.append(unary[self._allowed & is_free], tables[is_left])
        factors, peaks = self.scopes._replace(tables=tables).lowered()
        if not constant + peaks > -np.inf:
            raise ImpossibleError(IMPOSSIBLE)
        return factors, float(constant + peaks)

    def probabilities(self, flat: Floats) -> Floats:
        """(sites, K) for the whole field, from those of each free site in turn."""
        whole = self._allowed.astype(float)
        whole[self._allowed & (self._counts > 1)[:, None]] = flat
        return whole

    def labels(self, reduced: Integers) -> Integers:
        """(..., sites) for the whole field, from (..., free sites)."""
        whole = np.tile(self._state_of[:, 0], (*reduced.shape[:-1], 1))
        whole[..., self.free] = self._state_of[self.free, reduced]
        return whole

    @cached_property
    def _state_of(self) -> Integers:
        return np.argsort(~self._allowed, axis=1, kind="stable").astype(np.int16)


@inline
def _turn(digits: Integers, sites: Integers, sizes: Integers) -> bool:
    """Step to the next labelling of a scope. After the last it gives False, and all zeros."""
    for seat in range(len(sites) - 1, -1, -1):
        digits[seat] += 1
        if digits[seat] < sizes[sites[seat]]:
            return True
        digits[seat] = 0
    return False


@kernel
def _restrict(
    factors: Factors, counts: Integers, state_of: Integers, digits: Integers, out: Floats
) -> None:
    done = 0
    for factor in range(len(factors.weight)):
        first, has_more = factors.start[factor], True
        sites = factors.site[first : factors.start[factor + 1]]
        while has_more:
            cell = factors.table_at[factor]
            for seat, site in enumerate(sites):
                cell += factors.stride[first + seat] * state_of[site, digits[seat]]
            out[done], done = factors.weight[factor] * factors.tables[cell], done + 1
            has_more = _turn(digits, sites, counts)


@kernel
def _prune(
    factors: Factors, sizes: Integers, allowed: Booleans, supported: Booleans, digits: Integers
) -> None:
    for round_ in range(_MOST_ROUNDS):
        has_changed = False
        for index in range(len(factors.weight)):
            factor = len(factors.weight) - 1 - index if round_ % 2 else index
            first, has_more = factors.start[factor], True
            sites = factors.site[first : factors.start[factor + 1]]
            for seat, site in enumerate(sites):
                for state in range(sizes[site]):
                    supported[seat, state] = False
            while has_more:
                cell, is_possible = factors.table_at[factor], True
                for seat, site in enumerate(sites):
                    cell += factors.stride[first + seat] * digits[seat]
                    is_possible &= allowed[site, digits[seat]]
                for seat in range(
                    len(sites) if is_possible and factors.tables[cell] > -np.inf else 0
                ):
                    supported[seat, digits[seat]] = True
                has_more = _turn(digits, sites, sizes)
            for seat, site in enumerate(sites):
                for state in range(sizes[site]):
                    has_changed |= allowed[site, state] and not supported[seat, state]
                    allowed[site, state] &= supported[seat, state]
        if not has_changed:
            return
