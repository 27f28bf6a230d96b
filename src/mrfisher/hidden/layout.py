"""Lay one large field across vector lanes: a word holds 16 sites that are not neighbours."""

from typing import NamedTuple

import numpy as np

from mrfisher.graphs.adjacency import Adjacency, adjacency, color_classes
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.runtime.arrays import Array, Floats, Integers, starts
from mrfisher.runtime.jit import kernel
from mrfisher.runtime.resources import require_memory


class Layout(NamedTuple):
    """Sites in slots, by colour class and then by tile. One more slot stands for "no neighbour".

    Attributes:
        run_start: (classes · tiles + 1) the first word of each tile of each class.
        link_start: A word has these rows of `neighbor`, the slots of one neighbour for each lane.
        weight: Like `neighbor`, or empty if all the weights are 1.
    """

    tiles: int
    slot_of: Integers
    run_start: Integers
    link_start: Integers
    neighbor: Integers
    weight: Array

    @property
    def slots(self) -> int:
        return int(self.run_start[-1]) * CHAINS

    @property
    def classes(self) -> int:
        return (len(self.run_start) - 1) // self.tiles


def lay_out(pairs: Integers, weights: Floats | None, tile_of: Integers) -> Layout:
    graph, tiles = adjacency(pairs, len(tile_of)), int(tile_of.max()) + 1
    classes = color_classes(graph)
    run_of = classes * tiles + tile_of
    run_start = starts(-(-np.bincount(run_of, minlength=(classes.max() + 1) * tiles) // CHAINS))
    slot_of, degrees = np.empty(len(tile_of), np.int32), np.zeros(run_start[-1], np.int64)
    _fill_slots(run_of, run_start * CHAINS, graph.start, slot_of, degrees)
    link_start = starts(degrees)
    require_memory(8 * CHAINS * link_start[-1], "Laying out the image")
    neighbor = np.full((link_start[-1], CHAINS), run_start[-1] * CHAINS, np.int32)
    weight = np.zeros((0 if weights is None else len(neighbor), CHAINS), np.float32)
    words = Layout(tiles, slot_of, run_start, link_start, neighbor, weight)
    _fill_links(graph, np.empty(0) if weights is None else weights, words)
    return words


@kernel
def _fill_slots(
    run_of: Integers, next_slot: Integers, start: Integers, slot_of: Integers, degrees: Integers
) -> None:
    for site, run in enumerate(run_of):
        slot_of[site], word = next_slot[run], next_slot[run] // CHAINS
        degrees[word] = max(degrees[word], start[site + 1] - start[site])
        next_slot[run] += 1


@kernel
def _fill_links(graph: Adjacency, weights: Floats, words: Layout) -> None:
    for site, slot in enumerate(words.slot_of):
        row, lane = words.link_start[slot // CHAINS] - graph.start[site], slot % CHAINS
        for entry in range(graph.start[site], graph.start[site + 1]):
            words.neighbor[row + entry, lane] = words.slot_of[graph.neighbor[entry]]
            if len(weights):
                words.weight[row + entry, lane] = weights[graph.edge[entry]]


def neighbor_counts(words: Layout, slots: Array, sites: Integers, states: int) -> Floats:
    """The (K, n) weight of some sites' neighbours in each class, from the labels in the slots."""
    counts = np.zeros((states, len(sites)))
    _add_counts(words, slots, sites, counts)
    return counts


@kernel
def _add_counts(words: Layout, slots: Array, sites: Integers, counts: Floats) -> None:
    for index, site in enumerate(sites):
        word, lane = words.slot_of[site] // CHAINS, words.slot_of[site] % CHAINS
        for link in range(words.link_start[word], words.link_start[word + 1]):
            other = words.neighbor[link, lane]
            weight = words.weight[link, lane] if len(words.weight) else 1.0
            if other < len(slots):
                counts[slots[other], index] += weight
