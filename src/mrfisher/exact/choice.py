"""Choose among the engines that do not sample."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from mrfisher.exact.closed_form import offer_closed_form
from mrfisher.exact.corner_transfer import offer_corner_transfer
from mrfisher.exact.offer import FULL_PRECISION, Declined, Offer
from mrfisher.graphs import Lattice
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

EXACT_ENGINES = "closed-form", "elimination", "corner-transfer"

NEGLIGIBLE_SECONDS = 0.25
"""An answer with no noise is worth this much more time than a sampled one."""
_SECONDS_FOR_FULL_PRECISION = 20
"""How long "exact" will spend to avoid a truncation."""
SLOWEST_MIXING = 30
"""Where a truncation converges slowly, chains mix slowly too: up to this much slower than usual."""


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
    too_slow = []
    for name, offer in _offers(model, theta, rtol, names, rival, reasons):
        if offer.truncates and any(moments.relative_error <= rtol for moments in results):
            continue
        allowed = (patience or SLOWEST_MIXING * rival) if offer.truncates else rival
        if offer.seconds > run.budget.seconds:
            reasons[name] = f"would take about {offer.seconds:.2g} s, which is past max_seconds"
            too_slow.append(f"{name} {reasons[name]}")
            continue
        if offer.seconds > rival:
            reasons[name] = f"would take about {offer.seconds:.2g} s, and sampling less"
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
        too_slow,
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
            if name != "elimination" and model.base:
                raise Declined("needs the same states at every site, and no zeros")
            if name in names:
                offers[name] = make()
        except (Declined, TooLargeError) as reason:
            reasons[name] = str(reason).removeprefix("It ").rstrip(".")

    ask("closed-form", lambda: offer_closed_form(model, theta, rtol))
    if offers and offers["closed-form"].seconds < NEGLIGIBLE_SECONDS:
        yield offers.popitem()
    ask("corner-transfer", lambda: offer_corner_transfer(model, theta, rtol))
    # Truncation pays a handicap, which is large when the user has asked for an exact answer.
    handicap = NEGLIGIBLE_SECONDS if rival < math.inf else _SECONDS_FOR_FULL_PRECISION

    def rank(offer: Offer) -> float:
        return offer.seconds + offer.truncates * handicap

    best = min([rival, *map(rank, offers.values())])
    deferred = bool(offers) and _least_elimination_seconds(model) > best
    if not deferred:
        ask("elimination", lambda: offer_narrow_elimination(model, theta, best))
    yield from sorted(offers.items(), key=lambda item: rank(item[1]))
    if deferred:
        offers.clear()
        ask("elimination", lambda: offer_narrow_elimination(model, theta, rival))
        yield from offers.items()


def offer_narrow_elimination(model: Model, theta: Floats, rival: float) -> Offer:
    """Elimination's offer, unless a glance at the lattice shows that the `rival` is faster."""
    if _least_elimination_seconds(model) > min(rival, 1e4):
        raise Declined("needs a narrower field")
    from mrfisher.exact.elimination.engine import offer_elimination

    return offer_elimination(model, theta, rival)


def _least_elimination_seconds(model: Model) -> float:
    """A quick lower limit on a lattice: some table must span the cross-section of any solid box."""
    lattice = model.graph
    if not isinstance(lattice, Lattice) or model.base:
        return 0.0
    offsets = {o for t in model.terms if isinstance(t, Agreement) for o in t.offsets_on(lattice)}
    linked = [tuple(unit) in offsets for unit in np.eye(len(lattice.shape), dtype=int).tolist()]
    sides = sorted(itertools.compress(lattice.solid_box(), linked))
    # Slanting cuts through a box of three or more dimensions are up to a quarter smaller.
    width = math.prod(sides[:-1]) * (1 if len(sides) < 3 else 0.75)
    return 5e-7 * lattice.size + 2e-9 * max(sides, default=1) * model.states ** min(width, 100.0)
