"""`mrfisher curve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags, parse_shape
from mrfisher.cli.output import check_outputs, show
from mrfisher.cli.running import SamplingRunFlags
from mrfisher.cli.theta import Theta, parse_points


def curve(
    *,
    theta: Theta,
    sizes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    json: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    precision: BoundFlags = BoundFlags(),
    run: SamplingRunFlags = SamplingRunFlags(),
) -> None:
    """Compute the bound over a range of θ or of field sizes.

    Args:
        theta: For each parameter, a number, "critical" or a range FIRST:LAST:COUNT. With one
            parameter, any list of them.
        sizes: Sides such as 16 32 64, or shapes such as 16x24. They make --shape optional.
        json: Print JSON, not a table.
        out: Also write the curve to a .csv or .json file.
        plot: Draw the curve in a .png, .svg or .pdf file.
    """
    check_outputs(out, plot, flags.files, run.checkpoint)
    if out and out.suffix.lower() not in (".csv", ".json"):
        raise ValueError(f"{out} needs the extension .csv or .json. For a figure, use --plot.")
    shapes = [parse_shape(size) for size in " ".join(sizes or []).replace(",", " ").split()]
    if shapes and not (flags.shape or flags.mask or flags.graph):
        sides = max(shapes) * (2 if len(max(shapes)) == 1 else 1)
        flags = replace(flags, shape="x".join(map(str, sides)))
    model = flags.model()

    try:
        with run.options() as running:
            thetas = parse_points(theta, model)
            result = mrf.bound_curve(model, thetas, shapes or None, **precision.options, **running)
    except (mrf.ConvergenceError, mrf.OutOfReachError) as error:
        if error.partial:
            show(error.partial, json, out, plot)  # The points that worked are not lost.
        raise
    show(result, json, out, plot)
