"""Swendsen-Wang for one large Potts lattice, cut into a strip for each lane.

All the strips have the same edges, so only one is laid out. The few edges between strips are
joined one at a time. Cells past the end or outside a mask hold a label that no site has.
"""

import math

import numpy as np

from mrfisher.graphs import Lattice
from mrfisher.graphs.lattice import Offset
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.numbers import CHAINS, STREAMS
from mrfisher.kernels.simd.swendsen_wang import (
    Bonds,
    bonds,
    breaking_thresholds,
    link_clusters,
    paint_clusters,
    root_of,
)
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Array, Integers, aligned_zeros
from mrfisher.runtime.jit import kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams, random_bits
from mrfisher.runtime.vectors import count_bits, pack, scalars, scratch, splat, vectors

OUTSIDE = 255


class Strips:
    """`couplings` has a positive one for each offset that is coupled."""

    def __init__(self, lattice: Lattice, states: int, couplings: dict[Offset, float]) -> None:
        self._lattice, self._states = lattice, states
        self._height = math.ceil(lattice.shape[0] / CHAINS)
        terms = [Agreement([offset]) for offset in couplings]
        strip = Model(self._slab(self._height, list(couplings)), states, terms)
        self._bonds = bonds(strip.at(list(couplings.values())))
        seams = list(map(self._seams, couplings))
        self._ends = np.concatenate(seams).astype(np.int32)
        self._breaking = breaking_thresholds(np.repeat([*couplings.values()], [*map(len, seams)]))
        cells = np.zeros((CHAINS * self._height, *lattice.shape[1:]), bool)
        cells[: lattice.shape[0]] = True if lattice.mask is None else lattice.mask
        self._outside = np.flatnonzero(~cells.reshape(CHAINS, -1).T)
        self._parents_shape = strip.graph.size, CHAINS

    def start(self, seed: np.random.SeedSequence, is_ordered: bool) -> Block:
        labels = aligned_zeros(self._parents_shape, np.uint8)
        if not is_ordered:
            labels[:] = np.random.default_rng(seed).integers(
                self._states, size=labels.shape, dtype="u1"
            )
        labels.ravel()[self._outside] = OUTSIDE
        parents = aligned_zeros(self._parents_shape, np.int32)
        return Block(labels, new_streams(seed, STREAMS), parents)

    def sweep(self, block: Block) -> int:
        """Gives the number of like-coloured edges within the strips, up to a constant."""
        seams = self._ends, self._breaking, np.empty(len(self._ends), np.int32)
        return _sweep(*block, self._states, self._bonds, *seams, self._outside)

    def labels(self, block: Block) -> Integers:
        rows, *rest = self._lattice.shape
        return self._lattice.on_sites(block.labels.T.reshape(-1, *rest)[:rows])

    def _slab(self, rows: int, offsets: list[Offset]) -> Lattice:
        shape, periodic = self._lattice.shape, self._lattice.periodic
        return Lattice((rows, *shape[1:]), (False, *periodic[1:]), offsets=offsets)

    def _seams(self, offset: Offset) -> Integers:
        """The (edges, 2) places in a block of those that leave a strip or wrap round."""
        rows, height, across = (
            self._lattice.shape[0],
            self._height,
            math.prod(self._lattice.shape[1:]),
        )
        first = np.arange(rows if self._lattice.periodic[0] else max(rows - offset[0], 0))
        first = first[(first % height + offset[0] >= height) | (first + offset[0] >= rows)]
        both = np.column_stack([first, (first + offset[0]) % rows])[:, None]
        cells = self._slab(2, [(1, *offset[1:])]).edges % across
        return ((both % height * across + cells) * CHAINS + both // height).reshape(-1, 2)


@kernel
def _sweep(
    labels: Array,
    saved_streams: Array,
    parents: Integers,
    states: int,
    edges: Bonds,
    ends: Integers,
    breaking: Array,
    merged: Integers,
    outside: Integers,
) -> int:
    saved = vectors(saved_streams, STREAMS)
    streams, label, parent = scratch(STATE_WORDS, saved[0]), scalars(labels), scalars(parents)
    copy_streams(saved, streams)
    link_clusters(labels, states, 0, streams, edges, parents, None)
    count = 0
    for seam in range(len(ends)):
        is_like = label[ends[seam, 0]] == label[ends[seam, 1]]
        if is_like and random_bits(streams)[0] >> np.uint64(32) >= breaking[seam]:
            one, other = root_of(parent, ends[seam, 0]), root_of(parent, ends[seam, 1])
            merged[count], parent[max(one, other)] = max(one, other), min(one, other)
            count += 1
    # Painting takes a whole word at a time, so a parent in the same word must be a root.
    for node in merged[:count]:
        root_of(parent, node)
    paint_clusters(labels, states, streams, parents)
    copy_streams(streams, saved)
    for node in outside:
        label[node] = OUTSIDE
    words, agreeing = vectors(labels, CHAINS), splat(0, 1)
    for site in range(len(labels)):
        for edge in range(scalars(edges.start)[site], scalars(edges.start)[site + 1]):
            agreeing += count_bits(
                splat(pack(words[site] == words[scalars(edges.earlier)[edge]]), 1)
            )
    return agreeing[0]
