"""`mrfisher predict`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import DataFlags, ModelFlags
from mrfisher.cli.output import check_outputs, is_csv
from mrfisher.cli.running import RunFlags


def predict(
    file: Path,
    /,
    *,
    fit: Path | None = None,
    new_data: Path | None = None,
    given_data: bool = False,
    level: float = 0.95,
    out: Path | None = None,
    plot: Path | None = None,
    axes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    data: DataFlags = DataFlags(),
    flags: ModelFlags = ModelFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Predict each site's label or value, with intervals and residuals.

    Args:
        file: A table with a row for each site, as for `fit`.
        fit: The JSON that `fit --out` wrote for these data. By default, they are fitted first.
        new_data: A table of other sites or other covariates to predict for.
        given_data: Condition on the responses that were seen.
        level: Of the intervals.
        out: Write the table to a .csv file.
        plot: Map the predictions and the residuals in a .png, .svg or .pdf file.
        axes: With --graph, the two columns that place the rows on that map.
    """
    from mrfisher.cli.datasets import load_dataset

    check_outputs(out, plot, [file, fit, new_data, *flags.files], run.checkpoint)
    check_table_format(out)
    dataset = load_dataset([file], flags, data)
    if dataset._survey is None:
        raise ValueError("predict takes a table with a row for each site.")
    new = None if new_data is None else mrf.read_table(new_data, text=data.id or ())
    if plot:
        dataset._places(axes, new)
    with run.options() as running:
        result = mrf.load(fit) if fit else dataset.fit(**running)
        running["checkpoint"] = None
        found = dataset.predict(result, given_data, new_data=new, level=level, **running)
        misses = dataset.residuals(result, run.seed)
    report(dataset, found, misses, new, out, plot, axes)


def check_table_format(out: Path | None) -> None:
    if out and not is_csv(out):
        raise ValueError(f"Predictions are saved as CSV, so {out} needs the extension .csv.")


def report(
    dataset: Any,
    found: Any,
    misses: Any,
    new: Any,
    out: Path | None,
    plot: Path | None,
    axes: list[str] | None,
    is_printed: bool = True,
) -> None:
    """The predictions and the residuals, beside the columns that place their rows."""
    from mrfisher.runtime.reporting import Table, as_text, write_columns

    table = dataset._survey.table
    places = table.placement.columns_of(table.frame if new is None else new)
    columns: dict[str, Any] = {}
    for frame in places, found, *[misses.rename(columns={"error": "fitted_error"})] * (new is None):
        for name, column in frame.items():
            columns[f"{name}_" if name in columns else name] = column.to_numpy()
    rows = (
        [
            f"{cell:.{12 if at < places.shape[1] else 6}g}"
            if isinstance(cell, float)
            else str(cell)
            for at, cell in enumerate(row)
        ]
        for row in zip(*columns.values(), strict=True)
    )
    try:
        if is_printed:
            print(as_text(Table("Predictions", list(columns), rows, [], len(found))))
    finally:  # A closed pipe must not cost the files.
        if out:
            write_columns(columns, out)
        if plot:
            dataset._draw(found, misses, plot, axes, new)
