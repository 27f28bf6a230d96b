"""The paper's Algorithm 1 for the user's own exponential family, with the usual driver."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.graphs import Graph
from mrfisher.kernels.columns import Columns
from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.mcmc.burn_in import BurnIn
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.driver import MEANINGLESS_ERROR, Goal, sample_until
from mrfisher.mcmc.job import Job
from mrfisher.models.family import Draws, Family
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.remote import InThisThread

_CHAINS_PER_BLOCK, _BLOCKS = 8, 8


class ExponentialFamily(Family):
    """p(x) ∝ exp(θ·Φ(x)) h(x), for any kind of x. Give a `sampler`, or a `kernel` and a `start`.

    Args:
        statistic: `statistic(x)` is Φ(x): a number, or one for each parameter.
        sampler: `sampler(theta, rng)` is an independent draw of x.
        kernel: `kernel(x, theta, rng)` is the next state of a Markov chain that leaves p as it is.
        start: `start(rng)` is a first state. Spread them widely, or poor mixing cannot show.
        parameters: Their number, or their names.
    """

    states, graph = 1, Graph([], 1)

    def __init__(
        self,
        statistic: Callable[[Any], Any],
        sampler: Callable[[Floats, np.random.Generator], Any] | None = None,
        kernel: Callable[[Any, Floats, np.random.Generator], Any] | None = None,
        start: Callable[[np.random.Generator], Any] | None = None,
        parameters: int | Sequence[str] = 1,
    ) -> None:
        if (sampler is None) == (kernel is None) or (kernel is not None and not callable(start)):
            raise ValueError("Give a sampler; or else a kernel, and a function that gives a start.")
        self.statistic, self.sampler, self.kernel, self.start = statistic, sampler, kernel, start
        count = at_least(parameters, 1, "parameters") if isinstance(parameters, int) else 0
        self.names = tuple(f"theta{i + 1}" for i in range(count)) or tuple(parameters)  # type: ignore[arg-type]

    def identity(self) -> tuple[Any, ...]:
        return self.names, self.statistic, self.sampler, self.kernel, self.start

    def checked_theta(self, theta: Any) -> Floats:
        if len(self.names) == 1 < np.size(theta):
            raise ValueError("For several parameters, give ExponentialFamily(parameters=).")
        return super().checked_theta(theta)

    def describe(self) -> str:
        return "your exponential family"


@compute_moments.register(ExponentialFamily)
def _moments(family: ExponentialFamily, theta: Floats, request: Request, run: Run) -> Moments:
    if request.method not in ("auto", "monte-carlo"):
        raise ValueError('An ExponentialFamily is sampled: use method="auto".')
    burn_in = _burnt_in(family, theta, run)
    name = burn_in.chains.sampler.name
    found = sample_until(
        Goal(request.rtol, request.samples),
        burn_in,
        lambda summary, discarded: summary.moments(name, discarded),
    )
    if found.relative_error > MEANINGLESS_ERROR:
        raise ConvergenceError(
            "The information could not be measured: a statistic is constant or a combination "
            "of the others, or it needs more samples or max_seconds.",
            found,
        )
    return found


@draw_data.register(ExponentialFamily)
def _draw(family: ExponentialFamily, theta: Floats, size: int, method: str, run: Run) -> Draws:
    burn_in, states = _burnt_in(family, theta, run), list[Any]()
    spacing = (
        math.ceil(4 * burn_in.window.sweeps * burn_in.window.spread.max()) if family.kernel else 1
    )
    while len(states) < size:
        if burn_in.chains.advance(spacing + 1, lambda _: None).sweeps <= spacing:
            raise run.budget.ran_out("while drawing")
        states += list(burn_in.chains.labels(burn_in.chains.count))
    data = np.array(states[:size])
    return Draws(data, lambda: np.reshape([family.statistic(x) for x in data], (size, -1)))


def _burnt_in(family: ExponentialFamily, theta: Floats, run: Run) -> BurnIn:
    # The user's functions may not be safe in threads, and would gain little from them.
    run = replace(run, executor=InThisThread()) if run.executor is run.threads else run
    run = replace(run, checkpoint=None)  # The states are the user's objects, so none is saved.
    columns = Columns((), (), np.arange(len(theta))[None])
    job = Job(family, theta, "monte-carlo", columns, run)  # type: ignore[arg-type]
    return BurnIn(Chains([_Steps(family, theta)], _BLOCKS, job)).finish()


class _Steps(Sampler):
    chains, sweep_cost, block_bytes, is_symmetric = _CHAINS_PER_BLOCK, 5e5, 0, False

    def __init__(self, family: ExponentialFamily, theta: Floats) -> None:
        self._family, self._theta = family, theta
        self.name = "your kernel" if family.kernel else "your sampler"

    def start(self, seed: np.random.SeedSequence, first_labels: Integers) -> Block:
        states, random = np.empty(self.chains, object), np.random.default_rng(seed)
        for chain in range(self.chains if self._family.start else 0):
            states[chain] = self._family.start(random)  # type: ignore[misc]
        return Block(states, np.array([random]))

    def advance(self, block: Block, sweeps: int) -> Floats:
        family, theta, states, random = self._family, self._theta, block.labels, block.streams[0]
        values = []
        for _ in range(sweeps):
            for chain, state in enumerate(states):
                if family.kernel:
                    states[chain] = family.kernel(state, theta, random)
                elif family.sampler:
                    states[chain] = family.sampler(theta, random)
                values.append(np.array(family.statistic(states[chain]), float))
        series = np.array(values)
        if series.size != sweeps * self.chains * len(theta) or not np.isfinite(series).all():
            raise ValueError(
                f"statistic must give {len(theta)} finite numbers, one for each parameter."
            )
        return series.reshape(sweeps, self.chains, len(theta)).swapaxes(1, 2)

    def labels(self, block: Block, chains: int) -> Integers:
        return np.array(list(block.labels[:chains]))
