"""Questions about one field. Condition it first with `field.given(evidence)`."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from mrfisher.exact.offer import Declined
from mrfisher.graphs import Lattice
from mrfisher.inference.junction import JunctionTree
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Correlations, Joint, Kind, Marginals, Quantity, Samples
from mrfisher.inference.solver import Found, Solver
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.terms import Count, Laid
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import OutOfReachError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.resources import require_memory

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
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Quantity:
    """The natural log of Z, the sum of the product of the factors over all possible states.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        method: "auto" is exact if that takes under 3 GB and about 30 s, and otherwise samples. The
            others are "exact", "monte-carlo", "belief-propagation" and "mean-field".
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        Its `value` and `error`, and the `kind` of answer that it is.

    Raises:
        ImpossibleError: Z is 0.
        OutOfReachError: An exact answer was asked for, and the field is too wide.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> round(float(np.exp(mrf.log_partition(field).value)), 6)
        32.0
    """
    return _quantity(
        "log partition",
        lambda solver: solver.log_z(),
        0,
        field,
        method,
        Call(seed, workers, executor, max_seconds, checkpoint),
    )


def entropy(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Quantity:
    """The entropy −Σ p log p of the whole field, in nats.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        method: As for `log_partition`.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        Its `value` and `error`.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> round(mrf.entropy(field).value, 4)
        1.8178
    """
    return _quantity(
        "entropy",
        lambda solver: solver.entropy(),
        1,
        field,
        method,
        Call(seed, workers, executor, max_seconds, checkpoint),
    )


def marginals(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Marginals:
    """The distribution of each variable on its own.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        method: As for `log_partition`.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The `probabilities` and their `errors`. Indexing it takes a variable's name.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> mrf.marginals(field.given({0: 1})).probabilities[1]
        array([0.25, 0.75])
    """

    def answer(solver: Solver, run: Run) -> Marginals:
        found = solver.marginals()
        chances, errors = found[:2]
        if (field.sizes < field.states).any():
            sizes = field.sizes.tolist()
            chances, errors = (
                [row[:size] for row, size in zip(rows, sizes, strict=True)] for rows in found[:2]
            )
        about = _about(found, solver, field, run)
        return Marginals(variables=field.variables, probabilities=chances, errors=errors, **about)

    return _ask(
        answer, Marginals, 1, field, method, Call(seed, workers, executor, max_seconds, checkpoint)
    )


def joint(
    field: Field,
    variables: Sequence[Any],
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Joint:
    """The joint distribution of a few variables.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        variables: Their names, or on a lattice their coordinates.
        method: As for `log_partition`.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The `probabilities` and their `errors`, with an axis for each variable.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> mrf.joint(field, [0, 1]).probabilities
        array([[0.375, 0.125],
               [0.125, 0.375]])
    """
    sites = _sites(field, variables)
    if (cells := field.sizes[sites].prod(dtype=float)) > _MOST_JOINT_CELLS:
        raise ValueError(
            f"That table has {cells:,.0f} cells, past the limit of {_MOST_JOINT_CELLS:,}."
        )
    passes = cells / field.sizes[sites[-1]] + 1

    def answer(solver: Solver, run: Run) -> Joint:
        found = solver.joint(sites)
        return Joint(
            variables=[field.variables[site] for site in sites],
            states=[list(field.states_of(site)) for site in sites],
            probabilities=found.value,
            errors=found.error,
            **_about(found, solver, field, run),
        )

    return _ask(
        answer,
        Joint,
        passes,
        field,
        method,
        Call(seed, workers, executor, max_seconds, checkpoint),
        sites,
    )


def correlations(
    field: Field,
    variables: Sequence[Any] | None = None,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Correlations:
    """Two-point functions: how the labels of some variables vary with every site's.

    Args:
        field: The distribution. Condition it first with `field.given(evidence)`.
        variables: Their names. By default, all.
        method: As for `log_partition`.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The `covariance` with its `errors`, and the `correlation`, with a row for each variable.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> mrf.correlations(field, [0]).correlation
        array([[1.  , 0.5 , 0.25]])
    """
    sites = _sites(field, checked_field(field).variables if variables is None else variables)
    require_memory(500.0 * len(sites) * field.graph.size, "The correlations")
    passes = int(field.sizes[sites].sum()) + 1

    def answer(solver: Solver, run: Run) -> Correlations:
        found = solver.covariances(sites)
        covariance, deviations = found.value[:-1], np.sqrt(np.maximum(found.value[-1], 0))
        scales = np.outer(deviations[sites], deviations)
        return Correlations(
            variables=[field.variables[site] for site in sites],
            covariance=covariance,
            errors=found.error[:-1],
            correlation=np.divide(covariance, scales, np.zeros_like(scales), where=scales > 1e-12),
            **_about(found, solver, field, run),
        )

    return _ask(
        answer,
        Correlations,
        passes,
        field,
        method,
        Call(seed, workers, executor, max_seconds, checkpoint),
        sites,
    )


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
    from mrfisher.mcmc.draws import draw_by_chains

    can_sample = field.states <= MOST_STATES
    if tree := exact_tree(field, "auto" if can_sample else "exact", 1, run):
        return tree.draws(size), "exact", tree.name
    if np.isneginf(field.factors.tables).any():
        return Annealing(field, run).draws(size), "estimate", Annealing.name
    # The terms only give the test of mixing something to watch.
    links = np.concatenate([field.pairs, field.factors.interactions().astype(np.int32)])
    weights = np.append(field.couplings, np.ones(len(links) - len(field.pairs)))
    agreement = Laid(
        Features("agreement", links, np.eye(field.states)[None], weights), ["agreement"]
    )
    watched = Model(
        field.graph,
        field.states,
        [agreement, *map(Count, range(1, min(field.states, 8)))],
    ).weighted(field)
    theta = np.zeros(len(watched.names))
    return draw_by_chains(watched, theta, size, "monte-carlo", run), "estimate", "Markov chains"


def exact_tree(field: Field, method: str, passes: float, run: Run) -> JunctionTree | None:
    """None if the method should do otherwise. With 0 `passes` up and down, only log Z is wanted."""
    if method != "exact" and (method != "auto" or _is_plainly_wide(field)):
        return None
    try:
        tree = JunctionTree(Reduced(field), run, keeps=passes > 0)
        seconds = tree.seconds * max(passes, 1)
        if seconds > run.budget.seconds:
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


def _ask[Answer](
    answer: Callable[[Solver, Run], Answer],
    kind: type[Answer],
    passes: float,
    field: Field,
    method: str,
    call: Call,
    subject: Any = None,
) -> Answer:
    """Put a question to the solver that suits the field. `passes` is its cost by elimination."""
    require_choice("method", method, METHODS)
    return call.run(
        lambda run: answer(_solver(pruned(field), method, passes, run), run),
        kind,
        call=(kind.__name__, subject),
        field=checked_field(field),
        method=method,
    )


def _quantity(
    name: str, find: Callable[[Solver], Found], passes: int, field: Field, method: str, call: Call
) -> Quantity:
    def answer(solver: Solver, run: Run) -> Quantity:
        found = find(solver)
        about = _about(found, solver, field, run)
        return Quantity(name=name, value=float(found.value), error=float(found.error), **about)

    return _ask(answer, Quantity, passes, field, method, call, name)


def _about(found: Found, solver: Solver, field: Field, run: Run) -> dict[str, Any]:
    """What every answer records."""
    how = {"kind": found.kind, "method": solver.name, "notes": found.notes}
    return how | {"model": field.describe(), "seed": run.seed}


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
