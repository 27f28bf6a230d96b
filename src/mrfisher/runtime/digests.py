"""A fingerprint of settings, models and users' functions, the same in every process."""

import dataclasses
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np

_DEEPEST = 64
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib")), str(Path(__file__).parents[1]))
_PICKLE_PROTOCOL = 4


def digest(value: Any) -> str:
    return _digest(value, _DEEPEST, {}).hex()


def _digest(value: Any, depth: int, known: dict[int, tuple[Any, bytes]]) -> bytes:
    """`known` holds on to each object, so that no other can take its id."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).digest()
    if id(value) not in known:
        known[id(value)] = value, b"itself"
        parts = [_digest(own, depth - 1, known) for own in _contents(value)] if depth else []
        whole = b"".join(sorted(parts) if isinstance(value, Set) else parts)
        known[id(value)] = value, hashlib.sha256(type(value).__name__.encode() + whole).digest()
    return known[id(value)][1]


def _contents(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        entries = list(value.flat) if value.dtype.hasobject else value.tobytes()
        return value.shape, value.dtype.str, entries
    if isinstance(value, list | tuple | Set):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, types.FunctionType):
        return _of_function(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type):
        return _of_class(value)
    if isinstance(value, types.ModuleType | np.ufunc):
        return [value.__name__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return []  # Its state moves on as it is used.
    if hasattr(value, "__wrapped__"):  # A cached, compiled or static function.
        return [value.__wrapped__]
    if type(value).__module__.startswith("mrfisher."):
        if hasattr(value, "identity"):
            return value.identity()
        if dataclasses.is_dataclass(value):
            return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return type(value), *_state(value)


def _state(value: Any) -> list[Any]:
    """What `copy` would rebuild the object from."""
    try:
        recipe = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:  # Open files, locks and connections each refuse in their own way.
        return []
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _of_class(kind: type) -> list[Any]:
    """A user's class counts with its methods and constants, inherited ones too."""
    owners = [own for own in kind.__mro__ if _is_users(sys.modules.get(own.__module__))]
    members = [item for owner in owners for item in vars(owner).items()]
    return [kind.__name__, *(own for name, own in members if callable(own) or name[:2] != "__")]


def _of_function(function: types.FunctionType) -> list[Any]:
    """A user's function counts with the constants and helpers that it reads."""
    if not _is_users(function):
        return [function.__module__, function.__qualname__]
    names = _names_in(function.__code__)
    read = [function.__globals__.get(name) for name in names]
    read += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [vars(own) for own in read if isinstance(own, types.ModuleType) and _is_users(own)]
    read += [module.get(name) for module in modules for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *read]


def _names_in(code: types.CodeType) -> list[str]:
    inner = [own for own in code.co_consts if isinstance(own, types.CodeType)]
    return [*code.co_names, *(name for own in inner for name in _names_in(own))]


def _is_users(source: types.FunctionType | types.ModuleType | None) -> bool:
    file = getattr(source, "__file__", None)
    if isinstance(source, types.FunctionType):
        file = source.__code__.co_filename
    is_notebook = source is sys.modules["__main__"]
    return is_notebook or (file is not None and not file.startswith(_LIBRARIES))
