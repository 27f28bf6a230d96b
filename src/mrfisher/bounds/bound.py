"""The Cramér-Rao bound of a model at one θ."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.result import Bound
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import at_least, running
from mrfisher.sampling.choice import SAMPLING_METHODS
from mrfisher.sampling.driver import sampled_moments

METHODS = "auto", *SAMPLING_METHODS


def bound(
    model: Model,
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
        method: "auto" or "monte-carlo" takes the best sampler; "gibbs" or "swendsen-wang" is one.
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
    """
    values = model.checked_theta(theta)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if not 1e-15 <= rtol < 1:
        raise ValueError(f"rtol must lie between 1e-15 and 1, such as 0.01 for 1%, not {rtol}.")
    sweeps = None if samples is None else at_least(samples, 1, "samples")
    observations = at_least(observations, 1, "observations")
    with running(seed, workers, executor, max_seconds) as run:
        require_identifiable(model)
        try:
            moments = sampled_moments(
                model, values, "monte-carlo" if method == "auto" else method, rtol, sweeps, run
            )
        except ConvergenceError as error:
            error.partial = Bound.from_moments(error.partial, model, values, observations, run.seed)
            raise
        return Bound.from_moments(moments, model, values, observations, run.seed)
