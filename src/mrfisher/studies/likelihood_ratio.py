"""Twice the log-likelihood ratio of two fits, and its law under the smaller."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from mrfisher.engines.draws import draw_data
from mrfisher.estimators.fit import fit
from mrfisher.estimators.incomplete import IncompleteLikelihood, Slopes
from mrfisher.estimators.model_data import DiscreteData, ModelData, Source, with_data
from mrfisher.estimators.result import Fit
from mrfisher.graphs.sites import counted
from mrfisher.mcmc.stopping import INTERRUPTIBLE, Estimate, Rounds, until_precise
from mrfisher.models.links import Link
from mrfisher.models.quadrature import cell_errors, cell_integrals
from mrfisher.runtime.arrays import Floats, starts
from mrfisher.runtime.errors import ConvergenceError, NoEstimateError
from mrfisher.runtime.execution import Run, running
from mrfisher.studies.nesting import Match

_WANTED_ERROR, _WANTED_SHARE = 0.1, 0.02
"""Of the statistic. At 3.84 this moves p by 0.003."""
_MOST_NODES = 48
_ERROR_OF_EACH = 0.2
_ENOUGH_EXCEEDING, _BATCH, _LEAST_SIMULATIONS = 10, 4, 19

type Statistic = Callable[[Fits, Fits, Run], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Fits:
    """Fits to separate data as one, with their parameters one after another."""

    fits: list[Fit]
    sources: list[Source]

    @classmethod
    def checked(cls, given: Any) -> Self:
        fits = list(given) if isinstance(given, list | tuple) else [given]
        if not fits or not all(isinstance(own, Fit) for own in fits):
            raise ValueError("compare takes two results of fit, or lists of them.")
        for own in fits:
            if own.method != "mle" or own.penalty:
                how = "a penalty" if own.method == "mle" else f'method="{own.method}"'
                raise ValueError(
                    f"A likelihood ratio needs the maximum of each likelihood, which {how} does "
                    'not give. Fit with method="mle" and no penalty.'
                )
            if own._source is None:
                raise ValueError(
                    "A saved fit does not hold its data, so it cannot be tested. Fit again, or "
                    "choose by aic."
                )
        return cls(fits, [own._source for own in fits])

    @cached_property
    def theta(self) -> Floats:
        return np.concatenate([own.theta for own in self.fits])

    @cached_property
    def parts(self) -> list[tuple[ModelData, Link]]:
        firsts = starts([len(own.theta) for own in self.fits])
        return [
            (part, link._replace(where=link.where + first, size=len(self.theta)))
            for source, first in zip(self.sources, firsts, strict=False)
            for part, link in source.parts
        ]

    @property
    def is_sampled(self) -> bool:
        is_discrete = all(isinstance(part, DiscreteData) for part, _ in self.parts)
        return is_discrete and any(own._exact_likelihood is None for own in self.fits)

    @property
    def shortfall(self) -> tuple[float, float]:
        """Twice what Monte Carlo error in θ costs the log-likelihood; and its variance."""
        squares = np.concatenate([(o.monte_carlo_error / o.stderr) ** 2 for o in self.fits])
        return squares.sum(), 2 * squares @ squares

    def describe(self) -> str:
        names = list(dict.fromkeys(name for own in self.fits for name in own.names))
        listed = ", ".join(names) if len(names) <= 8 else counted(len(names), "parameter")
        where = self.fits[0].model if len(self.fits) == 1 else f"each of {len(self.fits)} fits"
        return f"{listed}, for {where}"


def difference(null: Fits, other: Fits, run: Run) -> tuple[float, float]:
    """From each fit's own log-likelihood."""

    def total(side: Fits) -> Floats:
        wanted = _ERROR_OF_EACH / math.sqrt(len(side.fits))
        found: list[Any] = [
            source.log_likelihood(own.theta, wanted, run)
            if own._exact_likelihood is None
            else (own._exact_likelihood, 0)
            for own, source in zip(side.fits, side.sources, strict=True)
        ]
        return np.array([np.sum(found, axis=0)[0], np.linalg.norm(found, axis=0)[1]])

    (low, low_error), (high, high_error) = total(null), total(other)
    return _at_the_maxima(high - low, math.hypot(low_error, high_error), null, other)


