"""Turn users' values into labels 0..K−1, or say why they are not labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.data.cells import MISSING_WORDS, NO_DATA_CODES, as_number, quoted
from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.observations import on_sites
from mrfisher.data.rasters import as_raster, is_image
from mrfisher.graphs.sites import counted
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.networks import Network, columns_of
from mrfisher.runtime.arrays import Array, Booleans, Integers

_MOST_MISSING_CODES = 3
_MOST_UNANNOUNCED_STATES = 32
_MOST_FRACTIONAL_STATES = 8


@dataclass(frozen=True, eq=False)
class Observed:
    """(observations, sites) labels. `coding[k]` is the user's value for label k.

    Attributes:
        missing: The cells that were not seen, if any. They hold the commonest label.
    """

    labels: Integers
    coding: tuple[str, ...]
    missing: Booleans | None = None


def observe(model: Model, data: Any, coding: Sequence[Any] | None) -> Observed:
    """Check data against a model: one field in the graph's shape, or a stack of them."""
    if isinstance(model, Network):
        from mrfisher.data.items import item_labels, ordered_categories

        if coding is None and is_frame(data):
            coding = ordered_categories(as_frame(data), model.variables) or None  # type: ignore[assignment]
        plain, missing = _values(model, data, coding)
        labels, shown = item_labels(model.variables, plain, missing, model.sizes, coding)
        return with_gaps_filled(model, labels, missing, shown)
    if model.base is not None and coding is None:
        return _observe_states(model, model.base, data)
    plain, missing = _values(model, data, coding)
    labels, shown = encode_present(plain, missing, model.states, coding)
    return with_gaps_filled(model, labels, missing, shown)


def shared_coding(parts: Sequence[tuple[Model, Any]]) -> dict[int, tuple[str, ...]]:
    """One coding for all the data with each number of states, since some may lack a value."""
    distinct: dict[int, list[Any]] = {}
    for model, data in parts:
        if model.base is not None:
            continue
        with suppress(ValueError):  # `observe` raises it again, where the caller can say for which.
            plain, missing = _values(model, data, None)
            if isinstance(model, Network) and (
                model.states > 2 or len(set(distinct_values(plain[~missing])[0])) > 2
            ):
                continue  # Its columns are coded one by one.
            for is_gap, own in (False, plain[~missing]), (True, negative_codes(plain[missing])):
                some = own if is_gap else distinct_values(np.asarray(own))[0]
                distinct.setdefault(model.states, []).extend((value, is_gap) for value in some)
    return {
        states: encode_present(
            np.array([value for value, _ in own], object),
            np.array([gap for _, gap in own]),
            states,
            None,
        )[1]
        for states, own in distinct.items()
    }


def _values(model: Model, data: Any, coding: Sequence[Any] | None) -> tuple[Array, Booleans]:
    """The user's (observations, sites) values, and which of them are missing."""
    if isinstance(model, Network) and is_frame(data):
        data = columns_of(as_frame(data), model.variables)
    elif is_image(data):
        raster = as_raster(data)
        data = raster.labels()
        if raster.outside is not None:
            data = np.ma.masked_array(data, raster.outside)
    values = on_sites(data, model.graph, model.has_covariates)[..., 0]
    plain = np.ma.getdata(values)
    if isinstance(coding, Mapping):
        if not isinstance(model, Network):
            raise ValueError("Only a network's coding can be a dictionary.")
        coding = [value for own in coding.values() for value in own]
    from mrfisher.data.items import item_gaps

    gaps = item_gaps if isinstance(model, Network) else is_missing
    return plain, np.ma.getmaskarray(values) | gaps(plain, coding)


def _observe_states(model: Model, base: Field, data: Any) -> Observed:
    """Where variables differ, a table holds each one's own states, and an array their numbers."""
    if is_frame(data) and set(base.variables) <= set((frame := as_frame(data)).columns):
        columns = [
            frame[name].map(
                {value: base.label_of(name, value) for value in frame[name].dropna().unique()}
            )
            for name in base.variables
        ]
        data = np.transpose([column.to_numpy(float, na_value=np.nan) for column in columns])
    elif is_frame(data) and not isinstance(base.variables, range):
        absent = next(name for name in base.variables if name not in frame.columns)
        raise ValueError(f"The table has no column {absent!r}.")
    values = on_sites(data, model.graph, model.has_covariates)[..., 0]
    plain = np.ma.getdata(values)
    missing = np.ma.getmaskarray(values) | is_missing(plain)
    return with_gaps_filled(
        model, encode_present(plain, missing, model.states, range(model.states))[0], missing, ()
    )


def with_gaps_filled(
    model: Model, labels: Integers, missing: Booleans, shown: tuple[str, ...]
) -> Observed:
    """With a possible label in each gap."""
    if missing.any():
        counts = np.bincount(labels[~missing], minlength=model.states)
        odds = counts if model.base is None else counts + model.base.unary
        labels = np.where(missing, odds.argmax(axis=-1), labels)
    if (base := model.base) is not None:
        is_possible = (base.unary[model.graph.numbers, labels] > -np.inf).all(axis=1)
        for row in np.flatnonzero(is_possible & ~missing.any(axis=1)) if base.factors.size else ():
            is_possible[row] = base.factors.total(labels[row]) > -np.inf
        if not is_possible.all():
            raise ValueError(f"Observation {is_possible.argmin()} is one that the field rules out.")
    return Observed(labels.astype(np.uint8), shown, missing if missing.any() else None)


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
