import numpy as np
import pytest
from oracles import enumerated
from zoo import ZOO

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model, Table
from mrfisher.models.identifiability import information_at_zero

GRID = Lattice((4, 4), periodic=True)
RAMP = np.arange(16.0).reshape(4, 4)


@pytest.mark.parametrize("name", ZOO)
def test_information_at_zero_matches_enumeration(name):
    model, _ = ZOO[name]
    exact = enumerated(model, np.zeros(len(model.names))).fisher
    assert information_at_zero(model) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(
    "states, terms, at_fault",
    [
        (3, [Agreement(), Count(0), Count(1), Count(2)], [1, 2, 3]),
        (2, [Count(1), Agreement(), Agreement([(0, 1)]), Agreement([(1, 0)])], [1, 2, 3]),
        (2, [Agreement(), Count(1), Count(1, RAMP), Count(1, 3 * RAMP + 1)], [1, 2, 3]),
        (2, [Agreement(), Count(1), Table(GRID.edges, [[0, 0], [0, 1]])], [0, 1, 2]),
        (2, [Agreement(), Count(1, 0 * RAMP)], [1]),
        (3, [Agreement(), Table([(0, 1), (1, 0)], np.subtract.outer(range(3), range(3)))], [1]),
    ],
)
def test_parameters_that_cannot_be_told_apart_are_named(states, terms, at_fault):
    model = Model(GRID, states, terms)
    with pytest.raises(mrf.NotIdentifiableError) as caught:
        mrf.bound(model, np.full(len(terms), 0.1))
    assert caught.value.names == tuple(model.names[i] for i in at_fault)
    assert all(name in str(caught.value) for name in caught.value.names)


def test_a_graph_without_edges_has_no_coupling():
    with pytest.raises(mrf.NotIdentifiableError, match="covers no edge"):
        mrf.bound(mrf.ising(Lattice((1, 1))), 0.5)
