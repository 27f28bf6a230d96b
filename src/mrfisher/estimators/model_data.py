"""The data of a fit, kept with their model for the log-likelihood and for tests between models."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np

from mrfisher.data.observed import Observed, observe, with_gaps_filled
from mrfisher.engines.conditional import ConditionalMoments
from mrfisher.estimators.incomplete import Piece
from mrfisher.graphs import Lattice
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import NoNoise
from mrfisher.models.family import Family
from mrfisher.models.field import Field
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run

_LEAST_ERROR = 0.002
"""In one log C. With thousands of observations a smaller one would take minutes."""
_MOST_SITES_TOGETHER = 1000


@dataclass(frozen=True, eq=False)
class ModelData(ABC):
    """(observations, sites, channels) values, with NaN for unseen, and any labels' `coding`."""

    model: Family
    values: Floats
    coding: tuple[str, ...]

    @property
    def sample_size(self) -> int:
        """For BIC: the rows if each variable has parameters of its own, and else the seen sites."""
        graph = self.model.graph
        is_table = len(self.model.names) >= graph.size and not isinstance(graph, Lattice)
        return len(self.values) if is_table else int(is_seen(self.values).sum())

    def as_given(self, values: Floats) -> Floats:
        """Values like these, in the shape that `fit` takes."""
        shaped = self.model.graph.in_shape(np.moveaxis(values, -1, 0), np.nan)
        return shaped[0] if len(shaped) == 1 else np.moveaxis(shaped, 0, -1)

    @abstractmethod
    def log_likelihood(self, theta: Floats, engine: str, error: float, run: Run) -> Floats:
        """Its value and its Monte Carlo error, which is to be about `error` or less."""


@dataclass(frozen=True, eq=False)
class DiscreteData(ModelData):
    """Of a field of labels, `field`, that shows through the `emission`."""

    field: Model
    emission: Emission

    @property
    def observed(self) -> Observed:
        """If the values are labels."""
        missing = np.isnan(self.values[..., 0])
        labels = np.nan_to_num(self.values[..., 0]).astype(np.int16)
        return with_gaps_filled(self.field, labels, missing, self.coding)

    @classmethod
    def of(cls, model: Model, seen: Observed) -> DiscreteData:
        values: Any = seen.labels.astype(np.float16)[..., None]  # It holds every label exactly.
        if seen.missing is not None:
            values[seen.missing] = np.nan
        return cls(model, values, seen.coding, model, NoNoise())

    def piece(self, theta: Floats, engine: str, run: Run, link: Link | None = None) -> Piece:
        """The likelihood's slopes near θ."""
        labels, values = self._whole_and_unseen()
        unseen = None
        if len(values):
            emission = self.emission.scaled_to(values[is_seen(values)])
            first = self.potentials(values, theta, emission).argmax(axis=-1).astype(np.uint8)
            unseen = ConditionalMoments(self.field, emission, values, first, engine, run)
        return Piece(self.field, self._statistics(labels), unseen, engine, run, link)

    def log_likelihood(self, theta: Floats, engine: str, error: float, run: Run) -> Floats:
        """That of the labels summed over their unseen values, less log C for each observation."""
        (labels, values), own = self._whole_and_unseen(), theta[: len(self.field.names)]
        field, count = self.field.at(own), len(self.values)
        emission = self.emission.scaled_to(values[is_seen(values)]) if len(values) else None
        # Given the data the field varies much less, so most of the error goes to log C.
        log_c = _log_z(
            field, engine, max(error / count / (1.2 if emission else 1), _LEAST_ERROR), run
        )
        terms = [-count * log_c, np.array([self._statistics(labels).sum(axis=0) @ own, 0])]
        if emission:
            potentials = self.potentials(values, theta, emission)
            each = max(_MOST_SITES_TOGETHER // field.graph.size, 1)
            groups = np.split(potentials, range(each, len(values), each))
            for group in groups:
                whole = field if len(group) == 1 else field.repeated(len(group))
                given = replace(whole, unary=whole.unary + group.reshape(whole.unary.shape))
                terms.append(_log_z(given, engine, error / 2 / math.sqrt(len(groups)), run))
        values, errors = np.transpose(terms)
        return np.array([values.sum(), np.linalg.norm(errors)])

    def likeliest(self, theta: Floats) -> Integers:
        """Each site's label by its own value alone."""
        values = self.values.astype(float)
        emission = self.emission.scaled_to(values[is_seen(values)])
        return self.potentials(values, theta, emission).argmax(axis=-1).astype(np.uint8)

    def _whole_and_unseen(self) -> tuple[Integers, Floats]:
        """The observations whose labels were all seen, and the values of the others."""
        is_whole = is_seen(self.values).all(axis=1) & isinstance(self.emission, NoNoise)
        return self.values[is_whole, :, 0].astype(np.int16), self.values[~is_whole].astype(float)

    def _statistics(self, labels: Integers) -> Floats:
        if not len(labels):
            return np.empty((0, len(self.field.names)))
        return self.field.statistics(self.field.graph.in_shape(labels))

    def potentials(self, values: Floats, theta: Floats, emission: Emission) -> Floats:
        """The (observations, sites, K) log-densities."""
        states = self.field.states
        if isinstance(emission, NoNoise):
            logs = np.where((values == np.arange(states)) | np.isnan(values), 0, -np.inf)
        else:
            logs = emission.log_densities(values, theta[len(self.field.names) :], states)
            logs = np.moveaxis(logs, 0, -1)
        return logs + self.field.base.unary if self.field.base else logs


@singledispatch
def with_data(
    model: Family, data: Any, coding: Sequence[Any] | None
) -> list[tuple[ModelData, Link]]:
    """The checked data of each independent part of the model. Each kind registers its own."""
    raise NotImplementedError(type(model))


@with_data.register(Model)
def _labels(model: Model, data: Any, coding: Sequence[Any] | None) -> list[tuple[ModelData, Link]]:
    return [(DiscreteData.of(model, observe(model, data, coding)), Link.whole(len(model.names)))]


@dataclass(frozen=True, eq=False)
class Source:
    """What a maximum-likelihood fit was made from, and how."""

    model: Family
    parts: list[tuple[ModelData, Link]]
    engine: str
    workers: int | None
    max_seconds: float

    def log_likelihood(self, theta: Floats, error: float, run: Run) -> Floats:
        """Its value and its error. Larger parts get more of that."""
        sizes = np.array([part.values.size for part, _ in self.parts])
        found = [
            part.log_likelihood(link.own(theta), self.engine, error * math.sqrt(share), run)
            for (part, link), share in zip(self.parts, sizes / sizes.sum(), strict=True)
        ]
        values, errors = np.transpose(found)
        return np.array([values.sum(), np.linalg.norm(errors)])


def _log_z(field: Field, engine: str, error: float, run: Run) -> Floats:
    from mrfisher.exact.choice import is_exact
    from mrfisher.inference.choice import choose_solver, exact_tree
    from mrfisher.inference.reduction import pruned

    field, method = pruned(field), "auto" if engine == "auto" or is_exact(engine) else "monte-carlo"
    # Labels with a few gaps leave almost nothing to sum, and chains nothing to move.
    is_clamped = np.mean(np.isfinite(field.unary).sum(axis=1) == 1) > 0.3
    solver = exact_tree(field, "auto" if is_clamped else method, 0, run, seconds_allowed=3)
    found = (solver or choose_solver(field, "monte-carlo", 0, run)).log_z(error)
    if found.kind == "approximation":
        raise ConvergenceError(f"The log-likelihood could not be measured. {found.notes[0]}")
    return np.array([found.value, found.error])
