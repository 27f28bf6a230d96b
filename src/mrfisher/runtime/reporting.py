"""How results show themselves: in a terminal or a notebook, as a data frame, as CSV and as JSON."""

import html
import itertools
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import FilePath, as_csv, write_file
from mrfisher.runtime.records import plain, typed

FORMAT_VERSION = 1
MOST_ROWS = 30
_WIDEST_CELL, _LONGEST_NOTE = 60, 400
_NOT_JSON = {
    ".csv", ".gz", ".mat", ".nii", ".npy", ".npz", ".parquet", ".pdf", ".png", ".svg", ".tif",
    ".tiff", ".tsv", ".xlsx",
}  # fmt: skip


class Table(NamedTuple):
    """Only the first rows are shown, so they may come from a generator if `size` counts them."""

    title: str
    header: list[str]
    rows: Iterable[list[str]]
    notes: list[str]
    size: int | None = None


class Result(ABC):
    """A dataclass that prints as a table and converts to JSON under its attribute names."""

    _index_columns = 1
    """So many of the first columns name a row."""

    @abstractmethod
    def table(self) -> Table:
        """What to show."""

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """The whole result, unrounded."""

    def to_frame(self) -> Any:
        """The result as a pandas data frame, with every row and every digit."""
        return as_data_frame(self._columns(), self._index_columns)

    def to_csv(self, path: FilePath | None = None) -> str:
        """The table of `to_frame` as CSV, which is also written to `path` if there is one."""
        return write_columns(self._columns(), path)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers. A number that is not finite becomes None."""
        return {"format": FORMAT_VERSION, "type": type(self).__name__, **plain(self)}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_dict`, with NaN for a number that was not finite."""
        return typed(record, cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON, whole or not at all. `load` reads it."""
        check_json_path(Path(path))
        write_file(path, self.to_json() + "\n")

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def __repr__(self) -> str:
        return as_text(self.table())

    def _repr_html_(self) -> str:
        table = _shortened(self.table())

        def row(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(c)}</{tag}>' for c in cells)}</tr>"

        body = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
        # Jupyter would otherwise read a user's name between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><caption>{html.escape(table.title)}'
            f"</caption>{body}</table>{notes}</div>"
        )


def as_data_frame(columns: dict[str, Any], index_columns: int) -> Any:
    frame = optional_module("pandas", "tables").DataFrame(columns)
    return frame.set_index(list(columns)[:index_columns]) if index_columns else frame


def write_columns(columns: dict[str, Any], path: FilePath | None) -> str:
    """As CSV, which is also written to `path` if there is one."""
    cells = [own.tolist() if isinstance(own, np.ndarray) else own for own in columns.values()]
    text = as_csv(zip(*cells, strict=True), columns)
    if path is not None:
        write_file(path, text)
    return text


def columns_from(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: [row[key] for row in rows] for key in (rows[0] if rows else ())}


def check_json_path(path: Path) -> None:
    """Refuse a name that promises another format."""
    if path.suffix.lower() in _NOT_JSON:
        raise ValueError(f"This result is saved as JSON, so {path} needs the extension .json.")


def with_error(value: float, error: float) -> str:
    """Such as "2431 ± 24": two digits of the error, and the value to the same place."""
    if not (math.isfinite(value) and math.isfinite(error)) or error <= 1e-7 * abs(value):
        return f"{value:.7g}"
    last = math.floor(math.log10(error)) - 1
    exponent = math.floor(math.log10(max(abs(value), error)))
    if -3 <= exponent < 7:
        return f"{round(value, -last):.{max(-last, 0)}f} ± {round(error, -last):.{max(-last, 0)}f}"
    places, unit = exponent - last, 10.0**exponent
    return f"({value / unit:.{places}f} ± {error / unit:.{places}f})e{exponent}"


def as_p(value: float, least: float = 1e-4) -> str:
    """A p-value, with enough digits to show on which side of 0.05 or 0.01 it lies."""
    return f"<{max(least, 1e-4):.1g}" if value < least else f"{value:.4f}"


def _shortened(table: Table) -> Table:
    """So that it fits one screen."""
    rows = list(table.rows if table.size is None else itertools.islice(table.rows, MOST_ROWS))
    notes = [_clipped(note, _LONGEST_NOTE) for note in table.notes]
    if (hidden := (table.size or len(rows)) - MOST_ROWS) > 0:
        notes.insert(0, f"And {hidden:,} more: to_frame() and CSV files have every row.")
    rows = [[_clipped(cell, _WIDEST_CELL) for cell in row] for row in rows[:MOST_ROWS]]
    return table._replace(rows=rows, notes=notes)


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 15]}...{text[-12:]}"


def as_text(table: Table) -> str:
    table = _shortened(table)
    # Names come from users, and must not move the cursor or break the table.
    rows = [[c if c.isprintable() else repr(c) for c in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]
    return "\n".join([table.title, "", *lines, "", *table.notes]).rstrip()
