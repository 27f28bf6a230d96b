"""Simulate whole data sets at many values of θ at once, starting from the real data."""

import math
from functools import partial

import numpy as np

from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.memory import require_memory
from mrfisher.sampling.burn_in import Race
from mrfisher.sampling.choice import Chooser, Demand
from mrfisher.sampling.columns import columns_of
from mrfisher.sampling.job import Job
from mrfisher.sampling.lanes.numbers import CHAINS
from mrfisher.sampling.lanes.varying import VaryingSampler

_BLOCKS = 2
_CORRELATION_TIMES = 2.5
"""What is left of the start after this long is about e⁻⁵."""


class Simulator:
    """Call it with a θ for each of its `chains`, and get the total Φ of a data set simulated there.

    Args:
        labels: The (observations, sites) data.
        likely: Values of θ that bracket those to come.
        sweeps: Gibbs sweeps for each field. None measures what the `likely` values need.
    """

    chains = _BLOCKS * CHAINS

    def __init__(
        self, model: Model, labels: Integers, likely: Floats, sweeps: int | None, run: Run
    ) -> None:
        scopes = sum(part.scopes.size for part in model.features)
        require_memory(
            40.0 * len(model.names) * (scopes + model.graph.size * model.states), "Simulating"
        )
        columns, clusters = columns_of(model.features, 1), False
        if sweeps is None:
            job = Job(model, likely.mean(axis=0), "monte-carlo", columns, run, products=False)
            pilot = Race(Chooser(job, Demand(2 * CHAINS, 0), bits=False), list(likely)).winner()
            sweeps = (
                math.ceil(_CORRELATION_TIMES * pilot.window.sweeps * pilot.window.spread.max()) + 1
            )
            clusters = pilot.chains.sampler.name != "gibbs"
        self._sampler = VaryingSampler(model, columns, clusters)
        self._labels, self._sweeps, self._run, self._order = labels, sweeps, run, columns.orbit[0]
        self.name = f"{sweeps} sweeps of {self._sampler.name}"
        self._blocks = [
            self._sampler.start(run.new_seed(), np.zeros(CHAINS, int)) for _ in range(_BLOCKS)
        ]
        with run.budget.paused():
            self._sampler.advance_at(self._blocks[0], likely[[0] * CHAINS], 1)

    def __call__(self, thetas: Floats) -> Floats:
        task = partial(self._simulate, thetas.reshape(_BLOCKS, CHAINS, -1))
        return np.concatenate(list(self._run.threads.map(task, range(_BLOCKS))))

    def _simulate(self, thetas: Floats, index: int) -> Floats:
        block, total = self._blocks[index], np.zeros(thetas.shape[1:])
        for field in self._labels:
            block.labels[:] = field[:, None]
            total += self._sampler.advance_at(block, thetas[index], self._sweeps)[:, self._order]
        return total
