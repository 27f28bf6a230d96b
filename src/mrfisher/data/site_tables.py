"""A table with a row for each site, read through a formula."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mrfisher.data.cells import MISSING_WORDS, NO_DATA_CODES
from mrfisher.data.columns import as_numbers
from mrfisher.data.formulas import Formula
from mrfisher.data.frames import as_frame, column_named
from mrfisher.data.labels import is_missing
from mrfisher.data.placement import Placement, Plot, with_index_as_column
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
    """The response's `values` and the columns of the `design`, in the order of the sites.

    Attributes:
        shifts: What was taken from each column of the design, by its name in the formula.
        design: The formula's extras come last.
    """

    frame: Any
    terms: Formula
    placement: Placement
    plots: list[Plot]
    values: Array
    unseen: Booleans
    coding: Sequence[Any] | None
    design: dict[str, Floats]
    shifts: dict[str, float]
    notes: tuple[str, ...]
    rows: Rows

    def with_rows(self, new: Any, joins: bool, graph: Any) -> tuple[SiteTable, Integers]:
        """The sites and design for another table, and for each site its number here, or −1.

        Args:
            joins: Whether this table's other sites, in the same groups, stay around the new ones.
                On the same graph they always do.
            graph: In place of this table's.
        """
        placement, pandas = self.placement, optional_module("pandas", "tables")
        if graph is not None:
            placement = placement._replace(graph=graph).checked(self.frame)
        if not len(new):
            raise ValueError("new_data has no rows.")
        places = placement.columns_of(new)
        gaps = [_gaps_in(new[column_named(new, c)]) for c in self.terms.covariate_columns.values()]
        kept = ~np.any([np.zeros(len(new)), *gaps], axis=0)
        if not kept.any():
            raise ValueError("Every row of new_data lacks some covariate.")
        design = np.full((len(self.design), len(new)), np.nan)
        found = self.terms.design_for(new, np.flatnonzero(kept))
        design[: len(found), kept] = np.reshape(
            [column - self.shifts[name] for name, column in found.items()], (-1, kept.sum())
        )
        design[len(found) :] = np.reshape(list(_extras(self.terms, new).values()), (-1, len(new)))
        sources = np.full(len(new), -1)
        if joins or (placement.graph is not None and graph is None):
            old = self.frame[placement.columns].iloc[self.rows.of_sites]
            keys = placement.keys(pandas.concat([places, old]))
            site_at = {key: site for site, key in enumerate(keys[len(new) :])}
            groups = {group for group, _ in keys[: len(new)]}
            if joins and not groups & {group for group, _ in site_at}:
                raise ValueError(
                    f'given_data needs rows of new_data in some known "{placement.groups}".'
                )
            sources = np.array([site_at.pop(key, -1) for key in keys[: len(new)]])
            others = [site for (group, _), site in site_at.items() if group in groups]
            places = pandas.concat([places, old.iloc[others]])
            design = np.hstack([design, np.array(list(self.design.values()))[:, others]])
            sources, kept = (
                np.append(sources, others).astype(int),
                np.pad(kept, (0, len(others)), constant_values=True),
            )
            if placement.graph is not None:  # Rows that were left out are still among its nodes.
                rest = self.frame[placement.columns]
                listed = set(placement.keys(places))
                is_absent = [k not in listed and k[0] in groups for k in placement.keys(rest)]
                places = pandas.concat([places, rest[is_absent]])
                kept = np.pad(kept, (0, sum(is_absent)))
        plots = placement.plots(places, kept)
        rows = np.concatenate([plot.rows for plot in plots])
        columns = dict(zip(self.design, design[:, rows], strict=True))
        return self._replace(plots=plots, design=columns, rows=Rows(new.index, rows)), sources[rows]

    def numbers(self) -> Floats:
        numbers, seen = np.full(len(self.values), np.nan), self.values[~self.unseen]
        if seen.dtype.kind not in "biuf":
            texts, index, counts = np.unique(
                seen.astype(str), return_inverse=True, return_counts=True
            )
            if (found := as_numbers(self.terms.response, texts.tolist(), counts)) is None:
                raise ValueError(f"The response must be numbers, but it holds {str(texts[0])!r}.")
            seen = found[index]
        numbers[~self.unseen] = seen
        return numbers


def read_site_table(
    formula: str,
    data: Any,
    placement: Placement,
    drop_missing: Dropping,
    coding: Sequence[Any] | None,
    extras: Mapping[str, str] | None = None,
) -> SiteTable:
    frame = as_frame(data)
    if (
        placement.graph is not None
        and placement.id is None
        and frame.index.name not in frame.columns
    ):
        placement = placement._replace(id=frame.index.name)
    frame = with_index_as_column(frame, placement.id)
    if drop_missing not in (False, True, "covariates"):
        raise ValueError('drop_missing must be False, True or "covariates".')
    if not len(frame):
        raise ValueError("The table has no rows.")
    placement = placement.checked(frame)
    terms = Formula(formula, frame, placement.columns, extras)
    outcome = _response(frame, terms)
    values = outcome.to_numpy()
    if coding is None and outcome.dtype.name == "category":
        coding = list(outcome.cat.remove_unused_categories().cat.categories)
    unseen = _gaps_in(outcome) if coding is NUMBERS else is_missing(values, coding)
    gaps = {name: _gaps_in(frame[column]) for name, column in terms.covariate_columns.items()}
    kept = _kept_rows({terms.response: unseen & (drop_missing is True)} | gaps, drop_missing)

    plots = placement.plots(frame, kept)
    rows = np.concatenate([plot.rows for plot in plots])
    left_out = int((~kept).sum())
    notes = (f"Left out {counted(left_out, 'row')} with missing values.",) if left_out else ()
    design, shifts = _centered(terms.design(rows))
    design |= {name: own[rows] for name, own in _extras(terms, frame).items()}
    seen = values[rows], unseen[rows], coding
    return SiteTable(
        frame, terms, placement, plots, *seen, design, shifts, notes, Rows(frame.index, rows)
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


def _extras(terms: Formula, frame: Any) -> dict[str, Floats]:
    """Offsets and the like, with NaN where their sources are missing."""
    found = {}
    for name, (_, columns) in terms.extras.items():
        gaps = [_gaps_in(frame[column_named(frame, column)]) for column in columns]
        seen = np.flatnonzero(~np.any([np.zeros(len(frame)), *gaps], axis=0))
        found[name] = np.full(len(frame), np.nan)
        found[name][seen] = terms.extra_values(name, frame, seen)
    return found


def _kept_rows(gaps: dict[str, Booleans], drop_missing: Dropping) -> Booleans:
    kept: Booleans = ~np.any(list(gaps.values()), axis=0)
    if not (kept.all() or drop_missing) or not kept.any():
        counts = ", ".join(f'{gap.sum():,} in "{name}"' for name, gap in gaps.items() if gap.any())
        raise ValueError(
            f"Values are missing: {counts}. To leave just those rows out "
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


def _centered(design: dict[str, Floats]) -> tuple[dict[str, Floats], dict[str, float]]:
    """Shift a covariate, such as a northing, that rounding could not tell from the intercept."""
    centered, shifts = {}, dict.fromkeys(design, 0.0)
    for name, column in design.items():
        if abs(column).max() > LARGEST_NUMBER:
            raise ValueError(f'The covariate "{name}" has a value beyond {LARGEST_NUMBER:g}.')
        if "Intercept" in design and 0 < _FAR_FROM_ZERO * column.std() < abs(column.mean()):
            shifts[name] = middle = round(
                float(column.mean()), -math.floor(math.log10(column.std()))
            )
            name, column = f"{name} {'-+'[middle < 0]} {abs(middle):.15g}", column - middle
        centered[name] = column
    return centered, shifts
