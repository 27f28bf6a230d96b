import itertools
import json

import numpy as np
import pytest
from oracles import (
    SHARED,
    all_labellings,
    enumerated,
    errors_apart,
    needs_shared,
    newton_check,
    noisy_log_likelihoods,
    slopes,
)
from scipy import stats

import mrfisher as mrf

CHAIN = mrf.Model(mrf.Lattice(3), 2, [mrf.Agreement(), mrf.Count(1)])
BLOCK = mrf.potts(mrf.Lattice((2, 3)), 3)
ISING = mrf.ising(mrf.Lattice((2, 3)))


def normal(values, psi, states, channels=1):
    means, deviations = np.split(psi.reshape(-1, channels), [states])
    return stats.norm.logpdf(values.reshape(len(values), -1, 1, channels), means, deviations).sum(3)


def poisson(values, psi, states):
    return stats.poisson.logpmf(values.reshape(len(values), -1, 1), psi)


def flips(values, psi, states):
    is_right = values.reshape(len(values), -1, 1) == np.arange(states)
    return np.log(np.where(is_right, 1 - psi, psi / (states - 1)))


def log_likelihoods(hidden, density, values, theta):
    own, psi = hidden.split(theta)
    densities = np.nan_to_num(density(values, psi, hidden.states))
    return noisy_log_likelihoods(hidden.model, own, densities)


@pytest.mark.parametrize(
    "hidden, theta, density, outcomes",
    [
        (mrf.Hidden(BLOCK, mrf.LabelNoise()), [1.5, 0.15], flips, 3),
        (mrf.Hidden(CHAIN, mrf.Poisson()), [0.9, -0.4, 1.0, 6.0], poisson, 28),
    ],
)
def test_the_bound_matches_a_sum_over_all_images(hidden, theta, density, outcomes):
    images = np.array(list(itertools.product(range(outcomes), repeat=hidden.graph.size)))
    chances = np.exp(log_likelihoods(hidden, density, images, np.array(theta)))
    scores = slopes(lambda point: log_likelihoods(hidden, density, images, point), np.array(theta))
    result = mrf.bound(hidden, theta, rtol=0.03, seed=0)
    assert errors_apart(result, scores.T @ (scores * chances[:, None])) < 4
    assert result.relative_error <= 0.03 and (result.lost_share > 0.05).all()


@needs_shared
@pytest.mark.parametrize(
    "index", [1, 3, 8, *(pytest.param(i, marks=pytest.mark.slow) for i in (0, 2, 4, 5, 6, 7))]
)
def test_the_bound_matches_the_reference(index):
    case = json.loads((SHARED / "reference" / "hidden.json").read_text())[index]
    hidden = mrf.Hidden(mrf.ising(mrf.Lattice(case["shape"])), mrf.Normal(shared_sd=True))
    result = mrf.bound(hidden, case["theta"], rtol=0.02, seed=0)
    errors = np.hypot(result.fisher_error, case["fisher_error"])
    assert (abs(result.fisher - case["fisher"]) < 4 * errors).all()


@pytest.mark.parametrize("deviation", [0.05, 1e-5])
def test_without_noise_it_is_the_plain_bound(deviation):
    model = mrf.potts(mrf.Lattice((8, 8)), 3)
    result = mrf.bound(mrf.Hidden(model, mrf.Normal(True)), [0.8, 0, 1, 2, deviation], seed=0)
    expected = [mrf.bound(model, 0.8).fisher[0, 0], *np.array([1, 1, 1, 6]) * 64 / 3 / deviation**2]
    assert result.fisher == pytest.approx(np.diag(expected), rel=1e-4, abs=1e-6)
    assert result.lost_share == pytest.approx(0, abs=1e-4) and "lost to noise" in str(result)


