"""Label values from images, volumes and matrices."""

import re
from pathlib import Path

import numpy as np

from mrfisher.io.grids import read_grid
from mrfisher.runtime.arrays import Array, Booleans

_PLACEHOLDER = re.compile(r"(v|x|c|col|column|var)?[ ._]?\d+", re.IGNORECASE)


def read_label_image(path: Path) -> tuple[Array, Booleans]:
    """The values, with each colour as text such as "#ff0000", and which cells are opaque.

    Axes of length 1 at either end are dropped.
    """
    values, has_channels, names = read_grid(path)
    advice = "For a row for each site, give --coordinates and --formula; for a column for each "
    require_matrix(path, names, advice + "variable, --network.")
    if values.dtype.kind not in "biufU" or not values.ndim or not values.size:
        raise ValueError(f"{path} holds no array of labels.")
    opaque = np.ones(values.shape[: values.ndim - has_channels], bool)
    if has_channels:
        if values.shape[-1] in (2, 4):
            values, opaque = values[..., :-1], values[..., -1] > 0
        values = _colors(values)
    while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
        axis = -1 if values.shape[-1] == 1 else 0
        values, opaque = values.squeeze(axis), opaque.squeeze(axis)
    return values, opaque


def require_matrix(path: Path, column_names: list[str] | None, advice: str) -> None:
    if column_names and not all(map(_PLACEHOLDER.fullmatch, column_names)):
        shown = ", ".join(column_names[:6]) + " …" * (len(column_names) > 6)
        raise ValueError(f"{path} is a table with the columns {shown}. {advice}")


def _colors(pixels: Array) -> Array:
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    packed = np.ascontiguousarray(pixels).view(f"V{pixels.shape[-1] * pixels.itemsize}")[..., 0]
    colors, index = np.unique(packed, return_inverse=True)
    return np.array([f"#{bytes(color).hex()}" for color in colors])[index].reshape(packed.shape)
