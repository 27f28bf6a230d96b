"""Which models fit in bit lanes, and how one is laid out there. A layout serves every θ."""

import numpy as np

from mrfisher.kernels.columns import Columns
from mrfisher.kernels.multispin import rules
from mrfisher.kernels.multispin.folding import Folding
from mrfisher.kernels.multispin.links import link_words
from mrfisher.kernels.multispin.local import MAX_GROUPS
from mrfisher.kernels.multispin.tally import Tallies
from mrfisher.models.features import Features
from mrfisher.models.model import Model, per_model
from mrfisher.runtime.arrays import Floats, Integers

MAX_STATES = 16
MAX_TERMS = 6
MAX_DEGREE = 63
_MAX_CLASSES = MAX_GROUPS * rules.GROUP


def suits_bit_lanes(model: Model, theta: Floats) -> bool:
    """Whether the terms are Agreements and Counts, unweighted unless they are only observed.

    The busiest site must also have few enough classes of neighbourhood, which is far cheaper to
    learn here than from a Layout.
    """

    def suits(part: Features, parameters: Floats) -> bool:
        if part.kind == "count" and part.weights is not None:
            return not parameters.any() and bool(np.isin(part.weights, (0, 1)).all())
        return part.kind != "table" and part.weights is None

    return (
        model.base is None
        and model.states <= MAX_STATES
        and sum(part.kind == "agreement" for part in model.features) <= MAX_TERMS
        and all(map(suits, model.features, model.split(theta), strict=True))
        and _may_have_few_classes(model)
    )


@per_model
def _may_have_few_classes(model: Model) -> bool:
    ends = [part.scopes.ravel() for part in model.features if part.kind == "agreement"]
    if not ends:
        return True
    degrees = np.array([np.bincount(sites, minlength=model.graph.size) for sites in ends])
    busiest = degrees[:, degrees.sum(axis=0).argmax()]
    shape = np.column_stack([busiest, 0 * busiest])
    order = rules.candidate_order(model.states, len(ends), symmetric=True)
    return (
        int(busiest.max()) <= MAX_DEGREE
        and len(rules.list_classes(shape, model.states, order, _MAX_CLASSES + 1)) <= _MAX_CLASSES
    )


class Layout:
    """A model in words.

    Attributes:
        couplings, external: Times θ, these give the coupling of each Agreement and the field.
    """

    def __init__(self, model: Model, columns: Columns, folding: Folding) -> None:
        self.states, self.folding = model.states, folding
        parts = model.features
        agreements = [term for term, part in enumerate(parts) if part.kind == "agreement"]
        self.couplings = np.eye(len(parts))[agreements] if agreements else np.zeros((1, len(parts)))
        nothing = np.zeros(model.states)
        self.external = np.transpose([p.table[0] if p.kind == "count" else nothing for p in parts])
        self.edges = folding.bundle([parts[term].scopes for term in agreements])
        self.links, self.shapes = link_words(self.edges, folding.lanes_holding(model.graph.numbers))
        self.tallies = _tallies(columns, agreements, folding)
        self._classes: dict[int, list[Integers]] = {}

    def order_at(self, theta: Floats) -> int:
        symmetric = not np.ptp(self.external @ theta)
        return rules.candidate_order(self.states, len(self.couplings), symmetric)

    def serves(self, theta: Floats) -> bool:
        """Whether the words can be updated one by one, with few enough classes of neighbourhood."""
        if self.shapes.max() > MAX_DEGREE or (self.edges.first == self.edges.second).any():
            return False
        return max(map(len, self.classes(self.order_at(theta)))) <= _MAX_CLASSES

    def classes(self, order: int) -> list[Integers]:
        """Those of each kind of neighbourhood. A list that grows too long is cut short."""
        if order not in self._classes:
            self._classes[order] = [
                rules.list_classes(shape, self.states, order, _MAX_CLASSES + 1)
                for shape in self.shapes
            ]
        return self._classes[order]


def _tallies(columns: Columns, agreements: list[int], folding: Folding) -> Tallies:
    counted = [
        folding.lanes_holding(np.flatnonzero(part.scope_weights))
        for part in columns.features
        if part.kind == "count"
    ]
    first_chain = sum(1 << bit for bit in range(0, 64, folding.stride))
    return Tallies(
        np.array([agreements.index(term) if term in agreements else -1 for term in columns.terms]),
        np.array([part.table.argmax() for part in columns.features]),
        np.array(counted, np.uint64).reshape(-1, folding.words),
        np.array([first_chain << chain for chain in range(folding.stride)], np.uint64),
    )
