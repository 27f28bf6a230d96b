"""What is asked of a sampler, and what it offers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mrfisher.kernels.sampler import Sampler
from mrfisher.mcmc.job import Job
from mrfisher.runtime.arrays import Floats

_BURN_IN = 20
"""What each chain's burn-in costs, in independent draws."""
_MAX_BLOCKS = 64

type Moves = Literal[
    "local", "local and cluster", "swendsen-wang", "swendsen-wang and gibbs", "tempering"
]
"""What a sweep must hold. The first two leave the choice of moves to the sampler."""


@dataclass(frozen=True)
class Demand:
    """What the caller needs: at least `chains` chains, and about `draws` independent draws.

    Nothing here depends on the number of workers, so neither does any result.
    """

    chains: int
    draws: float
    least_blocks: int = 2

    def blocks(self, chains_per_block: int) -> int:
        """A power of two. Long runs get more, for more cores, while burn-in stays a small share."""
        affordable = min(self.draws / (10 * _BURN_IN) / chains_per_block, _MAX_BLOCKS)
        return 1 << int(np.log2(max(self.chains / chains_per_block, affordable, self.least_blocks)))

    def sweeps(self, chains_per_block: int) -> float:
        """The sweeps of one block that it all takes, in autocorrelation times."""
        return self.blocks(chains_per_block) * _BURN_IN + self.draws / chains_per_block


class SamplerOffer(NamedTuple):
    """`sweep_cost` and `chains` are as in `Sampler`. Only the cheapest offer is built."""

    sweep_cost: float
    chains: int
    build: Callable[[], Sampler]


type Offering = Callable[[Job, Floats, Moves, Demand], SamplerOffer | None]
"""A sampler's offer for the job's model at this θ, or None if it cannot serve."""
