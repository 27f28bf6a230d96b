"""What the text of one cell means: a number, a missing value, or a word."""

import re
from typing import Any

MISSING_WORDS = {"", "na", "nan", "n/a", "<na>", "null", "#n/a", ".", "?", "-"}
NO_DATA_CODES = -999, -9999, -99999, -32768

# Stricter than float(), which would take the id 1_11 for 111.
NUMBER = r"[-+−]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+−]?[0-9]+)?|inf|infinity|nan)"
_NUMBER = re.compile(NUMBER, re.IGNORECASE | re.ASCII)


def as_number(cell: str) -> float | None:
    """The number in a cell, which may have a decimal comma; None if it holds a word."""
    if not _NUMBER.fullmatch(cell := cell.strip()):
        return None
    return float(cell.replace(",", ".").replace("−", "-"))


def is_missing_word(cell: str) -> bool:
    return cell.strip().casefold() in MISSING_WORDS


def quoted(value: Any) -> str:
    """A user's value for a message, cut short if it is long."""
    shown = repr(value)
    return shown if len(shown) <= 60 else shown[:57] + "..."
