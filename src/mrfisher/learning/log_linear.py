"""Any field as one member of a log-linear family, with parameters that can be told apart."""

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mrfisher.exact.elimination.engine import offer_elimination
from mrfisher.exact.offer import Declined
from mrfisher.graphs import Graph
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.models.features import Features
from mrfisher.models.field import Field, checked_field, independent_field
from mrfisher.models.model import MAX_STATES, Model
from mrfisher.models.terms import Laid
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError
from mrfisher.runtime.execution import running
from mrfisher.runtime.resources import require_memory

_MOST_PARAMETERS = 5000
_REDUNDANT = 1e-10


class LogLinear(NamedTuple):
    model: Model
    theta: Floats


def log_linear(field: Field) -> LogLinear:
    """The family with the field's cliques and zeros, and the θ at which it is this field.

    There is a parameter for each set of variables within a scope, and each way to give them all a
    state other than their first possible one. Those that the zeros make redundant are left out.

    Args:
        field: Any field with up to 256 states for each variable.

    Returns:
        The model and θ, as a pair. `model.at(theta)` is the same distribution as the field.

    Examples:
        >>> field = mrf.markov_network({"a": 2, "b": 3}, [(("a", "b"), [[1, 1, 1], [1, 2, 4]])])
        >>> model, theta = mrf.log_linear(field)
        >>> model.names[-1], round(float(np.exp(theta[-1])), 6)
        ('a=1:b=2', 4.0)
    """
    reduced = Reduced(field := pruned(checked_field(field)))
    factors, sizes = reduced.potentials[0], reduced.sizes
    if factors.tables.size > 40 * _MOST_PARAMETERS:
        raise ValueError(f"That would pass the limit of {_MOST_PARAMETERS:,} parameters.")
    effects: dict[tuple[int, ...], Any] = defaultdict(float)
    for factor in range(factors.size):
        scope, table = factors.scope(factor), factors.table(factor, sizes)
        table = np.where(table > -np.inf, table, 0).transpose(scope.argsort())
        for axis in range(table.ndim):  # Möbius inversion, an axis at a time.
            np.moveaxis(table, axis, 0)[1:] -= np.moveaxis(table, axis, 0)[0]
        for held in itertools.islice(itertools.product((False, True), repeat=table.ndim), 1, None):
            corner = table[tuple(slice(1, None) if is_held else 0 for is_held in held)]
            effects[tuple(np.sort(scope)[list(held)].tolist())] += corner
    scopes = sorted(effects, key=lambda scope: (len(scope), scope))
    theta = np.concatenate([[], *(np.ravel(effects[scope]) for scope in scopes)])
    if not 0 < len(theta) <= _MOST_PARAMETERS:
        raise ValueError(
            f"That has {len(theta):,} parameters, and must have 1 to {_MOST_PARAMETERS:,}."
        )
    if (states := field.states) > MAX_STATES:
        raise ValueError(
            f"{field.variables[int(field.sizes.argmax())]} has {states} states, and the limit is "
            f"{MAX_STATES}. Merge its rare states."
        )
    cells = sum(np.size(effects[scope]) * float(states) ** len(scope) for scope in scopes)
    require_memory(24 * cells, "The features")
    terms = [_interaction(reduced, scope) for scope in scopes]
    graph = field.graph
    if isinstance(graph, Graph):
        pairs = reduced.free[np.array([own for own in scopes if len(own) == 2], int)]
        graph = Graph.from_numbers(pairs, graph.nodes)
    model = Model(graph, states, terms, base=_zeros_of(field))
    return _without_redundant(model, theta) if model.has_joint_zeros else LogLinear(model, theta)


def _zeros_of(field: Field) -> Field | None:
    """The uniform field on the same labellings. None if the states are plain and all possible."""
    factors, unary = field.factors, np.where(field.unary > -np.inf, 0, -np.inf)
    has_zero = [np.isneginf(factors.table(f, field.sizes)).any() for f in range(factors.size)]
    is_plain = all(isinstance(names, range) for names in field.state_names or ())
    if is_plain and not (unary.any() or any(has_zero)):
        return None
    base = independent_field(field.graph, unary, field.state_names)
    if not any(has_zero):
        return base
    kept = factors.chosen(np.flatnonzero(has_zero))
    return replace(base, factors=kept._replace(tables=np.where(kept.tables > -np.inf, 0, -np.inf)))


def _interaction(reduced: Reduced, scope: tuple[int, ...]) -> Laid:
    """An indicator for each way to give all the sites a state other than their first."""
    field, sites = reduced.field, reduced.free[list(scope)]
    later = [np.flatnonzero(field.unary[site] > -np.inf)[1:].tolist() for site in sites]
    cells = list(itertools.product(*later))
    table = np.zeros((len(cells), *[field.states] * len(sites)))
    table[np.arange(len(cells)), *np.transpose(cells)] = 1
    words = [
        [f"{field.variables[site]}={field.states_of(site)[state]}" for state in states]
        for site, states in zip(sites, later, strict=True)
    ]
    names = list(map(":".join, itertools.product(*words)))
    return Laid(Features("table", sites[None].astype(np.int32), table), names)


def _without_redundant(model: Model, theta: Floats) -> LogLinear:
    """Without the features that earlier ones determine, and θ for the same distribution."""
    try:
        offer = offer_elimination(model, 0 * theta, math.inf)
    except Declined as reason:
        raise OutOfReachError(f"Zeros need a narrow field, and elimination {reason}.") from None
    with running(0, None, None, math.inf) as run:
        covariance = offer.compute(run, math.inf).covariance
    kept, left = np.zeros(len(theta), bool), covariance.copy()
    for index in range(len(theta)):
        if left[index, index] > _REDUNDANT * covariance[index, index] + 1e-24:
            kept[index], row = True, left[index, index:]
            left[index:, index:] = left[index:, index:] - np.outer(row, row / row[0])
    terms = [
        Laid(replace(part, table=part.table[chosen]), np.array(term.names)[chosen].tolist())
        for term, part, chosen in zip(model.terms, model.features, model.split(kept), strict=True)
        if chosen.any()
    ]
    fewer = Model(model.graph, model.states, terms, base=model.base)
    return LogLinear(
        fewer, np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept] @ theta)
    )
