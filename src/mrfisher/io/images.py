"""Images to segment, and their class probabilities."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.labels import MISSING_WORDS, NO_DATA_CODES
from mrfisher.estimators.placement import column_named, place_by_id
from mrfisher.graphs import Graph
from mrfisher.io.grids import file_kind, numbers_in, read_grid
from mrfisher.io.label_images import require_matrix
from mrfisher.io.labels import write_nifti
from mrfisher.io.tables import read_table
from mrfisher.runtime.arrays import Array, Floats
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import replacing


class ImageFile(NamedTuple):
    """`has_channels` is None if the format does not say."""

    values: Array
    has_channels: bool | None
    spacing: Any


def read_image(path: Path) -> ImageFile:
    """Transparent cells become NaN."""
    values, has_channels, names = read_grid(path)
    require_matrix(path, names, "For features on a map, give --graph and --id.")
    if values.dtype.kind == "U":
        values = numbers_in(values, path, dict.fromkeys(MISSING_WORDS, np.nan))
        values[np.isin(values, NO_DATA_CODES)] = np.nan
    if has_channels and values.shape[-1] in (2, 4) and file_kind(path) == "png":
        values = np.where(values[..., -1:] > 0, values[..., :-1], np.nan)
    while values.ndim > 2 and values.shape[-1] == 1:
        values, has_channels = values[..., 0], False
    if file_kind(path) == "nii":
        sizes = optional_module("nibabel", "images").load(path).header.get_zooms()
        return ImageFile(values, values.ndim > 3, sizes[: min(values.ndim, 3)])
    is_clear = file_kind(path) not in ("npy", "mat") and not (
        has_channels and values.shape[-1] == 4
    )
    return ImageFile(values, has_channels if is_clear else None, None)


def read_features(path: Path, graph: Graph, id: str | None) -> tuple[Floats, Graph]:
    """A row for each node, from every column but the id, and the graph of those nodes."""
    if id is None:
        raise ValueError("Say which column names the nodes, with --id.")
    frame = read_table(path)
    graph, rows = place_by_id(frame, id, graph, np.ones(len(frame), bool))
    features = frame.drop(columns=column_named(frame, id))
    if text := [name for name, column in features.items() if column.dtype.kind not in "biuf"]:
        raise ValueError(f'{path}: the column "{text[0]}" holds text. Remove it, or correct it.')
    return features.to_numpy(float)[rows], graph


def check_probability_format(path: Path, ndim: int) -> None:
    kinds = ("npy", "tif", "nii") if ndim in (2, 3) else ("npy",)
    if file_kind(path) not in kinds or (path.suffix.lower() == ".gz" and file_kind(path) != "nii"):
        raise ValueError(f"{path} needs the extension .{' or .'.join(kinds)}.")


def write_probabilities(path: Path, probabilities: Array, like: Path) -> None:
    """The classes are the last axis, but in a TIFF file the first."""
    with replacing(path) as draft:
        if file_kind(path) == "npy":
            np.save(draft, probabilities)
        elif file_kind(path) == "tif":
            pages = np.moveaxis(probabilities, -1, 0)
            optional_module("tifffile", "images").imwrite(draft, pages, photometric="minisblack")
        else:
            volumes = probabilities.reshape(*probabilities.shape[:2], -1, probabilities.shape[-1])
            write_nifti(draft, volumes, like)
