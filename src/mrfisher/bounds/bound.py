"""The Cramér-Rao bound of a model at one θ."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.result import Bound
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.mcmc.job import check_device
from mrfisher.models.family import Family, checked_family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError
from mrfisher.runtime.execution import Run, at_least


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
    *,
    checkpoint: Where = None,
    device: str = "cpu",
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
        executor: Any concurrent.futures.Executor, or a Dask client, to run the chains.
        max_seconds: When this runs out, the result has a wider error than `rtol`, and a true one.
        checkpoint: A file for the work so far. The same call resumes from it, to the same result.
        device: "cuda" runs local sweeps on a GPU.

    Returns:
        The information, the bound and their errors.

    Examples:
        >>> torus = mrf.ising(mrf.Lattice((32, 32), periodic=True))
        >>> mrf.bound(torus, mrf.critical_theta(2)).fisher.round(1)
        array([[2434.4]])

    Raises:
        NotIdentifiableError: No data could tell some parameters apart.
        ConvergenceError: The chains did not mix.
        OutOfReachError: `rtol` cannot be met without sampling, and the method forbids it.
    """
    values, request = (
        checked_family(model).checked_theta(theta),
        Request.checked(method, rtol, samples),
    )
    observations = at_least(observations, 1, "observations")
    check_device(device, method)
    return Call(seed, workers, executor, max_seconds, checkpoint, device).run(
        lambda run: bound_within(run, model, values, request, observations),
        Bound,
        call="bound",
        model=model,
        theta=values,
        observations=observations,
        device=device,
        **vars(request),
    )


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
