"""Write labels, measurements and probabilities, in the place that their input had."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.data.rasters import Place, as_raster
from mrfisher.graphs import Graph, Sites
from mrfisher.io.maps import as_geotiff
from mrfisher.io.sources import format_of, is_compressed
from mrfisher.runtime.arrays import Array, Integers
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import FilePath, as_csv, write_file, writing

_LIBRARIES = {"npy": "numpy", "csv": "csv", "png": "PIL", "tif": "tifffile", "nii": "nibabel"}
LABEL_FORMATS = tuple(_LIBRARIES)
MEASUREMENT_FORMATS = "npy", "csv", "tif", "nii"
PROBABILITY_FORMATS = "npy", "tif", "nii"


def write_image(path: FilePath, values: Any, like: Any = None) -> None:
    """Write an image or a volume, such as the labels or the probabilities of a segmentation.

    Args:
        path: A .npy, .tif, .nii or .nii.gz file. Labels may also go to .csv or .png.
        values: Whole numbers are labels, with −1 outside. One more axis than `like` has holds
            classes or channels.
        like: The image that they came from. A GeoTIFF or NIfTI file keeps its position.

    Examples:
        >>> mrf.write_image("labels.npy", [[0, 1], [2, -1]])
        >>> np.load("labels.npy").tolist()
        [[0, 1], [2, -1]]
    """
    is_whole = np.ma.asarray(values).dtype.kind in "biu"
    values = np.ma.asarray(values).astype(int) if is_whole else np.ma.asarray(values, float)
    values, path = values.filled(-1 if is_whole else np.nan), Path(path)
    source = as_raster(values if like is None else like).trimmed()
    space = source.shape[source.is_series : -1 if source.has_channels else None]
    if source.is_series and values.shape[1:] == space:
        check_format(path, MEASUREMENT_FORMATS, len(space), len(values))
        return write_fields(
            path, values, None, int(values.max()) + 2 if is_whole else 0, source.place
        )
    if source.has_channels is None and values.shape == space[:-1]:
        space = space[:-1]
    ndim = values.ndim if like is None else len(space)
    if like is not None and (values.shape[:ndim] != space or values.ndim > ndim + 1):
        raise ValueError(f"The values have shape {values.shape}, but the image has {space}.")
    if values.ndim > ndim:
        check_format(path, PROBABILITY_FORMATS, ndim)
        write_channels(path, values.astype(float), source.place)
    else:
        check_format(path, LABEL_FORMATS if is_whole else MEASUREMENT_FORMATS, ndim)
        if format_of(path) == "npy":
            return write_channels(path, values, None)
        states = max(int(values.max()) + 1, 2) if is_whole else 0
        write_fields(path, values[None], None, states, source.place)


def check_format(path: Path, formats: tuple[str, ...], ndim: int, size: int = 1) -> None:
    """Refuse, before the work, a format that cannot hold `size` fields with `ndim` axes."""
    kind = format_of(path)
    if kind not in formats or (is_compressed(path) and not path.name.lower().endswith(".nii.gz")):
        raise ValueError(f"{path} needs the extension .{', .'.join(formats)} or .nii.gz.")
    optional_module(_LIBRARIES[kind], "images")
    limits = {
        "png": ("one 2-D field", ndim == 2 and size == 1),
        "tif": ("2-D or 3-D fields", ndim in (2, 3)),
        "nii": ("up to 32,767 2-D or 3-D fields", ndim in (2, 3) and size < 2**15),
    }
    what, fits = limits.get(kind, ("", True))
    if not fits:
        raise ValueError(f"A .{kind} file holds {what}: use .npy.")


def keeps_place(path: Path, place: Place) -> bool:
    return format_of(path) == ("nii" if place.is_scan else "tif")


def write_fields(
    path: Path, fields: Array, graph: Sites | None, states: int, place: Place | None
) -> None:
    """Write (size, *shape) labels, or measurements if there are no `states`."""
    kind = format_of(path)
    stored = fields.astype(np.int16 if states <= 2**15 else np.int32) if states else fields
    if kind == "csv":
        write_file(path, as_table(fields, graph))
    elif kind == "nii":
        volumes = np.moveaxis(stored.reshape(*stored.shape[:3], -1), 0, -1)
        _write_nifti(path, stored[0] if len(stored) == 1 else volumes, place)
    elif kind == "tif":
        _write_tiff(path, stored, "T", place, -1 if states else np.nan)
    else:
        with writing(path) as file:
            if kind == "npy":
                np.save(file, fields)
            else:
                pillow = optional_module("PIL.Image", "images")
                pillow.fromarray(_picture(fields[0], states)).save(file, "PNG")


def write_channels(path: Path, values: Array, place: Place | None) -> None:
    """The last axis becomes the bands of a TIFF file, or the fourth axis of a NIfTI file."""
    if format_of(path) == "tif":
        _write_tiff(path, np.moveaxis(values, -1, 0), "C", place, None)
    elif format_of(path) == "nii":
        _write_nifti(path, values.reshape(*values.shape[:2], -1, values.shape[-1]), place)
    else:
        with writing(path) as file:
            np.save(file, values)


def as_table(fields: Array, graph: Sites | None) -> str:
    """One 2-D field as a matrix. Otherwise a header, and a row for each draw."""
    if fields.ndim == 3 and len(fields) == 1:
        return as_csv(fields[0].tolist())
    cells = ("z_" + "_".join(map(str, cell)) for cell in np.ndindex(fields.shape[1:]))
    names = graph.nodes if isinstance(graph, Graph) else cells
    return as_csv(fields.reshape(len(fields), -1).tolist(), names)


def _write_tiff(
    path: Path, pages: Array, first_axis: str, place: Place | None, nodata: float | None
) -> None:
    if place and not place.is_scan and pages.ndim == 3:
        return write_file(path, as_geotiff(pages, place, nodata))
    axes = "ZYX"[4 - pages.ndim :]
    pages, axes = (pages[0], axes) if len(pages) == 1 else (pages, first_axis + axes)
    with writing(path) as file:
        tifffile = optional_module("tifffile", "images")
        tifffile.imwrite(file, pages, photometric="minisblack", metadata={"axes": axes})


def _write_nifti(path: Path, values: Array, place: Place | None) -> None:
    """With the transforms, their codes and the units of the scan."""
    nibabel = optional_module("nibabel", "images")
    image = nibabel.Nifti1Image(values, np.eye(4), dtype=values.dtype)
    if place and place.is_scan:
        header = place.reference
        space = header.get_data_shape()[:3]
        shape = space if values.size == np.prod(space) else values.shape
        image = nibabel.Nifti1Image(values.reshape(shape), place.affine, dtype=values.dtype)
        if hasattr(header, "get_qform"):
            image.set_qform(*header.get_qform(coded=True))
            image.set_sform(*header.get_sform(coded=True))
            image.header.set_xyzt_units(header.get_xyzt_units()[0])
    content = image.to_bytes()
    write_file(path, gzip.compress(content, 1) if is_compressed(path) else content)


def _picture(labels: Integers, states: int) -> Integers:
    """Labels as evenly spaced greys, transparent outside the mask."""
    if states > 256:
        raise ValueError("A .png file holds at most 256 labels: use .tif.")
    grey = (np.maximum(labels, 0).astype(int) * 255 // (states - 1)).astype(np.uint8)
    return grey if labels.min() >= 0 else np.dstack([grey, (255 * (labels >= 0)).astype(np.uint8)])
