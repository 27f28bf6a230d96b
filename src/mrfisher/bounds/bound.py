"""The Cramér-Rao bound of a model at one θ."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.engines import Request, compute_moments
from mrfisher.bounds.result import Bound
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError
from mrfisher.runtime.execution import Run, at_least, running


def bound(
    model: Family,
    theta: ArrayLike,
    method: str = "auto",
    rtol: float = 0.01,
    samples: float | None = None,
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
) -> Bound:
    """The Fisher information Cov[Φ], and its inverse: the least covariance of an unbiased estimate.

    Args:
        model: The model.
        theta: A value for each parameter, or a number if there is one.
        method: "auto" takes the cheapest engine that meets `rtol`, "exact" never samples, and
            "monte-carlo" always does. "gibbs" and "swendsen-wang" run the paper's Algorithm 1.
            "closed-form", "elimination" and "corner-transfer" name one engine.
        rtol: The relative standard error wanted in each parameter's bound.
        samples: The number of sweeps to retain over all chains, in place of `rtol`. It is rounded
            up to a whole number of sweeps in each chain.
        observations: The number of independent fields in the data.
        seed: Fixes the result, for any number of workers. The result records it.
        workers: The number of threads; by default, one for each core.
        executor: Runs the tasks in place of the threads.
        max_seconds: When this runs out, the result has a wider error than `rtol`, and a true one.

    Raises:
        NotIdentifiableError: No data could tell some parameters apart.
        ConvergenceError: The chains did not mix.
        OutOfReachError: `rtol` cannot be met without sampling, and the method forbids it.
    """
    values, request = model.checked_theta(theta), Request.checked(method, rtol, samples)
    observations = at_least(observations, 1, "observations")
    with running(seed, workers, executor, max_seconds) as run:
        return bound_within(run, model, values, request, observations)


def bound_within(
    run: Run, model: Family, theta: Floats, request: Request, observations: int
) -> Bound:
    """`bound`, for checked arguments and within a run that has begun."""
    require_identifiable(model)
    try:
        moments = compute_moments(model, theta, request, run)
    except (ConvergenceError, OutOfReachError) as error:
        if error.partial:
            error.partial = Bound.from_moments(error.partial, model, theta, observations, run.seed)
        raise
    return Bound.from_moments(moments, model, theta, observations, run.seed)
