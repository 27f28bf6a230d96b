"""Regression on a map of areas: counts or measurements over a Gaussian field."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mrfisher.data.formulas import OFFSET, TRIALS, WEIGHTS
from mrfisher.data.frames import as_frame, column_named, is_frame
from mrfisher.data.placement import Placement, with_index_as_column
from mrfisher.data.shapes import contiguity, shape_column
from mrfisher.data.site_tables import NUMBERS, Dropping, read_site_table
from mrfisher.gaussian.car import field_on
from mrfisher.graphs import Sites
from mrfisher.graphs.graph import require_symmetric
from mrfisher.graphs.sites import counted
from mrfisher.regression.dataset import Dataset, Survey
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import require_choice

_ROW, _LARGEST_OFFSET = "(row)", 30


def areal(
    formula: str,
    data: Any,
    graph: Any = None,
    id: str | None = None,
    *,
    family: str = "poisson",
    structure: str = "leroux",
    trials: str | None = None,
    weights: str | None = None,
    coordinates: Sequence[str] | None = None,
    groups: str | None = None,
    drop_missing: Dropping = False,
    **lattice: Any,
) -> Dataset:
    """The model and data for a map, from a formula such as "cases ~ x + offset(log(expected))".

    Call `.fit()`, and then `.predict(fit, given_data=True)` or `.plot(fit)` for each area's risk.

    Args:
        formula: The response, the covariates and any offset, in terms of the columns. A binomial
            response may be "cbind(successes, failures)".
        data: A data frame with a row for each area, or its file. A GeoDataFrame, a GeoPackage or a
            shapefile needs no graph: areas that touch are neighbours.
        graph: A Graph, anything that Graph accepts, or a file for `read_graph`; or polygons with
            the same id column.
        id: The column that names each row's node in the graph.
        family: "poisson", "binomial" or "normal". A normal response is the field itself, except
            that an intrinsic or a scaled field gets independent noise too.
        structure: As for `car`, or "sar".
        trials: The column of a binomial response's trials. By default each area has one.
        weights: The column of the weights of `car`.
        coordinates, groups, drop_missing, lattice: As for `autologistic`.

    Returns:
        The model together with the responses, placed on its sites.

    Examples:
        >>> counts = {"area": list("abcde"), "cases": [3, 9, 14, 4, 1], "expected": [6] * 5}
        >>> borders = mrf.Graph([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")])
        >>> mrf.areal("cases ~ offset(log(expected))", counts, borders, "area").model.names
        ('Intercept', 'rho', 'variance')
    """
    family, structure = str(family).lower(), str(structure).lower()
    require_choice("family", family, ["poisson", "binomial", "normal"])
    frame, placement, notes = _placed(data, Placement(coordinates, graph, id, groups, lattice))
    extras = {name: own for name, own in {TRIALS: trials, WEIGHTS: weights}.items() if own}
    table = read_site_table(formula, frame, placement, drop_missing, NUMBERS, extras)
    if TRIALS in table.design and family != "binomial":
        raise ValueError('Trials, and cbind(), go with family="binomial".')
    if OFFSET in table.design and family == "normal":
        raise ValueError('For a normal response, take the offset from it, as in "I(y - z) ~ x".')
    values = table.numbers()
    for name, column in table.design.items():
        is_needed = ~np.isnan(values) | (name == WEIGHTS)
        if (gaps := is_needed & (np.isnan(column) | (column == np.inf))).any():
            first = table.rows.of_sites[gaps.argmax()] + 1
            raise ValueError(
                f"The {name.strip('()')} must be a number wherever there is a response. See "
                f"{counted(int(gaps.sum()), 'row')}, such as row {first}."
            )
    table = table._replace(notes=(*notes, *table.notes))
    if OFFSET in table.design and (table.design[OFFSET] > _LARGEST_OFFSET).any():
        raise ValueError("The offset is too large to be a logarithm. Write offset(log(...)).")
    kind = (family, structure) * ((family, structure) != ("normal", "proper"))
    dataset = Dataset.of(Survey(table, values, partial(_field_on, family, structure), kind), ())
    if dataset.groups:
        from mrfisher.pooling.gaussian import joined

        joined(dataset._models)
    else:
        dataset.model.checked()  # type: ignore[attr-defined]
    return dataset


def _placed(data: Any, placement: Placement) -> tuple[Any, Placement, list[str]]:
    """The table without its polygons, where its rows are, and notes on that."""
    frame, graph, id = _areas(data, placement.id), placement.graph, placement.id
    if isinstance(graph, str | os.PathLike):
        from mrfisher.io.graphs import read_graph
        from mrfisher.io.sources import Source
        from mrfisher.io.typed_tables import LAYERS

        graph = _areas(graph, id) if Source.of(graph).format in LAYERS else read_graph(graph)
    outlines = frame
    if is_frame(graph) and shape_column(as_frame(graph)) is not None:
        outlines, graph = as_frame(graph), None
    require_symmetric(graph)
    if placement.coordinates is not None or (name := shape_column(outlines)) is None:
        if placement.coordinates is None and graph is None:
            raise ValueError(
                "Say where the rows are: give coordinates, both graph and id, or polygons."
            )
        return frame, placement._replace(graph=graph), []
    id, notes = id or frame.index.name, list[str]()
    if id is None:
        if graph is not None or outlines is not frame:
            raise ValueError("Give the id that names each row's node in the graph.")
        rows = frame.index if frame.index.is_unique else np.arange(len(frame))
        outlines = frame = frame.assign(**{(id := _ROW): rows})
    outlines = with_index_as_column(outlines, id)
    ids, shapes = outlines[column_named(outlines, id)], np.asarray(outlines[name], object)
    if graph is None:
        first = ~ids.duplicated().to_numpy()  # Groups, such as years, repeat the areas.
        graph, notes = contiguity(shapes[first], ids[first].tolist())
    frame = frame.drop(columns=[shape_column(frame)], errors="ignore")
    known = dict(zip(ids.tolist(), shapes, strict=True))
    return frame, placement._replace(graph=graph, id=id, shapes=known), notes


def _areas(data: Any, id: str | None) -> Any:
    if not isinstance(data, str | os.PathLike):
        return as_frame(data)
    from mrfisher.io.tables import read_areas

    frame = read_areas(data, id)
    return frame if id is None else frame.set_axis(frame[column_named(frame, id)].to_numpy())


def _field_on(family: str, structure: str, sites: Sites, design: dict[str, Floats]) -> Any:
    design = dict(design)
    offset, trials, weights = (design.pop(name, None) for name in (OFFSET, TRIALS, WEIGHTS))
    response = None
    if family != "normal" or structure in ("intrinsic", "scaled"):
        from mrfisher.gaussian.latent.family import Response
        from mrfisher.gaussian.latent.responses import BinomialLaw, PoissonLaw

        response = Response(has_noise=True)
        if family == "poisson":
            sizes = 1.0 if offset is None else np.nan_to_num(np.exp(offset))
            response = Response(law := PoissonLaw(), law.checked(sizes))
        elif family == "binomial":
            sizes = 1.0 if trials is None else np.nan_to_num(trials)
            offsets = 0.0 if offset is None else np.nan_to_num(offset).clip(-100, 100)
            response = Response(other := BinomialLaw(), other.checked(sizes), offsets)
    return field_on(sites, design, structure, weights, response=response)
