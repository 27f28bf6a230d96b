"""Put the rows of a table on the sites of a lattice or a graph."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.data.cells import as_number, quoted
from mrfisher.data.frames import column_named
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Booleans, Integers
from mrfisher.runtime.resources import require_memory

_SPARSEST_GRID = 1000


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
    rows = _rows_of_nodes(frame[column_named(frame, name)].tolist(), name, graph)
    joined = np.bincount(graph.edges.ravel(), minlength=graph.size) > 0
    _require_rows(graph, joined & (rows < 0))
    stays = (rows >= 0) & kept[rows]
    if stays.all():
        return graph, rows
    edges = stays[graph.edges].all(axis=1)
    names = [node for node, keep in zip(graph.nodes, stays, strict=True) if keep]
    pairs = (np.cumsum(stays) - 1)[graph.edges[edges]]
    return Graph.from_numbers(pairs, names, graph.weights[edges]), rows[stays]


def matched_by_index(values: Any, graph: Sites, is_beside_arrays: bool) -> Any:
    """A pandas object on a graph, with its rows matched to the nodes by its index.

    Args:
        is_beside_arrays: Whether other values on the sites were given by position. They may come
            from the same table, so moving only these rows would part them.
    """
    if not (hasattr(values, "iloc") and isinstance(graph, Graph)):
        return values
    rows = _rows_of_nodes(values.index.tolist(), "index", graph)
    _require_rows(graph, rows < 0)
    if is_beside_arrays and (np.diff(rows) < 0).any():
        raise ValueError(
            "The pandas index is not in the order of the graph's nodes, so it is unclear whether "
            "the rows go by index or by position. If the table is in the nodes' order, pass "
            ".to_numpy(). If not, first sort all of it, with table.loc[list(graph.nodes)]."
        )
    return values.iloc[rows]


def in_node_order(values: Any, graph: Sites, is_beside_arrays: bool) -> Any:
    """Like `matched_by_index`, but only if the index names the nodes."""
    if not (hasattr(values, "iloc") and isinstance(graph, Graph)):
        return values
    if set(map(_id, values.index)) != set(map(_id, graph.nodes)):
        return values
    # Sorting a table leaves an index that looks just like node numbers.
    return matched_by_index(values, graph, is_beside_arrays or isinstance(graph.nodes, range))


def _rows_of_nodes(ids: list[Any], name: str, graph: Graph) -> Integers:
    """The row that names each node, or −1."""
    exact = {node: site for site, node in enumerate(graph.nodes)}
    sites = [exact.get(own) for own in ids]
    if None in sites:
        # Names match in any case, and ids that were read as numbers by their value, where that
        # leaves one node.
        loose: dict[Any, int | None] = {}
        for node, site in exact.items():
            for key in {_id(node), as_number(node) if isinstance(node, str) else None} - {None}:
                loose[key] = None if key in loose else site
        sites = [loose.get(_id(own)) if s is None else s for own, s in zip(ids, sites, strict=True)]
    advice = ""
    if any(isinstance(own, float) for own in ids) and isinstance(graph.nodes[0], str):
        advice = (
            f" Its ids were read as numbers or as missing: use read_table(path, text={name!r})."
        )
    if unknown := [own for own, site in zip(ids, sites, strict=True) if site is None]:
        raise ValueError(
            f"The table has {counted(len(unknown), 'id')} unknown to the graph: {_some(unknown)}."
            + (advice or " If they have no neighbours, list them among the graph's nodes.")
        )
    rows, found = np.full(graph.size, -1), np.array(sites, int)
    rows[found] = np.arange(len(ids))
    if (repeated := np.flatnonzero(rows[found] != np.arange(len(ids)))).size:
        raise ValueError(f'The id {quoted(ids[repeated[0]])} is in "{name}" twice.{advice}')
    return rows


def _require_rows(graph: Graph, lacking: Booleans) -> None:
    if absent := [graph.nodes[site] for site in np.flatnonzero(lacking).tolist()]:
        raise ValueError(
            f"The table has no row for {counted(len(absent), 'node')}: {_some(absent)}."
        )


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
    whole = re.fullmatch(r"([0-9]{1,30})(\.0)?|(-[0-9]{1,30})", value.strip())
    return int(whole[1] or whole[3]) if whole else value.strip().casefold()


def _some(ids: list[Any]) -> str:
    return ", ".join(map(quoted, ids[:5])) + (", ..." if len(ids) > 5 else "")
