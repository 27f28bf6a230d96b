"""Clean a classifier's probabilities with a Potts field, whose strength they themselves show."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from mrfisher.data.rasters import as_raster, is_image
from mrfisher.graphs import Sites
from mrfisher.hidden.chain import MAX_CLASSES, Chain, in_words, on_sites
from mrfisher.hidden.images import Image, by_cell, guide_on, log_chances, on_lattice
from mrfisher.hidden.layout import neighbor_counts
from mrfisher.hidden.predictive import some_of
from mrfisher.hidden.segmentation import Posterior, Segmentation
from mrfisher.hidden.stochastic_em import Copies
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run

_FLOOR = np.log(1e-4)
"""A classifier that gives 0 is not that sure."""
_ROUNDS, _SWEEPS, _FINAL_SWEEPS = 12, 5, 40
_SAMPLED_VALUES = 40_000
_FIRST_CONFIDENCE, _HIGH_CONFIDENCE, _LEAST_TRUST, _MOST_BIAS = 0.7, 0.85, 0.3, 3.0
_FIRST_LEAN = 0.2
_FIRST_PULL, _MOST_PULL = 3.0, 8.0
"""The log-odds from neighbours that all agree."""


def smooth(
    probabilities: Any,
    guide: Any = None,
    mask: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    neighbors: int | None = None,
    coupling: float | None = None,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Segmentation:
    """Label each cell from a classifier's probabilities and from those of the cells around it.

    It learns the coupling, how far to trust the classifier, and how much the guide's edges matter.

    Args:
        probabilities: An image or a volume, with the classes on a last axis. Any weights will do.
            A plain 2-D image may hold labels, or the chance of the second of two classes.
        guide: An image of the same cells, in grey or colour. Labels may change along its edges.
        mask, spacing, neighbors: As for `segment`.
        coupling: Use this coupling, and do not learn one.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The labels and their new probabilities, with the classes in their given order.

    Examples:
        >>> right = np.random.default_rng(0).normal(np.arange(40) - 19.5 > 0, 0.5, (30, 40))
        >>> chance = 1 / (1 + np.exp(2 - 4 * right))
        >>> found = mrf.smooth(np.stack([1 - chance, chance], axis=-1), seed=0)
        >>> bool(found.labels[:, :19].mean() < 0.01)
        True
    """
    if coupling is not None and not 0 <= coupling < 1e3:
        raise ValueError(f"coupling must be 0 or more, and of moderate size, not {coupling}.")
    image = on_lattice(_with_classes(probabilities), mask, True, spacing, neighbors, is_whole=True)
    logs = log_chances(
        np.moveaxis(image.graph.in_shape(image.values.T, 0), 0, -1), image.graph, "probabilities"
    )
    likeness = None
    if guide is not None:
        if is_image(guide) and is_image(probabilities):
            as_raster(probabilities).require_aligned(as_raster(guide))
        likeness = _likeness(guide_on(guide, image.graph), image.graph)
    task = partial(_smooth, image, np.maximum(logs, _FLOOR), likeness, coupling)
    settings = {"image": (image.graph.edges, logs, image.weights, likeness), "coupling": coupling}
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        lambda run: run.as_one_task(task, "Smoothing"), Segmentation, call="smooth", **settings
    )


def _with_classes(given: Any) -> Any:
    """A plain 2-D image holds labels, or one class's chance, unless its rows are probabilities."""
    raster = as_raster(given)
    values = np.asarray(raster)
    if values.ndim != 2 or values.dtype.kind not in "biuf" or np.allclose(values.sum(axis=1), 1):
        return given
    seen = values[np.isfinite(values)].astype(float)
    if ((seen >= 0) & (seen <= 1)).all():
        layers = np.stack([1.0 - values, values], axis=-1)
    elif ((seen >= 0) & (seen % 1 == 0) & (seen < MAX_CLASSES)).all():
        layers = (values[..., None] == np.arange(seen.max() + 1)) + 0.0 * values[..., None]
    else:
        raise ValueError("A 2-D image needs chances from 0 to 1, or labels that count from 0.")
    return replace(raster, values=layers, has_channels=True, missing=None)


def _likeness(guide: Floats, sites: Sites) -> Floats:
    """For each edge, from 1 down to 0 where the guide changes much more than is usual."""
    squares = np.nan_to_num(np.subtract(*guide[sites.edges.T]) ** 2)
    typical = squares.mean(axis=0)
    return np.exp(
        -(squares[:, typical > 0] / typical[typical > 0]).sum(axis=1)
        / max(2 * (typical > 0).sum(), 1)
    )


