"""Images, volumes and arrays from files."""

import math
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.data.cells import NO_DATA_CODES
from mrfisher.data.rasters import Raster, from_nifti, from_pillow
from mrfisher.io.maps import read_ascii_grid
from mrfisher.io.sources import Source, with_line_feeds
from mrfisher.io.tiff import read_tiff
from mrfisher.runtime.arrays import Booleans
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import FilePath
from mrfisher.runtime.resources import require_memory

_TRUTH_WORDS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_MATLAB_NUMBERS = re.compile(r"u?int\d+|single|double|logical")


def read_image(path: FilePath) -> Raster:
    """Read an image, a volume or a matrix of numbers, with all that its file declares.

    Args:
        path: A picture, or a TIFF, NIfTI, ASCII grid, NumPy or MATLAB file, or a matrix in text.
            "FILE:NAME" picks an array or a sheet.

    Returns:
        A raster, which `segment` and `fit` take as it is. `numpy.asarray` gives its values, with
        NaN for cells that are transparent or have no data.

    Examples:
        >>> np.save("heights.npy", [[1.5, 2.0], [np.nan, 3.0]])
        >>> np.asarray(mrf.read_image("heights.npy"))
        array([[1.5, 2. ],
               [nan, 3. ]])
    """
    return require_raster(read_array_or_table(Source.of(path), {}), path)


def read_mask(path: FilePath) -> Booleans:
    """Read a mask from any file that `read_image` reads.

    Args:
        path: The file. In text, a cell may also be true or false, or yes or no.

    Returns:
        True inside. A cell is outside if it is 0, black, transparent or missing.

    Examples:
        >>> np.save("region.npy", [[0, 1], [1, 1]])
        >>> mrf.read_mask("region.npy")
        array([[False,  True],
               [ True,  True]])
    """
    return read_mask_raster(path).mask()


def read_mask_raster(path: FilePath) -> Raster:
    found = read_array_or_table(source := Source.of(path), _TRUTH_WORDS)
    if not isinstance(found, Raster) and (found.iloc[:, 1:].nunique() <= 2).all():
        found = read_array_or_table(source, _TRUTH_WORDS, may_have_names=True)
    return require_raster(found, path)


def read_matrix(path: FilePath) -> Any:
    """A square matrix: sparse from Matrix Market or SciPy's .npz, or else as an array."""
    from scipy import io, sparse

    source = Source.of(path)
    with source.library_errors():
        if source.format == "mtx":
            rows, _, entries, *_ = io.mminfo(source.path)
            require_memory(100 * (rows + entries), f"Reading {source}")
            return io.mmread(source.path, spmatrix=False)
        if source.format == "mat" and io.matlab.matfile_version(source.path)[0] < 2:
            names = [name for name, _, kind in io.whosmat(source.path) if kind == "sparse"]
            if names and source.part in (None, *names):
                name = source.chosen(names, "array")
                return io.loadmat(source.path, variable_names=[name], spmatrix=False)[name]
        if source.format == "npz":
            with zipfile.ZipFile(source.path) as archive:
                sizes = {own.filename: own.file_size for own in archive.infolist()}
            if "format.npy" in sizes:
                require_memory(4 * sum(sizes.values()), f"Reading {source}")
                return sparse.load_npz(source.path)
    return require_raster(read_array_or_table(source, {}, may_have_names=True), path).values


def require_raster(found: Any, path: FilePath) -> Raster:
    if not isinstance(found, Raster):
        shown = ", ".join(map(str, found.columns[:6])) + (" …" if found.shape[1] > 6 else "")
        raise ValueError(
            f"{path} is a table with the columns {shown}, not an image. For a row for each site, "
            "give --coordinates, or --graph and --id; for a column for each variable, --network."
        )
    return found


def read_array_or_table(
    source: Source, words: Mapping[str, int] | None, may_have_names: bool = False
) -> Any:
    """A Raster, or a data frame if the file is a table whose columns have names.

    Args:
        words: The numbers that words in a matrix stand for. With None, they stay words.
        may_have_names: Whether a sheet is a matrix even if its columns have names.
    """
    if source.format in _READERS:
        if source.format not in ("npz", "mat"):
            source.require_whole()
        with source.library_errors():
            raster = _READERS[source.format](source)
    elif not isinstance(raster := _read_cells(source, words, may_have_names), Raster):
        return raster
    kinds = "biuf" if words is not None else "biufU"
    if raster.values.dtype.kind not in kinds or not raster.values.ndim or not raster.values.size:
        raise ValueError(f"{source} holds no array of real numbers.")
    return replace(raster.trimmed(), source=str(source))


