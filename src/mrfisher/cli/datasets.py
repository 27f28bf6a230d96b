"""From the files and flags of `mrfisher fit` to a model with its labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import mrfisher as mrf
from mrfisher.cli.options import DataFlags, ModelFlags, parse_shape
from mrfisher.estimators.labels import encode_present, is_missing, negative_codes
from mrfisher.graphs.sites import counted
from mrfisher.io.grids import is_text
from mrfisher.io.images import read_image
from mrfisher.io.label_images import read_label_image
from mrfisher.io.masks import require_aligned
from mrfisher.io.text import read_rows
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.reporting import as_number

_COORDINATE_NAMES = [
    ("x", "y"), ("row", "col"), ("row", "column"), ("i", "j"),
    ("easting", "northing"),
]  # fmt: skip

_MOST_SCORES = 20


def load_dataset(paths: list[Path], flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    coordinates = data.coordinates and " ".join(data.coordinates).replace(",", " ").split()
    if not (coordinates or data.network or flags.graph) and is_text(paths[0]):
        coordinates = _guess_coordinates(paths[0])
    if not (coordinates or data.network or data.formula or flags.graph):
        return (_from_measurements if flags.is_gaussian else _from_images)(paths, flags, data)
    if len(paths) > 1:
        raise ValueError("Give one table. Only images and matrices can come in several files.")
    frame = mrf.read_table(paths[0])
    return (
        _from_wide(frame, flags, data)
        if data.network
        else _from_long(frame, coordinates, flags, data)
    )


def _guess_coordinates(path: Path) -> list[str] | None:
    for row in read_rows(path, most=20):
        cells = [cell.casefold() for cell in row.cells]
        for names in _COORDINATE_NAMES:
            if all(cells.count(name) == 1 for name in names) and len(cells) > len(names):
                return list(names)
    return None


def _from_images(paths: list[Path], flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    images, opacities = zip(*map(read_label_image, paths), strict=True)
    for path, image in zip(paths, images, strict=True):
        if image.shape != images[0].shape:
            raise ValueError(
                f"{path} has shape {image.shape}, but {paths[0]} has {images[0].shape}."
            )
    join = np.concatenate if data.stack else np.stack
    values, inside = _thresholded(join(images), data), np.array(join(opacities).all(axis=0))
    if flags.shape and tuple(parse_shape(flags.shape)) != inside.shape:
        raise ValueError(
            f"The data have shape {inside.shape}, not {flags.shape}. For a stack, add --stack."
        )
    if flags.mask:
        mask = mrf.read_mask(flags.mask)
        require_aligned(flags.mask, paths[0])
        if mask.shape != inside.shape:
            raise ValueError(f"The mask has shape {mask.shape}, but the data have {inside.shape}.")
        inside &= mask
    gaps = is_missing(values[:, inside], data.labels).any(axis=0) & data.drop_missing
    inside[inside.nonzero()] = ~gaps
    lattice = mrf.Lattice(mask=inside, **flags.lattice_options)
    labels, coding = _encoded(lattice.on_sites(values), flags.states, data)
    notes = [f"Left out {counted(int(gaps.sum()), 'missing cell')}."] * bool(gaps.any())
    model = flags.model_on(lattice, len(coding))
    return mrf.Dataset(model, lattice.in_shape(labels), coding, tuple(notes))


def _from_measurements(paths: list[Path], flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    """Images or matrices of a Gaussian field."""
    images = [read_image(path).values.astype(float) for path in paths]
    if len({image.shape for image in images}) > 1:
        raise ValueError("The files differ in shape.")
    values = np.concatenate(images) if data.stack else np.stack(images)
    if flags.matrices:
        model = flags.model()
        is_one = len(images) == 1 and values.size == np.prod(model.graph.shape)
        fits = is_one or values.shape[-1] == model.graph.size
        return mrf.Dataset(model, values.reshape(-1, *model.graph.shape) if fits else values, ())
    inside = mrf.read_mask(flags.mask) if flags.mask else np.ones(values.shape[1:], bool)
    if inside.shape != values.shape[1:]:
        raise ValueError(
            f"The mask has shape {inside.shape}, but the data have {values.shape[1:]}."
        )
    inside &= ~(np.isnan(values).any(axis=0) & data.drop_missing)
    return mrf.Dataset(
        flags.gaussian_on(mrf.Lattice(mask=inside, **flags.lattice_options)), values, ()
    )


def _from_wide(frame: Any, flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    from mrfisher.estimators.placement import column_named

    _refuse(
        flags,
        "a network",
        "shape",
        "mask",
        "periodic",
        "neighbors",
        "offsets",
        "anisotropic",
        "field",
        "car",
        "matrices",
    )
    if data.id:
        frame = frame.drop(columns=column_named(frame, data.id))
    _require_no_ids(frame)
    values = _thresholded(frame.to_numpy(), data)
    missing = is_missing(values, data.labels)
    gaps = missing.any(axis=1) & data.drop_missing
    is_numeric = frame.dtypes.map(lambda dtype: dtype.kind in "biuf")
    if is_numeric.any() and not is_numeric.all():
        odd = frame.columns[is_numeric != (is_numeric.mean() >= 0.5)][0]
        raise ValueError(
            f'The column "{odd}" differs from the rest in holding text or numbers. Correct it, '
            "remove it, or set it aside with --id."
        )
    for name, column, unseen in zip(frame.columns, values.T, missing.T, strict=True):
        if (distinct := len(set(map(str.casefold, map(str, column[~unseen]))))) > 2:
            raise ValueError(
                f'The column "{name}" has {distinct} different values, and a network needs 2. '
                "Split scores with --threshold, and set a column of ids aside with --id."
            )
    if gaps.all():
        raise ValueError("Every row has a missing value.")
    labels, coding = _encoded(values[~gaps], 2, data)
    edges = None
    if flags.graph:
        graph = mrf.read_graph(flags.graph)
        names = [column_named(frame, str(node)) for node in graph.nodes]
        edges = [(names[a], names[b]) for a, b in graph.edges.tolist()]
    notes = [f"Left out {counted(int(gaps.sum()), 'incomplete row')}."] * bool(gaps.any())
    if data.threshold is not None:
        coding = _sides_of_threshold(frame.to_numpy()[~missing], values[~missing]) or coding
    return mrf.Dataset(mrf.network(frame.columns, edges, data.spins), labels, coding, tuple(notes))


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


def _from_long(
    frame: Any, coordinates: list[str] | None, flags: ModelFlags, data: DataFlags
) -> mrf.Dataset:
    from mrfisher.estimators.placement import column_named

    _refuse(flags, "a table of sites", "shape", "mask")
    if data.formula:
        _refuse(flags, "a formula", "anisotropic", "field")
    if not (coordinates or (flags.graph and data.id)):
        raise ValueError("Say where the rows are, with --coordinates, or with --graph and --id.")
    places = [column_named(frame, name) for name in coordinates or [str(data.id)]]
    others = [name for name in frame.columns if name not in places]
    if not data.formula and len(others) != 1:
        raise ValueError(
            f"Say which of {', '.join(others) or 'the columns'} holds the labels, with a --formula "
            'such as "present ~ altitude" or "present ~ 1".'
        )
    formula = data.formula or f"`{others[0]}` ~ 1"
    if data.threshold is not None:
        response = column_named(frame, formula.partition("~")[0].strip().strip("`"))
        frame[response] = _thresholded(frame[response].to_numpy(), data)
    where: dict[str, Any] = (
        {"graph": flags.read_graph(flags.graph), "id": data.id}
        if flags.graph
        else flags.lattice_options
    )
    where["drop_missing"] = data.drop_missing or (data.drop_missing_covariates and "covariates")
    if flags.is_gaussian:
        _refuse(flags, "a table of measurements", "matrices", "states", "field", "anisotropic")
        return mrf.autonormal(formula, frame, coordinates, **where)
    dataset = mrf.autologistic(formula, frame, coordinates, coding=data.labels, **where)
    if flags.states not in (None, len(dataset.coding)):
        raise ValueError(
            f"The data have {len(dataset.coding)} labels, not {flags.states}: use --coding."
        )
    if data.formula:
        return dataset
    graph: Any = dataset.model.graph
    return replace(dataset, model=flags.model_on(graph, dataset.model.states))


def _thresholded(values: Array, data: DataFlags) -> Array:
    """1 from the threshold up and 0 below it, with missing values kept."""
    if data.threshold is None:
        return values
    missing = is_missing(values, data.coding.split(",") if data.coding else None)
    if values.dtype.kind not in "biuf":
        texts, index = np.unique(np.where(missing, "0", values.astype(str)), return_inverse=True)
        numbers = list(map(as_number, texts.tolist()))
        if None in numbers:
            raise ValueError(f"--threshold needs numbers, not {str(texts[numbers.index(None)])!r}.")
        values = np.array(numbers)[index].reshape(values.shape)
    if (codes := negative_codes(values[missing])) and not data.drop_missing:
        raise ValueError(
            f"{codes[0]:g} could be a value or a code for a missing one. For a value, list it in "
            "--coding. For a code, write NA, or use --drop-missing."
        )
    return np.where(missing, np.nan, values >= data.threshold)


def _encoded(values: Array, states: int | None, data: DataFlags) -> tuple[Array, tuple[str, ...]]:
    return encode_present(values, is_missing(values, data.labels), states, data.labels)


def _refuse(flags: ModelFlags, kind: str, *names: str) -> None:
    for name in names:
        if getattr(flags, name):
            raise ValueError(f"--{name} does not apply to {kind}.")
