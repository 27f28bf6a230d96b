"""Independent draws of the labels from equilibrium."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.kernels.columns import columns_of
from mrfisher.mcmc.burn_in import Race
from mrfisher.mcmc.choice import Chooser, Demand
from mrfisher.mcmc.job import SAMPLING_METHODS, Job, check_device
from mrfisher.models.family import Family, SelfContained, checked_family
from mrfisher.models.model import Model
from mrfisher.models.terms import Count
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.errors import ConvergenceError, require_choice
from mrfisher.runtime.execution import Run, at_least, running
from mrfisher.runtime.resources import require_memory

_LEAST_CHAINS = 16
_CORRELATION_TIMES_APART = 4


def sample(
    model: Family,
    theta: ArrayLike,
    size: int = 1,
    seed: int | np.random.Generator | None = None,
    *,
    method: str = "monte-carlo",
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    device: str = "cpu",
) -> Array:
    """Draw `size` fields from equilibrium: (size, *shape) labels, with −1 outside a mask.

    The draws come from different chains, or from sweeps so far apart as to be independent in
    practice. A hidden field gives its noisy images, with NaN outside a mask. The other
    arguments are those of `bound`.

    Raises:
        ConvergenceError: The chains did not mix, or time ran out. `partial` has the draws so far.
    """
    values, size = checked_family(model).checked_theta(theta), at_least(size, 1, "size")
    method = "monte-carlo" if method == "auto" else method
    require_choice("method", method, SAMPLING_METHODS)
    check_device(device, method)
    with running(seed, workers, executor, max_seconds, device) as run:
        if isinstance(model, SelfContained):
            return model.draw(values, size, method, run).data
        assert isinstance(model, Model)
        # Users do arithmetic on these, which would overflow in single bytes.
        return model.graph.in_shape(draw_labels(model, values, size, method, run)).astype(np.int32)


def draw_labels(model: Model, theta: Floats, size: int, method: str, run: Run) -> Integers:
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
    raise ConvergenceError(
        f"The time limit of {run.budget.seconds:g} s ran out after {done:,} of {size:,} draws: "
        "raise max_seconds.",
        graph.in_shape(draws[:done]),
    )


def label_stream(
    model: Model, theta: Floats, size: int, method: str, run: Run
) -> Iterator[Integers]:
    """Batches of up to `size` independent labellings, until time runs out."""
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


def _sublattice(graph: Sites) -> Booleans:
    """Sites that are not neighbours, so that alternating order shows as plain order does."""
    if isinstance(graph, Lattice):
        chosen = np.zeros(graph.shape, bool)
        chosen[(slice(None, None, 2),) * chosen.ndim] = True
        return chosen
    return color_classes(adjacency(graph.edges, graph.size)) == 0
