"""Measure estimators against the Cramér-Rao bound."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.bound import bound_within
from mrfisher.bounds.result import Bound
from mrfisher.data.frames import as_frame, column_named
from mrfisher.engines.planner import Request
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.posterior import Settings
from mrfisher.mcmc.job import check_device
from mrfisher.models.family import Family, checked_family
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import Call, from_record
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least, checkpointing
from mrfisher.runtime.pieces import run_pieces
from mrfisher.studies.replicates import Tuning
from mrfisher.studies.scores import response_from, score
from mrfisher.studies.study import Study
from mrfisher.studies.trials import Estimator, Trials


def efficiency(
    model: Family,
    thetas: ArrayLike,
    estimators: Estimator | Sequence[Estimator] | Mapping[str, Estimator] | None = None,
    replicates: int = 2500,
    *,
    parameters: str | Sequence[str] | None = None,
    observations: int = 1,
    prior: Any = None,
    draws: int | None = None,
    burn_in: int | None = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
    true_guess: bool = False,
    mode: bool = False,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 3600,
    checkpoint: Where = None,
    device: str = "cpu",
) -> Study:
    """Simulate data at each θ, run every estimator on the same data, and compare with the bound.

    Args:
        model: The model.
        thetas: As for `bound_curve`.
        estimators: Methods of `fit`, and functions of `(data)` or of `(model, data)` that return θ
            or a Fit. A dictionary names them. An exception or a NaN counts as a failure. By
            default, "mle" and "pseudolikelihood".
        replicates: The number of data sets at each θ.
        parameters: The names of those to study, which is then all that a function need return, in
            this order. Their bound counts the others as unknown.
        observations: The number of fields in each data set.
        prior, burn_in, sweeps, tolerance: For the posterior methods, as in `fit`.
        draws: Posterior draws for each replicate; 1,000 by default.
        true_guess: Give the auxiliary-variable method the true θ as its guess, as the paper does.
        mode: Take the posterior's kernel-smoothed mode, not its mean.
        seed, workers, device: As in `bound`.
        executor, checkpoint: These take batches of replicates.
        max_seconds: The limit for each batch.

    Returns:
        A row for each θ, estimator and parameter, with the bias, the variance and the efficiency.

    Examples:
        >>> model = mrf.ising(mrf.Lattice((4, 4)))
        >>> study = mrf.efficiency(model, [0.3], "mle", replicates=200, observations=20, seed=1)
        >>> round(study.rows[0]["efficiency"], 1)
        0.9
    """
    points, named = (
        checked_family(model).checked_points(thetas),
        _named(estimators, list(methods_of(model))),
    )
    replicates, observations = (
        at_least(replicates, 2, "replicates"),
        at_least(observations, 1, "observations"),
    )
    tuning = Tuning(
        Prior(prior, model.names), Settings.checked(draws, burn_in, sweeps, tolerance, None), mode
    )
    check_device(device, "auto")
    trials = Trials(
        model,
        named,
        tuning,
        true_guess,
        observations,
        _precision_for(replicates),
        device,
        max_seconds,
        chosen := _positions(model, parameters),
    )
    settings = {
        "call": "efficiency",
        "model": model,
        "thetas": points,
        "estimators": named,
        "replicates": replicates,
        "observations": observations,
        "device": device,
    }
    settings["posterior"] = tuning.prior.parts, tuning.settings, true_guess, mode
    if parameters is not None:
        settings["parameters"] = chosen
    sizes = trials.batch_sizes(replicates, len(points))
    with checkpointing(checkpoint, settings, seed) as saved:
        seeds = (
            np.random.default_rng(saved.seed)
            .integers(2**53, size=(len(points), 1 + len(sizes)))
            .tolist()
        )
        firsts = [(theta, own[0]) for theta, own in zip(points, seeds, strict=True)]
        records = run_pieces(Trials.truth, trials, firsts, "bound", workers, executor, saved)
        truths = [from_record(record, Bound) for record in records]
        pieces = [
            (truth, size, own[1 + i])
            for truth, own in zip(truths, seeds, strict=True)
            for i, size in enumerate(sizes)
        ]
        batches = run_pieces(Trials.batch, trials, pieces, "batch", workers, executor, saved)
    rows: list[dict[str, Any]] = []
    notes = {}
    for index, truth in enumerate(truths):
        own = batches[index * len(sizes) : (index + 1) * len(sizes)]
        statistics = np.concatenate([batch["statistics"] for batch in own])
        for place, name in enumerate(named):
            estimates = np.concatenate([batch["estimates"][place] for batch in own])
            rows += score(
                name, estimates, truth, response_from(estimates, statistics, truth), chosen
            )
            if rows[-1]["failures"]:
                causes = filter(
                    None, (str(batch["complaints"][place]).rstrip(".") for batch in own)
                )
                cause = next(causes, "the estimate was not finite")
                notes[name] = f"The figures for {name} leave out its failures ({cause})."
    return Study(rows, tuple(notes.values()), observations, model.describe(), saved.seed)


def efficiency_of(
    model: Family,
    estimates: Any,
    *,
    parameters: str | Sequence[str] | None = None,
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Study:
    """The same comparison for estimates that were made elsewhere.

    Args:
        model: The model that the data came from.
        estimates: A table with a row for each estimate and the columns "theta", "estimate" and,
            optionally, "estimator". With M parameters they are "theta1".. and "estimate1"...
            A missing estimate counts as a failure.
        parameters: As in `efficiency`. The estimates are then numbered in that order.
        observations: The number of fields behind each estimate.
        seed, workers, executor, checkpoint: As in `bound`, for bounds that need sampling.
        max_seconds: The limit for all the bounds together.

    Returns:
        A study with the same columns as that of `efficiency`.

    Examples:
        >>> import pandas as pd
        >>> estimates = np.random.default_rng(1).normal(0.0, 0.1, size=1000)
        >>> table = pd.DataFrame({"theta": 0.0, "estimate": estimates})
        >>> study = mrf.efficiency_of(mrf.ising(mrf.Lattice(401)), table, seed=1)
        >>> round(study.rows[0]["efficiency"], 1)
        1.0
    """
    frame = as_frame(estimates)
    observations = at_least(observations, 1, "observations")
    studied = _positions(model, parameters)
    thetas, values = (
        _numbers(frame, "theta", len(model.names)),
        _numbers(frame, "estimate", len(studied)),
    )
    has_names = "estimator" in map(str.casefold, map(str, frame.columns))
    names = (
        frame[column_named(frame, "estimator")].to_numpy(str)
        if has_names
        else np.full(len(frame), "yours")
    )
    points = model.checked_points(np.unique(thetas, axis=0))

    def compute(run: Run) -> Study:
        request = _precision_for(len(frame) / len(points))
        truths = [bound_within(run, model, theta, request, observations) for theta in points]
        rows: list[dict[str, Any]] = []
        for name in dict.fromkeys(names.tolist()):
            chosen = [(names == name) & (thetas == theta).all(axis=1) for theta in points]
            groups = [(t, values[at]) for t, at in zip(truths, chosen, strict=True) if at.any()]
            for (truth, group), response in zip(groups, _responses(groups), strict=True):
                rows += score(name, group, truth, response, studied)
        return Study(rows, (), observations, model.describe(), run.seed)

    settings = {"model": model, "estimates": (thetas, values, names), "observations": observations}
    if parameters is not None:
        settings["parameters"] = studied
    call = Call(seed, workers, executor, max_seconds, checkpoint)
    return call.run(compute, Study, call="efficiency_of", **settings)


def _precision_for(replicates: float) -> Request:
    """A seventh of the error in a variance from so many estimates."""
    return Request("auto", float(np.clip(0.2 / np.sqrt(replicates), 0.002, 0.02)), None)


def _named(estimators: Any, methods: Sequence[str]) -> dict[str, Estimator]:
    estimators = methods[:2] if estimators is None else estimators
    listed = [estimators] if isinstance(estimators, str) or callable(estimators) else estimators
    named = dict(listed) if isinstance(listed, Mapping) else {}
    for estimator in [] if named else listed:
        name = (
            estimator if isinstance(estimator, str) else getattr(estimator, "__name__", "function")
        )
        named[f"{name} #{len(named) + 1}" if name in named else name] = estimator
    if not named or not all(callable(e) or e in methods for e in named.values()):
        own = f", or one of {', '.join(methods)}" if methods else ": this family has none built in"
        raise ValueError(f"Each estimator must be a function{own}.")
    return named


def _positions(model: Family, parameters: str | Sequence[str] | None) -> list[int]:
    if parameters is None:
        return list(range(len(model.names)))
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    if not names or len(set(names)) < len(names) or not set(names) <= set(model.names):
        raise ValueError(f"parameters must be some of {', '.join(model.names[:20])}, not {names}.")
    return list(map(model.names.index, names))


def _numbers(frame: Any, kind: str, count: int) -> Floats:
    names = [kind] if count == 1 else [f"{kind}{number + 1}" for number in range(count)]
    columns = frame[[column_named(frame, name) for name in names]]
    try:
        return columns.to_numpy(float)
    except ValueError as error:
        raise ValueError(f"The column {' or '.join(names)} must hold numbers: {error}.") from None


def _responses(groups: list[tuple[Any, Floats]]) -> list[Floats | None]:
    """With no data to regress on, dE[estimate]/dθ comes from the neighbouring values of θ."""
    finite = [own[np.isfinite(own).all(axis=1)] for _, own in groups]
    if len(groups) < 2 or len(groups[0][0].theta) > 1 or not all(map(len, finite)):
        return [None] * len(groups)
    slopes = np.gradient([own.mean() for own in finite], [truth.theta[0] for truth, _ in groups])
    return list(slopes.reshape(-1, 1, 1))
