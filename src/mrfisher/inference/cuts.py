"""Labellings of associative fields, by minimum cuts."""

import itertools
from dataclasses import replace

import numpy as np

from mrfisher.inference.flows import SINK, SOURCE, Network, network_of, push_flow
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.vectors import scalars


def is_associative(field: Field) -> bool:
    return not field.factors.size and bool(field.couplings.min(initial=0) >= 0)


def best_binary(field: Field) -> Integers:
    """The likeliest labels of an associative field with two states."""
    network = network_of(field)
    np.subtract(field.unary[:, 1], field.unary[:, 0], out=network.excess)
    push_flow(network)
    return (network.tree == SOURCE).view(np.int8)


def expanded(field: Field, run: Run) -> Integers:
    """Labels of an associative field that no move of any set of sites to one label improves."""
    network, labels = network_of(field), field.unary.argmax(axis=1).astype(np.int16)
    couplings, unary = network.spare.copy(), np.ascontiguousarray(field.unary)
    score = -np.inf
    while run.budget.left > 0:
        # Labels are often ordered, and taking them in order ends in worse optima.
        for label in [*range(1, field.states, 2), *range(0, field.states, 2)]:
            progress.report("Expanding labels")
            _pose_expansion(network, couplings, unary, labels, label)
            push_flow(network)
            labels[network.tree != SINK] = label  # Moving on a tie opens the way to more.
        before, score = score, field.score(field.graph.in_shape(labels))
        if score <= before:
            break
    return labels


def is_pairwise(field: Field) -> bool:
    """Whether `expanded_with_tables` can take it."""
    factors = field.factors
    is_finite = np.isfinite(factors.tables).all()
    return bool(factors.size and (factors.arity == 2).all() and is_finite)


def expanded_with_tables(field: Field, run: Run) -> tuple[Integers, bool]:
    """Alpha-expansion (Boykov, Veksler and Zabih, 2001) for any tables on pairs.

    A move is a minimum cut if the costs obey the triangle inequality. Where they do not, the cut
    leaves out the repulsion, and the move is kept only if it gains. Also says whether they all did.
    """
    factors, unary = field.cliques, np.ascontiguousarray(field.unary)
    ends = factors.site.reshape(-1, 2).astype(np.int32)
    network = network_of(replace(field, pairs=ends, couplings=np.arange(len(ends), dtype=float)))
    arcs = np.argsort(network.spare, kind="stable").astype(np.int32)
    labels, moved = field.unary.argmax(axis=1), np.empty(len(unary), np.int64)
    order = itertools.cycle([*range(1, field.states, 2), *range(0, field.states, 2)])
    is_metric, idle = True, 0
    while idle < field.states and run.budget.left > 0:
        progress.report("Expanding labels")
        is_metric &= _pose_tables(network, arcs, factors, unary, labels, next(order), moved)
        push_flow(network)
        gain = _move(network, factors, unary, labels, moved)
        idle = 1 if gain > 1e-9 else idle + 1
    return labels, is_metric


@inline
def _pair_score(factors: Factors, edge: int, first: int, second: int) -> float:
    stride = scalars(factors.stride) + 2 * edge
    cell = scalars(factors.table_at)[edge] + stride[0] * first + stride[1] * second
    return scalars(factors.weight)[edge] * scalars(factors.tables)[cell]


@kernel
def _pose_tables(
    n: Network,
    arcs: Integers,
    factors: Factors,
    unary: Floats,
    labels: Integers,
    new: int,
    offered: Integers,
) -> bool:
    """The source's side will take its `offered` labels. Says whether no edge repels."""
    for node in range(len(labels)):
        offered[node] = new if unary[node, new] > -np.inf else labels[node]
        n.excess[node] = unary[node, offered[node]] - unary[node, labels[node]]
    ends, now, then = scalars(factors.site), scalars(labels), scalars(offered)
    excess, spare, is_metric = scalars(n.excess), scalars(n.spare), True
    for edge in range(len(factors.weight)):
        a, b = ends[2 * edge], ends[2 * edge + 1]
        stay = _pair_score(factors, edge, now[a], now[b])
        both = _pair_score(factors, edge, then[a], then[b]) - stay
        first = _pair_score(factors, edge, then[a], now[b]) - stay
        second = _pair_score(factors, edge, now[a], then[b]) - stay
        coupling = (both - first - second) / 2
        is_metric &= coupling >= -1e-9 * (abs(first) + abs(second)) - 1e-12
        spare[scalars(arcs)[2 * edge]] = spare[scalars(arcs)[2 * edge + 1]] = max(coupling, 0.0)
        excess[a] += first + coupling
        excess[b] += second + coupling
    return is_metric


@kernel
def _move(n: Network, factors: Factors, unary: Floats, labels: Integers, moved: Integers) -> float:
    """Take the cut's labels unless they are worse, and give their gain."""
    gain, ends, now, then = 0.0, scalars(factors.site), scalars(labels), scalars(moved)
    for node in range(len(labels)):
        then[node] = then[node] if n.tree[node] != SINK else now[node]
        gain += unary[node, then[node]] - unary[node, now[node]]
    for edge in range(len(factors.weight)):
        a, b = ends[2 * edge], ends[2 * edge + 1]
        if then[a] != now[a] or then[b] != now[b]:
            gain += _pair_score(factors, edge, then[a], then[b])
            gain -= _pair_score(factors, edge, now[a], now[b])
    for node in range(len(labels) if gain >= 0 else 0):
        now[node] = then[node]
    return gain


@kernel
def _pose_expansion(
    n: Network, couplings: Floats, unary: Floats, labels: Integers, new: int
) -> None:
    """The source's side will take the new label."""
    start, head, spare, label_of = (
        scalars(n.start),
        scalars(n.head),
        scalars(n.spare),
        scalars(labels),
    )
    for node in range(len(labels)):
        own = label_of[node]
        gain = unary[node, new] - unary[node, own]
        for arc in range(start[node], start[node + 1]):
            other, coupling = label_of[head[arc]], scalars(couplings)[arc]
            share = 0.0 if own == new or other == new else 1.0 if own == other else 0.5
            spare[arc] = coupling * share
            gain += coupling * (1 - share) if own != new else 0.0
        n.excess[node] = gain if own != new else -1.0
