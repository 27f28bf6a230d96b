import networkx
import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

import mrfisher as mrf

COEF = np.array([[1, -0.5], [-1, 0], [0, 0.5]])
DIRECTED = np.array([[0.8, 0.3, -0.6], [-0.7, 0.5, 0.2], [0.1, -0.9, 0.3]])
SYMMETRIC = 0.8 * (np.eye(3) - 1 / 3)


def simulate(shapes, transition):
    rng = np.random.default_rng(0)
    X, y = [rng.normal(size=(*shape, 2)) for shape in shapes], []
    for features in X:
        lattice = mrf.Lattice(features.shape[:-1])
        tables = [
            *enumerate(features.reshape(-1, 2) @ COEF.T),
            *((e, transition) for e in lattice.edges.tolist()),
        ]
        labels = mrf.draw(mrf.markov_network([3] * lattice.size, tables, log=True), seed=rng).labels
        y.append(np.array([*"abc"])[labels.reshape(lattice.shape)])
    return X, y


CHAINS = simulate([(n,) for n in np.random.default_rng(1).integers(1, 20, 300)], DIRECTED)
GRIDS = simulate([(5, 12)] * 30, SYMMETRIC)


def misses(weights, transition):
    return (weights.theta - np.r_[0, 0, 0, COEF.T.ravel(), transition.ravel()]) / weights.std


def test_a_chain_has_the_exact_estimate_and_information():
    crf = mrf.CRF(penalty=0).fit(*CHAINS)
    start = np.cumsum([0, *map(len, CHAINS[0])])
    later, features = np.setdiff1d(np.arange(start[-1]), start), np.concatenate(CHAINS[0])
    terms = [mrf.Count(k, x) for x in (None, *features.T) for k in (1, 2)]
    terms.append(mrf.Table(np.c_[later - 1, later], np.eye(9)[1:].reshape(8, 3, 3)))
    newton = mrf.fit(
        mrf.Model(mrf.Graph([], len(features)), 3, terms), np.concatenate(CHAINS[1]), check=False
    )
    errors, gap = crf.errors(), np.zeros(18)
    gap[[4, 3]] = 1, -1
    assert crf.converged_ and gap @ errors.theta == pytest.approx(newton.theta[2], abs=1e-3)
    assert np.sqrt(gap @ errors.covariance @ gap) == pytest.approx(newton.stderr[2], rel=1e-3)
    assert abs(misses(errors, DIRECTED)).max() < 4
    assert crf.bound(CHAINS[0] * 4).std == pytest.approx(errors.std / 2, rel=1e-4)


def test_chain_predictions_match_general_inference():
    crf, X = mrf.CRF().fit(*CHAINS), CHAINS[0][:10]
    for field, labels, chances in zip(
        crf.fields(X), crf.predict(X), crf.predict_proba(X), strict=True
    ):
        assert chances == pytest.approx(mrf.marginals(field).probabilities)
        assert np.array_equal(labels, crf.classes_[mrf.most_likely(field).labels])


def test_sparse_rows_and_dictionaries_give_the_same_weights():
    X, y = CHAINS
    expected = mrf.CRF().fit(X, y).coef_
    assert mrf.CRF().fit(list(map(sparse.csr_array, X)), y).coef_ == pytest.approx(
        expected, abs=1e-4
    )
    crf = mrf.CRF().fit([[{"u": u, "v": v} for u, v in own] for own in X], y)
    assert crf.coef_ == pytest.approx(expected, abs=1e-4) and "v [c]" in str(crf.errors())
    assert [len(own) for own in crf.predict([[], [{"unseen": "word"}]])] == [0, 1]


@pytest.mark.parametrize("method, pairwise", [("mle", "agreement"), ("pseudolikelihood", "full")])
def test_grids_recover_their_weights(method, pairwise):
    crf = mrf.CRF("grid", method=method, pairwise=pairwise).fit(*GRIDS)
    assert abs(misses(crf.errors(), SYMMETRIC)).max() < 4
    assert (crf.errors().std > 0.9 * crf.bound().std).all()
    assert crf.score(*GRIDS) > 0.6 and crf.predict_proba(GRIDS[0][:1])[0].shape == (5, 12, 3)


