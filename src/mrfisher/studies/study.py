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

_BELOW_THE_BOUND = (
    "* Below the bound, which holds only for unbiased estimators: this one is biased or "
    "clipped, or its failures were not random. The biased bound is the one that applies."
)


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
            x = thetas[index // len(names), moving]
            suffix = f", {row['parameter']}" if len(names) > 1 else ""
            points[f"Cramér-Rao bound{suffix}"][x] = row["bound"], row["bound_error"]
            points[row["estimator"] + suffix][x] = row["variance"], row["variance_error"]
        lines = [
            Line.through(label, [(x, *y) for x, y in series.items()])._replace(
                is_reference=label.startswith("Cramér")
            )
            for label, series in points.items()
        ]
        labels = {"title": self.model, "xlabel": f"θ of {names[moving]}", "ylabel": "variance"}
        return draw_lines(lines, labels, False, ax, None if path is None else Path(path))

    def table(self) -> Table:
        header = ["estimator", "parameter", "theta", "bias", "variance", "MSE", "bound"]
        header += ["efficiency", "failures", "biased bound"]
        rows = [_cells(row) for row in self.rows]
        if len({row["parameter"] for row in self.rows}) <= 1:
            for cells in header, *rows:
                del cells[1]
        notes = [*self.notes, f"Seed {self.seed}."]
        if any(row["beats_bound"] for row in self.rows):
            notes.insert(0, _BELOW_THE_BOUND)
        else:
            for cells in header, *rows:
                del cells[-1]
        title = f"Efficiency for {self.model}"
        if self.observations > 1:
            title += f", {self.observations:,} observations"
        return Table(title, header, rows, notes)


def _cells(row: dict[str, Any]) -> list[str]:
    """One row of the table, with every column."""
    efficiency = with_error(row["efficiency"], row["efficiency_error"])
    return [
        row["estimator"],
        row["parameter"],
        f"{row['theta']:.5g}",
        *(with_error(row[key], row[f"{key}_error"]) for key in ("bias", "variance", "mse")),
        f"{row['bound']:.4g}",
        f"{efficiency} *" if row["beats_bound"] else efficiency,
        str(row["failures"]),
        f"{row['biased_bound']:.4g}" if row["beats_bound"] else "",
    ]