def test_sums_over_nearby_tiles_agree_with_sums_over_the_whole(monkeypatch):
    def bound():
        hidden = mrf.Hidden(mrf.ising(mrf.Lattice((64, 64))), mrf.Normal(True))
        return mrf.bound(hidden, [0.6, 0, 1, 0.4], rtol=0.025, seed=0)

    local = bound()
    monkeypatch.setattr("mrfisher.kernels.simd.tiled._LEAST_TILES", 10**6)
    whole = bound()
    assert (
        abs(local.fisher - whole.fisher) < 4 * np.hypot(local.fisher_error, whole.fisher_error)
    ).all()
    assert not np.array_equal(local.fisher, whole.fisher)


FITS = {
    "separate": (mrf.Hidden(ISING, mrf.Normal()), [0.6, 1000, 1002, 0.5, 0.9], normal),
    "negative": (mrf.Hidden(CHAIN, mrf.Normal(True)), [-0.8, 0.3, 0, 1, 0.3], normal),
    "channels": (
        mrf.Hidden(ISING, mrf.Normal(True, channels=2)),
        [0.6, 0, 5, 1, 8, 0.6, 2],
        lambda values, psi, states: normal(values, psi, states, 2),
    ),
    "counts": (mrf.Hidden(ISING, mrf.Poisson()), [0.6, 2, 8], poisson),
    "labels": (mrf.Hidden(BLOCK, mrf.LabelNoise()), [1.8, 0.2], flips),
}


@pytest.mark.parametrize(
    "name, engine",
    [
        *((name, "exact") for name in FITS),
        ("negative", "gibbs"),
        ("counts", "gibbs"),
    ],
)
def test_the_fit_maximises_the_likelihood(name, engine):
    hidden, theta, density = FITS[name]
    data = mrf.sample(hidden, theta, 200, seed=0)
    data[::3, 0] = np.nan

    def log_likelihood(point):
        densities = density(data, hidden.split(point)[1], hidden.states)
        seen = ~np.isnan(data).reshape(*densities.shape[:2], -1).any(axis=2, keepdims=True)
        return noisy_log_likelihoods(
            hidden.model, hidden.split(point)[0], np.where(seen, densities, 0)
        ).sum()

    result = mrf.fit(hidden, data, engine=engine, seed=0)
    step, stderr = newton_check(log_likelihood, result.theta)
    assert (abs(step) < 4 * result.monte_carlo_error + 2e-3 * stderr).all()
    assert result.stderr == pytest.approx(stderr, rel=0.08) and result.check.passed
    assert (abs(result.theta - theta) < 4 * stderr).all()
    if engine == "exact":
        assert result.log_likelihood == pytest.approx(log_likelihood(result.theta), abs=1e-4)


@pytest.mark.parametrize(
    "terms, states, theta",
    [([], 3, [1.15, 0, 1, 2, 0.4]), ([mrf.Count(1)], 2, [0.6, -1.2, 0, 1, 0.3])],
)
@pytest.mark.slow
def test_rare_classes_are_found(terms, states, theta):
    model = mrf.Model(mrf.Lattice((32, 32)), states, [mrf.Agreement(), *terms])
    hidden = mrf.Hidden(model, mrf.Normal(shared_sd=True))
    result = mrf.fit(hidden, mrf.sample(hidden, theta, 40, seed=3)[1], seed=1)
    assert (abs(result.theta - theta) < 4 * result.stderr).all()


def test_the_seed_fixes_the_result_for_any_workers():
    hidden, theta = mrf.Hidden(mrf.ising(mrf.Lattice((20, 20))), mrf.Normal(True)), [0.5, 0, 1, 0.4]
    data = mrf.sample(hidden, theta, seed=0)
    for call in (
        lambda **o: mrf.bound(hidden, theta, rtol=0.05, **o),
        lambda **o: mrf.fit(hidden, data, **o),
    ):
        assert call(seed=1, workers=1).to_json() == call(seed=1, workers=2).to_json()


