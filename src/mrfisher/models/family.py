"""What `bound`, `sample`, `fit` and `efficiency` need of any kind of model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Floats

if TYPE_CHECKING:
    from mrfisher.models.model import Model


class Family(ABC):
    """Distributions on a graph, one for each value of some named parameters."""

    names: tuple[str, ...]
    graph: Sites
    states: int

    @abstractmethod
    def describe(self) -> str:
        """A phrase for the titles of results."""

    @abstractmethod
    def identity(self) -> tuple[Any, ...]:
        """All that defines it, so that a checkpoint can tell it from another."""

    def resized(self, size: int | Sequence[int]) -> Family:
        """The same model on a lattice of another shape. One number is the length of every side."""
        raise ValueError("This kind of model cannot be resized: build one for each size.")

    @property
    def label_model(self) -> Model | None:
        """The discrete field within, if any. Its parameters come first."""
        return None

    @property
    def network_graph(self) -> Graph | None:
        """If it is a network. Its last parameters are then those of this graph's edges."""
        return None

    def seen_through(self, emission: Any) -> Family | None:
        """What `Hidden` makes of a field that is not one of labels."""
        return None

    def with_exposure(self, factor: float) -> Family:
        """The model with so many times the exposure, or the trials."""
        raise ValueError("Only counts over a Gaussian field have an exposure to vary.")

    def expected_total(self, theta: Floats) -> float | None:
        """Of its counts, if it has any."""
        return None

    def require_recoverable(self, theta: Floats) -> None:  # noqa: B027
        """Raise ValueError if `fit` would give the same distribution other parameters."""

    def checked_theta(self, theta: ArrayLike) -> Floats:
        """`theta`, or a Fit's, as an (M,) array; or a ValueError that says what is wrong."""
        try:
            values = np.array(getattr(theta, "theta", theta), float, ndmin=1)
        except TypeError, ValueError:
            raise ValueError(f"theta must be numbers, not {theta!r}.") from None
        if values.shape != (len(self.names),):
            given = values.size if values.ndim == 1 else f"shape {values.shape}"
            shown = ", ".join(self.names[:6]) + (", ..." if len(self.names) > 6 else "")
            raise ValueError(
                f"theta needs {counted(len(self.names), 'value')} ({shown}), but has {given}."
            )
        if not (usable := abs(values) < LARGEST_NUMBER).all():
            name, value = self.names[usable.argmin()], values[usable.argmin()]
            raise ValueError(
                f'theta must be finite and below {LARGEST_NUMBER:g}, but "{name}" is {value}.'
            )
        return values

    def checked_points(self, thetas: ArrayLike) -> list[Floats]:
        """Several values of θ: a row for each, or just numbers if there is one parameter."""
        rows = np.array(thetas, object, ndmin=1)
        is_one_point = rows.ndim == 1 and len(self.names) > 1 and all(np.ndim(r) == 0 for r in rows)
        if not rows.size:
            raise ValueError("thetas is empty.")
        return [self.checked_theta(row) for row in ([rows] if is_one_point else rows)]

    def __repr__(self) -> str:
        size = counted(len(self.names), "parameter")
        return f"<{type(self).__name__}: {self.describe()}; {size}>"


def checked_family(model: Any) -> Family:
    if not isinstance(model, Family):
        hint = " A Dataset holds one as .model." * hasattr(model, "labels")
        raise ValueError(f"This takes a model, not a {type(model).__name__}.{hint}")
    return model


class Draws(NamedTuple):
    """Simulated data, as users see them.

    Attributes:
        data: An array with a first axis of observations; for pooled models, a list of them.
        scores: Gives (size, M) statistics whose covariance with an estimate is its mean's slope.
    """

    data: Any
    scores: Callable[[], Floats]

    def rows(self, chosen: slice | int) -> Any:
        """A copy of some observations."""
        if isinstance(self.data, list):
            return [copy.copy(own[chosen]) for own in self.data]
        return copy.copy(self.data[chosen])

    @property
    def size(self) -> int:
        return len(self.data[0] if isinstance(self.data, list) else self.data)
