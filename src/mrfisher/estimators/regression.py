"""Autologistic regression: a formula and a table with a row for each site."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np

from mrfisher.data.labels import encode_present
from mrfisher.data.site_tables import Dropping, Rows, read_site_table
from mrfisher.estimators.fit import fit
from mrfisher.estimators.result import Fit
from mrfisher.inference.questions import marginals
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement, Count, Term
from mrfisher.runtime.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Dataset:
    """A model with its data, as labels with −1 for none, or as numbers if there is no `coding`."""

    model: Family
    labels: Array
    coding: tuple[str, ...]
    notes: tuple[str, ...] = ()
    rows: Rows | None = None

    def fit(self, method: str = "mle", **options: Any) -> Fit:
        """Takes the arguments of `mrfisher.fit`."""
        options.setdefault("coding", range(len(self.coding)) or None)
        result = fit(self.model, self.labels, method, **options)
        return replace(result, coding=self.coding, notes=(*self.notes, *result.notes))

    def predict(self, theta: Any, given_data: bool = False, **options: Any) -> Any:
        """A data frame with each row's chance of each label, or its mean if the data are numbers.

        Args:
            theta: A Fit, or parameter values.
            given_data: Condition on the responses that were seen, to predict the missing ones.
                Otherwise only the covariates are used.
            options: Those of `marginals`.
        """
        graph = self.model.graph
        rows = self.rows or Rows(list(graph.variables), graph.numbers)
        columns = predicted(self.model, theta, self.labels if given_data else None, **options)
        names = {str(label): value for label, value in enumerate(self.coding)}
        error = "error"
        while error in self.coding:
            error += "_"
        names["error"] = error
        return rows.frame({names.get(name, name): values for name, values in columns.items()})


@singledispatch
def predicted(model: Family, theta: Any, data: Array | None, **options: Any) -> dict[str, Floats]:
    """Named values for each site, given any `data`. Each kind of model registers its own."""
    raise ValueError("This kind of model makes no predictions.")


@predicted.register(Model)
def _chances(model: Model, theta: Any, data: Array | None, **options: Any) -> dict[str, Floats]:
    field = model.at(theta)
    if data is not None:
        labels = model.graph.on_sites(data).reshape(model.graph.size)
        field = field.clamped(np.flatnonzero(labels >= 0), labels[labels >= 0])
    found = marginals(field, **options)
    if found.kind == "approximation":
        warnings.warn("These probabilities are of unknown accuracy.", stacklevel=4)
    columns = {str(label): own for label, own in enumerate(np.transpose(found.probabilities))}
    return columns | {"error": np.max(found.errors, axis=1)}


def autologistic(
    formula: str,
    data: Any,
    coordinates: Sequence[str] | None = None,
    graph: Any = None,
    id: str | None = None,
    *,
    coding: Sequence[Any] | None = None,
    drop_missing: Dropping = False,
    **lattice: Any,
) -> Dataset:
    """The model and labels for a formula such as "present ~ altitude + C(soil)". Call `.fit()`.

    The parameters are the formula's coefficients, for each label but the first, then the agreement.

    Args:
        formula: The response and the covariates, in terms of the columns.
        data: A data frame with a row for each site. Column names match in any letter case.
        coordinates: The columns that place each row on a regular grid. Cells with no row are
            outside the field.
        graph: In place of coordinates: a Graph, or anything that Graph accepts.
        id: The column that names each row's node in the graph.
        coding: The response's value for each label. By default, values in rising order.
        drop_missing: By default a missing response is integrated out, and a missing covariate is
            an error. "covariates" leaves rows with the latter out of the field, and True both.
        lattice: `neighbors`, `offsets` or `periodic` for the grid.

    Returns:
        The model together with the labels, placed on its sites.

    Examples:
        >>> import pandas as pd
        >>> row, column = np.indices((6, 6)).reshape(2, -1)
        >>> present = np.random.default_rng(1).random(36) < 0.5
        >>> plots = pd.DataFrame({"y": row, "x": column, "present": present})
        >>> mrf.autologistic("present ~ x", plots, coordinates=["y", "x"]).fit(seed=1).names
        ('Intercept', 'x', 'agreement')
    """
    survey = read_site_table(formula, data, (coordinates, graph, id), drop_missing, coding, lattice)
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
    model = Model(sites, len(shown), [*terms, Agreement(weights=sites.uneven_weights)])
    return Dataset(model, sites.in_shape(labels), shown, survey.notes, survey.rows)
