"""The numeric-lane sampler, with its statistics kept apart for each tile of the field."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.graphs.tiles import tiles_of, tiles_within
from mrfisher.kernels.columns import Columns
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.kernels.simd.tally import Tallies
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model, per_model
from mrfisher.runtime.arrays import Integers, starts

_TILE_SIDE, _LEAST_TILES, _MOST_TILES = 10, 30, 1024
_NEAR_LINKS = 9
"""Correlations fade link by link, however long the links are and however thin the tiles."""
MOST_STATISTICS = 64


class TiledSampler(LaneSampler):
    """There is a column for each tile of each parameter of the `parts` in turn."""

    def __init__(
        self, field: Field, parts: Sequence[Features], tile_of: Integers, clusters: bool
    ) -> None:
        ordered, counts = zip(*(_by_tile(part, tile_of) for part in parts), strict=True)
        singles = [(replace(p, table=t[None]), i) for i, p in enumerate(ordered) for t in p.table]
        features, terms = zip(*singles, strict=True)
        columns = Columns(features, terms, np.arange(len(terms))[None])
        super().__init__(field, columns, True, clusters)
        self._tallies = _split(self._tallies, np.array(counts)[list(terms)])


@per_model
def local_tiles(model: Model) -> tuple[Integers, Any] | None:
    """Each site's tile and which tiles are near, if leaving out distant pairs gains much."""
    size = max(_TILE_SIDE ** np.clip(len(model.graph.shape), 2, 3), model.graph.size / _MOST_TILES)
    if model.graph.size < _LEAST_TILES * size or len(model.names) > MOST_STATISTICS:
        return None
    tile_of = tiles_of(model.graph, size)
    nearby = tiles_within(tile_of, model.interactions, _NEAR_LINKS)
    gains = nearby is not None and 3 * nearby.nnz < nearby.shape[0] ** 2
    return (tile_of, nearby) if gains else None


def _by_tile(part: Features, tile_of: Integers) -> tuple[Features, Integers]:
    """The scopes in order of their first site's tile, and how many each tile has."""
    tiles = tile_of[part.scopes[:, 0]]
    order = np.argsort(tiles, kind="stable")
    weights = None if part.weights is None else part.weights[order]
    counts = np.bincount(tiles, minlength=tile_of.max() + 1)
    return replace(part, scopes=part.scopes[order], weights=weights), counts


def _split(whole: Tallies, counts: Integers) -> Tallies:
    """A column for each tile of each column, given the (columns, tiles) numbers of scopes."""
    before = np.array([starts(row)[:-1] for row in counts])
    shared = {
        name: np.repeat(getattr(whole, name)[: len(counts)], counts.shape[1])
        for name in ("kind", "arity", "color", "table_start")
    }
    weighted = whole.weight_start[:, None] >= 0
    return whole._replace(
        scopes=counts.ravel(),
        site_start=(whole.site_start[:, None] + whole.arity[:, None] * before).ravel(),
        weight_start=(whole.weight_start[:, None] + weighted * before).ravel(),
        **shared,
    )
