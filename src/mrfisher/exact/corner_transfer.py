"""The corner-transfer engine: keep more states until the answer stops changing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfisher.exact.corners import Cuts, Tiling
from mrfisher.exact.differences import Derivatives, Stencil
from mrfisher.exact.offer import Declined, Offer
from mrfisher.exact.rectangle import Rectangle, as_rectangle
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

type Shapes = list[tuple[int, ...]]

MAX_STATES = 16
_LARGEST_MATRIX = 1600
_MOST_TUNINGS = 6
_PROGRESS = 0.6
_WEAK_COUPLING = 0.02
_FIRST_ORDER_BAND = 0.8, 2.0
"""Where (e^θ − 1)² / K is in this range, a truncation can settle in the wrong phase if K > 4."""


def offer_corner_transfer(model: Model, theta: Floats, rtol: float, rival: float) -> Offer:
    family = Rectangles([model], theta, rtol)
    return Offer(family.least_seconds, lambda run, allowed: family.moments(run, allowed)[0], True)


class Rectangles:
    """Models that differ only in their size, all of which one growing quadrant serves."""

    def __init__(self, models: Sequence[Model], theta: Floats, rtol: float) -> None:
        rectangles = [as_rectangle(model) for model in models]
        first = rectangles[0]
        _require_covered(first, theta)
        # The quadrant grows to half the height, so the height should be the shorter side.
        turned = first.shape[0] > first.shape[1]
        self._shapes = [r.shape[::-1] if turned else r.shape for r in rectangles]
        if any(rows > columns for rows, columns in self._shapes):
            raise Declined("needs all the shapes to lie the same way")
        self._couplings = first.couplings[[1, 0, 2, 3] if turned else slice(None)]
        self._external, self._theta, self._rtol = first.external, theta, rtol
        self._reach = 2 if rtol > 3e-5 else 3
        self._chis = [max(4, first.states)]
        while self._chis[-1] * 1.5 * first.states <= _LARGEST_MATRIX:
            self._chis.append(round(1.5 * self._chis[-1]))

    @property
    def least_seconds(self) -> float:
        rows, columns = max(self._shapes)
        return sum(self._seconds(chi, min(rows // 2, 40), columns) for chi in self._chis[:3])

    def moments(self, run: Run, allowed: float) -> list[Moments]:
        """The moments for each size, to `rtol` if that takes no more than `allowed` seconds."""
        histories: list[list[Derivatives]] = [[] for _ in self._shapes]
        results: dict[int, Moments] = {}
        open_sizes = list(range(len(self._shapes)))
        stencil, steps = self._tuned_stencil(run)
        dropped, latest = np.inf, dict[int, Floats]()
        for chi in self._chis:
            shapes = [self._shapes[index] for index in open_sizes]
            allowed -= self._seconds(chi, min(steps, max(shapes)[0] // 2), max(shapes)[1])
            if results and (allowed < 0 or run.budget.left <= 0):
                break
            center, cuts = self._center(shapes, chi)
            # Among near-equal values, a few more states change nothing, which would look like
            # convergence.
            if cuts.dropped > _PROGRESS * dropped:
                continue
            steps, dropped = len(cuts.kept), cuts.dropped
            # Once the outer points have shown that they change little, they are left out.
            is_quadratic = all(_is_quadratic(histories[i], self._rtol) for i in open_sizes)
            points = np.array(stencil.points)[stencil.is_inner if is_quadratic else slice(None)]
            values = self._around(center, shapes, chi, cuts, points, run)
            for index, shape, own in zip(open_sizes, shapes, values, strict=True):
                latest[index] = stencil.completed(own, latest[index]) if is_quadratic else own
                histories[index].append(stencil.derivatives(latest[index], _noise(own, shape)))
                results[index] = _with_truncation_error(histories[index])
            open_sizes = [
                index
                for index in open_sizes
                if results[index].relative_error > self._rtol and not _at_floor(histories[index])
            ]
            if not open_sizes:
                break
        return [results[index] for index in sorted(results)]

    def _tuned_stencil(self, run: Run) -> tuple[Stencil, int]:
        """Steps suited to the largest shape, found with the fewest states."""
        largest = max(self._shapes)
        sites = float(largest[0] * largest[1])
        # The count of a colour in an ordered field can vary as much as the whole field.
        deviations = np.where(self._external.any(axis=0), sites, 10 * np.sqrt(sites))
        stencil = Stencil.first_guess(self._theta, deviations, self._reach)
        center, cuts = self._center([largest], self._chis[0])
        for _ in range(_MOST_TUNINGS):
            (values,) = self._around(center, [largest], self._chis[0], cuts, stencil.points, run)
            noise = _noise(values, largest)
            rough = Moments.computed("", **vars(stencil.derivatives(values, noise)))
            better = stencil.retuned(values, noise)
            if better is None or rough.relative_error < self._rtol / 10:
                break
            stencil = better
        return stencil, len(cuts.kept)

    def _center(self, shapes: Shapes, chi: int) -> tuple[Floats, Cuts]:
        """log C at θ, and the cuts that every point of the stencil will use."""
        couplings = self._couplings @ self._theta
        is_weak = (abs(couplings) < _WEAK_COUPLING) & self._couplings.any(axis=1)
        if not is_weak.any():
            return self._log_c(shapes, chi, None, self._theta)
        # With no coupling the corner loses rank, and with it the states that carry the derivatives.
        _, cuts = self._tiling(np.where(is_weak, _WEAK_COUPLING, couplings), self._theta).log_c(
            shapes, chi, None
        )
        return self._log_c(shapes, chi, cuts, self._theta)

    def _tiling(self, couplings: Floats, theta: Floats) -> Tiling:
        external = self._external @ theta
        return Tiling(couplings, external, not np.ptp(external))

    def _around(
        self, center: Floats, shapes: Shapes, chi: int, cuts: Cuts, points: Any, run: Run
    ) -> Floats:
        """The (shapes, points) values of log C."""
        task, stage = partial(self._log_c, shapes, chi, cuts), f"Corner transfer with {chi} states"
        others = run.map(task, points[1:], stage)
        return np.array([center, *(values for values, _ in others)]).T

    def _log_c(
        self, shapes: Shapes, chi: int, cuts: Cuts | None, theta: Floats
    ) -> tuple[Floats, Cuts]:
        with np.errstate(all="ignore"):  # Weights that underflow show as an infinite error.
            return self._tiling(self._couplings @ theta, theta).log_c(shapes, chi, cuts)

    def _seconds(self, chi: int, steps: int, columns: int) -> float:
        states, size = len(self._external), len(self._theta)
        width = chi * states
        blocks = states if self._external.any() else 1
        step = 1.5e-4 + blocks * (8e-8 * width**2 + 2e-10 * width**3)
        if (self._couplings[0] != self._couplings[1]).any():
            step *= 2
        pushes = min(max(columns // 2 - steps, 0), 10 * steps + 10)
        return (1 + self._reach * size * (size + 1)) * (steps + 1 + pushes / 4) * step


def _noise(values: Floats, shape: tuple[int, ...]) -> float:
    return float(4 * 2.0**-52 * (abs(values[0]) + 4 * shape[0] * shape[1]))


def _require_covered(rectangle: Rectangle, theta: Floats) -> None:
    couplings, external = rectangle.couplings @ theta, rectangle.external @ theta
    if any(rectangle.periodic):
        raise Declined("needs free edges")
    if rectangle.states > MAX_STATES:
        raise Declined(f"needs at most {MAX_STATES} states")
    if (rectangle.couplings[2] != rectangle.couplings[3]).any():
        raise Declined("needs the same coupling on both diagonals")
    if max(abs(couplings).max(), np.ptp(external)) > 20:
        raise Declined("needs couplings and fields below 20")
    # Long, nearly independent lines need states that carry no weight until the quadrant is large.
    memory = abs(np.expm1(couplings[:2])) / (np.expm1(couplings[:2]) + rectangle.states)
    is_lopsided = abs(couplings[:2]).min() < 0.6 * abs(couplings[:2]).max()
    if memory.max() > 0.5 and is_lopsided and min(rectangle.shape) > 1:
        raise Declined("fails where one axis is strongly coupled and the other much less")
    is_mixed = couplings.min() < -1.5 and couplings.max() > 0 and rectangle.states > 2
    if is_mixed or (couplings[2] and couplings.min() < 0):
        raise Declined("cannot follow competing couplings")
    if rectangle.states > 4:
        low, high = _FIRST_ORDER_BAND
        order = np.prod(np.expm1(np.maximum(couplings[:2], 0))) / rectangle.states
        if couplings[2] or np.ptp(external) or low < order < high:
            raise Declined("fails near a first-order transition, which may be close here")


def _changes(history: list[Derivatives]) -> list[float]:
    """The largest relative change in a variance at each increase of χ."""
    variances = np.array([np.diag(step.covariance) for step in history])
    scale = np.maximum(abs(variances[-1]), 1e-300)
    return (abs(np.diff(variances, axis=0)) / scale).max(axis=1).tolist()


def _is_quadratic(history: list[Derivatives], rtol: float) -> bool:
    if len(history) < 3:
        return False
    return Moments.computed("", **vars(history[-1])).relative_error < rtol / 30


def _at_floor(history: list[Derivatives]) -> bool:
    """Whether the last two increases of χ changed less than the differences can resolve."""
    last = history[-1]
    return len(history) > 2 and all(
        (abs(step.covariance - last.covariance) <= last.covariance_error).all()
        for step in history[-3:-1]
    )


def _with_truncation_error(history: list[Derivatives]) -> Moments:
    """The latest result, with an error from how the last three approach their limit.

    The error is twice the last change or, if the changes shrink slowly, three times the rest of
    their geometric series. The change before the last guards against a chance agreement.
    """
    last = history[-1]
    if len(history) < 3:
        unknown = np.full_like(last.covariance, np.inf)
        return Moments.computed("corner-transfer", **vars(replace(last, covariance_error=unknown)))
    earlier, latest = _changes(history)[-2:]
    rate = 0.0 if _at_floor(history) else min(latest / max(earlier, 1e-300), 0.98)
    factor = max(2, 3 * rate / (1 - rate))

    def error(name: str) -> Floats:
        first, second, third = (getattr(step, name) for step in history[-3:])
        change = np.maximum(factor * abs(third - second), abs(second - first) / 4)
        return change + getattr(last, f"{name}_error")

    return Moments.computed(
        "corner-transfer",
        last.log_c,
        last.mean,
        last.covariance,
        error("mean"),
        error("covariance"),
    )
