"""Lines with 95% error bars."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfisher.plot.canvas import canvas, plain
from mrfisher.runtime.arrays import Floats

_MOST_IN_LEGEND = 12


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
        for line in lines:
            x, y, error = (part[np.argsort(line.x)] for part in (line.x, line.y, line.error))
            if line.is_reference:
                axes.plot(x, y, color="black", linewidth=1.5, label=plain(line.label))
                continue
            style = {"markersize": 3, "linewidth": 1.2, "capsize": 2, "label": plain(line.label)}
            axes.errorbar(x, y, 1.96 * error, fmt="o-" if line.is_joined else "o", **style)
        axes.set(xscale="log" if log_x else "linear", yscale="log")
        axes.set(xlabel=plain(labels["xlabel"]), ylabel=plain(labels["ylabel"]))
        if 1 < len(axes.get_legend_handles_labels()[1]) <= _MOST_IN_LEGEND:
            axes.legend()
    return axes
