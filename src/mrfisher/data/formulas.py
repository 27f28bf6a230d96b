"""Design matrices from formulas.

formulaic runs the terms of a formula as Python. A table's column names come from a file, so they
never reach it: each is replaced by a placeholder, and is put back in the names of the results.
"""

import json
import math
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from mrfisher.data.columns import matched, require_categories, tidied
from mrfisher.data.frames import column_named
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.resources import require_memory

MOST_COEFFICIENTS = 2000
OFFSET, TRIALS, WEIGHTS = "(offset)", "(trials)", "(weights)"
"""Values on the sites that have no coefficient."""

_TOKEN = re.compile(
    r"""`(?P<backticks>[^`]+)`
    | Q\(\s*(?P<quote>['"])(?P<in_q>.*?)(?P=quote)\s*\)
    | '[^']*' | "[^"]*"
    | (?<![\w.])(?P<word>[^\W\d]\w*(?:\.\w+)*)
    | (?P<dot>(?<![\w.`)\]])\.(?![\w.`]))
    | (?P<sign>[~^({\[)}\]])""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"mrfisher_column_(\d+)_")


class Formula:
    """A formula such as "present ~ altitude", bound to the columns of a table.

    Args:
        text: On the right, a dot stands for the columns that have no other use. On the left, it
            stands for the only such column.
        reserved: The columns that place the rows.
        extras: Columns for `TRIALS` or `WEIGHTS`. If this is given, the text may also have offset()
            terms, and cbind(successes, failures) as its response.

    Attributes:
        response: The name of a column, or the text of an expression.
        response_columns, covariate_columns: The columns that each side uses, by the formula's
            spelling of their names.
        extras: For each, its expression and the columns that this uses.
    """

    def __init__(
        self,
        text: str,
        frame: Any,
        reserved: Collection[Any] = (),
        extras: Mapping[str, str] | None = None,
    ) -> None:
        self._frame = frame
        self._uses: list[tuple[str, Any]] = []  # For each placeholder, its spelling and column.
        self._folded = {str(name).casefold() for name in frame.columns}
        left, right = _sides(text)
        self.extras: dict[str, tuple[str, list[Any]]] = {}
        if extras is not None:
            left, right = self._without_extras(left, right, extras)
        reserved = [*reserved, *(column for _, column in self._uses)]
        self.response = left.strip("`")
        unused = [name for name in frame.columns if name not in reserved]
        if left == ".":
            self.response = _only(unused)
        self.is_response_a_column = left == "." or self._is_column(self.response) or "(" not in left
        if self.is_response_a_column:
            self._left = self._placeholder(self.response)
        else:
            self._left = self._bound(f"0 + I(1.0 * ({left}))", [])
        self.response_columns = self._used_by(self._left)
        unused = [name for name in unused if name not in self.response_columns.values()]
        self._right = self._bound(right, unused)
        self.covariate_columns = self._used_by(self._right)

    def _used_by(self, side: str) -> dict[str, Any]:
        return dict(self._uses[int(index)] for index in _PLACEHOLDER.findall(side))

    def _without_extras(self, left: str, right: str, columns: Mapping[str, str]) -> tuple[str, str]:
        found = {name: self._placeholder(column) for name, column in columns.items()}
        if pair := re.fullmatch(r"cbind\((.*)\)", left):
            left, *others = _split(pair[1], ",")
            if len(others) != 1 or TRIALS in found:
                raise ValueError("Write cbind(successes, failures), or else give the trials.")
            found[TRIALS] = self._bound(f"({left}) + ({others[0]})", [])
            left = left if self._is_column(left.strip("`")) else f"I({left})"
        terms = _split(right, "+")
        matches = [re.fullmatch(r"offset\s*(\(.*\))\s*(-\s*1)?", term) for term in terms]
        if offsets := [own[1] for own in matches if own]:
            found[OFFSET] = self._bound(" + ".join(offsets), [])
            kept = [
                term if not own else "0"
                for term, own in zip(terms, matches, strict=True)
                if not own or own[2]
            ]
            right = " + ".join(kept) or "1"
        if re.search(r"(?<![\w.`])offset\s*\(", right):
            raise ValueError('An offset is a term of its own, after a plus: "x + offset(log(e))".')
        for name, text in found.items():
            self.extras[name] = f"0 + I(1.0 * ({text}))", list(self._used_by(text).values())
        return left, right

    def extra_values(self, name: str, table: Any, rows: Any) -> Floats:
        side = self.extras[name][0]
        return next(iter(self._evaluated(side, self._columns(side, table, rows))[0].values()))

    def response_values(self, rows: Any) -> Floats:
        """Of a response that is an expression."""
        values, *others = self._evaluated(self._left, self._columns(self._left, self._frame, rows))[
            0
        ].values()
        if others or not np.isfinite(values).all():
            raise ValueError(f"The response {self.response} is not a finite number in some rows.")
        return values

    def design(self, rows: Any) -> dict[str, Floats]:
        """The columns of the design matrix, at these positions in the table."""
        if power := re.search(rf"({_PLACEHOLDER.pattern})\s*\*\*", _outside_calls(self._right)):
            name = self._spelled(power[1])
            raise ValueError(f"In a formula, a power of {name} needs I(), as in I({name}**2).")
        self._fitted = self._columns(self._right, self._frame, rows)
        design, self._spec = self._evaluated(self._right, self._fitted)
        for name, column in design.items():
            if name != "Intercept" and "Intercept" in design and column.min() == column.max():
                raise ValueError(
                    f'The column "{name}" is constant, so it cannot be told from the intercept.'
                )
        return design

    def design_for(self, table: Any, rows: Any) -> dict[str, Floats]:
        """Of another table, with the levels, centres and knots that `design` found."""
        frame = self._columns(self._right, table, rows)
        for placeholder, like in self._fitted.items():
            frame[placeholder] = matched(self._spelled(placeholder), frame[placeholder], like)
        mismatch = optional_module("formulaic", "tables").errors.DataMismatchWarning
        with warnings.catch_warnings(action="error", category=mismatch):
            both = optional_module("pandas", "tables").concat(
                [self._fitted, frame], ignore_index=True
            )
            old, design = (
                self._evaluated(self._right, own, self._spec)[0] for own in (self._fitted, both)
            )
        for name, column in old.items():
            if not np.allclose(design[name][: len(column)], column, 1e-9, 1e-9 * abs(column).max()):
                raise ValueError(
                    f'"{name}" depends on the whole column, so new rows would change its meaning. '
                    "Write center() or scale(), or put the number itself in the formula."
                )
            design[name] = design[name][len(column) :]
        if unusable := [name for name, column in design.items() if not np.isfinite(column).all()]:
            raise ValueError(f'"{unusable[0]}" is not a finite number in some of the new rows.')
        return design

    @property
    def learned(self) -> str:
        """The centres, scales and knots that `design` took from the table, to 9 digits."""
        states = [own for _, own in sorted(self._spec.transform_state.items())]
        text = json.dumps(states, default=lambda own: np.asarray(own).tolist(), skipkeys=True)
        return re.sub(r"\d+\.\d+(e-?\d+)?", lambda number: f"{float(number[0]):.9g}", text)

    def _is_column(self, name: str) -> bool:
        return name.casefold() in self._folded

    def _placeholder(self, name: Any) -> str:
        use = str(name), column_named(self._frame, name)
        if use not in self._uses:
            self._uses.append(use)
        return f"mrfisher_column_{self._uses.index(use)}_"

    def _bound(self, side: str, unused: list[Any]) -> str:
        """One side of the formula, with placeholders for columns."""

        def replaced(token: re.Match[str]) -> str:
            if name := token["backticks"] or token["in_q"]:
                return self._placeholder(name)
            if token["dot"]:
                if len(unused) > MOST_COEFFICIENTS:
                    raise _too_many(len(unused), ".")
                return f"({' + '.join(map(self._placeholder, unused)) or 1})"
            if token["word"] and not re.match(r"\s*=[^=]", side[token.end() :]):
                is_called = side[token.end() :].lstrip().startswith("(")
                return self._bound_word(token["word"], is_called)
            return "**" if token["sign"] == "^" else token[0]  # Python's ^ is exclusive or.

        return _TOKEN.sub(replaced, side)

    def _bound_word(self, word: str, is_called: bool) -> str:
        """A dotted word may be a column, such as Sepal.Length, or start with one: day.dt.month."""
        parts = word.split(".")
        for length in range(len(parts) - is_called, 0, -1):
            name = ".".join(parts[:length])
            is_module = name in ("np", "contr") and length < len(parts)
            if self._is_column(name) and not is_module:
                return ".".join([self._placeholder(name), *parts[length:]])
        return word

    def _spelled(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._uses[int(found[1])][0], text)

    def _columns(self, side: str, table: Any, rows: Any) -> Any:
        """Those that a side uses, under their placeholders."""
        is_logical = bool(re.search(r"[&|~]", side))
        columns = {}
        for placeholder, index in {m[0]: int(m[1]) for m in _PLACEHOLDER.finditer(side)}.items():
            name, column = self._uses[index]
            values = table[column_named(table, column)].iloc[rows].reset_index(drop=True)
            columns[placeholder] = tidied(name, values, is_logical)
        return type(self._frame)(columns, index=range(len(rows)))

    def _evaluated(self, side: str, frame: Any, spec: Any = None) -> tuple[dict[str, Floats], Any]:
        """The columns, and formulaic's record of how it made them. Given that, it does the same."""
        formulaic = optional_module("formulaic", "tables")
        errors = formulaic.errors.FormulaicError, formulaic.errors.DataMismatchWarning
        try:
            if (parsed := spec) is None:
                self._require_usable(parsed := formulaic.Formula(side), frame)
            with np.errstate(all="ignore"):  # A value that is not finite is named by its term.
                matrix = formulaic.model_matrix(parsed, frame, context={}, na_action="ignore")
            values = matrix.to_numpy(float).T
        except (*errors, SyntaxError, TypeError, AttributeError) as error:
            cause = self._spelled(str(error).splitlines()[0])
            hint = ' For new rows, write bs(..., extrapolation="clip").' * ("bounds" in cause)
            raise ValueError(f"The formula cannot be used: {cause}{hint}") from None
        # Whole numbers were made floats, so that they cannot overflow. Levels are named as given.
        names = [self._spelled(re.sub(r"(?<=\d)\.0(?=\])", "", name)) for name in matrix.columns]
        if len(set(names)) < len(names):
            raise ValueError('Two terms have the same name. Rename any column called "Intercept".')
        return dict(zip(names, np.ascontiguousarray(values), strict=True)), matrix.model_spec

    def _require_usable(self, terms: Any, frame: Any) -> None:
        """Refuse text that is no set of categories, and too many coefficients."""
        coefficients = 0
        for term in terms:
            levels = [self._levels(factor.expr, frame) for factor in term.factors]
            coefficients += math.prod(max(count - 1, 1) for count in levels)
            if coefficients > MOST_COEFFICIENTS:
                raise _too_many(coefficients, self._spelled(str(term)))
        require_memory(32 * coefficients * len(frame), "The formula's design matrix")

    def _levels(self, factor: str, frame: Any) -> int:
        placeholders = [found[0] for found in _PLACEHOLDER.finditer(factor)]
        if factor in frame.columns and frame[factor].dtype.kind not in "bf":
            require_categories(self._spelled(factor), frame[factor])
        elif not (placeholders and re.match(rf"C\({placeholders[0]}\s*[,)]", factor)):
            return 1
        return int(frame[placeholders[0]].nunique())


def _sides(text: str) -> tuple[str, str]:
    tildes = [token.start() for token in _TOKEN.finditer(text) if token["sign"] == "~"]
    left, right = (text[: tildes[0]].strip(), text[tildes[0] + 1 :].strip()) if tildes else ("", "")
    if not (left and right):
        raise ValueError(f'The formula needs the form "response ~ covariates", not {text!r}.')
    return left, right


def _split(text: str, sign: str) -> list[str]:
    """At each such sign that is outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == sign and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def _only(unused: list[Any]) -> Any:
    if len(unused) != 1:
        raise ValueError(
            f"Say which of {', '.join(map(str, unused[:30])) or 'the columns'} holds the labels, "
            'with a formula (--formula) such as "present ~ altitude" or "present ~ 1".'
        )
    return unused[0]


def _outside_calls(side: str) -> str:
    """The formula without its Python expressions."""
    kept, inside = [], list[bool]()
    for previous, character in zip(" " + side, side, strict=False):
        if character in "({":
            inside.append(character == "{" or previous.isalnum() or previous == "_")
        if not any(inside):
            kept.append(character)
        if character in ")}" and inside:
            inside.pop()
    return "".join(kept)


def _too_many(count: int, term: str) -> TooLargeError:
    return TooLargeError(
        f'With "{term}" the formula has {count:,} coefficients, past the limit of '
        f"{MOST_COEFFICIENTS:,}. Leave out any column of names or ids."
    )
