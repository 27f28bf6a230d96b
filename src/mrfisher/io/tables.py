"""Tables with a row for each site, person or draw, as data frames."""

import functools
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrfisher.data.cells import MISSING_WORDS
from mrfisher.data.frames import require_distinct
from mrfisher.data.numerals import Text, are_missing, shown_marks, to_numbers
from mrfisher.io.headers import split_header
from mrfisher.io.matrices import is_matrix
from mrfisher.io.sheets import MEMORY_PER_BYTE, WORKBOOKS, Sheet, parse_sheet, read_sheet
from mrfisher.io.sources import Source
from mrfisher.io.typed_tables import LAYERS, TYPED_TABLES, read_shapes, read_typed_table
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import FilePath

_OPENING = 2**16
"""The number of characters at the start of a large file from which its layout is inferred."""


def read_table(path: FilePath, text: str | Collection[str] = ()) -> Any:
    """Read a table as a pandas data frame. Columns of numbers become numbers.

    Args:
        path: Delimited text, a workbook, or a Parquet, Feather, Stata, GeoPackage or shape file.
            "FILE:NAME" picks a sheet or a layer.
        text: Columns to keep as they are written, such as ids like 9501.10 or NA.

    Returns:
        The frame. A table with no header gets the column names V1, V2 and so on.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("plots.csv").write_text("plot,cover\\n007,0.5\\n012,0.25\\n")
        >>> mrf.read_table("plots.csv", text="plot").to_dict("list")
        {'plot': ['007', '012'], 'cover': [0.5, 0.25]}
    """
    source = Source.of(path)
    if source.format in TYPED_TABLES:
        return read_typed_table(source)
    as_text = [text] if isinstance(text, str) else text
    if source.format in WORKBOOKS:
        return frame_of(*split_header(read_sheet(source)), as_text)
    source.require_whole()
    content = source.decoded(MEMORY_PER_BYTE)
    frame = read_in_bulk(content, source, as_text)
    if frame is None:
        frame = frame_of(*split_header(parse_sheet(content, source)), as_text)
    return frame


def read_areas(path: FilePath, id: str | None) -> Any:
    """As `read_table`, with any polygons in a last column."""
    source, frame = Source.of(path), read_table(path, id or ())
    if source.format in LAYERS:
        frame.insert(frame.shape[1], "(shape)", read_shapes(source))
    return frame


def frame_of(names: list[str] | None, body: Sheet, text: Collection[str] = ()) -> Any:
    if not len(body):
        raise ValueError(f"{body.source} has a header but no rows.")
    named = {name: body.columns[index] for name, index in _positions(names, body).items()}
    parsed = {name: cells for name, cells in named.items() if not _is_among(name, text)}
    places = [f'{body.source}, column "{name}"' for name in parsed]
    numbers = to_numbers(list(parsed.values()), places, body.separator)
    for (name, cells), own in zip(parsed.items(), numbers, strict=True):
        named[name] = _words(cells) if own is None else own
    return _frame(named)


def read_in_bulk(content: str, source: Source, text: Collection[str] = ()) -> Any:
    """A large table with a header, parsed straight into the types that its opening shows.

    This is five times as fast as going through cells of text. It gives None if the file is small,
    or if any later row is unlike the opening; `frame_of` then reads it, or names the fault.
    """
    if len(content) < 8 * _OPENING:
        return None
    try:
        sheet = parse_sheet(content[: content.rfind("\n", 0, _OPENING) + 1], source)
        names, body = split_header(sheet)
        if is_matrix(names):
            return None
        opening = frame_of(names, body, text)
        positions = _positions(names, body)
        numeric = [positions[name] for name, own in opening.items() if own.dtype.kind in "if"]
        marks = shown_marks([body.columns[index] for index in numeric])
        has_total = re.search(
            r"(?im)^\W*(grand )?(totals?|sum|mean|average)\b", content[-2000:].partition("\n")[2]
        )
        has_comment = "#" in content and re.search(r'\n[ "]*#+\s', content[_OPENING // 2 :])
        is_whole = len(body) + body.lines[0] - 1 == sheet.lines[-1]
        if (
            not (names and numeric and is_whole and "" not in names[1:])
            or has_comment
            or has_total
            or None in marks
            or len(marks) > 1
        ):
            return None
        kinds = [pa.large_string()] * len(body.columns)
        for name, index in positions.items():
            if index in numeric:
                kinds[index] = pa.from_numpy_dtype(opening[name].dtype)
        table = arrow_csv.read_csv(
            pa.BufferReader(content.encode()),
            arrow_csv.ReadOptions(
                skip_rows=body.lines[0] - 1, column_names=list(map(str, range(len(kinds))))
            ),
            arrow_csv.ParseOptions(delimiter=body.separator),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(map(str, range(len(kinds))), kinds, strict=True)),
                null_values=[case for word in MISSING_WORDS for case in (word, word.upper())],
                decimal_point="," if "," in marks else ".",
                check_utf8=False,
            ),
        )
    except ValueError:
        return None
    columns = {}
    for name, index in positions.items():
        columns[name] = column = table[index]
        if index in numeric:
            columns[name] = column.to_numpy()
        else:
            distinct = pc.unique(column)
            if pc.any(pc.match_substring_regex(distinct, r"^\s|\s$|\n")).as_py():
                return None
            if not _is_among(name, text) and are_missing(distinct).any():
                columns[name] = _words(column.combine_chunks())
    if all(table[index].null_count for index in numeric):
        is_blank = functools.reduce(pc.and_, (table[index].is_null() for index in numeric))
        if pc.any(is_blank).as_py():
            return None
    return _frame(columns)


def _frame(columns: dict[str, Any]) -> Any:
    """From NumPy's numbers and Arrow's text, with no more copying than makes it writable."""
    arrays = {
        name: np.require(own, requirements="W") if isinstance(own, np.ndarray) else own.to_pandas()
        for name, own in columns.items()
    }
    return optional_module("pandas", "tables").DataFrame(arrays, copy=False)


def _positions(names: list[str] | None, body: Sheet) -> dict[str, int]:
    """Each column by name. An unnamed first one holds the row names of R or pandas."""
    kept = [
        (name or f"V{index + 1}", index)
        for index, name in enumerate(names or [""] * len(body.columns))
        if name or not names or (index and not are_missing(body.columns[index]).all())
    ]
    require_distinct([name for name, _ in kept], body.source)
    return dict(kept)


def _is_among(name: str, names: Collection[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _words(cells: Text) -> Text:
    """With null for a missing value. Among names that all differ, NA is one more name."""
    missing = are_missing(cells)
    if missing.any() and pc.count_distinct(cells).as_py() == len(cells):
        missing &= pc.not_equal(cells, "NA").to_numpy(zero_copy_only=False)
    return pc.if_else(pa.array(missing), None, cells) if missing.any() else cells
