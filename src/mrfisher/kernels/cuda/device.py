"""The GPU, and arrays that stay on it."""

import os
from functools import cached_property
from typing import Any, cast

import numpy as np

from mrfisher.kernels.sampler import Block
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.extras import optional_module

optional_module("numba_cuda", "cuda")
cuda = optional_module("numba.cuda", "cuda")

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
WARP = 32
THREADS_PER_GROUP = 128


def require_gpu() -> None:
    if not cuda.is_available():
        raise ValueError('device="cuda" needs an NVIDIA GPU and its driver, and none was found.')


class DeviceArray:
    """An array that moves to the GPU at its first use there, and is copied back only when read."""

    def __init__(self, values: Array) -> None:
        self.shape, self._values = values.shape, values

    @cached_property
    def on_device(self) -> Any:
        return cuda.to_device(vars(self).pop("_values"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        is_moved = "on_device" in vars(self)
        return np.array(self.on_device.copy_to_host() if is_moved else self._values, dtype)

    def __setitem__(self, index: Any, values: Array) -> None:
        self._values = np.asarray(self)
        self._values[index] = values
        vars(self).pop("on_device", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceArray, (np.asarray(self),)


class HoldsTables:
    """For a sampler whose `_on_device` property caches what cannot travel to another process."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_on_device"}


def device_block(labels: Array, streams: Array) -> Block:
    arrays: Any = DeviceArray(labels), DeviceArray(streams)
    return Block(*arrays)


def on_gpu(block: Block) -> tuple[Any, Any]:
    """The labels and streams of a `device_block`, as kernels take them."""
    return cast(DeviceArray, block.labels).on_device, cast(DeviceArray, block.streams).on_device


def moved[Tables: tuple[Array, ...]](tables: Tables) -> Tables:
    """A named tuple of arrays, on the GPU."""
    return type(tables)(*map(cuda.to_device, tables))
