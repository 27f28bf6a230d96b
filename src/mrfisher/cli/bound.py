"""`mrfisher bound`."""

from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.options import ModelFlags, RunFlags, Theta, parse_theta
from mrfisher.cli.progress import progress_bar


def bound(
    *,
    theta: Theta,
    method: str = "auto",
    rtol: float = 0.01,
    samples: float | None = None,
    observations: int = 1,
    json: bool = False,
    out: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Compute the Fisher information and the Cramér-Rao bound.

    Args:
        theta: A number for each parameter, or "critical".
        method: auto, monte-carlo, gibbs or swendsen-wang.
        rtol: The relative standard error wanted in each parameter's bound.
        samples: Retain this many sweeps over all chains, in place of --rtol.
        observations: The number of independent fields in the data.
        json: Print JSON, not a table.
        out: Also write the JSON to this file.
    """
    from mrfisher.io.atomic import check_output, replacing

    if out:
        check_output(out, [flags.mask, flags.graph])
    model = flags.model()
    values = parse_theta(theta, model)
    with progress_bar():
        result = mrf.bound(model, values, method.lower(), rtol, samples, observations, **vars(run))
    print(result.to_json() if json else result)
    if out:
        with replacing(out) as draft:
            draft.write_text(result.to_json() + "\n")
