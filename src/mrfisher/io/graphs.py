"""Graphs from edge lists, and from the GAL and GWT files of spatial statistics."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfisher.data.cells import as_number, is_missing_word, quoted
from mrfisher.data.numerals import Text, are_missing, are_words, to_numbers
from mrfisher.graphs import Graph
from mrfisher.graphs.graph import asymmetry_error
from mrfisher.io.headers import split_header
from mrfisher.io.sheets import MEMORY_PER_BYTE, WORKBOOKS, Sheet, parse_sheet, read_sheet
from mrfisher.io.sources import Source
from mrfisher.io.typed_tables import TYPED_TABLES, read_typed_table
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.files import FilePath
from mrfisher.runtime.resources import require_memory

_END_NAMES = [
    ("source", "target"), ("from", "to"), ("i", "j"), ("u", "v"), ("src", "dst"),
    ("node1", "node2"), ("nodea", "nodeb"), ("id1", "id2"), ("v1", "v2"), ("origin", "destination"),
    ("focal", "neighbor"), ("node", "neighbor"), ("node", "neighbour"), ("first", "second"),
]  # fmt: skip
_WEIGHT_NAMES = "weight", "weights", "w"
_NETWORKX_DATA = re.compile(r"(?m)([ \t,;])\{('.*)?\}$")
_NETWORKX_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)]+)")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}|-?[0-9]+(\.0+|(\.[0-9]+)?e\+[0-9]{2})", re.ASCII)


def read_graph(path: FilePath) -> Graph:
    """Read a graph from an edge list, in any format of a table, or from a GAL or GWT file.

    In an edge list, a row with one node adds it, isolated or not. Whole numbers that count up from
    0 or 1 are node numbers, and any that are skipped are isolated nodes.

    Args:
        path: The file. For a GWT file whose third column is not all 1, "FILE:weights" takes that
            column for the weights, and "FILE:binary" leaves it out.

    Returns:
        The graph. A column headed "weight" becomes its `weights`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("roads.csv").write_text("source,target,weight\\nA,B,2\\nB,C,0.5\\n")
        >>> graph = mrf.read_graph("roads.csv")
        >>> graph.nodes, graph.weights.tolist()
        (('A', 'B', 'C'), [2.0, 0.5])
    """
    source = Source.of(path)
    if source.format == "gal":
        return _read_gal(source)
    if source.format == "gwt":
        return _read_gwt(source)
    rows, ends, weight = _edge_rows(source)
    first, second = (rows.columns[index] for index in ends)
    if (row := pc.index(first, "").as_py()) >= 0:
        raise rows.error(row, ": the edge has no first node.")
    is_edge = pc.not_equal(second, "").to_numpy(zero_copy_only=False)
    if not is_edge.any():
        raise ValueError(f"{source} has no edges: each row needs two nodes, such as 0,1.")
    pairs, nodes = _numbered(first, pc.if_else(pa.array(is_edge), second, first), rows)
    if isinstance(nodes, np.ndarray):
        counts_up = nodes[0] in (0, 1) and nodes[-1] <= 2 * len(nodes) + 10
        pairs, nodes = _filled(pairs, nodes, nodes[0], nodes[-1]) if counts_up else (pairs, nodes)
    weights = None if weight is None else _weights(rows.kept(is_edge), weight)
    return Graph.from_numbers(pairs[is_edge], nodes, weights)


def _edge_rows(source: Source) -> tuple[Sheet, tuple[int, int], int | None]:
    """The rows of data, the columns of the two ends, and that of the weight."""
    names: list[str] | None
    has_weights = source.format in ("edgelist", "edges", "weighted_edgelist")
    if source.format in TYPED_TABLES:
        frame = read_typed_table(source)
        columns = [
            pa.array(own.astype("string").fillna(""), pa.string()) for _, own in frame.items()
        ]
        names = list(map(str, frame.columns))
        sheet = rows = Sheet(source, columns, np.arange(1, len(frame) + 1))
    else:
        if source.format in WORKBOOKS:
            sheet = read_sheet(source)
        else:
            source.require_whole()
            text, replaced = _without_networkx_data(source.text(MEMORY_PER_BYTE))
            sheet, has_weights = parse_sheet(text, source), has_weights or replaced
        names, rows = split_header(sheet, lambda row: bool(_ends(row)), has_short_rows=True)
    if not len(rows):
        raise ValueError(f"{source} has no edges: each row needs two nodes, such as 0,1.")
    if names and (ends := _ends(names)):
        folded = list(map(_folded, names))
        return rows, ends, next((folded.index(n) for n in _WEIGHT_NAMES if n in folded), None)
    if len(rows) < len(sheet) and are_words(rows.columns[0]).any():
        raise sheet.error(
            0, ' could be a heading or data. Put the header "source,target" above the first edge.'
        )
    if len(rows.columns) == 3 and not names:
        third = rows.columns[2]
        is_plain = sheet.separator == " " and pc.any(pc.match_substring(third, ".")).as_py()
        if has_weights or (is_plain and len(rows) > 3):
            return rows, (0, 1), 2
    if len(rows.columns) != 2:
        raise rows.error(
            0,
            f" has {len(rows.columns)} columns, not 2. An edge list with more needs a header that "
            'names "source", "target" and any "weight".',
        )
    return rows, (0, 1), None


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _ends(names: list[str]) -> tuple[int, int] | None:
    folded = list(map(_folded, names))
    if "v3" in folded:  # R's names for a matrix say nothing of its third column.
        return None
    found = next((pair for pair in _END_NAMES if set(pair) <= set(folded)), None)
    return found and (folded.index(found[0]), folded.index(found[1]))


def _without_networkx_data(text: str) -> tuple[str, bool]:
    """networkx ends each row with a dictionary. Its weight, or 1, takes its place."""

    def weight(found: re.Match[str]) -> str:
        given = _NETWORKX_WEIGHT.search(found[2] or "")
        return found[1] + (given[1] if given else "1")

    text, count = _NETWORKX_DATA.subn(weight, text) if "}" in text else (text, 0)
    if count and text.startswith("("):  # The nodes of a grid are tuples.
        text = re.sub(r"\(.*?\)", r'"\g<0>"', text)
    return text, count > 0


def _weights(rows: Sheet, column: int) -> Floats:
    cells = rows.columns[column]
    (weights,) = to_numbers([cells], [f"{rows.source}, the weights"], rows.separator)
    wrong = are_words(cells) | are_missing(cells) if weights is None else ~np.isfinite(weights)
    if weights is None or wrong.any():
        raise rows.error(int(wrong.argmax()), ": the weight is missing or not a number.")
    return weights.astype(float)


def _numbered(first: Text, second: Text, rows: Sheet) -> tuple[Integers, Any]:
    """Each row's two node numbers, and the nodes: integers in rising order, or else names."""
    both = pa.concat_arrays([first, second])
    # The usual case, in bulk: plain integers with one spelling each.
    if pc.all(pc.ascii_is_decimal(both)).as_py() and pc.max(pc.binary_length(both)).as_py() < 19:
        whole = both.cast(pa.int64())
        if not (pc.any(pc.and_(pc.starts_with(both, "0"), pc.not_equal(both, "0"))).as_py()):
            encoded = whole.dictionary_encode()
            nodes, numbers = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
            return numbers[encoded.indices.to_numpy()].reshape(2, -1).T, nodes
    in_order = np.arange(2 * len(first)).reshape(2, -1).T.ravel()
    encoded = both.take(in_order).dictionary_encode()
    names, pairs = encoded.dictionary.to_pylist(), encoded.indices.to_numpy().reshape(-1, 2)
    ids = _as_ids(names, rows.source)
    if ids is not names:
        nodes, numbers = np.unique(ids, return_inverse=True)
        return numbers[pairs], nodes
    # Among numbers, a gap or a word is a slip. An id such as 2A has a digit.
    slips = [i for i, own in enumerate(names) if is_missing_word(own) or not re.search(r"\d", own)]
    if slips and 2 * sum(as_number(name) is not None for name in names) > len(names):
        row = int(np.argmax((pairs == slips[0]).any(axis=1)))
        raise rows.error(row, f": {quoted(names[slips[0]])} is not a node number like the others.")
    return pairs, names


