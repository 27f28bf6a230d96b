"""Ready-made models."""

import math
from typing import Any

from mrfisher.models.model import Model, checked_states
from mrfisher.models.terms import Agreement


def potts(graph: Any, states: int) -> Model:
    """p(z) ∝ exp(θ · the number of like-coloured edges), each edge counted once."""
    return Model(graph, states, [Agreement()])


def ising(graph: Any) -> Model:
    """The Potts model with two states. In terms of ±1 spins, θ is 2βJ."""
    return potts(graph, 2)


def critical_theta(states: int) -> float:
    """log(1 + √K): where the Potts model orders on the square lattice with 4 neighbours."""
    return math.log1p(math.sqrt(checked_states(states)))
