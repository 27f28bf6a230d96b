"""Turn users' values into labels 0..K−1, or say why they are not labels."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mrfisher.data.cells import MISSING_WORDS, NO_DATA_CODES, as_number, quoted
from mrfisher.graphs.sites import counted
from mrfisher.runtime.arrays import Array, Booleans, Integers

_MOST_MISSING_CODES = 3
_MOST_UNANNOUNCED_STATES = 32
_MOST_FRACTIONAL_STATES = 8


def thresholded(
    values: Array, threshold: float, listed: Sequence[Any] | None, allows_codes: bool
) -> Array:
    """1 from the threshold up and 0 below it, with NaN for a missing value.

    Args:
        listed: Negative values that are not codes for missing.
        allows_codes: Whether other negative values may be taken for such codes.
    """
    missing = is_missing(values, listed)
    if values.dtype.kind not in "biuf":
        keys, index = distinct_values(values)
        if words := [key for key in keys if isinstance(key, str) and not _is_gap(key)]:
            raise ValueError(f"--threshold needs numbers, not {quoted(words[0])}.")
        values = np.array([np.nan if isinstance(key, str) else key for key in keys])[index]
    if (codes := negative_codes(values[missing])) and not allows_codes:
        raise ValueError(
            f"{codes[0]:g} could be a value or a code for a missing one. For a value, list it in "
            "--coding. For a code, write NA, or use --drop-missing."
        )
    return np.where(missing, np.nan, values >= threshold)


def encode_present(
    values: Array, missing: Booleans, states: int | None, coding: Sequence[Any] | None
) -> tuple[Integers, tuple[str, ...]]:
    """Like `encode`, with −1 where a value is missing."""
    if not missing.any():
        labels, shown = encode(values, states, coding)
        return labels.astype(np.int16), shown
    if missing.all():
        raise ValueError("Every value is missing.")
    if coding is None:
        _require_plain_codes(values[missing], values[~missing], states)
    labels = np.full(values.shape, -1, np.int16)
    labels[~missing], shown = encode(values[~missing], states, coding)
    return labels, shown


def is_missing(values: Array, coding: Sequence[Any] | None = None) -> Booleans:
    """NaN, None, words such as NA, and negative codes such as −1 or −999, unless the data are ±1.

    Nothing that is listed in `coding` is missing.
    """
    if values.dtype.kind in "bu" or (values.dtype.kind == "i" and values.min(initial=0) >= 0):
        return np.zeros(values.shape, bool)
    keys, index = distinct_values(values)
    numbers = {key for key in keys if isinstance(key, float) and key == key}
    negatives = {number for number in numbers if number < 0}
    is_signed = numbers == {-1, 1} or len(negatives) > _MOST_MISSING_CODES
    listed = negatives - set(NO_DATA_CODES) if is_signed else set()
    listed |= set(map(_key, () if coding is None else coding))  # type: ignore[arg-type]
    return np.array([key not in listed and _is_gap(key) for key in keys], bool)[index]


def _require_plain_codes(missing: Array, present: Array, states: int | None) -> None:
    """Refuse values such as −1, 0 and 1, where the negative one could as well be a label."""
    codes = negative_codes(missing)
    if codes and (states is None or len(codes) + len(set(distinct_values(present)[0])) == states):
        raise ValueError(
            f"{codes[0]:g} could be a label, a missing value or a place outside the field. For a "
            "label, list them all in coding= (--coding). For a missing value, write NA or NaN. To "
            "leave the place out, use a mask or --drop-missing."
        )


def negative_codes(values: Array) -> list[float]:
    """The negative numbers, other than the usual codes for no data."""
    numbers = {key for key in distinct_values(values)[0] if isinstance(key, float)}
    return sorted(n for n in numbers - set(NO_DATA_CODES) if -np.inf < n < 0)


def encode(
    values: Array, states: int | None, coding: Sequence[Any] | None = None
) -> tuple[Integers, tuple[str, ...]]:
    """Labels, and the value for each. Values that are labels already keep their meaning.

    Others are numbered in rising or alphabetical order, whatever their letter case.
    """
    keys, index = distinct_values(values)
    order = list(map(_key, coding)) if coding is not None else _natural_order(set(keys), states)
    if strangers := [key for key in keys if key not in order]:
        raise ValueError(f"The value {_shown(strangers[0])!r} is not in the coding.")
    if len(set(order)) < len(order) or len(order) != (states or len(order)):
        raise ValueError(
            f"The coding needs {states or 'some'} different values, one for each label."
        )
    spelling = {}
    if any(isinstance(key, str) for key in keys):
        firsts = np.unique(index, return_index=True)[1]
        spelling = {keys[index.flat[at]]: str(values.flat[at]).strip() for at in firsts}
    labels = np.array([order.index(key) for key in keys], np.uint8)[index]
    return labels, tuple(spelling.get(key, _shown(key)) for key in order)


def _natural_order(keys: set[float | str], states: int | None) -> list[float | str]:
    numbers = sorted(key for key in keys if isinstance(key, float))
    words = sorted(key for key in keys if isinstance(key, str))
    fractional = any(not number.is_integer() for number in numbers)
    limit = states or (_MOST_FRACTIONAL_STATES if fractional else _MOST_UNANNOUNCED_STATES)
    if numbers and words:
        raise ValueError(
            f"The labels mix numbers with text such as {words[0]!r}: correct or mask it."
        )
    if len(keys) > max(limit, _MOST_FRACTIONAL_STATES):
        raise ValueError(
            f"The data have {len(keys):,} different values, so they look continuous, not like "
            "labels. Threshold or classify them first, or if they are labels give the states. "
            "For measurements, use a Gaussian field (--car) or segment."
        )
    for first in 0, 1:
        if states and keys <= set(range(first, first + states)):
            return [float(label) for label in range(first, first + states)]
    if len(keys) != (states or max(len(keys), 2)):
        shown = ", ".join(map(_shown, sorted(keys, key=str)))
        wanted = f"the model has {states} states" if states else "a field needs at least 2"
        raise ValueError(f"The data have {counted(len(keys), 'value')} ({shown}), but {wanted}.")
    return [*numbers, *words]


def distinct_values(values: Array) -> tuple[list[float | str], Integers]:
    """A key for each distinct value, and each value's place among them."""
    if values.dtype.kind in "biu" and values.size and 0 <= values.min() <= values.max() < 2**16:
        small = values.astype(np.uint16)
        is_present = np.bincount(small.ravel()) > 0
        return np.flatnonzero(is_present).astype(float).tolist(), (np.cumsum(is_present) - 1)[small]
    if values.dtype.kind == "O":
        with suppress(TypeError, ValueError):  # Such as a mixture of truth values and numbers.
            values = values.astype(float)
    if values.dtype.kind == "O":
        values = np.where(np.equal(values, None), "", values)  # type: ignore[call-overload]
    distinct, index = np.unique(
        values if values.dtype.kind in "iuf" else values.astype(str), return_inverse=True
    )
    return list(map(_key, distinct.tolist())), index.reshape(values.shape)


def _key(value: Any) -> float | str:
    """A number, however it is written, or else text without its case."""
    if not isinstance(value, str):
        return np.nan if value is None or not np.isscalar(value) else float(value)  # type: ignore[arg-type]
    number = as_number(value)
    return value.strip().casefold() if number is None else number


def _is_gap(key: float | str) -> bool:
    return key in MISSING_WORDS if isinstance(key, str) else not 0 <= key < np.inf


def _shown(key: float | str) -> str:
    return key if isinstance(key, str) else f"{key:.12g}"
