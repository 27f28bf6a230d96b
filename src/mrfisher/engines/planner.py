"""Choose the engine for a model at one θ, and run it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from mrfisher.exact.choice import (
    ENGINES,
    NEGLIGIBLE_SECONDS,
    SLOWEST_MIXING,
    is_exact,
    without_sampling,
)
from mrfisher.exact.closed_form import offer_closed_form
from mrfisher.exact.corner_transfer import Rectangles
from mrfisher.exact.offer import Declined
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run, at_least

_MANY_PARAMETERS = 60
_DRAWS_PER_PARAMETER = 40


def all_methods() -> tuple[str, ...]:
    return "auto", "exact", "monte-carlo", "gibbs", "swendsen-wang", *ENGINES


@dataclass(frozen=True)
class Request:
    """How the user wants the moments computed."""

    method: str
    rtol: float
    samples: int | None

    @classmethod
    def checked(cls, method: str, rtol: float, samples: float | None) -> Request:
        require_choice("method", method, all_methods())
        if not 1e-15 <= rtol < 1:
            raise ValueError(f"rtol must lie between 1e-15 and 1, such as 0.01 for 1%, not {rtol}.")
        if samples is None:
            return cls(method, rtol, None)
        if is_exact(method):
            raise ValueError(f'samples is for sampling, and cannot go with method="{method}".')
        return cls(
            "monte-carlo" if method == "auto" else method, rtol, at_least(samples, 1, "samples")
        )


@singledispatch
def compute_moments(model: Family, theta: Floats, request: Request, run: Run) -> Moments:
    """The engine contract: the mean and covariance of Φ, their errors, and log C where known.

    Each kind of model registers its own. The covariance is the Fisher information.
    """
    raise NotImplementedError(type(model))


@compute_moments.register(Model)
def discrete_moments(
    model: Model, theta: Floats, request: Request, run: Run, exact_seconds: float | None = None
) -> Moments:
    """From the cheapest engine that the request allows.

    Args:
        exact_seconds: For a step of a fit, what an exact answer is worth. A step needs no errors
            of the information, which may even be nearly singular.
    """
    method, rtol = request.method, request.rtol
    if method != "auto" and not is_exact(method):
        return _sampled(model, theta, request, run, is_lean=exact_seconds is not None)
    rival = math.inf if is_exact(method) else sampling_seconds(model, rtol)
    try:
        return without_sampling(model, theta, rtol, method, max(rival, exact_seconds or 0), run)
    except OutOfReachError as shortfall:
        if exact_seconds and (flat := _eliminated(model, theta, method, exact_seconds, run)):
            return flat
        if rival == math.inf:
            raise
        closest = shortfall.partial
    try:
        request = replace(request, method="monte-carlo")
        sampled = _sampled(model, theta, request, run, is_lean=exact_seconds is not None)
        # If time is short, a truncation that missed rtol may still beat the chains.
        return min(filter(None, [sampled, closest]), key=lambda m: m.relative_error)
    except ConvergenceError as failure:
        try:
            return without_sampling(model, theta, rtol, "exact", math.inf, run)
        except OutOfReachError as shortfall:
            hint = "".join(f" Without sampling, {reason}." for reason in shortfall.too_slow)
            raise ConvergenceError(f"{failure}{hint}", failure.partial) from None


def summable_moments(model: Family, theta: Floats, request: Request, run: Run) -> Moments:
    """For a sum over θ, in which a tiny term needs no precision of its own."""
    if isinstance(model, Model):
        seconds = sampling_seconds(model, request.rtol)
        if found := _eliminated(model, theta, request.method, seconds, run):
            return found
    try:
        return compute_moments(model, theta, request, run)
    except ConvergenceError as failure:
        where = ", ".join(f"{value:.3g}" for value in theta)
        raise ConvergenceError(f"The answer depends on θ = ({where}). {failure}") from None


def moments_of_sizes(
    sizes: Sequence[Family], theta: Floats, request: Request, run: Run
) -> list[Moments | None]:
    """Those of the sizes that one pass of corner transfer serves best; None for the rest."""
    nothing: list[Moments | None] = [None] * len(sizes)
    models = [model for model in sizes if isinstance(model, Model)]
    if len(models) < 2 or models[0].base or request.method not in ("auto", "corner-transfer"):
        return nothing
    if request.method == "auto":
        with suppress(Declined, TooLargeError):
            offer_closed_form(models[0], theta, request.rtol, math.inf)
            return nothing
    try:
        rectangles = Rectangles(models, theta, request.rtol)
    except Declined:
        return nothing
    rival = sum(sampling_seconds(model, request.rtol) for model in models)
    found = rectangles.moments(run, min(SLOWEST_MIXING * rival, run.budget.seconds))
    return [moments if moments.relative_error <= request.rtol else None for moments in found]


def sampling_seconds(model: Model, rtol: float) -> float:
    """A nominal time for sampling where chains mix well."""
    if model.has_joint_zeros:
        return math.inf
    sites = model.graph.size * (model.states + len(model.names))
    draws = 2 / rtol**2 * min(1, 2e4 / model.graph.size) + 1000
    return NEGLIGIBLE_SECONDS + 4e-10 * draws * (sites + len(model.names) ** 2 / 10)


def _eliminated(
    model: Model, theta: Floats, method: str, seconds: float, run: Run
) -> Moments | None:
    """By elimination, even if the information is too small or too flat to invert."""
    if method in ("auto", "exact", "elimination"):
        with suppress(OutOfReachError):
            found = without_sampling(model, theta, math.inf, "elimination", seconds, run)
            return found if np.isfinite(found.error_limit).all() else None
    return None


def _sampled(model: Model, theta: Floats, request: Request, run: Run, is_lean: bool) -> Moments:
    # Imported late, like elimination, so that the other engines need not wait for Numba.
    from mrfisher.engines.means import pooled_moments
    from mrfisher.engines.monte_carlo import sampled_moments
    from mrfisher.mcmc.driver import Goal

    if is_lean and request.method == "monte-carlo" and len(theta) > _MANY_PARAMETERS:
        draws = len(theta) * _DRAWS_PER_PARAMETER / (1 if request.rtol < 0.05 else 4)
        return pooled_moments(model, theta, draws, run)
    return sampled_moments(model, theta, request.method, Goal(request.rtol, request.samples), run)
