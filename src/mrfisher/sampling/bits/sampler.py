"""The bit-lane sampler: which models it takes, and how its sweeps are put together."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfisher.models.features import Features
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams
from mrfisher.runtime.vectors import scalars, scratch, vectors
from mrfisher.sampling.bits import rules
from mrfisher.sampling.bits.flood import Bonding, bonding, flood_for, flood_room
from mrfisher.sampling.bits.folding import Edges, Folding
from mrfisher.sampling.bits.links import Links, link_words
from mrfisher.sampling.bits.local import MAX_GROUPS, local_sweep_for
from mrfisher.sampling.bits.tally import Tallies, tally_for
from mrfisher.sampling.bits.words import PARTS, WORD_BYTES, planes_for, word
from mrfisher.sampling.columns import Columns
from mrfisher.sampling.sampler import Block, Sampler

MAX_STATES = 16
MAX_TERMS = 6
MAX_DEGREE = 63


def suits_bit_lanes(model: Model, theta: Floats) -> bool:
    """Whether the terms are Agreements and Counts, unweighted unless they are only observed."""

    def suits(part: Features, parameters: Floats) -> bool:
        if part.kind == "count" and part.weights is not None:
            return not parameters.any() and bool(np.isin(part.weights, (0, 1)).all())
        return part.kind != "table" and part.weights is None

    return (
        model.states <= MAX_STATES
        and sum(part.kind == "agreement" for part in model.features) <= MAX_TERMS
        and all(map(suits, model.features, model.split(theta)))
    )


@dataclass(frozen=True, eq=False)
class Layout:
    """A field in words: all that the sampler needs that does not depend on its moves."""

    states: int
    folding: Folding
    edges: Edges
    links: Links
    tallies: Tallies
    shapes: Integers
    classes: list[Integers]
    couplings: Floats
    external: Floats
    order: int

    @property
    def is_symmetric(self) -> bool:
        return not np.ptp(self.external)


def lay_out(model: Model, theta: Floats, columns: Columns, folding: Folding) -> Layout | None:
    """The layout under this folding, or None if a neighbourhood has too many classes."""
    pairs, couplings, external = [], [], np.zeros(model.states)
    for part, (value,) in zip(model.features, model.split(theta), strict=True):
        if part.kind == "agreement":
            pairs.append(part.scopes)
            couplings.append(value)
        else:
            external += value * part.table[0]
    edges = folding.bundle(pairs)
    links, shapes = link_words(edges, folding.lanes_holding(model.graph.numbers))
    order = rules.candidate_order(model.states, shapes.shape[1], not np.ptp(external))
    if shapes.max() > MAX_DEGREE:
        return None
    limit, classes = MAX_GROUPS * rules.GROUP, []
    for shape in shapes:
        classes.append(rules.list_classes(shape, model.states, order, limit + 1))
        if len(classes[-1]) > limit:
            return None
    tallies = _tallies(columns, pairs, folding)
    strengths = np.array(couplings or [0.0])
    return Layout(
        model.states, folding, edges, links, tallies, shapes, classes, strengths, external, order
    )


def _tallies(columns: Columns, pairs: list[Integers], folding: Folding) -> Tallies:
    term_of = {id(scopes): term for term, scopes in enumerate(pairs)}
    counted = [
        folding.lanes_holding(np.flatnonzero(part.scope_weights))
        for part in columns.features
        if part.kind == "count"
    ]
    first_chain = sum(1 << bit for bit in range(0, 64, folding.stride))
    return Tallies(
        np.array([term_of.get(id(part.scopes), -1) for part in columns.features]),
        np.array([part.table.argmax() for part in columns.features]),
        np.array(counted, np.uint64).reshape(-1, folding.words),
        np.array([first_chain << chain for chain in range(folding.stride)], np.uint64),
    )


class BitSampler(Sampler):
    """Local sweeps, each after a cluster move if `floods`. `eager` allows Metropolis flips.

    Chain c of a block lives in part c % PARTS of each word.
    """

    def __init__(self, layout: Layout, eager: bool, floods: bool) -> None:
        self._layout, self._floods = layout, floods
        eagerness = _eagerness(layout) if eager else 0.0
        self._rules = rules.tabulate(
            layout.shapes,
            layout.classes,
            layout.couplings,
            layout.external,
            layout.order,
            eagerness,
        )
        self._bonding = bonding(layout.couplings, layout.folding)
        words, edges, states = layout.folding.words, len(layout.edges.first), layout.states
        self._planes = planes_for(states)
        self._room = flood_room(layout.edges, words, states) if floods else 0
        self._sizes = states, layout.shapes.shape[1], max(int(layout.shapes.max()), 1), layout.order

        self.name = ("wolff+" if floods else "") + ("metropolis" if eagerness else "gibbs")
        self.chains, self.is_symmetric = layout.folding.chains, layout.is_symmetric
        groups = np.diff(self._rules.start)[layout.links.kinds].sum()
        local = (states - 1) * (7 * words + 7 * groups) + (1 + 3 * states) * edges
        self.sweep_cost = float(
            local + floods * 60 * edges + 3 * self.chains * len(layout.tallies.term)
        )
        self.block_bytes = WORD_BYTES * (words * self._planes + self._room)

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        folding, states = self._layout.folding, self._layout.states
        generator = np.random.default_rng(seed)
        labels = aligned_zeros((folding.words, self._planes, PARTS), np.uint64)
        for plane in range(self._planes):
            labels[:, plane] = generator.bit_generator.random_raw((folding.words, PARTS))
        if states < 2**self._planes:
            _fold_into_range(labels, states)
        wanted = first_labels.reshape(-1, PARTS)
        lanes = np.where(wanted >= 0, self._layout.tallies.chain_lanes[:, None], np.uint64(0))
        for plane in range(self._planes):
            labels[:, plane] &= ~lanes.sum(axis=0)
            labels[:, plane] |= lanes.sum(axis=0, where=(wanted >> plane & 1) == 1)
        return Block(labels, new_streams(seed, PARTS))

    def advance(self, block: Block, sweeps: int) -> Floats:
        layout = self._layout
        out = np.empty((sweeps, len(layout.tallies.term), self.chains))
        room = aligned_zeros((self._room, PARTS), np.uint64)
        _sweeps_for(*self._sizes)(
            *block,
            layout.links,
            self._rules,
            layout.edges,
            self._bonding,
            layout.tallies,
            room,
            out,
        )
        return out

    def labels(self, block: Block, chains: int) -> Integers:
        folding = self._layout.folding
        labels = np.zeros((chains, len(folding.word_of)), np.uint8)
        for plane in range(self._planes):
            # Little-endian bytes, so that bit b of a part is bit b % 8 of its byte b // 8.
            octets = block.labels[:, plane].astype("<u8").view(np.uint8)
            for chain in range(chains):
                bit = folding.bit_of + np.uint8(chain // PARTS)
                held = octets[folding.word_of, 8 * (chain % PARTS) + (bit >> 3)]
                labels[chain] |= (held >> (bit & 7) & 1) << plane
        return labels


def _eagerness(layout: Layout) -> float:
    """Near Metropolis for strong couplings. With weak ones it would flip every site in step."""
    if layout.order != rules.OWN_FIRST:
        return 0.0
    degrees = layout.shapes[layout.links.kinds, :, 0].mean(axis=0)
    return float(np.clip(degrees @ abs(layout.couplings) / 2 - 0.5, 0, 0.99))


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
def _sweeps_for(states: int, terms: int, degree: int, order: int) -> Callable[..., None]:
    local_sweep = local_sweep_for(states, terms, degree, order)
    flood, tally = flood_for(states), tally_for(states)

    @specialized_kernel(states, terms, degree, order)
    def run_sweeps(
        labels: Array,
        saved_streams: Array,
        links: Links,
        local_rules: rules.Rules,
        edges: Edges,
        bond_rule: Bonding,
        tallies: Tallies,
        room: Array,
        out: Floats,
    ) -> None:
        words, streams = vectors(labels, PARTS), scratch(STATE_WORDS, word(0))
        copy_streams(vectors(saved_streams, PARTS), streams)
        for sweep in range(len(out)):
            if len(room):
                flood(words, len(labels), streams, edges, bond_rule, vectors(room, PARTS))
            local_sweep(words, streams, links, local_rules)
            tally(words, edges, tallies, scalars(out[sweep]))
        copy_streams(streams, vectors(saved_streams, PARTS))

    return run_sweeps
