"""The information averaged over a prior: E[I(θ)].

Where two phases meet, I has a ridge too narrow for any points to find. But I is the slope of E[Φ],
whose rise along a line shows the ridge wherever the nodes fall.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from mrfisher.bounds.mean_curve import MeanCurve
from mrfisher.engines.planner import Request, summable_moments
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import deviations_of
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_TAILS = 1e-6, 1e-9, 1e-12, 1e-15
_FEW_PARAMETERS = 4
_MOST_NODES, _STEPS_PER_PIECE = 300, 32
_SCRAMBLES, _FIRST_POINTS = 8, 2
_PROBED_SHARES = 0.02, 0.5, 0.98
_NEIGHBORS, _JUMP = 4, 2
"""A smooth mean rises by about half the sum of its slopes at both ends, not by twice that sum."""
_LINE_RTOL = 0.01
"""Fewer nodes would smear a ridge out, so a looser `rtol` does not apply to lines."""
_NARROW = 8
"""A statistic's range, in inverse widths of the prior, above which a ridge could hide."""


class Line(NamedTuple):
    """Along one axis: E[I]'s row and its error, and the part of the whole matrix in ridges.

    A ridge is where the axis's own information exceeds the `crest`.
    """

    row: Floats
    error: Floats
    crest: float
    in_ridges: Floats
    nodes: list[Moments]


@singledispatch
def averages(
    model: Family, priors: list[Any], added: Floats, request: Request, run: Run
) -> Iterator[Moments]:
    """Ever better E[I]. Its diagonal need be precise only once `added` has been added to it."""
    if len(priors) == 1 and isinstance(model, Model):
        # Nodes are cheap next to what a tight bound is worth, so aim well below rtol.
        line = _along(
            MeanCurve(model, request.method, run), priors[0], added[0], request.rtol / 30, run
        )
        yield Moments.computed(
            _methods(line.nodes), 0, np.zeros(1), line.row[None], 0, line.error[0]
        )
    else:
        ridged = _axes_with_ridges(model.label_model, priors, added, request, run)
        while True:  # Points that straddle a further ridge hand back its axis.
            ridged += [
                (yield from _by_quasi_random_points(model, priors, added, ridged, request, run))
            ]


def _along(curve: MeanCurve, prior: Any, added: float, rtol: float, run: Run) -> Line:
    """∫ π dE[Φ], on nodes that are refined where the mean bends."""

    def cells(thetas: list[float]) -> tuple[Floats, Floats]:
        """The prior's mass and the slopes of the means."""
        grid, means = curve.traced(thetas, _STEPS_PER_PIECE)
        return np.diff(prior.cdf(grid)), np.diff(means, axis=0) / np.diff(grid)[:, None]

    def judged(low: float, high: float) -> tuple[Floats, Floats, float, float]:
        halves = np.dot(*cells([low, (low + high) / 2, high]))
        return abs(halves - np.dot(*cells([low, high]))), halves, low, high

    def end(quantile: Any) -> float:
        """So far out that it would not matter if the mean's whole rise came beyond it."""
        ends = quantile(_TAILS)
        matters = prior.pdf(ends) * curve.model.ranges[axis] > rtol * added
        return ends[min(matters.sum(), len(ends) - 1)]

    axis = curve.axis
    edges = np.array([end(prior.ppf), *prior.ppf([0.02, 0.2, 0.5, 0.8, 0.98]), end(prior.isf)])
    low, high = curve.thawed(edges[0]), curve.thawed(edges[-1])
    edges = np.unique(np.clip(edges, low, high) if low < high else edges).tolist()
    pieces = list(map(judged, edges[:-1], edges[1:], strict=True))
    while True:
        doubt, total = np.sum([piece[:2] for piece in pieces], axis=0)
        thetas = sorted(curve.nodes)
        weights = np.diff(np.diff(prior.cdf(thetas)) / np.diff(thetas), prepend=0, append=0)
        noise = np.sqrt(weights**2 @ np.square([curve.at(theta).mean_error for theta in thetas]))
        is_precise = doubt[axis] <= max(rtol * total[axis], noise[axis])
        if is_precise or len(thetas) > _MOST_NODES or run.budget.left <= 0:
            break
        pieces.sort(key=lambda piece: piece[0][axis])
        _, _, low, high = pieces.pop()
        pieces += [judged(low, (low + high) / 2), judged((low + high) / 2, high)]
    masses, slopes = cells(thetas)
    # The first points drawn from the prior can be expected to meet a slope as high as this.
    share = 1 - 1 / (_SCRAMBLES * _FIRST_POINTS)
    heights, weights = np.append(slopes[:, axis], 0), abs(np.append(masses, 1 - masses.sum()))
    crest = np.quantile(heights, share, method="inverted_cdf", weights=weights)
    error = np.hypot(doubt + 2 * _TAILS[0] * abs(total), noise)
    return Line(total, error, crest, _excess(slopes, masses, axis, crest), [*curve.nodes.values()])


def _excess(rows: Floats, weights: Floats, axis: int, crest: float) -> Floats:
    """The weighted sum of what lies above the crest, given rows of I. A ridge has rank one."""
    is_above = rows[:, axis] > max(crest, 0)
    rows, own = rows[is_above], rows[is_above, axis]
    across = rows / own[:, None]
    return across.T * (weights[is_above] * (own - crest)) @ across


