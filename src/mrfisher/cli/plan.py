"""`mrfisher plan`."""

from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.running import SamplingRunFlags
from mrfisher.cli.theta import Theta, parse_theta


def plan(
    *,
    theta: Theta,
    std: float | None = None,
    null: float | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    parameter: str | None = None,
    vary: str = "observations",
    json: bool = False,
    out: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    precision: BoundFlags = BoundFlags(),
    run: SamplingRunFlags = SamplingRunFlags(),
) -> None:
    """Find how much data a wanted precision or power needs.

    Args:
        theta: The supposed truth: a number for each parameter, or "critical".
        std: The standard error wanted.
        null: In place of --std, a value that a two-sided test should reject.
        power: The chance that the test rejects it.
        alpha: The test's level.
        parameter: Its name, or its position from 0, if there are several.
        vary: observations, size or exposure.
        json: Print JSON, not a table.
        out: Also write the table to a .csv file, or the whole result to a .json file.
    """
    check_outputs(out, None, flags.files, run.checkpoint)
    check_saved_format(out)
    model = flags.model()
    which = int(parameter) if parameter and parameter.isdecimal() else parameter
    with run.options() as running:
        result = mrf.plan(
            model,
            parse_theta(theta, model),
            std,
            null=null,
            power=power,
            alpha=alpha,
            parameter=which,
            vary=vary,
            **precision.options,
            **running,
        )
    show(result, json, out)
