"""Ordinal and Gaussian networks, and Firth's estimator, against plain optimisation."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import mrfisher as mrf

SIZES = [2, 4, 3]
ROWS = np.array(list(itertools.product(*map(range, SIZES))))


def statistics(rows):
    levels = [rows[:, site] == k for site, size in enumerate(SIZES) for k in range(1, size)]
    pairs = [rows[:, a] * rows[:, b] for a, b in itertools.combinations(range(3), 2)]
    return np.column_stack(levels + pairs).astype(float)


def answers(count, seed=0):
    theta = [0.2, 0, -0.5, -1.5, 0.3, -0.4, 0.4, -0.3, 0.25]
    chances = softmax(statistics(ROWS) @ theta)
    return ROWS[np.random.default_rng(seed).choice(len(ROWS), count, p=chances)]


def information(theta):
    return np.cov(statistics(ROWS).T, aweights=softmax(statistics(ROWS) @ theta), bias=True)


def log_likelihood(theta, data):
    return (statistics(data) @ theta).sum() - len(data) * logsumexp(statistics(ROWS) @ theta)


def log_pseudolikelihood(theta, data):
    total = 0
    for site, size in enumerate(SIZES):
        others = [np.where(np.arange(3) == site, k, data) for k in range(size)]
        total += (
            statistics(data) @ theta - logsumexp([statistics(o) @ theta for o in others], 0)
        ).sum()
    return total


def top(objective, start):
    return minimize(lambda theta: -objective(theta), start, method="BFGS").x


@pytest.mark.parametrize(
    ("method", "objective"),
    [
        ("mle", log_likelihood),
        ("pseudolikelihood", log_pseudolikelihood),
        (
            "firth",
            lambda t, data: log_likelihood(t, data) + np.linalg.slogdet(information(t))[1] / 2,
        ),
    ],
)
def test_each_method_maximises_its_objective(method, objective):
    data = answers(150)
    result = mrf.fit(mrf.network(3, states=SIZES), data, method)
    assert result.theta == pytest.approx(top(lambda t: objective(t, data), np.zeros(9)), abs=2e-3)
    bound = np.diag(np.linalg.inv(150 * information(result.theta))) ** 0.5
    assert result.stderr == pytest.approx(bound, rel=0.25 if "pseudo" in method else 1e-2)


def test_each_column_may_have_its_own_coding():
    data, model = answers(200), mrf.network(["a", "b", "c"], states=SIZES)
    words = np.array(["never", "at times", "often"])
    table = pd.DataFrame({"c": words[data[:, 2]], "a": 1 + data[:, 0], "b": 10 * data[:, 1]})
    with pytest.raises(ValueError, match='"c" holds words'):
        mrf.fit(model, table)
    ordered = table.assign(c=pd.Categorical(table.c, words, ordered=True))
    for found in mrf.fit(model, table, coding={"c": words}), mrf.fit(model, ordered):
        assert found.theta == pytest.approx(mrf.fit(model, data).theta)
    with pytest.raises(ValueError, match='"b" has 5 different values'):
        mrf.fit(model, ordered.assign(b=[99, *ordered.b[1:]]))


def test_an_unused_level_is_named_and_firth_still_gives_an_estimate():
    data = np.random.default_rng(0).integers(1, 4, (80, 3))
    data[data[:, 1] == 2, 1] = 3
    model = mrf.network(["a", "b", "c"], states=3)
    with pytest.raises(mrf.NoEstimateError, match=r'"b" is never 2.*firth'):
        mrf.fit(model, data)
    assert abs(mrf.fit(model, data, "firth").theta).max() < 8


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = np.repeat([[0, 0], [0, 1], [1, 1]], [5, 3, 4], axis=0)
    assert mrf.fit(mrf.network(2), data, "firth").theta[2] == pytest.approx(
        np.log(5.5 * 4.5 / (3.5 * 0.5)), abs=1e-4
    )


def test_firth_adds_a_half_to_the_edges_of_a_long_chain_that_agree_and_that_do_not():
    result = mrf.fit(mrf.ising(mrf.Lattice(41)), np.zeros(41, int), "firth")
    assert result.theta == pytest.approx([np.log(40.5 / 0.5)], abs=1e-3)


@pytest.mark.slow
def test_firth_on_a_wide_field_is_near_the_pseudolikelihood():
    model = mrf.potts(mrf.Lattice((40, 40), neighbors=8), 3)
    data = mrf.sample(model, 0.3, seed=0)
    plain, firth = (mrf.fit(model, data, own, seed=0) for own in ("pseudolikelihood", "firth"))
    assert abs(plain.theta - firth.theta) < 0.1 * plain.stderr


def test_small_samples_of_many_items_have_true_intervals_and_firth_has_no_bias():
    model, random = mrf.network(22), np.random.default_rng(0)
    couplings = np.zeros((22, 22))
    couplings[*np.triu_indices(22, 1)] = pairs = random.choice(
        [0, 0.7, -0.5], 231, p=[0.8, 0.14, 0.06]
    )
    theta = np.append(-(couplings + couplings.T).sum(axis=0) / 2, pairs)
    samples = mrf.sample(model, theta, 200 * 20, seed=0).reshape(20, 200, 22)
    for method, excess in ("pseudolikelihood", (0.1, 0.3)), ("firth", (-0.05, 0.05)):
        fits = [mrf.fit(model, own, method) for own in samples]
        slope = np.mean([own.theta[22:] for own in fits], axis=0) @ pairs / (pairs @ pairs)
        covered = np.mean([np.prod(own.interval() - theta[:, None], axis=1) < 0 for own in fits])
        assert excess[0] < slope - 1 < excess[1] and 0.93 < covered < 0.97


@pytest.mark.parametrize("spins", [False, True])
def test_the_regressions_match_the_general_pseudolikelihood_with_a_penalty_and_gaps(spins):
    model = mrf.network(5, [(0, 1), (1, 2), (0, 3), (2, 3)], spins)
    data = mrf.sample(model, np.linspace(-0.4, 0.5, 9), 300, seed=0).astype(float)
    data[np.random.default_rng(0).random(data.shape) < 0.05] = np.nan
    general = mrf.Model(model.graph, 2, model.terms)
    ours, theirs = (mrf.fit(own, data, "pseudolikelihood", penalty=3) for own in (model, general))
    assert ours.theta == pytest.approx(theirs.theta, abs=1e-4)
    assert ours.stderr == pytest.approx(theirs.stderr, rel=0.03)


def test_the_check_of_a_network_finds_missing_edges():
    data = mrf.sample(mrf.network(6), [-2] * 6 + [0.8] * 15, 400, seed=0)
    chain = mrf.network(6, list(itertools.pairwise(range(6))))
    assert "unjoined" in str(mrf.fit(chain, data, "pseudolikelihood").check)
    assert mrf.fit(mrf.network(6), data, "pseudolikelihood").check.passed


RING = mrf.gaussian_network(4, [(0, 1), (1, 2), (2, 3), (0, 3)])
THETA = np.array([1, 0, -2, 5, 2, 1, 1.5, 3, 0.6, -0.4, 0.5, -1])


def gaussian_log_likelihood(theta, data):
    covariance, total = np.linalg.inv(RING.split(theta)[1]), 0
    for seen in np.unique(~np.isnan(data), axis=0):
        rows = data[(np.isnan(data) != seen).all(axis=1)][:, seen]
        total += (
            stats.multivariate_normal(theta[:4][seen], covariance[seen][:, seen]).logpdf(rows).sum()
        )
    return total


@pytest.mark.parametrize("share", [0, 0.15])
def test_a_gaussian_network_maximises_the_likelihood_of_what_was_seen(share):
    data = mrf.sample(RING, THETA, 1500, seed=0)
    data[:, 1:][np.random.default_rng(0).random((1500, 3)) < share] = np.nan
    result = mrf.fit(RING, data)
    assert result.log_likelihood == pytest.approx(gaussian_log_likelihood(result.theta, data))
    # A step of one error along a column of the covariance costs a half, on either side.
    for step in result.covariance / result.stderr[:, None]:
        drops = [
            result.log_likelihood - gaussian_log_likelihood(result.theta + s, data)
            for s in (step, -step)
        ]
        assert drops == pytest.approx([0.5, 0.5], abs=0.04)


def test_the_gaussian_bound_is_the_trace_formula():
    slopes = [RING.split(own)[1] for own in np.eye(12)[4:]]
    covariance = np.linalg.inv(RING.precision(THETA))
    exact = [[np.trace(covariance @ a @ covariance @ b) / 2 for a in slopes] for b in slopes]
    fisher = mrf.bound(RING, THETA).fisher
    assert fisher[4:, 4:] == pytest.approx(np.array(exact))
    assert fisher[:4, :4] == pytest.approx(RING.precision(THETA)) and not fisher[:4, 4:].any()


def test_a_full_network_reports_partial_correlations_strengths_and_a_graph(tmp_path):
    data = pd.DataFrame(
        mrf.sample(RING, THETA, 500, seed=1) * [1, 1e4, 1e-3, 1], columns=list("abcd")
    )
    full = mrf.gaussian_network(data.columns)
    mrf.fit(full, data).save(tmp_path / "fit.json")
    result = mrf.load(tmp_path / "fit.json")
    bound = mrf.bound(full, result.theta, observations=500).covariance
    assert result.stderr == pytest.approx(np.diag(bound) ** 0.5, rel=1e-6)
    inverse = np.linalg.inv(data.corr())
    exact = -inverse / np.sqrt(np.outer(np.diag(inverse), np.diag(inverse)))
    table, pairs = result.partial_correlations(), exact[np.triu_indices(4, 1)]
    assert table.estimate.to_numpy() == pytest.approx(pairs)
    assert table.stderr.to_numpy() == pytest.approx((1 - pairs**2) / np.sqrt(495), rel=1e-3)
    assert result.node_strengths().strength.to_numpy() == pytest.approx(abs(exact).sum(axis=0) - 1)
    assert result.to_networkx().edges["a", "d"]["weight"] == pytest.approx(exact[0, 3])
    with pytest.raises(mrf.NoEstimateError, match="a, d, total determine each other"):
        mrf.fit(mrf.gaussian_network([*"abcd", "total"]), data.assign(total=data.a + data.d))


def test_limits_of_strengths_cover_although_the_estimates_are_too_large():
    full, precision = mrf.gaussian_network(10), np.eye(10)
    precision[range(5), range(1, 6)] = precision[range(1, 6), range(5)] = 0.35
    theta, exact = np.append(np.zeros(10), precision[*full.cells.T]), precision.sum(axis=0) - 1
    tables = [
        mrf.fit(full, mrf.sample(full, theta, 200, seed=s)).node_strengths() for s in range(20)
    ]
    assert np.mean([own.strength - exact for own in tables]) > 0.3
    assert np.mean([(own.lower <= exact) & (exact <= own.upper) for own in tables]) > 0.93


def test_two_groups_are_tested_for_one_network():
    first, same = (mrf.sample(RING, THETA, 300, seed=seed) for seed in (0, 1))
    other = mrf.sample(RING, THETA * np.where(np.arange(12) == 8, 0, 1), 300, seed=2)
    p_values = [
        mrf.compare(
            mrf.fit(mrf.pooled([RING] * 2), both), [mrf.fit(RING, own) for own in both]
        ).p_value
        for both in ([first, same], [first, other])
    ]
    assert p_values[0] > 0.05 and p_values[1] < 1e-3
    assert mrf.compare(mrf.fit(RING, first), mrf.fit(mrf.gaussian_network(4), first)).df == 2
