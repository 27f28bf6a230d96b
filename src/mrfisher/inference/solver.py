"""What every method of inference offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Kind
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.execution import Run


class Found(NamedTuple):
    value: Any
    error: Any
    kind: Kind
    notes: tuple[str, ...] = ()


class Solver(ABC):
    """For one pruned field. Probabilities come as (sites, K), with zeros past a site's states."""

    name: str

    @abstractmethod
    def log_z(self, error: float | None = None) -> Found:
        """A solver that samples aims for this `error`, as far as its limit on work allows."""

    @abstractmethod
    def marginals(self) -> Found: ...

    @abstractmethod
    def entropy(self) -> Found: ...

    @abstractmethod
    def joint(self, sites: Sequence[int]) -> Found: ...

    @abstractmethod
    def covariances(self, sites: Sequence[int]) -> Found:
        """Of these sites' labels with every site's; and in a last row, every site's variance."""


class Deterministic(Solver):
    """A solver that answers questions about several variables by fixing them in turn."""

    kind: Kind
    notes: tuple[str, ...] = ()

    def __init__(self, reduced: Reduced, run: Run) -> None:
        self._reduced, self._run = reduced, run

    @abstractmethod
    def _probabilities(self) -> Floats: ...

    def marginals(self) -> Found:
        return self._found(self._probabilities())

    def joint(self, sites: Sequence[int]) -> Found:
        return self._found(self._joint(sites))

    def covariances(self, sites: Sequence[int]) -> Found:
        chances, values = self._probabilities(), np.arange(self._reduced.field.states)
        means, rows = chances @ values, np.zeros((len(sites), len(chances)))
        for row, site in zip(rows, sites, strict=True):
            for label in np.flatnonzero(chances[site]):
                if given := self._given(site, label):
                    shifts = given._probabilities() @ values - means
                    row += chances[site, label] * (label - means[site]) * shifts
        return self._found(
            np.vstack([rows, (chances * (values - means[:, None]) ** 2).sum(axis=1)])
        )

    def _found(self, value: Any) -> Found:
        error = np.full(np.shape(value), 0.0 if self.kind == "exact" else np.nan)
        return Found(value, error, self.kind, self.notes)

    def _joint(self, sites: Sequence[int]) -> Floats:
        sizes = self._reduced.field.sizes[list(sites)]
        first = self._probabilities()[sites[0], : sizes[0]]
        if len(sites) == 1:
            return first
        table = np.zeros(sizes)
        for label in np.flatnonzero(first):
            if given := self._given(sites[0], label):
                table[label] = first[label] * given._joint(sites[1:])
        return table / table.sum()

    def _given(self, site: int, label: Any) -> Deterministic | None:
        try:
            field = pruned(self._reduced.field.clamped(np.array([site]), np.array([label])))
        except ImpossibleError:  # An approximation may give such a state a small chance.
            return None
        return type(self)(Reduced(field), self._run)
