"""The result of `bound_curve`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.bounds.result import Bound
from mrfisher.plot.lines import Line, draw_lines
from mrfisher.runtime.reporting import Result, Table, columns_from, with_error
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result, Sequence[Bound]):
    """The sequence of bounds that `bound_curve` returns.

    Attributes:
        bounds: The `Bound` at each point. Indexing or iterating over the curve gives the same.
        seed: The seed that reproduces the result.

    Examples:
        >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
        >>> curve = mrf.bound_curve(model, [0.5, 0.7, 0.9])
        >>> [round(row["std"], 4) for row in curve.rows]
        [0.0378, 0.0317, 0.0226]
    """

    bounds: tuple[Bound, ...]
    seed: int
    version: str = __version__

    _index_columns = 0

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, index: Any) -> Any:
        return self.bounds[index]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each parameter at each point, ready for a data frame."""
        return [
            {
                "point": point,
                "shape": _shape(bound),
                "sites": bound.sites,
                "parameter": name,
                "theta": float(bound.theta[i]),
                "fisher": float(bound.fisher[i, i]),
                "fisher_error": float(bound.fisher_error[i, i]),
                "bound": float(bound.covariance[i, i]),
                "bound_error": float(bound.covariance_error[i, i]),
                "std": float(bound.std[i]),
                "std_error": float(bound.std_error[i]),
                "method": bound.method,
            }
            for point, bound in enumerate(self.bounds)
            for i, name in enumerate(bound.names)
        ]

    def _columns(self) -> dict[str, Any]:
        return columns_from(self.rows)

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw each parameter's variance bound, with 95% error bars.

        The x axis is θ, or the number of sites if there are more sizes than values of θ.

        Args:
            path: A PNG, SVG or PDF file to save the figure in.
            ax: The Axes to draw on. By default, those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
            >>> curve = mrf.bound_curve(model, [0.5, 0.7, 0.9])
            >>> curve.plot("curve.svg").get_xlabel()
            'θ of agreement'
        """
        if not self.bounds:
            raise ValueError("The curve has no points to draw.")
        first, thetas = self.bounds[0], np.array([bound.theta for bound in self.bounds])
        shapes, values = len(set(map(_shape, self.bounds))), len(np.unique(thetas, axis=0))
        by_size, moving = shapes > values, int(np.ptp(thetas, axis=0).argmax())
        points = defaultdict(list)
        for bound in self.bounds:
            theta = ", ".join(f"{value:.4g}" for value in bound.theta)
            family = f"θ = {theta}" if by_size else _shape(bound)
            x = bound.sites if by_size else bound.theta[moving]
            for i, name in enumerate(bound.names):
                parts = [name] if len(bound.names) > 1 else []
                if min(shapes, values) > 1:
                    parts.append(family)
                points[", ".join(parts) or family].append(
                    (x, bound.covariance[i, i], bound.covariance_error[i, i])
                )
        labels = {
            "title": first.model if shapes == 1 else first.model.partition(" on ")[0],
            "xlabel": "sites" if by_size else f"θ of {first.names[moving]}",
            "ylabel": "Cramér-Rao bound on the variance",
        }
        lines = [Line.through(label, series) for label, series in points.items()]
        return draw_lines(lines, labels, by_size, ax, None if path is None else Path(path))

    def table(self) -> Table:
        header = ["shape", "parameter", "theta", "information", "variance bound", "method"]
        rows = [
            [
                row["shape"],
                row["parameter"],
                f"{row['theta']:.6g}",
                with_error(row["fisher"], row["fisher_error"]),
                with_error(row["bound"], row["bound_error"]),
                row["method"],
            ]
            for row in self.rows
        ]
        notes = [f"Seed {self.seed}."] if any(bound.samples for bound in self.bounds) else []
        return Table("Cramér-Rao bounds", header, rows, notes)


def _shape(bound: Bound) -> str:
    return "x".join(map(str, bound.shape))