def test_a_study_measures_estimators_against_the_noisy_bound():
    hidden = mrf.Hidden(mrf.ising(mrf.Lattice((12, 12))), mrf.Normal(True))

    def thresholded(image):
        labels = image > 0.5
        coupling = mrf.fit(hidden.model, labels, "pseudolikelihood", check=False).theta[0]
        return coupling, image[~labels].mean(), image[labels].mean(), 0.3 + image[0, 0] / 1e3

    rows = mrf.efficiency(hidden, [0.6, 0, 1, 0.35], ["mle", thresholded], 20, seed=0).rows
    assert abs(rows[0]["bias"]) < 4 * rows[0]["bias_error"]
    assert rows[4]["bias"] < -4 * rows[4]["bias_error"] and rows[7]["beats_bound"]


def test_the_probabilities_match_enumeration():
    hidden, image = mrf.Hidden(CHAIN, mrf.Poisson()), np.array([3, np.nan, 2])
    labels, prior = all_labellings(CHAIN), enumerated(CHAIN, [1.2, -0.4]).probabilities
    weights = prior * np.nanprod(stats.poisson.pmf(image, np.array([1, 5])[labels]), axis=1)
    exact, found = (
        weights @ labels / weights.sum(),
        hidden.probabilities(image, [1.2, -0.4, 1, 5], 2000, 0),
    )
    assert (abs(found[:, 1] - exact) < 4 * np.sqrt(exact * (1 - exact) / 2000)).all()


def test_images_are_nan_outside_the_mask():
    hidden = mrf.Hidden(mrf.ising(mrf.Lattice(mask=np.tri(6))), mrf.Normal(True, channels=3))
    images = mrf.sample(hidden, [0.3, 0, 0, 0, 1, 1, 1, 1, 1, 1], 2, seed=0)
    assert images.shape == (2, 6, 6, 3) and (np.isnan(images[1, ..., 2]) == (np.tri(6) == 0)).all()


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda h: mrf.bound(h, [0.5, 0, 1, 0]), ValueError, '"sd" must be positive'),
        (lambda h: mrf.bound(h, [0.5, 0, 1]), ValueError, "needs 4 values"),
        (lambda h: mrf.bound(h, [0.5, 1, 1, 1]), mrf.NotIdentifiableError, "same data"),
        (lambda h: mrf.bound(h, [0.5, 0, 1, 1], "exact"), mrf.OutOfReachError, "needs sampling"),
        (lambda h: mrf.fit(h, np.ones((2, 3))), ValueError, "constant"),
        (lambda h: mrf.fit(h, np.eye(3)), ValueError, "need shape"),
        (lambda h: mrf.fit(h, np.eye(2, 3), "gibbs"), ValueError, "mle, pseudolikelihood"),
        (
            lambda h: mrf.fit(mrf.Hidden(ISING, mrf.Poisson()), np.eye(2, 3) / 2),
            ValueError,
            "counts",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(mrf.Hidden(ISING, mrf.Normal(shared_sd=True)))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mle", "pseudolikelihood"])
@pytest.mark.parametrize("deviation", [0.3, 0.6])
def test_intervals_cover(deviation, method):
    hidden = mrf.Hidden(mrf.potts(mrf.Lattice((64, 64)), 3), mrf.Normal(shared_sd=True))
    theta = np.array([0.8, 0, 1, 2, deviation])
    images = mrf.sample(hidden, theta, 200, seed=0)
    fits = [mrf.fit(hidden, image, method, seed=seed) for seed, image in enumerate(images)]
    misses = np.array([fit.theta - theta for fit in fits])
    bias = misses.mean(axis=0) / (misses.std(axis=0) / np.sqrt(len(fits)))
    covered = np.mean([(fit.interval().T - theta).prod(axis=0) < 0 for fit in fits], axis=0)
    print(bias.round(1), covered, sum(not fit.check.passed for fit in fits))
    assert (abs(bias) < 3.5).all() and (covered >= 0.9).all() and (covered <= 0.99).all()
    assert sum(not fit.check.passed for fit in fits) <= 3
