"""Rows of cells as text, from delimited files and workbooks, for tables, matrices and graphs."""

import csv
import datetime
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrfisher.data.cells import as_number
from mrfisher.data.numerals import Text
from mrfisher.io.sources import Source, with_line_feeds
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.resources import require_memory

WORKBOOKS = "xlsx", "xlsm", "xlsb", "xls", "ods"
MEMORY_PER_BYTE = 16
MOST_COLUMNS = 100_000
_SAMPLED_CHARACTERS = 2_000_000
_SEPARATORS = "\t;,|"
# A space must follow the #, because "#N/A" and "#hashtag" are data. The rest is Markdown's.
_COMMENT = re.compile(r'\n(?: *#+(?:[ \t].*)?|"#+ [^"\n]*"[,;\t]*|```.*|\|[-:| ]*--[-:| ]*)(?=\n)')


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows that hold anything, with each cell trimmed.

    Attributes:
        columns: A cell past the end of a short row is null.
        lines: Each row's line in the file.
        comments: The cells of each comment, by its line.
        has_empty_rows: Whether a row of empty cells, and not just a blank line, was left out.
        prose_lines: Those of the first lines that have a space after each separator.
    """

    source: Source
    columns: list[Text]
    lines: Integers
    separator: str = ","
    comments: tuple[tuple[int, list[str]], ...] = ()
    has_empty_rows: bool = False
    prose_lines: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def widths(self) -> Integers:
        """Each row's number of cells, up to its last one that is not empty."""
        widths = np.zeros(len(self), np.int32)
        for number, column in enumerate(self.columns, 1):
            widths[pc.binary_length(column).to_numpy(zero_copy_only=False) > 0] = number
        return widths

    def rows(self, positions: Any, most_columns: int = MOST_COLUMNS) -> list[list[str]]:
        """Without the empty cells at their ends."""
        wanted = pa.array(positions, pa.int64())
        cells = [column.take(wanted).to_pylist() for column in self.columns[:most_columns]]
        rows = zip(zip(*cells, strict=True), self.widths[positions], strict=True)
        return [[cell or "" for cell in row[:width]] for row, width in rows]

    def kept(self, rows: Any) -> Sheet:
        """Only these rows, given as a slice or as truth values."""
        if isinstance(rows, slice):
            columns = [column[rows] for column in self.columns]
        elif rows.all():
            return self
        else:
            columns = [column.filter(pa.array(rows)) for column in self.columns]
        sheet = replace(self, columns=columns, lines=self.lines[rows])
        vars(sheet)["widths"] = self.widths[rows]
        return sheet

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.lines[row]}{problem}")


def read_sheet(source: Source) -> Sheet:
    if source.format in WORKBOOKS:
        with source.library_errors():
            return _read_workbook(source)
    source.require_whole()
    return parse_sheet(source.text(MEMORY_PER_BYTE), source)


def parse_sheet(text: str, source: Source) -> Sheet:
    text, comments = _without_comments(with_line_feeds(text))
    sample = _sample_lines(text)
    separator = _separator(sample)
    if separator == " " and re.search(r"\t|  |\n | \n|\A | \Z", text[:100_000] + text[-100_000:]):
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]{2,}|\t", " ", text))
        sample = _sample_lines(text)
    elif separator != " " and f'{separator} "' in text:
        text = re.sub(rf'(?<=[{separator}]) +(?="[^"])', "", text)
    width = _commonest([len(_split(line, separator, source)) for line in sample] or [1])
    columns, lines = _parse(text, separator, width, source)
    empty = separator * (width - 1)
    sheet = Sheet(
        source,
        [pc.utf8_trim_whitespace(column) for column in columns],
        lines,
        separator,
        tuple((line, _split(own, separator, source)) for line, own in comments),
        has_empty_rows=width > 1
        and (
            f"\n{empty}\n" in text or text.startswith(f"{empty}\n") or text.endswith(f"\n{empty}")
        ),
        prose_lines=frozenset(
            number
            for number, line in enumerate(text[:10_000].split("\n", 60)[:60], 1)
            if line.count(separator) == line.count(f"{separator} ")
        ),
    )
    if '"' in text and len(lines) < text.count("\n", 0, -1) + 1:
        _require_closed_quotes(sheet, width, 1 if text.count('"') % 2 else 2)
    return _without_margins(sheet)


def _without_comments(text: str) -> tuple[str, list[tuple[int, str]]]:
    """The text with its comments blanked, so that lines keep their numbers; and the comments."""
    if not any(sign in text for sign in "#`|"):
        return text, []
    text, comments, line, position = f"\n{text}\n", [], 0, 0
    for found in _COMMENT.finditer(text):
        line += text.count("\n", position, found.end())
        position = found.end()
        if found[0].lstrip().startswith("#"):
            comments.append((line, found[0].strip()))
    return _COMMENT.sub("\n", text)[1:-1], comments


def _sample_lines(text: str) -> list[str]:
    """Some from each end. There are more from the last, because the first may be a title."""
    first = text[:_SAMPLED_CHARACTERS].split("\n", 20)[:-1]
    last = text[-_SAMPLED_CHARACTERS:].rsplit("\n", 200)
    if len(text) <= _SAMPLED_CHARACTERS and len(last) <= 200:
        return [line for line in last if line.strip()]
    return [line for line in first + last[1:] if line.strip()] or [text.strip().partition("\n")[0]]


