"""Lines with 95% error bars."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfisher.plot.canvas import canvas, panels, plain, saved
from mrfisher.runtime.arrays import Floats

_MOST_IN_LEGEND, _MOST_PANELS = 12, 24


class Line(NamedTuple):
    label: str
    x: Floats
    y: Floats
    error: Floats
    is_reference: bool = False
    is_joined: bool = True

    @classmethod
    def through(cls, label: str, points: Sequence[Any]) -> Line:
        """From (x, y, error) triples."""
        x, y, error = np.transpose(points)
        return cls(label, x, y, error)


def draw_lines(
    lines: Sequence[Line], labels: dict[str, str], log_x: bool, axes: Any, path: Path | None
) -> Any:
    """Draw on a log scale, on `axes` or on a new figure, and save it if there is a `path`.

    `labels` has the "title", "xlabel" and "ylabel".
    """
    with canvas(axes, path, labels["title"]) as axes:
        _draw(lines, labels, log_x, True, axes)
        if len(lines) <= _MOST_IN_LEGEND and len(axes.get_legend_handles_labels()[1]) > 1:
            axes.legend()
    return axes


def draw_panels(
    groups: dict[str, list[Line]], labels: dict[str, str], log_y: bool, axes: Any, path: Path | None
) -> Any:
    """A panel for each group, with one legend. A single `axes` that is given takes them all."""
    if len(groups) == 1 or (axes is not None and np.ndim(axes) == 0):
        lines = [
            line._replace(label=line.label + f", {name}" * (len(groups) > 1))
            for name, own in groups.items()
            for line in own
        ]
        with canvas(axes if axes is None else np.ravel(axes)[0], path, labels["title"]) as axes:
            _draw(lines, labels, False, log_y, axes)
            axes.legend(fontsize="small" if len(lines) > _MOST_IN_LEGEND else None)
        return axes
    if axes is not None and np.size(axes) < len(groups):
        raise ValueError(f"Give one Axes, or one for each of the {len(groups)} parameters.")
    shown = list(groups)[: _MOST_PANELS if axes is None else None]
    columns = min(len(shown), 2 if len(shown) == 4 else 3)
    rows = math.ceil(len(shown) / columns)
    size = 4.2 * columns, 3.2 * rows + 0.8
    with (
        panels(columns, path, size, rows)
        if axes is None
        else saved(np.ravel(axes)[0].figure, path) as new
    ):
        grid = np.ravel(new if axes is None else axes)
        for name, panel in zip(shown, grid, strict=False):
            with canvas(panel, None, name):
                _draw(groups[name], labels, False, log_y, panel)
        if axes is None:
            figure, cut = grid[0].figure, f" (the first {len(shown)} parameters)"
            figure.suptitle(plain(labels["title"]) + cut * (len(shown) < len(groups)), wrap=True)
            handles = grid[0].get_legend_handles_labels()
            figure.legend(*handles, loc="outside lower center", ncols=columns + 1)
            for spare in grid[len(shown) :]:
                spare.remove()
        else:
            grid[0].legend()
    return grid[: len(shown)]


def _draw(
    lines: Sequence[Line], labels: dict[str, str], log_x: bool, log_y: bool, axes: Any
) -> None:
    for line in lines:
        x, y, error = (part[np.argsort(line.x)] for part in (line.x, line.y, line.error))
        if line.is_reference:
            dash = {"marker": "_", "markersize": 30} if len(x) == 1 else {}
            axes.plot(x, y, color="black", linewidth=1.5, label=plain(line.label), **dash)
            continue
        style = {"markersize": 3, "linewidth": 1.2, "capsize": 2, "label": plain(line.label)}
        axes.errorbar(x, y, 1.96 * error, fmt="o-" if line.is_joined else "o", **style)
    if not log_y:
        axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    axes.set(xlabel=plain(labels["xlabel"]), ylabel=plain(labels["ylabel"]))
