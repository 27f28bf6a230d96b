"""Default results change as the model implies when the input is rescaled, shifted or relabelled."""

import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf

GRID = mrf.Lattice((10, 12))
HEIGHT = np.random.default_rng(0).normal(size=GRID.shape)
UNITS = pytest.mark.parametrize("scale, shift", [(1e4, 0), (1e-4, 0), (1, 1e3), (-3, 7)])


def regression(height):
    return mrf.Model(GRID, 2, [mrf.Count(1), mrf.Count(1, height), mrf.Agreement()])


def close(found, expected, errors, share=0.01):
    return (abs(np.asarray(found) - expected) <= share * np.asarray(errors)).all()


@UNITS
@pytest.mark.parametrize("method", ["mle", "pseudolikelihood"])
def test_a_fit_follows_a_covariates_units(method, scale, shift):
    data = mrf.sample(regression(HEIGHT), [-0.2, 0.7, 0.4], seed=0)
    plain = mrf.fit(regression(HEIGHT), data, method, seed=0)
    moved = mrf.fit(regression(scale * HEIGHT + shift), data, method, seed=0)
    back = np.array([[1, shift, 0], [0, scale, 0], [0, 0, 1]])
    assert close(back @ moved.theta, plain.theta, plain.stderr)
    assert close(np.sqrt(np.diag(back @ moved.covariance @ back.T)), plain.stderr, plain.stderr)
    assert close(np.sort(scale * moved.interval()[1]), plain.interval()[1], plain.stderr[1], 0.15)


@UNITS
@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_a_bound_follows_a_covariates_units(method, scale, shift):
    exact = mrf.bound(regression(HEIGHT), [-0.2, 0.7, 0.4], "exact")
    theta = [-0.2 - 0.7 * shift / scale, 0.7 / scale, 0.4]
    moved = mrf.bound(regression(scale * HEIGHT + shift), theta, method, 0.03, seed=0)
    units = np.array([abs(scale), 1])
    assert close(units * moved.std[1:], exact.std[1:], units * moved.std_error[1:] + 1e-6, 4)


@pytest.mark.parametrize("scale", [1e4, 1e-4])
def test_a_posterior_and_a_plan_follow_the_units_of_the_weights(scale):
    plain, moved = (
        mrf.Model(GRID, 3, [mrf.Agreement(weights=np.full(len(GRID.edges), unit))])
        for unit in (1, scale)
    )
    data = mrf.sample(plain, 0.6, seed=0)
    first, second = (mrf.fit(model, data, "exchange", seed=0) for model in (plain, moved))
    assert close(scale * second.theta, first.theta, first.monte_carlo_error, 6)
    assert close(scale * second.stderr, first.stderr, first.stderr, 0.1)
    needed = mrf.plan(plain, 0.6, 0.03, seed=0).observations
    assert mrf.plan(moved, 0.6 / scale, 0.03 / scale, seed=0).observations == needed


@UNITS
@pytest.mark.parametrize("method", ["mle", "pseudolikelihood", "segment"])
def test_a_hidden_fit_follows_the_images_units(method, scale, shift):
    hidden = mrf.Hidden(mrf.ising(mrf.Lattice((24, 24))), mrf.Normal(shared_sd=True))
    image = mrf.sample(hidden, [0.6, 0, 1, 0.3], seed=0)[0]
    plain, moved = (
        mrf.segment(values, 2, seed=0).fit
        if method == "segment"
        else mrf.fit(hidden, values, method, seed=0)
        for values in (image, scale * image + shift)
    )
    means = np.sort((moved.theta[1:3] - shift) / scale)
    assert close(
        [moved.theta[0], *means, moved.theta[3] / abs(scale)], plain.theta, plain.stderr, 0.4
    )
    assert close(moved.stderr[[0, 3]] / [1, abs(scale)], *[plain.stderr[[0, 3]]] * 2, 0.25)


@UNITS
def test_a_gaussian_fit_follows_the_units_of_data_and_covariates(scale, shift):
    plain, moved = (
        mrf.car(GRID, {"one": np.ones(GRID.shape), "height": height})
        for height in (HEIGHT, scale * HEIGHT + shift)
    )
    data = mrf.sample(plain, [1, 0.5, 0.15, 2], seed=0)
    first, second = mrf.fit(plain, data), mrf.fit(moved, scale * data + shift)
    limits = second.interval()[1:] / np.c_[[1, 1, scale**2]]
    assert close(limits, first.interval()[1:], first.stderr[1:, None])


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood"])
def test_a_fit_does_not_depend_on_the_names_of_labels_or_the_order_of_sites(method):
    data = mrf.sample(mrf.potts(mrf.Lattice((6, 7)), 3), 0.6, 5, seed=0).reshape(5, -1)
    edges, order = mrf.Lattice((6, 7)).edges, np.random.default_rng(0).permutation(42)
    plain = mrf.fit(mrf.potts(mrf.Graph(edges, 42), 3), data, method, seed=0)
    renamed = np.array(["oak", "ash", "elm"])[data[:, np.argsort(order)]]
    moved = mrf.fit(mrf.potts(mrf.Graph(order[edges], 42), 3), renamed, method, seed=0)
    assert close(moved.interval(), plain.interval(), plain.stderr)


@pytest.mark.parametrize("learn", [mrf.sparse_network, mrf.chow_liu, mrf.decomposable])
def test_a_structure_does_not_depend_on_the_order_or_coding_of_columns(learn):
    model = mrf.network([*"abcdef"], [("a", "b"), ("b", "c"), ("c", "d"), ("e", "f")])
    data = mrf.sample(model, [-0.5] * 6 + [1.5, -1, 1.2, 0.9], 1000, seed=0)
    frame = pd.DataFrame(data, columns=[*"abcdef"])
    plain, moved = learn(frame), learn(frame.assign(b=5 - 2 * frame.b)[[*"fdbeca"]])
    assert set(map(frozenset, moved.edges)) == set(map(frozenset, plain.edges))


def test_inference_follows_a_constant_factor_and_a_renaming_of_states():
    tables = np.random.default_rng(0).normal(size=(len(GRID.edges), 3, 3))
    plain, moved = (
        mrf.markov_network(
            [3] * GRID.size, list(zip(GRID.edges.tolist(), own, strict=True)), log=True
        )
        for own in (tables, tables[:, ::-1, ::-1] + 300)
    )
    shift = 300 * len(tables)
    assert mrf.log_partition(moved).value - shift == pytest.approx(mrf.log_partition(plain).value)
    assert mrf.marginals(moved).probabilities[:, ::-1] == pytest.approx(
        mrf.marginals(plain).probabilities
    )
    assert np.array_equal(2 - mrf.most_likely(moved).labels, mrf.most_likely(plain).labels)
