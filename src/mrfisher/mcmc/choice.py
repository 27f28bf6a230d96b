"""Which moves a model needs, and which sampler makes them most cheaply."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np

from mrfisher.graphs import Lattice
from mrfisher.kernels.sampler import Sampler
from mrfisher.mcmc.demand import Demand, Moves, Offering, SamplerOffer
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.offers import offer_cuda, offer_multispin, offer_simd, offer_tempering
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.resources import require_memory

SAMPLERS: list[Offering] = [offer_multispin, offer_simd, offer_tempering, offer_cuda]

_SETUP_BYTES_PER_SCOPE = 160
_WEAK_INFLUENCE = 1.25
"""Local moves mix fast if tanh(J / 2) sums to no more than about 1 at each site (Dobrushin)."""
_WEAK_SPECTRUM, _MOST_DENSE = 0.9, 1000


class Chooser:
    """Makes samplers for one job, at its θ or at others nearby, laying the model out only once."""

    def __init__(self, job: Job, demand: Demand, samplers: Sequence[Offering] = SAMPLERS) -> None:
        self.job, self.demand, self._samplers = job, demand, samplers
        needed = _SETUP_BYTES_PER_SCOPE * job.model.scope_count
        require_memory(needed, f"Sampling on {job.model.graph.describe()}")

    def for_all(
        self, make: Callable[[Floats], Sampler | None], thetas: Sequence[Floats]
    ) -> list[Sampler]:
        """`first`, `second` or `third` at each θ, all of one layout; or none if any θ has none."""

        def made() -> list[Sampler]:
            once = cache(lambda key: make(np.array(key)))
            return list(filter(None, (once(tuple(theta)) for theta in thetas)))

        samplers = made()
        if len({(type(sampler), sampler.chains) for sampler in samplers}) > 1:
            self._samplers = [offer_simd]
            samplers = made()
        return samplers if len(samplers) == len(thetas) else []

    def first(self, theta: Floats) -> Sampler:
        """The sampler that the method names, or else the cheapest that is safe."""
        if self._needs_clusters and (sampler := self._cheapest(theta, "swendsen-wang and gibbs")):
            return sampler
        moves: Moves = "swendsen-wang" if self.job.method == "swendsen-wang" else "local"
        if sampler := self._cheapest(theta, moves):
            return sampler
        raise ValueError(
            "Swendsen-Wang needs a field of couplings and external terms, and a Table here is "
            'neither. Use method="monte-carlo".'
        )

    def second(self, theta: Floats) -> Sampler | None:
        """A dearer sampler with cluster moves, if the method allows one and the first has none."""
        if self.job.method != "monte-carlo" or self._needs_clusters:
            return None
        return self._cheapest(theta, "local and cluster")

    def third(self, theta: Floats) -> Sampler | None:
        """The last resort, for a glass, if the method allows it."""
        return self._cheapest(theta, "tempering") if self.job.method == "monte-carlo" else None

    def _cheapest(self, theta: Floats, moves: Moves) -> Sampler | None:
        def total_cost(offer: SamplerOffer) -> float:
            return offer.sweep_cost * self.demand.sweeps(offer.chains)

        offers = (offering(self.job, theta, moves, self.demand) for offering in self._samplers)
        best = min(filter(None, offers), key=total_cost, default=None)
        return best.build() if best else None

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
    if influence.max() > _WEAK_INFLUENCE and model.states == 2 and graph.size <= _MOST_DENSE:
        # With two states, many weak couplings of both signs cancel, as the spectrum shows.
        matrix = np.zeros((graph.size, graph.size))
        np.add.at(matrix, tuple(field.pairs.T), np.sign(field.couplings) * pulls)
        return bool(np.linalg.eigvalsh(matrix + matrix.T)[-1] > _WEAK_SPECTRUM)
    return bool(influence.max() > _WEAK_INFLUENCE)
