"""`mrfisher plan`."""

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags, RunFlags
from mrfisher.cli.output import show
from mrfisher.cli.progress import progress_bar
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
    flags: ModelFlags = ModelFlags(),
    precision: BoundFlags = BoundFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Find how much data a wanted precision or power needs.

    Args:
        theta: The supposed truth: a number for each parameter, or "critical".
        std: The standard error wanted.
        null: In place of --std, a value that a two-sided test should reject.
        power: The chance that the test rejects it.
        alpha: The test's level.
        parameter: Its name, or its position from 0, if there are several.
        vary: observations or size.
        json: Print JSON, not a table.
    """
    model = flags.model()
    which = int(parameter) if parameter and parameter.isdecimal() else parameter
    with progress_bar():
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
            **vars(run),
        )
    show(result, json)
