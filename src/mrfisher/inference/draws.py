"""Independent draws from a field."""

from concurrent.futures import Executor

import numpy as np

from mrfisher.inference.choice import exact_tree
from mrfisher.inference.reduction import pruned
from mrfisher.inference.results import Kind, Samples
from mrfisher.models.field import Field, checked_field
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.resources import require_memory


def draw(
    field: Field,
    size: int = 1,
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Samples:
    """Independent draws from any field: exact if it is narrow, and otherwise from Markov chains.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        size: How many.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The (size, *shape) `labels`, and a `kind` that is "exact" or "estimate".

    Raises:
        ConvergenceError: The chains did not mix.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> mrf.draw(field.given({0: 1}), 4, seed=0).labels[:, 0]
        array([1, 1, 1, 1], dtype=int32)
    """
    size = at_least(size, 1, "size")
    require_memory(10.0 * size * checked_field(field).graph.size, f"Holding {size:,} such fields")

    def answer(run: Run) -> Samples:
        labels, kind, method = draw_field(pruned(field), size, run)
        shaped = field.graph.in_shape(labels.astype(np.int32))
        return Samples(
            labels=shaped, kind=kind, method=method, model=field.describe(), seed=run.seed
        )

    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        answer, Samples, call="draw", field=field, size=size
    )


def draw_field(field: Field, size: int, run: Run) -> tuple[Integers, Kind, str]:
    """(size, sites) labels from a pruned field, with their kind and method."""
    from mrfisher.inference.annealing import Annealing
    from mrfisher.inference.population import MOST_STATES
    from mrfisher.mcmc.draws import draw_by_chains, watching

    can_sample = field.states <= MOST_STATES
    if tree := exact_tree(field, "auto" if can_sample else "exact", 1, run):
        return tree.draws(size), "exact", tree.name
    if np.isneginf(field.factors.tables).any():
        return Annealing(field, run).draws(size), "estimate", Annealing.name
    watched = watching(field)
    theta = np.zeros(len(watched.names))
    return draw_by_chains(watched, theta, size, "monte-carlo", run), "estimate", "Markov chains"
