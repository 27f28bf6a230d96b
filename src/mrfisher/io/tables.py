"""Tables with a header, as data frames."""

import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from mrfisher.estimators.labels import MISSING_WORDS
from mrfisher.io.text import Row, counts_up, read_rows, usual_width
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.reporting import as_number

_MOST_TITLE_ROWS = 20
_WHOLE = re.compile(r"-?[0-9]{1,18}")


def read_table(path: str | os.PathLike[str]) -> Any:
    """A pandas data frame from delimited text, past any title. Columns of numbers become numbers.

    A table with no header gets the column names V1, V2 and so on.
    """
    pandas, path = optional_module("pandas", "tables"), Path(path)
    names, rows = _split_header(read_rows(path), path)
    if not rows:
        raise ValueError(f"{path} has a header but no rows.")
    if len(names) + 1 == usual_width(rows) == max(len(row.cells) for row in rows) == rows[0].width:
        names = ["", *names]  # R heads no column for its row names.
    frame = pandas.DataFrame(
        [row.padded(len(names), path) for row in rows], columns=names, dtype=object
    )
    frame = frame.loc[:, [bool(name) for name in names]]
    if (repeated := frame.columns[frame.columns.duplicated()]).size:
        raise ValueError(f'{path} has two columns named "{repeated[0]}".')
    return pandas.DataFrame(
        {name: _converted(column, rows[0].separator, path) for name, column in frame.items()}
    )


def _split_header(rows: list[Row], path: Path) -> tuple[list[str], list[Row]]:
    """The header is as wide as the data, and its cells are mostly unlike those below them."""
    width = usual_width(rows)
    later = {pair for row in rows[len(rows) // 2 + 1 :][-200:] for pair in _placed(row)}

    def likeness(row: Row) -> float:
        cells = [(place, word) for place, word in _placed(row) if word]
        # pandas leaves the heading of its index empty.
        if len(cells) < max(width - 1, min(width, 1 + bool(row.cells[0]))):
            return 1
        return sum(pair in later or as_number(pair[1]) is not None for pair in cells) / len(cells)

    opening = list(takewhile(lambda row: as_number(row.cells[0]) is None, rows[:_MOST_TITLE_ROWS]))
    if candidates := [row for row in opening[::-1] if likeness(row) < 0.5]:
        # A title may split into as many cells, so the last of equally good rows wins.
        header = min(candidates, key=lambda row: (abs(len(row.cells) - width), likeness(row)))
        return header.cells, rows[rows.index(header) + 1 :]
    data = rows[len(list(takewhile(lambda row: len(row.cells) != width, opening))) :]
    if width > 2 and counts_up(data[0].cells):
        raise ValueError(
            f"{path}, line {data[0].line} could be a header or data: name the columns in words."
        )
    return [f"V{number + 1}" for number in range(width)], data


def _placed(row: Row) -> list[tuple[int, str]]:
    return list(enumerate(map(str.casefold, row.cells)))


def _converted(column: Any, separator: str, path: Path) -> Any:
    present = [text for text in column.unique() if text.casefold() not in MISSING_WORDS]
    numbers = {text: as_number(text) for text in present}
    if None in numbers.values():
        return column.where(column.isin(present))
    if all(_WHOLE.fullmatch(text) for text in column.unique()):  # Long ids keep all their digits.
        return column.map(int).astype("int64")
    with_point, with_comma = (
        next((text for text in present if mark in text), None) for mark in ".,"
    )
    if with_point and with_comma:
        raise ValueError(
            f'{path}: "{column.name}" has both {with_point} and {with_comma}, so it is unclear '
            "which is the decimal mark. Save the numbers without thousands separators."
        )
    commas = [text for text in present if "," in text]
    if separator == "," and commas and all(re.search(r",\d{3}$", text) for text in commas):
        raise ValueError(
            f'{path}: in "{column.name}", the comma in {with_comma} could be a decimal mark or '
            "separate thousands. Save the numbers with decimal points and no separators."
        )
    return column.map(numbers).astype(float)
