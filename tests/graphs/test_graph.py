import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import mrfisher as mrf
from mrfisher.graphs.adjacency import adjacency, color_classes


def test_all_sources_give_the_same_graph():
    source = nx.Graph([(0, 1), (1, 2), (3, 4)])
    source.add_node(5)
    both_ways = np.array([(0, 1), (1, 0), (1, 2), (2, 1), (3, 4), (3, 4)])
    for graph in (
        mrf.Graph(source),
        mrf.Graph(nx.to_scipy_sparse_array(source)),
        mrf.Graph(both_ways, nodes=6),
        mrf.Graph([("a", "b"), ("b", "c"), ("d", "e")], nodes="abcdef"),
    ):
        assert (graph.size, graph.edges.tolist()) == (6, [[0, 1], [1, 2], [3, 4]])


def test_edges_and_weights_keep_the_users_order():
    graph = mrf.Graph([("z", "y"), ("x", "z"), ("y", "z")], weights=[2, 3, 2])
    assert graph.nodes == ("z", "y", "x")
    assert graph.edges.tolist() == [[0, 1], [2, 0]]
    assert graph.weights.tolist() == [2, 3]


def test_tuples_can_name_nodes():
    assert len(mrf.Graph(nx.grid_2d_graph(3, 4)).edges) == len(mrf.Lattice((3, 4)).edges)


def test_a_stored_zero_is_no_edge():
    matrix = sparse.coo_array(([1.0, 0.0], ([0, 1], [1, 2])), shape=(3, 3))
    assert mrf.Graph(matrix).edges.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([[("a", "b"), ("b", "b")]], "'b' is joined to itself"),
        ([sparse.eye_array(2)], "self-loops"),
        ([[(0, 1), (-1, 2)]], "-1 is not among"),
        ([[("a", "b")], ["a"]], "'b' is not among"),
        ([np.ones((3, 3))], "adjacency matrix"),
        ([[]], "no nodes"),
        ([[(0, 1), (1, 0)], None, [1, 2]], "different weights"),
        ([[(0, 10**12)]], "ids"),
    ],
)
def test_bad_graphs_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        mrf.Graph(*arguments)


def test_colour_classes_separate_neighbours():
    graph = mrf.Graph(nx.gnp_random_graph(60, 0.2, seed=0))
    classes = color_classes(adjacency(graph.edges, graph.size))
    assert (classes[graph.edges[:, 0]] != classes[graph.edges[:, 1]]).all()
