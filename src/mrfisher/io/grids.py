"""Arrays from images, volumes, .npy files and text matrices."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfisher.io.text import Row, as_number, read_rows, usual_width
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.memory import require_memory

_WORDS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_WORDS["na"] = math.nan


class Grid(NamedTuple):
    """Values, whose last axis holds colour channels if `has_channels`."""

    values: Array
    has_channels: bool = False


def file_kind(path: Path) -> str:
    """The extension in lower case, with one spelling for each format."""
    kind = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    return "tif" if kind == "tiff" else kind


def read_grid(path: Path) -> Grid:
    """The array in a file. Its size is checked from the header, before it is read."""
    kind = file_kind(path)
    if kind not in _READERS:
        return Grid(_read_matrix(path))
    path.stat()
    try:
        return _READERS[kind](path)
    except (TooLargeError, ModuleNotFoundError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path} cannot be read as a .{kind} file: {cause}") from None


def _require_room(shape: tuple[int, ...], path: Path) -> None:
    require_memory(24 * math.prod(shape), f"Reading {path}")


def _read_npy(path: Path) -> Grid:
    mapped = np.lib.format.open_memmap(path, mode="r")
    _require_room(mapped.shape, path)
    return Grid(np.array(mapped))


def _read_png(path: Path) -> Grid:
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


_READERS: dict[str, Callable[[Path], Grid]] = {
    "npy": _read_npy, "png": _read_png, "tif": _read_tiff, "nii": _read_nifti,
}  # fmt: skip


def _read_matrix(path: Path) -> Array:
    """A matrix of numbers or truth values, less any title, column names and row names."""
    rows = read_rows(path)
    width, header = usual_width(rows), None
    while rows and _is_heading(rows[0].cells, width):
        header = rows.pop(0).cells
    if not rows:
        raise ValueError(f"{path} holds no matrix of numbers.")
    width = usual_width(rows)
    firsts = [row.cells[0] for row in rows]
    has_row_names = header is not None and (
        (len(header) == width and not header[0])
        or (len(header) == width - 1 and _counts_up(firsts))
    )
    return np.array([_matrix_row(row, width, has_row_names, path) for row in rows])


def _is_heading(cells: list[str], width: int) -> bool:
    is_value = [_cell_value(cell) is not None for cell in cells]
    if len(cells) < width - 1 or len(cells) > width:
        return not is_value[0]
    names = cells[1:] if not cells[0] else cells
    return not any(is_value) or (_counts_up(names) and (len(names) > 2 or not cells[0]))


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _matrix_row(row: Row, width: int, has_name: bool, path: Path) -> list[float | None]:
    if len(row.cells) != width:
        raise ValueError(
            f"{path}, line {row.line} has {len(row.cells)} cells, but most rows have {width}."
        )
    cells = row.cells[has_name:]
    values = [_cell_value(cell) for cell in cells]
    if None in values:
        raise ValueError(f"{path}, line {row.line}: {cells[values.index(None)]!r} is not a number.")
    return values


def _cell_value(cell: str) -> float | None:
    number = as_number(cell)
    return _WORDS.get(cell.lower()) if number is None else number
