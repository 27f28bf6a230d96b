"""The pieces of an efficiency study: the bound at one θ, and a batch of replicates there."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfisher.bounds.bound import bound_within
from mrfisher.bounds.result import Bound
from mrfisher.engines.draws import draw_data, draw_labels
from mrfisher.engines.planner import Request
from mrfisher.estimators import acceptance
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import as_record
from mrfisher.runtime.execution import Run, running
from mrfisher.runtime.pieces import Record
from mrfisher.studies.label_replicates import LabelReplicates
from mrfisher.studies.replicates import Replicates, Tuning

type Estimator = str | Callable[..., Any]

_WANTED_BATCHES = 16
_LARGEST_BATCH, _POSTERIOR_BATCH, _LEAST_BATCH = 1536, 256, 64
"""Checkpoints hold whole batches by number, so their sizes are part of that format."""


@dataclass(frozen=True)
class Trials:
    model: Family
    estimators: dict[str, Estimator]
    tuning: Tuning
    true_guess: bool
    observations: int
    precision: Request
    device: str
    max_seconds: float
    studied: list[int]

    def batch_sizes(self, replicates: int, points: int) -> list[int]:
        """They do not depend on the workers, so neither does the result. Posteriors fill lanes."""
        fills_lanes = any(own in acceptance.METHODS for own in self.estimators.values())
        unit = _POSTERIOR_BATCH if fills_lanes else _LEAST_BATCH
        size = min(
            unit * math.ceil(replicates / math.ceil(_WANTED_BATCHES / points) / unit),
            _LARGEST_BATCH,
        )
        return [min(size, replicates - done) for done in range(0, replicates, size)]

    def truth(self, piece: tuple[Floats, int], threads: int | None) -> Record:
        with running(piece[1], threads, None, self.max_seconds, self.device) as run:
            return as_record(
                bound_within(run, self.model, piece[0], self.precision, self.observations)
            )

    def batch(self, piece: tuple[Bound, int, int], threads: int | None) -> Record:
        truth, count, seed = piece
        settings = replace(self.tuning.settings, guess=truth.theta if self.true_guess else None)
        tuning, estimates, complaints = self.tuning._replace(settings=settings), [], []
        with running(seed, threads, None, self.max_seconds, self.device) as run:
            data = _simulate(self.model, truth, count, run)
            for own in self.estimators.values():
                estimates.append(
                    data.by_function(own, self.studied)
                    if callable(own)
                    else data.by_method(own, tuning)[:, self.studied]
                )
                complaints.append(data.complaint)
        return {
            "statistics": data.statistics,
            "estimates": np.array(estimates),
            "complaints": complaints,
        }


def _simulate(model: Family, truth: Bound, count: int, run: Run) -> Replicates:
    size = count * truth.observations
    model.require_recoverable(truth.theta)
    if not isinstance(model, Model):
        return Replicates(
            model, draw_data(model, truth.theta, size, "monte-carlo", run), count, run
        )
    labels = draw_labels(model, truth.theta, size, "monte-carlo", run)
    return LabelReplicates(model, labels.reshape(count, truth.observations, -1), truth, run)
