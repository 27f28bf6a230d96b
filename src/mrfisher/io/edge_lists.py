"""Graphs from CSV edge lists."""

import math
import os
import re
import unicodedata
from pathlib import Path

from mrfisher.graphs import Graph
from mrfisher.io.gal import read_gal
from mrfisher.io.text import Row, read_rows, usual_width
from mrfisher.runtime.reporting import as_number

_END_NAMES = [
    ("source", "target"), ("from", "to"), ("i", "j"), ("u", "v"), ("src", "dst"),
    ("node1", "node2"), ("nodea", "nodeb"), ("id1", "id2"), ("v1", "v2"), ("origin", "destination"),
    ("focal", "neighbor"), ("node", "neighbor"), ("node", "neighbour"),
]  # fmt: skip
_WEIGHT_NAMES = "weight", "weights", "w"


def read_graph(path: str | os.PathLike[str]) -> Graph:
    """A graph from a table with a row for each edge. A row with one node adds it, isolated or not.

    Whole numbers that count up from 0 or 1 are node numbers, and any that are skipped are isolated
    nodes. A column headed "weight" becomes `graph.weights`. A .gal file is read as GAL.
    """
    path = Path(path)
    if path.suffix.lower() == ".gal":
        return read_gal(path)
    rows, (first, second), weight = _find_columns(read_rows(path), path)
    ends = [(_cell(row, first), _cell(row, second)) for row in rows]
    for row, (source, _) in zip(rows, ends, strict=True):
        if not source:
            raise ValueError(f"{path}, line {row.line}: the edge has no first node.")
    node_of, nodes = _nodes([name for pair in ends for name in pair if name], rows, path)
    edges = [(row, pair) for row, pair in zip(rows, ends, strict=True) if pair[1]]
    if not edges:
        raise ValueError(f"{path} has no edges: each row needs two nodes, such as 0,1.")
    pairs = [(node_of[source], node_of[target]) for _, (source, target) in edges]
    weights = None if weight is None else [_weight(row, weight, path) for row, _ in edges]
    return Graph(pairs, nodes, weights)


def _find_columns(rows: list[Row], path: Path) -> tuple[list[Row], tuple[int, int], int | None]:
    """The rows of data, the columns of the two ends, and that of the weight."""
    for index, row in enumerate(rows[:20]):
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]
        for source, target in _END_NAMES:
            if source in names and target in names:
                data = rows[index + 1 :]
                # R heads no column for its row names.
                extra = int(bool(data) and all(len(r.cells) == len(names) + 1 for r in data))
                _require_width(data, len(names) + extra, path)
                weight = next((names.index(n) + extra for n in _WEIGHT_NAMES if n in names), None)
                return data, (names.index(source) + extra, names.index(target) + extra), weight

    start = _headings(rows, path)
    _require_width(rows[start:], 2, path)
    return rows[start:], (0, 1), None


def _headings(rows: list[Row], path: Path) -> int:
    """How many rows come before the edges, when no header has names that we know."""
    width = usual_width(rows)
    for start, row in enumerate(rows):
        numeric = [as_number(cell) is not None for cell in row.cells]
        if numeric[0] or (len(numeric) == width and any(numeric)):
            if None not in map(as_number, {cell for r in rows[start:] for cell in r.cells}):
                return start
            break
    later = {cell for row in rows[1:] for cell in row.cells}
    if len(rows) > 1 and later.isdisjoint(rows[0].cells):
        raise ValueError(
            f"{path}, line {rows[0].line}: {','.join(rows[0].cells)!r} could be a heading or data. "
            'Put the header "source,target" just above the first edge.'
        )
    return 0


def _require_width(rows: list[Row], width: int, path: Path) -> None:
    for row in rows:
        if len(row.cells) > width:
            raise ValueError(
                f"{path}, line {row.line} has {len(row.cells)} columns, not {width}. An edge list "
                'with more than two needs a header that names "source", "target" and any "weight".'
            )


def _nodes(names: list[str], rows: list[Row], path: Path) -> tuple[dict[str, object], list[object]]:
    """The node that each spelling means, and all the nodes in order."""
    numbers = {name: _whole_number(name) for name in dict.fromkeys(names)}
    whole = sorted({number for number in numbers.values() if number is not None})
    texts = [name for name, number in numbers.items() if number is None]
    if len(texts) < len(whole) and texts:
        line = next(row.line for row in rows if texts[0] in row.cells)
        raise ValueError(f"{path}, line {line}: {texts[0]!r} is not a node number like the others.")
    if texts or not whole:
        _require_one_spelling(texts, path)
        return {name: name for name in numbers}, list(numbers)
    counts_up = whole[0] in (0, 1) and whole[-1] <= 2 * len(whole) + 10
    return dict(numbers), list(range(whole[0], whole[-1] + 1) if counts_up else whole)


def _require_one_spelling(names: list[str], path: Path) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if other != name:
            raise ValueError(
                f"{path} has both {other!r} and {name!r}. If they are one node, spell it one way; "
                "if two, rename one."
            )


def _whole_number(name: str) -> int | None:
    if name.isdecimal():
        return int(name)
    number = as_number(name)
    return int(number) if number is not None and number.is_integer() else None


def _weight(row: Row, column: int, path: Path) -> float:
    weight = as_number(_cell(row, column))
    if weight is None or not math.isfinite(weight):
        raise ValueError(f"{path}, line {row.line}: the weight is missing or not a number.")
    return weight


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""
