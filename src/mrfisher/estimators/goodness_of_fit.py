"""Whether the data look like a sample of the model, and errors that hold if they do not."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfisher.data.observed import Observed
from mrfisher.estimators.blocks import Blocks, scatter
from mrfisher.estimators.newton import Point
from mrfisher.estimators.pseudolikelihood import (
    Pseudolikelihood,
    fully_seen,
    scores_of,
    single_site_changes,
)
from mrfisher.estimators.sandwich import block_scores
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import link_matrix
from mrfisher.models.family import Family
from mrfisher.models.features import Features
from mrfisher.models.model import Model
from mrfisher.models.networks import Network
from mrfisher.models.terms import Agreement, Count, Term
from mrfisher.runtime.arrays import Booleans, Floats, Integers

LEVEL = 0.001
"""The share of true samples that may fail."""
_MOST_COUNTS, _MOST_DRIFTS = 4, 8
_LEAST_IN_HALF = 5
_MOST_SECOND_NEIGHBORS = 50


@dataclass(frozen=True)
class FitCheck:
    """`finding` is what departs most from the model. `p_value` allows for the other tests."""

    passed: bool
    p_value: float
    finding: str

    def __str__(self) -> str:
        if self.passed:
            return f"Check of fit: nothing contradicts the model (p = {self.p_value:.2g})."
        size = f"= {self.p_value:.1g}" if self.p_value > 1e-12 else "< 1e-12"
        return f"Check of fit: the data are NOT a sample of this model: {self.finding} (p {size})."


def check_fit(
    pseudo: Pseudolikelihood, top: Point, blocks: Blocks, gaps: Floats | None
) -> FitCheck:
    """Test terms that the model lacks, and any `gaps` between estimates, in standard errors."""
    sizes = _score_tests(pseudo, top, blocks)
    if gaps is not None:
        for name, gap in zip(pseudo.model.names, gaps, strict=True):
            sizes[f'the likelihood and the pseudo-likelihood disagree about "{name}"'] = abs(gap)
    return verdict(sizes, blocks)


def verdict(sizes: dict[str, float], blocks: Blocks) -> FitCheck:
    """From |t| for each finding."""
    from scipy.special import stdtr

    finding = max(sizes, key=sizes.__getitem__, default="")
    p_value = min(2 * len(sizes) * stdtr(blocks.count - 1, -sizes[finding]), 1) if sizes else 1
    return FitCheck(bool(p_value >= LEVEL), float(p_value), finding)


def statistic_sums(model: Model, observed: Observed, blocks: Blocks) -> Floats:
    """The (M, blocks) totals of Φ over the scopes that were seen, about their expected shares."""
    sums = []
    for part in model.features:
        values, sites = part.by_scope(observed.labels), part.scopes[:, 0]
        seen = np.ones(values.shape[1:], bool)
        if observed.missing is not None:
            seen &= ~observed.missing[:, part.scopes].any(axis=2)
        totals = blocks.sums(values * seen, sites)
        # Blocks differ in how many scopes, and how much weight, they hold.
        exposure = blocks.sums((part.scope_weights * seen)[None], sites)
        sums.append(totals - totals @ np.linalg.pinv(exposure) @ exposure)
    return np.concatenate(sums)


def _score_tests(pseudo: Pseudolikelihood, top: Point, blocks: Blocks) -> dict[str, float]:
    """|t| for the pseudo-likelihood's slope in each extra term, allowing for the fitted ones."""
    theta = top.theta + top.step
    chances = [patch.chances(theta) for patch in pseudo.patches]
    pulls = [patch.pulls(own) for patch, own in zip(pseudo.patches, chances, strict=True)]
    fitted = top.covariance @ block_scores(pseudo, theta, blocks)
    sizes = drift_tests(pseudo.model, fitted, blocks)
    for finding, changes in _extra_changes(pseudo):
        sums, shared, whole = np.zeros((1, blocks.count)), np.zeros(len(theta)), 0.0
        for patch, chance, pull in zip(pseudo.patches, chances, pulls, strict=True):
            local = changes if len(patch.sites) == changes.shape[-1] else changes[..., patch.sites]
            scores = scores_of(local.reshape(1, *chance.shape), chance)
            sums += blocks.sums(scores.reshape(1, len(pseudo.labels), -1), patch.sites)
            shared[patch.parameters] += pull @ local.ravel()
            whole += scores[0] @ scores[0]
        sums -= shared @ fitted
        sizes |= score_test(finding, sums, whole)
    return sizes


def score_test(finding: str, sums: Floats, whole: float, least: float = 1e-3) -> dict[str, float]:
    """|t| for a term's block sums, after the fitted terms' part in them is taken out.

    If less than the share `least` of their `whole` variance is left, the model has this term
    already, and there is no test.
    """
    variance = scatter(sums.reshape(1, -1))[0, 0]
    return {finding: abs(sums.sum()) / np.sqrt(variance)} if variance > least * whole > 0 else {}


