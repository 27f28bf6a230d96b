"""Small graphs: with factors as squares, or with signed couplings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.canvas import canvas, plain
from mrfisher.runtime.extras import optional_module

_MOST_NODES, _MOST_NAMED = 1000, 60


def draw_network(graph: Any, axes: Any, path: Path | None) -> Any:
    if len(graph) > _MOST_NODES:
        raise ValueError(
            f"The graph has {len(graph):,} nodes, past the {_MOST_NODES:,} that can be drawn."
        )
    networkx = optional_module("networkx", "graphs")
    places = networkx.spring_layout(graph, weight=None, iterations=300, seed=0)
    factors = [node for node, side in graph.nodes(data="bipartite") if side]
    variables = [node for node, side in graph.nodes(data="bipartite") if not side]
    size = 500 if len(variables) <= _MOST_NAMED else 30
    with canvas(axes, path, "") as axes:
        networkx.draw_networkx_edges(graph, places, ax=axes, edge_color="grey")
        networkx.draw_networkx_nodes(graph, places, variables, size, "lightsteelblue", ax=axes)
        networkx.draw_networkx_nodes(graph, places, factors, size / 8, "black", "s", ax=axes)
        names = {node: plain(str(node)) for node in variables if len(variables) <= _MOST_NAMED}
        networkx.draw_networkx_labels(graph, places, names, font_size=9, ax=axes)
        axes.margins(0.1)
        axes.set_axis_off()
    return axes


def draw_couplings(
    names: Sequence[Any],
    pairs: Sequence[Any],
    strengths: Sequence[float],
    title: str,
    axes: Any,
    path: Path | None,
) -> Any:
    """Variables on a circle, so that no edge passes through a third. Negative edges are red."""
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    places = dict(zip(names, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    largest = max(map(abs, strengths), default=0)
    if largest:
        title += f"\nBlue is positive and red negative. The widest is {largest:.3g}."
    with canvas(axes, path, title, height=6.4) as axes:
        for pair, strength in sorted(zip(pairs, strengths, strict=True), key=lambda e: abs(e[1])):
            share, color = abs(strength) / (largest or 1), "C0" if strength > 0 else "C3"
            ends = np.transpose([places[end] for end in pair])
            axes.plot(*ends, color=color, linewidth=0.4 + 5 * share, alpha=0.35 + 0.6 * share)
        axes.plot(*np.transpose(list(places.values())), "o", color="black", markersize=5)
        for name, (x, y) in places.items() if len(names) <= _MOST_NAMED else ():
            side = "center" if abs(x) < 0.2 else "left" if x > 0 else "right"
            axes.text(1.07 * x, 1.07 * y, plain(str(name)), ha=side, va="center", fontsize=9)
        axes.set(xlim=(-1.4, 1.4), ylim=(-1.2, 1.2), aspect=1)
        axes.set_axis_off()
    return axes
