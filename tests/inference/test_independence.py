import numpy as np
import pytest

import mrfisher as mrf

SCOPES = "ab", "bcd", "de", "ea"
FIELD = mrf.markov_network(
    dict.fromkeys("abcdef", 2), [(list(s), 1 + np.indices((2,) * len(s)).prod(0)) for s in SCOPES]
)


def test_the_graph_of_a_field(tmp_path):
    assert mrf.markov_blanket(FIELD, "b") == set("acd") and not mrf.markov_blanket(FIELD, "f")
    assert sorted(map(sorted, mrf.maximal_cliques(FIELD))) == sorted(map(sorted, [*SCOPES, "f"]))
    assert not mrf.is_chordal(FIELD) and mrf.is_chordal(mrf.network(4))
    assert mrf.factor_graph(FIELD).number_of_edges() == 9
    mrf.draw_graph(FIELD, tmp_path / "graph.png", factors=True)
    assert (tmp_path / "graph.png").exists()


@pytest.mark.parametrize(
    "given, expected", [([], False), (["b"], False), (["b", "e"], True), (["b", "d"], True)]
)
def test_separation_is_independence(given, expected):
    table = mrf.joint(FIELD.given(dict.fromkeys(given, 1)), ["a", "c"]).probabilities
    assert mrf.separated(FIELD, "a", "c", given) == expected == (abs(np.linalg.det(table)) < 1e-12)


def test_a_lattices_variables_are_coordinates():
    model = mrf.ising(mrf.Lattice((3, 3)))
    assert mrf.markov_blanket(model, (0, 0)) == {(0, 1), (1, 0)}
    assert mrf.separated(model, (0, 0), [(2, 2), (1, 1)], [(0, 1), (1, 0)])