def _axes_with_ridges(
    model: Model | None, priors: list[Any], added: Floats, request: Request, run: Run
) -> list[int]:
    """By lines through low, middle and high values of the other parameters."""
    if model is None:
        return []
    probes = np.transpose([prior.ppf(_PROBED_SHARES) for prior in priors[: len(model.names)]])
    widths, ridged, rtol = np.ptp(probes, axis=0), set(), min(request.rtol, _LINE_RTOL)
    for axis in np.flatnonzero(widths * model.ranges > _NARROW).tolist():
        for through in probes:
            curve = MeanCurve(model, request.method, run, axis, through)
            line = _along(curve, priors[axis], added[axis], 3 * rtol, run)
            if line.in_ridges[axis, axis] > 3 * rtol * (line.row[axis] + added[axis]):
                # Lines that run nearly along a ridge would seldom cross it.
                ridged.add(int((np.diag(line.in_ridges) * widths**2).argmax()))
    return sorted(ridged)


def _by_quasi_random_points(
    model: Family, priors: list[Any], added: Floats, ridged: list[int], request: Request, run: Run
) -> Generator[Moments, None, int]:
    """Errors come from the scatter between scramblings. A `ridged` axis gets a line for a point."""
    from scipy.stats import qmc

    size, count, seen = len(priors), 0, list[Moments]()
    # The noise of single points averages out, and shows in the scatter.
    rough = Request(request.method, min(5 * request.rtol, 0.05), None)
    labels, thetas = model.label_model, list[Floats]()
    field = slice(len(labels.names) if labels else 0)
    # A line gives its whole row of E[I], unless noise hides part of the information.
    is_by_line = np.isin(range(size), ridged if labels is model else []).astype(int)
    lines_through, nodes = np.add.outer(is_by_line, is_by_line), list[Moments]()

    def information(theta: Floats) -> Floats:
        """With its error_limit."""
        seen.append(point := summable_moments(model, model.checked_theta(theta), rough, run))
        rows, crossed = np.zeros((2, size, size)), np.zeros((size, size))
        if labels:
            thetas.append(theta[field])
            nodes.append(
                point if labels is model else summable_moments(labels, theta[field], rough, run)
            )
            for axis in ridged:
                curve = MeanCurve(labels, request.method, run, axis, theta[field])
                line = _along(
                    curve, priors[axis], added[axis], min(request.rtol, _LINE_RTOL) / 2, run
                )
                rows[:, axis, field] = line.row, line.error / 2
                # The other entries take the ridge's mean along the line, not its value here.
                here = _excess(nodes[-1].covariance[[axis]], np.ones(1), axis, line.crest)
                crossed[field, field] += (line.in_ridges - here) / len(ridged)
        by_lines = (rows + rows.swapaxes(1, 2)) / np.maximum(lines_through, 1)
        return np.where(lines_through, by_lines, [point.covariance + crossed, point.error_limit])

    sequences = [
        qmc.Sobol(size, seed=np.random.default_rng(run.new_seed())) for _ in range(_SCRAMBLES)
    ]
    sums, weights = np.zeros((_SCRAMBLES, 2, size, size)), np.zeros(_SCRAMBLES)
    while True:
        more = max(count, _FIRST_POINTS)
        for index, sequence in enumerate(sequences):
            for shares, weight in map(_towards_the_tails, sequence.random(more)):
                theta = [own.ppf(share) for own, share in zip(priors, shares, strict=True)]
                with progress.step(index, _SCRAMBLES):
                    sums[index] += weight * information(np.array(theta))
                weights[index] += weight
        count += more
        if labels and (axis := _straddled(np.array(thetas), nodes, ridged)) is not None:
            return axis
        mean, error_limit = sums.sum(axis=0) / weights.sum()
        deviations = deviations_of((sums[:, 0] - weights[:, None, None] * mean) / weights.sum())
        yield Moments(_methods(seen), np.zeros(size), np.zeros(size), mean, deviations, error_limit)


def _straddled(thetas: Floats, nodes: list[Moments], ridged: list[int]) -> int | None:
    """The axis across a further ridge, if E[Φ] jumps between a point and its nearest neighbours."""
    from scipy.spatial import KDTree

    widths = thetas.std(axis=0)
    near = KDTree(thetas / widths).query(thetas / widths, range(2, 2 + _NEIGHBORS))[1]
    means, errors, slopes = (
        np.array([getattr(node, name) for node in nodes])
        for name in ("mean", "mean_error", "covariance")
    )
    steps, rises = thetas[near] - thetas[:, None], means[near] - means[:, None]
    at_ends = np.einsum("pnij,pni,pnj->pn", slopes[near] + slopes[:, None], steps, steps)
    noise = (abs(steps) * (errors[near] + errors[:, None])).sum(axis=2)
    is_jump = (steps * rises).sum(axis=2) > _JUMP * at_ends + 4 * noise + 1
    jumps = abs(rises[is_jump]) * widths
    # Lines already cross a ridge if the statistic on their axis takes much of its jump.
    is_new = jumps[:, ridged].max(axis=1, initial=0) < jumps.max(axis=1, initial=0) / 4
    return int(jumps[is_new].max(axis=0).argmax()) if is_new.any() else None


def _towards_the_tails(point: Floats) -> tuple[Floats, float]:
    """Quantiles and their weight. I may soar at a prior's end, which even points seldom reach."""
    if len(point) > _FEW_PARAMETERS:
        return point, 1.0
    return point**2 * (3 - 2 * point), float(np.prod(6 * point * (1 - point)))


def _methods(results: Iterable[Moments]) -> str:
    return "; ".join(sorted({moments.method for moments in results}))
