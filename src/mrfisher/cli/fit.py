"""`mrfisher fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from mrfisher.cli.options import DataFlags, ModelFlags, RunFlags
from mrfisher.cli.output import check_outputs, show
from mrfisher.cli.progress import progress_bar


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class MethodFlags:
    penalty: float | None = None
    """A ridge penalty, which makes an estimate exist."""
    engine: str | None = None
    """What computes the likelihood: any --method of `bound`."""
    bootstrap: int | None = None
    """Take the pseudo-likelihood's errors from this many simulated data sets."""
    prior: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """uniform:LOW:HIGH or normal:MEAN:SD, for all parameters or for each. By default, flat."""
    draws: int | None = None
    """Posterior draws over all chains."""
    burn_in: int | None = None
    """Steps that each chain discards first."""
    sweeps: int | None = None
    """Simulate by this many Gibbs sweeps from the data. The paper has 10."""
    tolerance: float | None = None
    """ABC's relative tolerance. The paper has 0.01."""
    check: Annotated[bool, Parameter(negative="--no-check")] = True
    """Test whether the data are a sample of the model."""

    @property
    def options(self) -> dict[str, Any]:
        priors = [_parse_prior(word) for word in self.prior or []]
        return vars(self) | {"prior": priors[0] if len(priors) == 1 else priors or None}


def fit(
    *files: Path,
    method: str = "mle",
    json: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    data: DataFlags = DataFlags(),
    flags: ModelFlags = ModelFlags(),
    how: MethodFlags = MethodFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Estimate the parameters from data, with standard errors and a check of fit.

    Args:
        files: Label images (PNG, TIFF, NIfTI, .npy, .mat) or matrices, each an independent field;
            or one table, with a row for each site or a column for each variable.
        method: mle, pseudolikelihood, exchange, auxiliary or abc.
        json: Print JSON, not a table.
        out: Also write the JSON to this file.
        plot: Draw the estimates in a .png, .svg or .pdf file.
    """
    from mrfisher.cli.datasets import load_dataset

    if not files:
        raise ValueError("Give a file of data, as in: mrfisher fit labels.png")
    check_outputs(out, plot, [*files, flags.mask, flags.graph])
    dataset = load_dataset(list(files), flags, data)
    with progress_bar():
        result = dataset.fit(method.lower().replace("-", ""), **how.options, **vars(run))
    show(result, json, out, plot)


def _parse_prior(word: str) -> Any:
    from scipy import stats

    try:
        name, first, second = word.lower().split(":")
        a, b = float(first), float(second)
    except ValueError:
        name, a, b = "", 0, 0
    if name == "uniform" and a < b:
        return stats.uniform(a, b - a)
    if name == "normal" and b > 0:
        return stats.norm(a, b)
    raise ValueError(f"--prior needs uniform:LOW:HIGH or normal:MEAN:SD, not {word!r}.")
