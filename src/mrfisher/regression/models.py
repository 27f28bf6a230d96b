"""Autologistic and autonormal regression (Besag, 1974)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mrfisher.data.labels import encode_present
from mrfisher.data.placement import Placement
from mrfisher.data.site_tables import Dropping, read_site_table
from mrfisher.graphs import Sites
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement, Count, Term
from mrfisher.regression.dataset import Dataset, Survey
from mrfisher.runtime.arrays import Floats


def autologistic(
    formula: str,
    data: Any,
    coordinates: Sequence[str] | None = None,
    graph: Any = None,
    id: str | None = None,
    *,
    groups: str | None = None,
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
        groups: The column that names each row's plot. Plots are independent fields with the same
            parameters, and may each have coordinates of their own.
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
    placement = Placement(coordinates, graph, id, groups, lattice)
    table = read_site_table(formula, data, placement, drop_missing, coding)
    labels, shown = encode_present(table.values, table.unseen, None, table.coding)
    return Dataset.of(Survey(table, labels, partial(_autologistic_on, shown)), shown)


def _autologistic_on(coding: tuple[str, ...], sites: Sites, design: dict[str, Floats]) -> Model:
    terms: list[Term] = [
        Count(
            label,
            None if (weights == 1).all() else weights,
            name + f" [{coding[label]}]" * (len(coding) > 2),
        )
        for label in range(1, len(coding))
        for name, weights in design.items()
    ]
    return Model(sites, len(coding), [*terms, Agreement(weights=sites.uneven_weights)])


def autonormal(
    formula: str,
    data: Any,
    coordinates: Sequence[str] | None = None,
    graph: Any = None,
    id: str | None = None,
    *,
    groups: str | None = None,
    structure: str = "proper",
    drop_missing: Dropping = False,
    **lattice: Any,
) -> Dataset:
    """A conditional autoregression with its data, from a table as in `autologistic`. Call `.fit()`.

    Args:
        formula: The response and the covariates, such as "height ~ altitude + C(soil)".
        data: A data frame with a row for each site. Column names match in any letter case.
        coordinates: The columns that place each row on a regular grid. Cells with no row are
            outside the field.
        graph: In place of coordinates: a Graph, or anything that Graph accepts. Its weights must
            be symmetric.
        id: The column that names each row's node in the graph.
        groups: The column that names each row's plot. Plots are independent fields with the same
            parameters, and may each have coordinates of their own.
        structure: As for `car`, or "sar".
        drop_missing: What to do with rows that lack a value, as in `autologistic`.
        lattice: `neighbors`, `offsets` or `periodic` for the grid.

    Returns:
        The model of `car` together with the responses, placed on its sites.

    Examples:
        >>> import pandas as pd
        >>> row, column = np.indices((6, 6)).reshape(2, -1)
        >>> height = 2 * column + np.random.default_rng(1).normal(size=36)
        >>> plots = pd.DataFrame({"y": row, "x": column, "height": height})
        >>> mrf.autonormal("height ~ x", plots, coordinates=["y", "x"]).fit(seed=1).names
        ('Intercept', 'x', 'rho', 'variance')
    """
    from mrfisher.regression.areal import areal

    where: Any = {"coordinates": coordinates, "groups": groups, "drop_missing": drop_missing}
    return areal(formula, data, graph, id, family="normal", structure=structure, **where, **lattice)
