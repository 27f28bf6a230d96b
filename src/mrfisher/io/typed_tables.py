"""Tables in formats that store each column's type."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfisher.data.frames import from_arrow
from mrfisher.io.sources import Source
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.resources import require_memory


def read_typed_table(source: Source) -> Any:
    with source.library_errors():
        frame = TYPED_TABLES[source.format](source)
    if frame.index.names != [None]:
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    if not len(frame):
        raise ValueError(f"{source} has no rows.")
    return frame.reset_index(drop=True)


def _read_parquet(source: Source) -> Any:
    from pyarrow import parquet

    source.require_whole()
    with parquet.ParquetFile(source.path) as file:
        about = file.metadata
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        require_memory(2 * stored + 24 * about.num_rows * about.num_columns, f"Reading {source}")
        return from_arrow(file.read())


def _read_feather(source: Source) -> Any:
    source.require_whole()
    with pa.ipc.open_file(str(source.path)) as file:
        batches = []
        for index in range(file.num_record_batches):
            batches.append(file.get_batch(index))
            require_memory(3 * batches[0].nbytes * (file.num_record_batches - index), str(source))
        return from_arrow(pa.Table.from_batches(batches, file.schema))


def _read_stata(source: Source) -> Any:
    """Value labels become categories. If only some values have one, the numbers are kept."""
    source.require_whole()
    require_memory(10 * source.path.stat().st_size, f"Reading {source}")
    pandas = optional_module("pandas", "tables")
    frame = pandas.read_stata(source.path)
    partly = [
        name
        for name, column in frame.items()
        if column.dtype.name == "category"
        and not all(isinstance(value, str) for value in column.cat.categories)
    ]
    if partly:
        frame[partly] = pandas.read_stata(source.path, columns=partly, convert_categoricals=False)
    return frame


def read_shapes(source: Source) -> Any:
    """The shapely geometry of each of a map's features."""
    with source.library_errors():
        pyogrio, path, layer = _opened(source)
        require_memory(10 * path.stat().st_size, f"Reading {source}")
        binary = pyogrio.raw.read(path, layer, columns=[], force_2d=True)[2]
        return optional_module("shapely", "tables").from_wkb(binary, on_invalid="fix")


def _opened(source: Source) -> tuple[Any, Path, str]:
    pyogrio = optional_module("pyogrio", "tables")
    # GDAL goes by content, and some of its formats point to other files or to the network.
    with source.path.open("rb") as file:
        if not file.read(6).startswith((b"SQLite", b"\0\0\x27\x0a")):
            raise ValueError("it does not start as one does")
    path = source.path.resolve()
    return pyogrio, path, source.chosen([name for name, _ in pyogrio.list_layers(path)], "layer")


def _read_layer(source: Source) -> Any:
    """The attributes of a map's features. Points also give their coordinates, as x and y."""
    pyogrio, path, layer = _opened(source)
    about = pyogrio.read_info(path, layer)
    require_memory(100 * about["features"] * (len(about["fields"]) + 1), f"Reading {source}")
    frame = from_arrow(pyogrio.read_arrow(path, layer, read_geometry=False)[1])
    is_placed = {"x", "y"} & {name.casefold() for name in frame.columns}
    if (about["geometry_type"] or "").startswith("Point") and not is_placed:
        frame["x"], frame["y"] = pyogrio.read_bounds(path, layer)[1][:2]
    return frame


LAYERS = "gpkg", "shp"
TYPED_TABLES: dict[str, Callable[[Source], Any]] = {
    "parquet": _read_parquet,
    "feather": _read_feather,
    "dta": _read_stata,
    **dict.fromkeys(LAYERS, _read_layer),
}
