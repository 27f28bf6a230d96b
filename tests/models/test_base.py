import numpy as np
import pytest

import mrfisher as mrf

SIZES = {"a": 2, "b": 3, "c": 3}


def field(table):
    return mrf.markov_network(SIZES, [(("a", "b"), table)])


def test_a_base_of_zeros_and_ones_leaves_the_other_labellings_uniform():
    base = field([[0, 1, 1], [1, 1, 0]])
    found = mrf.bound(mrf.Model(base.graph, 3, [mrf.Count(1)], base=base), 0.0)
    assert np.allclose(found.mean, 1 / 2 + 1 / 2 + 1 / 3)


@pytest.mark.parametrize(
    ("graph", "states", "table", "cause"),
    [
        (None, 3, [[0, 1, 1], [1, 2, 4]], "only 0 and 1"),
        (None, [2, 3, 3], [[0, 1, 1], [1, 1, 1]], "states must be 3"),
        (mrf.Lattice((2, 2)), 3, [[0, 1, 1], [1, 1, 1]], "sites of the model's graph"),
    ],
)
def test_a_base_that_would_be_misread_is_refused(graph, states, table, cause):
    base = field(table)
    with pytest.raises(ValueError, match=cause):
        mrf.Model(graph or base.graph, states, [mrf.Count(1)], base=base)