def _as_ids(names: list[str], source: Source) -> list[Any]:
    """Integers if all the names are whole numbers. Otherwise the names, just as they are."""
    ids: list[Any] = names
    if all(map(_WHOLE.fullmatch, names)):
        values = [float(name) if "." in name or "e" in name else int(name) for name in names]
        if all(
            value % 1 == 0 and (isinstance(value, int) or abs(value) < 2**53) for value in values
        ):
            ids = list(map(int, values))
    spellings: dict[Any, str] = {}
    for name, own in zip(names, ids, strict=True):
        if ids is names or name.isdecimal():
            key = unicodedata.normalize("NFKC", name).casefold() if ids is names else own
            if (other := spellings.setdefault(key, name)) != name:
                raise ValueError(
                    f"{source} has both {quoted(other)} and {quoted(name)}. If they are one node, "
                    "spell it one way; if two, rename one."
                )
    return ids


def _filled(pairs: Integers, nodes: Integers, first: int, last: int) -> tuple[Integers, Integers]:
    """With a node for every number from the first to the last."""
    require_memory(100 * (last - first), "The graph")
    return nodes[pairs] - first, np.arange(first, last + 1)


def _declared_nodes(header: str, source: Source) -> int:
    """A GAL or GWT file starts with the number of nodes, or with 0, that number and two names."""
    words = header.split()
    count = words[1] if words[:1] == ["0"] and len(words) > 1 else "".join(words[:1])
    if not (count.isdecimal() and len(count) < 12):
        raise ValueError(
            f"{source} must start with the number of nodes, or with 0 and that number."
        )
    return int(count)


