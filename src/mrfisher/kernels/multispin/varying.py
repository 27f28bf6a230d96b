"""Gibbs sweeps in bit lanes, with a different θ in each of 256 chains."""

import functools
from collections.abc import Callable

import numpy as np

from mrfisher.kernels.multispin import rules
from mrfisher.kernels.multispin.bitwise import DIGITS, LANES, PARTS, packed_changes, word
from mrfisher.kernels.multispin.folding import Edges
from mrfisher.kernels.multispin.layout import Layout
from mrfisher.kernels.multispin.links import Links
from mrfisher.kernels.multispin.local import local_sweep_for
from mrfisher.kernels.multispin.sampler import BitSampler
from mrfisher.kernels.multispin.tally import Tallies, tally_for
from mrfisher.kernels.sampler import Block
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import inline, specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams
from mrfisher.runtime.vectors import Pointer, scratch, vectors


class VaryingBits(BitSampler):
    """The layout must have one tile. `typical` is a θ with no more symmetry than any to come."""

    def __init__(self, layout: Layout, typical: Floats) -> None:
        super().__init__(layout, typical, eager=False, wolff=False)
        classes = layout.classes(layout.order_at(typical))
        self._classes = np.concatenate(classes)
        firsts = np.cumsum([0, *map(len, classes)])
        sizes = np.diff(self._rules.start) * rules.GROUP
        self._class_of = np.concatenate(
            [
                first + np.arange(size) % len(own)
                for first, size, own in zip(firsts, sizes, classes, strict=False)
            ]
        )

    def pack(self, fields: Integers) -> Array:
        """(chains, sites) labels, as a block holds them."""
        by_part = fields.T.reshape(-1, LANES // PARTS, PARTS).swapaxes(1, 2)
        planes = np.stack([by_part >> plane & 1 for plane in range(self._planes)], axis=1)
        return np.ascontiguousarray(np.packbits(planes, axis=-1, bitorder="little")).view("<u8")[
            ..., 0
        ]

    def advance_at(self, block: Block, thetas: Floats, sweeps: int) -> Floats:
        """Advance with these (chains, M) values of θ, and return the last statistics."""
        layout = self._layout
        chances = rules.passing_chances(
            self._classes, layout.couplings @ thetas.T, layout.external @ thetas.T
        )
        table = aligned_zeros(
            (len(self._class_of) * (layout.states - 1) * DIGITS, PARTS), np.uint64
        )
        out = np.empty((len(layout.tallies.term), LANES))
        _sweeps_for(*self._sizes)(
            block.labels,
            block.streams,
            sweeps,
            packed_changes(chances),
            self._class_of,
            layout.links,
            self._rules._replace(unions=table),
            layout.edges,
            layout.tallies,
            out,
        )
        return out.T


@inline
def _transpose(rows: Pointer) -> None:
    """Transpose the 64×64 bits in each part, by swapping ever smaller blocks."""
    width, mask = 32, word(2**32 - 1)
    while width:
        for upper in range(64):
            if not upper & width:
                change = ((rows[upper] >> width) ^ rows[upper + width]) & mask
                rows[upper] ^= change << width
                rows[upper + width] ^= change
        width >>= 1
        mask ^= mask << width


@inline
def _fill_digits(changes: Array, class_of: Integers, local_rules: rules.Rules) -> None:
    """From 64 digits for each lane, to a word of lanes for each digit, where the sweep reads it."""
    digits, table = vectors(changes, PARTS), vectors(local_rules.unions, PARTS)
    stages = changes.shape[1]
    for probability in range(len(changes) * stages):
        _transpose(digits + probability * DIGITS)
    for kind in range(len(local_rules.start) - 1):
        first, last = (
            local_rules.start[kind] * rules.GROUP,
            local_rules.start[kind + 1] * rules.GROUP,
        )
        for stage in range(stages):
            for step in range(DIGITS):
                row = table + (first * stages * DIGITS + (stage * DIGITS + step) * (last - first))
                for member in range(last - first):
                    row[member] = digits[
                        (class_of[first + member] * stages + stage + 1) * DIGITS - 1 - step
                    ]


@functools.cache
def _sweeps_for(
    states: int, terms: int, degree: int, order: int, usual: int
) -> Callable[..., None]:
    local_sweep, tally = local_sweep_for(states, terms, degree, order, usual), tally_for(states)

    @specialized_kernel(states, terms, degree, order, usual)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        sweeps: int,
        changes: Array,
        class_of: Integers,
        links: Links,
        local_rules: rules.Rules,
        edges: Edges,
        tallies: Tallies,
        out: Floats,
    ) -> None:
        _fill_digits(changes, class_of, local_rules)
        words, streams = vectors(labels, PARTS), scratch(STATE_WORDS, word(0))
        copy_streams(vectors(saved_streams, PARTS), streams)
        for _ in range(sweeps):
            local_sweep(words, streams, links, local_rules, 0, len(links.visits), 1)
        tally(words, edges, tallies, out, 0, 1)
        copy_streams(streams, vectors(saved_streams, PARTS))

    return run_sweeps
