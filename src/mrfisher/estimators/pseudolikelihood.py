"""Besag's pseudo-likelihood: the product of each site's probability given all the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize, step_metric
from mrfisher.graphs.sites import link_matrix
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Booleans, Floats, Integers, starts
from mrfisher.runtime.execution import Budget
from mrfisher.runtime.resources import require_memory

_FEW_PARAMETERS = 16
_LARGEST_LOG_ODDS = 500


@dataclass(frozen=True, eq=False)
class Patch:
    """Sites whose conditional probabilities involve the same parameters.

    Attributes:
        changes: (parameters, K − 1, observations × sites) the change in Φ if one site's label
            alone were shifted by 1, ..., K − 1.
        allowed: (K − 1, observations × sites) which shifts the model allows. None means all.
    """

    sites: Integers
    parameters: Integers
    changes: Floats
    allowed: Booleans | None = None

    def chances(self, theta: Floats) -> Floats:
        """The (K − 1, rows) probability of each shift."""
        odds = np.tensordot(theta[self.parameters], self.changes, 1)
        np.exp(np.minimum(odds, _LARGEST_LOG_ODDS, out=odds), out=odds)
        if self.allowed is not None:
            odds *= self.allowed
        return odds / (1 + odds.sum(axis=0))

    def pulls(self, chances: Floats) -> Floats:
        """Times another statistic's flat changes, these give its conditional covariance with Φ."""
        centered = self.changes + scores_of(self.changes, chances)[:, None]
        centered *= chances
        return centered.reshape(len(centered), -1)


def scores_of(changes: Floats, chances: Floats) -> Floats:
    """Each row's part in the gradient: minus the expected change."""
    return -np.einsum("psr,sr->pr", changes, chances)


