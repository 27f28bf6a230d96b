"""The bound over a range of θ, of field sizes, or of both."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.bound import bound_within
from mrfisher.bounds.curve_result import Curve
from mrfisher.bounds.engines import Request, moments_of_sizes
from mrfisher.bounds.result import Bound
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.runtime import progress
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError
from mrfisher.runtime.execution import at_least, checked_seed, running


def bound_curve(
    model: Family,
    thetas: ArrayLike,
    sizes: Sequence[int | Sequence[int]] | None = None,
    *,
    method: str = "auto",
    rtol: float = 0.01,
    samples: float | None = None,
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
) -> Curve:
    """A bound for each θ and, within each θ, for each size.

    Args:
        model: The model. Its checks, elimination order and layout in lanes are made only once.
        thetas: A row of parameter values for each point; just numbers if there is one parameter.
        sizes: Sides, or whole shapes, that replace the shape of the model's lattice. Corner
            transfer gives all the sizes in one pass.
        max_seconds: The limit for each point. The other arguments are those of `bound`.

    Raises:
        ConvergenceError, OutOfReachError: Some point failed. `partial` is the curve of the others.
    """
    points, request = model.checked_points(thetas), Request.checked(method, rtol, samples)
    observations, seed = at_least(observations, 1, "observations"), checked_seed(seed)
    models = [model] if sizes is None else [model.resized(size) for size in sizes]
    if not models:
        raise ValueError("sizes is empty.")
    for each in models:
        require_identifiable(each)

    # Each point has a seed of its own, with which `bound` gives it again.
    seeds = iter(np.random.default_rng(seed).integers(2**53, size=len(points) * len(models)))
    bounds: list[Bound] = []
    failures: list[tuple[str, ConvergenceError | OutOfReachError]] = []
    for theta in points:
        with running(seed, workers, executor, max_seconds) as run:
            shared = moments_of_sizes(models, theta, request, run)
        for each, moments in zip(models, shared, strict=True):
            own_seed, place = int(next(seeds)), len(bounds) + len(failures)
            if moments:
                bounds.append(Bound.from_moments(moments, each, theta, observations, own_seed))
                continue
            try:
                with (
                    progress.step(place, len(points) * len(models)),
                    running(own_seed, workers, executor, max_seconds) as run,
                ):
                    bounds.append(bound_within(run, each, theta, request, observations))
            except (ConvergenceError, OutOfReachError) as error:
                failures.append((f"θ = {theta.tolist()} on {each.graph.describe()}", error))
    curve = Curve(tuple(bounds), seed)
    if failures:
        where, first = failures[0]
        count = f"{len(failures)} of {len(failures) + len(bounds)} points failed"
        raise type(first)(f"{count}, the first at {where}. {first}", curve)
    return curve
