"""Label an image, with no tuning."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs.sites import counted
from mrfisher.hidden.family import Hidden
from mrfisher.hidden.fitting import pseudo_fit, require_classes
from mrfisher.hidden.goodness_of_fit import Residuals
from mrfisher.hidden.images import Image, extreme_sites, on_graph, on_lattice
from mrfisher.hidden.mixtures import pooled
from mrfisher.hidden.peaks import highest_peak
from mrfisher.hidden.segmentation import Posterior, Segmentation
from mrfisher.hidden.stochastic_em import Copies, StochasticEM
from mrfisher.models.model import Model
from mrfisher.models.normal_noise import Normal
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Array, Booleans, Floats
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least, running

_EASING, _POOLING, _FULL_BLUR = 0.5, 0.4, 0.03
_FEW_LEVELS = 10
_BACKGROUND = 0.2
_UNEQUAL, _UNEQUAL_IF_BLURRED = 1.2, 2.0
"""Ratios between the classes' deviations that call for separate ones."""


def segment(
    image: Any,
    classes: int = 3,
    mask: Any = None,
    *,
    graph: Any = None,
    channels: bool | None = None,
    spacing: Sequence[float] | None = None,
    neighbors: int | None = None,
    shared_sd: bool | None = None,
    coupling: float | None = None,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Segmentation:
    """Fit a hidden Potts field with normal noise, and give each site its likeliest class.

    Args:
        image: An array, a Raster or a nibabel image. With `graph`, the features of each node.
        classes: The number of labels.
        mask: Non-zero in the cells to label. NaN and transparent cells are left out too.
        graph: A Graph, or anything that Graph accepts, in place of the image's lattice.
        channels: Whether the last axis holds colours. By default it does if the mask lacks that
            axis, if it is a fourth axis, or if it is a third no longer than 4.
        spacing: The size of a cell along each axis. Edges are weighted by 1 / their length.
        neighbors: As for Lattice.
        shared_sd: Whether the classes have one deviation. By default, unless they plainly differ.
        coupling: Label with this coupling, not with one that comes from the image.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The labels, their probabilities, and the fitted model.

    Examples:
        >>> image = np.random.default_rng(0).normal(np.arange(20) >= 10, 0.1, (10, 20))
        >>> mrf.segment(image, classes=2, seed=0).counts
        array([100, 100])
    """
    classes = at_least(classes, 2, "classes")
    if coupling is not None and not abs(coupling) < 1e3:
        raise ValueError(f"coupling must be a number of moderate size, not {coupling}.")
    if graph is not None and any(flag is not None for flag in (mask, spacing, neighbors)):
        raise ValueError("mask, spacing and neighbors are for images, and cannot go with graph.")
    prepared = (
        on_lattice(image, mask, channels, spacing, neighbors)
        if graph is None
        else on_graph(image, graph)
    )
    if graph is None and mask is None and (prepared.values == 0).all(axis=1).mean() > _BACKGROUND:
        prepared.notes.append(
            "Many cells are 0. If they are background, mask them, or they take a class."
        )
    if not len(prepared.graph.edges):
        raise ValueError(
            "No two sites are neighbours, so there is nothing to smooth. For spots that are stored "
            "in alternate cells, use neighbors=8 or give their graph."
        )
    task = partial(_segment, prepared, classes, shared_sd, coupling, workers)
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        lambda run: run.as_one_task(task, "Segmenting"),
        Segmentation,
        call="segment",
        image=(prepared.graph.describe(), prepared.graph.edges, prepared.values, prepared.weights),
        classes=classes,
        shared_sd=shared_sd,
        coupling=coupling,
    )


