"""Questions about one field. Condition it first with `field.given(evidence)`."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from mrfisher.inference.choice import METHODS, choose_solver
from mrfisher.inference.reduction import pruned
from mrfisher.inference.results import Correlations, Joint, Marginals, Quantity
from mrfisher.inference.solver import Found, Solver
from mrfisher.models.field import Field, checked_field
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_MOST_JOINT_CELLS = 4096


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
        lambda run: answer(choose_solver(pruned(field), method, passes, run), run),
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
