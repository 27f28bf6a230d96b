"""Independent draws of the labels from equilibrium."""

import math
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.models.model import Model
from mrfisher.models.terms import Count
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Booleans, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import at_least, running
from mrfisher.runtime.memory import require_memory
from mrfisher.sampling.burn_in import Race
from mrfisher.sampling.choice import Chooser, Demand
from mrfisher.sampling.columns import columns_of
from mrfisher.sampling.job import SAMPLING_METHODS, Job

_LEAST_CHAINS = 16
_CORRELATION_TIMES_APART = 4


def sample(
    model: Model,
    theta: ArrayLike,
    size: int = 1,
    seed: int | np.random.Generator | None = None,
    *,
    method: str = "monte-carlo",
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
) -> Integers:
    """Draw `size` fields from equilibrium: (size, *shape) labels, with −1 outside a mask.

    The draws come from different chains, or from sweeps so far apart as to be independent in
    practice. The other arguments are those of `bound`.

    Raises:
        ConvergenceError: The chains did not mix, or time ran out. `partial` has the draws so far.
    """
    values, size, graph = model.checked_theta(theta), at_least(size, 1, "size"), model.graph
    method = "monte-carlo" if method == "auto" else method
    if method not in SAMPLING_METHODS:
        raise ValueError(f"method must be one of {', '.join(SAMPLING_METHODS)}, not {method!r}.")
    dtype = np.dtype(np.int8 if model.states <= 128 else np.int16)
    require_memory(
        (2 * dtype.itemsize * size + 32) * math.prod(graph.shape), f"Holding {size:,} such fields"
    )
    # Φ can settle while whole domains stay frozen, so the order on a sublattice must mix too.
    watched = model.extended(Count(0, weights=_sublattice(graph), name="the overall colour"))
    demand = Demand(_LEAST_CHAINS, _CORRELATION_TIMES_APART * size)

    with running(seed, workers, executor, max_seconds) as run:
        job = Job(
            watched,
            np.append(values, 0),
            method,
            columns_of(watched.features, 1),
            run,
            products=False,
        )
        burn_in = Race(Chooser(job, demand), [job.theta]).winner()
        chains, window = burn_in.chains, burn_in.window
        spacing = max(math.ceil(_CORRELATION_TIMES_APART * window.sweeps * window.spread.max()), 8)
        draws = np.empty((size, graph.size), dtype)
        for first in range(0, size, chains.count):
            sweeps = spacing if first else max(spacing, window.sweeps)
            progress.report("Drawing", first / size)
            if chains.advance(sweeps, lambda _: None).sweeps < sweeps or run.budget.left <= 0:
                raise ConvergenceError(
                    f"The time limit of {max_seconds:g} s ran out after {first:,} of {size:,} "
                    "draws: raise max_seconds.",
                    graph.in_shape(draws[:first]),
                )
            draws[first : first + chains.count] = chains.labels(min(chains.count, size - first))
        if chains.sampler.is_symmetric:
            # Cluster moves may flip an ordered field at every sweep, in step with the spacing.
            colors = np.tile(np.arange(model.states, dtype=dtype), (size, 1))
            renamings = np.random.default_rng(run.new_seed()).permuted(colors, axis=1)
            for draw, renaming in zip(draws, renamings, strict=True):
                draw[:] = renaming[draw]
    return graph.in_shape(draws)


def _sublattice(graph: Sites) -> Booleans:
    """Sites that are not neighbours, so that alternating order shows as plain order does."""
    if isinstance(graph, Lattice):
        chosen = np.zeros(graph.shape, bool)
        chosen[(slice(None, None, 2),) * chosen.ndim] = True
        return chosen
    return color_classes(adjacency(graph.edges, graph.size)) == 0
