"""Matrices in text and in workbooks."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfisher.data.cells import as_number, quoted
from mrfisher.data.numerals import are_words, to_numbers
from mrfisher.io.headers import counts_up
from mrfisher.io.sheets import WORKBOOKS, Sheet
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.resources import require_memory

_PLACEHOLDER = re.compile(r"(v|x|c|col|column|var|\.\.\.)?[ ._]?-?[\d.]+", re.IGNORECASE)


def is_matrix(names: list[str] | None) -> bool:
    """Whether the columns have no names, or only such as V1 and V2, after any row names."""
    return not names or all(map(_PLACEHOLDER.fullmatch, names[len(names) > 2 or not names[0] :]))


def matrix_of(
    names: list[str] | None, body: Sheet, words: Mapping[str, int] | None = None
) -> Array:
    """The cells below the header and beside the row names, as numbers.

    Args:
        words: The numbers that words stand for. With None, a matrix that has words stays text.
    """
    if not len(body):
        raise ValueError(f"{body.source} has a header but no rows.")
    columns = body.columns[_has_row_names(names, body) :]
    cells = pa.concat_arrays(columns)
    gaps = np.flatnonzero(np.diff(body.lines) > 1)
    # In a workbook, empty rows round the data are only a margin.
    has_gap = body.has_empty_rows and (gaps.size or body.source.format not in WORKBOOKS)
    if has_gap and pc.min(pc.binary_length(cells)).as_py() == 0:
        where = (
            f"line {body.lines[gaps[0]]} is followed by" if gaps.size else "it starts or ends with"
        )
        raise ValueError(
            f"{body.source}: {where} an empty row, which could be a blank line or a row of missing "
            "values. Delete it, or write NA in its cells."
        )
    for word, number in (words or {}).items():
        cells = pc.if_else(pc.equal(pc.utf8_lower(cells), word), str(number), cells)
    (values,) = to_numbers([cells], [str(body.source)], body.separator)
    if values is None and words is not None:
        stranger = int(are_words(cells).argmax())
        raise body.error(
            stranger % len(body), f": {quoted(cells[stranger].as_py())} is not a number."
        )
    if values is None:
        encoded = cells.dictionary_encode()
        longest = pc.max(pc.utf8_length(encoded.dictionary)).as_py()
        require_memory(12 * longest * len(cells), f"Reading {body.source}")
        values = np.array(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]
    return values.reshape(len(columns), -1).T.copy()


def _rises_evenly(cells: list[str]) -> bool:
    steps = np.diff([as_number(cell) or 0 for cell in cells])
    return bool(steps[0] > 0 and (steps == steps[0]).all())


def _has_row_names(names: list[str] | None, body: Sheet) -> bool:
    if len(body.columns) < 2:
        return False
    if names and (not names[0] or (is_matrix(names) and not _PLACEHOLDER.fullmatch(names[0]))):
        return True
    if names and are_words(body.columns[0]).all() and not are_words(body.columns[1]).any():
        return True
    first, second = (column[:1000].to_pylist() for column in body.columns[:2])
    if len(first) < 4 or not counts_up(first):
        return False
    # With no header, row numbers give themselves away by running past every value beside them,
    # or by running for long where the next column does not.
    is_new = not any(first[-1] in own[:1000].to_pylist() for own in body.columns[1:100])
    return is_new or (len(first) > 9 and not _rises_evenly(second))
