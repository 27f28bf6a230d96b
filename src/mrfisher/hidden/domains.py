"""Regions of a tissue, from the features of its cells, by mean-field EM (Celeux et al., 2003).

A region is a mixture of kinds of cell, so one cell says little of it. Each therefore takes a share
of its features from its neighbours, the larger the less they agree. Those means are not
independent, so a fitted coupling would mean nothing, and the coupling is fixed.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp

from mrfisher.graphs import Graph
from mrfisher.graphs.sites import link_matrix
from mrfisher.hidden.cells import NEAREST, Cells
from mrfisher.hidden.class_count import with_criteria
from mrfisher.hidden.images import Image
from mrfisher.hidden.mixtures import far_apart
from mrfisher.hidden.segmentation import Posterior, Segmentation
from mrfisher.models.emission import is_seen
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_PULL, _LEAST_FIELD, _MOST_NEIGHBORS = 8.0, 12, 30
"""The log-odds that a cell gains if all its neighbours agree; and how many those are."""
_NEIGHBORS_PER_NOISE = 16
_STARTS, _LEAST_STARTS, _CELLS_IN_ALL_STARTS = 32, 4, 400_000
_STEPS, _SETTLED, _DAMPING = 40, 0.002, 0.3
_SAMPLE = 5000


class Found(NamedTuple):
    """The mean log-density given the neighbours, and (cells, K) chances."""

    score: float
    chances: Floats


class Domains:
    def __init__(self, cells: Cells, image: Image, coupling: float | None, run: Run) -> None:
        self._image, self._run, self._seen = image, run, is_seen(image.values)
        own = image.values - np.nanmean(image.values, axis=0)
        self._own = own = np.where(self._seen[:, None], own / np.nanstd(own, axis=0), 0)
        near = _averaging(image.graph)
        # Moran's I of each feature says how much of it is spatial, whatever its units.
        spatial = np.maximum((own * (near @ own)).sum(axis=0) / (own**2).sum(axis=0), 1e-3)
        signal = float(np.average(spatial, weights=spatial**2))
        wanted = _NEIGHBORS_PER_NOISE * (1 - signal) / signal
        self.share = float(np.clip(wanted / NEAREST, 0, 1)) * NEAREST / (NEAREST + 1)
        self._features = own + self.share * (near @ own - own)
        count = round(np.clip(wanted, NEAREST, _MOST_NEIGHBORS))
        wide = _averaging(Graph(cells.pairs(count), len(own)))
        smooth = (
            self._features if count == NEAREST else own + count / (count + 1) * (wide @ own - own)
        )
        self._points = smooth * np.sqrt(spatial)
        self.neighbors = max(count, _LEAST_FIELD)
        self._field = _averaging(Graph(cells.pairs(self.neighbors), len(own)))
        self.pull = _PULL if coupling is None else coupling * self.neighbors

    def consensus(self, classes: int) -> Found:
        """Many peaks are nearly as high as each other, so the best quarter are averaged."""
        count = int(np.clip(_CELLS_IN_ALL_STARTS / len(self._own), _LEAST_STARTS, _STARTS))
        tasks = [(classes, place % 2 == 1, self._run.new_seed()) for place in range(count)]
        found = self._run.map(lambda task: self._from_start(*task), tasks, "Trying starts")
        best = [
            own.chances for own in sorted(found, key=lambda own: -own.score)[: max(count // 4, 2)]
        ]
        aligned = [[_aligned(other, own) for other in best] for own in best]
        place = int(
            np.argmax([np.vdot(own, sum(row)) for own, row in zip(best, aligned, strict=True)])
        )
        return self._settled(np.mean(aligned[place], axis=0), 3)

    def own_score(self, chances: Floats) -> float:
        """The log pseudo-likelihood of the cells' own features, which are independent."""
        return float(self._step(self._own, chances)[1].sum())

    def _from_start(self, classes: int, merges: bool, seed: np.random.SeedSequence) -> Found:
        """From k-means; or from twice as many clusters, merged, which finds small regions."""
        random, count = np.random.default_rng(seed), min(classes * (1 + merges), len(self._own))
        chances = np.eye(count)[_k_means(self._points, count, random)]
        if merges:
            chances = _merged(self._features, self._settled(chances, 6).chances, classes)
        return self._settled(chances, _STEPS)

    def _settled(self, chances: Floats, steps: int) -> Found:
        for _ in range(steps):
            self._run.budget.require("before the regions were found")
            new, scores = self._step(self._features, chances)
            change, chances = (
                abs(new - chances).sum(axis=1).mean(),
                new + _DAMPING * (chances - new),
            )
            if change < _SETTLED:
                break
        return Found(float(scores.mean()), new)

    def _step(self, features: Floats, chances: Floats) -> tuple[Floats, Floats]:
        means, precision, log_det = _moments(features[self._seen], chances[self._seen])
        slopes = means @ precision
        fits = (features @ slopes.T - np.vecdot(slopes, means) / 2) * self._seen[:, None]
        pulls = self.pull * (self._field @ chances)
        logs = fits + log_softmax(pulls, axis=1)
        totals = logsumexp(logs, axis=1)
        shared = (np.vdot(precision, features.T @ features) / len(features) + log_det) / 2
        return np.exp(logs - totals[:, None]), totals - shared


