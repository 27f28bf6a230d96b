"""Questions about one field. Condition it first with `field.given(evidence)`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mrfisher.exact.offer import Declined
from mrfisher.graphs import Lattice
from mrfisher.inference.junction import JunctionTree
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Correlations, Joint, Marginals, Quantity, Samples
from mrfisher.inference.solver import Found, Solver
from mrfisher.models.field import Field
from mrfisher.runtime.errors import OutOfReachError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run, at_least, running
from mrfisher.runtime.resources import require_memory

type Seed = int | np.random.Generator | None

METHODS = "auto", "exact", "monte-carlo", "belief-propagation", "mean-field"
MOST_BYTES, MOST_SECONDS = 3e9, 30
"""The most that "auto" spends on an exact answer."""
_MOST_JOINT_CELLS = 4096
_WIDEST = 50


def log_partition(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Quantity:
    """The natural log of Z, the sum of the product of the factors over all possible states.

    Args:
        method: "auto" is exact if that takes under 3 GB and about 30 s, and otherwise samples. The
            others are "exact", "monte-carlo", "belief-propagation" and "mean-field".
        max_seconds: The time limit. The other arguments are those of `bound`.

    Raises:
        ImpossibleError: Z is 0.
        OutOfReachError: An exact answer was asked for, and the field is too wide.
    """
    found, about = _ask(field, method, (seed, workers, max_seconds), lambda s: s.log_z(), 0)
    return Quantity(
        name="log partition", value=float(found.value), error=float(found.error), **about
    )


def entropy(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Quantity:
    """In nats. The arguments are those of `log_partition`."""
    found, about = _ask(field, method, (seed, workers, max_seconds), lambda s: s.entropy(), 1)
    return Quantity(name="entropy", value=float(found.value), error=float(found.error), **about)


def marginals(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Marginals:
    """Each variable's distribution. The arguments are those of `log_partition`."""
    found, about = _ask(field, method, (seed, workers, max_seconds), lambda s: s.marginals(), 1)
    chances, errors = found[:2]
    if (field.sizes < field.states).any():
        sizes = field.sizes.tolist()
        chances, errors = (
            [row[:size] for row, size in zip(rows, sizes, strict=True)] for rows in found[:2]
        )
    return Marginals(variables=field.variables, probabilities=chances, errors=errors, **about)


def joint(
    field: Field,
    variables: Sequence[Any],
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Joint:
    """The joint distribution of a few variables. The rest is as in `log_partition`."""
    sites = _sites(field, variables)
    if (cells := field.sizes[sites].prod(dtype=float)) > _MOST_JOINT_CELLS:
        raise ValueError(
            f"That table has {cells:,.0f} cells, past the limit of {_MOST_JOINT_CELLS:,}."
        )
    passes = cells / field.sizes[sites[-1]] + 1
    found, about = _ask(
        field, method, (seed, workers, max_seconds), lambda s: s.joint(sites), passes
    )
    return Joint(
        variables=[field.variables[site] for site in sites],
        states=[list(field.states_of(site)) for site in sites],
        probabilities=found.value,
        errors=found.error,
        **about,
    )


def correlations(
    field: Field,
    variables: Sequence[Any] | None = None,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Correlations:
    """Two-point functions: how the labels of these variables, or of all, vary with every site's."""
    sites = _sites(field, checked_field(field).variables if variables is None else variables)
    require_memory(500.0 * len(sites) * field.graph.size, "The correlations")
    passes = int(field.sizes[sites].sum()) + 1
    found, about = _ask(
        field, method, (seed, workers, max_seconds), lambda s: s.covariances(sites), passes
    )
    covariance, deviations = found.value[:-1], np.sqrt(np.maximum(found.value[-1], 0))
    scales = np.outer(deviations[sites], deviations)
    correlation = np.divide(covariance, scales, np.zeros_like(scales), where=scales > 1e-12)
    return Correlations(
        variables=[field.variables[site] for site in sites],
        covariance=covariance,
        errors=found.error[:-1],
        correlation=correlation,
        **about,
    )


def draw(
    field: Field,
    size: int = 1,
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Samples:
    """Exact, independent (size, *shape) `labels`. For a wide model, `sample` runs chains."""
    size = at_least(size, 1, "size")
    require_memory(10.0 * size * checked_field(field).graph.size, f"Holding {size:,} such fields")
    with running(seed, workers, None, max_seconds) as run:
        tree = exact_tree(pruned(field), "exact", 1, run)
        assert tree is not None
        labels = field.graph.in_shape(tree.draws(size)).astype(np.int32)
    return Samples(
        labels=labels, kind="exact", method=tree.name, model=field.describe(), seed=run.seed
    )


def exact_tree(field: Field, method: str, passes: float, run: Run) -> JunctionTree | None:
    """None if the method should do otherwise. With 0 `passes` up and down, only log Z is wanted."""
    if method != "exact" and (method != "auto" or _is_plainly_wide(field)):
        return None
    try:
        tree = JunctionTree(Reduced(field), run, keeps=passes > 0)
        seconds = tree.seconds * max(passes, 1)
        if seconds > run.budget.left:
            raise Declined(f"Elimination would take about {seconds:.2g} s, past max_seconds.")
    except (Declined, TooLargeError) as reason:
        if method == "exact":
            raise OutOfReachError(f"An exact answer is out of reach. {reason}") from None
        return None
    return (
        tree if method == "exact" or (tree.bytes < MOST_BYTES and seconds < MOST_SECONDS) else None
    )


def _is_plainly_wide(field: Field) -> bool:
    """Whether a large field is coupled so densely, with so little evidence, that no search pays."""
    graph = field.graph
    is_broad = isinstance(graph, Lattice) and sum(side > _WIDEST for side in graph.shape) > 1
    is_dense = len(field.pairs) + field.factors.size > 1.9 * graph.size
    return is_broad and is_dense and int(np.isneginf(field.unary).sum()) < 0.1 * graph.size


def checked_field(field: Field) -> Field:
    if not isinstance(field, Field):
        raise ValueError("This takes a Field, such as model.at(theta) or read_uai(path).")
    return field


def _sites(field: Field, variables: Sequence[Any]) -> list[int]:
    names = [variables] if isinstance(variables, str) else variables
    sites = [checked_field(field).graph.site_of(name) for name in names]
    if not sites or len(set(sites)) < len(sites):
        raise ValueError("Give a list of different variables.")
    return sites


def _ask(
    field: Field,
    method: str,
    options: tuple[Seed, int | None, float],
    question: Callable[[Solver], Found],
    passes: float,
) -> tuple[Found, dict[str, Any]]:
    """What a solver finds, and what every Answer records about that."""
    require_choice("method", method, METHODS)
    with running(options[0], options[1], None, options[2]) as run:
        solver = _solver(pruned(checked_field(field)), method, passes, run)
        found = question(solver)
    about = {"kind": found.kind, "method": solver.name, "notes": found.notes}
    return found, about | {"model": field.describe(), "seed": run.seed}


def _solver(field: Field, method: str, passes: float, run: Run) -> Solver:
    # Imported late, since most questions need only one of them.
    if method in ("belief-propagation", "mean-field"):
        from mrfisher.inference.variational import BeliefPropagation, MeanField

        return (MeanField if method == "mean-field" else BeliefPropagation)(Reduced(field), run)
    if tree := exact_tree(field, method, passes, run):
        return tree
    from mrfisher.inference.annealing import Annealing
    from mrfisher.inference.equilibrium import in_equilibrium

    return in_equilibrium(field, run) or Annealing(field, run)
