"""A field's log-density in every lane."""

from typing import NamedTuple

import numpy as np

from mrfisher.kernels.simd.numbers import CHAINS, integers
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, convert, gather, scalars, splat, where


class Potentials(NamedTuple):
    """A field's arrays. Each factor peaks at 0, which takes `constant` from the log-density."""

    unary: Floats
    pairs: Integers
    couplings: Floats
    factors: Factors
    constant: float


def potentials(field: Field) -> Potentials:
    return Potentials(field.unary, field.pairs, field.couplings, *field.factors.lowered())


@inline
def add_up(labels: Pointer, field: Potentials, out: Pointer) -> None:
    """Write the sum of the sites' own potentials, that of the rest, and minus the zeros met."""
    unary, pairs, couplings, factors, constant = field
    single = energy = zeros = splat(0.0, CHAINS)
    for site in range(len(unary)):
        single += gather(scalars(unary[site]), convert(labels[site], np.int32))
    for edge in range(len(pairs)):
        agrees = labels[pairs[edge, 0]] == labels[pairs[edge, 1]]
        energy += where(agrees, splat(couplings[edge], CHAINS), 0.0)
    for factor in range(len(factors.weight)):
        cell = integers(0)
        for seat in range(factors.start[factor], factors.start[factor + 1]):
            cell += convert(labels[factors.site[seat]], np.int32) * factors.stride[seat]
        value = gather(scalars(factors.tables) + factors.table_at[factor], cell)
        energy += where(value > -np.inf, value * factors.weight[factor], 0.0)
        zeros -= where(value > -np.inf, 0.0, splat(1.0, CHAINS))
    out[0], out[1], out[2] = single, energy + constant, zeros
