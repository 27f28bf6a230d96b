"""Tables with a row for each site, person or draw, as data frames."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfisher.data.frames import from_arrow, require_distinct
from mrfisher.data.numerals import Text, are_missing, to_numbers
from mrfisher.io.headers import split_header
from mrfisher.io.sheets import Sheet, read_sheet
from mrfisher.io.sources import Source
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import FilePath
from mrfisher.runtime.resources import require_memory


def read_table(path: FilePath, text: str | Collection[str] = ()) -> Any:
    """Read a table as a pandas data frame. Columns of numbers become numbers.

    Args:
        path: Delimited text, a workbook, or a Parquet, Feather, Stata, GeoPackage or shape file.
            "FILE:NAME" picks a sheet or a layer.
        text: Columns to keep as they are written, such as ids like 9501.10 or NA.

    Returns:
        The frame. A table with no header gets the column names V1, V2 and so on.
    """
    source = Source.of(path)
    if source.format in TYPED_TABLES:
        return read_typed_table(source)
    names, body = split_header(read_sheet(source))
    return frame_of(names, body, [text] if isinstance(text, str) else text)


def frame_of(names: list[str] | None, body: Sheet, text: Collection[str] = ()) -> Any:
    """The first column is left out if it has no name: it holds the row names of R or pandas."""
    pandas, source = optional_module("pandas", "tables"), body.source
    if not len(body):
        raise ValueError(f"{source} has a header but no rows.")
    named = [
        (name or f"V{index + 1}", cells)
        for index, (name, cells) in enumerate(
            zip(names or [""] * len(body.columns), body.columns, strict=True)
        )
        if name or not names or (index and not are_missing(cells).all())
    ]
    require_distinct([name for name, _ in named], source)
    kept_as_text = {name.casefold() for name in text}
    parsed = {name: cells for name, cells in named if name.casefold() not in kept_as_text}
    places = [f'{source}, column "{name}"' for name in parsed]
    numbers = to_numbers(list(parsed.values()), places, body.separator)
    columns = {name: cells.to_pandas() for name, cells in named if name not in parsed}
    for (name, cells), own in zip(parsed.items(), numbers, strict=True):
        columns[name] = _words(cells).to_pandas() if own is None else np.array(own)
    return pandas.DataFrame({name: columns[name] for name, _ in named}, copy=False)


def _words(cells: Text) -> Text:
    """With null for a missing value. Among names that all differ, NA is one more name."""
    missing = are_missing(cells)
    if missing.any() and pc.count_distinct(cells).as_py() == len(cells):
        missing &= pc.not_equal(cells, "NA").to_numpy(zero_copy_only=False)
    return pc.if_else(pa.array(missing), None, cells) if missing.any() else cells


def read_typed_table(source: Source) -> Any:
    """From a format that stores each column's type."""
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


def _read_layer(source: Source) -> Any:
    """The attributes of a map's features. Points also give their coordinates, as x and y."""
    pyogrio = optional_module("pyogrio", "tables")
    # GDAL goes by content, and some of its formats point to other files or to the network.
    with source.path.open("rb") as file:
        if not file.read(6).startswith((b"SQLite", b"\0\0\x27\x0a")):
            raise ValueError("it does not start as one does")
    path = source.path.resolve()
    layer = source.chosen([name for name, _ in pyogrio.list_layers(path)], "layer")
    about = pyogrio.read_info(path, layer)
    require_memory(100 * about["features"] * (len(about["fields"]) + 1), f"Reading {source}")
    frame = from_arrow(pyogrio.read_arrow(path, layer, read_geometry=False)[1])
    is_placed = {"x", "y"} & {name.casefold() for name in frame.columns}
    if (about["geometry_type"] or "").startswith("Point") and not is_placed:
        frame["x"], frame["y"] = pyogrio.read_bounds(path, layer)[1][:2]
    return frame


TYPED_TABLES: dict[str, Callable[[Source], Any]] = {
    "parquet": _read_parquet,
    "feather": _read_feather,
    "dta": _read_stata,
    "gpkg": _read_layer,
    "shp": _read_layer,
}
