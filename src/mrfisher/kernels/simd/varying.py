"""The numeric-lane sampler with a different θ in each lane."""

from dataclasses import replace

import numpy as np

from mrfisher.graphs.adjacency import adjacency
from mrfisher.kernels.columns import Columns
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.gibbs import single_precision
from mrfisher.kernels.simd.numbers import LANE_NUMBERS
from mrfisher.kernels.simd.palette import Palette
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.kernels.simd.swendsen_wang import bond_order, breaking_thresholds
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field, independent_field, weigh_features
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Array, Floats, Integers

_RULED_OUT = -300.0
"""Log-odds that are never drawn, yet leave single precision its digits."""


class _Linear:
    """Entries that are linear in θ, with the distinct (entries, M) coefficients kept once."""

    def __init__(self, coefficients: Floats) -> None:
        # Sorting rows is slow, so they are told apart by one generic combination.
        keys = coefficients @ np.sqrt(np.arange(coefficients.shape[1]) + np.pi)
        _, first, row_of = np.unique(keys, return_index=True, return_inverse=True)
        self.row_of, self._distinct = row_of.astype(np.int32), coefficients[first]

    def at(self, thetas: Floats) -> Floats:
        return self._distinct @ thetas.T

    def palette(self, rows: Array) -> Palette:
        return Palette(self.row_of, np.ascontiguousarray(rows), LANE_NUMBERS)


class VaryingSampler(LaneSampler):
    """Gibbs sweeps, each after a Swendsen-Wang move if `clusters`."""

    may_copy = False

    def __init__(self, model: Model, columns: Columns, clusters: bool) -> None:
        units, self._has_base = _unit_fields(model), model.base is not None
        if model.base:  # States that are ruled out become one more term, with a fixed parameter.
            units.append(
                independent_field(model.graph, np.isneginf(model.base.unary).astype(float))
            )
        whole = _combined(units)
        super().__init__(whole, columns, gibbs=True, clusters=clusters)
        self._sums_gains = clusters and not all(unit.is_symmetric for unit in units)
        self._gain_rows = self._parent_rows * self._sums_gains

        def spread(values: list[Floats]) -> Floats:
            """Each parameter's values, in a column of their own."""
            parameters = np.repeat(np.arange(len(units)), [len(own) for own in values])
            return np.concatenate(values)[:, None] * (parameters[:, None] == np.arange(len(units)))

        couplings = spread([unit.couplings for unit in units])
        seats = [unit.factors.weight[unit.factors.owner] for unit in units]
        self._unary = _Linear(np.stack([(u.unary - u.unary[:, :1]).ravel() for u in units], axis=1))
        self._links = _Linear(couplings[adjacency(whole.pairs, model.graph.size).edge])
        self._edges = _Linear(couplings[bond_order(whole.pairs)])
        self._seats = _Linear(spread(seats))

    def pack(self, fields: Integers) -> Array:
        """(chains, sites) labels, as a block holds them."""
        return np.ascontiguousarray(fields.T, np.uint8)

    def advance_at(
        self, block: Block, thetas: Floats, sweeps: int, evidence: Array | None = None
    ) -> Floats:
        """Advance with these (chains, M) values of θ, and return the last statistics.

        `evidence` has (sites, K, chains) further log-odds. Cluster moves would not see it.
        """
        assert self._near is not None
        if self._has_base:
            thetas = np.column_stack([thetas, np.full(len(thetas), _RULED_OUT)])
        unary, links, seats = (
            part.palette(single_precision(part.at(thetas)))
            for part in (self._unary, self._links, self._seats)
        )
        if evidence is not None:
            rows = unary.rows[unary.row_of] + (evidence - evidence[:, :1]).reshape(-1, len(thetas))
            unary = Palette(
                np.arange(len(rows), dtype=np.int32), np.ascontiguousarray(rows), LANE_NUMBERS
            )
        near, bonds = (
            self._near._replace(unary=unary, coupling=links, seat_weight=seats),
            self._bonds,
        )
        if bonds is not None:
            couplings = self._edges.at(thetas)
            bonds = bonds._replace(
                breaking=self._edges.palette(breaking_thresholds(couplings)),
                repels=self._edges.palette((couplings < 0).astype(np.uint8)),
                unary=self._unary.palette(self._unary.at(thetas)),
                reflect=self._sums_gains or bool((couplings < 0).any()),
            )
        return self._sweep(block, sweeps, near, bonds, self._tallies)[-1].T


def _unit_fields(model: Model) -> list[Field]:
    """The field for each parameter alone, at 1."""
    parts = [replace(part, table=table[None]) for part in model.features for table in part.table]
    return [weigh_features(model.graph, model.states, [part], [np.ones(1)]) for part in parts]


def _combined(fields: list[Field]) -> Field:
    return replace(
        fields[0],
        unary=np.sum([field.unary for field in fields], axis=0),
        pairs=np.concatenate([field.pairs for field in fields]),
        couplings=np.concatenate([field.couplings for field in fields]),
        factors=Factors.joined([field.factors for field in fields]),
    )
