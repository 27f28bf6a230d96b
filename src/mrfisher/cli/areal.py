"""`mrfisher areal`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.predict import check_table_format, report
from mrfisher.cli.running import RunFlags


def areal(
    file: Path,
    /,
    *,
    formula: str,
    graph: Path | None = None,
    id: str | None = None,
    family: str = "poisson",
    structure: str = "leroux",
    trials: str | None = None,
    weights: str | None = None,
    groups: str | None = None,
    drop_missing_covariates: bool = False,
    reml: bool = False,
    aic: bool = False,
    level: float = 0.95,
    threshold: float | None = None,
    json: bool = False,
    save: Path | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    axes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    run: RunFlags = RunFlags(),
) -> None:
    """Fit counts or measurements on a map of areas, and give each area's risk.

    Args:
        file: A GeoPackage or a shapefile of areas; or any table of them, with --graph and --id.
        formula: Such as "cases ~ poverty + offset(log(expected))".
        graph: An edge list, a GAL or GWT file, or a file of polygons. By default, the table's own.
        id: The column that names the areas.
        family: poisson, binomial or normal.
        structure: leroux, bym2, intrinsic, scaled, proper, degree or sar.
        trials: The column of a binomial response's trials.
        weights: The column of numbers, such as populations, that divide the field's variances.
        groups: The column that parts the rows into independent maps with the same parameters.
        drop_missing_covariates: Leave areas that lack a covariate out of the map.
        reml: For a normal response, maximise the restricted likelihood.
        aic: Give the log-likelihood, AIC and BIC.
        level: Of each area's interval.
        threshold: Give each area's chance of a risk above this. By default 1, for Poisson counts.
        json: Print the fit as JSON, and no table.
        save: Write the fit to a .json file.
        out: Write the table of areas to a .csv file.
        plot: Draw the maps in a .png, .svg or .pdf file.
        axes: If there are no polygons, the two columns that place the areas on those maps.
    """
    check_outputs(out, plot, [file, graph], run.checkpoint)
    check_outputs(save, None, [file, graph, out, plot], run.checkpoint)
    check_table_format(out)
    check_saved_format(save)
    dataset = mrf.areal(
        formula,
        file,
        graph,
        id,
        family=family,
        structure=structure,
        trials=trials,
        weights=weights,
        groups=groups,
        drop_missing=drop_missing_covariates and "covariates",
    )
    if plot:
        dataset._places(axes)
    with run.options() as running:
        result = dataset.fit(reml=reml, **running)
        if aic and result._exact_likelihood is None:
            result = result._with_criteria()
        found = dataset.predict(result, True, level=level, threshold=threshold)
    try:
        show(result, json, save)
    finally:
        report(dataset, found, dataset.residuals(result), None, out, plot, axes, not json)