def _read_gal(source: Source) -> Graph:
    """For each node come its id, its number of neighbours and their ids."""
    source.require_whole()
    text = re.sub(r"(?m)^ *#+( .*)?$", "", source.text(4 * MEMORY_PER_BYTE))
    header, _, rest = text.lstrip().partition("\n")
    count, words = _declared_nodes(header, source), rest.split()
    near, place = dict[str, list[str]](), 0
    while place < len(words):
        node, size = words[place], "".join(words[place + 1 : place + 2])
        end = place + 2 + (int(size) if size.isdecimal() and len(size) < 12 else len(words))
        if node in near or end > len(words):
            raise ValueError(
                f"{source}: the entry for {quoted(node)} is repeated, cut short, or has a wrong "
                "count."
            )
        near[node], place = words[place + 2 : end], end
    if len(near) != count:
        raise ValueError(f"{source} lists {len(near):,} nodes, but its header says {count:,}.")
    number_of = {name: number for number, name in enumerate(near)}
    if strangers := [name for others in near.values() for name in others if name not in near]:
        raise ValueError(f"{source}: the neighbour {quoted(strangers[0])} has no entry.")
    pairs = [(number_of[a], number_of[b]) for a, others in near.items() for b in others]
    return _symmetric(np.array(pairs, int).reshape(-1, 2), _as_ids(list(near), source), None)


def _read_gwt(source: Source) -> Graph:
    """A row for each ordered pair, with a number. Islands are counted only by the header."""
    header, _, rest = source.text(MEMORY_PER_BYTE).lstrip().partition("\n")
    count, rows = _declared_nodes(header, source), parse_sheet("\n" + rest, source)
    if (rows.widths != 3).any():
        raise rows.error(int(np.argmax(rows.widths != 3)), " needs two nodes and a weight.")
    pairs, nodes = _numbered(rows.columns[0], rows.columns[1], rows)
    if len(nodes) < count and isinstance(nodes, np.ndarray):
        first = min(nodes[0], 1)
        if nodes[0] >= 0 and nodes[-1] < first + count:
            pairs, nodes = _filled(pairs, nodes, first, first + count - 1)
    if len(nodes) != count:
        raise ValueError(
            f"{source} names {len(nodes):,} nodes, but its header says {count:,}. A GWT file does "
            "not name its islands: save the neighbours as GAL."
        )
    weights = _weights(replace(rows, separator=","), 2)
    is_edge = (pairs[:, 0] != pairs[:, 1]) | (weights != 0)
    if source.part not in ("weights", "binary") and (source.part or (weights[is_edge] != 1).any()):
        raise ValueError(
            f"{source.path} has a third column that could hold weights or, as GeoDa writes it, "
            f"distances. Name the file as {source.path}:weights, or as {source.path}:binary."
        )
    return _symmetric(pairs[is_edge], nodes, None if source.part == "binary" else weights[is_edge])


def _symmetric(pairs: Integers, nodes: Sequence[Any], weights: Floats | None) -> Graph:
    """Spatial weights list each pair both ways. If they do not, they are no undirected graph."""
    forward, backward = (own.astype(np.int64) @ [len(nodes), 1] for own in (pairs, pairs[:, ::-1]))
    if (lone := pairs[~np.isin(forward, backward)]).size:
        raise asymmetry_error(*(np.array(nodes, object)[lone[0]]))
    return Graph.from_numbers(pairs, nodes, weights)
