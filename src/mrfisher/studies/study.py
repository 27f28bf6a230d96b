"""The result of `efficiency`."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.lines import Line, draw_panels
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.reporting import Result, Table, columns_from, with_error
from mrfisher.runtime.version import __version__

_MEASURES = {"variance": "variance", "bias": "bias", "mse": "mean squared error"}
_BOUND = "Cramér-Rao bound"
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
            "biased_bound" is the bound that allows for the estimator's bias. A parameter that was
            not studied has its true value under "theta[its name]".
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

    _index_columns = 0

    def _columns(self) -> dict[str, Any]:
        return columns_from(self.rows)

    def plot(
        self, path: str | os.PathLike[str] | None = None, ax: Any = None, measure: str = "variance"
    ) -> Any:
        """Draw the estimators against θ with 95% error bars, in a panel for each parameter.

        Args:
            path: A PNG, SVG or PDF file to save the figure in.
            ax: Axes to draw on: one for each parameter, or one for all. By default, new ones.
            measure: "variance" or "mse", which are drawn with the bound; or "bias".

        Returns:
            The Axes; an array of them if there are several panels.

        Examples:
            >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
            >>> estimates = {"theta": [0.7] * 4, "estimate": [0.66, 0.70, 0.72, 0.76]}
            >>> study = mrf.efficiency_of(model, estimates)
            >>> study.plot("study.svg").get_ylabel()
            'variance'
        """
        require_choice("measure", measure, list(_MEASURES))
        names = list(dict.fromkeys(row["parameter"] for row in self.rows))
        thetas = {
            name: [row["theta"] for row in self.rows[i :: len(names)]]
            for i, name in enumerate(names)
        }
        thetas |= {key[6:-1]: [row[key] for row in self.rows[:: len(names)]] for key in self._held}
        moving = max(thetas, key=lambda name: np.ptp(thetas[name]))
        panels = {}
        for first, name in enumerate(names):
            points: dict[str, dict[float, tuple[float, float]]] = defaultdict(dict)
            for x, row in zip(thetas[moving], self.rows[first :: len(names)], strict=True):
                if measure != "bias":
                    points[_BOUND][x] = row["bound"], row["bound_error"]
                points[row["estimator"]][x] = row[measure], row[f"{measure}_error"]
            panels[name] = [
                Line.through(label, [(x, *y) for x, y in own.items()])._replace(
                    is_reference=label == _BOUND
                )
                for label, own in points.items()
            ]
        labels = {"title": self.model, "xlabel": f"θ of {moving}", "ylabel": _MEASURES[measure]}
        return draw_panels(
            panels, labels, measure != "bias", ax, None if path is None else Path(path)
        )

    @property
    def _held(self) -> list[str]:
        """The keys of the true values of any parameters that were not studied."""
        return [key for row in self.rows[:1] for key in row if key.startswith("theta[")]

    def table(self) -> Table:
        header = ["estimator", "parameter", "theta", "bias", "variance", "MSE", "bound"]
        header += ["efficiency", "failures", "biased bound"]
        rows = [_cells(row) for row in self.rows]
        if len({row["parameter"] for row in self.rows}) <= 1 and not self._held:
            for cells in header, *rows:
                del cells[1]
        for key in self._held:
            if len({row[key] for row in self.rows}) > 1:
                header.insert(3, key)
                for cells, row in zip(rows, self.rows, strict=True):
                    cells.insert(3, f"{row[key]:.5g}")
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
