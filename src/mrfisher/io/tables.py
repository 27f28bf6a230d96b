"""Tables with a header, as data frames."""

import os
from itertools import takewhile
from pathlib import Path
from typing import Any

from mrfisher.estimators.labels import MISSING_WORDS
from mrfisher.io.text import Row, read_rows, usual_width
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.reporting import as_number

_MOST_TITLE_ROWS = 20


def read_table(path: str | os.PathLike[str]) -> Any:
    """A pandas data frame from delimited text, past any title. Columns of numbers become numbers.

    A table with no header gets the column names V1, V2 and so on.
    """
    pandas, path = optional_module("pandas", "tables"), Path(path)
    names, rows = _split_header(read_rows(path))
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
    return pandas.DataFrame({name: _converted(column, path) for name, column in frame.items()})


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header is a row of distinct words, as wide as the data, that do not recur in them."""
    width = usual_width(rows)
    later = {cell.casefold() for row in rows[len(rows) // 2 + 1 :][-200:] for cell in row.cells}

    def is_header(row: Row) -> bool:
        words = [cell.casefold() for cell in row.cells if cell]
        is_wide = len(words) >= max(width - 1, min(width, 2))
        return is_wide and later.isdisjoint(words) and all(as_number(w) is None for w in words)

    opening = list(takewhile(lambda row: as_number(row.cells[0]) is None, rows[:_MOST_TITLE_ROWS]))
    if candidates := list(filter(is_header, opening)):
        # A title may split into nearly as many words, so an exact fit comes first.
        header = min(candidates, key=lambda row: abs(len(row.cells) - width))
        return header.cells, rows[rows.index(header) + 1 :]
    titles = len(list(takewhile(lambda row: len(row.cells) != width, opening)))
    return [f"V{number + 1}" for number in range(width)], rows[titles:]


def _converted(column: Any, path: Path) -> Any:
    present = [text for text in column.unique() if text.casefold() not in MISSING_WORDS]
    numbers = {text: as_number(text) for text in present}
    if None in numbers.values():
        return column.where(column.isin(present))
    with_point, with_comma = (
        next((text for text in present if mark in text), None) for mark in ".,"
    )
    if with_point and with_comma:
        raise ValueError(
            f'{path}: "{column.name}" has both {with_point} and {with_comma}, so it is unclear '
            "which is the decimal mark. Save the numbers without thousands separators."
        )
    return column.map(numbers).astype(float)
