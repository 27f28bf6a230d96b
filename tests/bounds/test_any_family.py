from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from oracles import errors_apart
from scipy import signal, special

import mrfisher as mrf


def metropolis(x, theta, rng):
    new = x + 2 * rng.normal()
    return new if np.log(rng.random()) < theta[0] * (abs(new) - abs(x)) else x


LAWS = {
    "normal": (
        mrf.ExponentialFamily(
            lambda x: [x, x * x],
            lambda t, rng: rng.normal(-t[0] / t[1] / 2, (-2 * t[1]) ** -0.5),
            parameters=2,
        ),
        [1, -0.5],
        [[1, 2], [2, 6]],
    ),
    "laplace": (
        mrf.ExponentialFamily(abs, kernel=metropolis, start=lambda rng: 9 * rng.normal()),
        -0.8,
        1 / 0.64,
    ),
    "gamma": (
        mrf.ExponentialFamily(
            lambda x: [np.log(x), -x],
            lambda t, rng: rng.gamma(t[0], 1 / t[1]),
            parameters=["shape", "rate"],
        ),
        [3, 2],
        [[special.polygamma(1, 3), -1 / 2], [-1 / 2, 3 / 4]],
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_algorithm_one_matches_known_laws(name):
    family, theta, fisher = LAWS[name]
    result = mrf.bound(family, theta, rtol=0.02, seed=0)
    assert errors_apart(result, fisher) < 4 and result.relative_error <= 0.02
    assert mrf.sample(family, theta, 100, seed=0).shape == (100,)


def test_algorithm_one_matches_a_gaussian_field():
    field = mrf.Gaussian(mrf.car(mrf.Lattice((4, 5))).pencils.matrices)
    links, is_black = (
        -field.pencils.matrices[1].toarray(),
        np.indices((4, 5)).sum(axis=0).ravel() % 2,
    )

    def gibbs(x, theta, rng):
        for color in 0, 1:
            x = np.where(
                is_black == color,
                (theta[1] * links @ x + theta[0] ** 0.5 * rng.normal(size=20)) / theta[0],
                x,
            )
        return x

    family = mrf.ExponentialFamily(
        lambda x: [-x @ x / 2, x @ links @ x / 2],
        None,
        gibbs,
        lambda rng: 5 * rng.normal(size=20),
        2,
    )
    exact = mrf.bound(field, [2, 0.45])
    assert (
        errors_apart(mrf.bound(family, [2, 0.45], rtol=0.02, seed=0), exact.fisher, exact.mean) < 4
    )


def test_a_stuck_kernel_is_caught():
    family = mrf.ExponentialFamily(
        abs, kernel=lambda x, theta, rng: x, start=lambda rng: rng.normal()
    )
    with pytest.raises(mrf.ConvergenceError, match="did not mix"):
        mrf.bound(family, -1, seed=0, max_seconds=1)


def chains(seed, shape=(4, 5000), memory=0.9):
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 200)) * np.sqrt(
        1 - memory**2
    )
    return signal.lfilter([1], [1, -memory], noise)[:, 200:]


@pytest.mark.parametrize("shape, memory", [((4, 5000), 0.9), ((1, 20_000), 0.9), ((1, 400), 0)])
def test_errors_from_correlated_draws_are_true(shape, memory):
    results = []
    for seed in range(300):
        with suppress(mrf.ConvergenceError):  # R-hat passes 1.01 by chance in a few short runs.
            results.append(mrf.bound_from_draws(chains(seed, shape, memory)[..., None]))
    assert len(results) > 270
    covered = np.mean([abs(r.fisher - 1) < 1.96 * r.fisher_error for r in results])
    assert 0.91 <= covered <= 0.985


def test_every_form_of_draws_gives_the_same_bound(tmp_path):
    a, b = chains(0), chains(1)
    expected = mrf.bound_from_draws(np.stack([a, b], axis=-1)).covariance
    table = pd.DataFrame(
        {
            "Chain": np.arange(20_000) // 5000,
            "draw": np.arange(20_000) % 5000,
            "a": a.ravel(),
            "b": b.ravel(),
        }
    )
    table.to_csv(tmp_path / "d.csv", index=False, sep=";", decimal=",")
    posterior = type("InferenceData", (), {"posterior": {"a": a, "b": b}})
    for given in (
        table.sample(frac=1, random_state=0),
        tmp_path / "d.csv",
        posterior,
        {"v": np.stack([a, b], -1)},
    ):
        assert mrf.bound_from_draws(given).covariance == pytest.approx(expected)


@pytest.mark.parametrize(
    "draws",
    [
        chains(0) + np.c_[[0, 0, 0, 1.0]],
        chains(0, (1, 2000), 0.999),
        chains(0) + np.linspace(3, 0, 5000),
        np.ones(500),
    ],
)
def test_draws_that_have_not_mixed_are_refused(draws):
    with pytest.raises(mrf.ConvergenceError):
        mrf.bound_from_draws(draws)


def test_functions_and_nuisances():
    family, theta, _ = LAWS["gamma"]
    result = mrf.bound(family, theta, seed=1, observations=10)
    mean = result.of(lambda t: t[0] / t[1], "mean")
    assert (
        mean.theta == pytest.approx(1.5)
        and abs(mean.covariance - 0.075) < 4 * mean.covariance_error
    )
    assert result.of("rate").covariance == pytest.approx(result.covariance[1, 1])
    assert result.of("rate").covariance_error == pytest.approx(
        result.covariance_error[1, 1], rel=0.01
    )
    assert result.knowing("shape").covariance == pytest.approx(1 / result.fisher[1, 1])
    assert result.of([[1, -1]]).covariance == pytest.approx([1, -1] @ result.covariance @ [1, -1])
