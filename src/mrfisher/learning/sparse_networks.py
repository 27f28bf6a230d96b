"""Select a network with few edges."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mrfisher.data.cells import NO_DATA_CODES
from mrfisher.data.items import require_no_codes
from mrfisher.graphs.sites import counted
from mrfisher.learning.gaussian_selection import select_gaussian
from mrfisher.learning.joint_lasso import select_jointly
from mrfisher.learning.neighborhoods import select_by_nodes
from mrfisher.learning.selection import Arguments, Selection
from mrfisher.learning.structure import Structure
from mrfisher.learning.tables import Categories, columns_in
from mrfisher.models.field import Field
from mrfisher.models.markov_networks import markov_network
from mrfisher.runtime.arrays import Array, Floats, Integers, starts
from mrfisher.runtime.calls import Seed
from mrfisher.runtime.errors import NoEstimateError, require_choice
from mrfisher.runtime.execution import Run, at_least, one_blas_thread, running

_MOST_LEVELS = 11


def sparse_network(
    data: Any,
    penalty: float | None = None,
    *,
    kind: str = "binary",
    gamma: float | None = None,
    refit: bool = True,
    resamples: int | None = None,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Structure:
    """Learn a network with few edges, by the lasso and the extended BIC (Chen and Chen, 2008).

    For standard errors, fit the result's `model`. They will not allow for the selection.

    Args:
        data: A column for each variable: a data frame, a dictionary or an array. Rows with missing
            values are used too.
        penalty: The lasso's, against the mean log-likelihood of a row, in place of the BIC's.
        kind: "binary", "ordinal" or "gaussian".
        gamma: The extended BIC's; a larger one gives fewer edges. By default 0.5 for Gaussian data.
            For the others it is 0.75, or without `refit` 0.25.
        refit: Judge the edges, and fit them, without the penalty. False gives the penalised fit
            itself, by the rule of qgraph's EBICglasso or of IsingFit.
        resamples: Count how often each pair is joined in so many bootstrap samples.
        seed, workers, max_seconds: As for `bound`.

    Returns:
        A `Structure`. Its `strengths` are the couplings, or for Gaussian data partial correlations.

    Raises:
        ValueError: If a column is constant, or its values do not suit the kind.

    Examples:
        >>> a = np.repeat([0, 0, 1, 1], [80, 20, 20, 80])
        >>> b = np.repeat([0, 1, 0, 1], [80, 20, 20, 80])
        >>> mrf.sparse_network({"a": a, "b": b, "unrelated": np.tile([0, 1], 100)}).edges
        [('a', 'b')]
    """
    require_choice("kind", kind, ["binary", "ordinal", "gaussian"])
    if penalty is not None and not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be positive, not {penalty}.")
    gamma = (0.5 if kind == "gaussian" else 0.75 if refit else 0.25) if gamma is None else gamma
    if not 0 <= gamma < np.inf:
        raise ValueError(f"gamma must be 0 or more, not {gamma}.")
    count = 0 if resamples is None else at_least(resamples, 1, "resamples")
    arguments, table = Arguments(penalty, gamma, refit), None
    refitted = ", refitted" if refit else ""
    select: Callable[..., Selection]
    if kind == "gaussian":
        names, values = _measurements(data)
        gaps, method = np.isnan(values), "graphical lasso" + refitted
        select, notes = partial(select_gaussian, list(map(str, names))), []
    else:
        table = Categories(data, allows_gaps=True, is_ordered=kind == "ordinal")
        names, values, notes = table.names, table.labels.T, _notes_on_levels(table, kind)
        gaps = values < 0
        if kind == "ordinal" and not any(isinstance(own[0], str) for own in table.states):
            answers = [
                np.append(own, np.nan)[at]
                for own, at in zip(table.states, table.labels, strict=True)
            ]
            require_no_codes(names, np.transpose(answers))
        is_joint = kind == "binary" and refit and not gaps.any()
        select = select_jointly if is_joint else partial(select_by_nodes, table.sizes)
        method = "lasso pseudo-likelihood" if is_joint else "a lasso for each variable" + refitted
    values = values[~gaps.all(axis=1)]
    if gaps.any():
        notes.append(
            f"{counted(int(gaps.sum()), 'missing value')} estimated from the other columns."
        )
    with running(seed, workers, None, max_seconds) as run, one_blas_thread():
        found = select(values, arguments, run)
        stability = (
            _stability(partial(select, arguments=arguments), values, count, run) if count else None
        )
    return Structure(
        _field(table, found) if table else None,
        names,
        [(names[a], names[b]) for a, b in found.edges.tolist()],
        found.strengths.tolist(),
        None,
        None,
        len(found.theta),
        len(values),
        method,
        kind=kind,
        theta=found.theta,
        penalty=found.penalty,
        criterion=found.criterion,
        stability=stability,
        notes=(*notes, *[f"{count:,} resamples; seed {run.seed}."] * bool(count)),
    )


def _measurements(data: Any) -> tuple[list[Any], Floats]:
    columns, found = columns_in(data), []
    for name, column in columns.items():
        try:
            found.append(np.array(column, float))
        except TypeError, ValueError:
            raise ValueError(f'The column "{name}" needs numbers, or blanks.') from None
    values = np.transpose(found)
    if np.isinf(values).any():
        raise ValueError("Some values are infinite. Make them blank.")
    require_no_codes(
        list(columns), values := np.where(np.isin(values, NO_DATA_CODES), np.nan, values)
    )
    return list(columns), values


def _notes_on_levels(table: Categories, kind: str) -> list[str]:
    """Refuses a column with too few or too many, and names those that skip one."""
    skipping = []
    for name, states in zip(table.names, table.states, strict=True):
        if len(states) < 2:
            raise ValueError(
                f'The column "{name}" needs 2 different values, but is constant. Drop it.'
            )
        if len(states) > (2 if kind == "binary" else _MOST_LEVELS):
            wanted = "2" if kind == "binary" else f"at most {_MOST_LEVELS}"
            raise ValueError(
                f'The column "{name}" needs {wanted} different values, but has {len(states)}. Give '
                "another kind (--kind), or split scores as in data >= 4 (--threshold), and leave "
                "out ids."
            )
        if len(states) > 2 and not isinstance(states[0], str) and np.ptp(np.diff(states)) > 1e-9:
            skipping.append(f'"{name}" has {", ".join(f"{own:g}" for own in states)}')
    return [f"Levels are taken as evenly spaced, but {'; '.join(skipping)}."] * bool(skipping)


def _field(table: Categories, found: Selection) -> Field:
    names, sizes = table.names, table.sizes
    *thresholds, couplings = np.split(found.theta, starts(sizes - 1)[1:])
    factors: list[Any] = [([n], [0, *own]) for n, own in zip(names, thresholds, strict=True)]
    factors += [
        ((names[a], names[b]), own * np.outer(range(sizes[a]), range(sizes[b])))
        for (a, b), own in zip(found.edges.tolist(), couplings, strict=True)
    ]
    return markov_network(dict(zip(names, table.states, strict=True)), factors, log=True)


def _stability(select: Callable[..., Selection], values: Array, count: int, run: Run) -> Floats:
    """For each pair, the share of the bootstrap samples that join it."""

    def edges_in(seed: np.random.SeedSequence) -> Integers | None:
        rows = values[np.random.default_rng(seed).integers(len(values), size=len(values))]
        with suppress(NoEstimateError), running(0, 1, None, max(run.budget.left, 1e-3)) as own:
            return select(rows, run=own).edges
        return None

    seeds, totals = [run.new_seed() for _ in range(count)], np.zeros((values.shape[1],) * 2)
    found = [own for own in run.spread(edges_in, seeds, "Resampling") if own is not None]
    if not found:
        raise NoEstimateError("No resample has an estimate: some column hardly varies.")
    for edges in found:
        totals[*edges.T] += 1
    return (totals + totals.T) / len(found)
