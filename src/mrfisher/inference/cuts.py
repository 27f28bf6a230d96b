"""Labellings of associative fields, by minimum cuts."""

import itertools
from dataclasses import replace

import numpy as np

from mrfisher.inference.flows import SINK, SOURCE, Network, network_of, push_flow
from mrfisher.models.field import Field
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.jit import kernel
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
    factors, size = field.cliques, field.graph.size
    ends, strides = factors.site.reshape(-1, 2), factors.stride.reshape(-1, 2)
    links = replace(field, pairs=ends.astype(np.int32), couplings=np.arange(len(ends), dtype=float))
    network = network_of(links)
    edge_of_arc, sites = network.spare.astype(np.intp), np.arange(size)

    def pair_scores(first: Integers, second: Integers) -> Floats:
        cells = factors.table_at + strides[:, 0] * first + strides[:, 1] * second
        return factors.weight * factors.tables[cells]

    labels, is_metric, idle = field.unary.argmax(axis=1), True, 0
    order = itertools.cycle([*range(1, field.states, 2), *range(0, field.states, 2)])
    now = pair_scores(*labels[ends.T])
    while idle < field.states and run.budget.left > 0:
        progress.report("Expanding labels")
        label = next(order)
        offered = np.where(field.unary[:, label] > -np.inf, label, labels)
        (a, b), (new_a, new_b) = labels[ends.T], offered[ends.T]
        first, second, both = (
            pair_scores(new_a, b),
            pair_scores(a, new_b),
            pair_scores(new_a, new_b),
        )
        coupling = (now + both - first - second) / 2
        is_metric &= bool(coupling.min() > -1e-9 * abs(coupling).max() - 1e-12)
        gains = field.unary[sites, offered] - field.unary[sites, labels]
        network.spare[:] = np.maximum(coupling, 0)[edge_of_arc]
        network.excess[:] = (
            gains
            + np.bincount(ends[:, 0], first - now + coupling, size)
            + np.bincount(ends[:, 1], second - now + coupling, size)
        )
        push_flow(network)
        moved = np.where(network.tree != SINK, offered, labels)
        after = pair_scores(*moved[ends.T])
        gain = gains @ (moved != labels) + (after - now).sum()
        idle = 0 if gain > 1e-9 else idle + 1
        if gain >= 0:
            labels, now = moved, after
    return labels, is_metric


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
