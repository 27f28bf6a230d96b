"""Split the data into nearly independent blocks, whose scatter shows the real variance of a sum."""

import math
from dataclasses import dataclass

import numpy as np

from mrfisher.graphs import Sites
from mrfisher.graphs.tiles import tiles_of
from mrfisher.runtime.arrays import Floats, Integers

ENOUGH_BLOCKS = 30
_LEAST_BLOCK = 12
_LEAST_BLOCKS = 12


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each observation is cut into the same `parts`; `part_of` has each site's."""

    observations: int
    parts: int
    part_of: Integers

    @property
    def count(self) -> int:
        return self.observations * self.parts

    def sums(self, values: Floats, sites: Integers) -> Floats:
        """(n, blocks) totals of (n, observations, sites) values."""
        if self.parts == 1:
            return values.sum(axis=2)
        index = (np.arange(self.observations)[:, None] * self.parts + self.part_of[sites]).ravel()
        return np.array([np.bincount(index, row.ravel(), self.count) for row in values])


def blocks_of(graph: Sites, observations: int) -> Blocks | None:
    """Whole observations if there are enough, or else patches of them. None for too little data."""
    if observations >= ENOUGH_BLOCKS:
        return Blocks(observations, 1, np.zeros(graph.size, np.int64))
    # Both the number of blocks and their size must grow with the field.
    wanted = max(math.sqrt(graph.size) / 2, ENOUGH_BLOCKS / observations)
    size = max(graph.size / wanted, _LEAST_BLOCK)
    part_of = tiles_of(graph, size)
    blocks = Blocks(observations, int(part_of.max()) + 1, part_of)
    return blocks if blocks.count >= _LEAST_BLOCKS else None


def scatter(sums: Floats) -> Floats:
    """The covariance of the total of (n, blocks) independent sums."""
    centered = sums - sums.mean(axis=1, keepdims=True)
    return centered @ centered.T * (sums.shape[1] / (sums.shape[1] - 1))
