"""`mrfisher efficiency` and `mrfisher reproduce`."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.options import ModelFlags, PosteriorFlags
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.progress import progress_bar
from mrfisher.cli.running import SamplingRunFlags
from mrfisher.cli.theta import parse_points


def efficiency(
    *,
    theta: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    estimators: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    parameters: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    estimates: Path | None = None,
    replicates: int = 2500,
    observations: int = 1,
    paper: bool = False,
    json: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    measure: Literal["variance", "bias", "mse"] = "variance",
    flags: ModelFlags = ModelFlags(),
    posterior: PosteriorFlags = PosteriorFlags(),
    run: SamplingRunFlags = SamplingRunFlags(),
) -> None:
    """Measure estimators against the bound.

    Args:
        theta: As for `curve`.
        estimators: Methods of `fit`, or your own as FILE.py:FUNCTION. By default, mle and
            pseudolikelihood.
        parameters: The names of those to study, if your estimator gives only some.
        estimates: In place of simulating, a table with the columns theta, estimate and, optionally,
            estimator.
        replicates: The number of data sets at each θ.
        observations: The number of fields in each data set.
        paper: Run the posterior methods with the paper's settings.
        json: Print JSON, not a table.
        out: Also write the study to a .csv or .json file.
        plot: Draw the estimators in a .png, .svg or .pdf file.
        measure: What the figure shows.
    """
    from mrfisher.studies.paper import paper_settings

    if (theta is None) == (estimates is None) or (estimates and estimators):
        raise ValueError("Give --theta with any --estimators, or else a file of --estimates.")
    words = " ".join(estimators or ["mle", "pseudolikelihood"]).replace(",", " ").split()
    scripts = [Path(word.rpartition(":")[0]) for word in words if ":" in word]
    check_outputs(out, plot, [*flags.files, estimates, *scripts], run.checkpoint)
    check_saved_format(out)
    model = flags.model()
    with run.options() as running:
        running["parameters"] = parameters
        if estimates:
            if running.pop("device") != "cpu":
                raise ValueError("--device does not apply to --estimates.")
            result = mrf.efficiency_of(
                model, mrf.read_table(estimates), observations=observations, **running
            )
        else:
            given = {name: value for name, value in posterior.options.items() if value is not None}
            settings = (paper_settings(model.states) if paper else {}) | given | running
            chosen = list(map(_estimator, words))
            result = mrf.efficiency(
                model,
                parse_points(theta or [], model),
                chosen,
                replicates,
                observations=observations,
                **settings,
            )
    show(result, json, out, plot, measure=measure)


def reproduce(*, out: Path, quick: bool = False, seed: int = 0, workers: int | None = None) -> None:
    """Draw the paper's figures, and write the numbers behind them.

    Args:
        out: The folder for the PNG and CSV files.
        quick: A small version, in seconds.
        seed: Fixes the result, for any number of workers.
        workers: The number of threads. By default, one for each core.
    """
    with progress_bar():
        paths = mrf.reproduce(out, quick, seed, workers)
    print(*paths, sep="\n")


def _estimator(word: str) -> Any:
    source, colon, name = word.rpartition(":")
    if not colon:
        return word.lower().replace("-", "")
    if source.endswith(".py"):  # As when Python runs it, it may import the files beside it.
        sys.path.append(str(Path(source).resolve().parent))
    names = (
        runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    )
    if not callable(names.get(name)):
        raise ValueError(f"{source} has no function {name!r}.")
    return names[name]
