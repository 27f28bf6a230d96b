"""The result of learning which variables are joined."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mrfisher.graphs.sites import counted
from mrfisher.models.field import Field
from mrfisher.models.records import field_from, field_record
from mrfisher.plot.graphs import draw_couplings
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
            a binary network, its coupling.
        cliques: The maximal cliques of a decomposable model; otherwise None.
        log_likelihood: The data's log-likelihood under a decomposable model; otherwise None.
        parameters: The number of free parameters.
        observations: The number of rows in the data.
        method: How the graph was chosen.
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

    _index_columns = 2

    @property
    def field(self) -> Field:
        if self._field is None:
            raise ValueError("mrfisher 0.1 did not save the field. Learn the structure again.")
        return self._field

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
        return {"first": first, "second": second, "strength": self.strengths}

    def table(self) -> Table:
        rows = [
            [str(a), str(b), f"{s:.4g}"]
            for (a, b), s in zip(self.edges, self.strengths, strict=True)
        ]
        note = f"Method: {self.method}. {counted(self.parameters, 'parameter')}."
        note += "" if self.log_likelihood is None else f" Log-likelihood {self.log_likelihood:.4f}."
        sizes = counted(len(self.edges), "edge"), len(self.variables), self.observations
        title = "{} among {} variables, from {:,} observations".format(*sizes)
        return Table(title, ["variable", "variable", "strength"], rows, [note])
