"""Lay sites out in words, so that a large lattice fills the lanes with few chains.

A lattice is cut into tiles. One word holds the same cell of every tile, for every chain: within
each 64-bit part, bit `tile * stride + c` belongs to that part's chain c. A neighbour in another
tile is then a rotation away. With one tile, as on a general graph, a word is a site in 256 chains.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfisher.graphs import Lattice, Sites
from mrfisher.kernels.multispin.bitwise import LANES
from mrfisher.runtime.arrays import Array, Integers, starts
from mrfisher.runtime.jit import kernel

_EDGES_IN_CACHE = 8192


class Edges(NamedTuple):
    """Bundles of edges: in the lanes of `mask`, word `first` neighbours `second`, rotated right.

    The bundles of term t are those from `start[t]` to `start[t + 1]`.
    """

    start: Integers
    first: Integers
    second: Integers
    rotation: Integers
    mask: Array


@dataclass(frozen=True, eq=False)
class Folding:
    """Where each site lives: its word, and the first bit of its tile in each part."""

    tiles: int
    words: int
    word_of: Integers
    bit_of: Integers

    @property
    def chains(self) -> int:
        return LANES // self.tiles

    @property
    def stride(self) -> int:
        """The chains in one part of a word."""
        return 64 // self.tiles

    def lanes_holding(self, sites: Integers) -> Array:
        """For each word, the bits of a part that hold any of these sites."""
        lanes = np.zeros(self.words, np.uint64)
        firsts = np.uint64(1) << self.bit_of[sites].astype(np.uint64)
        np.add.at(lanes, self.word_of[sites], firsts)
        return lanes * np.uint64(2**self.stride - 1)

    def bundle(self, pairs_by_term: list[Integers]) -> Edges:
        """Merge the edges that join the same two words by the same rotation."""
        bundles = [self._bundle(pairs) for pairs in pairs_by_term or [np.empty((0, 2), np.int32)]]
        first, second, rotation, mask = map(np.concatenate, zip(*bundles, strict=True))
        return Edges(starts([len(b[0]) for b in bundles]), first, second, rotation, mask)

    def _bundle(self, pairs: Integers) -> tuple[Integers, Integers, Integers, Array]:
        bundles = np.empty((len(pairs), 4), np.int32)
        firsts, latest = np.empty(len(pairs), np.uint64), np.full(self.words, -1, np.int32)
        count = _merge(
            np.ascontiguousarray(pairs),
            self.word_of,
            self.bit_of,
            self.tiles > 1,
            latest,
            bundles,
            firsts,
        )
        # In order of the later word, so that a pass over the edges runs through memory in order.
        order = np.argsort(
            bundles[:count, 1] * np.int64(self.words) + bundles[:count, 0], kind="stable"
        )
        waves = np.empty(count, np.int64)
        _number_waves(bundles[order, 0], bundles[order, 1], np.zeros(self.words, np.int64), waves)
        order = order[np.argsort(waves, kind="stable")]
        mask = firsts[order] * np.uint64(2**self.stride - 1)
        return bundles[order, 0], bundles[order, 1], bundles[order, 2].astype(np.uint8), mask


@kernel
def _merge(
    pairs: Integers,
    word_of: Integers,
    bit_of: Integers,
    folded: bool,
    latest: Integers,
    bundles: Integers,
    firsts: Array,
) -> int:
    """Fill rows of (low word, high word, rotation, the high word's previous row), and count them.

    `firsts` gets the first bit of each tile that has the edge.
    """
    count = 0
    for edge in range(len(pairs)):
        low, high = pairs[edge, 0], pairs[edge, 1]
        if word_of[low] > word_of[high]:
            low, high = high, low
        rotation = (np.int64(bit_of[high]) - np.int64(bit_of[low])) & 63
        row = latest[word_of[high]] if folded else -1
        while row >= 0 and (bundles[row, 0] != word_of[low] or bundles[row, 2] != rotation):
            row = bundles[row, 3]
        if row < 0:
            row, count = count, count + 1
            bundles[row, 0], bundles[row, 1], bundles[row, 2] = (
                word_of[low],
                word_of[high],
                rotation,
            )
            bundles[row, 3], latest[word_of[high]], firsts[row] = latest[word_of[high]], row, 0
        firsts[row] |= np.uint64(1) << np.uint64(bit_of[low])
    return count


@kernel
def _number_waves(first: Integers, second: Integers, latest: Integers, waves: Integers) -> None:
    """Group edges into waves that share no word, keeping the order of any two that do.

    A pass in waves does what a pass in the old order does, but no edge waits for the one before.
    """
    floor = top = 0
    for edge in range(len(waves)):
        if edge % _EDGES_IN_CACHE == 0:
            floor = top
        wave = 1 + max(latest[first[edge]], latest[second[edge]], floor)
        waves[edge] = latest[first[edge]] = latest[second[edge]] = wave
        top = max(top, wave)


def fold(graph: Sites, tiles: int) -> Folding:
    """Cut a lattice into slabs across its longest axis. One tile suits any graph."""
    if tiles == 1 or not isinstance(graph, Lattice):
        return Folding(1, graph.size, graph.numbers, np.zeros(graph.size, np.uint8))
    inside = np.ones(graph.shape, bool) if graph.mask is None else graph.mask
    box = inside[_bounding_box(inside)]
    longest = int(np.argmax(box.shape))
    turned = np.moveaxis(box, longest, 0).shape
    cells = np.moveaxis(np.arange(box.size).reshape(turned), 0, longest)[box]
    words = _tile_length(turned, tiles)
    tile, word = np.divmod(cells, words)
    return Folding(tiles, words, word.astype(np.int32), (tile * (64 // tiles)).astype(np.uint8))


def _bounding_box(inside: Array) -> tuple[slice, ...]:
    axes = range(inside.ndim)
    used = [np.flatnonzero(inside.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
    return tuple(slice(indices[0], indices[-1] + 1) for indices in used)


def _tile_length(shape: tuple[int, ...], tiles: int) -> int:
    """Cells in a tile: an even number of whole slabs or rows, unless that pads too much.

    Whole rows keep the lattice's borders in few words, and even ones keep its checkerboard.
    """
    least = math.prod(shape) / tiles
    units = [2 * math.prod(shape[axis:]) for axis in range(1, len(shape) + 1)]
    lengths = [unit * math.ceil(least / unit) for unit in units]
    return next((length for length in lengths if length <= 1.25 * least), lengths[-1])
