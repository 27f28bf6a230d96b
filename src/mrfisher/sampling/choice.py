"""Which samplers to try for a model, and how many chains to give them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.memory import require_memory
from mrfisher.sampling.bits.folding import Folding, fold
from mrfisher.sampling.bits.sampler import BitSampler, Layout, lay_out, suits_bit_lanes
from mrfisher.sampling.bits.words import LANES
from mrfisher.sampling.columns import Columns
from mrfisher.sampling.lanes.numbers import CHAINS
from mrfisher.sampling.lanes.sampler import LaneSampler, gibbs_cost
from mrfisher.sampling.lanes.swendsen_wang import allows_clusters
from mrfisher.sampling.sampler import Sampler

SAMPLING_METHODS = "monte-carlo", "gibbs", "swendsen-wang"

_BURN_IN = 20
"""What each chain's burn-in costs, in independent draws."""
_BLOCKS_FOR_CORES = 8
_MAX_BLOCKS = 64
_LEAST_WORDS = 512
"""Below this, the fixed cost of a sweep outweighs what folding saves."""
_SETUP_BYTES_PER_SCOPE = 160


@dataclass(frozen=True)
class Demand:
    """What the caller needs: at least `chains` chains, and about `draws` independent draws.

    Nothing here depends on the number of workers, so neither does any result.
    """

    chains: int
    draws: float

    def blocks(self, chains_per_block: int) -> int:
        """A power of two. Long runs get more, for more cores, while burn-in stays a small share."""
        affordable = min(self.draws / (10 * _BURN_IN) / chains_per_block, _MAX_BLOCKS)
        return 1 << int(np.log2(max(self.chains / chains_per_block, affordable, 2)))

    def sweeps(self, chains_per_block: int) -> float:
        """The sweeps of one block that it all takes, in autocorrelation times."""
        return self.blocks(chains_per_block) * _BURN_IN + self.draws / chains_per_block


class Candidates(NamedTuple):
    """The sampler to try first, and how to make a dearer one with cluster moves if there is one."""

    first: Sampler
    make_second: Callable[[], Sampler | None] = lambda: None


def candidates(
    model: Model, theta: Floats, columns: Columns, method: str, demand: Demand
) -> Candidates:
    scopes = sum(len(part.scopes) for part in model.features)
    require_memory(_SETUP_BYTES_PER_SCOPE * scopes, f"Sampling on {model.graph.describe()}")

    def with_clusters(gibbs: bool) -> Sampler | None:
        field = model.at(theta)
        return LaneSampler(field, columns, gibbs, True) if allows_clusters(field) else None

    if method == "swendsen-wang":
        if sampler := with_clusters(gibbs=False):
            return Candidates(sampler)
        raise ValueError(
            "Swendsen-Wang needs a field of couplings and external terms, and a Table here is "
            'neither. Use method="monte-carlo".'
        )
    is_free = method == "monte-carlo"
    layout = _bit_layout(model, theta, columns, demand)
    first: Sampler | None = BitSampler(layout, eager=is_free, floods=False) if layout else None
    lanes_cost = gibbs_cost(model.states, model.graph.size, scopes) * demand.sweeps(CHAINS)
    if first is None or first.sweep_cost * demand.sweeps(first.chains) > lanes_cost:
        layout, first = None, LaneSampler(model.at(theta), columns, gibbs=True, clusters=False)
    if not is_free:
        return Candidates(first)
    if layout and layout.is_symmetric:
        return Candidates(first, lambda: BitSampler(layout, eager=True, floods=True))
    return Candidates(first, lambda: with_clusters(gibbs=True))


def _bit_layout(model: Model, theta: Floats, columns: Columns, demand: Demand) -> Layout | None:
    if not suits_bit_lanes(model, theta):
        return None
    folding = _best_folding(model, demand)
    layout = lay_out(model, theta, columns, folding)
    if layout is None and folding.tiles > 1:  # Folding makes ragged neighbourhoods: more classes.
        return lay_out(model, theta, columns, fold(model.graph, 1))
    return layout


def _best_folding(model: Model, demand: Demand) -> Folding:
    graph = model.graph
    tiles = min(LANES * _BLOCKS_FOR_CORES // demand.chains, 64)
    pairs = [part.scopes for part in model.features if part.kind == "agreement"]
    while tiles > 1:
        if graph.size >= _LEAST_WORDS * tiles:
            folding = fold(graph, tiles)
            if all(map(folding.separates, pairs)):
                padding = folding.words * folding.tiles / graph.size
                # A mask wastes lanes, and also makes most words ragged, which is slower.
                cost = folding.words * padding * demand.sweeps(folding.chains)
                if cost <= 1.25 * graph.size * demand.sweeps(LANES):
                    return folding
                break
        tiles //= 2
    return fold(graph, 1)
