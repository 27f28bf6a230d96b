"""The numeric-lane sampler for labels given data, with a different image in each pair of lanes.

Small fields are laid side by side as copies in one large one. Statistics are kept for each tile of
each copy.
"""

from collections.abc import Iterator

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.numbers import CHAINS, LANE_NUMBERS, STREAMS
from mrfisher.kernels.simd.palette import Palette
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.kernels.simd.tiled import TiledSampler
from mrfisher.models.features import Features
from mrfisher.models.field import weigh_features
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.random import new_streams

PAIRS = CHAINS // 2
_IMPOSSIBLE = -1e20


class ConditionedSampler(TiledSampler):
    """Records Φ and then, for each label but 0, the sum of each of `recorded` data features."""

    may_copy = False

    def __init__(
        self,
        model: Model,
        theta: Floats,
        copies: int,
        tile_of: Integers,
        recorded: int,
        clusters: bool,
    ) -> None:
        size, self._shape = model.graph.size, (copies, int(tile_of.max()) + 1)
        tile_of = (tile_of + self._shape[1] * np.arange(copies)[:, None]).ravel()
        union = Graph([], copies * size)
        parts = [part.repeated(copies, size) for part in model.features]
        field = weigh_features(union, model.states, parts, model.split(theta))
        if model.base:
            field = model.base.repeated(copies).times(field)

        # One stand-in for each feature of the data, whose weights each run fills in.
        tables = np.eye(model.states)[1:]
        parts += [
            Features("count", union.numbers[:, None], tables, np.zeros(union.size))
        ] * recorded
        super().__init__(field, parts, tile_of, clusters and allows_clusters(field))
        self._gain_rows, self._unary, self._recorded = self._parent_rows, field.unary, recorded
        self._site_order = np.argsort(tile_of, kind="stable")

    def run(
        self,
        features: Floats,
        natural: Floats,
        labels: Integers,
        seed: np.random.SeedSequence,
        lengths: list[int],
    ) -> Iterator[Floats]:
        """For each length in turn, the (sweeps, columns, copies, tiles, PAIRS, 2) statistics.

        Args:
            features: (D, copies · sites, PAIRS) of the data.
            natural: (K, D). Label k at a site gains this row times the site's features.
            labels: (copies · sites, PAIRS) of the first chains, which advance in place. The
                second chains start at random.
        """
        assert self._near is not None
        unary = np.tensordot(natural, features, 1) + self._unary.T[:, :, None]
        unary = np.maximum(unary - unary.max(axis=0), _IMPOSSIBLE).swapaxes(0, 1)
        near = self._near._replace(unary=_in_both_lanes(unary.astype(np.float32)))
        edges = self._bonds and self._bonds._replace(unary=_in_both_lanes(unary), reflect=True)
        assert isinstance(self._tallies.weights, np.ndarray)
        own = self._tallies.weights[: len(self._tallies.weights) - self._recorded * self._sites]
        seen = features[: self._recorded, self._site_order].reshape(-1, PAIRS)
        weights = np.concatenate([np.broadcast_to(own[:, None], (len(own), PAIRS)), seen])
        columns = self._tallies._replace(weights=_in_both_lanes(weights))

        random = np.random.default_rng(seed).integers(self._states, size=labels.shape, dtype="u1")
        first = np.stack([labels, random], axis=-1).reshape(-1, CHAINS)
        block = Block(first, new_streams(seed, STREAMS))
        for sweeps in lengths:
            series = self._sweep(block, sweeps, near, edges, columns)
            labels[:] = first[:, ::2]
            yield series.reshape(sweeps, -1, *self._shape, PAIRS, 2)


def _in_both_lanes(values: Array) -> Palette:
    rows = np.stack([values, values], axis=-1).reshape(-1, CHAINS)
    return Palette(np.arange(len(rows), dtype=np.int32), rows, LANE_NUMBERS)
