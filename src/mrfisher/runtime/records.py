"""Results to and from the values that JSON can hold."""

import base64
import dataclasses
import math
import typing
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.runtime.arrays import Array
from mrfisher.runtime.resources import require_memory


def plain(value: Any) -> Any:
    """Lists, dictionaries, text and numbers. A number that is not finite becomes None."""
    if dataclasses.is_dataclass(value):
        fields = (own.name for own in dataclasses.fields(value) if not own.name.startswith("_"))
        return {name: plain(getattr(value, name)) for name in fields}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.tolist()
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # A variable may be named by any object, such as a date. Its text is kept.
    return value if value is None or isinstance(value, str | int) else str(value)


def typed(value: Any, kind: Any) -> Any:
    """The inverse of `plain`, for a value of this annotation."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Union:
        lengths = (
            {len(row) for row in value if isinstance(row, list)} if isinstance(value, list) else ()
        )
        is_ragged = len(lengths) > 1
        choices = [own for own in inner if own is not type(None)]
        return None if value is None else typed(value, choices[-1 if is_ragged else 0])
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        return kind(
            **{name: typed(own, hints[name]) for name, own in value.items() if name in hints}
        )
    if origin is typing.get_origin(Array):
        array = np.array(value)
        return array.astype(float) if array.dtype.kind == "O" else array
    if origin in (tuple, list, Sequence):
        return (tuple if origin is tuple else list)(typed(own, inner[0]) for own in value)
    if origin is dict:
        return {key: math.nan if own is None else own for key, own in value.items()}
    return math.nan if value is None else as_name(value)


def as_name(value: Any) -> Any:
    """With tuples for lists, since JSON has none and names must be hashable."""
    return tuple(map(as_name, value)) if isinstance(value, list) else value


def packed(array: Array | None) -> dict[str, Any] | None:
    """A large array, or one that holds infinities: its bytes in C order, by zlib and base 64."""
    if array is None:
        return None
    content = base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "zlib": content}


def unpacked(record: dict[str, Any] | None) -> Any:
    if record is None:
        return None
    dtype = np.dtype(record["dtype"])
    size = math.prod(record["shape"]) * dtype.itemsize
    require_memory(2 * size, "The saved result")
    stream = zlib.decompressobj()
    content = stream.decompress(base64.b64decode(record["zlib"]), max(size, 0) + 1)
    if dtype.kind not in "biuf" or len(content) != size or not stream.eof:
        raise LookupError("An array does not match its shape.")
    return np.frombuffer(content, dtype).reshape(record["shape"]).copy()
