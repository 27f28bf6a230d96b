"""Any field as one member of a log-linear family, with parameters that can be told apart."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from mrfisher.graphs import Graph
from mrfisher.inference.questions import checked_field
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.learning.restricted import Interaction, Restricted
from mrfisher.models.family import Family
from mrfisher.models.field import Field
from mrfisher.models.model import MAX_STATES, Model
from mrfisher.models.terms import Table
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.resources import require_memory

_MOST_PARAMETERS = 5000


class LogLinear(NamedTuple):
    model: Family
    theta: Floats


def log_linear(field: Field) -> LogLinear:
    """The family with the field's cliques and zeros, and the θ at which it is this field.

    There is a parameter for each set of variables within a scope, and each way to give them all a
    state other than their first possible one. Those that the zeros make redundant are left out.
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
    require_memory(
        16.0 * sum(sizes[list(scope)].prod(dtype=float) ** 2 for scope in scopes), "The features"
    )
    interactions = [_interaction(reduced, scope) for scope in scopes]
    is_plain = (
        len(sizes) == field.graph.size
        and (sizes == field.states).all()
        and field.states <= MAX_STATES
    )
    is_plain &= all(isinstance(own, range) for own in field.state_names or ())
    if not is_plain or np.isneginf(factors.tables).any():
        return LogLinear(*Restricted.identifiable(reduced, interactions, theta))
    graph = field.graph
    terms = [
        Table([[graph.variables[site] for site in own.scope]], own.features, name=own.names)
        for own in interactions
    ]
    if isinstance(graph, Graph):
        pairs = [(graph.nodes[own[0]], graph.nodes[own[1]]) for own in scopes if len(own) == 2]
        graph = Graph(pairs, graph.nodes)
    return LogLinear(Model(graph, field.states, terms), theta)


def _interaction(reduced: Reduced, scope: tuple[int, ...]) -> Interaction:
    field, shape = reduced.field, reduced.sizes[list(scope)].tolist()
    words = []
    for site in reduced.free[list(scope)]:
        names = range(field.states) if field.state_names is None else field.state_names[site]
        later = np.flatnonzero(field.unary[site] > -np.inf)[1:]
        words.append([f"{field.variables[site]}={names[state]}" for state in later])
    cells = np.eye(np.prod(shape)).reshape(*shape, *shape)[(slice(1, None),) * len(shape)]
    return Interaction(
        scope, cells.reshape(-1, *shape), list(map(":".join, itertools.product(*words)))
    )
