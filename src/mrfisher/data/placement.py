"""Put the rows of a table on the sites of a lattice or a graph."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mrfisher.data.cells import as_number, quoted
from mrfisher.data.frames import column_named
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.plot.maps import Places
from mrfisher.runtime.arrays import Booleans, Floats, Integers
from mrfisher.runtime.resources import require_memory

_SPARSEST_GRID = 1000
_NEW_GROUP = "(new data)"
_ACROSS = "x", "col", "column", "j", "east", "easting", "lon", "long", "longitude"
_DOWN = "row", "i"
_UP = "y", "north", "northing", "lat", "latitude", *_DOWN


class Plot(NamedTuple):
    """One group's field. `span` is where its sites come among those of all the groups."""

    group: Any
    sites: Sites
    rows: Integers
    span: slice


class Placement(NamedTuple):
    """How rows find their sites: by `coordinates` on a lattice, or by an `id` in a `graph`.

    Attributes:
        groups: The column that parts the rows into independent fields, if any.
        lattice: The options of each Lattice.
        steps: The grid's spacing along each coordinate, once known; 0 if nothing shows it.
        shapes: The polygon of each id, if known.
    """

    coordinates: Any
    graph: Any
    id: Any
    groups: Any
    lattice: dict[str, Any]
    steps: Sequence[float] = ()
    shapes: dict[Any, Any] | None = None

    @property
    def columns(self) -> list[Any]:
        return [*(self.coordinates or [self.id]), *[self.groups] * (self.groups is not None)]

    def checked(self, frame: Any) -> Placement:
        """With the table's own names for the columns, and the grid's steps."""
        coordinates, graph, id, groups = self[:4]
        if (coordinates is None) == (graph is None) or (graph is None) != (id is None):
            raise ValueError("Say where the rows are: give coordinates, or else both graph and id.")
        if isinstance(groups, list | tuple):
            raise ValueError("groups names one column. Join several into one, as text.")
        own = self._replace(groups=None if groups is None else column_named(frame, groups))
        if graph is not None:
            whole = graph if isinstance(graph, Graph) else Graph(graph)
            return own._replace(graph=whole, id=column_named(frame, id))
        names = [column_named(frame, n) for n in np.atleast_1d(np.array(coordinates, object))]
        rows = own.rows_by_group(frame)
        return own._replace(
            coordinates=names, steps=[_shared_step(frame[n], n, rows) for n in names]
        )

    def rows_by_group(self, frame: Any) -> dict[Any, Integers]:
        """In the order of the groups' names. A name may come in any letter case."""
        if self.groups is None:
            return {None: np.arange(len(frame))}
        codes, names = frame[self.groups].factorize()
        first = dict[Any, int]()
        merged = np.array(
            [first.setdefault(_id(name), code) for code, name in enumerate(names.tolist())]
        )
        if (codes < 0).any() or "" in first:
            raise ValueError(f'Some rows have no value in "{self.groups}": give each its group.')
        order = np.argsort(merged[codes], kind="stable")
        rows = np.split(order, np.flatnonzero(np.diff(merged[codes][order])) + 1)
        found = zip(names[list(first.values())].tolist(), rows, strict=True)
        return dict(sorted(found, key=lambda own: _rank(_id(own[0]))))

    def plots(self, frame: Any, kept: Booleans) -> list[Plot]:
        """The field of each group that has some kept rows."""
        plots, done = [], 0
        for group, rows in self.rows_by_group(frame).items():
            if not kept[rows].any():
                continue
            own = frame[self.columns].iloc[rows]
            try:
                sites, order = self._placed(own, kept[rows])
            except ValueError as error:
                if self.groups is None:
                    raise
                raise type(error)(f"In {self.groups} {quoted(group)}: {error}") from None
            plots.append(Plot(group, sites, rows[order], slice(done, done := done + sites.size)))
        return plots

    def keys(self, frame: Any) -> list[Any]:
        """For each row, a value that only rows at the same place have."""
        keys: list[Any] = [None] * len(frame)
        for group, rows in self.rows_by_group(frame).items():
            own = frame[self.columns].iloc[rows]
            places = (
                map(_id, own[self.id]) if self.graph else map(tuple, self._cells(own).T.tolist())
            )
            for row, place in zip(rows.tolist(), places, strict=True):
                keys[row] = _id(group), place
        return keys

    def on_map(self, frame: Any, coordinates: Sequence[str] | None) -> Places:
        own = self._replace(groups=self._groups_in(frame))
        groups = {
            "" if group is None else f"{self.groups} {group}": rows
            for group, rows in own.rows_by_group(frame).items()
        }
        if self.shapes and coordinates is None:
            known = {_id(name): shape for name, shape in self.shapes.items()}
            ids = self.columns_of(frame)[self.id]
            return Places.of_shapes([known.get(_id(name)) for name in ids], groups)
        names = list(self.coordinates or () if coordinates is None else coordinates)
        if len(names) != 2:
            raise ValueError(
                "A map needs two columns that place the rows: give coordinates (--axes)."
            )
        steps = [step or 1 for step in self.steps] if coordinates is None else None
        folded = [str(name).casefold() for name in names]
        if folded[0] in _UP or folded[1] in _ACROSS:
            names, folded, steps = names[::-1], folded[::-1], steps and steps[::-1]
        points = np.array([_coordinate(frame[column_named(frame, name)], name) for name in names])
        return Places(list(map(str, names)), points, steps, groups, folded[1] in _DOWN)

    def _groups_in(self, frame: Any) -> Any:
        with suppress(ValueError):
            return self.groups and column_named(frame, self.groups)
        return None

    def columns_of(self, frame: Any) -> Any:
        """Those that place another table's rows. With no column of groups, they are a new group."""
        frame = with_index_as_column(frame, self.id)
        names = {
            n: column_named(frame, n)
            for n in self.columns
            if n != self.groups or self._groups_in(frame)
        }
        own = frame[list(names.values())].set_axis(list(names), axis=1).reset_index(drop=True)
        return own if len(names) == len(self.columns) else own.assign(**{self.groups: _NEW_GROUP})

    def _placed(self, frame: Any, kept: Booleans) -> tuple[Sites, Integers]:
        if self.graph is not None:
            return place_by_id(frame, self.id, self.graph, kept, self.groups is not None)
        return _place_in_cells(frame, self.coordinates, self._cells(frame), kept, self.lattice)

    def _cells(self, frame: Any) -> Integers:
        steps = zip(self.coordinates, self.steps, strict=True)
        return np.array([_grid_indices(_coordinate(frame[n], n), n, step) for n, step in steps])


