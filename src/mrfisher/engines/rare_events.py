"""Events too rare for a run to see, found from their conditional probabilities.

Given a few sampled fields, the chance that a site or a cluster takes another colour is known
exactly, and so is the jump in Φ. A run that has met none of these jumps has no sign of them in
its scatter, so they are added to its error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfisher.graphs.sites import link_matrix
from mrfisher.mcmc.chains import Chains
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Booleans, Floats, Integers

_RARE = 0.01
_MOST_SHIFTS = 16
_MOST_FIELDS = 4
_SITES_IN_ALL_FIELDS = 20_000


@dataclass(frozen=True, eq=False)
class Jumps:
    """Possible changes in Φ, as rows. Each counts `share` times towards a rate for one field.

    Attributes:
        flips: Those from single sites, whose log-odds are θ times the change.
        swaps, swap_odds: Those from clusters, and their log-odds.
    """

    theta: Floats
    share: float
    flips: Floats
    swaps: Floats
    swap_odds: Floats

    def chances(self, log_odds: Floats) -> Floats:
        return self.share * np.exp(-np.logaddexp(0, -log_odds))

    def widen(self, moments: Moments) -> Moments:
        """The moments, with no variance's error below what the rare jumps alone imply.

        Jumps of size d and total chance p add p·d² to a variance. In n draws, the error from them
        is that much while none has been seen, and √(p / n)·d² once many have.
        """
        assert moments.sampling is not None
        chances, sizes = self._rare_by_size
        floor = np.sqrt(
            (sizes**4 * np.minimum(chances**2, chances / moments.sampling.samples)).sum(1)
        )
        missing = np.sqrt(np.maximum(floor**2 - np.diag(moments.covariance_error) ** 2, 0))
        return replace(moments, error_limit=moments.error_limit + np.diag(missing))

    @cached_property
    def _rare_by_size(self) -> tuple[Floats, Floats]:
        """For each statistic and each octave of size, the total chance and the typical size."""
        chances = self.chances(np.concatenate([self.flips @ self.theta, self.swap_odds]))
        is_rare = chances < _RARE * self.share
        chances, sizes = chances[is_rare], abs(np.concatenate([self.flips, self.swaps])[is_rare].T)
        octaves = np.clip(
            np.frexp(sizes)[1] - np.frexp(sizes.max(1, initial=0))[1][:, None], -31, 0
        )
        totals, squares = (
            np.reshape(
                [np.bincount(-o, w, 32) for o, w in zip(octaves, part, strict=True)], (-1, 32)
            )
            for part in (chances * (sizes > 0), chances * sizes**2)
        )
        return totals.astype(float), np.sqrt(squares / np.maximum(totals, 1e-300))


def find_jumps(chains: Chains, clusters: bool) -> Jumps:
    """The jumps open to single sites, and if asked to clusters, in some of the chains' fields."""
    model, theta = chains.job.model, chains.job.theta
    generator = np.random.default_rng(chains.job.run.new_seed())
    fields = int(np.clip(_SITES_IN_ALL_FIELDS // model.graph.size, 1, _MOST_FIELDS))
    shifts = generator.permutation(np.arange(1, model.states))[:_MOST_SHIFTS].tolist()
    flips, swaps, swap_odds = [], [np.empty((0, len(theta)))], [np.empty(0)]
    for labels in chains.labels(fields).astype(np.int64):
        sites = model.graph.numbers
        flips.append(
            _changes(model.features, labels, shifts, sites)[_allowed(model, labels, shifts, sites)]
        )
        if not clusters:
            continue
        field = model.at(theta)
        cluster_of = _draw_clusters(field, labels, generator)
        sizes = np.bincount(cluster_of)
        # The average over shifts of the whole field already covers the largest cluster.
        others = (sizes > 1) & ((np.arange(len(sizes)) != sizes.argmax()) | bool(model.base))
        # Given the bonds, the couplings no longer bear on a cluster's colour.
        coupled = Features("agreement", field.pairs, np.eye(model.states)[None], field.couplings)
        changes = _changes([*model.features, coupled], labels, shifts, cluster_of)
        changes = changes[
            np.tile(others, len(shifts)) & _allowed(model, labels, shifts, cluster_of)
        ]
        swaps.append(changes[:, :-1])
        swap_odds.append(changes @ np.append(theta, -1))
    share = (model.states - 1) / len(shifts) / fields
    return Jumps(theta, share, *map(np.concatenate, (flips, swaps, swap_odds)))


def _changes(
    features: Sequence[Features], labels: Integers, shifts: list[int], set_of: Integers
) -> Floats:
    """A row for each shift of each set."""
    sets = int(set_of.max()) + 1
    changes = [part.changes(labels[None], shifts, set_of[part.scopes], sets) for part in features]
    return np.concatenate(changes).reshape(-1, len(shifts) * sets).T


def _allowed(model: Model, labels: Integers, shifts: list[int], set_of: Integers) -> Booleans:
    """For each shift of each set, whether all its sites have the states that they would take."""
    if model.base is None:
        return np.ones(len(shifts) * (int(set_of.max()) + 1), bool)
    shifted = (labels + np.array(shifts)[:, None]) % model.states
    is_ruled_out = np.isneginf(model.base.unary[model.graph.numbers, shifted])
    return np.concatenate([np.bincount(set_of, row) == 0 for row in is_ruled_out])


def _draw_clusters(field: Field, labels: Integers, generator: np.random.Generator) -> Integers:
    """The clusters of a Swendsen-Wang step."""
    from scipy.sparse import csgraph

    first, second = field.pairs.T
    is_content = (labels[first] == labels[second]) == (field.couplings > 0)
    bonded = is_content & (generator.exponential(size=len(first)) < abs(field.couplings))
    bonds = link_matrix(field.pairs[bonded], len(labels))
    return csgraph.connected_components(bonds, directed=False)[1]
