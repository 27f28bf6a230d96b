"""`mrfisher fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from mrfisher.cli.options import DataFlags, ModelFlags, PosteriorFlags
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.running import RunFlags


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class MethodFlags:
    penalty: float | None = None
    """A ridge penalty, which makes an estimate exist."""
    engine: str | None = None
    """What computes the likelihood: any --method of `bound`."""
    bootstrap: int | None = None
    """Take the pseudo-likelihood's errors from this many simulated data sets."""
    reml: bool = False
    """With --car, maximise the restricted likelihood."""
    check: Annotated[bool, Parameter(negative="--no-check")] = True
    """Test whether the data are a sample of the model."""


def fit(
    *files: Path,
    method: str = "mle",
    aic: bool = False,
    json: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    data: DataFlags = DataFlags(),
    flags: ModelFlags = ModelFlags(),
    how: MethodFlags = MethodFlags(),
    posterior: PosteriorFlags = PosteriorFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Estimate the parameters from data, with standard errors and a check of fit.

    Args:
        files: Label images (PNG, TIFF, NIfTI, .npy, .mat) or matrices, each an independent field;
            or one table, with a row for each site or a column for each variable.
        method: mle, pseudolikelihood, firth, exchange, auxiliary or abc.
        aic: Give the log-likelihood, AIC and BIC even where that takes more sampling.
        json: Print JSON, not a table.
        out: Also write the table to a .csv file, or the whole result to a .json file.
        plot: Draw the estimates in a .png, .svg or .pdf file.
    """
    from mrfisher.cli.datasets import load_dataset

    if not files:
        raise ValueError("Give a file of data, as in: mrfisher fit labels.png")
    check_outputs(out, plot, [*files, *flags.files], run.checkpoint)
    check_saved_format(out)
    dataset = load_dataset(list(files), flags, data)
    with run.options() as running:
        result = dataset.fit(
            method.lower().replace("-", ""), **vars(how), **posterior.options, **running
        )
        if aic and result._exact_likelihood is None:
            result = result._with_criteria()
    show(result, json, out, plot)
