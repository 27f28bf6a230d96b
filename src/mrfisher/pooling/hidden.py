"""Where a pooled fit of hidden fields starts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mrfisher.estimators.model_data import DiscreteData
from mrfisher.graphs import Graph
from mrfisher.hidden.fitting import LEAST_ERROR_RATE, on_highest_peak, require_classes
from mrfisher.hidden.stochastic_em import Copies
from mrfisher.models.emission import is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.links import Link
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.execution import Run


def first_guess(
    parts: Sequence[tuple[DiscreteData, Link]], run: Run
) -> tuple[dict[DiscreteData, Integers], Floats]:
    """Labels for each part, and a θ with only the emissions' parameters.

    Images that share an emission are segmented as one, since each alone may lack a class.
    """
    groups, labels, theta = defaultdict(list), {}, np.zeros(parts[0][1].size)
    for part, link in parts:
        require_identifiable(part.field)
        groups[part.field.states, *link.where[len(part.field.names) :].tolist()].append(part)
    for (states, *where), group in groups.items():
        fields = [part.field.repeated(len(part.values)) for part in group]
        firsts, emission = starts([field.graph.size for field in fields]), group[0].emission
        pairs = np.vstack([f.interactions + at for f, at in zip(fields, firsts, strict=False)])
        values = np.vstack([part.values.reshape(-1, emission.channels) for part in group])
        is_noise = isinstance(emission, LabelNoise)
        require_classes(values[is_seen(values)], 2 if is_noise else states)
        graph = Graph.from_numbers(pairs, range(len(values)))
        em = on_highest_peak(
            Copies.of(graph, graph.edges, None, 1), emission, values, states, True, run
        )
        theta[where] = np.maximum(em.theta[1:], LEAST_ERROR_RATE if is_noise else -np.inf)
        for part, own in zip(group, np.split(em.chain.labels, firsts[1:-1]), strict=True):
            labels[part] = own.reshape(len(part.values), -1)
    return labels, theta
