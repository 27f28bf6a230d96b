"""Lines with 95% error bars."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import replacing

FORMATS = ".png", ".svg", ".pdf"
_MOST_IN_LEGEND = 12


class Line(NamedTuple):
    label: str
    x: Floats
    y: Floats
    error: Floats


def plain(text: str) -> str:
    """A user's text, such that Matplotlib will not read it as mathematics or hide it."""
    return text.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} needs one of the extensions {', '.join(FORMATS)}.")
    optional_module("matplotlib", "plot")


def draw_lines(
    lines: Sequence[Line], labels: dict[str, str], log_x: bool, axes: Any, path: Path | None
) -> Any:
    """Draw on a log scale, on `axes` or on a new figure, and save it if there is a `path`.

    `labels` has the "title", "xlabel" and "ylabel".
    """
    if path:
        check_figure_path(path)
    if axes is None:
        # A figure that is only saved needs no window, and should not linger in pyplot.
        make = ("matplotlib.figure", "Figure") if path else ("matplotlib.pyplot", "figure")
        axes = getattr(optional_module(make[0], "plot"), make[1])(layout="constrained").subplots()
    for label, x, y, error in lines:
        order = np.argsort(x)
        style = {"marker": "o", "markersize": 3, "linewidth": 1.2, "capsize": 2}
        axes.errorbar(x[order], y[order], 1.96 * error[order], label=plain(label), **style)
    axes.set(xscale="log" if log_x else "linear", yscale="log")
    axes.set(**{place: plain(text) for place, text in labels.items()})
    axes.title.set(fontsize="medium", wrap=True)
    axes.grid(alpha=0.3)
    if 1 < len(axes.get_legend_handles_labels()[1]) <= _MOST_IN_LEGEND:
        axes.legend()
    if path:
        with replacing(path) as draft:
            axes.figure.savefig(draft, dpi=150)
    return axes
