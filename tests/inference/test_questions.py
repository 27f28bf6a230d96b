import json

import numpy as np
import pytest
from fields import marginal, random_field
from hypothesis import given
from hypothesis import strategies as st
from oracles import SHARED, needs_shared
from scipy import stats

import mrfisher as mrf

SEEDS = st.integers(0, 10**6)
UAI = SHARED / "data" / "uai"


def read(name):
    return mrf.read_uai(UAI / f"{name}.uai", UAI / f"{name}.uai.evid")


def published_log_z(name):
    return np.log(10) * float((UAI / f"{name}.uai.PR").read_text().split()[1])


def published_marginals(name):
    words = iter((UAI / f"{name}.uai.MAR").read_text().split()[2:])
    return np.array([float(next(words)) for size in words for _ in range(int(size))])


@given(SEEDS, st.sampled_from([1, 25]))
def test_exact_answers_match_enumeration(seed, scale):
    field, product = random_field(seed, scale=scale)
    assert mrf.log_partition(field).value == pytest.approx(np.log(product.sum()), abs=1e-9)
    found = mrf.marginals(field)
    assert found.exact and json.loads(found.to_json())["kind"] == "exact"
    for site, chances in enumerate(found.probabilities):
        assert chances == pytest.approx(marginal(product, site), abs=1e-10)
    assert mrf.entropy(field).value == pytest.approx(stats.entropy(product.ravel()), abs=1e-8)
    assert mrf.joint(field, [4, 0, 2]).probabilities == pytest.approx(
        marginal(product, 4, 0, 2), abs=1e-10
    )
    cells = np.indices(product.shape).reshape(product.ndim, -1)
    covariance = np.cov(cells, aweights=product.ravel() / product.sum(), ddof=0)
    assert mrf.correlations(field, [5, 1]).covariance == pytest.approx(covariance[[5, 1]], abs=1e-9)


@given(SEEDS)
def test_evidence_slices_the_product(seed):
    field, product = random_field(seed, zeros=0.3)
    if not product[0, :, -1].any():
        with pytest.raises(mrf.ImpossibleError, match="impossible"):
            mrf.marginals(field.given({0: 0, 2: product.shape[2] - 1}))
        return
    value = mrf.log_partition(field.given({0: 0, 2: product.shape[2] - 1})).value
    assert value == pytest.approx(np.log(product[0, :, -1].sum()), abs=1e-9)


@pytest.mark.parametrize("seed, scale", [(3, 1), (8, 1), (11, 1)])
def test_draws_are_exact(seed, scale):
    field, product = random_field(seed, sites=5, scale=scale)
    labels = mrf.draw(field, 50_000, seed=0).labels
    counts = np.bincount(np.ravel_multi_index(labels.T, product.shape), minlength=product.size)
    expected = 50_000 * product.ravel() / product.sum()
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


def test_an_impossible_cycle_that_no_single_factor_shows():
    differ = [((v, (v + 1) % 3), 1 - np.eye(2)) for v in range(3)]
    for question in mrf.log_partition, mrf.marginals, mrf.most_likely:
        with pytest.raises(mrf.ImpossibleError):
            question(mrf.markov_network([2] * 3, differ))


def test_a_long_chain_of_equalities_overflows_nothing():
    """Half of it pulls each way, so both labellings matter though each is at times e^-2000."""
    pulls = [([v], [0, 2.0 if v < 1000 else -2.0]) for v in range(2000)]
    ties = [((v, v + 1), np.where(np.eye(2), 5.0, -np.inf)) for v in range(1999)]
    field = mrf.markov_network([2] * 2000, pulls + ties, log=True)
    assert mrf.log_partition(field).value == pytest.approx(5 * 1999 + np.log(2), abs=1e-8)
    assert mrf.marginals(field).probabilities == pytest.approx(0.5)
    assert 0.35 < mrf.draw(field, 200, seed=0).labels.mean() < 0.65


