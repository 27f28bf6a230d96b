"""The terms from which models are built. Each is data: scopes, a feature table and weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.lattice import Offset
from mrfisher.graphs.sites import whole_numbers
from mrfisher.models.features import Features
from mrfisher.runtime.arrays import Floats

LARGEST_NUMBER = 1e30
"""Fourth powers of larger parameters and weights would soon overflow."""


class Term(ABC):
    """One or more statistics of the labels, each with a parameter."""

    weights: Floats | None

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """A name for each parameter."""

    @abstractmethod
    def features(self, graph: Sites, states: int) -> Features:
        """The term as arrays over a graph's sites. Raises ValueError if it does not fit."""

    def check(self, graph: Sites, states: int) -> None:
        """Raise ValueError if the term does not fit, without listing a huge lattice's sites."""
        self.features(graph, states)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(self.names)}>"


class Agreement(Term):
    """The number of edges whose ends have the same label, each edge counted once.

    Args:
        offsets: On a lattice, count the pairs along these steps in place of the lattice's edges.
        weights: A number for each pair, in the order of `graph.edges` or of
            `lattice.pairs_along(offsets)`.
        name: The parameter's name in results.

    Examples:
        Separate couplings along the rows and down the columns:

        >>> terms = [mrf.Agreement([(0, 1)], name="across"), mrf.Agreement([(1, 0)], name="down")]
        >>> mrf.Model(mrf.Lattice((2, 3)), 2, terms).statistics([[0, 0, 0], [0, 1, 1]])
        array([3., 1.])
    """

    def __init__(
        self,
        offsets: Sequence[Sequence[int]] | None = None,
        weights: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        self.offsets = None if offsets is None else np.atleast_2d(whole_numbers(offsets, "Offsets"))
        self.weights = _optional_floats(weights)
        steps = [] if self.offsets is None else self.offsets.tolist()
        along = "+".join(f"({','.join(map(str, step))})" for step in steps)
        self._name = name or _weighted(f"agreement{along}", weights)

    @property
    def names(self) -> tuple[str, ...]:
        return (self._name,)

    def offsets_on(self, lattice: Lattice) -> tuple[Offset, ...]:
        """The distinct steps along which this term joins the lattice's sites."""
        if self.offsets is None:
            return lattice.offsets
        return lattice.distinct_offsets(self.offsets.tolist())

    def check(self, graph: Sites, states: int) -> None:
        if isinstance(graph, Lattice) and self.weights is None:
            self.offsets_on(graph)
        else:
            super().check(graph, states)

    def features(self, graph: Sites, states: int) -> Features:
        if self.offsets is None:
            pairs = graph.edges
        elif isinstance(graph, Lattice):
            pairs = graph.pairs_along(self.offsets_on(graph))
        else:
            raise ValueError("Agreement(offsets=...) needs a Lattice; on a Graph, use weights=.")
        _check_weights(self, self.weights, (len(pairs),), "edge")
        return Features("agreement", pairs, np.eye(states)[None], self.weights)


class Count(Term):
    """The number of sites in one state: an external field.

    Args:
        state: The label to count.
        weights: A covariate for each site, in the graph's shape. Masked cells are ignored.
        name: The parameter's name in results.

    Examples:
        >>> model = mrf.Model(mrf.Lattice((2, 3)), 2, [mrf.Count(1)])
        >>> model.statistics([[0, 0, 0], [0, 1, 1]])
        array([2.])
    """

    def __init__(self, state: int, weights: ArrayLike | None = None, name: str | None = None):
        self.state = int(whole_numbers(state, "States"))
        self.weights = _optional_floats(weights)
        self._name = name or _weighted(f"count({self.state})", weights)

    @property
    def names(self) -> tuple[str, ...]:
        return (self._name,)

    def check(self, graph: Sites, states: int) -> None:
        if not 0 <= self.state < states:
            raise ValueError(f"Count({self.state}) needs a state in 0..{states - 1}.")
        if self.weights is not None:
            super().check(graph, states)

    def features(self, graph: Sites, states: int) -> Features:
        weights = self.weights
        if weights is not None:
            if weights.shape == graph.shape:
                weights = graph.on_sites(weights)
            _check_weights(self, weights, (graph.size,), f"site (shape {graph.shape})")
        return Features("count", graph.numbers[:, None], np.eye(states)[None, self.state], weights)


class Table(Term):
    """Any features of the labels in cliques of any arity, summed over the cliques.

    Args:
        scopes: (F, arity) nodes. On a lattice they are flat cell indices in C order, or
            (F, arity, ndim) coordinates. A scope that reaches outside the mask is ignored.
        features: A value for each labelling of a scope, of shape (K,) * arity. A leading axis of
            length P gives P parameters.
        weights: A number for each scope.
        name: The parameter's name in results, or a name for each parameter.

    Examples:
        The number of edges with a 1 at both ends:

        >>> line = mrf.Lattice(4)
        >>> both = mrf.Table(line.edges, [[0, 0], [0, 1]])
        >>> mrf.Model(line, 2, [both]).statistics([1, 1, 1, 0])
        array([2.])
    """

    def __init__(
        self,
        scopes: Any,
        features: ArrayLike,
        weights: ArrayLike | None = None,
        name: str | Sequence[str] | None = None,
    ) -> None:
        self.scopes = scopes.copy() if isinstance(scopes, np.ndarray) else list(scopes)
        arities = {len(s) if hasattr(s, "__len__") else 0 for s in self.scopes}
        if len(arities) != 1 or (arity := arities.pop()) == 0:
            raise ValueError(
                "Table needs a list of scopes of one length, such as [(0, 1), (1, 2)]."
            )
        table = np.array(features, float)
        if (
            table.ndim not in (arity, arity + 1)
            or not table.size
            or not (abs(table) < LARGEST_NUMBER).all()
        ):
            raise ValueError(
                f"Table features must be finite, with an axis for each of a scope's {arity} sites."
            )
        self.table = table[None] if table.ndim == arity else table
        self.weights = _optional_floats(weights)
        if name is None or isinstance(name, str):
            suffixes = [""] if table.ndim == arity else [f"[{p}]" for p in range(len(table))]
            name = [(name or "table") + suffix for suffix in suffixes]
        if len(name) != len(self.table):
            raise ValueError(f"Table has {len(self.table)} parameters but {len(name)} names.")
        self._names = tuple(name)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def features(self, graph: Sites, states: int) -> Features:
        scopes = graph.locate(self.scopes, 2)
        expected = (states,) * (self.table.ndim - 1)
        if self.table.shape[1:] != expected:
            raise ValueError(
                f"Table features need shape {expected}, after an optional leading axis of "
                f"parameters; their last axes have {self.table.shape[1:]}."
            )
        inside = (scopes >= 0).all(axis=1)
        if (np.diff(np.sort(scopes[inside], axis=1), axis=1) == 0).any():
            raise ValueError("A Table scope names one site twice: remove the self-loop.")
        _check_weights(self, self.weights, (len(scopes),), "scope")
        weights = None if self.weights is None else self.weights[inside]
        return Features("table", scopes[inside].astype(np.int32), self.table, weights)


class Laid(Term):
    """A term made from features that are already arrays over a graph's sites."""

    def __init__(self, features: Features, names: Sequence[str]) -> None:
        self._features, self._names, self.weights = features, tuple(names), features.weights

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def features(self, graph: Sites, states: int) -> Features:
        return self._features


def _optional_floats(values: ArrayLike | None) -> Floats | None:
    return None if values is None else np.array(values, float)


def _weighted(name: str, weights: ArrayLike | None) -> str:
    return name if weights is None else f"weighted {name}"


def _check_weights(term: Term, weights: Floats | None, shape: tuple[int], item: str) -> None:
    if weights is None:
        return
    if weights.shape != shape:
        raise ValueError(
            f'"{term.names[0]}" needs {shape[0]} weights, one for each {item}, '
            f"but they have shape {weights.shape}."
        )
    if unusable := np.count_nonzero(~(abs(weights) < LARGEST_NUMBER)):
        raise ValueError(
            f'{unusable} of the weights of "{term.names[0]}" are missing, infinite or huge.'
        )
