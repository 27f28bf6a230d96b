"""Neighbour lists in GeoDa's GAL format."""

from pathlib import Path

from mrfisher.graphs import Graph
from mrfisher.graphs.graph import asymmetry_error
from mrfisher.io.text import read_rows


def read_gal(path: Path) -> Graph:
    """After the count of nodes come, for each, its id, its number of neighbours and their ids."""
    lines = [" ".join(row.cells).split() for row in read_rows(path)]
    header = lines[0][:2] if lines[0][0] == "0" and len(lines[0]) > 1 else lines[0][:1]
    if not header[-1].isdecimal():
        raise ValueError(f"{path} must start with the number of nodes, or with 0 and that number.")
    words = [int(word) if word.isdecimal() else word for line in lines[1:] for word in line]
    near, place = dict[object, list[object]](), 0
    while place < len(words):
        node, count = words[place], words[place + 1] if place + 1 < len(words) else ""
        if node in near or not isinstance(count, int) or place + 2 + count > len(words):
            raise ValueError(
                f"{path}: the entry for {node!r} is repeated, cut short, or has a wrong count."
            )
        near[node], place = list(words[place + 2 : place + 2 + count]), place + 2 + count
    if len(near) != int(header[-1]):
        raise ValueError(
            f"{path} lists {len(near):,} nodes, but its header says {int(header[-1]):,}."
        )
    pairs = [(node, other) for node, others in near.items() for other in others]
    if lone := set(pairs) - {(other, node) for node, other in pairs}:
        raise asymmetry_error(*min(lone, key=str))
    return Graph(pairs, list(near))
