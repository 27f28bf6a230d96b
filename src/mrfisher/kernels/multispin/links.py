"""Each word's neighbours, in the order in which a local sweep visits the words."""

from typing import NamedTuple

import numpy as np

from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.kernels.multispin.folding import Edges
from mrfisher.runtime.arrays import Array, Integers, starts


class Links(NamedTuple):
    """Visit n updates word `visits[n]`, whose neighbourhood is of kind `kinds[n]`.

    For term t and r = 2 * (n * terms + t), links `start[r]` to `start[r + 1]` are plain words,
    and from there to `start[r + 2]` they need their rotation and mask. The visits from one
    `class_start` to the next are of one colour class, so none is a neighbour of another.
    """

    visits: Integers
    kinds: Integers
    start: Integers
    target: Integers
    rotation: Integers
    mask: Array
    class_start: Integers


def link_words(edges: Edges, occupied: Array) -> tuple[Links, Integers]:
    """The links, and the (kinds, terms, 2) numbers of all links and of partly masked ones.

    `occupied` has each word's lanes that hold a site. The other lanes may read anything.
    """
    words, terms = len(occupied), len(edges.start) - 1
    turn = edges.rotation.astype(np.uint64)
    turned_mask = (edges.mask << turn) | (edges.mask >> (-turn & np.uint64(63)))
    source = np.concatenate([edges.first, edges.second])
    target = np.concatenate([edges.second, edges.first])
    rotation = np.concatenate([edges.rotation, -edges.rotation & 63])
    mask = np.concatenate([edges.mask, turned_mask])
    slot = source.astype(np.int64) * terms + np.tile(
        np.repeat(range(terms), np.diff(edges.start)), 2
    )
    partial = mask != occupied[source]

    degrees = [np.bincount(slots, minlength=words * terms) for slots in (slot, slot[partial])]
    shapes, kind_of = _distinct_rows(np.stack(degrees, axis=1).reshape(words, -1))
    colors = color_classes(adjacency(np.column_stack([edges.first, edges.second]), words))
    # Like neighbourhoods come together, for the branch predictor, but not from far apart in memory.
    visits = np.lexsort((kind_of, np.arange(words) // 4096, colors))
    rank = np.empty(words, np.int64)
    rank[visits] = np.arange(words)

    run = 2 * (rank[source] * terms + slot % terms) + (partial | (rotation != 0))
    order = np.argsort(run, kind="stable")
    links = Links(
        visits.astype(np.int32),
        kind_of[visits].astype(np.int32),
        starts(np.bincount(run, minlength=2 * words * terms)),
        target[order],
        rotation[order],
        mask[order],
        starts(np.bincount(colors)),
    )
    return links, shapes.reshape(len(shapes), terms, 2)


def _distinct_rows(rows: Integers) -> tuple[Integers, Integers]:
    """Like `np.unique(axis=0)` with its inverse, which is far slower."""
    codes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        _, first, codes = np.unique(
            codes * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return rows[first], codes
