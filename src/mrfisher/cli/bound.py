"""`mrfisher bound`."""

from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags, RunFlags
from mrfisher.cli.output import check_outputs, show
from mrfisher.cli.progress import progress_bar
from mrfisher.cli.theta import Theta, parse_theta


def bound(
    *,
    theta: Theta,
    json: bool = False,
    out: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    precision: BoundFlags = BoundFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Compute the Fisher information and the Cramér-Rao bound.

    Args:
        theta: A number for each parameter, or "critical".
        json: Print JSON, not a table.
        out: Also write the JSON to this file.
    """
    check_outputs(out, None, [flags.mask, flags.graph])
    model = flags.model()
    values = parse_theta(theta, model)
    with progress_bar():
        result = mrf.bound(model, values, **precision.options, **vars(run))
    show(result, json, out)
