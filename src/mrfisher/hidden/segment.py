"""Label an image, with no tuning."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs import Lattice
from mrfisher.graphs.sites import counted
from mrfisher.hidden.cells import Cells
from mrfisher.hidden.chain import MAX_CLASSES
from mrfisher.hidden.choices import Arguments, Chooser
from mrfisher.hidden.class_count import best_number
from mrfisher.hidden.domains import find_domains
from mrfisher.hidden.family import Hidden
from mrfisher.hidden.fitting import pseudo_fit, require_classes
from mrfisher.hidden.images import (
    MOST_CHANNELS,
    Image,
    by_cell,
    extreme_sites,
    log_chances,
    on_graph,
    on_lattice,
)
from mrfisher.hidden.mixtures import pooled
from mrfisher.hidden.segmentation import Posterior, Segmentation
from mrfisher.hidden.shading import MOST_DEGREE
from mrfisher.hidden.stochastic_em import Copies, StochasticEM
from mrfisher.models.count_noise import Poisson
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.families import potts
from mrfisher.models.noise_names import named_law
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least, running

_EASING, _LEAST_POOLING, _MOST_POOLING = 0.5, 0.2, 0.4
_FEW_LEVELS, _USUAL_CLASSES = 10, 3
_BACKGROUND, _MOST_FEATURES = 0.05, 200


def segment(
    image: Any,
    classes: int | Iterable[int] | None = None,
    mask: Any = None,
    *,
    noise: Emission | str | None = None,
    shading: int | None = None,
    prior: Any = None,
    coordinates: Any = None,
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
    """Fit a hidden Potts field, and give each site its likeliest class.

    Args:
        image: An array, a Raster or a nibabel image. With `graph` or `coordinates`, a row of
            features for each node or cell; for several slides, a list of those.
        classes: The number of labels, or a range to choose from. By default 3, or the prior's.
        mask: Non-zero in the cells to label. NaN and transparent cells are left out too.
        noise: An Emission, or a name such as "gamma". By default normal, unless another law fits
            better.
        shading: The degree of the polynomial for a smooth bias field; 0 for none. By default, one
            is taken out if the image shows it.
        prior: An atlas: each cell's chance of each class, on a last axis. It numbers the classes.
        coordinates: Where each spot or cell lies: an array, or the names of the table's columns.
        graph: A Graph, or anything that Graph accepts, in place of the image's lattice.
        channels: Whether the last axis holds colours. By default it does if the mask lacks that
            axis, if it is a fourth axis, or if it is a third no longer than 4.
        spacing: The size of a cell along each axis. Edges are weighted by 1 / their length.
        neighbors: As for Lattice.
        shared_sd: Use normal noise, with or without one deviation for all the classes.
        coupling: Label with this coupling, not with one that comes from the image.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The labels, their probabilities, and the fitted model.

    Examples:
        >>> image = np.random.default_rng(0).normal(np.arange(20) >= 10, 0.1, (10, 20))
        >>> mrf.segment(image, classes=2, seed=0).counts
        array([100, 100])
    """
    counts = _counts(classes)
    if coupling is not None and not abs(coupling) < 1e3:
        raise ValueError(f"coupling must be a number of moderate size, not {coupling}.")
    if noise is not None and not (isinstance(noise, Emission | str) and shared_sd is None):
        raise ValueError("noise takes an Emission, such as Gamma(), and cannot go with shared_sd.")
    if shading is not None and at_least(shading, 0, "shading") > MOST_DEGREE:
        raise ValueError(f"shading is a polynomial's degree, of at most {MOST_DEGREE}.")
    is_image = graph is None and coordinates is None
    if not is_image and (shading or any(flag is not None for flag in (mask, spacing, neighbors))):
        raise ValueError(
            "mask, spacing, neighbors and shading are for images, not for a graph or coordinates."
        )
    cells = None if coordinates is None else Cells(image, coordinates)
    is_tissue = cells and all(own is None for own in (noise, shared_sd, prior, graph))
    if cells:
        prepared = cells.image(graph, _MOST_FEATURES if is_tissue else MOST_CHANNELS)
        prior = np.concatenate(prior) if prior is not None and cells.is_list else prior
    elif graph is None:
        prepared = on_lattice(image, mask, channels, spacing, neighbors)
    else:
        prepared = on_graph(image, graph)
    noise = named_law(noise, prepared.values.shape[1]) if isinstance(noise, str) else noise
    if noise is not None and noise.channels != prepared.values.shape[1]:
        raise ValueError(
            f"The noise law has {counted(noise.channels, 'channel')}, and the data "
            f"{prepared.values.shape[1]} that are neither constant nor repeated."
        )
    if shading and isinstance(noise, Poisson | LabelNoise):
        raise ValueError("Shading cannot be taken out of counts or labels.")
    logs = None if prior is None else log_chances(prior, prepared.graph, "prior", like=image)
    if logs is not None and classes is not None and counts != [len(logs)]:
        raise ValueError(f"The prior has {len(logs)} classes on its last axis, not {classes}.")
    counts = counts if logs is None else [len(logs)]
    arguments = Arguments(noise, shared_sd, shading and int(shading), logs)
    if is_image and mask is None and (prepared.values == 0).all(axis=1).mean() > _BACKGROUND:
        prepared.notes.append(
            "Many cells are 0. If they are background, mask them, or they take a class."
        )
    if not len(prepared.graph.edges):
        raise ValueError(
            "No two sites are neighbours, so there is nothing to smooth. For spots that are stored "
            "in alternate cells, use neighbors=8 or give their graph."
        )
    task = partial(_segment, prepared, counts, arguments, coupling, workers)

    if cells and is_tissue:
        require_classes(prepared.values[is_seen(prepared.values)], max(counts))
        task = partial(find_domains, cells, prepared, counts, coupling)

    def compute(run: Run) -> Segmentation:
        found = run.as_one_task(task, "Segmenting")
        return cells.placed(found) if cells else found

    settings = {
        "noise": noise and Hidden(potts(Lattice(2), 2), noise),
        "shading": shading,
        "prior": logs,
        "places": cells and cells.places,
    }
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        compute,
        Segmentation,
        call="segment",
        image=(prepared.graph.describe(), prepared.graph.edges, prepared.values, prepared.weights),
        classes=counts[0] if len(counts) == 1 else counts,
        shared_sd=shared_sd,
        coupling=coupling,
        **{name: value for name, value in settings.items() if value is not None},
    )


def _counts(classes: int | Iterable[int] | None) -> list[int]:
    if classes is None:
        return [_USUAL_CLASSES]
    given = list(classes) if isinstance(classes, Iterable) else [classes]
    counts = sorted({at_least(count, 2, "classes") for count in given})
    if not counts or counts[-1] > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES} classes can be learned, and at least 2, not {classes}."
        )
    return counts


def _segment(
    image: Image,
    counts: list[int],
    arguments: Arguments,
    coupling: float | None,
    workers: int | None,
    run: Run,
) -> Segmentation:
    sites, given, weights, notes = image
    # Under another law, large values may be just what it expects.
    extreme = extreme_sites(given if arguments.noise is None else 0 * given, sites.edges)
    values = np.where(extreme[:, None], np.nan, given) if extreme.any() else given
    require_classes(
        values[~np.isnan(values[:, 0])],
        2 if isinstance(arguments.noise, LabelNoise) else min(counts),
    )
    copies = Copies.of(sites, sites.edges, weights, 1)
    choosers = [Chooser(image._replace(values=values), copies, k, arguments, run) for k in counts]
    chooser, chosen, evidence = best_number(choosers, run)
    em, classes = chosen.em, chosen.em.states

    labeller, blur = em.branch(run), chooser.blur(em)
    pooling = blur and blur * _pooling(em)
    if coupling is not None:
        labeller.hold(coupling)
        labeller.settle(run)
    elif blur:
        labeller.hold(em.theta[0] * (1 - _EASING * blur))
        labeller.see(pooled(em.values, sites.edges, weights, pooling), run)
    chances = labeller.probabilities(3 * labeller.window, run)

    means, deviations = labeller.emission.moments(labeller.theta[1:], classes)
    if extreme.any():
        is_bright, order = (
            given[extreme].sum(axis=1) > means.sum(axis=1).mean(),
            means.sum(1).argsort(),
        )
        chances[extreme] = np.eye(classes)[np.where(is_bright, order[-1], order[0])]
        notes.append(f"Left {counted(int(extreme.sum()), 'extreme value')} out of the fit.")
    if chosen.shading is not None:
        low, high = np.quantile(chosen.shading[:: len(given) // 10_000 + 1], [0.01, 0.99])
        how = "multiplies by" if chosen.multiplies else "adds"
        notes.append(
            f"Took out shading that {how} {low:.3g} to {high:.3g}. The errors take it as known."
        )
    if blur and coupling is None:
        notes.append(
            f"To allow for blur, the labels use {1 - _EASING * blur:.0%} of the fitted coupling, "
            f"and take {pooling:.0%} of each value from its neighbours."
        )
    is_whole = (
        np.nanmax(values) - np.nanmin(values) < _FEW_LEVELS and not (values[:1000] % 1 > 0).any()
    )
    if is_whole and arguments.noise is None:
        notes.append("These look like labels or counts: LabelNoise or Poisson suits those.")
    if run.budget.left <= 0:
        notes.append("The time ran out, so the probabilities rest on few sweeps.")
    if not chosen.is_settled:
        notes.append("The estimates were still drifting: some classes may not be distinct.")
    labels = sites.in_shape(chances.argmax(axis=1).astype(np.int8))
    hidden = Hidden(chooser.model, em.emission)
    return Segmentation(
        labels=labels,
        coupling=float(labeller.theta[0]),
        means=np.array(means),
        deviations=np.array(deviations),
        noise=em.emission.describe(),
        shading_kind=None
        if chosen.shading is None
        else "multiplicative"
        if chosen.multiplies
        else "additive",
        evidence=evidence,
        _posterior=Posterior(by_cell(chances, labels >= 0), sites, hidden, given, chosen.shading),
        notes=tuple(notes),
        seed=run.seed,
        _measure=partial(_fit, hidden, em, run.seed, workers, run.budget.seconds),
    )


def _pooling(em: StochasticEM) -> float:
    """The share to take from the neighbours: the more, the more the classes overlap."""
    means, deviations = em.emission.moments(em.theta[1:], em.states)
    scaled = means / (em.counts @ deviations / em.counts.sum())
    gaps = np.linalg.norm(scaled[:, None] - scaled, axis=2) + np.diag(np.full(em.states, np.inf))
    return float(
        np.clip(1.4 / (gaps.min(axis=1).mean() + 1e-9) - 0.2, _LEAST_POOLING, _MOST_POOLING)
    )


def _fit(hidden: Hidden, em: StochasticEM, seed: int, workers: int | None, seconds: float) -> Fit:
    with running(seed, workers, None, seconds) as run:
        run.streams.spawn(1000)  # Past the streams that made the labels.
        em.settle(run, closely=True)
        # The check knows nothing of a prior, and would find it.
        return pseudo_fit(hidden, em, em.values[None], em.prior is None, run)
