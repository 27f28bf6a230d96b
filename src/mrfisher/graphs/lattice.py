"""Regular lattices of any dimension, with free or periodic edges and an optional mask."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs.sites import Sites, counted, whole_numbers
from mrfisher.runtime.arrays import Array, Booleans, Integers
from mrfisher.runtime.resources import require_memory

type Offset = tuple[int, ...]


class Lattice(Sites):
    """A grid of cells. The sites are the cells inside the mask, numbered in C order.

    Args:
        shape: The length of each axis. It may be left out when there is a mask.
        periodic: Whether the axes wrap around: one answer for all, or one for each.
        neighbors: 4 or 8 in two dimensions; 6, 18 or 26 in three. By default, the nearest.
        offsets: Steps to the neighbours, in place of `neighbors`. A step implies its opposite.
        mask: True, or non-zero, in the cells that belong to the field.

    Attributes:
        size: The number of sites.
        edges: (E, 2) the site numbers of the neighbouring pairs, each pair once.

    Examples:
        >>> mrf.Lattice((32, 32), periodic=True)
        <Lattice: the 32×32 torus with 4 neighbours>
        >>> len(mrf.Lattice((3, 3), neighbors=8).edges)
        20
    """

    def __init__(
        self,
        shape: int | Sequence[int] | None = None,
        periodic: bool | Sequence[bool] = False,
        neighbors: int | None = None,
        offsets: Sequence[Sequence[int]] | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        if shape is None and mask is None:
            raise ValueError("A lattice needs a shape or a mask.")
        sides = np.atleast_1d(whole_numbers(np.shape(mask) if shape is None else shape, "Sides"))  # type: ignore[arg-type]
        if sides.ndim != 1 or sides.size == 0 or sides.min() < 1:
            raise ValueError(f"A lattice needs sides of 1 or more, not {sides.tolist()}.")
        self.shape = tuple(sides.tolist())
        if np.ndim(periodic) and len(periodic) != len(sides):  # type: ignore[arg-type]
            raise ValueError(f"periodic needs one value, or one for each of {len(sides)} axes.")
        self.periodic = tuple(np.broadcast_to(np.asarray(periodic, bool), sides.shape).tolist())
        if neighbors is not None and offsets is not None:
            raise ValueError("Give neighbors or offsets, not both.")
        # On a very small torus some steps join the same pairs. `offsets` leaves out the repeats.
        self.steps = _neighborhood(len(sides), neighbors) if offsets is None else offsets
        self.offsets = self.distinct_offsets(self.steps)
        self.mask = None if mask is None else _checked_mask(mask, self.shape)
        self.size = math.prod(self.shape) if self.mask is None else int(self.mask.sum())

    @cached_property
    def edges(self) -> Integers:
        return self.pairs_along(self.offsets)

    @cached_property
    def variables(self) -> Coordinates:
        return Coordinates(self)

    def resized(self, size: int | Sequence[int]) -> Lattice:
        """Make a lattice with the same neighbourhood and boundaries, but another shape.

        Args:
            size: The length of each axis, or one length for all.

        Returns:
            The new lattice.

        Raises:
            ValueError: If this lattice has a mask.

        Examples:
            >>> mrf.Lattice((4, 4), periodic=True).resized(16)
            <Lattice: the 16×16 torus with 4 neighbours>
        """
        if self.mask is not None:
            raise ValueError("Sizes need a lattice with no mask.")
        if np.size(size) not in (1, len(self.shape)):
            raise ValueError(f"A size needs one side or {len(self.shape)}, not {size}.")
        return Lattice(
            np.broadcast_to(size, len(self.shape)).tolist(), self.periodic, offsets=self.steps
        )

    def distinct_offsets(self, offsets: Sequence[Sequence[int]]) -> tuple[Offset, ...]:
        """The offsets in their given order, less those that join no new pair of cells."""
        steps = np.atleast_2d(whole_numbers(offsets, "Offsets"))
        if steps.ndim != 2 or steps.shape[1] != len(self.shape):
            raise ValueError(f"Each offset needs {len(self.shape)} numbers, one for each axis.")
        if not steps.any(axis=1).all():
            raise ValueError("An offset of all zeros would be a self-loop: remove it.")
        distinct: dict[Offset, Offset] = {}
        for step in steps:
            key = max(self._wrapped(step), self._wrapped(-step))
            if any(key):
                distinct.setdefault(key, max(tuple(step.tolist()), tuple((-step).tolist())))
        return tuple(distinct.values())

    def pairs_along(self, offsets: Sequence[Offset]) -> Integers:
        """List the pairs of sites that lie one of these steps apart.

        Args:
            offsets: Steps, no two of which join the same pairs. See `distinct_offsets`.

        Returns:
            (E, 2) site numbers, ordered by offset and then by first site.

        Examples:
            >>> mrf.Lattice((2, 2)).pairs_along([(0, 1)]).tolist()
            [[0, 1], [2, 3]]
        """
        require_memory(
            (24 + 16 * len(offsets)) * math.prod(self.shape), f"Building {self.describe()}"
        )
        numbers = self._cell_numbers
        pairs = [np.empty((0, 2), np.int32)]
        for offset in offsets:
            ahead = np.roll(numbers, [-step for step in offset], range(numbers.ndim))
            for axis, step in enumerate(offset):
                if step and not self.periodic[axis]:
                    past_the_edge = slice(-step, None) if step > 0 else slice(None, -step)
                    np.moveaxis(ahead, axis, 0)[past_the_edge] = -1
            joined = (numbers >= 0) & (ahead >= 0)
            if self._is_own_opposite(offset):
                joined &= numbers < ahead  # Half way round a torus, both ends find the pair.
            pairs.append(np.stack([numbers[joined], ahead[joined]], axis=1))
        return np.concatenate(pairs)

    def count_pairs(self, offsets: tuple[Offset, ...]) -> int:
        """How many pairs of sites distinct offsets join. Without a mask, no pair is listed."""
        if self.mask is None:
            return sum(map(self._count_whole, offsets))
        return len(self.edges if offsets == self.offsets else self.pairs_along(offsets))

    def _count_whole(self, offset: Offset) -> int:
        axes = zip(offset, self.shape, self.periodic, strict=True)
        starts = math.prod(
            side if wraps else max(side - abs(step), 0) for step, side, wraps in axes
        )
        return starts // 2 if self._is_own_opposite(offset) else starts

    def solid_box(self) -> tuple[int, ...]:
        """The shape of some box that lies wholly inside the mask, with sides of at most 32.

        Without a mask, it is the whole lattice.
        """
        if self.mask is None:
            return self.shape
        corners, sides = self.mask, [1] * len(self.shape)
        for axis in list(range(len(sides))) * 5:
            turned = np.moveaxis(corners, axis, 0)
            doubled = turned[sides[axis] :] & turned[: -sides[axis]]
            if doubled.any():
                corners, sides[axis] = np.moveaxis(doubled, 0, axis), 2 * sides[axis]
        return tuple(sides)

    def locate(self, places: Any, ndim: int) -> Integers:
        """Places are flat cell indices in C order, or coordinates along one more axis."""
        cells = whole_numbers(places, "Places on a lattice")
        is_coordinates = cells.ndim == ndim + 1 and cells.shape[-1] == len(self.shape)
        limit = self.shape if is_coordinates else math.prod(self.shape)
        if (cells < 0).any() or (cells >= limit).any():
            raise ValueError(f"A place lies outside the lattice of shape {self.shape}.")
        if is_coordinates:
            cells = np.asarray(np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), self.shape))
        return cells if self.mask is None else self._cell_numbers.ravel()[cells]

    def on_sites(self, values: Array) -> Array:
        return super().on_sites(values) if self.mask is None else values[..., self.mask]

    def in_shape(self, values: Array, outside: float = -1) -> Array:
        if self.mask is None:
            return super().in_shape(values)
        cells = np.full(values.shape[:-1] + self.shape, outside, values.dtype)
        cells[..., self.mask] = values
        return cells

    def describe(self) -> str:
        kind = "torus" if all(self.periodic) else "cylinder" if any(self.periodic) else "lattice"
        masked = "" if self.mask is None else f", masked to {counted(self.size, 'site')}"
        sides = "×".join(map(str, self.shape))
        return f"the {sides} {kind} with {2 * len(self.offsets)} neighbours{masked}"

    @cached_property
    def _cell_numbers(self) -> Integers:
        return self.in_shape(self.numbers)

    def _is_own_opposite(self, offset: Offset) -> bool:
        return self._wrapped(offset) == self._wrapped(np.negative(offset))

    def _wrapped(self, offset: Any) -> Offset:
        return tuple(
            int(step) % side if wraps else int(step)
            for step, side, wraps in zip(offset, self.shape, self.periodic, strict=True)
        )


class Coordinates(Sequence[Offset]):
    """The coordinates of each site of a lattice, computed on first use."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice

    def __len__(self) -> int:
        return self._lattice.size

    def __getitem__(self, site: Any) -> Any:
        return self._all[site]

    def index(self, place: Any, start: int = 0, stop: int = 0) -> int:
        return self._lattice.site_of(place)

    @cached_property
    def _all(self) -> list[Offset]:
        numbers = self._lattice.in_shape(self._lattice.numbers)
        return list(map(tuple, np.argwhere(numbers >= 0).tolist()))


