"""`mrfisher bound`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.running import SamplingRunFlags
from mrfisher.cli.theta import parse_theta


def bound(
    *,
    theta: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    draws: Path | None = None,
    json: bool = False,
    out: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    precision: BoundFlags = BoundFlags(),
    run: SamplingRunFlags = SamplingRunFlags(),
) -> None:
    """Compute the Fisher information and the Cramér-Rao bound.

    Args:
        theta: A number for each parameter, or "critical".
        draws: In place of a model and θ, a table of Φ along your own chains.
        json: Print JSON, not a table.
        out: Also write the table to a .csv file, or the whole result to a .json file.
    """
    check_outputs(out, None, [*flags.files, draws], run.checkpoint)
    check_saved_format(out)
    if (theta is None) == (draws is None):
        raise ValueError("Give --theta with a model, or else a table of --draws.")
    if theta is None:
        return show(mrf.bound_from_draws(draws, observations=precision.observations), json, out)
    model = flags.model()
    values = parse_theta(theta, model)
    with run.options() as running:
        result = mrf.bound(model, values, **precision.options, **running)
    show(result, json, out)
