"""Whether measurements look like a sample of a Gaussian field, and errors that hold if they do not.

Given all the others, each value's standardised residual is standard normal. So any function of it
with mean 0, times any function of the others, has mean 0. The scatter of blocks gives its error.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfisher.estimators.blocks import Blocks, blocks_of, scatter
from mrfisher.estimators.goodness_of_fit import drift_tests, score_test, verdict
from mrfisher.estimators.intervals import Limit
from mrfisher.estimators.result import Fit
from mrfisher.estimators.sandwich import robust_errors
from mrfisher.graphs.sites import link_matrix
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.elementary import exp

type LeftOut = Callable[[Floats], tuple[Floats, Floats]]
"""At θ, each of the (observations, sites) values less its mean given the others, and that law's
precision. The latter is 0 where it is unknown."""

_MOST_PARAMETERS, _MOST_VALUES = 40, 2**25
_NUDGE = 0.05
"""In standard errors. A score by differences has mean 0 however long the step."""
_LEAST_NEW = 0.1
"""Of a term's variance, that the model's own terms must leave."""
_LEAST_SHARE = 0.25
"""Of the seen values, that must have a residual."""


def checked(
    result: Fit, model: Any, values: Floats, left_out: LeftOut, site_scores: Callable[[], Floats]
) -> Fit:
    """`site_scores` gives the (parameters, observations, sites) terms of the likelihood's slope."""
    blocks, count = blocks_of(model.graph, len(values)), len(result.theta)
    if blocks is None:
        return _unchecked(result, "the data are too few")
    if count > _MOST_PARAMETERS or (count > 8 and count * values.size > _MOST_VALUES):
        return _unchecked(result, "there are too many parameters")
    misses, precisions = left_out(result.theta)
    is_used = precisions > 0
    if is_used.sum() < _LEAST_SHARE * (~np.isnan(values)).sum():
        return _unchecked(result, "too many values lie beside a gap")
    residuals, scores = misses * np.sqrt(precisions), np.zeros((count, *values.shape))
    low, high = model.limits.T
    for index, own in enumerate(scores):
        step = np.eye(count)[index] * _NUDGE * min(result.stderr[index], high[index] - low[index])
        step *= 1 if result.theta[index] + step[index] < high[index] else -1
        moved, changed = left_out(result.theta + step)
        own += (1 - residuals**2) * (changed / (precisions + ~is_used) - is_used) / 2
        own -= misses * precisions * (moved - misses)
        own /= np.linalg.norm(own) or 1
    flat, sums = scores.reshape(count, -1), blocks.sums(scores, model.graph.numbers)
    inverse = np.linalg.pinv(flat @ flat.T, 1e-8)
    is_inside = (low < result.theta) & (result.theta < high)  # On a limit a score need not be 0.
    within = np.linalg.pinv(flat @ flat.T * np.outer(is_inside, is_inside), 1e-8)
    sizes = drift_tests(model, within @ sums * is_inside[:, None], blocks)
    centered = np.nan_to_num(
        values - (mean := model.covariates @ result.theta[: model.covariates.shape[1]])
    )
    for finding, terms in _departures(model.graph, residuals, centered, mean):
        terms = terms * is_used
        own = blocks.sums(terms[None], model.graph.numbers) - flat @ terms.ravel() @ inverse @ sums
        sizes |= score_test(finding, own, float(np.vdot(terms, terms)), _LEAST_NEW)
    result = replace(result, check=(check := verdict(sizes, blocks)))
    return (
        result
        if check.passed
        else _with_robust_errors(result, model, site_scores(), values, blocks)
    )


def _unchecked(result: Fit, reason: str) -> Fit:
    return replace(result, notes=(*result.notes, f"No check of fit: {reason}."))


def _departures(
    graph: Any, residuals: Floats, centered: Floats, mean: Floats
) -> Iterator[tuple[str, Floats]]:
    """Each finding, with terms that show it. Those of shape are bounded, so that their sums are
    nearly normal."""
    links = link_matrix(graph.edges, graph.size)
    degrees, near = links.sum(axis=1), (links @ centered.T).T
    farther = (links @ near.T).T - degrees * centered
    yield "values depend on more than their nearest neighbours", residuals * farther
    bell = exp(-(residuals**2) / 2)
    size = bell - np.sqrt(0.5)
    yield "the residuals are skewed", residuals * bell
    yield "the residuals have heavier or lighter tails than normal ones", size
    for cause, own in ("the mean", mean), ("the number of neighbours", degrees):
        if own.std() > 1e-9 * abs(own).max():
            yield (
                f"the variance changes with {cause}",
                size * np.tanh((own - own.mean()) / own.std()),
            )


def _with_robust_errors(
    result: Fit, model: Any, scores: Floats, values: Floats, blocks: Blocks
) -> Fit:
    is_seen = ~np.isnan(values)
    centered = (scores - scores[:, is_seen].mean(axis=1)[:, None, None]) * is_seen
    meat = scatter(blocks.sums(centered, model.graph.numbers))
    robust = robust_errors(result.covariance, meat, result.stderr)
    assert result._profile is not None
    stretch = partial(
        _stretched, result._profile, result.theta, robust / result.stderr, model.limits
    )
    return replace(result, robust_stderr=robust, _profile=stretch)


def _stretched(
    limit: Limit,
    theta: Floats,
    ratios: Floats,
    limits: Floats,
    index: int,
    side: int,
    z: float,
    normal: float,
) -> float:
    """The likelihood's own limit, as much farther as the robust error is larger."""
    own = limit(index, side, z, theta[index] + (normal - theta[index]) / ratios[index])
    return float(np.clip(theta[index] + ratios[index] * (own - theta[index]), *limits[index]))
