"""The answers to questions about a field. Each says how far it can be trusted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any, Literal

import numpy as np

from mrfisher.models.model import made_distinct
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__

type Kind = Literal["exact", "estimate", "approximation"]

_MEANING = {
    "exact": "Exact",
    "estimate": "An estimate with its standard error",
    "approximation": "An APPROXIMATION of unknown accuracy",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer(Result):
    """`kind` is "exact", "estimate" or "approximation". The last has NaN for its errors."""

    kind: Kind
    method: str
    notes: tuple[str, ...] = ()
    model: str
    seed: int
    version: str = __version__

    @property
    def exact(self) -> bool:
        return self.kind == "exact"

    def _table(self, what: str, header: list[str], rows: Iterable[list[str]], size: int) -> Table:
        notes = [f"{_MEANING[self.kind]}, by {self.method}.", *self.notes]
        return Table(f"{what} of {self.model}", header, rows, notes, size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quantity(Answer):
    name: str
    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def _columns(self) -> dict[str, Any]:
        return {"quantity": [self.name], "value": [self.value], "error": [self.error]}

    def table(self) -> Table:
        shown = f"{self.value:.12g}" if self.exact else with_error(self.value, self.error)
        return self._table(self.name.capitalize(), ["quantity", "value"], [[self.name, shown]], 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Marginals(Answer):
    """`probabilities[site][state]`: an array, or a list if the variables' numbers of states differ.

    Indexing the result itself takes a variable's name.
    """

    variables: Sequence[Any]
    probabilities: Floats | list[Floats]
    errors: Floats | list[Floats]

    def __getitem__(self, variable: Any) -> Floats:
        if variable not in self.variables:
            raise KeyError(f"The field has no variable {variable!r}.")
        return self.probabilities[self.variables.index(variable)]

    def _columns(self) -> dict[str, Any]:
        """A column for each state, with 0 past a variable's own number of them."""
        chances, errors = map(_rectangular, (self.probabilities, self.errors))
        columns = {str(state): own for state, own in enumerate(chances.T)}
        return {"variable": list(self.variables), **columns, "error": errors.max(axis=1)}

    def table(self) -> Table:
        keep = 3 if self.kind == "estimate" else 2
        rows = (
            [str(name), " ".join(f"{p:.6f}" for p in own), f"{max(errors):.1g}"][:keep]
            for name, own, errors in zip(
                self.variables, self.probabilities, self.errors, strict=True
            )
        )
        header = ["variable", "probabilities", "error"][:keep]
        return self._table("Marginals", header, rows, len(self.variables))


def _rectangular(rows: Floats | list[Floats]) -> Floats:
    if isinstance(rows, np.ndarray):
        return rows
    return np.transpose(list(zip_longest(*rows, fillvalue=0.0)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Joint(Answer):
    """`probabilities` has an axis for each variable, along which lie its `states`."""

    variables: Sequence[Any]
    states: list[list[Any]]
    probabilities: Floats
    errors: Floats

    @property
    def _index_columns(self) -> int:  # type: ignore[override]
        return len(self.variables)

    def _columns(self) -> dict[str, Any]:
        names = made_distinct(["probability", "error", *map(str, self.variables)])[2:]
        cells = dict(zip(names, zip(*product(*self.states), strict=True), strict=True))
        return cells | {"probability": self.probabilities.ravel(), "error": self.errors.ravel()}

    def table(self) -> Table:
        cells = zip(product(*self.states), self.probabilities.flat, self.errors.flat, strict=True)
        rows = ([*map(str, cell), with_error(value, error)] for cell, value, error in cells)
        header = [*map(str, self.variables), "probability"]
        return self._table("Joint distribution", header, rows, self.errors.size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Correlations(Answer):
    """`covariance[i, j]` is that of the labels of `variables[i]` and of site j."""

    variables: Sequence[Any]
    covariance: Floats
    errors: Floats
    correlation: Floats

    _index_columns = 2

    def _columns(self) -> dict[str, Any]:
        chosen, sites = np.indices(self.covariance.shape).reshape(2, -1)
        return {
            "variable": [self.variables[i] for i in chosen.tolist()],
            "site": sites,
            "covariance": self.covariance.ravel(),
            "error": self.errors.ravel(),
            "correlation": self.correlation.ravel(),
        }

    def table(self) -> Table:
        rows = (
            [
                str(self.variables[i]),
                str(j),
                with_error(value, self.errors.item(i, j)),
                f"{self.correlation[i, j]:.4f}",
            ]
            for (i, j), value in np.ndenumerate(self.covariance)
        )
        header = ["variable", "site", "covariance", "correlation"]
        return self._table("Correlations", header, rows, self.covariance.size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Samples(Answer):
    labels: Array

    def _columns(self) -> dict[str, Any]:
        """A column for each site, in order."""
        rows = self.labels.reshape(len(self.labels), -1)
        sites = {str(site): own for site, own in enumerate(rows.T[rows[0] >= 0])}
        return {"draw": np.arange(len(rows)), **sites}

    def table(self) -> Table:
        return self._table("Draws", ["shape"], [[str(self.labels.shape)]], 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelling(Answer):
    """`score` is the log of the product of the factors. `optimal` means that none is higher.

    `states` names each variable's label, where the field has names for them.
    """

    variables: Sequence[Any]
    states: list[Any] | None
    labels: Integers
    score: float
    optimal: bool

    @property
    def _named(self) -> Any:
        return self.states or self.labels[self.labels >= 0]

    def _columns(self) -> dict[str, Any]:
        return {"variable": list(self.variables), "state": self._named}

    def table(self) -> Table:
        rows = ([str(a), str(b)] for a, b in zip(self.variables, self._named, strict=True))
        table = self._table("Likeliest state", ["variable", "state"], rows, len(self.variables))
        return table._replace(notes=[f"Log score {self.score:.6f}.", *table.notes])
