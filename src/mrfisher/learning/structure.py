"""The result of learning which variables are joined."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mrfisher.estimators.network_report import as_networkx
from mrfisher.graphs.sites import counted
from mrfisher.learning.log_linear import log_linear
from mrfisher.models.family import Family
from mrfisher.models.field import Field
from mrfisher.models.networks import network
from mrfisher.models.records import field_from, field_record
from mrfisher.plot.graphs import draw_couplings
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.reporting import Result, Table
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Result):
    """A learned graph, with the distribution that was fitted on it.

    Attributes:
        field: The fitted distribution, with the data's names and values.
        variables: The names of the data's columns.
        edges: The pairs of variables that are joined.
        strengths: For each edge, the log-likelihood that the pair alone would gain from it; or in
            a sparse network, its coupling or partial correlation.
        cliques: The maximal cliques of a decomposable model; otherwise None.
        log_likelihood: The data's log-likelihood under a decomposable model; otherwise None.
        parameters: The number of free parameters.
        observations: The number of rows in the data.
        method: How the graph was chosen.
        kind, model, theta: For a sparse network: its kind, its model on these edges, and the fit.
        penalty, criterion: The graphical lasso's penalty and, without a refit, its extended BIC.
        stability: (variables, variables) the share of the resamples in which each pair was joined.
    """

    _field: Field | None
    variables: list[Any]
    edges: list[tuple[Any, Any]]
    strengths: list[float]
    cliques: list[tuple[Any, ...]] | None
    log_likelihood: float | None
    parameters: int
    observations: int
    method: str
    version: str = __version__
    kind: str | None = None
    theta: Floats | None = None
    penalty: float | None = None
    criterion: float | None = None
    stability: Floats | None = None
    notes: tuple[str, ...] = ()

    _index_columns = 2

    @property
    def field(self) -> Field:
        if self.kind == "gaussian":
            raise ValueError("A Gaussian network has no discrete field. Use model and theta.")
        if self._field is None:
            raise ValueError("mrfisher 0.1 did not save the field. Learn the structure again.")
        return self._field

    @property
    def model(self) -> Family:
        if self.kind is None:
            return log_linear(self.field).model
        if self.kind == "gaussian":
            from mrfisher.gaussian.network import gaussian_network

            return gaussian_network(self.variables, self.edges)
        return network(self.variables, self.edges, states=self.field.sizes)

    def to_networkx(self) -> Any:
        """The graph, with each edge's strength as its `weight`."""
        return as_networkx(self.variables, self.edges, {"weight": self.strengths, **self._chosen()})

    def _chosen(self) -> dict[str, list[float]]:
        if self.stability is None:
            return {}
        place = {name: at for at, name in enumerate(self.variables)}
        return {"chosen": [float(self.stability[place[a], place[b]]) for a, b in self.edges]}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"field": self._field and field_record(self._field)}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        result = super().from_dict(record | {"_field": None})
        return replace(result, _field=field_from(record["field"]) if record.get("field") else None)

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw the graph, with each edge as wide as its strength.

        Args:
            path: A PNG, SVG or PDF file to save the figure in.
            ax: The Axes to draw on. By default, those of a new figure.

        Returns:
            The Axes.
        """
        target, names = None if path is None else Path(path), self.variables
        return draw_couplings(names, self.edges, self.strengths, self.table().title, ax, target)

    def _columns(self) -> dict[str, Any]:
        first, second = ([edge[end] for edge in self.edges] for end in (0, 1))
        return {"first": first, "second": second, "strength": self.strengths, **self._chosen()}

    def table(self) -> Table:
        rows = [
            [str(a), str(b), f"{s:.4g}", *(f"{share:.0%}" for share in chosen)]
            for a, b, s, *chosen in zip(*self._columns().values(), strict=True)
        ]
        note = f"Method: {self.method}. {counted(self.parameters, 'parameter')}."
        note += "" if self.log_likelihood is None else f" Log-likelihood {self.log_likelihood:.4f}."
        sizes = counted(len(self.edges), "edge"), len(self.variables), self.observations
        title = "{} among {} variables, from {:,} observations".format(*sizes)
        note += "" if self.penalty is None else f" Penalty {self.penalty:.6g}."
        note += "" if self.criterion is None else f" Extended BIC {self.criterion:.3f}."
        strength = "partial correlation" if self.kind == "gaussian" else "strength"
        header = ["variable", "variable", strength, *self._chosen()]
        return Table(title, header, rows, [note, *self.notes])
