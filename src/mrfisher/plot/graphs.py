"""A small graph, with factors as squares."""

from pathlib import Path
from typing import Any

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