def test_a_graph_equals_the_same_grid():
    edges = mrf.Lattice((5, 12)).edges
    graphs = mrf.CRF("graph").fit(
        [(x.reshape(-1, 2), edges) for x in GRIDS[0]], [y.ravel() for y in GRIDS[1]]
    )
    assert graphs.transition_ == pytest.approx(mrf.CRF("grid").fit(*GRIDS).transition_)


def test_scikit_learn_can_tune_it():
    search = GridSearchCV(mrf.CRF(), {"penalty": [1, 1e6]}, cv=2).fit(*CHAINS)
    assert search.best_params_ == {"penalty": 1}


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: mrf.CRF().predict(CHAINS[0]), "fit first"),
        (lambda: mrf.CRF().fit(CHAINS[0], CHAINS[1][::-1]), "one label for each site"),
        (lambda: mrf.CRF().fit(*GRIDS), "Example 0 has shape"),
        (
            lambda: mrf.CRF().fit(*CHAINS).predict([np.ones((4, 3))]),
            "3 features, but training had 2",
        ),
        (lambda: mrf.CRF().fit([x[:, [0, 0]] for x in CHAINS[0]], CHAINS[1]).bound(), "told apart"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_origin_of_a_feature_does_not_matter(form):
    X, y = CHAINS
    shifted = [form(own + np.array([2000, 0])) for own in X]
    plain, moved = mrf.CRF().fit(X, y), mrf.CRF().fit(shifted, y)
    assert moved.converged_ and moved.coef_ == pytest.approx(plain.coef_, abs=1e-3)
    assert moved.intercept_ + 2000 * moved.coef_[:, 0] == pytest.approx(plain.intercept_, abs=1e-3)
    assert moved.errors().std[:3] == pytest.approx(2000 * plain.errors().std[3:6], rel=0.01)
    assert moved.score(shifted, y) == pytest.approx(plain.score(X, y), abs=1e-3)


def test_numbered_networkx_nodes_match_rows_by_number():
    rng = np.random.default_rng(1)
    X, y = GRIDS
    edges = mrf.Lattice((5, 12)).edges
    shuffled = networkx.Graph(rng.permutation(edges).tolist())
    plain, other = (
        mrf.CRF("graph").fit([(own.reshape(60, 2), graph) for own in X], [z.ravel() for z in y])
        for graph in (edges, shuffled)
    )
    assert other.transition_ == pytest.approx(plain.transition_, abs=1e-6)


def test_a_sentence_given_as_a_token_is_refused():
    with pytest.raises(ValueError, match="A token is"):
        mrf.CRF().fit([[["a"], "the cat"]], [[0, 1]])


def test_a_token_may_hold_lists_and_dictionaries():
    tags = [["A", "B"], ["B", "A"]] * 5
    for feature in (lambda word: {"near": [word, "any"]}, lambda word: {"last": {"word": word}}):
        tokens = [[feature(tag.lower()) for tag in own] for own in tags]
        assert mrf.CRF("chain").fit(tokens, tags).score(tokens, tags) == 1


@pytest.mark.parametrize("structure, examples", [("chain", CHAINS), ("grid", GRIDS)])
def test_a_penalised_fit_does_not_depend_on_units_or_origins(structure, examples):
    X, y, units = examples[0][:15], examples[1][:15], np.array([1e-3, 400])
    converted = [units * x + [5, -70] for x in X]
    plain, other = mrf.CRF(structure).fit(X, y), mrf.CRF(structure).fit(converted, y)
    assert other.coef_ * units == pytest.approx(plain.coef_, abs=1e-4)
    assert other.transition_ == pytest.approx(plain.transition_, abs=1e-4)
    assert all(map(np.array_equal, other.predict(converted), plain.predict(X), strict=True))


def test_a_sparse_feature_may_have_any_unit():
    X, y = [np.where(x > 0.5, x, 0) for x in CHAINS[0][:40]], CHAINS[1][:40]
    units = np.array([1e-3, 400])
    converted = [sparse.csr_array(units * x) for x in X]
    plain, other = mrf.CRF().fit(X, y), mrf.CRF().fit(converted, y)
    assert other.coef_ * units == pytest.approx(plain.coef_, abs=1e-4)
    assert all(map(np.array_equal, other.predict(converted), plain.predict(X), strict=True))
