"""Label an image, with no tuning."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs.sites import counted
from mrfisher.hidden.check import Picture
from mrfisher.hidden.family import Hidden
from mrfisher.hidden.fitting import pseudo_fit, require_classes
from mrfisher.hidden.images import extreme_sites, on_graph, on_lattice
from mrfisher.hidden.learner import Copies, Learner
from mrfisher.hidden.segmentation import Segmentation
from mrfisher.models.emissions import Normal
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import at_least, running

_MOST_EASING, _EASING_PER_CORRELATION = 0.25, 10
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
    max_seconds: float = 600,
) -> Segmentation:
    """Fit a hidden Potts field with normal noise, and give each site its likeliest class.

    Args:
        image: An array or a nibabel image. With `graph`, the features of each node.
        mask: Non-zero in the cells to label. NaN and transparent cells are left out too.
        graph: A Graph, or anything that Graph accepts, in place of the image's lattice.
        channels: Whether the last axis holds colours. By default it does if the mask lacks that
            axis, if it is a fourth axis, or if it is a third no longer than 4.
        spacing: The size of a cell along each axis. Edges are weighted by 1 / their length.
        neighbors: As for Lattice.
        shared_sd: Whether the classes have one deviation. By default, unless they plainly differ.
        coupling: Label with this coupling, not with one that comes from the image.
        max_seconds: The time limit. The other arguments are those of `bound`.
    """
    classes = at_least(classes, 2, "classes")
    if coupling is not None and not abs(coupling) < 1e3:
        raise ValueError(f"coupling must be a number of moderate size, not {coupling}.")
    if graph is not None and any(flag is not None for flag in (mask, spacing, neighbors)):
        raise ValueError("mask, spacing and neighbors are for images, and cannot go with graph.")
    sites, given, weights, notes = (
        on_lattice(image, mask, channels, spacing, neighbors)
        if graph is None
        else on_graph(image, graph)
    )
    extreme = extreme_sites(given)
    values = np.where(extreme[:, None], np.nan, given) if extreme.any() else given
    require_classes(values[~np.isnan(values[:, 0])], classes)
    model = Model(sites, classes, [Agreement(weights=weights)])

    with running(seed, workers, None, max_seconds) as run:
        emission = Normal(shared_sd is not False, values.shape[1])
        learner = Learner(Copies.of(sites, sites.edges, weights, 1), emission, values, classes, run)
        is_settled, blur = learner.settle(run), _blur(model, learner, values)
        if shared_sd is None and _deviations_differ(
            learner, _UNEQUAL_IF_BLURRED if blur else _UNEQUAL
        ):
            learner.separate_deviations()
            is_settled, blur = learner.settle(run), _blur(model, learner, values)
        labeller = learner.branch(run)
        if coupling is not None or blur:
            labeller.hold(learner.theta[0] * (1 - 0.4 * blur) if coupling is None else coupling)
            labeller.settle(run)
            labeller.hold(learner.theta[0] * (1 - blur) if coupling is None else coupling)
        chances = labeller.probabilities(3 * labeller.window, run)

    assert isinstance(labeller.emission, Normal)
    means, deviations = labeller.emission.split(labeller.theta[1:], classes)
    if extreme.any():
        brightest = given[extreme].sum(axis=1) > means.sum(axis=1).mean()
        chances[extreme] = np.eye(classes)[brightest * (classes - 1)]
        notes.append(f"Left {counted(int(extreme.sum()), 'extreme value')} out of the fit.")
    if blur and coupling is None:
        notes.append(
            f"The labels use {1 - blur:.0%} of the fitted coupling, which would smooth this image "
            "too much: its neighbours share their noise."
        )
    if not is_settled:
        notes.append("The estimates were still drifting: some classes may not be distinct.")
    hidden = Hidden(model, learner.emission)
    return Segmentation(
        labels=sites.in_shape(chances.argmax(axis=1).astype(np.int8)),
        probabilities=np.moveaxis(sites.in_shape(chances.T, 0), 0, -1),
        coupling=float(labeller.theta[0]),
        means=means,
        deviations=deviations,
        hidden=hidden,
        values=given,
        notes=tuple(notes),
        seed=run.seed,
        measure=partial(_fit, hidden, learner, values, run.seed, workers, max_seconds),
    )


def _blur(model: Model, learner: Learner, values: Floats) -> float:
    """The share by which to ease the coupling. It is 0 unless neighbours' residuals correlate.

    They do where classes blend into each other. The pseudo-likelihood then feeds on its own smooth
    labels, and wears thin structures away.
    """
    picture = Picture(model, learner.emission, learner.theta[1:], values[None])
    correlation, error = picture.neighbor_correlation(learner.chain.labels[None])
    return float(np.clip(_EASING_PER_CORRELATION * (correlation - 3 * error), 0, _MOST_EASING))


def _deviations_differ(learner: Learner, ratio: float) -> bool:
    counts, deviations = learner.counts, learner.class_deviations
    margins = 2 / np.sqrt(2 * np.maximum(counts, 0.1))[:, None]
    logs = np.log(deviations)
    return bool(((logs - margins).max(axis=0) - (logs + margins).min(axis=0)).max() > np.log(ratio))


def _fit(
    hidden: Hidden, learner: Learner, values: Floats, seed: int, workers: int | None, seconds: float
) -> Fit:
    with running(seed, workers, None, seconds) as run:
        run.streams.spawn(100)  # Past the streams that made the labels.
        learner.settle(run, closely=True)
        return pseudo_fit(hidden, learner, values[None], True, run)