def _segment(
    image: Image,
    classes: int,
    shared_sd: bool | None,
    coupling: float | None,
    workers: int | None,
    run: Run,
) -> Segmentation:
    sites, given, weights, notes = image
    extreme = extreme_sites(given, sites.edges)
    values = np.where(extreme[:, None], np.nan, given) if extreme.any() else given
    require_classes(values[~np.isnan(values[:, 0])], classes)
    model = Model(sites, classes, [Agreement(weights=weights)])

    emission = Normal(shared_sd is not False, values.shape[1])
    em = StochasticEM(Copies.of(sites, sites.edges, weights, 1), emission, values, classes, run)
    is_settled = em.settle(run)
    run.budget.require("before the classes were estimated")
    blur = _blur(model, em, values)
    ratio = _UNEQUAL_IF_BLURRED if blur else _UNEQUAL
    if shared_sd is None and (
        _deviations_differ(em, ratio) or (not blur and _is_patchy(model, em, values))
    ):
        separate = em.branch(run)
        separate.separate_deviations()
        has_settled = separate.settle(run)
        if _deviations_differ(separate, ratio):
            em, is_settled, blur = separate, has_settled, _blur(model, separate, values)
    freest = Normal(shared_sd is True, values.shape[1])
    if (better := highest_peak(em, freest, run)) is not em:
        em, is_settled, blur = better, better.settle(run), _blur(model, better, values)
    labeller = em.branch(run)
    if coupling is not None:
        labeller.hold(coupling)
        labeller.settle(run)
    elif blur:
        labeller.hold(em.theta[0] * (1 - _EASING * blur))
        labeller.see(pooled(values, sites.edges, weights, _POOLING * blur), run)
    chances = labeller.probabilities(3 * labeller.window, run)

    assert isinstance(labeller.emission, Normal)
    means, deviations = labeller.emission.split(labeller.theta[1:], classes)
    if extreme.any():
        brightest = given[extreme].sum(axis=1) > means.sum(axis=1).mean()
        chances[extreme] = np.eye(classes)[brightest * (classes - 1)]
        notes.append(f"Left {counted(int(extreme.sum()), 'extreme value')} out of the fit.")
    if blur and coupling is None:
        notes.append(
            f"To allow for blur, the labels use {1 - _EASING * blur:.0%} of the fitted coupling, "
            f"and take {_POOLING * blur:.0%} of each value from its neighbours."
        )
    if np.nanmax(values) - np.nanmin(values) < _FEW_LEVELS and not (values[:1000] % 1 > 0).any():
        notes.append(
            "These look like labels or counts: Hidden with LabelNoise or Poisson suits those."
        )
    if run.budget.left <= 0:
        notes.append("The time ran out, so the probabilities rest on few sweeps.")
    if not is_settled:
        notes.append("The estimates were still drifting: some classes may not be distinct.")
    labels = sites.in_shape(chances.argmax(axis=1).astype(np.int8))
    hidden = Hidden(model, em.emission)
    return Segmentation(
        labels=labels,
        coupling=float(labeller.theta[0]),
        means=means,
        deviations=deviations,
        _posterior=Posterior(_by_cell(chances, labels >= 0), hidden, given),
        notes=tuple(notes),
        seed=run.seed,
        _measure=partial(_fit, hidden, em, values, run.seed, workers, run.budget.seconds),
    )


def _by_cell(chances: Array, inside: Booleans) -> Array:
    cells = np.zeros((inside.size, chances.shape[1]), chances.dtype)
    cells[np.flatnonzero(inside)] = chances
    return cells.reshape(*inside.shape, -1)


def _blur(model: Model, em: StochasticEM, values: Floats) -> float:
    """From 0 to 1, how plainly neighbours' residuals correlate.

    They do where classes blend into each other. The pseudo-likelihood then feeds on its own smooth
    labels, and wears thin structures away, while plain averaging does better.
    """
    residuals = Residuals(model, em.emission, em.theta[1:], values[None])
    correlation, error = residuals.neighbor_correlation(em.chain.labels[None])
    return float(np.clip((correlation - 3 * error) / _FULL_BLUR, 0, 1))


def _is_patchy(model: Model, em: StochasticEM, values: Floats) -> bool:
    """Whether the size of the residuals varies from place to place."""
    residuals = Residuals(model, em.emission, em.theta[1:], values[None])
    correlation, error = residuals.neighbor_correlation(em.chain.labels[None], of_sizes=True)
    return correlation > 0.03 + 3 * error


def _deviations_differ(em: StochasticEM, ratio: float) -> bool:
    counts, deviations = em.counts, em.class_deviations
    margins = 2 / np.sqrt(2 * np.maximum(counts, 0.1))[:, None]
    logs = np.log(deviations)
    return bool(((logs - margins).max(axis=0) - (logs + margins).min(axis=0)).max() > np.log(ratio))


def _fit(
    hidden: Hidden, em: StochasticEM, values: Floats, seed: int, workers: int | None, seconds: float
) -> Fit:
    with running(seed, workers, None, seconds) as run:
        run.streams.spawn(100)  # Past the streams that made the labels.
        em.settle(run, closely=True)
        return pseudo_fit(hidden, em, values[None], True, run)