def _smooth(
    image: Image, logs: Floats, likeness: Floats | None, given: float | None, run: Run
) -> Segmentation:
    sites, states = image.graph, len(logs)
    lengths = np.ones(len(sites.edges)) if image.weights is None else image.weights
    kinds = [lengths] if likeness is None else [lengths, lengths * likeness]
    layouts = [Copies.of(sites, sites.edges, own, 1).layout for own in kinds]
    words = layouts[0]._replace(weight=layouts[0].weight.copy())
    ones = in_words(words, np.ones((1, sites.size), np.float32))
    chain = Chain(words, ones, logs.argmax(axis=0), run.new_seed())
    sample, nothing = some_of(sites.numbers, _SAMPLED_VALUES // states), np.zeros((states, 1))
    few, degree = logs[:, sample], max(2 * lengths.sum() / sites.size, 1e-9)
    in_slots = in_words(words, logs.astype(np.float32))
    learns = _neighbors_agree(np.exp(logs), sites.edges)
    usual = np.log(softmax(few, axis=0).mean(axis=1))
    # Labels that start as sure as the classifier would never move from it.
    power = _power_for(few - usual[:, None], _FIRST_CONFIDENCE) if learns else 1.0
    most_power = max(1, _power_for(few - usual[:, None], _HIGH_CONFIDENCE))
    couplings = np.zeros(len(kinds))
    couplings[-1] = learns * _FIRST_PULL / degree if given is None else given
    point = np.concatenate([couplings, [_FIRST_LEAN], (1 - power) * usual, [np.log(power)]])
    limits = [(0, _MOST_PULL / degree) if given is None else (own, own) for own in couplings]
    limits += [(0, 1), *((own - _MOST_BIAS, own + _MOST_BIAS) for own in (1 - power) * usual)]
    limits += [(np.log(power * _LEAST_TRUST), np.log(most_power))]

    def sweep(count: int, total: Any = None) -> None:
        couplings, lean, biases, power = _parts(point, len(kinds))
        words.weight[:] = sum(
            np.float32(own) * each.weight for own, each in zip(couplings, layouts, strict=True)
        )
        # Bayes' rule takes out the classes' shares, for which the neighbours now stand.
        shares = softmax(power * few + biases[:, None], axis=0).mean(axis=1)
        offsets = biases + (lean * usual - np.log(shares)) * learns
        chain.fits = np.float32(power) * in_slots + offsets[:, None].astype(np.float32)
        for _ in range(count):
            run.budget.require("while smoothing")
            chain.sweep(1, nothing, run.threads, *[total] * (total is not None))

    for done in range(_ROUNDS * learns):
        progress.report("Learning the strength", done / _ROUNDS)
        sweep(_SWEEPS)
        counts = np.array([neighbor_counts(own, chain.slots, sample, states) for own in layouts])
        point = minimize(
            _loss,
            point,
            (counts, few, usual),
            "L-BFGS-B",
            True,
            bounds=limits,
            options={"maxiter": 8},
        ).x
    couplings, *_, power = _parts(point, len(kinds))
    total = np.zeros_like(in_slots)
    sweep(_SWEEPS)
    sweep(_FINAL_SWEEPS, total)
    chances = on_sites(words, total / _FINAL_SWEEPS)
    labels = sites.in_shape(chances.argmax(axis=1).astype(np.int8))
    notes = [f"The classifier's log-odds count {power:.2g} times."]
    if not learns:
        notes = [
            "Neighbours agree no more than chance, so no strength was learned. Give coupling=."
        ]
    elif likeness is not None:
        notes.append(f"Across a sharp edge of the guide the coupling falls to {couplings[0]:.2g}.")
    return Segmentation(
        labels=labels,
        coupling=float(couplings.sum()),
        means=np.empty((states, 0)),
        deviations=np.empty((states, 0)),
        noise="a classifier's errors",
        notes=tuple(notes),
        seed=run.seed,
        _measure=None,
        _posterior=Posterior(
            by_cell(chances, labels >= 0), sites, None, logs.argmax(axis=0)[:, None].astype(float)
        ),
    )


def _neighbors_agree(chances: Floats, edges: Integers) -> bool:
    ends = (chances - chances.mean(axis=1, keepdims=True))[:, some_of(edges, 200_000).T]
    products = (ends[:, 0] * ends[:, 1]).sum(axis=0)
    return bool(products.sum() > 3 * np.linalg.norm(products))


def _power_for(logs: Floats, confidence: float) -> float:
    """The power of the chances at which the likeliest class has this chance, on average."""
    powers, wanted = np.geomspace(30, 0.01, 40), max(confidence, 1.2 / len(logs))
    found = [softmax(own * logs, axis=0).max(axis=0).mean() for own in powers]
    return float(powers[np.argmax(np.less(found, wanted))])


def _parts(point: Floats, kinds: int) -> tuple[Floats, float, Floats, float]:
    """The couplings; the lean to usual classes; and the biases and power that calibrate."""
    return point[:kinds], point[kinds], point[kinds + 1 : -1], float(np.exp(point[-1]))


def _loss(point: Floats, counts: Floats, logs: Floats, usual: Floats) -> tuple[float, Floats]:
    """Minus the log pseudo-likelihood of the classifier's output, for each site; and its slopes.

    The output's law in a class is its law over the image, times that class's calibrated chance.
    """
    couplings, lean, biases, power = _parts(point, len(counts))
    prior = softmax(np.tensordot(couplings, counts, 1) + lean * usual[:, None], axis=0)
    calibrated = softmax(power * logs + biases[:, None], axis=0)
    ratios = calibrated / calibrated.mean(axis=1, keepdims=True)
    totals = (prior * ratios).sum(axis=0)
    chances = prior * ratios / totals
    gaps = chances - ratios * chances.mean(axis=1, keepdims=True)
    gaps -= calibrated * gaps.sum(axis=0)
    pulls = *np.tensordot(counts, chances - prior, 2), usual @ (chances - prior).sum(axis=1)
    slopes = np.array([*pulls, *gaps.sum(axis=1), power * np.vdot(gaps, logs)]) / len(totals)
    return -np.log(totals).mean(), -slopes
