"""The answers to questions about a field. Each says how far it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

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

    def _table(self, what: str, header: list[str], rows: list[list[str]]) -> Table:
        notes = [f"{_MEANING[self.kind]}, by {self.method}.", *self.notes]
        return Table(f"{what} of {self.model}", header, rows, notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quantity(Answer):
    name: str
    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def table(self) -> Table:
        shown = f"{self.value:.12g}" if self.exact else with_error(self.value, self.error)
        return self._table(self.name.capitalize(), ["quantity", "value"], [[self.name, shown]])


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

    def table(self) -> Table:
        rows = [
            [str(name), " ".join(f"{p:.6f}" for p in own), f"{max(errors):.1g}"]
            for name, own, errors in zip(
                self.variables, self.probabilities, self.errors, strict=True
            )
        ]
        keep = 3 if self.kind == "estimate" else 2
        header = ["variable", "probabilities", "error"][:keep]
        return self._table("Marginals", header, [row[:keep] for row in rows])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Joint(Answer):
    """`probabilities` has an axis for each variable, along which lie its `states`."""

    variables: Sequence[Any]
    states: list[list[Any]]
    probabilities: Floats
    errors: Floats

    def table(self) -> Table:
        cells = zip(product(*self.states), self.probabilities.flat, self.errors.flat, strict=True)
        rows = [[*map(str, cell), with_error(value, error)] for cell, value, error in cells]
        return self._table("Joint distribution", [*map(str, self.variables), "probability"], rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Correlations(Answer):
    """`covariance[i, j]` is that of the labels of `variables[i]` and of site j."""

    variables: Sequence[Any]
    covariance: Floats
    errors: Floats
    correlation: Floats

    def table(self) -> Table:
        rows = [
            [
                str(self.variables[i]),
                str(j),
                with_error(value, self.errors.item(i, j)),
                f"{self.correlation[i, j]:.4f}",
            ]
            for (i, j), value in np.ndenumerate(self.covariance)
        ]
        return self._table("Correlations", ["variable", "site", "covariance", "correlation"], rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Samples(Answer):
    labels: Array

    def table(self) -> Table:
        return self._table("Draws", ["shape"], [[str(self.labels.shape)]])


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

    def table(self) -> Table:
        labels = self.states or self.labels[self.labels >= 0].tolist()
        rows = [[str(name), str(label)] for name, label in zip(self.variables, labels, strict=True)]
        table = self._table("Likeliest state", ["variable", "state"], rows)
        return table._replace(notes=[f"Log score {self.score:.6f}.", *table.notes])