class Pseudolikelihood:
    """The pseudo-likelihood of (observations, sites) labels.

    Attributes:
        usable: Where a site and all its neighbours were seen. Only those count. None means all.
    """

    def __init__(self, model: Model, labels: Integers, missing: Booleans | None = None) -> None:
        self.model, self.labels, self.missing = model, labels, missing
        self.patches = list(_patches(model, labels))
        if model.base:
            allowed = _allowed_shifts(model.base, labels)
            self.patches = [
                replace(patch, allowed=allowed[..., patch.sites].reshape(len(allowed), -1))
                for patch in self.patches
            ]
        self.usable = None if missing is None else fully_seen(model.interactions, missing)
        for patch in self.patches if self.usable is not None else ():
            patch.changes[..., ~self.usable[:, patch.sites].ravel()] = 0  # type: ignore[index]

    def at(self, theta: Floats) -> Point:
        gradient, information = np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for patch in self.patches:
            chances = patch.chances(theta)
            weighted = patch.changes * chances
            size, is_binary = len(patch.parameters), len(chances) == 1
            expected = weighted[:, 0] if is_binary else weighted.sum(axis=1)
            gradient[patch.parameters] -= expected.sum(axis=1)
            second = weighted.reshape(size, -1) @ patch.changes.reshape(size, -1).T
            information[np.ix_(patch.parameters, patch.parameters)] += (
                second - expected @ expected.T
            )
        return Point(theta, gradient, information, None, "pseudolikelihood", tolerance=1e-3)

    def with_log_determinant(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The gradient, the information, and the gradient of the log of its determinant."""
        point, slopes = self.at(theta), np.zeros(len(theta))
        for patch in self.patches:
            chances = patch.chances(theta)
            chances = np.vstack([1 - chances.sum(axis=0), chances])
            centered = np.pad(patch.changes, [(0, 0), (1, 0), (0, 0)])
            centered += scores_of(centered, chances)[:, None]
            inverse = point.covariance[np.ix_(patch.parameters, patch.parameters)]
            squares = (centered * np.tensordot(inverse, centered, 1)).sum(axis=0)
            slopes[patch.parameters] += np.tensordot(centered, chances * squares)
        return point.gradient, point.information, slopes

    def maximum(
        self, penalty: float = 0, start: Floats | None = None, budget: Budget | None = None
    ) -> Point:
        """The point from which one last step reaches the maximum, or else Unbounded."""
        start = np.zeros(len(self.model.names)) if start is None else start
        return maximum_of(self.at, step_metric(self.model), penalty, start, budget)

    def scores(self, theta: Floats) -> Iterator[tuple[Patch, Floats]]:
        """Each patch with its (parameters, observations, sites) scores."""
        for patch in self.patches:
            scores = scores_of(patch.changes, patch.chances(theta))
            yield patch, scores.reshape(len(scores), len(self.labels), -1)


def maximum_of(
    at: Callable[[Floats], Point],
    metric: StepMetric,
    penalty: float,
    start: Floats,
    budget: Budget | None,
) -> Point:
    def objective(theta: Floats, last: Point | None) -> Point:
        if budget:
            budget.require("before the pseudo-likelihood's maximum was found")
        return at(theta).penalized(penalty)

    point = maximize(objective, start, metric, 4)
    # A direction that no site's label bears on has no gradient to give it away.
    freedom = np.diag(point.covariance) * np.maximum(np.diag(point.information), 1e-9)
    if freedom.max() > 1e11:
        raise Unbounded(point.covariance[freedom.argmax()])
    return point


def fully_seen(pairs: Integers, missing: Booleans) -> Booleans:
    """The (observations, sites) that are neither missing nor paired with one that is."""
    return ~(missing | (link_matrix(pairs, missing.shape[1]) @ missing.T > 0).T)


def single_site_changes(
    part: Features, labels: Integers, states: int, sites: Integers | None = None
) -> Floats:
    """(parameters, K − 1, observations, sites) changes, at all sites or at those in the scopes."""
    owners = part.scopes if sites is None else np.searchsorted(sites, part.scopes)
    count = labels.shape[1] if sites is None else len(sites)
    return part.changes(labels, range(1, states), owners, count)


def _allowed_shifts(base: Field, labels: Integers) -> Booleans:
    """(K − 1, observations, sites): whether one site's label alone could be shifted so far."""
    factors, labels = base.factors, labels.astype(np.int64)
    shifted = (labels + np.arange(1, base.states)[:, None, None]) % base.states
    allowed: Booleans = base.unary[base.graph.numbers, shifted] > -np.inf
    if factors.size:
        cells = np.add.reduceat(factors.stride * labels[:, factors.site], factors.start[:-1], 1)
        steps = factors.stride * np.where(allowed, shifted - labels, 0)[..., factors.site]
        is_zero = np.isneginf(factors.tables[(factors.table_at + cells)[:, factors.owner] + steps])
        np.logical_and.at(allowed.T, factors.site, ~is_zero.T)
    return allowed


def _patches(model: Model, labels: Integers) -> Iterator[Patch]:
    observations, shifts = len(labels), model.states - 1
    is_dense = (
        2 * sum(len(part.scopes) for part in model.features)
        > len(model.features) * model.graph.size
    )
    if len(model.names) <= _FEW_PARAMETERS or is_dense:
        require_memory(
            32.0 * (len(model.names) + 1) * shifts * labels.size, "The pseudo-likelihood"
        )
        changes = np.concatenate(
            [single_site_changes(p, labels, model.states) for p in model.features]
        )
        everything = np.arange(len(changes))
        yield Patch(model.graph.numbers, everything, changes.reshape(len(changes), shifts, -1))
        return

    # With many parameters, as in a network, each bears on only a few sites.
    touched = [np.unique(part.scopes) for part in model.features]
    first = starts([len(part.table) for part in model.features])
    size = np.diff(first) @ [float(len(sites)) for sites in touched]
    require_memory(24 * size * shifts * observations, "The pseudo-likelihood")
    changes_of = [
        single_site_changes(part, labels, model.states, sites)
        for part, sites in zip(model.features, touched, strict=True)
    ]
    for terms, sites in _sites_by_terms(touched).items():
        blocks = [changes_of[term][..., np.searchsorted(touched[term], sites)] for term in terms]
        parameters = np.concatenate([np.arange(first[term], first[term + 1]) for term in terms])
        yield Patch(
            np.array(sites), parameters, np.concatenate(blocks).reshape(len(parameters), shifts, -1)
        )


def _sites_by_terms(touched: Sequence[Integers]) -> dict[tuple[int, ...], list[int]]:
    terms_of: dict[int, list[int]] = {}
    for term, sites in enumerate(touched):
        for site in sites.tolist():
            terms_of.setdefault(site, []).append(term)
    groups: dict[tuple[int, ...], list[int]] = {}
    for site, terms in terms_of.items():
        groups.setdefault(tuple(terms), []).append(site)
    return groups
