"""Small graphs: with factors as squares, or with signed couplings."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.canvas import canvas, plain
from mrfisher.runtime.arrays import Floats, Integers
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
    """In a spring layout, with each edge as wide as its strength. Negative edges are red."""
    position, largest = (
        {name: at for at, name in enumerate(names)},
        max(map(abs, strengths), default=0),
    )
    ends = np.array([[position[end] for end in pair] for pair in pairs], int).reshape(-1, 2)
    shares = np.abs(strengths) / (largest or 1)
    places = spring_layout(len(names), ends, shares)
    if largest:
        title += f"\nBlue is positive; red and dashed is negative. The widest is {largest:.3g}."
    with canvas(axes, path, title, height=6.4) as axes:
        for at in np.argsort(shares):
            style = {"color": "C0"} if strengths[at] > 0 else {"color": "C3", "linestyle": "--"}
            width, alpha = 0.3 + 6 * shares[at], 0.3 + 0.65 * shares[at]
            axes.plot(*places[ends[at]].T, linewidth=width, alpha=alpha, **style)
        axes.plot(*places.T, "o", color="black", markersize=4)
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": "0.3"}
        size = 9 if len(names) <= 30 else 7
        for name, (x, y) in zip(names, places, strict=True) if len(names) <= _MOST_NAMED else ():
            label = textwrap.fill(plain(str(name)), 14, max_lines=3, placeholder="...")
            axes.text(x, y, label, ha="center", va="center", fontsize=size, bbox=box)
        axes.set(xlim=(-1.15, 1.15), ylim=(-1.08, 1.08))
        axes.set_axis_off()
    return axes


def spring_layout(size: int, ends: Integers, weights: Floats) -> Floats:
    """(size, 2) places within ±1, by Fruchterman and Reingold (1991), with room for the names."""
    if size > _MOST_NODES:  # The forces between all pairs would take too long, so a circle will do.
        angles = 2 * np.pi * np.arange(size) / size
        return np.column_stack([np.cos(angles), np.sin(angles)])
    springs = np.zeros((size, size))
    springs[*ends.T] = springs[*ends.T[::-1]] = weights
    laplacian = np.diag((springs + 0.01 / size).sum(axis=1)) - springs - 0.01 / size
    places = np.random.default_rng(0).normal(0, 0.02, (size, 2)) @ np.array([1, 1j])
    start = np.linalg.eigh(laplacian)[1][:, 1:3]
    places += start @ np.array([1, 1j])[: start.shape[1]]
    gap = 2 / np.sqrt(size)
    for heat in np.geomspace(0.3, 0.003, 300 if size <= _MOST_NAMED else 80):
        apart = places[:, None] - places
        lengths = abs(apart) + np.eye(size)
        pushes = (gap / lengths) ** 3 / 2 + gap / lengths / 4 - 4 * springs * lengths / gap
        forces = (apart / lengths * pushes).sum(axis=1) - places / gap
        places += forces * heat / np.maximum(abs(forces), 2)
    points = np.column_stack([places.real, places.imag])
    return 2 * (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9) - 1
