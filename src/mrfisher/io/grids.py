"""Arrays from images, volumes, .npy and .mat files and text matrices."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfisher.io.text import Row, counts_up, read_rows, usual_width
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.memory import require_memory
from mrfisher.runtime.reporting import as_number


class Grid(NamedTuple):
    """Values, whose last axis holds colour channels if `has_channels`. From text they are text."""

    values: Array
    has_channels: bool = False
    column_names: list[str] | None = None


def file_kind(path: Path) -> str:
    """The extension in lower case, with one spelling for each format."""
    kind = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    return {"tiff": "tif", "jpeg": "jpg"}.get(kind, kind)


def is_text(path: Path) -> bool:
    return file_kind(path) not in _READERS


def read_grid(path: Path) -> Grid:
    """The array in a file. Its size is checked from the header, before it is read."""
    kind = file_kind(path)
    if is_text(path):
        return _read_matrix(path)
    path.stat()
    try:
        return _READERS[kind](path)
    except TooLargeError, ModuleNotFoundError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path} cannot be read as a .{kind} file: {cause}") from None


def numbers_in(cells: Array, path: object, words: dict[str, float]) -> Array:
    """A matrix of text as numbers. `words` has the meaning of any that it may hold."""
    texts, index = np.unique(cells, return_inverse=True)
    numbers = [words.get(text.lower(), as_number(text)) for text in texts.tolist()]
    if None in numbers:
        stranger = str(texts[numbers.index(None)])
        row = np.argwhere(cells == stranger)[0, 0] + 1
        raise ValueError(f"{path}, row {row} of the matrix: {stranger!r} is not a number.")
    return np.array(numbers)[index].reshape(cells.shape)


def _require_room(shape: tuple[int, ...], path: Path) -> None:
    require_memory(24 * math.prod(shape), f"Reading {path}")


def _read_npy(path: Path) -> Grid:
    mapped = np.lib.format.open_memmap(path, mode="r")
    _require_room(mapped.shape, path)
    return Grid(np.array(mapped))


def _read_picture(path: Path) -> Grid:
    with optional_module("imageio.v3", "images").imopen(path, "r", plugin="pillow") as image:
        _require_room(image.properties(index=0).shape, path)
        # A palette can hold transparency, which only a conversion to RGBA brings out.
        mode = "RGBA" if image.metadata(index=0)["mode"] == "P" else None
        values = image.read(index=0, mode=mode)
    return Grid(values, values.ndim == 3)


def _read_tiff(path: Path) -> Grid:
    with optional_module("tifffile", "images").TiffFile(path) as file:
        series = file.series[0]
        _require_room(series.shape, path)
        values = series.asarray()
    if "S" in series.axes:
        return Grid(np.moveaxis(values, series.axes.index("S"), -1), True)
    return Grid(values)


def _read_nifti(path: Path) -> Grid:
    image = optional_module("nibabel", "images").load(path)
    _require_room(image.shape, path)
    return Grid(np.asarray(image.dataobj))


def _read_matlab(path: Path) -> Grid:
    from scipy.io import loadmat, whosmat

    arrays = {
        name: shape
        for name, shape, kind in whosmat(path)
        if kind not in _NOT_ARRAYS and math.prod(shape) > 1
    }
    if len(arrays) != 1:
        raise ValueError(f"it must hold one array, but has {', '.join(arrays) or 'none'}")
    ((name, shape),) = arrays.items()
    _require_room(shape, path)
    return Grid(loadmat(path, variable_names=[name])[name])


_NOT_ARRAYS = "char", "cell", "struct", "object", "function", "opaque", "sparse"
_READERS: dict[str, Callable[[Path], Grid]] = {
    "mat": _read_matlab, "npy": _read_npy, "png": _read_picture, "jpg": _read_picture,
    "tif": _read_tiff, "nii": _read_nifti,
}  # fmt: skip


def _read_matrix(path: Path) -> Grid:
    """A matrix of text, less any title, column names and row names."""
    rows = read_rows(path)
    width, header = usual_width(rows), None
    recurring = {cell.casefold() for row in rows[len(rows) // 2 :][-50:] for cell in row.cells}
    while len(rows) > 1 and _is_heading(rows[0].cells, width, recurring):
        header = rows.pop(0).cells
    width = max(
        len(row.cells) for row in rows if len(row.cells) <= min(row.width, _usual_room(rows))
    )
    firsts = [row.cells[0] for row in rows]
    has_row_names = header is not None and (
        (len(header) == width and not header[0]) or (len(header) == width - 1 and counts_up(firsts))
    )
    # With no header, row numbers give themselves away by running past every label.
    has_row_names |= (
        len(rows) > 3 and counts_up(firsts) and not any(firsts[-1] in r.cells[1:] for r in rows)
    )
    cells = np.array([row.padded(width, path)[has_row_names:] for row in rows])
    names = header[-cells.shape[1] :] if header and len(header) >= cells.shape[1] else None
    return Grid(cells, column_names=names)


def _usual_room(rows: list[Row]) -> int:
    return Counter(row.width for row in rows).most_common(1)[0][0]


def _is_heading(cells: list[str], width: int, recurring: set[str]) -> bool:
    """Labels are numbers, or words that recur further down. Headings are neither."""
    is_value = [
        as_number(cell) is not None or cell.casefold() in recurring - {""} for cell in cells
    ]
    if len(cells) < width - 1 or len(cells) > width:
        return not (is_value[0] if cells[0] else any(is_value))
    names = cells[1:] if not cells[0] else cells
    is_numbering = counts_up(names) and (
        not cells[0] or (len(names) > 2 and names[-1] not in recurring)
    )
    return is_numbering or not any(is_value)
