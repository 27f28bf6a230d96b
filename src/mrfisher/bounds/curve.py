"""The bound over a range of θ, of field sizes, or of both."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.bound import bound_within
from mrfisher.bounds.curve_result import Curve
from mrfisher.bounds.result import Bound
from mrfisher.engines.planner import Request, moments_of_sizes
from mrfisher.mcmc.job import check_device
from mrfisher.models.family import Family, checked_family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import as_record, from_record
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError
from mrfisher.runtime.execution import at_least, checkpointing, running
from mrfisher.runtime.pieces import Record, run_pieces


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
    checkpoint: Where = None,
    device: str = "cpu",
) -> Curve:
    """A bound for each θ and, within each θ, for each size.

    Args:
        model: The model. Its checks, elimination order and layout in lanes are made only once.
        thetas: A row of parameter values for each point; just numbers if there is one parameter.
        sizes: Sides, or whole shapes, that replace the shape of the model's lattice. Corner
            transfer gives all the sizes in one pass.
        method, rtol, samples, observations, device: As in `bound`, for each point.
        seed: Fixes the curve. Each point records a seed with which `bound` gives it again.
        workers: The number of threads; by default, one for each core.
        executor, checkpoint: These take whole points.
        max_seconds: The limit for each point.

    Returns:
        The bounds, in order of θ and then of size.

    Examples:
        >>> curve = mrf.bound_curve(mrf.ising(mrf.Lattice((4, 4))), [0.0, 0.5, 1.0], seed=1)
        >>> [round(float(point.fisher[0, 0]), 2) for point in curve]
        [6.0, 7.31, 8.92]

    Raises:
        ConvergenceError, OutOfReachError: Some point failed. `partial` is the curve of the others.
    """
    points, request = (
        checked_family(model).checked_points(thetas),
        Request.checked(method, rtol, samples),
    )
    observations = at_least(observations, 1, "observations")
    models = [model] if sizes is None else [model.resized(size) for size in sizes]
    if not models:
        raise ValueError("sizes is empty.")
    for each in models:
        require_identifiable(each)

    check_device(device, method)
    work = _Work(models, request, observations, device, max_seconds)
    settings = {
        "call": "bound_curve",
        "model": models,
        "thetas": points,
        "observations": observations,
        "device": device,
    }
    with checkpointing(checkpoint, settings | vars(request), seed) as saved:
        # Each point has a seed of its own, with which `bound` gives it again.
        seeds = (
            np.random.default_rng(saved.seed)
            .integers(2**53, size=(len(points), len(models)))
            .tolist()
        )
        pieces = list(zip(points, seeds, strict=True))
        shared = (
            run_pieces(_all_sizes, work, pieces, "pass", workers, executor, saved)
            if len(models) > 1
            else [{}] * len(points)
        )
        places = list(np.ndindex(len(points), len(models)))
        rest = [(i, j) for i, j in places if str(j) not in shared[i]]
        found = run_pieces(
            _point,
            work,
            [(points[i], j, seeds[i][j]) for i, j in rest],
            "point",
            workers,
            executor,
            saved,
        )
    own = dict(zip(rest, found, strict=True))
    records = [own[i, j] if (i, j) in own else {"json": shared[i][str(j)]} for i, j in places]
    curve = Curve(
        tuple(from_record(record, Bound) for record in records if "json" in record), saved.seed
    )
    if failures := [
        (place, record["failure"]) for place, record in own.items() if "json" not in record
    ]:
        (i, j), first = failures[0]
        where = f"θ = {points[i].tolist()} on {models[j].graph.describe()}"
        raise type(first)(
            f"{len(failures)} of {len(places)} points failed, the first at {where}. {first}", curve
        )
    return curve


class _Work(NamedTuple):
    models: list[Family]
    request: Request
    observations: int
    device: str
    max_seconds: float


def _all_sizes(work: _Work, piece: tuple[Floats, list[int]], threads: int | None) -> Record:
    """The sizes that one pass serves, by their number."""
    theta, seeds = piece
    with running(seeds[0], threads, None, work.max_seconds) as run:
        shared = moments_of_sizes(work.models, theta, work.request, run)
    bounds = {
        j: Bound.from_moments(own, work.models[j], theta, work.observations, seeds[j])
        for j, own in enumerate(shared)
        if own
    }
    return {"sizes": len(bounds)} | {
        str(j): as_record(bound)["json"] for j, bound in bounds.items()
    }


def _point(work: _Work, piece: tuple[Floats, int, int], threads: int | None) -> Record:
    theta, size, seed = piece
    try:
        with running(seed, threads, None, work.max_seconds, work.device) as run:
            record = as_record(
                bound_within(run, work.models[size], theta, work.request, work.observations)
            )
    except (ConvergenceError, OutOfReachError) as error:
        return {"failure": type(error)(str(error))}
    return record if run.budget.left > 0 else record | {"failure": "time ran out"}
