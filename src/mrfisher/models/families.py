"""Ready-made models."""

import math
from typing import Any

from mrfisher.models.model import Model, checked_states
from mrfisher.models.terms import Agreement


def potts(graph: Any, states: int) -> Model:
    """The model of Potts (1952): p(z) ∝ exp(θ · the number of edges whose ends have equal labels).

    Each edge is counted once.

    Args:
        graph: A `Lattice`, a `Graph`, or anything that `Graph` takes.
        states: The number of labels, K.

    Returns:
        The model. Its one parameter is named "agreement".

    Examples:
        >>> model = mrf.potts(mrf.Lattice((2, 3)), states=3)
        >>> model.statistics([[0, 0, 2], [0, 1, 2]])
        array([3.])
    """
    return Model(graph, states, [Agreement()])


def ising(graph: Any) -> Model:
    """The model of Ising (1925), as the Potts model with two states.

    In terms of ±1 spins with coupling J at inverse temperature β, θ is 2βJ.

    Args:
        graph: A `Lattice`, a `Graph`, or anything that `Graph` takes.

    Returns:
        The model, with labels 0 and 1. Its one parameter is named "agreement".

    Examples:
        >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
        >>> mrf.bound(model, mrf.critical_theta(2)).fisher.round(1)
        array([[2434.4]])
    """
    return potts(graph, 2)


def critical_theta(states: int) -> float:
    """The coupling at which the Potts model orders on the square lattice with 4 neighbours.

    Args:
        states: The number of labels, K.

    Returns:
        log(1 + √K), from Potts (1952).

    Examples:
        >>> round(mrf.critical_theta(2), 4)
        0.8814
    """
    return math.log1p(math.sqrt(checked_states(states)))
