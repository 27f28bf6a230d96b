"""Estimates with their intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.canvas import canvas, plain
from mrfisher.runtime.arrays import Floats

_MOST_ROWS = 160


def draw_estimates(
    names: Sequence[str],
    theta: Floats,
    limits: Floats,
    draws: Floats | None,
    title: str,
    axes: Any,
    path: Path | None,
) -> Any:
    """Draw each estimate and its interval in a row, over a violin plot of any posterior `draws`.

    If there are too many, it shows those furthest from 0 relative to the width of their intervals.
    """
    shown = np.sort(np.argsort(-abs(theta) / np.ptp(limits, axis=1))[:_MOST_ROWS])
    if len(shown) < len(theta):
        title += f" (the clearest {len(shown)} of {len(theta):,})"
    rows, spacing = np.arange(len(shown)), 0.5 if len(shown) < 10 else 0.17
    with canvas(axes, path, title, height=1.6 + spacing * len(shown)) as axes:
        if draws is not None:
            flat = draws.reshape(-1, len(theta))[:, shown]
            axes.violinplot(flat, rows, orientation="horizontal", showextrema=False)
        axes.hlines(rows, *limits[shown].T, color="C0")
        axes.plot(theta[shown], rows, "o", color="C0", markersize=4)
        if len(shown) < 10 and np.ptp(limits, axis=1).min() < 0.02 * np.ptp(theta):
            # Some intervals are too short to see on this axis.
            ends = [f"{low:.4g} to {high:.4g}" for low, high in limits[shown]]
            axes.secondary_yaxis("right").set_ticks(rows, ends, fontsize="small")
        if limits.min() < 0 < limits.max():
            axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_yticks(rows, [plain(names[row]) for row in shown], fontsize="small")
        axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="estimate, with its 95% interval")
    return axes
