"""Predictions with their intervals, and residuals, on the sites of one model."""

import warnings
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.intervals import quantile_for
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.estimators.result import Fit
from mrfisher.inference.draws import draw
from mrfisher.inference.questions import marginals
from mrfisher.models.family import Family
from mrfisher.models.field import Field
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.models.scatter import standard_error
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.execution import checked_seed

type Columns = dict[tuple[str, int | None], Floats]
"""Values on the sites, by their kind and any label that they are for. A chance has no kind."""

_SURE = 1e-12
_DRAWS = 128


class Estimate(NamedTuple):
    """Parameter values. If intervals are wanted, their covariance and the level's quantile."""

    names: tuple[str, ...]
    theta: Floats
    covariance: Floats | None
    z: float

    @classmethod
    def of(cls, model: Family, theta: Any, level: float | None) -> Estimate:
        values, z = model.checked_theta(theta), 0.0 if level is None else quantile_for(level)
        if isinstance(theta, Fit) and theta.names != model.names:
            raise ValueError(f"This is a fit of other parameters: {', '.join(theta.names[:8])}.")
        if level is None or not isinstance(theta, Fit):
            return cls(model.names, values, None, z)
        widening = np.hypot(theta._error, theta.monte_carlo_error) / theta.stderr
        return cls(model.names, values, theta.covariance * np.outer(widening, widening), z)

    def within(self, model: Family) -> tuple[Family, Estimate]:
        """For one model with these parameters, less any that make no difference to it."""
        link = Link.whole(len(self.names))
        if isinstance(model, Model) and self.covariance is not None:
            from mrfisher.pooling.family import part_of

            model, link, _ = part_of(model, link)
        covariance = None if self.covariance is None else link.own(link.own(self.covariance).T)
        return model, Estimate(model.names, link.own(self.theta), covariance, self.z)

    @property
    def steps(self) -> Floats:
        """Independent changes in θ of one standard error, as rows."""
        assert self.covariance is not None
        scale = np.sqrt(np.diag(self.covariance))
        values, vectors = np.linalg.eigh(self.covariance / np.outer(scale, scale))
        return (vectors * np.sqrt(abs(values))).T * scale


@singledispatch
def predicted(model: Family, estimate: Estimate, data: Array | None, **options: Any) -> Columns:
    """Given any `data`. Each kind of model registers its own."""
    raise ValueError("This kind of model makes no predictions.")


@singledispatch
def residuals(model: Family, estimate: Estimate, data: Array, seed: Any) -> Columns:
    """Each site's `fitted` value given the others, and its `residual`. NaN where it is unseen."""
    raise ValueError("This kind of model has no residuals.")


@predicted.register(Model)
def _chances(model: Model, estimate: Estimate, data: Array | None, **options: Any) -> Columns:
    """The limits add up, in squares, how far the log-odds fall and rise within θ's own limits.

    That is the delta method, with steps long enough to feel a change of phase.
    """
    from scipy.special import expit, logit

    options["seed"] = checked_seed(options.get("seed"))

    def at(theta: Floats, **changes: Any) -> tuple[Floats, Floats]:
        found = marginals(_given(model, theta, data), **options | changes)
        if found.kind == "approximation":
            warnings.warn("These probabilities are of unknown accuracy.", stacklevel=5)
        return np.asarray(found.probabilities), np.asarray(found.errors)

    def log_odds(found: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """With their variances. A chance below its own error is known only to be that small."""
        least = np.maximum(np.nan_to_num(found[1]), _SURE)
        inside = np.clip(found[0], least, 1 - least)
        return logit(inside), (np.nan_to_num(found[1]) / inside / (1 - inside)) ** 2

    chances, errors = at(estimate.theta)
    columns: Columns = {("", label): own for label, own in enumerate(chances.T)}
    columns["error", None] = errors.max(axis=1)
    if estimate.covariance is None:
        return columns
    middle, noise = log_odds((chances, errors))
    squares = np.zeros((2, *middle.shape))
    for step in estimate.z * estimate.steps:
        ends = [log_odds(at(estimate.theta + way * step, checkpoint=None)) for way in (-1, 1)]
        moves, noises = np.swapaxes(ends, 0, 1)
        squares += np.square([(middle - moves).max(0).clip(0), (moves - middle).max(0).clip(0)])
        squares -= noise + noises.mean(axis=0)
    down, up = np.sqrt(np.maximum(squares, 0) + estimate.z**2 * noise)
    is_fixed = (chances % 1 == 0) & np.isneginf(_given(model, estimate.theta, data).unary).any(1)[
        :, None
    ]
    lower = np.where(is_fixed, chances, np.minimum(expit(middle - down), chances))
    upper = np.where(is_fixed, chances, np.maximum(expit(middle + up), chances))
    for label in _shown(model):
        columns |= {("lower", label): lower[:, label], ("upper", label): upper[:, label]}
    return columns


@residuals.register(Model)
def _pearson(model: Model, estimate: Estimate, data: Array, seed: Any) -> Columns:
    """Draws of missing neighbours also rest on a site's own label, so they are weighed back."""
    labels = _on_sites(model, data)
    is_seen, rows = labels >= 0, labels[None]
    if not is_seen.all():
        drawn = draw(_given(model, estimate.theta, data), _DRAWS, seed=seed).labels
        rows = model.graph.on_sites(drawn)
    ratios = np.array([_odds(model, estimate.theta, row) for row in rows])
    totals = ratios.sum(axis=2).mean(axis=0)[:, None]
    chances = np.where(is_seen[:, None], ratios.mean(axis=0) / totals, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):  # A label may be certain.
        misses = (np.eye(model.states)[labels] - chances) / np.sqrt(chances * (1 - chances))
    columns: Columns = {}
    for label in _shown(model):
        columns |= {("fitted", label): chances[:, label], ("residual", label): misses[:, label]}
    scatter = (ratios - chances * ratios.sum(axis=2, keepdims=True)) / totals
    errors = standard_error(scatter) if len(rows) > 1 else 0 * chances
    return columns | {("error", None): errors.max(axis=1).round(12)}


def _odds(model: Model, theta: Floats, labels: Integers) -> Floats:
    """The (sites, K) odds of each label against the site's own, given all the others."""
    odds = np.ones((len(labels), model.states))
    for patch in Pseudolikelihood(model, labels[None].astype(np.uint8)).patches:
        shifts = patch.chances(theta)
        shifted = (labels[patch.sites] + np.arange(1, model.states)[:, None]) % model.states
        odds[patch.sites, shifted] = shifts / np.maximum(1 - shifts.sum(axis=0), 1e-16)
    return odds


def _shown(model: Model) -> range:
    """With two labels, the second says all."""
    return range(model.states == 2, model.states)


def _on_sites(model: Model, data: Array) -> Integers:
    labels = model.graph.on_sites(data)
    if labels.size != model.graph.size:
        raise ValueError("This takes one observation, not a stack of them.")
    return labels.ravel()


def _given(model: Model, theta: Floats, data: Array | None) -> Field:
    if data is None:
        return model.at(theta)
    labels = _on_sites(model, data)
    return model.at(theta).clamped(np.flatnonzero(labels >= 0), labels[labels >= 0])
