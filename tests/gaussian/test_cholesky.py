import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from mrfisher.gaussian.cholesky.factor import Analysis
from mrfisher.gaussian.lanczos import extreme_eigenvalues
from mrfisher.gaussian.pencil import NotPositive

GRAPHS = {
    "one site": nx.empty_graph(1),
    "islands": nx.empty_graph(5),
    "path": nx.path_graph(40),
    "clique": nx.complete_graph(130),
    "hub": nx.wheel_graph(400),
    "cube": nx.grid_graph((7, 7, 7)),
    "tangle": nx.gnm_random_graph(400, 1500, seed=0),
    "pieces": nx.random_geometric_graph(300, 0.07, seed=1),
    "twins": nx.complete_multipartite_graph(3, 9, 14),
}


def random_links(graph, random):
    upper = sparse.triu(nx.to_scipy_sparse_array(graph, dtype=float), 1, "csr")
    upper.data = random.normal(size=upper.nnz)
    return upper + upper.T


@pytest.mark.parametrize("name", GRAPHS)
def test_the_factor_agrees_with_dense_algebra(name):
    random = np.random.default_rng(0)
    links = random_links(GRAPHS[name], random)
    size, analysis = links.shape[0], Analysis([links])
    diagonals = abs(links).sum(axis=1) + random.uniform(0.1, 1, (2, size))
    entries = np.repeat(analysis.terms, 2, axis=0)
    entries[:, analysis.diagonal] += diagonals
    dense = links.toarray() + diagonals[:, None] * np.eye(size)
    factor, inverse = analysis.factor(entries), np.linalg.inv(dense)
    assert factor.log_pivots.sum(axis=1) == pytest.approx(np.linalg.slogdet(dense)[1])
    assert analysis.log_pivots(entries[1] + 0j) == pytest.approx(factor.log_pivots[1])
    for count in 1, 11:
        columns = random.normal(size=(2, size, count))
        assert factor.solve(columns) == pytest.approx(inverse @ columns)
    found = factor.inverse()
    assert found[:, analysis.diagonal] == pytest.approx(np.diagonal(inverse, 0, 1, 2))
    assert analysis.traces(found)[:, 0] == pytest.approx((inverse * links.toarray()).sum((1, 2)))
    root = factor.color(np.array([np.eye(size)] * 2))
    assert abs(root @ root.mT - inverse).max() < 1e-12
    values = np.linalg.eigvalsh(dense[0])
    assert extreme_eigenvalues(dense[0], 1e-11) == pytest.approx(values[[0, -1]], 1e-7)


@pytest.mark.parametrize("shift", [0, -0.1])
def test_a_singular_or_indefinite_matrix_is_refused(shift):
    analysis = Analysis([nx.laplacian_matrix(GRAPHS["cube"]) + shift * sparse.eye_array(343)])
    with pytest.raises(NotPositive):
        analysis.factor(analysis.terms)


def test_the_order_keeps_the_factor_of_a_grid_sparse():
    # By rows it would hold 100 numbers for each site.
    assert Analysis([nx.laplacian_matrix(nx.grid_graph((100, 100)))]).stored < 40 * 100**2