def along_a_line(matrix: Floats, null: Fits, other: Fits, run: Run) -> tuple[float, float]:
    """By the integral of the larger model's gradient, from one estimate to the other.

    They are a few standard errors apart, so this is far more precise than either log-likelihood.
    """
    start, engines = matrix @ null.theta, [s.engine for s in other.sources for _ in s.parts]
    way = other.theta - start
    pieces = [
        part.piece(link.own(other.theta), engine, run, link)  # type: ignore[attr-defined]
        for (part, link), engine in zip(other.parts, engines, strict=True)
    ]
    likelihood = IncompleteLikelihood(pieces, tuple(n for own in other.fits for n in own.names))

    def node(place: float, share: float) -> Floats:
        """The slope, its own slope and its variance, and the share of the information left."""
        own = Slopes.total(likelihood.by_piece(start + place * way, share))
        complete, missing, noise = (way @ m @ way for m in (own.complete, own.missing, own.noise))
        left = 1 - missing / complete if complete else 1
        return np.array([own.gradient @ way, missing - complete, noise, left])

    def rounds() -> Rounds[tuple[float, float]]:
        nodes = {1.0: node(1, 1)}
        share = float(np.clip(nodes[1][3], 0.1, 1))
        nodes |= {place: node(place, share) for place in (0, 0.5)}
        while True:
            places = np.array(sorted(nodes))
            slopes, bends, variances, _ = np.transpose([nodes[place] for place in places])
            widths = np.diff(places)
            weights = (np.pad(widths, (1, 0)) + np.pad(widths, (0, 1))) / 2
            noises = widths**2 * (variances[1:] + variances[:-1]) / 2
            # Noise alone makes a rise differ from what the curvatures say.
            doubts = np.maximum(cell_errors(places, slopes, bends) - np.sqrt(noises) / 2, 0)
            value = cell_integrals(places, slopes, bends).sum()
            error = math.sqrt(weights**2 @ variances + doubts @ doubts)
            wanted = max(_WANTED_ERROR / 2, _WANTED_SHARE * value)
            yield Estimate((value, error), error / wanted)
            if len(nodes) >= _MOST_NODES:
                return
            middle = float(places[(noises + doubts**2).argmax() :][:2].mean())
            nodes[middle] = node(middle, share)

    gain, error = until_precise(rounds(), run.budget, "Comparing", INTERRUPTIBLE)
    return _at_the_maxima(gain, error, null, other)


def _at_the_maxima(gain: float, error: float, null: Fits, other: Fits) -> tuple[float, float]:
    (low, low_variance), (high, high_variance) = null.shortfall, other.shortfall
    error = math.sqrt(4 * error**2 + low_variance + high_variance)
    return max(float(2 * gain + high - low), 0.0), error if error > 1e-6 else 0.0


def simulated_p_value(
    statistic: Statistic,
    seen: float,
    null: Fits,
    other: Fits,
    found: Sequence[Match],
    most: int,
    run: Run,
) -> tuple[float, int]:
    """By the sequential test of Besag and Clifford (1991), with the number of data sets it took."""
    if not all(match.is_whole for match in found):
        raise ValueError("To simulate the null law, both models must group the data alike.")
    replicate, exceeds = partial(_replicate, statistic, null, other, found, run), list[bool]()

    def rounds() -> Rounds[None]:
        while len(exceeds) < most and sum(exceeds) < _ENOUGH_EXCEEDING:
            count = min(_BATCH, most - len(exceeds))
            seeds = np.random.default_rng(run.new_seed()).integers(2**53, size=count).tolist()
            exceeds.extend(own >= seen for own in run.spread(replicate, seeds, "Simulating"))
            yield Estimate(None, math.sqrt(most / len(exceeds)))

    until_precise(rounds(), run.budget, "Simulating the null law", INTERRUPTIBLE)
    if sum(exceeds) >= _ENOUGH_EXCEEDING:
        count = int(np.flatnonzero(exceeds)[_ENOUGH_EXCEEDING - 1]) + 1
        return _ENOUGH_EXCEEDING / count, count
    if len(exceeds) < _LEAST_SIMULATIONS:
        raise run.budget.ran_out(f"after {len(exceeds)} simulations of the null law")
    return (1 + sum(exceeds)) / (1 + len(exceeds)), len(exceeds)


def _replicate(
    statistic: Statistic, null: Fits, other: Fits, found: Sequence[Match], whole: Run, seed: int
) -> float:
    """The statistic for data with the same gaps as the real ones; 0 if they have no estimate."""
    whole.budget.require("while simulating the null law")
    with running(seed, 1, None, whole.budget.left) as run:
        ours = [_simulated(part, link.own(null.theta), run) for part, link in null.parts]
        theirs = {own.larger: ours[own.smaller][:, np.argsort(own.sites)] for own in found}
        try:
            # The larger comes first, since it often has no estimate.
            larger = _refitted(other, [theirs[place] for place in sorted(theirs)], run)
            return statistic(_refitted(null, ours, run), larger, run)[0]
        except NoEstimateError:
            return 0.0
        except ConvergenceError:
            run.budget.require("while simulating the null law")
            return 0.0


def _simulated(part: ModelData, theta: Floats, run: Run) -> Floats:
    drawn = draw_data(part.model, theta, len(part.values), "monte-carlo", run).data
    ((own, _),) = with_data(part.model, drawn, range(len(part.coding)) or None)
    return np.where(np.isnan(part.values), np.nan, own.values.astype(float))


def _refitted(side: Fits, values: list[Floats], run: Run) -> Fits:
    rest, fits = iter(values), []
    for source in side.sources:
        data = [part.as_given(next(rest)) for part, _ in source.parts]
        how: dict[str, Any] = {
            "seed": run.seed,
            "workers": 1,
            "max_seconds": max(run.budget.left, 1e-3),
        }
        is_one = source.model is source.parts[0][0].model
        fits.append(
            fit(source.model, data[0] if is_one else data, check=False, engine=source.engine, **how)
        )
    return Fits.checked(fits)
