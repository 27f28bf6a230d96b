"""Any library's data frame as a pandas one, and its columns by name."""

import sys
from typing import Any

from mrfisher.data.cells import quoted
from mrfisher.runtime.extras import optional_module


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def as_frame(data: Any) -> Any:
    """A pandas frame from one of pandas, Polars or Arrow, or from a dictionary of columns."""
    pandas = optional_module("pandas", "tables")
    polars = sys.modules.get("polars")
    if polars and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pandas.DataFrame):
        return from_arrow(optional_module("pyarrow", "tables").table(data))
    frame = pandas.DataFrame(data)
    require_distinct(frame.columns, "The table")
    return frame


def from_arrow(table: Any) -> Any:
    """Categories with no declared order become plain values, so their storage order is no input."""
    import pyarrow as pa

    optional_module("pandas", "tables")
    require_distinct(table.column_names, "The table")
    for index, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            table = table.set_column(index, field.name, table[index].cast(pa.float64()))
        elif pa.types.is_dictionary(field.type) and not table.schema.pandas_metadata:
            kind = pa.dictionary(pa.int32(), pa.large_string(), field.type.ordered)
            column = table[index].cast(kind)
            column = column if field.type.ordered else column.cast(pa.large_string())
            table = table.set_column(index, field.name, column)
    return table.to_pandas(date_as_object=False)


def require_distinct(names: Any, source: object) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{source} has two columns named {quoted(name)}.")
        seen.add(name)


def column_named(frame: Any, name: Any) -> Any:
    """The column with this name, or the only one that has it in another letter case."""
    if name in frame.columns:
        return name
    matches = [own for own in frame.columns if str(own).casefold() == str(name).casefold()]
    if len(matches) != 1:
        problem = "Several columns are" if matches else "No column is"
        listed = ", ".join(map(str, frame.columns[:30])) + (", ..." if frame.shape[1] > 30 else "")
        raise ValueError(f'{problem} named "{name}". The columns: {listed}.')
    return matches[0]
