"""TIFF files: their pages, axes, colours and transparency."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.data.rasters import Raster, upright
from mrfisher.io.maps import declares_a_map, read_bands, with_map_declarations
from mrfisher.io.sources import Source
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.extras import optional_module

_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _YCBCR = 0, 1, 2, 3, 6
_ORIENTATION_TAG = 274
_JPEG_COMPRESSIONS = 6, 7, 34892
_OPACITY_SAMPLES = 1, 2

# tifffile complains of the usual nodata value for floats, which GDAL reads for us.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def read_tiff(source: Source) -> Raster:
    with optional_module("tifffile", "images").TiffFile(source.path) as file:
        # Thumbnails, overviews and masks are not images of their own.
        images = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
        if len({(own.shape, own.dtype) for own in images}) != 1:
            shapes = ", ".join(str(own.shape) for own in images[:6])
            raise ValueError(f"{source} holds images that differ in shape or type: {shapes}.")
        series, page = images[0], images[0].keyframe
        source.require_room((len(images), *series.shape))
        is_map = declares_a_map(page, source)
        if is_map and len(images) == len(series.pages) == 1 and series.shape == page.shape:
            values, axes = read_bands(source), "SYX"  # Only GDAL knows its ways to store gaps.
        else:
            values, axes = np.stack([own.asarray() for own in images]), "Q" + series.axes
        sizes = series.coord_scales if len(images) == 1 else {}
        orientation = 1 if is_map else page.tags.valueof(_ORIENTATION_TAG, 1)
        # In a map or a micrograph, a palette only says how to display the measured values.
        values, axes = _as_displayed(values, axes, page, is_map or file.is_imagej, source)
        raster = _by_axes(values, axes, sizes, orientation)
        raster = replace(raster, is_lossy=page.compression in _JPEG_COMPRESSIONS)
        if page.extrasamples and page.extrasamples[-1] in _OPACITY_SAMPLES:
            raster = _with_opacity(raster)
    return with_map_declarations(raster, source) if is_map else raster


def _as_displayed(
    values: Array, axes: str, page: Any, keeps_values: bool, source: Source
) -> tuple[Array, str]:
    if keeps_values and page.photometric in (_MIN_IS_WHITE, _PALETTE):
        return values, axes
    if page.photometric == _MIN_IS_WHITE:
        if values.dtype.kind == "b":
            return ~values, axes
        return (2**page.bitspersample - 1 if values.dtype.kind == "u" else 0) - values, axes
    if page.photometric == _PALETTE and "S" not in axes:
        colors = page.colormap.T
        colors = (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)
        return colors[values.astype(np.intp)], axes + "S"
    is_decoded = page.photometric == _YCBCR and page.compression in _JPEG_COMPRESSIONS
    if page.photometric not in (_MIN_IS_BLACK, _RGB) and not is_decoded:
        raise ValueError(f"{source} has colours that are neither grey nor RGB: convert it.")
    return values, axes


def _by_axes(values: Array, axes: str, sizes: dict[str, float], orientation: int) -> Raster:
    """Time first, then space, and then all kinds of channel as one axis."""
    lone = [i for i, name in enumerate(axes) if values.shape[i] == 1 and name not in "YX"]
    values, names = values.squeeze(tuple(lone)), [n for i, n in enumerate(axes) if i not in lone]
    ranks = {"T": 0, "Y": 2, "X": 3, "C": 4, "S": 4}
    order = sorted(range(len(names)), key=lambda index: ranks.get(names[index], 1))
    values, names = values.transpose(order), [names[index] for index in order]
    cells = [name for name in names if name not in "CS"]
    values = upright(values.reshape(*values.shape[: len(cells)], -1), orientation)
    space = [name for name in cells if name != "T"]
    spacing = tuple(abs(float(sizes.get(name, 0))) for name in space)
    if orientation > 4:
        spacing = (*spacing[:-2], spacing[-1], spacing[-2])
    if len(cells) == len(names) > 2 and "Q" in cells:  # An array whose axes were given no meaning.
        return Raster(values[..., 0], has_channels=None if values.shape[-2] <= 4 else False)
    return Raster(values, True, "T" in cells, spacing=spacing if all(spacing) else None)


def _with_opacity(raster: Raster) -> Raster:
    """Writers often mark a fourth band as opacity unasked. It is data unless it looks like one."""
    last = raster.values[..., -1]
    opaque = last.max()
    if opaque not in (1, 255, 65535) or np.mean((last == 0) | (last == opaque)) < 0.9:
        return raster
    return replace(raster, values=raster.values[..., :-1], outside=last == 0)
