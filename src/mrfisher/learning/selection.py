"""What the ways to select a network's edges share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfisher.graphs.adjacency import adjacency
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run


class Arguments(NamedTuple):
    penalty: float | None
    gamma: float
    refit: bool

    def edge_cost(self, rows: int, variables: int) -> float:
        """What one more edge adds to the extended BIC of the whole graph."""
        return math.log(rows) + 4 * self.gamma * math.log(variables)


class Selection(NamedTuple):
    """`theta` is for the network on these (E, 2) edges. `strengths` are what a picture shows."""

    edges: Integers
    theta: Floats
    strengths: Floats
    penalty: float | None = None
    criterion: float | None = None


def pruned(
    edges: Integers,
    size: int,
    squares: Callable[[int, Integers], Floats],
    edge_cost: float,
    run: Run,
) -> Integers:
    """Less the edges that, with no penalty, gain less than their cost.

    `squares` gives the χ² of each neighbour in a variable's regression. Two near copies can hide
    each other, so an edge goes only if it is the weakest at both its ends.
    """
    known: dict[tuple[int, bytes], Floats] = {}
    while len(edges):
        run.budget.require("while dropping weak edges")
        links, evidence = adjacency(edges, size), np.zeros(len(edges))
        for site in np.unique(edges).tolist():
            own = slice(*links.start[site : site + 2])
            if (key := (site, links.neighbor[own].tobytes())) not in known:
                known[key] = squares(site, links.neighbor[own])
            evidence[links.edge[own]] += known[key] / 2
        ranks, weakest = evidence.argsort().argsort(), np.full(size, len(edges))
        np.minimum.at(weakest, edges.ravel(), ranks.repeat(2))
        goes = (evidence < edge_cost) & (weakest[edges].min(axis=1) == ranks)
        if not goes.any():
            break
        edges = edges[~goes]
    return edges
