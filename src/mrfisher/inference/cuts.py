"""Labellings of associative fields, by minimum cuts."""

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