def _neighborhood(ndim: int, neighbors: int | None) -> list[Offset]:
    """The offsets that give a cell `neighbors` neighbours: along one axis, then diagonally."""
    sizes = np.cumsum([math.comb(ndim, axes) * 2**axes for axes in range(1, ndim + 1)]).tolist()
    if neighbors is not None and neighbors not in sizes:
        choices = " or ".join(map(str, sizes))
        raise ValueError(f"A {ndim}-D lattice has {choices} neighbours, not {neighbors}.")
    offsets = []
    for moved in range(1, 2 if neighbors is None else sizes.index(neighbors) + 2):
        for axes in itertools.combinations(reversed(range(ndim)), moved):
            for signs in itertools.product((1, -1), repeat=moved):
                steps = dict(zip(axes, signs, strict=True))
                offsets.append(tuple(steps.get(axis, 0) for axis in range(ndim)))
    return offsets


def _checked_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Booleans | None:
    values = np.asarray(mask)
    if values.shape != shape:
        raise ValueError(f"The mask has shape {values.shape}, but the lattice has {shape}.")
    if values.dtype.kind not in "biuf":
        raise ValueError("A mask must hold truth values or numbers.")
    inside = (values != 0) & ~np.isnan(values)
    if not inside.any():
        raise ValueError("The mask is empty: no cell in it is true or non-zero.")
    return None if inside.all() else inside
