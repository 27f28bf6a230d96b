"""How results show themselves: as a table in a terminal or a notebook, and as JSON."""

import html
import json
import math
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

from mrfisher.runtime.files import write_file
from mrfisher.runtime.records import plain, typed

FORMAT_VERSION = 1
_MOST_ROWS = 40
_NOT_JSON = {
    ".csv", ".gz", ".mat", ".nii", ".npy", ".npz", ".parquet", ".pdf", ".png", ".svg", ".tif",
    ".tiff", ".tsv", ".xlsx",
}  # fmt: skip


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


class Result(ABC):
    """A dataclass that prints as a table and converts to JSON under its attribute names."""

    @abstractmethod
    def table(self) -> Table:
        """What to show."""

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

    def __str__(self) -> str:
        return _as_text(self.table())

    def __repr__(self) -> str:
        return _as_text(_shortened(self.table()))

    def _repr_html_(self) -> str:
        table = _shortened(self.table())

        def row(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(c)}</{tag}>' for c in cells)}</tr>"

        body = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
        return f"<table><caption>{html.escape(table.title)}</caption>{body}</table>{notes}"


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


def _shortened(table: Table) -> Table:
    hidden = len(table.rows) - _MOST_ROWS
    if hidden <= 0:
        return table
    note = f"{hidden} more rows: print() shows them all."
    return table._replace(rows=table.rows[:_MOST_ROWS], notes=[note, *table.notes])


def _as_text(table: Table) -> str:
    # Names come from users, and must not move the cursor or break the table.
    rows = [[c if c.isprintable() else repr(c) for c in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]
    return "\n".join([table.title, "", *lines, "", *table.notes]).rstrip()
