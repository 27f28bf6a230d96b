"""Choose the engine for a model at one θ, and run it."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mrfisher.diagnostics.moments import Moments
from mrfisher.exact.closed_form import offer_closed_form
from mrfisher.exact.corner_transfer import Family, offer_corner_transfer
from mrfisher.exact.offer import FULL_PRECISION, Declined, Offer
from mrfisher.graphs import Lattice
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run, at_least

EXACT_ENGINES = "closed-form", "elimination", "corner-transfer"
METHODS = "auto", "exact", "monte-carlo", "gibbs", "swendsen-wang", *EXACT_ENGINES

_NEGLIGIBLE_SECONDS = 0.25
"""An answer with no noise is worth this much more time than a sampled one."""
_SECONDS_FOR_FULL_PRECISION = 20
"""How long "exact" will spend to avoid a truncation."""
_SLOWEST_MIXING = 30
"""Where a truncation converges slowly, chains mix slowly too: up to this much slower than usual."""


@dataclass(frozen=True)
class Request:
    """How the user wants the moments computed."""

    method: str
    rtol: float
    samples: int | None

    @classmethod
    def checked(cls, method: str, rtol: float, samples: float | None) -> "Request":
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
        if not 1e-15 <= rtol < 1:
            raise ValueError(f"rtol must lie between 1e-15 and 1, such as 0.01 for 1%, not {rtol}.")
        if samples is None:
            return cls(method, rtol, None)
        if method in ("exact", *EXACT_ENGINES):
            raise ValueError(f'samples is for sampling, and cannot go with method="{method}".')
        return cls(
            "monte-carlo" if method == "auto" else method, rtol, at_least(samples, 1, "samples")
        )


def compute_moments(model: Model, theta: Floats, request: Request, run: Run) -> Moments:
    """The engine contract: the mean and covariance of Φ, their errors, and log C where known."""
    if request.method == "auto":
        return _cheapest(model, theta, request, run)
    if request.method == "exact" or request.method in EXACT_ENGINES:
        names = EXACT_ENGINES if request.method == "exact" else (request.method,)
        return without_sampling(model, theta, request.rtol, names, math.inf, run)
    return _sampled(model, theta, request, run)


def moments_of_sizes(
    models: Sequence[Model], theta: Floats, request: Request, run: Run
) -> list[Moments | None]:
    """Those of the sizes that one pass of corner transfer serves best; None for the rest."""
    nothing: list[Moments | None] = [None] * len(models)
    if len(models) == 1 or request.method not in ("auto", "corner-transfer"):
        return nothing
    if request.method == "auto":
        with suppress(Declined, TooLargeError):
            offer_closed_form(models[0], theta, request.rtol)
            return nothing
    try:
        family = Family(models, theta, request.rtol)
    except Declined:
        return nothing
    rival = sum(sampling_seconds(model, request.rtol) for model in models)
    found = family.moments(run, min(_SLOWEST_MIXING * rival, run.budget.seconds))
    return [moments if moments.relative_error <= request.rtol else None for moments in found]


def sampling_seconds(model: Model, rtol: float) -> float:
    """A nominal time for sampling where chains mix well."""
    sites = model.graph.size * (model.states + len(model.names))
    draws = 2 / rtol**2 * min(1, 2e4 / model.graph.size) + 1000
    return _NEGLIGIBLE_SECONDS + 4e-10 * draws * (sites + len(model.names) ** 2 / 10)


def _cheapest(model: Model, theta: Floats, request: Request, run: Run) -> Moments:
    sampling = sampling_seconds(model, request.rtol)
    try:
        return without_sampling(model, theta, request.rtol, EXACT_ENGINES, sampling, run)
    except OutOfReachError as shortfall:
        closest = shortfall.partial
    try:
        # If time is short, a truncation that missed rtol may still beat the chains.
        sampled = _sampled(model, theta, replace(request, method="monte-carlo"), run)
        return min(filter(None, [sampled, closest]), key=lambda m: m.relative_error)
    except ConvergenceError as failure:
        try:
            return without_sampling(model, theta, request.rtol, EXACT_ENGINES, math.inf, run)
        except OutOfReachError as shortfall:
            slow = re.findall(r"[\w-]+ would take about \S+ s", str(shortfall))
            hint = "".join(f" Without sampling, {reason}." for reason in slow)
            raise ConvergenceError(f"{failure}{hint}", failure.partial) from None


def _sampled(model: Model, theta: Floats, request: Request, run: Run) -> Moments:
    # Imported late, like elimination, so that the other engines need not wait for Numba.
    from mrfisher.sampling.driver import Goal
    from mrfisher.sampling.engine import sampled_moments

    return sampled_moments(model, theta, request.method, Goal(request.rtol, request.samples), run)


def without_sampling(
    model: Model,
    theta: Floats,
    rtol: float,
    names: tuple[str, ...],
    rival: float,
    run: Run,
    patience: float | None = None,
) -> Moments:
    """The first engine to meet `rtol`, among those no slower than the `rival`'s seconds.

    `patience` is the seconds for which a truncation may go on converging.
    """
    reasons: dict[str, str] = {}
    results: list[Moments] = []
    for name, offer in _offers(model, theta, rtol, names, rival, reasons):
        if offer.truncates and any(moments.relative_error <= rtol for moments in results):
            continue
        allowed = (patience or _SLOWEST_MIXING * rival) if offer.truncates else rival
        if offer.seconds > min(rival, run.budget.left):
            reasons[name] = f"would take about {offer.seconds:.2g} s, which is past max_seconds"
            continue
        results.append(offer.compute(run, min(allowed, run.budget.seconds)))
        # With no rival, an engine that should be exact must do better than a loose rtol.
        wanted = rtol if offer.truncates or rival < math.inf else min(rtol, 10 * FULL_PRECISION)
        if (error := results[-1].relative_error) <= wanted:
            return results[-1]
        reasons[name] = (
            f"reached a relative error of only {error:.1g}"
            if error < 1
            else "could not resolve the information"
        ) + " in the time allowed" * offer.truncates
    closest = min(results, key=lambda moments: moments.relative_error, default=None)
    if closest and closest.relative_error <= rtol:
        return closest
    raise OutOfReachError(
        f"Without sampling, rtol={rtol:g} is out of reach here: "
        + "; ".join(f"{name} {reasons[name]}" for name in names)
        + '. Use method="auto" or "monte-carlo".',
        closest if closest and closest.relative_error < 0.1 else None,
    )


def _offers(
    model: Model,
    theta: Floats,
    rtol: float,
    names: tuple[str, ...],
    rival: float,
    reasons: dict[str, str],
) -> Iterator[tuple[str, Offer]]:
    """The engines' offers, best first. Those that decline leave their reason."""
    offers: dict[str, Offer] = {}

    def ask(name: str, make: Callable[[], Offer]) -> None:
        try:
            if name in names:
                offers[name] = make()
        except (Declined, TooLargeError) as reason:
            reasons[name] = str(reason).removeprefix("It ").rstrip(".")

    ask("closed-form", lambda: offer_closed_form(model, theta, rtol))
    if offers and offers["closed-form"].seconds < _NEGLIGIBLE_SECONDS:
        yield offers.popitem()
    ask("corner-transfer", lambda: offer_corner_transfer(model, theta, rtol))
    # Truncation pays a handicap, which is large when the user has asked for an exact answer.
    handicap = _NEGLIGIBLE_SECONDS if rival < math.inf else _SECONDS_FOR_FULL_PRECISION

    def rank(offer: Offer) -> float:
        return offer.seconds + offer.truncates * handicap

    best = min([rival, *map(rank, offers.values())])
    deferred = bool(offers) and _least_elimination_seconds(model) > best
    if not deferred:
        ask("elimination", lambda: _offer_elimination(model, theta, best))
    yield from sorted(offers.items(), key=lambda item: rank(item[1]))
    if deferred:
        offers.clear()
        ask("elimination", lambda: _offer_elimination(model, theta, rival))
        yield from offers.items()


def _offer_elimination(model: Model, theta: Floats, rival: float) -> Offer:
    if _least_elimination_seconds(model) > min(rival, 1e4):
        raise Declined("needs a narrower field")
    from mrfisher.exact.elimination.engine import offer_elimination

    return offer_elimination(model, theta, rival)


def _least_elimination_seconds(model: Model) -> float:
    """A quick lower limit on a lattice: some table must span the cross-section of any solid box."""
    lattice = model.graph
    if not isinstance(lattice, Lattice):
        return 0.0
    offsets = {o for t in model.terms if isinstance(t, Agreement) for o in t.offsets_on(lattice)}
    linked = [tuple(unit) in offsets for unit in np.eye(len(lattice.shape), dtype=int).tolist()]
    sides = sorted(itertools.compress(lattice.solid_box(), linked))
    # Slanting cuts through a box of three or more dimensions are up to a quarter smaller.
    width = math.prod(sides[:-1]) * (1 if len(sides) < 3 else 0.75)
    return 5e-7 * lattice.size + 2e-9 * max(sides, default=1) * model.states ** min(width, 100.0)
