"""The offers of the built-in samplers."""

from functools import cache, partial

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
from mrfisher.kernels.simd.tempering import Tempering, ladder
from mrfisher.mcmc.demand import Demand, Moves, SamplerOffer
from mrfisher.mcmc.job import Job
from mrfisher.models.model import Model, per_model
from mrfisher.runtime.arrays import Floats

_BLOCKS_FOR_CORES = 8
_LEAST_WORDS = 256
"""Below this, the fixed cost of a sweep outweighs what folding saves."""
_FEW_STATES = 4
_MOST_REPLICAS = 64


def offer_multispin(job: Job, theta: Floats, moves: Moves, demand: Demand) -> SamplerOffer | None:
    wolff = moves == "local and cluster"
    chains = demand.chains * (2 if wolff else 1)  # Clusters spread more slowly across many tiles.
    if not (wolff or moves == "local") or not (layout := _bit_layout(job, theta, demand, chains)):
        return None
    sampler = BitSampler(layout, theta, job.method == "monte-carlo", wolff)
    if wolff and not sampler.is_symmetric:
        return None
    return SamplerOffer(sampler.sweep_cost, sampler.chains, lambda: sampler)


def offer_simd(job: Job, theta: Floats, moves: Moves, demand: Demand) -> SamplerOffer | None:
    model, gibbs, clusters = job.model, moves != "swendsen-wang", moves != "local"
    field, sites = cache(partial(model.at, theta)), model.graph.size
    if moves == "tempering" or (clusters and not allows_clusters(field())):
        return None
    local = gibbs_cost(model.states, sites, model.scope_count)
    if model.states > _FEW_STATES:
        local = min(local, copying_cost(field()) + model.scope_count)
    cost = gibbs * local + clusters * cluster_cost(sites, model.scope_count)
    return SamplerOffer(cost, CHAINS, lambda: LaneSampler(field(), job.columns, gibbs, clusters))


def offer_tempering(job: Job, theta: Floats, moves: Moves, demand: Demand) -> SamplerOffer | None:
    """Only where factors may compete. Cluster moves serve couplings that all attract."""
    if moves != "tempering":
        return None
    field = job.model.at(theta)
    if not (field.factors.size or (field.couplings < 0).any()):
        return None
    if not 1 < len(powers := ladder(field)) <= _MOST_REPLICAS:
        return None
    sampler = Tempering(field, job.columns, powers)
    return SamplerOffer(sampler.sweep_cost, sampler.chains, lambda: sampler)


def offer_cuda(job: Job, theta: Floats, moves: Moves, demand: Demand) -> SamplerOffer | None:
    """It costs nothing, since the user has asked for it."""
    if job.run.device != "cuda" or moves != "local":
        return None
    from mrfisher.kernels.cuda.gibbs import CudaSampler
    from mrfisher.kernels.cuda.multispin import CudaBitSampler

    def build() -> Sampler:
        # Its words are wide enough to hold many chains in any number of tiles.
        if layout := _bit_layout(job, theta, demand, chains=1):
            return CudaBitSampler(layout, theta, job.method == "monte-carlo")
        return CudaSampler(job.model.at(theta), job.columns, demand.draws)

    return SamplerOffer(0, 1, build)


def _bit_layout(job: Job, theta: Floats, demand: Demand, chains: int) -> Layout | None:
    if not suits_bit_lanes(job.model, theta):
        return None
    counts = _tile_counts(job.model.graph, chains)
    layouts = (_layout(job, demand, tiles) for tiles in counts)
    return next((layout for layout in layouts if layout and layout.serves(theta)), None)


def _layout(job: Job, demand: Demand, tiles: int) -> Layout | None:
    """The layout in so many tiles, unless a mask would make it dearer than no folding."""
    graph, known, key = job.model.graph, _layouts(job.model), (tiles, len(job.columns.orbit))
    folding = known[key].folding if key in known else fold(graph, tiles)
    padding = folding.words * folding.tiles / graph.size
    # A mask wastes lanes, and also makes most words ragged, which is slower.
    cost = folding.words * padding * demand.sweeps(folding.chains)
    if cost > 1.25 * graph.size * demand.sweeps(LANES):
        return None
    if key not in known:
        known[key] = Layout(job.model, job.columns, folding)
    return known[key]


@per_model
def _layouts(model: Model) -> dict[tuple[int, int], Layout]:
    return {}


def _tile_counts(graph: Sites, chains: int) -> list[int]:
    """The numbers of tiles to try. Fewer have plainer neighbourhoods, and one suits any graph."""
    most = min(LANES * _BLOCKS_FOR_CORES // chains, 64, graph.size // _LEAST_WORDS)
    if not isinstance(graph, Lattice):
        return [1]
    # In a volume, a tile of under two slabs would put a site and its neighbour in one word.
    most = min(most, max(graph.shape) // 2) if len(graph.shape) > 2 else most
    best = 1 << max(most, 1).bit_length() - 1
    return sorted({best, best // 2, 1} - {0}, reverse=True)