def test_named_variables_repeated_factors_and_separate_parts():
    field = mrf.markov_network(
        {"rain": ["no", "yes"], "soil": ["dry", "damp", "wet"], "coin": 2},
        [
            (("soil", "rain"), [[3, 0], [1, 1], [0, 2]]),
            ("rain", [2, 1]),
            ("rain", [2, 1]),
            (("coin", "coin"), [[1, 9], [9, 3]]),
        ],
    )
    assert mrf.marginals(field)["rain"] == pytest.approx([16 / 19, 3 / 19])
    assert mrf.marginals(field)["coin"] == pytest.approx([0.25, 0.75])
    assert mrf.marginals(field.given({"soil": "damp"}))["rain"] == pytest.approx([0.8, 0.2])
    with pytest.raises(mrf.ImpossibleError):
        mrf.marginals(field.given({"soil": "wet", "rain": "no"}))


def test_a_models_field_has_its_normalising_constant():
    model = mrf.Model(mrf.Lattice(mask=np.tri(6)), 3, [mrf.Agreement(), mrf.Count(2)])
    field, exact = model.at([0.7, -0.3]), mrf.bound(model, [0.7, -0.3], "exact")
    assert mrf.log_partition(field).value == pytest.approx(exact.log_c)
    assert mrf.marginals(field).probabilities[:, 2].sum() == pytest.approx(exact.mean[1])
    assert mrf.marginals(field.given({(3, 1): 2}))[3, 1] == pytest.approx([0, 0, 1])


@given(SEEDS)
def test_belief_propagation_is_right_on_trees_and_mean_field_is_a_bound(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, 21).tolist()
    scopes = [[v + 1, rng.integers(v), v] for v in range(1, 10, 2)] + [
        [v, rng.integers(v)] for v in range(11, 21)
    ]
    field = mrf.markov_network(
        sizes, [(s, rng.normal(size=[sizes[v] for v in s])) for s in scopes], log=True
    )
    exact, loopy = (mrf.marginals(field, method) for method in ("exact", "belief-propagation"))
    assert np.concatenate(loopy.probabilities) == pytest.approx(
        np.concatenate(exact.probabilities), abs=1e-4
    )
    for question in mrf.log_partition, mrf.entropy:
        found = question(field, "belief-propagation")
        assert found.value == pytest.approx(question(field).value, abs=1e-3)
        assert found.kind == "approximation" and np.isnan(found.error) and "APPROX" in str(found)
    log_z = mrf.log_partition(field).value
    assert log_z - 8 < mrf.log_partition(field, "mean-field").value < log_z


def test_mean_field_is_exact_for_independent_variables():
    field = mrf.markov_network([2, 3], [((0, 1), np.outer([1, 3], [1, 2, 5]))])
    assert mrf.log_partition(field, "mean-field").value == pytest.approx(np.log(32), abs=1e-5)


@pytest.mark.parametrize("seed", [1, 5, 12])
def test_sampling_agrees_within_its_errors_despite_zeros(seed):
    field, _ = random_field(seed, sites=9, zeros=0.25)
    for question, name, error in [
        (mrf.log_partition, "value", "error"),
        (mrf.entropy, "value", "error"),
        (mrf.marginals, "probabilities", "errors"),
        (lambda *a, **o: mrf.joint(a[0], [3, 1], *a[1:], **o), "probabilities", "errors"),
        (lambda *a, **o: mrf.correlations(a[0], [2], *a[1:], **o), "covariance", "errors"),
    ]:
        exact, found = question(field), question(field, "monte-carlo", seed=0)
        truth, value, errors = (
            np.hstack([np.ravel(row) for row in np.atleast_1d(np.array(own, object))]).astype(float)
            for own in (getattr(exact, name), getattr(found, name), getattr(found, error))
        )
        assert found.kind == "estimate" and (abs(value - truth) <= 4.5 * errors + 1e-9).all()


