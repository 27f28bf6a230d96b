"""A table with a row for each site, read through a formula."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.labels import MISSING_WORDS, NO_DATA_CODES, is_missing
from mrfisher.estimators.placement import column_named, place_by_coordinates, place_by_id
from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted
from mrfisher.runtime.arrays import Array, Booleans, Floats
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.reporting import as_number

_FAR_FROM_ZERO = 100
NUMBERS = ()
"""The coding of a response that is not labels."""


class Survey(NamedTuple):
    """The response's `values` and the columns of the `design`, in the order of the sites."""

    sites: Sites
    values: Array
    unseen: Booleans
    coding: Sequence[Any] | None
    design: dict[str, Floats]
    notes: tuple[str, ...]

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
    drop_missing: bool,
    coding: Sequence[Any] | None,
    lattice: dict[str, Any],
) -> Survey:
    """`where` has the coordinates, the graph and the id of `autologistic`."""
    coordinates, graph, id = where
    frame = optional_module("pandas", "tables").DataFrame(data)
    response, tilde, covariates = formula.partition("~")
    if not (tilde and response.strip() and covariates.strip()):
        raise ValueError(f'The formula needs the form "response ~ covariates", not {formula!r}.')
    if (coordinates is None) == (graph is None) or (graph is None) != (id is None):
        raise ValueError("Say where the rows are: give coordinates, or else both graph and id.")
    outcome = frame[column_named(frame, response.strip().strip("`"))]
    values = outcome.to_numpy()
    if coding is None and outcome.dtype.name == "category":
        coding = list(outcome.cat.remove_unused_categories().cat.categories)
    taken = [
        outcome.name,
        *(
            column_named(frame, name)
            for name in np.atleast_1d(str(id) if coordinates is None else coordinates)
        ),
    ]
    others = " + ".join(f"`{name}`" for name in frame.columns if name not in taken)
    covariates = re.sub(r"(?<![\w.`])\.(?![\w.`])", lambda _: f"({others or 1})", covariates)
    used = _used_columns(frame, covariates)
    unseen = _gaps_in(outcome) if coding is NUMBERS else is_missing(values, coding)
    gaps = {response.strip(): unseen & drop_missing} | {name: _gaps_in(used[name]) for name in used}
    kept = ~np.any(list(gaps.values()), axis=0)
    if not (kept.all() or drop_missing) or not kept.any():
        counts = ", ".join(f'{gap.sum():,} in "{name}"' for name, gap in gaps.items() if gap.any())
        raise ValueError(
            f"Values are missing: {counts or 'there are no rows'}. To leave those rows out of "
            "the field, use drop_missing=True (--drop-missing)."
        )

    sites: Sites
    if coordinates is not None:
        sites, rows = place_by_coordinates(frame, coordinates, kept, lattice)
    else:
        sites, rows = place_by_id(
            frame, str(id), graph if isinstance(graph, Graph) else Graph(graph), kept
        )
    notes = (f"Left out {counted(int((~kept).sum()), 'row')} with missing values.",) * (
        not kept.all()
    )
    design = _centered(_design(covariates, used.iloc[rows]))
    return Survey(sites, values[rows], unseen[rows], coding, design, notes)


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
    if column.dtype.kind in "biuf":
        return column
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