def with_index_as_column(frame: Any, name: Any) -> Any:
    if name is not None and frame.index.name == name and name not in frame.columns:
        return frame.reset_index(drop=False).set_axis(frame.index)
    return frame


def _place_in_cells(
    frame: Any, names: Sequence[str], indices: Integers, kept: Booleans, options: dict[str, Any]
) -> tuple[Lattice, Integers]:
    """The lattice of the kept rows, and the row for each of its sites."""
    shape = (indices.max(axis=1) + 1).tolist()
    if math.prod(shape) > _SPARSEST_GRID * len(frame):
        raise ValueError(
            f"{' and '.join(map(str, names))} do not lie on a regular grid: use a graph of "
            "neighbours."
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


def place_by_id(
    frame: Any, name: str, graph: Graph, kept: Booleans, is_group: bool = False
) -> tuple[Graph, Integers]:
    """The graph among the kept rows, and the row for each of its nodes.

    A group needs rows only for the connected components that it has some for.
    """
    rows = _rows_of_nodes(frame[column_named(frame, name)].tolist(), name, graph)
    joined = np.bincount(graph.edges.ravel(), minlength=graph.size) > 0
    if is_group:
        joined[:] = False
        joined[graph.edges[(rows >= 0)[graph.edges].any(axis=1)]] = True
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


def _coordinate(column: Any, name: str) -> Floats:
    if column.dtype.kind not in "iuf" or not np.isfinite(values := column.to_numpy(float)).all():
        raise ValueError(f'The coordinate "{name}" needs a number in every row.')
    if abs(values).max() > LARGEST_NUMBER:
        raise ValueError(f'The coordinate "{name}" has a value beyond {LARGEST_NUMBER:g}.')
    return values


def _shared_step(column: Any, name: str, groups: dict[Any, Integers]) -> float:
    values = _coordinate(column, name)
    steps = {group: _step(values[rows], name) for group, rows in groups.items()}
    least = min(filter(None, steps.values()), default=0.0)
    for group, rows in groups.items():
        if steps[group] > 1.05 * least and len(np.unique(values[rows])) > 2:
            raise ValueError(
                f'"{name}" goes in steps of {steps[group]:.6g} in group {quoted(group)}, and of '
                f"{least:.6g} in another. If each is one cell, number the cells in its place."
            )
    return least


def _step(values: Floats, name: str) -> float:
    """About the smallest gap between values; 0 if they are all the same."""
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
    return float(gaps.sum() / (spanned or 1))


def _grid_indices(values: Floats, name: str, step: float) -> Integers:
    step = step or _step(values, name) or 1
    # Rounding makes the step a little off, which would add up along a longer grid.
    span = np.ptp(values) / step
    steps = (values - values.min()) / step
    if span > 0.5 and abs(span - round(span)) < 0.1 + 0.01 * span:
        steps *= round(span) / span
    if abs(steps - steps.round()).max() > 0.1 or steps.max() > 2**40:
        raise ValueError(
            f'"{name}" does not lie on a regular grid with steps of {step:.6g}: correct it, or use '
            "a graph of neighbours."
        )
    return steps.round().astype(np.int64)


def _id(value: Any) -> Any:
    """One form for 7, 7.0 and "007", and for names in any letter case."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    whole = re.fullmatch(r"([0-9]{1,30})(\.0)?|(-[0-9]{1,30})", value.strip())
    return int(whole[1] or whole[3]) if whole else value.strip().casefold()


def _rank(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))


def _some(ids: list[Any]) -> str:
    return ", ".join(map(quoted, ids[:5])) + (", ..." if len(ids) > 5 else "")
