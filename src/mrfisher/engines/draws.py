"""Simulated data from any kind of model."""

from concurrent.futures import Executor
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.mcmc.draws import draw_by_chains
from mrfisher.mcmc.job import SAMPLING_METHODS, check_device
from mrfisher.models.family import Draws, Family, checked_family
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.execution import Run, at_least


def sample(
    model: Family,
    theta: ArrayLike,
    size: int = 1,
    seed: int | np.random.Generator | None = None,
    *,
    method: str = "monte-carlo",
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
    device: str = "cpu",
) -> Any:
    """Draw independent data sets from a model at θ.

    Labels come from different chains, or from sweeps so far apart as to be independent in practice.

    Args:
        model: Any model.
        theta: A value for each parameter, or a number if there is one.
        size: How many.
        method: "monte-carlo" chooses the moves. "gibbs" and "swendsen-wang" name them.
        seed, workers, executor, max_seconds, checkpoint, device: As for `bound`.

    Returns:
        A (size, *shape) array: labels with −1 outside a mask, or measurements with NaN there.
        Pooled models give a list of such arrays.

    Raises:
        ConvergenceError: The chains did not mix, or time ran out. `partial` has the draws so far.

    Examples:
        >>> mrf.sample(mrf.ising(mrf.Lattice((4, 5))), 0.3, size=2, seed=0).shape
        (2, 4, 5)
    """
    values, size = checked_family(model).checked_theta(theta), at_least(size, 1, "size")
    method = "monte-carlo" if method == "auto" else method
    require_choice("method", method, SAMPLING_METHODS)
    check_device(device, method)

    settings = {"model": model, "theta": values, "size": size, "method": method, "device": device}
    call = Call(seed, workers, executor, max_seconds, checkpoint, device)
    return call.run(
        lambda run: draw_data(model, values, size, method, run).data,
        np.ndarray,
        call="sample",
        **settings,
    )


@singledispatch
def draw_data(model: Family, theta: Floats, size: int, method: str, run: Run) -> Draws:
    """So many independent observations. Each kind of model registers its own."""
    raise NotImplementedError(type(model))


@draw_data.register(Model)
def _draw_fields(model: Model, theta: Floats, size: int, method: str, run: Run) -> Draws:
    # Users do arithmetic on these, which would overflow in single bytes.
    labels = model.graph.in_shape(draw_labels(model, theta, size, method, run)).astype(np.int32)
    return Draws(labels, lambda: model.statistics(labels))


def draw_labels(model: Model, theta: Floats, size: int, method: str, run: Run) -> Integers:
    """(size, sites) independent labellings."""
    if model.has_joint_zeros:
        from mrfisher.inference.draws import draw_field
        from mrfisher.inference.reduction import pruned

        return draw_field(pruned(model.at(theta)), size, run)[0]
    return draw_by_chains(model, theta, size, method, run)