def _read_cells(source: Source, words: Mapping[str, int] | None, may_have_names: bool) -> Any:
    # Importing Arrow takes a tenth of a second, which images need not wait for.
    from mrfisher.io import headers, matrices, sheets, tables, typed_tables

    if source.format in typed_tables.TYPED_TABLES:
        return typed_tables.read_typed_table(source)
    if source.format in sheets.WORKBOOKS:
        sheet = sheets.read_sheet(source)
    else:
        source.require_whole()
        text = source.decoded(sheets.MEMORY_PER_BYTE)
        if re.match(r"\s*(ncols|nrows)[ \t]+\d+\s+(ncols|nrows)", text, re.IGNORECASE):
            with source.library_errors():
                return read_ascii_grid(with_line_feeds(text), source)
        if not may_have_names and (frame := tables.read_in_bulk(text, source)) is not None:
            return frame
        sheet = sheets.parse_sheet(text, source)
    names, body = headers.split_header(sheet)
    if not (may_have_names or matrices.is_matrix(names)):
        return tables.frame_of(names, body)
    values = matrices.matrix_of(names, body, words)
    # Text has no way to declare a code for no data, so the usual codes count.
    missing = None if words is None else np.isin(values, NO_DATA_CODES)
    return Raster(values, has_channels=False, missing=missing)


def _read_npy(source: Source) -> Raster:
    mapped = np.lib.format.open_memmap(source.path, mode="r")
    source.require_room(mapped.shape, mapped.itemsize)
    return Raster(np.array(mapped))


def _read_npz(source: Source) -> Raster:
    with zipfile.ZipFile(source.path) as archive:
        shapes = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                read_header = getattr(np.lib.format, f"read_array_header_{2 - is_first_version}_0")
                shapes[member.removesuffix(".npy")] = read_header(file)[0]
        name = _chosen_array(source, shapes)
        require_memory(archive.getinfo(f"{name}.npy").file_size, f"Reading {source}")
        with archive.open(f"{name}.npy") as file:
            return Raster(np.lib.format.read_array(file, allow_pickle=False))


def _read_matlab(source: Source) -> Raster:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(source.path)[0] < 2:
        listed = whosmat(source.path)
        shapes = {name: shape for name, shape, kind in listed if _MATLAB_NUMBERS.fullmatch(kind)}
        name = _chosen_array(source, shapes)
        return Raster(loadmat(source.path, variable_names=[name])[name])
    with optional_module("h5py", "matlab").File(source.path) as file:
        # A link or an external data set would read another file.
        own = {n: file[n] for n in file if not hasattr(file.get(n, getlink=True), "path")}
        shapes = {
            name: item.shape
            for name, item in own.items()
            if hasattr(item, "shape") and not (item.external or item.is_virtual)
            if _MATLAB_NUMBERS.fullmatch(
                np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
            )
        }
        return Raster(file[_chosen_array(source, shapes)][...].T)  # MATLAB stores columns first.


def _chosen_array(source: Source, shapes: dict[str, tuple[int, ...]]) -> str:
    """Single numbers, such as a parameter saved beside the data, do not count."""
    name = source.chosen([name for name in shapes if math.prod(shapes[name]) > 1], "array")
    source.require_room(shapes[name])
    return name


def _read_picture(source: Source) -> Raster:
    pillow = optional_module("PIL.Image", "images")
    formats = "PNG", "JPEG", "BMP", "GIF", "PPM"
    try:
        with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
            opened = pillow.open(source.path, formats=formats)
    except pillow.DecompressionBombError:
        raise TooLargeError(
            f"{source} is past the limit of {2 * pillow.MAX_IMAGE_PIXELS:,} pixels for a picture. "
            "Save it as TIFF."
        ) from None
    with opened as image:
        source.require_room((*image.size, len(image.getbands())))
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise ValueError(f"{source} has {image.n_frames} frames. Save them as a TIFF stack.")
        if image.format != "PNG" or (image.mode == "1" and not image.has_transparency_data):
            return from_pillow(image)
        # Pillow keeps only 8 bits of 16-bit colour.
        pixels = optional_module("imagecodecs", "images").png_decode(source.path.read_bytes())
        return from_pillow(image, pixels)


def _read_nifti(source: Source) -> Raster:
    image = optional_module("nibabel", "images").load(source.path, mmap=False)
    source.require_room(image.shape)
    return from_nifti(image)


_READERS: dict[str, Callable[[Source], Raster]] = {
    "npy": _read_npy,
    "npz": _read_npz,
    "mat": _read_matlab,
    "tif": read_tiff,
    "nii": _read_nifti,
} | dict.fromkeys(["png", "jpg", "bmp", "gif", "pbm", "pgm", "ppm"], _read_picture)
