"""What a model needs to know of its graph, whether a lattice or a general one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.resources import require_memory

MAX_SITES = 2**31 - 1


class Sites(ABC):
    """Sites numbered 0..size−1, and the shape in which users see values on them."""

    size: int
    shape: tuple[int, ...]

    @property
    @abstractmethod
    def edges(self) -> Integers:
        """The (E, 2) site numbers of the neighbouring pairs, each pair once."""

    @abstractmethod
    def locate(self, places: Any, ndim: int) -> Integers:
        """Site numbers, in an array of `ndim` axes, for places as users write them.

        A place that is masked out gives −1.
        """

    @abstractmethod
    def describe(self) -> str:
        """A phrase such as "the 32×32 torus with 4 neighbours"."""

    @property
    @abstractmethod
    def variables(self) -> Sequence[Any]:
        """Each site's name: a node, or a lattice's coordinates."""

    @property
    def uneven_weights(self) -> Floats | None:
        """The edges' weights, or None if they are all 1."""
        return None

    def site_of(self, variable: Any) -> int:
        site = self.locate(variable, 0)
        if np.ndim(site) or site < 0:
            raise ValueError(f"{variable!r} is not at a site of the field.")
        return int(site)

    @cached_property
    def numbers(self) -> Integers:
        """The site numbers 0..size−1. Raises TooLargeError if there are too many to list."""
        require_memory(16 * self.size, f"Listing the sites of {self.describe()}")
        if self.size > MAX_SITES:
            raise TooLargeError(f"A field can have at most {MAX_SITES:,} sites.")
        return np.arange(self.size, dtype=np.int32)

    def on_sites(self, values: Array) -> Array:
        """Values of shape (..., *shape) as (..., size)."""
        return values.reshape(*values.shape[: values.ndim - len(self.shape)], self.size)

    def in_shape(self, values: Array, outside: float = -1) -> Array:
        """Values of shape (..., size) as (..., *shape), with `outside` where there is no site."""
        return values.reshape(*values.shape[:-1], *self.shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"


def distinct_pairs(pairs: Integers, size: int) -> Integers:
    """The row at which each unordered pair first appears, in rising order."""
    first, second = pairs.astype(np.int64).T
    keys = np.minimum(first, second) * size + np.maximum(first, second)
    return np.sort(np.unique(keys, return_index=True)[1])


def link_matrix(pairs: Integers, size: int, weights: Array | None = None) -> Any:
    """The symmetric sparse matrix that has each pair's weight, or 1, at both of its places."""
    from scipy import sparse

    values = np.ones(len(pairs)) if weights is None else weights
    half = sparse.csr_array((values, tuple(pairs.T)), (size, size))
    return half + half.T


def whole_numbers(values: Any, what: str) -> Integers:
    """`values` as an integer array, or a ValueError that names `what` they were meant to be."""
    array = np.asarray(values)
    if array.dtype.kind in "iub":
        return array.astype(np.int64, copy=False)
    if array.dtype.kind != "f" or not np.all((array == np.round(array)) & (abs(array) < 2**62)):
        raise ValueError(f"{what} must be whole numbers.")
    return array.astype(np.int64)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 edge" or "9,016 edges"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
