"""A fingerprint of settings, models and users' functions, the same in every process."""

import dataclasses
import hashlib
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_DEEPEST = 16
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib")), str(Path(__file__).parents[1]))


def digest(value: Any) -> str:
    total = hashlib.sha256()
    for part in _parts(value, _DEEPEST, set()):
        total.update(part if isinstance(part, bytes) else repr(part).encode())
    return total.hexdigest()


def _parts(value: Any, depth: int, callers: set[Any]) -> Iterator[Any]:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        yield from (value.shape, value.dtype.str, value.tobytes())
    elif value is None or isinstance(value, str | bytes | int | float | np.generic) or not depth:
        yield value if depth else None
    elif id(value) not in callers:
        yield type(value).__name__
        for inner in _contents(value):
            yield from _parts(inner, depth - 1, callers | {id(value)})


def _contents(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, types.FunctionType):
        return _of_function(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | types.ModuleType | np.ufunc):
        return [value.__name__]
    if hasattr(value, "identity"):
        return value.identity()
    if hasattr(value, "dist"):  # A frozen distribution.
        return value.dist.name, value.args, value.kwds
    if hasattr(value, "func"):  # A partial function.
        return value.func, value.args, value.keywords
    if hasattr(value, "to_numpy"):
        return [value.to_numpy()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(call := vars(type(value)).get("__call__"), types.FunctionType):
        return getattr(value, "py_func", None) or call, _is_users(call) and vars(value)
    return [getattr(value, "__name__", None)]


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


def _is_users(source: types.FunctionType | types.ModuleType) -> bool:
    is_function = isinstance(source, types.FunctionType)
    file = source.__code__.co_filename if is_function else getattr(source, "__file__", None)
    return file is not None and not file.startswith(_LIBRARIES)
