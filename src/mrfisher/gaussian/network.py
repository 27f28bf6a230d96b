"""Gaussian networks: a few variables with free means, and a precision that is 0 off the edges."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.items import require_no_codes
from mrfisher.data.observations import measured_on_sites
from mrfisher.graphs import Graph
from mrfisher.models.family import Family
from mrfisher.models.model import made_distinct
from mrfisher.models.networks import columns_of, graph_of, pair_names
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.resources import require_memory


class GaussianNetwork(Family):
    """Its data come as a table. `cells` are the rows and columns of the precision's entries."""

    graph: Graph
    states = 0

    def __init__(self, graph: Graph) -> None:
        self.graph, self.variables = graph, graph.nodes
        self.cells: Integers = np.vstack([graph.numbers.repeat(2).reshape(-1, 2), graph.edges])
        self.repeats = 1.0 + (np.arange(len(self.cells)) >= graph.size)

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        own = [f"{kind}({node})" for kind in ("mean", "precision") for node in self.variables]
        return made_distinct(own + pair_names(self.graph))

    @property
    def network_graph(self) -> Graph:
        return self.graph

    def describe(self) -> str:
        return (
            f"a Gaussian network of {self.graph.size} variables and {len(self.graph.edges):,} pairs"
        )

    def identity(self) -> tuple[Any, ...]:
        return self.describe(), self.names, self.cells

    def precision(self, theta: ArrayLike) -> Floats:
        """The inverse of the covariance, as a matrix."""
        return self.split(self.checked_theta(theta))[1]

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """The means, and the precision as a matrix."""
        matrix = np.zeros((self.graph.size,) * 2)
        matrix[*self.cells.T] = matrix[*self.cells.T[::-1]] = theta[self.graph.size :]
        return theta[: self.graph.size], matrix

    def checked_theta(self, theta: ArrayLike) -> Floats:
        values = super().checked_theta(theta)
        if not is_positive(self.split(values)[1]):
            raise ValueError("The precision is not positive definite: raise its diagonal.")
        return values

    def products(self, first: Floats, second: Floats, chosen: Any = slice(None)) -> Floats:
        """½ tr(first·qᵢ·second·qⱼ), where qᵢ is the precision's slope in its entry i.

        It is exact if the two are equal, or once it is added to its transpose.
        """
        (a, b), repeats = self.cells[chosen].T, self.repeats[chosen]
        require_memory(48.0 * len(a) ** 2, f"The information of {len(a):,} parameters")
        total = first[a][:, a] * second[b][:, b] + first[a][:, b] * second[b][:, a]
        return total * np.outer(repeats, repeats / 4)

    def observed(self, data: Any) -> Floats:
        """(rows, variables), with NaN for unseen."""
        if is_frame(data):
            data = columns_of(as_frame(data), self.variables)
        values = measured_on_sites(data, self.graph, False)[..., 0]
        require_no_codes(self.variables, values)
        return values


def is_positive(matrix: Floats) -> bool:
    from scipy.linalg.lapack import dpotrf

    return bool(dpotrf(matrix)[1] == 0)


def gaussian_network(variables: int | Iterable[Hashable], edges: Any = None) -> GaussianNetwork:
    """A Gaussian graphical model: variables that no edge joins are independent given the rest.

    Args:
        variables: The number of variables, or their names.
        edges: The pairs that are joined, in the order of their parameters. By default, all i < j.

    Returns:
        The model. Its parameters are the means, the precision's diagonal, and then its entry for
        each pair. That entry has the opposite sign to the partial correlation.

    Examples:
        >>> mrf.gaussian_network(["a", "b"]).names
        ('mean(a)', 'mean(b)', 'precision(a)', 'precision(b)', 'a:b')
    """
    return GaussianNetwork(graph_of(variables, edges))
