"""Put the rows of a table on the sites of a lattice or a graph."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Booleans, Integers
from mrfisher.runtime.memory import require_memory

_SPARSEST_GRID = 1000


def column_named(frame: Any, name: str) -> Any:
    """The column with this name, or the only one that has it in another letter case."""
    matches = [c for c in frame.columns if c == name]
    matches = matches or [c for c in frame.columns if str(c).casefold() == str(name).casefold()]
    if len(matches) != 1:
        problem = "Several columns are" if matches else "No column is"
        raise ValueError(
            f'{problem} named "{name}". The columns: {", ".join(map(str, frame.columns))}.'
        )
    return matches[0]


def place_by_coordinates(
    frame: Any, names: Sequence[str], kept: Booleans, options: dict[str, Any]
) -> tuple[Lattice, Integers]:
    """The lattice of the kept rows, and the row for each of its sites."""
    names = [names] if isinstance(names, str) else list(names)
    indices = np.array([_grid_indices(frame[column_named(frame, name)], name) for name in names])
    shape = (indices.max(axis=1) + 1).tolist()
    if math.prod(shape) > _SPARSEST_GRID * len(frame):
        raise ValueError(
            f"{' and '.join(names)} do not lie on a regular grid: use a graph of neighbours."
        )
    require_memory(40 * math.prod(shape), "The grid")
    cells = np.ravel_multi_index(tuple(indices), shape)
    order = np.argsort(cells, kind="stable")
    if (repeats := np.flatnonzero(np.diff(cells[order]) == 0)).size:
        row = frame.iloc[order[repeats[0]]]
        place = ", ".join(f"{name} = {row[column_named(frame, name)]}" for name in names)
        raise ValueError(
            f"Duplicate coordinates: {len(repeats):,} rows repeat a place, as at {place}."
        )
    mask = np.zeros(shape, bool)
    mask.flat[cells[kept]] = True
    return Lattice(mask=mask, **options), order[kept[order]]


def place_by_id(frame: Any, name: str, graph: Graph, kept: Booleans) -> tuple[Graph, Integers]:
    """The graph among the kept rows, and the row for each of its nodes."""
    row_of: dict[Any, int] = {}
    for row, value in enumerate(frame[column_named(frame, name)].tolist()):
        if row_of.setdefault(_id(value), row) != row:
            raise ValueError(f'The id {value!r} is in "{name}" twice.')
    nodes = list(map(_id, graph.nodes))
    if unknown := sorted(row_of.keys() - set(nodes), key=row_of.__getitem__):
        raise ValueError(
            f"The table has {counted(len(unknown), 'id')} unknown to the graph: {_some(unknown)}. "
            "If they have no neighbours, list them among the graph's nodes."
        )
    rows = np.array([row_of.get(node, -1) for node in nodes])
    joined = np.bincount(graph.edges.ravel(), minlength=graph.size) > 0
    if absent := [nodes[site] for site in np.flatnonzero(joined & (rows < 0))]:
        raise ValueError(
            f"The table has no row for {counted(len(absent), 'node')}: {_some(absent)}."
        )
    stays = (rows >= 0) & kept[rows]
    edges = stays[graph.edges].all(axis=1)
    names = [node for node, keep in zip(graph.nodes, stays, strict=True) if keep]
    pairs = [(graph.nodes[a], graph.nodes[b]) for a, b in graph.edges[edges].tolist()]
    return Graph(pairs, names, graph.weights[edges]), rows[stays]


def in_node_order(values: Any, graph: Sites) -> Any:
    """A pandas object on a graph, with its rows matched to the nodes by its index."""
    if not (hasattr(values, "iloc") and isinstance(graph, Graph)):
        return values
    ids = values.index.to_frame(index=False, name="index")
    matched, rows = place_by_id(ids, "index", graph, np.ones(len(ids), bool))
    if matched.size < graph.size:
        raise ValueError(
            f"The table has no row for {counted(graph.size - matched.size, 'island')}."
        )
    return values.iloc[rows]


def _grid_indices(column: Any, name: str) -> Integers:
    """Positions in steps of the smallest gap between values."""
    if column.dtype.kind not in "iuf" or not np.isfinite(values := column.to_numpy(float)).all():
        raise ValueError(f'The coordinate "{name}" needs a number in every row.')
    if abs(values).max() > LARGEST_NUMBER:
        raise ValueError(f'The coordinate "{name}" has a value beyond {LARGEST_NUMBER:g}.')
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.diff(distinct)
    # One stray value would make the step tiny, and so part every other pair of neighbours.
    if gaps.size and np.mean(gaps < 1.5 * gaps.min()) < 0.3:
        closest = slice(gaps.argmin(), gaps.argmin() + 2)
        odd = distinct[closest][counts[closest].argmin()]
        raise ValueError(
            f'"{name}" does not lie on a regular grid: {odd:.12g} is closer to another value than '
            "most are. Correct it, or use a graph of neighbours."
        )
    # The whole span sets the step, since rounded coordinates make each gap a little off.
    spanned = (gaps / gaps[gaps < 1.5 * gaps.min()].mean()).round().sum() if gaps.size else 0
    steps = (values - values.min()) * spanned / (gaps.sum() or 1)
    if abs(steps - steps.round()).max() > 0.1 or steps.max() > 2**40:
        raise ValueError(f'"{name}" does not lie on a regular grid: use a graph of neighbours.')
    return steps.round().astype(np.int64)


def _id(value: Any) -> Any:
    """One form for 7, 7.0 and "007", and for names in any letter case."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    return int(value) if value.strip().isdecimal() else value.strip().casefold()


def _some(ids: list[Any]) -> str:
    return ", ".join(map(repr, ids[:5])) + (", ..." if len(ids) > 5 else "")
