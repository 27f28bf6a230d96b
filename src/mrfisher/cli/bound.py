"""`mrfisher bound`."""

from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.options import BoundFlags, ModelFlags, RunFlags, Theta, parse_theta
from mrfisher.cli.progress import progress_bar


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
    from mrfisher.runtime.files import check_output, replacing

    if out:
        check_output(out, [flags.mask, flags.graph])
    model = flags.model()
    values = parse_theta(theta, model)
    with progress_bar():
        result = mrf.bound(model, values, **precision.options, **vars(run))
    print(result.to_json() if json else result)
    if out:
        with replacing(out) as draft:
            draft.write_text(result.to_json() + "\n")
