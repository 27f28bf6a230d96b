"""Rows of cells from delimited text, as spreadsheets and statistics programs save it."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mrfisher.runtime.resources import require_memory

_SEPARATORS = "\t;,|"
_BYTES_PER_CHARACTER = 40
# A space must follow, because "#N/A" and "#hashtag" are data.
_COMMENT = re.compile(r'[ "]*(#+(\s|$)|```)')


class Row(NamedTuple):
    """`width` counts the empty cells at the end too."""

    line: int
    cells: list[str]
    width: int
    separator: str

    def padded(self, width: int, path: Path) -> list[str]:
        """Exactly `width` cells. Empty ones at the end must have been there in the file."""
        if not len(self.cells) <= width <= self.width:
            raise ValueError(
                f"{path} is ragged: line {self.line} has {len(self.cells)} cells, not {width}."
            )
        return self.cells + [""] * (width - len(self.cells))


def read_rows(path: Path, most: int | None = None) -> list[Row]:
    """The rows that hold anything, without # comments, padding, or empty cells at their ends."""
    require_memory(_BYTES_PER_CHARACTER * path.stat().st_size, f"Reading {path}")
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        lines = ["" if _COMMENT.match(line) else line for line in lines]
        separator = _separator(lines)
        if separator == " ":
            lines = [line.replace("\t", " ").strip() for line in lines]
        reader = csv.reader(lines[:most], delimiter=separator, skipinitialspace=True, strict=False)
        rows = [
            Row(reader.line_num, list(map(str.strip, cells)), len(cells), separator)
            for cells in reader
        ]
    except UnicodeDecodeError, csv.Error:
        raise ValueError(f"{path} is not a table in UTF-8 text: save it as CSV UTF-8.") from None
    for row in rows:
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    if not (rows := [row for row in rows if row.cells]) and most is None:
        raise ValueError(f"{path} is empty.")
    return rows


def counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _separator(lines: list[str]) -> str:
    """The first separator that at least half of the last lines have; the first may be a title."""
    last = [line.strip() for line in lines if line.strip()][-200:]
    for separator in _SEPARATORS:
        if last and 2 * sum(separator in line for line in last) >= len(last):
            return separator
    return "," if last and not any(" " in line or "\t" in line for line in last[-2:]) else " "
