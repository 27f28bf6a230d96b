"""Masks from files."""

import os
from pathlib import Path

import numpy as np

from mrfisher.hidden.images import require_same_grid
from mrfisher.io.grids import file_kind, numbers_in, read_grid
from mrfisher.runtime.arrays import Array, Booleans
from mrfisher.runtime.extras import optional_module

_WORDS = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "na"], 0.0
)


def require_aligned(mask: Path, image: Path) -> None:
    if file_kind(mask) == file_kind(image) == "nii":
        require_same_grid(*map(optional_module("nibabel", "images").load, (image, mask)))


def read_mask(path: str | os.PathLike[str]) -> Booleans:
    """A mask from a PNG, TIFF, NIfTI, .npy or CSV file.

    A cell is outside if it is 0, black, transparent or NaN. Trailing axes of length 1 are dropped.
    """
    values, has_channels, _ = read_grid(Path(path))
    if values.dtype.kind == "U":
        values = numbers_in(values, path, _WORDS)
    if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
        raise ValueError(f"{path} is no mask: it must hold an array of numbers or truth values.")
    if has_channels:
        values = _brightness(values)
    while values.ndim > 2 and values.shape[-1] == 1:
        values = values[..., 0]
    inside: Booleans = (values != 0) & ~np.isnan(values)
    if inside.all() and values.min() != values.max():
        raise ValueError(
            f"{path} has values from {values.min():g} to {values.max():g} and no 0, so it is "
            "unclear which cells are outside the mask: set those to 0."
        )
    return inside


def _brightness(pixels: Array) -> Array:
    if pixels.shape[-1] not in (2, 4):
        return pixels.max(axis=-1)
    brightness, opaque = pixels[..., :-1].max(axis=-1), pixels[..., -1] > 0
    # A black shape on a transparent ground is drawn by its opacity alone.
    return brightness * opaque if brightness[opaque].any() or opaque.all() else opaque
