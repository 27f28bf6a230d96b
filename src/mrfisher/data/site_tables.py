"""A table with a row for each site, read through a formula."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mrfisher.data.cells import MISSING_WORDS, NO_DATA_CODES
from mrfisher.data.formulas import Formula, as_numbers
from mrfisher.data.frames import as_frame, column_named
from mrfisher.data.labels import is_missing
from mrfisher.data.placement import place_by_coordinates, place_by_id
from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.extras import optional_module

_FAR_FROM_ZERO = 100
NUMBERS = ()
"""The coding of a response that is not labels."""


type Dropping = bool | Literal["covariates"]


class Rows(NamedTuple):
    """A table's index, and the position in it of each site's row."""

    names: Any
    of_sites: Integers

    def frame(self, columns: dict[str, Floats]) -> Any:
        """Values on the sites, in the table's order. Rows that were left out get NaN."""
        frame = optional_module("pandas", "tables").DataFrame(columns, self.of_sites)
        return frame.reindex(range(len(self.names))).set_axis(self.names)


class SiteTable(NamedTuple):
    """The response's `values` and the columns of the `design`, in the order of the sites."""

    sites: Sites
    values: Array
    unseen: Booleans
    coding: Sequence[Any] | None
    design: dict[str, Floats]
    notes: tuple[str, ...]
    rows: Rows

    def numbers(self) -> Floats:
        numbers, seen = np.full(len(self.values), np.nan), self.values[~self.unseen]
        if seen.dtype.kind not in "biuf":
            texts, index, counts = np.unique(
                seen.astype(str), return_inverse=True, return_counts=True
            )
            if (found := as_numbers("response", texts.tolist(), counts)) is None:
                raise ValueError(f"The response must be numbers, but it holds {str(texts[0])!r}.")
            seen = found[index]
        numbers[~self.unseen] = seen
        return numbers


def read_site_table(
    formula: str,
    data: Any,
    where: tuple[Any, Any, Any],
    drop_missing: Dropping,
    coding: Sequence[Any] | None,
    lattice: dict[str, Any],
) -> SiteTable:
    """`where` has the coordinates, the graph and the id of `autologistic`."""
    coordinates, graph, id = where
    frame = as_frame(data)
    if graph is not None and id is None and frame.index.name not in (None, *frame.columns):
        id, frame = frame.index.name, frame.reset_index(drop=False).set_axis(frame.index)
    if (coordinates is None) == (graph is None) or (graph is None) != (id is None):
        raise ValueError("Say where the rows are: give coordinates, or else both graph and id.")
    if drop_missing not in (False, True, "covariates"):
        raise ValueError('drop_missing must be False, True or "covariates".')
    places = [id] if coordinates is None else np.atleast_1d(np.array(coordinates, object))
    terms = Formula(formula, frame, [column_named(frame, name) for name in places])
    outcome = _response(frame, terms)
    values = outcome.to_numpy()
    if coding is None and outcome.dtype.name == "category":
        coding = list(outcome.cat.remove_unused_categories().cat.categories)
    unseen = _gaps_in(outcome) if coding is NUMBERS else is_missing(values, coding)
    gaps = {name: _gaps_in(frame[column]) for name, column in terms.covariate_columns.items()}
    kept = _kept_rows({terms.response: unseen & (drop_missing is True)} | gaps, drop_missing)

    sites: Sites
    if coordinates is not None:
        sites, rows = place_by_coordinates(frame, coordinates, kept, lattice)
    else:
        whole = graph if isinstance(graph, Graph) else Graph(graph)
        sites, rows = place_by_id(frame, str(id), whole, kept)
    left_out = int((~kept).sum())
    notes = (f"Left out {counted(left_out, 'row')} with missing values.",) if left_out else ()
    design = _centered(terms.design(rows))
    return SiteTable(
        sites, values[rows], unseen[rows], coding, design, notes, Rows(frame.index, rows)
    )


def _response(frame: Any, terms: Formula) -> Any:
    """A column, or an expression such as np.log(crime), which is missing where its sources are."""
    sources = [frame[column] for column in terms.response_columns.values()]
    if terms.is_response_a_column:
        return sources[0]
    seen = np.flatnonzero(~np.any([np.zeros(len(frame)), *map(_gaps_in, sources)], axis=0))
    values = np.full(len(frame), np.nan)
    values[seen] = terms.response_values(seen)
    return optional_module("pandas", "tables").Series(values)


def _kept_rows(gaps: dict[str, Booleans], drop_missing: Dropping) -> Booleans:
    kept: Booleans = ~np.any(list(gaps.values()), axis=0)
    if not (kept.all() or drop_missing) or not kept.any():
        counts = ", ".join(f'{gap.sum():,} in "{name}"' for name, gap in gaps.items() if gap.any())
        raise ValueError(
            f"Values are missing: {counts or 'there are no rows'}. To leave just those rows out "
            'of the field, use drop_missing="covariates" (--drop-missing-covariates).'
        )
    return kept


def _gaps_in(column: Any) -> Any:
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        return np.isnan(numbers) | np.isin(numbers, list(NO_DATA_CODES))
    return (
        column.isna() | column.astype(str).str.strip().str.casefold().isin(MISSING_WORDS)
    ).to_numpy()


def _centered(design: dict[str, Floats]) -> dict[str, Floats]:
    """Shift a covariate, such as a northing, that rounding could not tell from the intercept."""
    centered = {}
    for name, column in design.items():
        if abs(column).max() > LARGEST_NUMBER:
            raise ValueError(f'The covariate "{name}" has a value beyond {LARGEST_NUMBER:g}.')
        if "Intercept" in design and 0 < _FAR_FROM_ZERO * column.std() < abs(column.mean()):
            middle = round(float(column.mean()), -math.floor(math.log10(column.std())))
            name, column = f"{name} {'-+'[middle < 0]} {abs(middle):.15g}", column - middle
        centered[name] = column
    return centered
