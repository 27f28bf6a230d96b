"""The result of `efficiency`."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.lines import Line, draw_lines
from mrfisher.runtime.files import write_rows
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """Estimators measured against the Cramér-Rao bound, by `efficiency` or `efficiency_of`.

    Attributes:
        rows: A dictionary for each θ, estimator and parameter, ready for a data frame. It has the
            "bias", "variance", "mse", "bound" and "efficiency" (the bound over the variance), each
            with its standard error, as in "bias_error". It also counts the "replicates" and their
            "failures". "beats_bound" marks a variance significantly below the bound, and
            "biased_bound" is the bound that allows for the estimator's bias.
        notes: Remarks that are printed under the table.
        observations: The number of independent fields in each data set.
        model: The model, in words.
        seed: The seed that reproduces the result.

    Examples:
        >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
        >>> estimates = {"theta": [0.7] * 4, "estimate": [0.66, 0.70, 0.72, 0.76]}
        >>> study = mrf.efficiency_of(model, estimates)
        >>> round(study.rows[0]["bias"], 3), round(study.rows[0]["efficiency"], 2)
        (0.01, 0.58)
    """

    rows: list[dict[str, Any]]
    notes: tuple[str, ...]
    observations: int
    model: str
    seed: int
    version: str = __version__

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Format the `rows` as CSV.

        Args:
            path: A file to write the text to as well.

        Returns:
            The text.

        Examples:
            >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
            >>> estimates = {"theta": [0.7] * 4, "estimate": [0.66, 0.70, 0.72, 0.76]}
            >>> study = mrf.efficiency_of(model, estimates)
            >>> study.to_csv().split(",")[:4]
            ['estimator', 'parameter', 'theta', 'bias']
        """
        return write_rows(self.rows, path)

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw each estimator's variance against θ, with 95% error bars, and the bound as a line.

        Args:
            path: A PNG, SVG or PDF file to save the figure in.
            ax: The Axes to draw on. By default, those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
            >>> estimates = {"theta": [0.7] * 4, "estimate": [0.66, 0.70, 0.72, 0.76]}
            >>> study = mrf.efficiency_of(model, estimates)
            >>> study.plot("study.svg").get_ylabel()
            'variance'
        """
        names = list(dict.fromkeys(row["parameter"] for row in self.rows))
        thetas = np.array([row["theta"] for row in self.rows]).reshape(-1, len(names))
        moving = int(np.ptp(thetas, axis=0).argmax())
        points: dict[str, dict[float, tuple[float, float]]] = defaultdict(dict)
        for index, row in enumerate(self.rows):
            x, suffix = (
                thetas[index // len(names), moving],
                f", {row['parameter']}" * (len(names) > 1),
            )
            points[f"Cramér-Rao bound{suffix}"][x] = row["bound"], row["bound_error"]
            points[row["estimator"] + suffix][x] = row["variance"], row["variance_error"]
        lines = [
            Line.through(label, [(x, *y) for x, y in own.items()])._replace(
                is_reference=label.startswith("Cramér")
            )
            for label, own in points.items()
        ]
        labels = {"title": self.model, "xlabel": f"θ of {names[moving]}", "ylabel": "variance"}
        return draw_lines(lines, labels, False, ax, None if path is None else Path(path))

    def table(self) -> Table:
        several = len({row["parameter"] for row in self.rows}) > 1
        flagged = any(row["beats_bound"] for row in self.rows)
        header = [
            "estimator",
            *["parameter"] * several,
            "theta",
            "bias",
            "variance",
            "MSE",
            "bound",
            "efficiency",
            "failures",
            *["biased bound"] * flagged,
        ]
        rows = [
            [
                row["estimator"],
                *[row["parameter"]] * several,
                f"{row['theta']:.5g}",
                *(with_error(row[key], row[f"{key}_error"]) for key in ("bias", "variance", "mse")),
                f"{row['bound']:.4g}",
                with_error(row["efficiency"], row["efficiency_error"]) + " *" * row["beats_bound"],
                str(row["failures"]),
                *[f"{row['biased_bound']:.4g}" if row["beats_bound"] else ""] * flagged,
            ]
            for row in self.rows
        ]
        notes = [
            "* Below the bound, which holds only for unbiased estimators: this one is biased or "
            "clipped, or its failures were not random. The biased bound is the one that applies."
        ] * flagged
        return Table(
            f"Efficiency for {self.model}"
            + f", {self.observations:,} observations" * (self.observations > 1),
            header,
            rows,
            [*notes, *self.notes, f"Seed {self.seed}."],
        )
