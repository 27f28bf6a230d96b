"""`mrfisher compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import DataFlags, ModelFlags
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.running import RunFlags


def compare(
    *files: Path,
    null: str | None = None,
    without: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    separate: bool = False,
    engine: str | None = None,
    simulations: int | None = None,
    json: bool = False,
    out: Path | None = None,
    data: DataFlags = DataFlags(),
    flags: ModelFlags = ModelFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Fit two nested models, and test the smaller by the likelihood ratio.

    Args:
        files: The data, as for `fit`.
        null: The smaller model's formula, such as "present ~ 1". --formula has the larger's.
        without: The smaller model lacks these parameters, such as agreement or count(1).
        separate: The larger model gives each file, or each of the --groups, its own parameters.
        engine: What computes the likelihood: any --method of `bound`.
        simulations: Take the null law from this many simulated data sets, not from χ².
        json: Print JSON, not a table.
        out: Also write the table to a .csv file, or the whole result to a .json file.
    """
    from mrfisher.cli.datasets import load_dataset

    if not files or [bool(null), bool(without), separate].count(True) != 1:
        raise ValueError("Give a file of data, and one of --null, --without and --separate.")
    if null and not data.formula:
        raise ValueError("--null goes with a --formula for the larger model.")
    check_outputs(out, None, [*files, *flags.files], run.checkpoint)
    check_saved_format(out)
    dataset = load_dataset(list(files), flags, data)
    smaller, larger = dataset, [dataset]
    if null:
        smaller = load_dataset(list(files), flags, replace(data, formula=null))
        if extra := " + ".join(f"`{name}`" for name in _covariates(dataset) - _covariates(smaller)):
            # Naming the other covariates makes it leave out the same rows.
            null = f"{null} + ({extra}) - ({extra})"
            smaller = load_dataset(list(files), flags, replace(data, formula=null))
    elif without:
        smaller = replace(dataset, model=_without(dataset.model, without))
    else:
        larger = _apart(dataset)
    with run.options() as running:
        how: dict[str, Any] = running | {"engine": engine, "checkpoint": None}
        fits = [own.fit(**how) for own in (smaller, *larger)]
        result = mrf.compare(fits[0], fits[1:], simulations=simulations, **running)
    show(result, json, out)


def _covariates(dataset: Any) -> set[Any]:
    return set(dataset._survey.table.terms.covariate_columns.values())


def _without(model: Any, names: list[str]) -> Any:
    """A factor's name stands for all its levels."""
    factors = {
        name: [own for own in model.names if own.startswith((f"{name}[", f"{name} ["))]
        for name in names
    }
    names = [own for name, levels in factors.items() for own in levels or [name]]
    if unknown := set(names) - set(model.names):
        raise ValueError(
            f"{unknown.pop()!r} is not among the parameters: {', '.join(model.names[:30])}."
        )
    if hasattr(model, "models"):
        return mrf.pooled(_without(own, names) for own in model.models)
    if not isinstance(model, mrf.Model):
        raise ValueError("--without is for labels. For measurements, give a --null formula.")
    terms = [term for term in model.terms if term.names[0] not in names]
    if not terms:
        raise ValueError("--without leaves no parameter. Read that test from the p-values of fit.")
    return mrf.Model(model.graph, model.states, terms)


def _apart(dataset: mrf.Dataset) -> list[mrf.Dataset]:
    """One for each group, and for each field of a stack."""
    apart = [
        mrf.Dataset(_on_its_own(model), field, dataset.coding)
        for model, stack in zip(dataset._models, dataset._data, strict=True)
        for field in stack.reshape(-1, *model.graph.shape)
    ]
    if len(apart) < 2 or dataset.model.graph.size < len(dataset.model.names):
        raise ValueError("--separate needs several images, or a table with --groups.")
    return apart


def _on_its_own(model: Any) -> Any:
    """Less the terms that only differences between groups could show."""
    from mrfisher.models.links import Link
    from mrfisher.pooling.family import independent_columns, part_of

    if not hasattr(model, "with_covariates"):
        return part_of(model, Link.whole(len(model.names))).model
    kept = independent_columns(model.covariates.T @ model.covariates)
    return model.with_covariates({model.names[at]: model.covariates[:, at] for at in kept})
