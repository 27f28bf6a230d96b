"""Tell a sheet's title and header from its data. Every kind of sheet uses this one rule."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfisher.data.cells import as_number, is_missing_word
from mrfisher.io.sheets import Sheet

MOST_TITLE_ROWS = 50
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 200, 60
_YEARS = range(1800, 2101)
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_NO_COINCIDENCE = 7
"""So many values that count up are a numbering. Fewer could be answers on a scale."""


def split_header(
    sheet: Sheet,
    is_known: Callable[[list[str]], bool] | None = None,
    has_short_rows: bool = False,
) -> tuple[list[str] | None, Sheet]:
    """The column names, if there are any, and the rows of data with just as many columns.

    A column that has no heading, such as the row names of R or pandas, gets an empty name.

    Args:
        is_known: Whether a row has names that the caller expects. Such a row is the header.
        has_short_rows: Whether rows may end early, as in an edge list. Numbers are then never
            taken for names.
    """
    evidence = _Evidence(sheet)
    header = evidence.known_header(is_known) if is_known else None
    start = evidence.first_row_like_data()
    if header is None:
        header = evidence.worded_header(start)
    if header is None and not has_short_rows and evidence.is_numbered_header(start):
        header = start
    names = None if header is None else sheet.rows([header])[0]
    first = start if header is None else header + 1
    evidence.require_plain_comments(first, header)
    while header is not None and evidence.holds_units(first):
        first += 1
    names = names or evidence.commented_header(first)
    body = sheet.kept(slice(first, len(sheet) - evidence.footer_rows()))
    if not len(body):
        return names, body
    if names and any(_magnitude(name) is None for name in names if name):
        body = _without_repeats(body, names)
    if names and header is not None and len(body) and _lacks_corner(names, sheet, header, body):
        names = ["", *names]
    return _squared(names, body, has_short_rows)


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    first = 1 if cells and cells[0] == "1" else 0
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, first))


class _Evidence:
    """The first rows, and a sample of the later ones that shows what data look like."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, size = sheet, len(sheet)
        self.head = sheet.rows(np.arange(min(size, MOST_TITLE_ROWS + 1)), _SAMPLED_COLUMNS)
        later = np.linspace(min(size // 2, MOST_TITLE_ROWS), size - 1, _SAMPLED_ROWS).astype(int)
        self._sample = sheet.rows(np.unique(later), _SAMPLED_COLUMNS)
        widths = Counter(map(len, self._sample))
        self._width = max(widths, key=lambda width: (widths[width], width))
        self._is_numeric = [
            2 * sum(_magnitude(cell) is not None for cell in cells) >= len(cells) > 0
            for cells in (_present(self._sample, index) for index in range(_SAMPLED_COLUMNS))
        ]

    def known_header(self, is_known: Callable[[list[str]], bool]) -> int | None:
        """The first row with names that the caller expects, unless they are among the values."""
        for index, row in enumerate(self.head):
            if is_known(row):
                values = {cell for own in self.head + self._sample if own != row for cell in own}
                return index if values.isdisjoint(filter(None, row)) else None
        return None

    def commented_header(self, first: int) -> list[str] | None:
        """A comment just above the data with a word for each column, as NumPy writes its header."""
        lines = self._sheet.lines
        cells = dict(self._sheet.comments).get(lines[min(first, len(lines) - 1)] - 1, [])
        if len(cells) != self._width or self._width < 2 or self._sheet.separator == " ":
            return None
        names = [re.sub(r"^#+ +(?!of )", "", cells[0]), *map(str.strip, cells[1:])]
        return names if self.is_heading(names[:_SAMPLED_COLUMNS]) else None

    def first_row_like_data(self) -> int:
        """Above a header, a short row such as "Year, 2019" is a note, though it has a number."""
        start = len(list(takewhile(self.is_heading, self.head)))
        for index, row in enumerate(self.head):
            if len(row) >= self._width - 1:
                if index > start and self.is_heading(row):
                    return index + len(list(takewhile(self.is_heading, self.head[index:])))
                break
        return start

    def is_heading(self, row: list[str]) -> bool:
        """Data are numbers above numbers, or words that recur. Titles and headers are neither."""
        cells = [(cell, self._is_numeric[i]) for i, cell in enumerate(row)]
        cells = [(cell, is_numeric) for cell, is_numeric in cells if not is_missing_word(cell)]
        found = [_magnitude(cell) for cell, is_numeric in cells if is_numeric]
        numbers = [number for number in found if number is not None]
        if len(numbers) < len(found):
            starts_with_word = bool(row[0]) and _magnitude(row[0]) is None
            return (
                2 * len(numbers) <= len(found)
                or (len(numbers) > 2 and _rises(numbers))
                or (starts_with_word and _is_numbering(numbers))
                or (starts_with_word and self._is_numeric[0] and len(row) != self._width)
            )
        if not cells:
            return False
        words = [(cell, i) for i, cell in enumerate(row) if cell and not self._is_numeric[i]]
        if any(self._lacks_the_usual_digit(*word) for word in words):
            return not numbers or _is_numbering(numbers) or numbers == [0]
        if found:  # Such as the word "county" before some years.
            is_named = bool(words) and all(w.casefold() not in self._recurring for w, _ in words)
            return is_named and self._are_years(row, numbers)
        if len(row) > 2 and "".join(row).upper() == string.ascii_uppercase[: len(row)]:
            return row[-1].casefold() not in self._recurring
        return 2 * sum(cell.casefold() in self._recurring for cell, _ in cells) < len(cells)

    def worded_header(self, start: int) -> int | None:
        """Among the rows above the data, the one with a different name for the most columns."""

        def misfit(index: int) -> tuple[int, bool, bool]:
            names = set(self.head[index]) - {""}
            is_prose = self._sheet.lines[index] in self._sheet.prose_lines
            has_values = any(_magnitude(n) is not None or is_missing_word(n) for n in names)
            return abs(len(names) - self._width), is_prose, has_values

        least = max(self._width - 1, min(self._width, 2))
        # Of equal rows the first wins, since the next may be odd data. But between spaces, any
        # title can split into as many cells as the header.
        is_last_best = self._sheet.separator == " " or self._width == 1
        order = reversed(range(start)) if is_last_best and start < len(self.head) else range(start)
        wide = [i for i in order if len(self.head[i]) >= least or self._heads_one_of_two(i, start)]
        best = min(wide, key=misfit, default=None)
        is_title = best is not None and len(self.head[best]) > self._widest
        return None if is_title else best

    def is_numbered_header(self, start: int) -> bool:
        """Whether the first row holds numbers that name the columns, such as 0, 1, 2 or years."""
        if start + 1 >= len(self.head):
            return False
        row, below = self.head[start], self.head[start + 1 :]
        if len(self._sheet) > len(self.head):
            below = below + self._sample
        skipped = int(_magnitude(row[0]) is None)
        cells = row[skipped:]
        numbers = [number for number in map(_magnitude, cells) if number is not None]
        if not numbers or len(numbers) < len(cells) or len(set(cells)) < len(cells):
            return False
        shift = max(self._width - len(row), 0) if counts_up(cells) else 0  # R's short header.
        columns = [_present(below, skipped + shift + i) for i in range(len(cells))]
        unlike = [_is_unlike(cell, own) for cell, own in zip(cells, columns, strict=True)]
        rising = sum(_rises(list(map(_magnitude, own[skipped:]))) for own in below)
        is_special = _rises(numbers) and 2 * rising < len(below)
        if counts_up(cells):
            is_new = all((_magnitude(cell) or 0) < numbers[-1] for own in columns for cell in own)
            if not row[0] or all(unlike) or (shift and counts_up([own[0] for own in below[:9]])):
                return bool(row[0]) or counts_up([own[0] for own in below[:9]]) or len(cells) > 2
            if is_special and len(cells) > 2 and (len(cells) >= _NO_COINCIDENCE or is_new):
                return True
        elif all(unlike) and len(cells) > 1 and (is_special or not row[0]):
            return True
        if (is_special and len(cells) >= (3 if counts_up(cells) else _NO_COINCIDENCE)) or (
            all(unlike) and len(cells) > 2 and all(_decimals(cell) for cell in cells)
        ):
            raise self._sheet.error(
                start, " could be a header or data. Name the columns in words, such as V1, V2."
            )
        return False

    def require_plain_comments(self, first: int, header: int | None) -> None:
        """Below the header, a comment that is a whole row may be data with a name such as # 4."""
        lines = self._sheet.lines
        top = lines[header if header is not None else min(first, len(lines) - 1)]
        for line, cells in self._sheet.comments if not self._is_numeric[0] else ():
            is_row = line > top and len(cells) == self._width > 1 and self._sheet.separator != " "
            if is_row and not (any(self._is_numeric) and self.is_heading(cells[:_SAMPLED_COLUMNS])):
                raise ValueError(
                    f"{self._sheet.source}, line {line} starts with #, and could be a comment or a "
                    "row of data. Delete it, or put its first cell in quotation marks."
                )

    def holds_units(self, index: int) -> bool:
        """Whether the row has units or descriptions, and no data, above columns of numbers."""
        cells = self.head[index] if index + 1 < len(self.head) else []
        above = [cell for cell, own in zip(cells, self._is_numeric, strict=False) if own and cell]
        words = [cell for cell in above if not is_missing_word(cell)]
        is_dashes = set(cells) - {""} == {"-"}
        has_number = any(_magnitude(cell) is not None for cell in cells)
        return not has_number and len(above) > 1 and (is_dashes or len(words) > 1)

    def footer_rows(self) -> int:
        """How many rows at the end are totals, or lone phrases below a column of numbers."""

        def is_footer(row: list[str]) -> bool:
            if row and _TOTAL.fullmatch(row[0]):
                return any(self._is_numeric) and row[0].casefold() not in self._recurring
            return self._is_numeric[0] and len(row) == 1 < self._width and " " in row[0]

        size = len(self._sheet)
        last = self._sheet.rows(np.arange(size - 1, max(size - 10, size // 2), -1), 2)
        return len(list(takewhile(is_footer, last)))

    def _lacks_the_usual_digit(self, cell: str, index: int) -> bool:
        """As "site" does above p1, p2 and p3."""
        column = _present(self._sample, index)
        is_numbered = len(column) > 4 and all(re.search(r"\d", own) for own in column)
        return is_numbered and not re.search(r"\d", cell)

    def _are_years(self, row: list[str], numbers: list[float]) -> bool:
        """Consecutive ones, or a lone one, above values that are not all years."""
        below = [_magnitude(own[-1]) for own in self._sample if len(own) == len(row)]
        is_special = not all(value is None or value in _YEARS for value in below)
        is_run = len(numbers) == 1 or _is_numbering(numbers)
        is_far = len(numbers) > 1 or _is_unlike(row[-1], _present(self._sample, len(row) - 1))
        return all(number in _YEARS for number in numbers) and is_special and is_run and is_far

    def _heads_one_of_two(self, index: int, start: int) -> bool:
        """R writes one name above its row names and a single column."""
        firsts = [row[0] for row in self.head[start:]]
        is_short = index == start - 1 and self._sheet.columns[-1][index].as_py() is None
        is_short &= self._sheet.separator != ","  # There it could be a decimal comma.
        return self._width == 2 and is_short and len(firsts) > 9 and counts_up(firsts)

    @cached_property
    def _widest(self) -> int:
        """The most cells that a row of data has room for."""
        last = len(self._sheet) - 1
        room = sum(own[last].is_valid for own in self._sheet.columns[:_SAMPLED_COLUMNS])
        return max(room, *map(len, self._sample))

    @cached_property
    def _recurring(self) -> set[str]:
        """The words of the first rows that are in more than one row."""
        words = pa.array({cell.lower() for row in self.head for cell in row}, pa.string())
        counts: Counter[str] = Counter()
        for column, is_numeric in zip(self._sheet.columns, self._is_numeric, strict=False):
            if not is_numeric:
                found = pc.index_in(pc.utf8_lower(column), words).drop_null().to_numpy()
                tally = np.bincount(found, minlength=len(words))
                counts.update(dict(zip(words.to_pylist(), tally.tolist(), strict=True)))
        return {word.casefold() for word, count in counts.items() if count > 1}


def _magnitude(cell: str) -> float | None:
    """The number in a cell. With thousands separators it is only rough, which is enough here."""
    if (number := as_number(cell)) is None and re.fullmatch(
        r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?", cell
    ):
        return as_number(re.sub(r"[.,'’\s]", "", cell))
    return number


def _present(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and not is_missing_word(row[index])]


def _rises(numbers: Sequence[float | None]) -> bool:
    return all(a is not None and b is not None and a < b for a, b in pairwise(numbers))


def _is_numbering(numbers: list[float]) -> bool:
    steps = {b - a for a, b in pairwise(numbers)}
    return steps in ({1}, {-1}) and (len(numbers) > 2 or min(numbers) > 0)


def _decimals(cell: str) -> int:
    return len(cell.replace(",", ".").partition(".")[2])


def _is_unlike(cell: str, column: list[str]) -> bool:
    """Whether a number is written otherwise than those below it, or lies far from them."""
    numbers = [number for number in map(_magnitude, column) if number is not None]
    if len(column) < 5:
        return False
    if not numbers:
        return True
    low, high = min(numbers), max(numbers)
    is_far = abs((_magnitude(cell) or 0) - (low + high) / 2) > 1.5 * (high - low) + 1
    return is_far or _decimals(cell) not in set(map(_decimals, column))


def _without_repeats(body: Sheet, names: list[str]) -> Sheet:
    """Files that were joined end to end repeat their header."""
    is_repeat = np.ones(len(body), bool)
    for name, column in zip(names, body.columns, strict=False):
        is_repeat &= pc.equal(column, name).fill_null(False).to_numpy(zero_copy_only=False)
        if not is_repeat.any():
            return body
    return body.kept(~is_repeat)


def _lacks_corner(names: list[str], sheet: Sheet, header: int, body: Sheet) -> bool:
    """R writes no heading above its row names."""
    last = len(names)
    if not (body.widths == last + 1).any() or sheet.columns[last][header].is_valid:
        return False
    is_wider = 2 * body.columns[last].null_count < len(body)
    return bool(is_wider and pc.count_distinct(body.columns[0]).as_py() == len(body))


def _squared(
    names: list[str] | None, body: Sheet, has_short_rows: bool
) -> tuple[list[str] | None, Sheet]:
    """Every row must have the same number of cells, apart from empty ones at its end."""
    size = len(body)
    usual = sum(2 * column.null_count < size for column in body.columns)
    width = max(len(names or ()), int(body.widths[body.widths <= usual].max(initial=1)))
    if has_short_rows and not names:
        width = max(width, 2)
    columns = [*body.columns, pa.nulls(size, pa.string())][:width]
    is_ragged = body.widths > width
    if not has_short_rows:
        is_ragged |= columns[-1].is_null().to_numpy(zero_copy_only=False)
    if is_ragged.any():
        row = int(is_ragged.argmax())
        raise ValueError(
            f"{body.source} is ragged: line {body.lines[row]} has {body.widths[row]} cells, not "
            f"{width}."
        )
    columns = [column.fill_null("") if column.null_count else column for column in columns]
    return names and names + [""] * (width - len(names)), replace(body, columns=columns)