def drift_tests(model: Family, influences: Floats, blocks: Blocks) -> dict[str, float]:
    """|t| for each parameter's difference between two parts of the data.

    `influences` are the (M, blocks) parts of the estimate.
    """
    sizes = {}
    for parts, is_first in _halves(model.graph, blocks).items():
        if min(is_first.sum(), (~is_first).sum()) < _LEAST_IN_HALF:
            continue
        for name, row in zip(model.names[:_MOST_DRIFTS], influences, strict=False):
            first, second = row[is_first], row[~is_first]
            # The smaller half sets the degrees of freedom unless the variances are pooled.
            pooled = (len(first) * first.var() + len(second) * second.var()) / (len(row) - 2)
            variance = pooled * (1 / len(first) + 1 / len(second))
            if variance > 0:
                sizes[f'"{name}" differs between {parts}'] = abs(
                    first.mean() - second.mean()
                ) / np.sqrt(variance)
    return sizes


def _halves(graph: Sites, blocks: Blocks) -> dict[str, Booleans]:
    """Ways to part the blocks in two."""
    halves = {}
    if blocks.observations > 1:
        is_early = np.arange(blocks.observations) < blocks.observations / 2
        halves["the first and the last observations"] = is_early.repeat(blocks.parts)
    if blocks.parts > 1:
        # A graph's tiles grow one from another, so their numbers say roughly where they lie.
        is_lattice = isinstance(graph, Lattice)
        cells = np.nonzero(graph.in_shape(graph.numbers) >= 0) if is_lattice else [blocks.part_of]
        sizes = np.bincount(blocks.part_of)
        middles = np.array([np.bincount(blocks.part_of, axis) / sizes for axis in cells])
        offsets = (middles - middles.mean(axis=1, keepdims=True)) / (
            np.ptp(middles, axis=1)[:, None] + 1e-9
        )
        sides = {f"the two halves along axis {axis}": row < 0 for axis, row in enumerate(offsets)}
        radii = np.linalg.norm(offsets, axis=0)
        sides["the middle and the rim"] = radii < np.median(radii)
        halves |= {name: np.tile(side, blocks.observations) for name, side in sides.items()}
    return halves


def network_departures(
    graph: Sites, labels: Integers, missing: Booleans | None
) -> dict[str, Floats]:
    """For each finding, (rows, variables) slopes of a statistic in each variable."""
    values = labels * (1.0 if missing is None else ~missing.any(axis=1, keepdims=True))
    others, squares = (own.sum(axis=1, keepdims=True) - own for own in (values, values**2))
    departures = {}
    if 2 * len(graph.edges) < graph.size * (graph.size - 1):
        departures["variables that it leaves unjoined depend on each other"] = others
    return departures | {"triples of variables interact, not only pairs": others**2 - squares}


def _extra_changes(pseudo: Pseudolikelihood) -> Iterator[tuple[str, Floats]]:
    """Each finding, with the (K − 1, observations, sites) changes in a statistic that shows it."""
    model, labels, missing = pseudo.model, pseudo.labels, pseudo.missing
    if isinstance(model, Network):
        shifted = (labels + np.arange(1, model.states)[:, None, None]) % model.states
        for finding, slopes in network_departures(model.graph, labels, missing).items():
            yield finding, (shifted - labels) * slopes
        return
    parts: dict[str, Features] = {
        finding: term.features(model.graph, model.states)
        for finding, term in _extra_terms(model).items()
    }
    if isinstance(model.graph, Graph) and (pairs := _second_neighbors(model.graph)) is not None:
        parts[_LONG_RANGE] = Features("agreement", pairs, np.eye(model.states)[None])
    for finding, part in parts.items():
        changes = single_site_changes(part, labels, model.states)[0]
        if missing is not None and pseudo.usable is not None:
            changes *= pseudo.usable & fully_seen(part.scopes[:, [0, -1]], missing)
        yield finding, changes


_LONG_RANGE = "labels depend on more than their nearest neighbours"


def _extra_terms(model: Model) -> dict[str, Term]:
    terms: dict[str, Term] = {
        f"label {label} is commoner or rarer than the model allows": Count(label)
        for label in range(1, min(model.states, _MOST_COUNTS + 1))
    }
    if isinstance(model.graph, Lattice) and model.graph.offsets:
        steps = np.array(model.graph.offsets)
        known = {tuple(step) for step in (*steps, *-steps, 0 * steps[0])}
        # The two kinds of second neighbour can pull in opposite ways, so they are tested apart.
        pairs = itertools.combinations(steps[:3], 2)
        if bent := {tuple(a + sign * b) for a, b in pairs for sign in (1, -1)} - known:
            terms["labels depend on diagonal neighbours too"] = Agreement(sorted(bent))
        if straight := {tuple(2 * step) for step in steps[:3]} - known:
            terms[_LONG_RANGE] = Agreement(sorted(straight))
        if len(steps) > 1:
            terms["the coupling differs between directions"] = Agreement(steps[:1].tolist())
    return terms


def _second_neighbors(graph: Graph) -> Integers | None:
    from scipy import sparse

    degrees = np.bincount(graph.edges.ravel(), minlength=1)
    if (degrees**2.0).sum() > 4 * _MOST_SECOND_NEIGHBORS * graph.size:
        return None
    links = link_matrix(graph.edges, graph.size)
    return np.column_stack(sparse.triu((links @ links > 0) > (links > 0), 1).nonzero())
