"""Print a result, and save it or its figure."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any


def check_outputs(
    out: Path | None, plot: Path | None, inputs: Iterable[Path | None], *more: Path | None
) -> None:
    """Refuse, before any work is done, files that cannot be written."""
    from mrfisher.plot.canvas import check_figure_path
    from mrfisher.runtime.files import check_output

    paths = list(filter(None, (out, plot, *more)))
    for path in paths:
        check_output(path, inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("Two outputs have the same name: give each its own.")
    if plot:
        check_figure_path(plot)


def show(result: Any, json: bool, out: Path | None = None, plot: Path | None = None) -> None:
    """`out` gets JSON, or CSV if it is named so and the result is a table of rows."""
    print(result.to_json() if json else result)
    if out:
        as_csv = out.suffix.lower() == ".csv" and hasattr(result, "to_csv")
        (result.to_csv if as_csv else result.save)(out)
    if plot:
        result.plot(plot)
