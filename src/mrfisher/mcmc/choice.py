"""Which samplers to try for a model, and how many chains to give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from mrfisher.graphs import Lattice, Sites
from mrfisher.kernels.multispin.bitwise import LANES
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout, suits_bit_lanes
from mrfisher.kernels.multispin.sampler import BitSampler
from mrfisher.kernels.sampler import Sampler
from mrfisher.kernels.simd.many_states import copying_cost
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.sampler import LaneSampler, cluster_cost, gibbs_cost
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.mcmc.job import Job
from mrfisher.models.model import Model, per_model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.resources import require_memory

_BURN_IN = 20
"""What each chain's burn-in costs, in independent draws."""
_BLOCKS_FOR_CORES = 8
_MAX_BLOCKS = 64
_LEAST_WORDS = 512
"""Below this, the fixed cost of a sweep outweighs what folding saves."""
_SETUP_BYTES_PER_SCOPE = 160
_FEW_STATES = 4
_WEAK_INFLUENCE = 1.25
"""Local moves mix fast if tanh(J / 2) sums to no more than about 1 at each site (Dobrushin)."""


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


class Chooser:
    """Makes samplers for one job, at its θ or at others nearby, laying the model out only once."""

    def __init__(self, job: Job, demand: Demand, bits: bool = True) -> None:
        self.job, self.demand, self._bits = job, demand, bits
        self._scopes = sum(len(part.scopes) for part in job.model.features)
        needed = _SETUP_BYTES_PER_SCOPE * self._scopes
        require_memory(needed, f"Sampling on {job.model.graph.describe()}")

    def for_all(
        self, make: Callable[[Floats], Sampler | None], thetas: Sequence[Floats]
    ) -> list[Sampler]:
        """`first` or `second` at each θ, all of one layout; or none if any θ has none."""

        def made() -> list[Sampler]:
            once = cache(lambda key: make(np.array(key)))
            return list(filter(None, (once(tuple(theta)) for theta in thetas)))

        samplers = made()
        if len({(type(sampler), sampler.chains) for sampler in samplers}) > 1:
            self._bits = False
            samplers = made()
        return samplers if len(samplers) == len(thetas) else []

    def first(self, theta: Floats) -> Sampler:
        """The sampler that the method names, or else the cheapest that is safe."""
        method = self.job.method
        if self.job.run.device == "cuda" and not self._needs_clusters:
            return self._on_gpu(theta)
        if method == "swendsen-wang":
            if sampler := self._with_clusters(theta, gibbs=False):
                return sampler
            raise ValueError(
                "Swendsen-Wang needs a field of couplings and external terms, and a Table here is "
                'neither. Use method="monte-carlo".'
            )
        if self._needs_clusters and (sampler := self._with_clusters(theta, gibbs=True)):
            return sampler
        return self._in_bits(theta, wolff=False) or LaneSampler(
            self.job.model.at(theta), self.job.columns, gibbs=True, clusters=False
        )

    def second(self, theta: Floats) -> Sampler | None:
        """A dearer sampler with cluster moves, if the method allows one and the first has none."""
        if self.job.method != "monte-carlo" or self._needs_clusters:
            return None
        return self._in_bits(theta, wolff=True) or self._with_clusters(theta, gibbs=True)

    def _with_clusters(self, theta: Floats, gibbs: bool) -> Sampler | None:
        field = self.job.model.at(theta)
        return LaneSampler(field, self.job.columns, gibbs, True) if allows_clusters(field) else None

    def _on_gpu(self, theta: Floats) -> Sampler:
        from mrfisher.kernels.cuda.gibbs import CudaSampler
        from mrfisher.kernels.cuda.multispin import CudaBitSampler

        # Its words are wide enough to hold many chains in any number of tiles.
        if layout := self._bit_layout(theta, chains=1):
            return CudaBitSampler(layout, theta, self.job.method == "monte-carlo")
        return CudaSampler(self.job.model.at(theta), self.job.columns, self.demand.draws)

    def _bit_layout(self, theta: Floats, chains: int) -> Layout | None:
        if not (self._bits and suits_bit_lanes(self.job.model, theta)):
            return None
        layouts = (self._layout(tiles) for tiles in _tile_counts(self.job.model.graph, chains))
        return next((each for each in layouts if each and each.serves(theta)), None)

    def _in_bits(self, theta: Floats, wolff: bool) -> Sampler | None:
        model, demand = self.job.model, self.demand
        if not (layout := self._bit_layout(theta, demand.chains)):
            return None
        sampler = BitSampler(layout, theta, self.job.method == "monte-carlo", wolff)
        in_lanes = gibbs_cost(model.states, model.graph.size, self._scopes)
        if model.states > _FEW_STATES:
            in_lanes = min(in_lanes, copying_cost(model.at(theta)) + self._scopes)
        in_lanes += wolff * cluster_cost(model.graph.size, self._scopes)
        is_cheaper = sampler.sweep_cost * demand.sweeps(sampler.chains) <= in_lanes * demand.sweeps(
            CHAINS
        )
        return sampler if is_cheaper and (sampler.is_symmetric or not wolff) else None

    def _layout(self, tiles: int) -> Layout | None:
        """The layout in so many tiles, unless a mask would make it dearer than no folding."""
        model, demand = self.job.model, self.demand
        known, key = _layouts(model), (tiles, len(self.job.columns.orbit))
        folding = known[key].folding if key in known else fold(model.graph, tiles)
        padding = folding.words * folding.tiles / model.graph.size
        # A mask wastes lanes, and also makes most words ragged, which is slower.
        cost = folding.words * padding * demand.sweeps(folding.chains)
        if cost > 1.25 * model.graph.size * demand.sweeps(LANES):
            return None
        if key not in known:
            known[key] = Layout(model, self.job.columns, folding)
        return known[key]

    @cached_property
    def _needs_clusters(self) -> bool:
        """Only a statistic that sees a part's colour suffers if the part is frozen."""
        model = self.job.model
        is_plain = model.base is None and all(p.kind == "agreement" for p in model.features)
        may_choose = self.job.method == "monte-carlo"
        return may_choose and not is_plain and has_tight_parts(model, self.job.theta)


def has_tight_parts(model: Model, theta: Floats) -> bool:
    """Whether a small, tightly bound part could freeze without showing in any test of mixing.

    That takes an uneven graph and strong couplings.
    """
    graph, coupled = model.graph, [part for part in model.features if part.arity > 1]
    is_whole = isinstance(graph, Lattice) and graph.mask is None
    if is_whole and all(p.kind == "agreement" and p.weights is None for p in coupled):
        return False
    field = model.at(theta)
    pulls = np.tanh(abs(field.couplings) / 2)
    influence = np.bincount(field.pairs.ravel(), np.repeat(pulls, 2), 1)
    return bool(influence.max() > _WEAK_INFLUENCE)


@per_model
def _layouts(model: Model) -> dict[tuple[int, int], Layout]:
    return {}


def _tile_counts(graph: Sites, chains: int) -> list[int]:
    """The numbers of tiles to try. Fewer have plainer neighbourhoods, and one suits any graph."""
    most = min(LANES * _BLOCKS_FOR_CORES // chains, 64, graph.size // _LEAST_WORDS)
    if most < 2 or not isinstance(graph, Lattice):
        return [1]
    best = 1 << most.bit_length() - 1
    return sorted({best, best // 2, 1}, reverse=True)
