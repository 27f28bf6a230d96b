"""Choose among the engines that do not sample."""

import math
from collections.abc import Collection, Iterator

from mrfisher.exact.closed_form import offer_closed_form
from mrfisher.exact.corner_transfer import offer_corner_transfer
from mrfisher.exact.narrow import offer_narrow_elimination
from mrfisher.exact.offer import FULL_PRECISION, Declined, Engine, Offer, Outbid
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

ENGINES: dict[str, Engine] = {
    "closed-form": offer_closed_form,
    "corner-transfer": offer_corner_transfer,
    "elimination": offer_narrow_elimination,
}
"""In the order in which they are asked, which puts the dearest to ask last."""

NEGLIGIBLE_SECONDS = 0.25
"""An answer with no noise is worth this much more time than a sampled one."""
_SECONDS_FOR_FULL_PRECISION = 20
"""How long "exact" will spend to avoid a truncation."""
SLOWEST_MIXING = 30
"""Where a truncation converges slowly, chains mix slowly too: up to this much slower than usual."""


def is_exact(method: str) -> bool:
    """Whether the method forbids sampling."""
    return method == "exact" or method in ENGINES


def without_sampling(
    model: Model,
    theta: Floats,
    rtol: float,
    method: str,
    rival: float,
    run: Run,
    patience: float | None = None,
) -> Moments:
    """The first engine to meet `rtol`, among those no slower than the `rival`'s seconds.

    A `method` that names an engine allows only that one. `patience` is the seconds for which a
    truncation may go on converging.
    """
    names = [method] if method in ENGINES else ENGINES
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
    names: Collection[str],
    rival: float,
    reasons: dict[str, str],
) -> Iterator[tuple[str, Offer]]:
    """The engines' offers, best first. Those that decline leave their reason."""
    # Truncation pays a handicap, which is large when the user has asked for an exact answer.
    handicap = NEGLIGIBLE_SECONDS if rival < math.inf else _SECONDS_FOR_FULL_PRECISION
    offers: dict[str, Offer] = {}
    outbid = []

    def rank(name: str) -> float:
        return offers[name].seconds + offers[name].truncates * handicap

    for name in names:
        best = min([rival, *map(rank, offers)])
        try:
            offers[name] = ENGINES[name](model, theta, rtol, best)
        except (Declined, TooLargeError) as reason:
            reasons[name] = str(reason).removeprefix("It ").rstrip(".")
            if isinstance(reason, Outbid) and best < rival:
                outbid.append(name)
        else:
            if rank(name) < NEGLIGIBLE_SECONDS:
                yield name, offers.pop(name)
    yield from ((name, offers[name]) for name in sorted(offers, key=rank))
    for name in outbid:  # The better offers have fallen short.
        yield from _offers(model, theta, rtol, [name], rival, reasons)
