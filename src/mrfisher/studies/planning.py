"""How much data a wanted precision or power needs."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.bound import bound
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family, checked_family
from mrfisher.runtime.errors import NotIdentifiableError
from mrfisher.runtime.execution import at_least, checked_seed
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__

_NORMAL = NormalDist()
_LONGEST_SIDE = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result):
    """The least data that meet the goal, for an estimate that attains the bound.

    Attributes:
        std, std_error: The parameter's least standard deviation with that much data.
        power: That of the test, if one was asked for.
    """

    parameter: str
    goal: str
    observations: int
    shape: tuple[int, ...]
    std: float
    std_error: float
    power: float | None
    model: str
    seed: int
    version: str = __version__

    def table(self) -> Table:
        row = [
            self.parameter,
            "x".join(map(str, self.shape)),
            f"{self.observations:,}",
            with_error(self.std, self.std_error),
        ]
        header = ["parameter", "shape", "observations", "least std"]
        if self.power is not None:
            header, row = [*header, "power"], [*row, f"{self.power:.3f}"]
        data = counted(self.observations, "independent field")
        return Table(
            f"Data needed for {self.goal}", header, [row], [f"That is {data} of {self.model}."]
        )


def plan(
    model: Family,
    theta: ArrayLike,
    std: float | None = None,
    *,
    null: float | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    parameter: int | str | None = None,
    vary: str = "observations",
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    **options: Any,
) -> Plan:
    """The number of observations, or the field size, needed if the truth is `theta`.

    Args:
        std: The standard error wanted for the parameter.
        null: In place of `std`: a value that a two-sided test at level `alpha` should reject with
            probability `power`.
        parameter: Its name or position, if there are several. The others count as unknown too.
        vary: "observations"; or "size", which scales the lattice and keeps its proportions.
        observations: How many there will be, if the size varies.
        options: Passed to `bound`.
    """
    values, seed = checked_family(model).checked_theta(theta), checked_seed(seed)
    observations, index = at_least(observations, 1, "observations"), _index_of(parameter, model)
    if (std is None) == (null is None) or vary not in ("observations", "size"):
        raise ValueError('Give either std or null, and vary either "observations" or "size".')
    if null is not None and not (0 < alpha < power < 1 and 0 < abs(null - values[index]) < np.inf):
        raise ValueError("A test needs 0 < alpha < power < 1, and a null that differs from theta.")
    if std is not None and not 0 < std < np.inf:
        raise ValueError(f"std must be positive, not {std}.")
    at_null = np.where(np.arange(len(values)) == index, null or 0, values)
    effect, critical = abs(at_null - values)[index], _NORMAL.inv_cdf(1 - alpha / 2)

    @functools.cache
    def deviations(sized: Family) -> tuple[float, float, float]:
        """For one observation: the least deviation, its error, and the least under the null."""
        true = bound(sized, values, seed=seed, **options)
        under_null = true if null is None else bound(sized, at_null, seed=seed, **options)
        return true.std[index], true.std_error[index], under_null.std[index]

    def needed(sized: Family) -> float:
        true, _, under_null = deviations(sized)
        if std is not None:
            return (true / std) ** 2
        return ((critical * under_null + _NORMAL.inv_cdf(power) * true) / effect) ** 2

    if vary == "size":
        model = _least_size(model, lambda sized: needed(sized) / observations)
    else:
        observations = max(math.ceil(needed(model)), 1)
    true, error, under_null = (value / math.sqrt(observations) for value in deviations(model))
    goal = (
        f"a standard error of {std:g}"
        if null is None
        else f"power {power:g} against {null:g} at level {alpha:g}"
    )
    reached = None if null is None else _NORMAL.cdf((effect - critical * under_null) / true)
    return Plan(
        model.names[index],
        goal,
        observations,
        model.graph.shape,
        true,
        error,
        reached,
        model.describe(),
        seed,
    )


def _index_of(parameter: int | str | None, model: Family) -> int:
    if parameter is None:
        if len(model.names) > 1:
            raise ValueError(f"Say which parameter to plan for: {', '.join(model.names)}.")
        return 0
    if parameter in model.names:
        return model.names.index(str(parameter))
    if parameter not in range(len(model.names)):
        raise ValueError(
            f"parameter must be a position or one of {', '.join(model.names)}, not {parameter!r}."
        )
    return int(parameter)


def _least_size(model: Family, shortfall: Callable[[Family], float]) -> Family:
    """The smallest scaling of the lattice whose `shortfall` is at most 1.

    The shortfall falls nearly in proportion to the number of sites, which guides the search.
    """
    shape = np.array(model.graph.shape)
    proportions = shape / shape.max() * (shape > 1)  # An axis of length 1 stays so.
    too_small, enough, side = 1, None, max(*model.graph.shape, 2)
    while enough is None or max(enough.graph.shape) > too_small + 1:
        sized = model.resized(np.ceil(side * proportions - 1e-9).clip(1).astype(int).tolist())
        try:
            factor = shortfall(sized)
        except NotIdentifiableError:
            if enough is None:
                raise
            factor = 2
        too_small, enough = (side, enough) if factor > 1 else (too_small, sized)
        upper = max(enough.graph.shape) - 1 if enough else 16 * side
        side = int(
            np.clip(
                math.ceil(side * factor ** (1 / max(int(np.count_nonzero(proportions)), 1))),
                too_small + 1,
                upper,
            )
        )
        if side > _LONGEST_SIDE:
            raise ValueError(
                f"That needs sides of over {_LONGEST_SIDE:,}: plan for more observations."
            )
    return enough
