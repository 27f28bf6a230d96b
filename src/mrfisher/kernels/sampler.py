"""The contract between the driver and every sampler."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Array, Floats, Integers


class Block(NamedTuple):
    """The whole state of some chains that advance together.

    Attributes:
        memory: Anything else that a sampler carries from sweep to sweep.
    """

    labels: Array
    streams: Array
    memory: Array = np.empty(0)


class Sampler(ABC):
    """A Markov kernel that advances a block of independent chains, one in each vector lane.

    Attributes:
        name: The moves in one sweep, for results.
        chains: How many chains one block holds.
        sweep_cost: Nominal nanoseconds for one sweep of one block. It steers choices in place of
            a clock, so that a seed always gives the same result.
        block_bytes: The memory that one block needs while it runs.
        is_symmetric: Whether renaming the labels is known to leave the distribution as it is.
        has_clusters: Whether a sweep has a Swendsen-Wang move.
        least_burn_in: Before so many sweeps, a test of mixing could pass wrongly.
    """

    name: str
    chains: int
    sweep_cost: float
    block_bytes: int
    is_symmetric: bool
    has_clusters = False
    least_burn_in = 0

    @abstractmethod
    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        """A new block. Chain c starts all in `first_labels[c]`, or at random where that is −1."""

    @abstractmethod
    def advance(self, block: Block, sweeps: int) -> Floats:
        """Run the block in place, and give the (sweeps, columns, chains) values of `Columns`."""

    @abstractmethod
    def labels(self, block: Block, chains: int) -> Integers:
        """The (chains, sites) current labels of the block's first chains."""
