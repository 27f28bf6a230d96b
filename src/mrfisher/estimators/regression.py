"""Autologistic regression: a formula and a table with a row for each site."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mrfisher.estimators.fit import fit
from mrfisher.estimators.labels import encode_present
from mrfisher.estimators.result import Fit
from mrfisher.estimators.survey import read_survey
from mrfisher.graphs import Graph
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement, Count, Term
from mrfisher.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """A model with its data, as labels with −1 for none, or as numbers if there is no `coding`."""

    model: Family
    labels: Array
    coding: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def fit(self, method: str = "mle", **options: Any) -> Fit:
        """Takes the arguments of `mrfisher.fit`."""
        options.setdefault("coding", range(len(self.coding)) or None)
        result = fit(self.model, self.labels, method, **options)
        return replace(result, coding=self.coding, notes=(*self.notes, *result.notes))


def autologistic(
    formula: str,
    data: Any,
    coordinates: Sequence[str] | None = None,
    graph: Any = None,
    id: str | None = None,
    *,
    coding: Sequence[Any] | None = None,
    drop_missing: bool = False,
    **lattice: Any,
) -> Dataset:
    """The model and labels for a formula such as "present ~ altitude + C(soil)". Call `.fit()`.

    The parameters are the formula's coefficients, for each label but the first, then the agreement.

    Args:
        data: A data frame with a row for each site. Column names match in any letter case.
        coordinates: The columns that place each row on a regular grid. Cells with no row are
            outside the field.
        graph: In place of coordinates: a Graph, or anything that Graph accepts.
        id: The column that names each row's node in the graph.
        coding: The response's value for each label. By default, values in rising order.
        drop_missing: Leave rows with a missing value out of the field. Otherwise a missing
            response is integrated out, and a missing covariate is an error.
        lattice: `neighbors`, `offsets` or `periodic` for the grid.
    """
    survey = read_survey(formula, data, (coordinates, graph, id), drop_missing, coding, lattice)
    sites, design = survey.sites, survey.design
    labels, shown = encode_present(survey.values, survey.unseen, None, survey.coding)
    terms: list[Term] = [
        Count(
            label,
            None if (weights == 1).all() else weights,
            name + f" [{shown[label]}]" * (len(shown) > 2),
        )
        for label in range(1, len(shown))
        for name, weights in design.items()
    ]
    weights = sites.weights if isinstance(sites, Graph) and (sites.weights != 1).any() else None
    model = Model(sites, len(shown), [*terms, Agreement(weights=weights)])
    return Dataset(model, sites.in_shape(labels), shown, survey.notes)
