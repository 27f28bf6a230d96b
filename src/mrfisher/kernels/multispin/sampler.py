"""The bit-lane sampler: how its sweeps are put together, and how labels go in and out."""

import functools
from collections.abc import Callable

import numpy as np

from mrfisher.kernels.multispin import rules
from mrfisher.kernels.multispin.bitwise import PARTS, WORD_BYTES, planes_for, word
from mrfisher.kernels.multispin.folding import Edges
from mrfisher.kernels.multispin.layout import Layout
from mrfisher.kernels.multispin.links import Links
from mrfisher.kernels.multispin.local import local_sweep_for
from mrfisher.kernels.multispin.tally import Tallies, tally_for
from mrfisher.kernels.multispin.wolff import Bonding, bonding, wolff_move_for, wolff_room
from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams
from mrfisher.runtime.vectors import scratch, vectors

_LABELS_AT_ONCE = 2**16
_LOCAL_SHARE = 0.35
"""Local sweeps cost this share of a cluster move. That was best on critical tori."""


class BitSampler(Sampler):
    """A local sweep, or if `wolff` a cluster move and some local sweeps.

    `eager` allows Metropolis flips.
    Chain c of a block lives in part c % `parts` of each word.
    """

    parts = PARTS

    def __init__(self, layout: Layout, theta: Floats, eager: bool, wolff: bool) -> None:
        self._layout = layout
        couplings, external = layout.couplings @ theta, layout.external @ theta
        order = layout.order_at(theta)
        eagerness = _eagerness(layout, couplings) if eager and order == rules.OWN_FIRST else 0.0
        self._rules = rules.tabulate(
            layout.shapes, layout.classes(order), couplings, external, order, eagerness
        )
        self._bonding = bonding(couplings, layout.folding)
        words, edges, states = layout.folding.words, len(layout.edges.first), layout.states
        self._planes = planes_for(states)
        self._room = wolff_room(layout.edges, words, states) if wolff else 0
        self._sizes = (
            states,
            len(couplings),
            max(int(layout.shapes.max()), 1),
            order,
            rules.usual_groups(layout.classes(order)),
        )

        self.name = ("wolff+" if wolff else "") + ("metropolis" if eagerness else "gibbs")
        self.chains, self.is_symmetric = layout.folding.stride * self.parts, not np.ptp(external)
        groups = np.diff(self._rules.start)[layout.links.kinds].sum()
        local = (states - 1) * (7 * words + 7 * groups) + (1 + 3 * states) * edges
        # The largest cluster in any lane sets how many passes it takes to spread.
        cluster = wolff * 60 * edges * max(len(layout.folding.word_of) / 256, 1) ** 0.3
        self._repeats = max(round(_LOCAL_SHARE * cluster / local), 1)
        summing = 3 * self.chains * len(layout.tallies.term)
        self.sweep_cost = float(self._repeats * local + cluster + summing)
        self.block_bytes = WORD_BYTES * (words * self._planes + self._room)

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        return Block(self._first_words(seed, first_labels), new_streams(seed, PARTS))

    def _first_words(self, seed: np.random.SeedSequence, first_labels: Integers) -> Array:
        folding, states = self._layout.folding, self._layout.states
        generator = np.random.default_rng(seed)
        labels = aligned_zeros((folding.words, self._planes, self.parts), np.uint64)
        for plane in range(self._planes):
            labels[:, plane] = generator.bit_generator.random_raw((folding.words, self.parts))
        if states < 2**self._planes:
            _fold_into_range(labels, states)
        wanted = first_labels.reshape(-1, self.parts)
        lanes = np.where(wanted >= 0, self._layout.tallies.chain_lanes[:, None], np.uint64(0))
        for plane in range(self._planes):
            labels[:, plane] &= ~lanes.sum(axis=0)
            labels[:, plane] |= lanes.sum(axis=0, where=(wanted >> plane & 1) == 1)
        return labels

    def advance(self, block: Block, sweeps: int) -> Floats:
        layout = self._layout
        out = np.empty((sweeps, len(layout.tallies.term), self.chains))
        room = aligned_zeros((self._room, PARTS), np.uint64)
        _sweeps_for(*self._sizes)(
            block.labels,
            block.streams,
            layout.links,
            self._rules,
            layout.edges,
            self._bonding,
            layout.tallies,
            room,
            self._repeats,
            out,
        )
        return out

    def labels(self, block: Block, chains: int) -> Integers:
        folding = self._layout.folding
        labels = np.zeros((chains, len(folding.word_of)), np.uint8)
        at_once = max(_LABELS_AT_ONCE // labels.shape[1], 1)
        for plane in range(self._planes):
            # Little-endian bytes, so that bit b of a part is bit b % 8 of its byte b // 8.
            octets = block.labels[:, plane].astype("<u8").view(np.uint8)
            for first in range(0, chains, at_once):
                some = np.arange(first, min(first + at_once, chains))[:, None]
                bit = folding.bit_of + (some // self.parts).astype(np.uint8)
                held = octets[
                    folding.word_of, (8 * (some % self.parts)).astype(np.uint8) + (bit >> 3)
                ]
                labels[first : first + at_once] |= (held >> (bit & 7) & 1) << plane
        return labels


def _eagerness(layout: Layout, couplings: Floats) -> float:
    """Near Metropolis for strong couplings. With weak ones it would flip every site in step."""
    degrees = layout.shapes[layout.links.kinds, :, 0].mean(axis=0)
    return float(np.clip(degrees @ abs(couplings) / 2 - 0.5, 0, 0.99))


def _fold_into_range(labels: Array, states: int) -> None:
    """Clear the top bit of labels that are too large. A start need not be exactly uniform."""
    too_large = np.zeros_like(labels[:, 0])
    for plane in range(labels.shape[1]):
        if (states - 1) >> plane & 1:
            too_large &= labels[:, plane]
        else:
            too_large |= labels[:, plane]
    labels[:, -1] &= ~too_large


@functools.cache
def _sweeps_for(
    states: int, terms: int, degree: int, order: int, usual: int
) -> Callable[..., None]:
    local_sweep = local_sweep_for(states, terms, degree, order, usual)
    wolff_move, tally = wolff_move_for(states), tally_for(states)

    @specialized_kernel(states, terms, degree, order, usual)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        links: Links,
        local_rules: rules.Rules,
        edges: Edges,
        bond_rule: Bonding,
        tallies: Tallies,
        room: Array,
        repeats: int,
        out: Floats,
    ) -> None:
        words, streams = vectors(labels, PARTS), scratch(STATE_WORDS, word(0))
        copy_streams(vectors(saved_streams, PARTS), streams)
        for sweep in range(len(out)):
            if len(room):
                wolff_move(words, len(labels), streams, edges, bond_rule, vectors(room, PARTS))
            for _ in range(repeats):
                local_sweep(words, streams, links, local_rules, 0, len(links.visits), 1)
            tally(words, edges, tallies, out[sweep], 0, 1)
        copy_streams(streams, vectors(saved_streams, PARTS))

    return run_sweeps