def find_domains(
    cells: Cells, image: Image, counts: Sequence[int], coupling: float | None, run: Run
) -> Segmentation:
    domains, values = Domains(cells, image, coupling, run), image.values
    found = [domains.consensus(count).chances for count in counts]
    best, evidence = 0, list[dict[str, Any]]()
    if len(counts) > 1:
        totals = [
            (k, k * (values.shape[1] + 1), domains.own_score(own))
            for k, own in zip(counts, found, strict=True)
        ]
        best, evidence = with_criteria(totals, len(values))
    seen = is_seen(values)
    weights = found[best][seen] / (found[best][seen].sum(axis=0) + 1e-300)
    means = weights.T @ values[seen]
    deviations = np.sqrt(
        [own @ (values[seen] - mean) ** 2 for own, mean in zip(weights.T, means, strict=True)]
    )
    order = np.argsort(means.sum(axis=1))
    chances = found[best][:, order].astype(np.float32)
    note = (
        f"Each cell takes {domains.share:.0%} of its features from its {NEAREST} nearest, and is "
        f"coupled to {domains.neighbors}. The probabilities are too confident."
    )
    return Segmentation(
        labels=chances.argmax(axis=1).astype(np.int8),
        coupling=domains.pull / domains.neighbors,
        means=means[order],
        deviations=deviations[order],
        noise="correlated normal noise in local means",
        evidence=evidence,
        notes=(*image.notes, note),
        seed=run.seed,
        _measure=None,
        _posterior=Posterior(chances, image.graph, None, values),
    )


def _averaging(graph: Any) -> Any:
    links = link_matrix(graph.edges, graph.size).astype(float)
    return (links / np.maximum(links.sum(axis=1), 1)[:, None]).tocsr()


def _moments(features: Floats, chances: Floats) -> tuple[Floats, Floats, float]:
    """The classes' means; and the inverse and the log determinant of their one covariance."""
    counts = chances.sum(axis=0) + 1e-9
    means = chances.T @ features / counts[:, None]
    covariance = (features.T @ features - means.T * counts @ means) / len(features)
    covariance += 1e-6 * np.eye(len(covariance))
    return means, np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1]


def _k_means(points: Floats, count: int, random: np.random.Generator) -> Integers:
    sample = points[random.permutation(len(points))[:_SAMPLE]]
    centers = far_apart(sample, count, random)
    for _ in range(_STEPS):
        members = np.eye(count)[vq(sample, centers, False)[0]]
        sizes = members.sum(axis=0)[:, None]
        centers, old = (
            np.where(sizes > 0, members.T @ sample / np.maximum(sizes, 1), centers),
            centers,
        )
        if np.allclose(centers, old, 0, 1e-3):
            break
    return vq(points, centers, False)[0]


def _merged(features: Floats, chances: Floats, classes: int) -> Floats:
    """Join the two classes that cost the likelihood least, until there are so many."""
    while (count := chances.shape[1]) > classes:
        (means, precision, _), sizes = _moments(features, chances), chances.sum(axis=0) + 1e-9
        gaps = means[:, None] - means
        costs = np.vecdot(gaps @ precision, gaps) / np.add.outer(1 / sizes, 1 / sizes)
        kept, lost = np.unravel_index((costs + np.diag([math.inf] * count)).argmin(), costs.shape)
        chances[:, kept] += chances[:, lost]
        chances = np.delete(chances, lost, axis=1)
    return chances


def _aligned(chances: Floats, like: Floats) -> Floats:
    return chances[:, linear_sum_assignment(like.T @ chances, maximize=True)[1]]
