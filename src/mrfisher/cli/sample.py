"""`mrfisher sample`."""

import secrets
import sys
from dataclasses import replace
from json import dumps
from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.options import ModelFlags
from mrfisher.cli.output import check_outputs, note_lost_place
from mrfisher.cli.running import SamplingRunFlags
from mrfisher.cli.theta import Theta, parse_theta


def sample(
    *,
    theta: Theta,
    size: int = 1,
    method: str = "monte-carlo",
    json: bool = False,
    out: Path | None = None,
    flags: ModelFlags = ModelFlags(),
    run: SamplingRunFlags = SamplingRunFlags(),
) -> None:
    """Draw fields from equilibrium.

    Args:
        theta: A number for each parameter, or "critical".
        size: The number of fields.
        method: monte-carlo, gibbs or swendsen-wang.
        json: Print JSON: the settings, each draw's statistics and, without --out, its labels.
        out: A .npy, .csv, .png, .tif or .nii file. Without it the labels are printed as CSV.
    """
    from mrfisher.io import fields
    from mrfisher.io.rasters import read_mask_raster
    from mrfisher.runtime.records import plain
    from mrfisher.runtime.reporting import FORMAT_VERSION

    model = flags.model()
    values = parse_theta(theta, model)
    check_outputs(out, None, flags.files, run.checkpoint)
    if out:
        formats = fields.MEASUREMENT_FORMATS if flags.is_measured else fields.LABEL_FORMATS
        fields.check_format(out, formats, len(model.graph.shape), size)
    place = read_mask_raster(flags.mask).place if flags.mask and out else None
    note_lost_place(out, place)
    if run.seed is None and run.checkpoint:
        raise ValueError("Give --seed with --checkpoint, so that the same command can resume.")
    if run.seed is None:
        run = replace(run, seed=secrets.randbits(53))
    with run.options() as running:
        labels = mrf.sample(model, values, size, method=method.lower(), **running)
    if out:
        fields.write_fields(out, labels, model.graph, model.states * (not flags.is_measured), place)
    if json:
        record = {
            "format": FORMAT_VERSION,
            "names": model.names,
            "theta": values,
            "statistics": None
            if flags.is_gaussian or flags.noise
            else model.statistics(labels).tolist(),
            "method": method,
            "model": model.describe(),
            "seed": run.seed,
            "version": mrf.__version__,
        }
        print(dumps(record | ({"out": str(out)} if out else {"labels": plain(labels)})))
    elif out:
        drawn = "1 field" if size == 1 else f"{size:,} fields"
        print(f"Wrote {drawn} of {model.describe()} to {out}; seed {run.seed}.")
    else:
        sys.stdout.write(fields.as_table(labels, model.graph))
