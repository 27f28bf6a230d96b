"""Recognise a translation-invariant model on an unmasked 2-D lattice."""

from dataclasses import dataclass

import numpy as np

from mrfisher.exact.offer import Declined
from mrfisher.graphs import Lattice
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement, Count
from mrfisher.runtime.arrays import Floats

DIRECTIONS = (1, 0), (0, 1), (1, 1), (1, -1)


@dataclass(frozen=True, eq=False)
class Rectangle:
    """A model whose couplings are `couplings @ θ` and whose external field is `external @ θ`.

    Attributes:
        couplings: (4, M), for the DIRECTIONS: down, across and the two diagonals.
        external: (K, M).
    """

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    couplings: Floats
    external: Floats

    @property
    def states(self) -> int:
        return len(self.external)

    @property
    def sites(self) -> int:
        return self.shape[0] * self.shape[1]


def as_rectangle(model: Model) -> Rectangle:
    lattice = model.graph
    if not isinstance(lattice, Lattice) or len(lattice.shape) > 2 or lattice.mask is not None:
        raise Declined("needs a 2-D lattice with no mask")
    if model.base:
        raise Declined("needs the same states at every site, and no zeros")
    padding = 2 - len(lattice.shape)  # A line is a rectangle with one column.
    couplings = np.zeros((len(DIRECTIONS), len(model.names)))
    external = np.zeros((model.states, len(model.names)))
    for parameter, term in enumerate(model.terms):
        if term.weights is not None or not isinstance(term, Agreement | Count):
            raise Declined("needs unweighted Agreement and Count terms")
        if isinstance(term, Count):
            external[term.state, parameter] = 1
            continue
        for offset in term.offsets_on(lattice):
            if offset + (0,) * padding not in DIRECTIONS:
                raise Declined("needs offsets among the 8 nearest")
            couplings[DIRECTIONS.index(offset + (0,) * padding), parameter] = 1
    shape = lattice.shape + (1,) * padding
    periodic = lattice.periodic + (False,) * padding
    if any(wraps and side < 3 for wraps, side in zip(periodic, shape, strict=True)):
        raise Declined("needs periodic sides of 3 or more")
    return Rectangle(shape, periodic, couplings, external)
