"""Independent draws of the labels from chains in equilibrium."""

import math
from collections.abc import Iterator

import numpy as np

from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.kernels.columns import columns_of
from mrfisher.mcmc.burn_in import Race
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.large_draws import large_draws, strips_for
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.terms import Count, Laid
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Booleans, Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_LEAST_CHAINS = 16
_MOST_WATCHED = 256
"""More statistics than this would cost far more to sum than the field does to sample."""
_CORRELATION_TIMES_APART = 4


def draw_by_chains(model: Model, theta: Floats, size: int, method: str, run: Run) -> Integers:
    """(size, sites) independent labellings."""
    dtype, graph = np.dtype(np.int8 if model.states <= 128 else np.int16), model.graph
    require_memory(
        ((4 + 2 * dtype.itemsize) * size + 32) * math.prod(graph.shape),
        f"Holding {size:,} such fields",
    )
    draws, done = np.empty((size, graph.size), dtype), 0
    for labels in label_stream(model, theta, size, method, run):
        labels = labels[: size - done]
        draws[done : done + len(labels)] = labels
        done += len(labels)
        if done == size:
            return draws
        progress.report("Drawing", done / size)
    raise run.budget.ran_out(f"after {done:,} of {size:,} draws", graph.in_shape(draws[:done]))


def label_stream(
    model: Model, theta: Floats, size: int, method: str, run: Run
) -> Iterator[Integers]:
    """Batches of up to `size` independent labellings, until time runs out."""
    if run.device == "cpu" and method != "gibbs" and (strips := strips_for(model, theta, size)):
        yield from large_draws(strips, run)
    if len(theta) > _MOST_WATCHED:
        model = watching(model.at(theta))
        theta = np.zeros(len(model.names))
    # Φ can settle while whole domains stay frozen, so the order on a sublattice must mix too.
    watched = model.extended(Count(0, weights=_sublattice(model.graph), name="the overall colour"))
    columns = columns_of(watched.features, 1)
    job = Job(watched, np.append(theta, 0), method, columns, run, products=False)
    demand = Demand(_LEAST_CHAINS, _CORRELATION_TIMES_APART * size)
    burn_in = Race(Chooser(job, demand), [job.theta]).winner()
    chains, window = burn_in.chains, burn_in.window
    spacing = max(math.ceil(_CORRELATION_TIMES_APART * window.sweeps * window.spread.max()), 8)
    sweeps, random = max(spacing, window.sweeps), np.random.default_rng(run.new_seed())
    while chains.advance(sweeps, lambda _: None).sweeps == sweeps and run.budget.left > 0:
        labels, sweeps = chains.labels(min(chains.count, size)), spacing
        if chains.sampler.is_symmetric:
            # Cluster moves may flip an ordered field at every sweep, in step with the spacing.
            colors = np.tile(np.arange(model.states, dtype=np.uint8), (len(labels), 1))
            for draw, renaming in zip(labels, random.permuted(colors, axis=1), strict=True):
                draw[:] = renaming[draw]
        yield labels


def watching(field: Field) -> Model:
    """A model that is this field at θ = 0. Its terms give the test of mixing something to watch."""
    links = np.concatenate([field.pairs, field.factors.interactions().astype(np.int32)])
    weights = np.append(field.couplings, np.ones(len(links) - len(field.pairs)))
    agreement = Features("agreement", links, np.eye(field.states)[None], weights)
    terms = [Laid(agreement, ["agreement"]), *map(Count, range(1, min(field.states, 8)))]
    return Model(field.graph, field.states, terms).weighted(field)


def _sublattice(graph: Sites) -> Booleans:
    """Sites that are not neighbours, so that alternating order shows as plain order does."""
    if isinstance(graph, Lattice):
        chosen = np.zeros(graph.shape, bool)
        chosen[(slice(None, None, 2),) * chosen.ndim] = True
        return chosen
    return color_classes(adjacency(graph.edges, graph.size)) == 0
