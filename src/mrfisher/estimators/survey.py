"""A table with a row for each site, read through a formula."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mrfisher.estimators.labels import MISSING_WORDS, NO_DATA_CODES, is_missing
from mrfisher.estimators.placement import column_named, place_by_coordinates, place_by_id
from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.reporting import as_number

_FAR_FROM_ZERO, _LARGEST_CODE = 100, 1000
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


class Survey(NamedTuple):
    """The response's `values` and the columns of the `design`, in the order of the sites."""

    sites: Sites
    values: Array
    unseen: Booleans
    coding: Sequence[Any] | None
    design: dict[str, Floats]
    notes: tuple[str, ...]
    rows: Rows

    def numbers(self) -> Floats:
        seen = self.values[~self.unseen]
        if seen.dtype.kind not in "biuf" and (
            words := [v for v in seen if as_number(str(v)) is None]
        ):
            raise ValueError(f"The response must be numbers, but it holds {words[0]!r}.")
        return np.where(self.unseen, np.nan, self.values).astype(float)


def read_survey(
    formula: str,
    data: Any,
    where: tuple[Any, Any, Any],
    drop_missing: Dropping,
    coding: Sequence[Any] | None,
    lattice: dict[str, Any],
) -> Survey:
    """`where` has the coordinates, the graph and the id of `autologistic`."""
    coordinates, graph, id = where
    frame = optional_module("pandas", "tables").DataFrame(data)
    response, tilde, covariates = formula.partition("~")
    if not (tilde and response.strip() and covariates.strip()):
        raise ValueError(f'The formula needs the form "response ~ covariates", not {formula!r}.')
    if graph is not None and id is None and frame.index.name not in (None, *frame.columns):
        id, frame = frame.index.name, frame.reset_index(drop=False).set_axis(frame.index)
    if (coordinates is None) == (graph is None) or (graph is None) != (id is None):
        raise ValueError("Say where the rows are: give coordinates, or else both graph and id.")
    if drop_missing not in (False, True, "covariates"):
        raise ValueError('drop_missing must be False, True or "covariates".')
    outcome, sources = _response(frame, response.strip())
    values = outcome.to_numpy()
    if coding is None and outcome.dtype.name == "category":
        coding = list(outcome.cat.remove_unused_categories().cat.categories)
    places = np.atleast_1d(str(id) if coordinates is None else coordinates)
    taken = [column_named(frame, name) for name in (*sources, *places)]
    others = " + ".join(f"`{name}`" for name in frame.columns if name not in taken)
    covariates = re.sub(r"(?<![\w.`])\.(?![\w.`])", lambda _: f"({others or 1})", covariates)
    used = _used_columns(frame, covariates)
    unseen = _gaps_in(outcome) if coding is NUMBERS else is_missing(values, coding)
    gaps = {name: _gaps_in(used[name]) for name in used}
    kept = _kept_rows({response.strip(): unseen & (drop_missing is True)} | gaps, drop_missing)

    sites: Sites
    if coordinates is not None:
        sites, rows = place_by_coordinates(frame, coordinates, kept, lattice)
    else:
        whole = graph if isinstance(graph, Graph) else Graph(graph)
        sites, rows = place_by_id(frame, str(id), whole, kept)
    left_out = int((~kept).sum())
    notes = (f"Left out {counted(left_out, 'row')} with missing values.",) if left_out else ()
    design = _centered(_design(covariates, used.iloc[rows]))
    return Survey(sites, values[rows], unseen[rows], coding, design, notes, Rows(frame.index, rows))


def _response(frame: Any, response: str) -> tuple[Any, list[str]]:
    """A column, or an expression such as np.log(crime); and the columns that it comes from."""
    if "(" not in response or response.strip("`") in frame.columns:
        name = column_named(frame, response.strip("`"))
        return frame[name], [name]
    used = _used_columns(frame, response)
    is_seen = ~np.any([_gaps_in(used[name]) for name in used], axis=0)
    (seen,) = _design(f"0 + I(1.0 * {response})", used[is_seen]).values()
    if not np.isfinite(seen).all():
        raise ValueError(f"The response {response} is not finite in some rows.")
    values = np.full(len(frame), np.nan)
    values[is_seen] = seen
    return frame.assign(values=values)["values"], list(used)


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
        return (column.isna() | column.isin(NO_DATA_CODES)).to_numpy()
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


def _used_columns(frame: Any, covariates: str) -> Any:
    """The columns that the formula mentions, spelt as it spells them."""
    known = {str(name).casefold() for name in frame.columns}
    # Quoted names, and bare ones that are not calls, attributes or keyword arguments.
    words = re.findall(
        r"(?:`|Q\(['\"])([^`'\"]+)[`'\"]|(?<![\w.'\"])([^\W\d]\w*(?:\.\w+)*)(?![\w.]|\s*(?:\(|=[^=]))",
        covariates,
    )
    names = dict.fromkeys(quoted or bare for quoted, bare in words)
    columns = {name: frame[column_named(frame, name)] for name in names if name.casefold() in known}
    return type(frame)(columns, index=frame.index)


def _design(covariates: str, frame: Any) -> dict[str, Floats]:
    formulaic = optional_module("formulaic", "tables")
    frame = frame.assign(**{name: _tidied(name, column) for name, column in frame.items()})
    try:
        with np.errstate(all="ignore"):  # A value that is not finite is named by its term.
            matrix = formulaic.model_matrix(
                covariates, frame.reset_index(drop=True), context={}, na_action="ignore"
            )
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula cannot be used: {str(error).splitlines()[0]}") from None
    design = {name: column.to_numpy(float) for name, column in matrix.items()}
    for name, column in design.items():
        if name != "Intercept" and "Intercept" in design and column.min() == column.max():
            raise ValueError(
                f'The column "{name}" is constant, so it cannot be told from the intercept.'
            )
    return design


def _tidied(name: str, column: Any) -> Any:
    """Text with one spelling for each category, whatever its letter case."""
    if column.dtype.name == "category":
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "biuf":  # Powers of large whole numbers would overflow.
        return column.astype(float) if column.abs().max() > _LARGEST_CODE else column
    # A stray word would silently turn a column of numbers into hundreds of categories.
    words = [value for value in column if as_number(str(value)) is None]
    if 0 < 2 * len(words) < len(column):
        raise ValueError(f'The column "{name}" holds numbers, and also {words[0]!r}: correct it.')
    if not words:
        return column.astype(float)

    def key(value: Any) -> str:
        return unicodedata.normalize("NFKC", str(value)).strip().casefold()

    spelling = {key(value): str(value).strip() for value in column.unique()[::-1]}
    ordered = [spelling[folded] for folded in sorted(spelling)]
    categories = optional_module("pandas", "tables").CategoricalDtype(ordered)
    return column.map(lambda value: spelling[key(value)]).astype(categories)
