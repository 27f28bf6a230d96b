"""The examples of a conditional random field, laid end to end as one graph."""

import itertools
import math
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.jit import kernel

STRUCTURES = "chain", "grid", "graph"
_NOT_FINITE = "Some features are missing or infinite."


class Words(NamedTuple):
    """Sparse rows as plain arrays. To make a SciPy matrix takes longer than to label a sentence."""

    values: Floats
    columns: Integers
    start: Integers


class Examples(NamedTuple):
    """`features` are (sites, D): dense, sparse or `Words`. Chains have no `graphs`."""

    features: Any
    shapes: list[tuple[int, ...]]
    start: Integers
    graphs: list[Sites]

    def split(self, values: Any) -> list[Any]:
        """Values with a row for each site, in each example's shape."""
        parts = zip(itertools.pairwise(self.start.tolist()), self.shapes, strict=True)
        return [values[a:b].reshape(shape + values.shape[1:]) for (a, b), shape in parts]

    def scores(self, coef: Floats, intercept: Floats) -> Floats:
        """(sites, K), for (K, D) coefficients."""
        if not isinstance(self.features, Words):
            return np.ascontiguousarray(self.features @ coef.T + intercept)
        scores = np.empty((len(self.features.start) - 1, len(intercept)))
        _weigh(*self.features, coef.T, intercept, scores)
        return scores

    def matrix(self, width: int) -> Any:
        """The features as a NumPy or SciPy array, where `Words` have `width` columns."""
        if not isinstance(self.features, Words):
            return self.features
        matrix = sparse.csr_array(tuple(self.features), (self.start[-1], width))
        matrix.sum_duplicates()
        return matrix


def has_words(examples: Any) -> bool:
    """Whether the tokens are dictionaries or lists of words, and not arrays."""
    listed = (own for own in examples if isinstance(own, list | tuple))
    tokens = (token for own in listed for token in own if isinstance(token, Mapping | list | tuple))
    token = next(filter(None, tokens), None)
    return token is not None and (isinstance(token, Mapping) or isinstance(token[0], str))


def gathered(
    examples: Any, structure: str, columns: dict[str, int] | None, neighbors: int | None
) -> Examples:
    """`columns` numbers the words, and is filled if it is empty. It is None for arrays."""
    require_choice("structure", structure, STRUCTURES)
    if not len(examples):
        raise ValueError("There are no examples.")
    if structure == "graph" and not all(
        isinstance(own, tuple) and len(own) == 2 for own in examples
    ):
        raise ValueError("Each example on a graph is a pair: (features, edges).")
    tables = [own[0] for own in examples] if structure == "graph" else examples
    shapes: list[tuple[int, ...]]
    features: Any
    if columns is not None:
        shapes = [(len(own),) for own in tables]
        features = _from_words([token for own in tables for token in own], columns)
    else:
        tables = [own if sparse.issparse(own) else np.asarray(own, float) for own in tables]
        shapes, width = [own.shape[:-1] for own in tables], tables[0].shape[-1:]
        for index, own in enumerate(tables):
            if own.shape[-1:] != width or own.ndim < 2 or (own.ndim == 2) == (structure == "grid"):
                place = "(rows, columns, features)" if structure == "grid" else "(sites, features)"
                raise ValueError(
                    f"Example {index} has shape {own.shape}, not {place} like the others."
                )
        rows = [own.reshape(-1, own.shape[-1]) for own in tables]
        features = (
            sparse.csr_array(sparse.vstack(rows), dtype=float)
            if sparse.issparse(rows[0])
            else np.concatenate(rows)
        )
        if not np.isfinite(features.data if sparse.issparse(features) else features).all():
            raise ValueError(_NOT_FINITE)
    graphs: list[Sites] = []
    if structure == "grid":
        graphs = [Lattice(shape, neighbors=neighbors) for shape in shapes]
    elif structure == "graph":
        graphs = [_graph(own[1], shape[0]) for own, shape in zip(examples, shapes, strict=True)]
    start = np.array([0, *itertools.accumulate(map(math.prod, shapes))])
    return Examples(features, shapes, start, graphs)


def origins_and_units(features: Any) -> tuple[Floats, Floats]:
    """What standardises each feature, so that a penalty does not depend on how it was measured.

    One that is mostly 0 keeps that origin, and its unit is its typical size where it is not 0. So
    indicators stay as they are, and sparse.
    """
    shares = (features != 0).mean(axis=0)
    center = np.where(shares > 0.5, features.mean(axis=0), 0)
    if sparse.issparse(features):
        rows, columns = features.shape
        stored = np.bincount(
            features.indices, (features.data - center[features.indices]) ** 2, columns
        )
        squares = (
            stored + (rows - np.bincount(features.indices, minlength=columns)) * center**2
        ) / rows
    else:
        squares = ((features - center) ** 2).mean(axis=0)
    scale = np.sqrt(squares / np.where((shares > 0.5) | (shares == 0), 1, shares))
    return center, np.where(scale > 1e-12 * abs(center), scale, np.where(center, abs(center), 1))


def _graph(edges: Any, size: int) -> Sites:
    has_own_names = hasattr(edges, "nodes") and set(edges.nodes) != set(range(size))
    graph = edges if isinstance(edges, Sites) else Graph(edges, None if has_own_names else size)
    if graph.size != size:
        raise ValueError(f"A graph has {graph.size} nodes, but {size} rows of features.")
    return graph


def _entries(token: Any, prefix: str = "") -> list[tuple[str, float]]:
    """Each feature's name and value. A word, alone or in a list, is a feature with the value 1."""
    if type(token) is not dict and not isinstance(token, Mapping):
        if isinstance(token, list | tuple | Set) and all(isinstance(word, str) for word in token):
            words = sorted(token) if isinstance(token, Set) else token
            return [(prefix + word, 1.0) for word in words]
        raise ValueError(f"A token is a list of words or a dictionary of features, not {token!r}.")
    entries: list[tuple[str, Any]] = []
    for key, value in token.items():
        if isinstance(value, str):
            entries.append((f"{prefix}{key}={value}", 1.0))
        elif np.isscalar(value):
            if not math.isfinite(value):  # type: ignore[arg-type]
                raise ValueError(_NOT_FINITE)
            entries.append((f"{prefix}{key}", value))
        else:
            entries += _entries(value, f"{prefix}{key}=")
    return entries


def _from_words(tokens: list[Any], columns: dict[str, int]) -> Words:
    """A name that training never saw counts for nothing."""
    places, values, start, is_training = [], [], [0], not columns
    for token in tokens:
        for name, value in _entries(token):
            column = columns.setdefault(name, len(columns)) if is_training else columns.get(name)
            if column is not None:
                places.append(column)
                values.append(value)
        start.append(len(places))
    return Words(np.array(values, float), np.array(places, int), np.array(start, int))


@kernel
def _weigh(
    values: Floats, columns: Integers, start: Integers, coef: Floats, intercept: Floats, out: Floats
) -> None:
    for site in range(len(out)):
        for label in range(len(intercept)):
            out[site, label] = intercept[label]
        for entry in range(start[site], start[site + 1]):
            for label in range(len(intercept)):
                out[site, label] += values[entry] * coef[columns[entry], label]
