"""The Gibbs sweep for an attracting Potts field, at a cost that does not grow with its states.

A colour that no neighbour has weighs 1, and each neighbour multiplies its own colour's weight by
e^J. So a site either takes a uniform colour, or copies a neighbour by what that one added.
"""

import numpy as np

from mrfisher.kernels.simd.gibbs import Neighborhoods
from mrfisher.kernels.simd.numbers import floats, integers, uniform, uniform_label
from mrfisher.kernels.simd.palette import Palette, in_lanes
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, convert, scalars, scratch, where

MAX_DEGREE = 64
_LARGEST_ENERGY = 60


def copying_cost(field: Field) -> float:
    """Nominal nanoseconds for one sweep of one block; infinite if the field is not of this kind."""
    degrees = np.bincount(field.pairs.ravel(), minlength=1)
    is_potts = field.is_symmetric and field.couplings.min(initial=0) >= 0
    is_tame = degrees.max() * field.couplings.max(initial=0) < _LARGEST_ENERGY
    if not (is_potts and is_tame and degrees.max() <= MAX_DEGREE):
        return np.inf
    return 12.0 * field.graph.size + float(degrees @ (3 + 0.5 * degrees))


@inline
def copying_sweep(
    labels: Pointer, states: int, streams: Pointer, near: Neighborhoods, growth: Array | Palette
) -> None:
    """`growth` is e^J − 1 for each link."""
    colors, added = scratch(MAX_DEGREE, integers(0)), scratch(MAX_DEGREE, floats(0.0))
    limits = scratch(MAX_DEGREE, floats(0.0))
    for site in near.visits:
        first, total = scalars(near.link_start)[site], floats(states)
        degree = scalars(near.link_start)[site + 1] - first
        for link in range(degree):
            color = convert(labels[scalars(near.neighbor)[first + link]], np.int32)
            weight = floats(1.0)
            for earlier in range(link):
                weight += where(colors[earlier] == color, added[earlier], 0.0)
            colors[link], added[link] = color, weight * in_lanes(growth, first + link)
            limits[link] = total
            total += added[link]
        point, drawn = uniform(streams) * total, uniform_label(states, streams)
        for link in range(degree):
            drawn = where(point > limits[link], colors[link], drawn)
        labels[site] = convert(drawn, np.uint8)
