"""Small models that between them use every term, on every kind of graph."""

import numpy as np

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model, Table

_SQUARE = Lattice((3, 3))
_MASKED = Lattice(mask=[[1, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1]])
_ISLANDS = mrf.Graph([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (5, 6), (6, 7)], nodes=9)
_CLIQUE = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
_AXES = [Agreement([(0, 1)]), Agreement([(1, 0)])]
_TRIPLES = [(0, 1, 2), (5, 4, 3), (6, 7, 8), (0, 4, 8)]

ZOO = {
    "ising torus": (mrf.ising(Lattice((4, 4), periodic=True)), 0.8),
    "frustrated odd torus": (mrf.ising(Lattice((3, 5), periodic=True)), -0.9),
    "potts": (mrf.potts(_SQUARE, 3), 1.1),
    "repelling potts": (mrf.potts(_SQUARE, 4), -1.2),
    "masked": (mrf.potts(_MASKED, 3), 0.7),
    "islands": (mrf.potts(_ISLANDS, 3), 1.5),
    "many states": (mrf.potts(mrf.Graph([(0, 1), (1, 2), (2, 0)]), 20), 2.5),
    "many states, weighted": (
        Model(mrf.Graph(_CLIQUE), 9, [Agreement(weights=[1, 2, 0.5, 1, 0.2, 1.5])]),
        0.8,
    ),
    "mixed signs": (Model(_SQUARE, 3, _AXES), [0.9, -0.6]),
    "glass": (Model(mrf.Graph(_CLIQUE), 2, [Agreement(weights=[1, -1, 1, 1, 0.5, -1.5])]), 2.5),
    "ordered in a field": (Model(Lattice((4, 4)), 2, [Agreement(), Count(1)]), [2.2, 0.4]),
    "two fields": (Model(_SQUARE, 3, [Agreement(), Count(1), Count(2)]), [1.0, 0.3, -0.2]),
    "weighted": (
        Model(
            _MASKED,
            3,
            [
                Agreement(weights=np.random.default_rng(0).normal(size=8)),
                Count(2, np.random.default_rng(1).normal(size=(3, 4))),
            ],
        ),
        [0.8, 0.6],
    ),
    "binary tables": (
        Model(_SQUARE, 2, [Table(_SQUARE.edges, [[0, 0], [0, 1]]), Table([(0,), (4,)], [1, -1])]),
        [0.7, -0.4],
    ),
    "triple tables": (
        Model(
            _SQUARE,
            3,
            [
                Table(_TRIPLES, np.random.default_rng(2).normal(size=(4, 3, 3, 3)), [1, 2, 1, -1]),
                Agreement(),
            ],
        ),
        [0.3, -0.2, 0.1, 0.2, 0.4],
    ),
}