def test_a_wide_field_is_sampled_and_says_so():
    model = mrf.ising(mrf.Lattice((36, 36), periodic=True))
    found = mrf.log_partition(model.at(0.4), seed=0)
    assert (
        found.kind == "estimate"
        and abs(found.value - mrf.bound(model, 0.4).log_c) < 4 * found.error
    )
    with pytest.raises(mrf.OutOfReachError):
        mrf.log_partition(model.at(0.4), "exact")


def test_the_seed_fixes_an_estimate_for_any_workers():
    field, _ = random_field(5, sites=9)
    first, second = (mrf.log_partition(field, "monte-carlo", seed=1, workers=n) for n in (1, 2))
    assert first.value == second.value


BEST_SCORES = {
    "Promedus_26": -17.948902, "CSP_12": -3.155394, "Grids_12": 695.824870,
    "Pedigree_12": -53.991032, "Alchemy_11": 1343.999990, "Segmentation_11": -56.036789,
    "DBN_11": 133.464195, "Grids_15": 635.450992, "Promedus_14": -18.568766,
    "linkage_16": -143.662080,
}  # fmt: skip


@needs_shared
@pytest.mark.parametrize("name", BEST_SCORES)
def test_public_models(name):
    field = read(name)
    log_z, found, best = mrf.log_partition(field), mrf.marginals(field), mrf.most_likely(field)
    assert log_z.exact and log_z.value == pytest.approx(published_log_z(name), rel=5e-6)
    assert np.concatenate(found.probabilities) == pytest.approx(published_marginals(name), abs=1e-6)
    assert best.optimal and best.score == pytest.approx(BEST_SCORES[name], abs=1e-6)


@needs_shared
def test_belief_propagation_can_converge_far_from_the_truth():
    found = mrf.marginals(read("Segmentation_11"), "belief-propagation")
    assert abs(found.probabilities.ravel() - published_marginals("Segmentation_11")).max() > 0.9
    assert found.kind == "approximation" and not found.exact


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("name", [*BEST_SCORES, "2bitcomp_5.cnf"])
def test_no_estimate_for_a_public_model_is_far_outside_its_error(name):
    found = mrf.log_partition(read(name), "monte-carlo", seed=0)
    assert (
        found.kind == "approximation"
        or abs(found.value - published_log_z(name)) < 4 * found.error + 1e-3
    )


def test_a_huge_entry_does_not_round_away_the_rest():
    factors = [(["a", "b"], [[0, -1e20], [0.3, 0.7]]), (["b"], [0, 1])]
    field = mrf.markov_network({"a": ["no", "yes"], "b": ["no", "yes"]}, factors, log=True)
    assert mrf.log_partition(field).value == pytest.approx(np.log(np.exp([0, 0.3, 1.7]).sum()))
    assert mrf.most_likely(field).states == ["yes", "yes"]
    assert mrf.joint(field, "a").states == [["no", "yes"]]


@pytest.mark.parametrize("coupling", [0.7, -25, 12])
def test_potts_messages_are_those_of_the_full_tables(coupling):
    rng, edges = np.random.default_rng(0), [(site // 2, site) for site in range(1, 40)]
    terms = [mrf.Agreement(weights=rng.uniform(0.5, 1, 39)), mrf.Count(1, rng.normal(size=40))]
    field = mrf.Model(mrf.Graph(edges), 5, terms).at([coupling, 2]).given({7: 3})
    for question in mrf.log_partition, mrf.entropy:
        exact = question(field).value
        assert question(field, "belief-propagation").value == pytest.approx(exact, abs=2e-3)
    beliefs = mrf.marginals(field, "belief-propagation").probabilities
    assert beliefs == pytest.approx(mrf.marginals(field).probabilities, abs=1e-4)
    assert mrf.log_partition(field, "mean-field").value < mrf.log_partition(field).value
