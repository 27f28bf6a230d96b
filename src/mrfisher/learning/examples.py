"""The examples of a conditional random field, laid end to end as one graph."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.errors import require_choice

STRUCTURES = "chain", "grid", "graph"


class Examples(NamedTuple):
    """`features` are (sites, D), dense or sparse. Chains have no `graphs`."""

    features: Any
    shapes: list[tuple[int, ...]]
    start: Integers
    graphs: list[Sites]

    def split(self, values: Any) -> list[Any]:
        """Values with a row for each site, in each example's shape."""
        parts = zip(np.split(values, self.start[1:-1]), self.shapes, strict=True)
        return [part.reshape(*shape, *part.shape[1:]) for part, shape in parts]


def feature_names(examples: Any) -> dict[str, int] | None:
    """The columns for tokens that are dictionaries or lists of words; None for arrays."""
    listed = (own for own in examples if isinstance(own, list | tuple))
    tokens = (token for own in listed for token in own if isinstance(token, Mapping | list | tuple))
    token = next(filter(None, tokens), None)
    if token is None or not (isinstance(token, Mapping) or isinstance(token[0], str)):
        return None
    names = dict.fromkeys(name for own in examples for token in own for name, _ in _entries(token))
    return {name: column for column, name in enumerate(names)}


def gathered(
    examples: Any, structure: str, columns: dict[str, int] | None, neighbors: int | None
) -> Examples:
    require_choice("structure", structure, STRUCTURES)
    if not len(examples):
        raise ValueError("There are no examples.")
    if structure == "graph" and not all(
        isinstance(own, tuple) and len(own) == 2 for own in examples
    ):
        raise ValueError("Each example on a graph is a pair: (features, edges).")
    tables = [own[0] for own in examples] if structure == "graph" else examples
    shapes: list[tuple[int, ...]]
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
        raise ValueError("Some features are missing or infinite.")
    graphs: list[Sites] = []
    if structure == "grid":
        graphs = [Lattice(shape, neighbors=neighbors) for shape in shapes]
    elif structure == "graph":
        graphs = [_graph(own[1], shape[0]) for own, shape in zip(examples, shapes, strict=True)]
    return Examples(features, shapes, starts([np.prod(shape) for shape in shapes]), graphs)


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
    if isinstance(token, list | tuple | Set) and all(isinstance(word, str) for word in token):
        return [
            (prefix + word, 1.0) for word in (sorted(token) if isinstance(token, Set) else token)
        ]
    if not isinstance(token, Mapping):
        raise ValueError(f"A token is a list of words or a dictionary of features, not {token!r}.")
    entries: list[tuple[str, Any]] = []
    for key, value in token.items():
        if isinstance(value, str):
            entries.append((f"{prefix}{key}={value}", 1.0))
        elif np.isscalar(value):
            entries.append((f"{prefix}{key}", value))
        else:
            entries += _entries(value, f"{prefix}{key}=")
    return entries


def _from_words(tokens: list[Any], columns: dict[str, int]) -> Any:
    """A name that training never saw counts for nothing."""
    rows = [
        [(columns[name], value) for name, value in _entries(token) if name in columns]
        for token in tokens
    ]
    places, values = np.array([entry for row in rows for entry in row], float).reshape(-1, 2).T
    return sparse.csr_array(
        (values, places.astype(np.int32), starts(list(map(len, rows)))), (len(rows), len(columns))
    )
