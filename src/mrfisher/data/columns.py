"""A table's columns as numbers or as categories, for a formula."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np

from mrfisher.data.cells import quoted
from mrfisher.runtime.extras import optional_module

_QUANTITIES = {
    "dates or times": r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|\d{4}-(0[1-9]|1[0-2])"
    r"|\d{1,2}:\d\d.*|(\d{1,2}[-. ]+)?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"[a-z]*[-. ]+(\d{1,2},? )?\d{2,4}",
    "percentages": r"[-+−]?[\d.,]+\s*[%‰]",
    "amounts of money": r"[-+−(]?[$€£¥]\s*[-+−]?[\d., ]+\)?|[-+−]?[\d., ]+[$€£¥]",
    "numbers with units": r"[-+−]?[\d.,]+\s*(°[CFNSEW]?|[kcmµ]?[mgl]|ft|ha|km2|m2)",
}


def require_categories(name: str, column: Any) -> None:
    advice = f"Convert it to plain numbers, or for a coefficient for each value write C({name})."
    if column.dtype.kind in "mM":
        raise ValueError(f'The column "{name}" holds dates or times. {advice}')
    distinct = column.astype("category").cat.categories
    for kind, pattern in _QUANTITIES.items():
        examples = [text for text in map(str, distinct[:200]) if re.fullmatch(pattern, text)]
        # Two values give the same fit whether they are categories or numbers.
        if len(distinct) > 2 and 2 * len(examples) > len(distinct[:200]):
            raise ValueError(
                f'The column "{name}" holds {kind}, such as {quoted(examples[0])}. {advice}'
            )
    if len(distinct) > max(len(column) / 2, 20):
        raise ValueError(
            f'The column "{name}" has {len(distinct):,} different values in {len(column):,} rows, '
            'like names or ids. Leave it out of the formula, as in "y ~ . - id".'
        )


def tidied(name: str, column: Any, is_logical: bool) -> Any:
    """Numbers as floats, and text as categories with one spelling each, whatever its case."""
    if column.dtype.name == "category":
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "biuf":
        is_flag = is_logical and column.isin([0, 1]).all()
        return column.astype(bool if is_flag else float)
    pandas = optional_module("pandas", "tables")
    kind = pandas.api.types.infer_dtype(column)
    if column.dtype.kind in "mM":
        return column
    if kind in ("date", "datetime", "period"):
        return pandas.to_datetime(column.astype(str))
    if kind == "boolean":
        return column.astype(float)
    codes, distinct = pandas.factorize(column.astype(str).str.strip())
    if (numbers := as_numbers(name, distinct.tolist(), np.bincount(codes))) is not None:
        return pandas.Series(numbers[codes], dtype=float)
    spellings = defaultdict(list)
    for code, text in enumerate(distinct):
        spellings[_level_key(text)].append(code)
    groups = [spellings[key] for key in sorted(spellings)]
    level_of = np.empty(len(distinct), int)
    for level, group in enumerate(groups):
        level_of[group] = level
    levels = [distinct[group[0]] for group in groups]
    return pandas.Series(pandas.Categorical.from_codes(level_of[codes], levels))


def matched(name: str, column: Any, like: Any) -> Any:
    """A new column, with the type and the levels of the one that was fitted."""
    if like.dtype.name != "category":
        if column.dtype.name == "category" and column.cat.categories.dtype.kind not in "biuf":
            raise ValueError(f'The column "{name}" holds text in the new rows, and did not before.')
        return column.astype(like.dtype)
    levels = {_level_key(level): level for level in like.cat.categories}
    known = {value: levels.get(_level_key(value)) for value in column.unique()}
    if unknown := [value for value, level in known.items() if level is None]:
        raise ValueError(f'"{name}" has the value {quoted(unknown[0])}, which the fit never saw.')
    return column.astype(object).map(known).astype(like.dtype)


def _level_key(value: Any) -> str:
    return unicodedata.normalize("NFKC", str(value)).casefold().strip().removesuffix(".0")


def as_numbers(name: str, distinct: list[str], counts: Any) -> Any:
    """The number for each text in a column, or None if most of its rows hold words."""
    import pyarrow as pa

    from mrfisher.data.numerals import are_words, to_numbers

    is_word = are_words(cells := pa.array(distinct, pa.string()))
    # A stray word would silently turn a column of numbers into hundreds of categories.
    if 0 < 2 * counts[is_word].sum() < counts.sum():
        word = quoted(distinct[is_word.argmax()])
        raise ValueError(f'The column "{name}" holds numbers, and also {word}: correct it.')
    return to_numbers([cells], [f'The column "{name}"'], ",")[0]
