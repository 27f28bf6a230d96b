"""From a table and the flags of `mrfisher fit` to a model with its data."""

from typing import Any

import numpy as np

import mrfisher as mrf
from mrfisher.cli.options import DataFlags, ModelFlags, column_names, matching_columns
from mrfisher.data.cells import NO_DATA_CODES, as_number
from mrfisher.data.formulas import Formula
from mrfisher.data.frames import column_named
from mrfisher.data.items import item_gaps, item_labels
from mrfisher.data.labels import thresholded
from mrfisher.graphs.sites import counted
from mrfisher.runtime.arrays import Array

_COORDINATE_NAMES = [
    ("x", "y"), ("row", "col"), ("row", "column"), ("i", "j"), ("easting", "northing"),
]  # fmt: skip
_LATTICE_FLAGS = "shape", "mask", "periodic", "neighbors", "offsets", "anisotropic"
_MOST_SCORES = 20


def coordinates_in(frame: Any) -> list[str] | None:
    """The columns whose names show that they place the rows on a grid."""
    folded = [str(name).casefold() for name in frame.columns]
    for names in _COORDINATE_NAMES:
        if all(folded.count(name) == 1 for name in names) and len(folded) > len(names):
            return list(names)
    return None


def from_long_table(frame: Any, flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    """A row for each site."""
    if flags.car and flags.noise:
        raise ValueError("For a table of counts over a Gaussian field, use: mrfisher areal")
    flags.refuse("a table of sites", "shape", "mask", "noise")
    if data.formula:
        flags.refuse("a formula", "anisotropic", "field")
    coordinates = data.coordinates and column_names(data.coordinates, frame)
    if not (coordinates or flags.graph):
        coordinates = coordinates_in(frame)
    if not (coordinates or (flags.graph and data.id)):
        raise ValueError("Say where the rows are, with --coordinates, or with --graph and --id.")
    formula = data.formula or ". ~ 1"
    if data.threshold is not None:
        places = [
            column_named(frame, name)
            for name in [*(coordinates or [str(data.id)]), *filter(None, [data.groups])]
        ]
        response = column_named(frame, Formula(formula, frame, places).response)
        frame[response] = _thresholded(frame[response].to_numpy(), data)
    where: dict[str, Any] = (
        {"graph": flags.read_graph(flags.graph), "id": data.id}
        if flags.graph
        else flags.lattice_options
    )
    where["groups"] = data.groups
    where["drop_missing"] = data.drop_missing or (data.drop_missing_covariates and "covariates")
    if flags.is_gaussian:
        flags.refuse("a table of measurements", "matrices", "states", "field", "anisotropic")
        return mrf.autonormal(formula, frame, coordinates, structure=flags.car_structure, **where)
    dataset = mrf.autologistic(formula, frame, coordinates, coding=data.labels, **where)
    if flags.states not in (None, len(dataset.coding)):
        raise ValueError(
            f"The data have {len(dataset.coding)} labels, not {flags.states}: use --coding."
        )
    if data.formula:
        return dataset
    survey: Any = dataset._survey
    states = len(dataset.coding)
    plain = survey._replace(build=lambda sites, _: flags.model_on(sites, states))
    return mrf.Dataset.of(plain, dataset.coding)


def from_wide_table(frame: Any, flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    """A column for each variable of a network."""
    flags.refuse("a network", *_LATTICE_FLAGS, "field", "car", "matrices", "noise")
    if data.groups:
        raise ValueError("--groups is for a table with a row for each site.")
    names, values = variables_in(frame, data)
    edges = None
    if flags.graph:
        graph = mrf.read_graph(flags.graph)
        nodes = [column_named(frame, str(node)) for node in graph.nodes]
        edges = [(nodes[a], nodes[b]) for a, b in graph.edges.tolist()]
    if data.gaussian:
        if flags.states or data.spins or data.coding or values.dtype.kind not in "biuf":
            raise ValueError("--gaussian needs numbers, and no --states, --spins or --coding.")
        missing = np.isnan(values) | np.isin(values, NO_DATA_CODES)
    else:
        missing = item_gaps(values, data.labels)
    gaps = missing.any(axis=1) & data.drop_missing
    if gaps.all():
        raise ValueError("Every row has a missing value.")
    notes = (f"Left out {counted(int(gaps.sum()), 'incomplete row')}.",) if gaps.any() else ()
    if data.gaussian:
        model = mrf.gaussian_network(names, edges)
        return mrf.Dataset(model, np.where(missing, np.nan, values)[~gaps], (), notes)
    network = mrf.network(names, edges, data.spins, flags.states or 2)
    labels, coding = item_labels(names, values[~gaps], missing[~gaps], network.sizes, data.labels)
    if data.threshold is not None:
        coding = _sides_of_threshold(frame[names].to_numpy()[~missing], values[~missing]) or coding
    return mrf.Dataset(network, labels, coding, notes)


def variables_in(frame: Any, data: DataFlags) -> tuple[list[Any], Array]:
    """The names of a network's columns, and their values after any threshold."""
    if data.columns:
        frame = frame[matching_columns(frame, data.columns)]
    elif data.id:
        frame = frame.drop(columns=column_named(frame, data.id))
    _require_no_ids(frame)
    is_numeric = frame.dtypes.map(lambda dtype: dtype.kind in "biuf")
    if is_numeric.any() and not is_numeric.all():
        odd = frame.columns[is_numeric != (is_numeric.mean() >= 0.5)][0]
        raise ValueError(
            f'The column "{odd}" differs from the rest in holding text or numbers. Correct it, '
            "or set it aside with --id or --columns."
        )
    return list(frame.columns), _thresholded(frame.to_numpy(), data)


def _require_no_ids(frame: Any) -> None:
    for name, column in frame.items():
        is_whole = column.dtype.kind not in "iuf" or (column % 1 == 0).all()
        if len(frame) > _MOST_SCORES and is_whole and column.is_unique:
            raise ValueError(
                f'The column "{name}" differs in every row, like an id: set it aside with --id.'
            )


def _sides_of_threshold(scores: Array, labels: Array) -> tuple[str, ...]:
    """The scores that became each label, so that a code such as 99 shows. Empty if too many."""
    sides = [sorted({as_number(str(s)) or 0 for s in set(scores[labels == k])}) for k in (0, 1)]
    is_few = all(sides) and sum(map(len, sides)) <= _MOST_SCORES
    return tuple("/".join(f"{score:g}" for score in side) for side in sides if is_few)


def _thresholded(values: Array, data: DataFlags) -> Array:
    if data.threshold is None:
        return values
    return thresholded(values, data.threshold, data.listed_values, data.drop_missing)