def _separator(lines: list[str]) -> str:
    """The one that parts the most lines into the same number of cells."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines]

    def agreeing(separator: str) -> int:
        counts = [line.count(separator) for line in bare if separator in line]
        return counts.count(_commonest(counts)) if counts and 3 * len(counts) >= len(bare) else 0

    best = max(_SEPARATORS, key=agreeing)
    if agreeing(best) and not (best == "," and _has_spaced_decimal_commas(bare)):
        return best
    return " " if any(" " in line for line in bare[-2:]) else ","


def _has_spaced_decimal_commas(lines: list[str]) -> bool:
    """As in "0,5 1,25". "Plot 1,0" looks alike, but its header has a comma."""
    rows = [line.split() for line in lines[-20:] if "," in line]
    marked = [word for row in rows for word in row if "," in word]
    if min(map(len, rows), default=0) < 2 or not all(
        re.fullmatch(r"\S*\d,\d\S*", w) for w in marked
    ):
        return False
    is_numbers = all(as_number(word) is not None for row in rows for word in row)
    has_header = any(len(line.split()) == len(rows[-1]) for line in lines[:20] if "," not in line)
    return None not in map(as_number, marked) and (is_numbers or has_header)


def _commonest(counts: list[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))


def _split(line: str, separator: str, source: Source) -> list[str]:
    if line.count(separator) >= MOST_COLUMNS:
        raise TooLargeError(f"{source} is past the limit of {MOST_COLUMNS:,} columns of text.")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(
            f"{source} cannot be read as a table: {error}. Check its quotes."
        ) from None


def _parse(text: str, separator: str, width: int, source: Source) -> tuple[list[Text], Integers]:
    """Arrow reads the rows of the usual width. Titles and other odd rows are put back in place."""
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    names, content = list(map(str, range(width))), text.removesuffix("\n").encode() + b"\n"
    require_memory(8 * width * text.count("\n"), f"Reading {source}")
    with source.library_errors():
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    columns = [column.combine_chunks() for column in table.columns]
    lines = np.arange(1, len(table) + len(odd) + 1)
    if not odd:
        return columns, lines
    rows = [_split(own, separator, source) for own in odd.values()]
    widest = max(width, *map(len, rows))
    require_memory(8 * widest * len(lines), f"Reading {source}")
    columns += [pa.nulls(len(table), pa.string())] * (widest - width)
    order = pa.array(np.argsort(np.isin(lines, list(odd)), kind="stable").argsort(kind="stable"))
    for index, column in enumerate(columns):
        more = pa.array([row[index] if index < len(row) else None for row in rows], pa.string())
        columns[index] = pa.concat_arrays([column, more]).take(order)
    return columns, lines


def _require_closed_quotes(sheet: Sheet, width: int, least_rows: int) -> None:
    """A quote that is never closed would swallow the rows below it into one cell."""
    swallowed = rf"\n(?:[^\n{sheet.separator}]*[{sheet.separator}]){{{min(width - 1, 500)}}}\S"
    for column in sheet.columns:
        counts = pc.count_substring_regex(column, swallowed)
        row = pc.index(pc.greater_equal(counts, least_rows), True).as_py()
        if row >= 0:
            raise sheet.error(row, ": a quotation mark opens a cell that runs over other rows.")


def _without_margins(sheet: Sheet) -> Sheet:
    """Without blank rows, or blank columns at the left."""
    sheet = sheet.kept(sheet.widths > 0)
    if not len(sheet):
        raise ValueError(f"{sheet.source} is empty.")
    first = next(i for i, own in enumerate(sheet.columns) if pc.max(pc.binary_length(own)).as_py())
    return replace(sheet, columns=sheet.columns[first:]) if first else sheet


def _read_workbook(source: Source) -> Sheet:
    calamine = optional_module("python_calamine", "tables")
    if zipfile.is_zipfile(source.path):
        _require_room_for_workbook(source)
    with calamine.CalamineWorkbook.from_path(source.path) as workbook:
        shown = [
            own.name
            for own in workbook.sheets_metadata
            if own.typ == calamine.SheetTypeEnum.WorkSheet
            and (source.part or own.visible == calamine.SheetVisibleEnum.Visible)
        ]
        sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        if len(shown) > 1 and source.part is None:
            # A sheet with one column of notes, or with nothing, is not the table.
            shown = [name for name in shown if sheet(name).width > 1] or shown
        rows = sheet(source.chosen(shown, "sheet")).to_python(skip_empty_area=False)
    columns = [pa.array(map(_as_text, own), pa.string()) for own in zip(*rows, strict=True)]
    return _without_margins(
        Sheet(source, columns, np.arange(1, len(rows) + 1), has_empty_rows=True)
    )


def _require_room_for_workbook(source: Source) -> None:
    """The reader holds a sheet as one block of cells, up to the farthest that was ever used."""
    with zipfile.ZipFile(source.path) as archive:
        require_memory(4 * sum(own.file_size for own in archive.infolist()), f"Reading {source}")
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                columns = sum(26**k * (letter - 64) for k, letter in enumerate(corner[1][::-1]))
                require_memory(100 * columns * int(corner[2]), f"Reading {source}")


def _as_text(cell: Any) -> str:
    """A workbook stores whole numbers as floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell).strip()
