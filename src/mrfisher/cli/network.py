"""`mrfisher network`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mrfisher as mrf
from mrfisher.cli.output import check_outputs, check_saved_format, show
from mrfisher.cli.progress import progress_bar


def network(
    table: Path,
    /,
    *,
    kind: str = "binary",
    id: str | None = None,
    columns: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    threshold: float | None = None,
    coding: str | None = None,
    gamma: float | None = None,
    penalty: float | None = None,
    refit: Annotated[bool, Parameter(negative="--no-refit")] = True,
    resamples: int | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
    seed: int | None = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> None:
    """Select a sparse network. For errors on given edges, use `fit --network`.

    Args:
        table: A row for each person, and a column for each variable.
        kind: binary, ordinal or gaussian.
        id: A column to set aside.
        columns: Those to use, such as "PHQ*" "GAD*". By default, all but the id.
        threshold: Make the values binary: 1 from this number up.
        coding: The answers in order, such as never,sometimes,often. With --threshold, the negative
            values that are answers, such as -2,-1.
        gamma: The extended BIC's. A larger one gives fewer edges.
        penalty: The lasso's, in place of the extended BIC's choice.
        refit: With --no-refit, the penalised fit itself, as qgraph and IsingFit give it.
        resamples: Count how often each edge is chosen in so many bootstrap samples.
        out: Write the edges to a .csv file, or the whole result to a .json file.
        plot: Draw the network in a .png, .svg or .pdf file.
        json: Print JSON, not a table.
        seed: Fixes the resamples.
        workers: The number of threads. By default, one for each core.
        max_seconds: The time limit.
    """
    import numpy as np

    from mrfisher.cli.options import DataFlags
    from mrfisher.cli.tables import variables_in
    from mrfisher.data.items import item_gaps, item_labels, require_no_codes

    check_outputs(out, plot, [table])
    check_saved_format(out)
    flags, kind = (
        DataFlags(id=id, columns=columns, threshold=threshold, coding=coding),
        kind.lower(),
    )
    frame = mrf.read_table(table, text=id or ())
    names, values = variables_in(frame, flags)
    if threshold is not None:  # The result would not show a code that had become a 1.
        numbers = frame[names].select_dtypes("number")
        require_no_codes(numbers.columns, numbers.to_numpy(float))
    elif flags.labels and kind != "gaussian":
        sizes = np.full(len(names), len(flags.labels))
        labels = item_labels(names, values, item_gaps(values, flags.labels), sizes, flags.labels)[0]
        values = np.where(labels < 0, np.nan, labels)
    with progress_bar():
        result = mrf.sparse_network(
            dict(zip(names, values.T, strict=True)),
            penalty,
            kind=kind,
            gamma=gamma,
            refit=refit,
            resamples=resamples,
            seed=seed,
            workers=workers,
            max_seconds=max_seconds,
        )
    show(result, json, out, plot)
