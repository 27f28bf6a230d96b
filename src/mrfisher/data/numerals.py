"""Columns of text as numbers, with their decimal marks and thousands separators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfisher.data.cells import MISSING_WORDS, NUMBER, quoted
from mrfisher.runtime.arrays import Array, Booleans

type Text = Any
"""An Arrow array of strings."""

_MARKS = {".": "point", ",": "comma"}
_SPACES = " \u00a0\u202f\u2009'’"
_LEADING_GROUP = r"[-+−]?[1-9][0-9]{0,2}"
_GROUPED = {  # Numbers with thousands separators, for each decimal mark.
    mark: rf"{_LEADING_GROUP}(?:[{other}{_SPACES}][0-9]{{3}})+(?:[{mark}][0-9]+)?"
    for mark, other in (".,", ",.")
}
_ANY_NUMERAL = rf"(?i)^(?:{NUMBER}|{_GROUPED['.']}|{_GROUPED[',']})$"
_EITHER_WAY = rf"^{_LEADING_GROUP}[.,][0-9]{{3}}$"
_QUICK_LOOK = 200
_EXACT_IN_A_FLOAT = 2**53


class _Marks(NamedTuple):
    """What a column shows: its decimal `mark`, or else an `unclear` cell such as 1,062."""

    mark: str | None = None
    unclear: str | None = None


def are_missing(cells: Text) -> Booleans:
    return _numpy(pc.is_in(pc.utf8_lower(cells), pa.array(sorted(MISSING_WORDS))))


def are_words(cells: Text) -> Booleans:
    """Which cells are neither numbers nor missing."""
    return ~(_matches(cells, _ANY_NUMERAL) | are_missing(cells))


def to_numbers(columns: Sequence[Text], places: Sequence[str], separator: str) -> list[Any]:
    """Each column as an array of integers or floats, or None if it holds words or very long ids.

    Args:
        places: How a message names each column.
        separator: That of the file. Semicolons go with decimal commas.

    Raises:
        ValueError: A mark could be the decimal one, or could separate thousands.
    """
    plain = [_plain_numbers(cells) for cells in columns]
    marks = {
        index: _marks_in(cells, places[index], plain[index])
        for index, cells in enumerate(columns)
        if plain[index] is not None or not _has_words(cells)
    }
    shown = {own.mark for own in marks.values()} - {None}
    converted: list[Array | None] = [None] * len(columns)
    for index, (mark, unclear) in marks.items():
        cells = columns[index]
        if unclear:
            mark = _usual_mark(cells, unclear, shown, separator, places[index])
        numbers = plain[index] if mark != "," else None
        if numbers is None:
            numbers = _plain_numbers(_respelled(cells, mark or "."))
        if not _loses_digits(numbers, cells):
            converted[index] = numbers
    return converted


def shown_marks(columns: Sequence[Text]) -> set[str | None]:
    """The decimal marks in columns of numbers, with None if a column leaves its mark unclear."""
    found = [_marks_in(cells, "", None) for cells in columns]
    return {own.mark for own in found if own.mark or own.unclear}


def _has_words(cells: Text) -> bool:
    return bool(are_words(cells[:_QUICK_LOOK]).any() or are_words(pc.unique(cells)).any())


def _plain_numbers(cells: Text) -> Any:
    """The quick way, for the usual case. None if any cell is not in Arrow's own notation."""
    # Arrow would read hexadecimal ids as integers, but not as floats.
    if _cast(cells[:_QUICK_LOOK], pa.float64()) is not None:
        for kind in pa.int64(), pa.float64():
            if (numbers := _cast(cells, kind)) is not None:
                return _numpy(numbers)
    return None


def _marks_in(cells: Text, place: str, plain: Array | None) -> _Marks:
    if plain is not None and plain.dtype.kind == "i":
        return _Marks()
    if plain is not None and _first(cells[:_QUICK_LOOK], r"^-?0\.|\.[0-9]{1,2}$|\.[0-9]{4}"):
        return _Marks(".")
    marked = cells.filter(pa.array(_matches(cells, r"[.,][0-9]|[0-9][.,]")))
    is_unclear = _matches(marked, _EITHER_WAY)
    if is_unclear.all():
        return _Marks(unclear=marked[0].as_py() if len(marked) else None)
    for mark, other in ".,", ",.":
        is_grouped = _matches(marked, f"^{_GROUPED[mark]}$")
        has_other = _numpy(pc.match_substring(marked, other))
        is_repeated = _numpy(pc.count_substring(marked, mark)) > 1
        # 1.5 beside 2,500 proves nothing: someone may have typed both kinds of decimal mark.
        is_proved = not has_other.any() or (is_grouped & has_other & ~is_unclear).any()
        if is_proved and not is_repeated.any() and (is_grouped | ~has_other).all():
            return _Marks(mark)
    examples = dict.fromkeys(filter(None, (_first(marked, f"[{mark}]") for mark in _MARKS)))
    raise ValueError(
        f"{place} has {' and '.join(examples)}, so it is unclear which is the decimal mark. Save "
        "the numbers without thousands separators."
    )


def _usual_mark(cells: Text, unclear: str, shown: set[Any], separator: str, place: str) -> str:
    """The mark in a cell such as 1,062, if the rest of the file makes it a decimal one."""
    mark, other = (",", ".") if "," in unclear else (".", ",")
    is_usual = mark == ("," if separator == ";" else ".")
    is_safe = shown == {mark} or (mark == "." and separator == ",")
    if not shown and is_usual:  # Beside 950, a number such as 1.062 is likely to be a thousand.
        is_safe |= _first(cells, r"^[-+−]?[0-9]{3}$") is None
    if is_safe and _first(cells, f"[0-9][{other}]") is None:
        return mark
    raise ValueError(
        f"{place}: the {_MARKS[mark]} in {quoted(unclear)} could be a decimal mark or separate "
        "thousands. Save the numbers with decimal points and no thousands separators."
    )


def _respelled(cells: Text, mark: str) -> Text:
    """In Arrow's notation, with NaN for a missing value."""
    cells = pc.if_else(pa.array(are_missing(cells)), "nan", cells)
    if _cast(cells, pa.float64()) is not None and mark == ".":
        return cells
    separators = f"[{_SPACES}{',' if mark == '.' else '.'}]"
    if _first(cells, separators) is not None:
        cells = pc.replace_substring_regex(cells, separators, "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")


def _loses_digits(numbers: Array, cells: Text) -> bool:
    """Whether these are whole numbers, as ids are, that floats would round."""
    if numbers.dtype.kind != "f" or not (abs(numbers) >= _EXACT_IN_A_FLOAT).any():
        return False
    return bool((_matches(cells, "^[0-9]+$") | np.isnan(numbers)).all())


def _cast(cells: Text, kind: Any) -> Any:
    try:
        cells[:_QUICK_LOOK].cast(kind)  # A failure costs far more than a success.
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def _matches(cells: Text, pattern: str) -> Booleans:
    return _numpy(pc.match_substring_regex(cells, pattern))


def _first(cells: Text, pattern: str) -> str | None:
    found = _matches(cells, pattern)
    return cells[int(found.argmax())].as_py() if found.any() else None


def _numpy(array: Any) -> Array:
    return array.to_numpy(zero_copy_only=False)
