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
    """`rows` has a dictionary for each θ, estimator and parameter."""

    rows: list[dict[str, Any]]
    notes: tuple[str, ...]
    observations: int
    model: str
    seed: int
    version: str = __version__

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The `rows` as CSV, which is also written to `path` if there is one."""
        return write_rows(self.rows, path)

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw each estimator's variance, with 95% error bars, over the bound; return the Axes."""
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
