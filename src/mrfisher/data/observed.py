"""A user's labels, checked against a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.items import item_gaps, item_labels, ordered_categories
from mrfisher.data.labels import distinct_values, encode_present, is_missing, negative_codes
from mrfisher.data.observations import on_sites
from mrfisher.data.rasters import as_raster, is_image
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.networks import Network, columns_of
from mrfisher.runtime.arrays import Array, Booleans, Integers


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
