import json
import pickle
from pathlib import Path as File

import numpy as np
import pandas as pd
import pytest
from latent_oracles import Path, random_map, structure_matrix
from scipy import optimize, stats

import mrfisher as mrf
from mrfisher.runtime import elementary

MAPS = File(__file__).parents[3] / "shared" / "data" / "maps"
needs_maps = pytest.mark.skipif(not MAPS.exists(), reason="The reference data are absent.")
GRAPH = random_map(40, np.random.default_rng(0))
X = np.c_[np.ones(40), np.random.default_rng(1).normal(size=40)]
STRUCTURES = "leroux", "bym2", "intrinsic", "scaled", "proper", "degree", "sar"


def normal_case(structure):
    field = mrf.car(GRAPH, X, structure)
    rho = [0.7 * field.rho_range[1]] * ("rho" in field.names)
    if structure == "bym2":
        return field, np.array([1, -2, *rho, 2])
    return mrf.Hidden(field, mrf.Normal()), np.array([1, -2, *rho, 2, 0.8])


def covariance(structure, theta):
    own, noise = (theta[2:], 0) if structure == "bym2" else (theta[2:-1], theta[-1])
    return own[-1] * structure_matrix(GRAPH, structure, *own[:-1]) + noise**2 * np.eye(40)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_normal_responses_agree_with_dense_algebra(structure):
    model, theta = normal_case(structure)
    exact, steps = covariance(structure, theta), 1e-6 * np.eye(len(theta))
    inverse = np.linalg.inv(exact)
    slopes = [covariance(structure, theta + h) - covariance(structure, theta - h) for h in steps]
    changes = inverse @ np.array(slopes) / 2e-6
    fisher = np.einsum("iab,jba->ij", changes, changes) / 2
    fisher[:2, :2] = X.T @ inverse @ X
    assert mrf.bound(model, theta).fisher == pytest.approx(fisher, 1e-5)

    draws = mrf.sample(model, theta, 4000, seed=0)
    white = np.linalg.solve(np.linalg.cholesky(exact), (draws - X @ theta[:2]).T)
    assert abs(white @ white.T / 4000 - np.eye(40)).max() < 6 / np.sqrt(4000)

    data, seen = draws[:8], np.arange(40) % 7 > 0
    data[:, ~seen] = np.nan
    result = mrf.fit(model, data)

    def value(at):
        law = stats.multivariate_normal(X[seen] @ at[:2], covariance(structure, at)[seen][:, seen])
        return law.logpdf(data[:, seen]).sum()

    assert result.log_likelihood == pytest.approx(value(result.theta), abs=1e-4)
    top = optimize.minimize(lambda at: -value(at), result.theta, bounds=model.limits * 0.999)
    assert -top.fun < result.log_likelihood + 1e-4


def test_the_simulated_bound_of_a_large_field_agrees_with_the_dense_one():
    model = mrf.Hidden(mrf.car(mrf.Lattice((21, 21)), structure="leroux"), mrf.Normal())
    exact = mrf.bound(model, theta := [0, 0.9, 2, 0.5])
    found = mrf.bound(model, theta, "monte-carlo", rtol=0.05, seed=0)
    assert (abs(found.std - exact.std) < 4 * found.std_error + 2e-3 * exact.std).all()


def test_reml_maximises_the_restricted_likelihood():
    model, theta = normal_case("scaled")
    data = mrf.sample(model, theta, seed=3)[0]
    contrasts = np.linalg.svd(X)[0][:, 2:].T

    def loss(own):
        spread = contrasts @ covariance("scaled", [0, 0, *own]) @ contrasts.T
        return -stats.multivariate_normal(cov=spread).logpdf(contrasts @ data)

    top = optimize.minimize(loss, theta[2:], bounds=[(0, 99)] * 2).x
    assert mrf.fit(model, data, reml=True).theta[2:] == pytest.approx(top, abs=5e-3)


def test_an_intrinsic_field_seen_directly():
    model = mrf.car(path := mrf.Lattice(30), structure="intrinsic")
    data = mrf.sample(model, [5, 2], seed=0)[0]
    result = mrf.fit(model, data)
    assert result.theta == pytest.approx([5, np.mean(np.diff(data) ** 2)], 1e-3)
    law = stats.multivariate_normal(
        cov=result.theta[1] * structure_matrix(path, "intrinsic"), allow_singular=True
    )
    assert result.log_likelihood == pytest.approx(law.logpdf(data - data.mean()), abs=1e-3)
    with pytest.raises(mrf.NoEstimateError, match="sums to 0"):
        mrf.fit(mrf.car(GRAPH, structure="intrinsic"), X[:, 1])


@pytest.mark.parametrize("is_binomial", [False, True])
def test_sparse_counts_reach_the_exact_maximum(is_binomial):
    path = Path(np.full(200, 2 if is_binomial else 0.4), is_binomial, "proper")
    data = mrf.sample(path.model, [-0.3, 0.45, 1], 2, seed=1)
    data[0, ::9] = np.nan
    result = mrf.fit(path.model, data, seed=0)
    assert (result.monte_carlo_error < 0.025 * result.stderr).all()
    assert (abs(result.theta - path.maximum(data, result)) < 4 * result.monte_carlo_error).all()
    exact = path.log_likelihood(data, result.theta).sum()
    assert abs(result.log_likelihood - exact) < 4 * result.log_likelihood_error < 0.5
    steps = 0.01 * np.diag(result.stderr)
    falls = [
        path.scores(data, result.theta - h) - path.scores(data, result.theta + h) for h in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.linalg.solve(2 * steps, np.sum(falls, axis=2)))))
    assert result.stderr == pytest.approx(errors, rel=0.04)

    eta, chances = path.marginals(data[0], result.theta)
    rates = 1 / (1 + np.exp(-eta)) if is_binomial else np.exp(eta)
    found = mrf.Dataset(path.model, data[0], ()).predict(result.theta, True, threshold=0.5)
    assert found.iloc[:, 0].to_numpy() == pytest.approx(chances @ rates, rel=0.03)
    above = [
        1 - np.interp(np.interp(0.5, rates, eta), eta, own.cumsum() - own / 2) for own in chances
    ]
    assert found["exceedance"].to_numpy() == pytest.approx(above, abs=0.015)


def test_the_bound_of_counts_agrees_with_a_sum_over_all_data():
    path, theta = Path(np.array([1, 2, 3, 1]), True, "leroux"), np.array([-0.3, 0.7, 1.5])
    found = mrf.bound(path.model, theta, samples=8000, seed=0)
    assert (abs(found.fisher - path.information(theta)) < 4 * found.fisher_error).all()
    assert (np.diag(found.fisher_error) < 0.03 * np.diag(found.fisher)).all()


def test_with_no_extra_variance_it_is_poisson_regression():
    data = np.full(40, 6.0)
    result = mrf.fit(mrf.Hidden(mrf.car(GRAPH, structure="bym2"), mrf.Poisson(2)), data, seed=0)
    assert result.theta[[0, 2]] == pytest.approx([np.log(3), 0], abs=1e-4)
    assert result.stderr[0] == pytest.approx(240**-0.5, 1e-2)
    assert result.log_likelihood == pytest.approx(40 * stats.poisson.logpmf(6, 6))
    assert result.interval()[1].tolist() == [0, 1] and result.interval()[2, 0] == 0
    assert '"variance" lies on its boundary' in str(result)
    assert pickle.loads(pickle.dumps(result)).interval(0.9)[2, 1] < result.interval()[2, 1]


def test_wildly_uneven_counts_give_their_own_rates():
    random = np.random.default_rng(0)
    exposure = random.lognormal(8, 2, 40)
    model = mrf.Hidden(mrf.car(GRAPH, X, "scaled"), mrf.Poisson(exposure))
    data = mrf.sample(model, [0, 0.3, 3], seed=0)[0]
    data[exposure.argmax()] = 0
    dataset = mrf.Dataset(model, data, ())
    risks = dataset.predict(dataset.fit(seed=0), True)["risk"].to_numpy()
    assert (abs(risks * exposure - data) < 30 + np.sqrt(data)).all()


@pytest.mark.parametrize(
    "emission, data, error",
    [
        (mrf.Poisson(), np.zeros(40), "No estimate"),
        (mrf.Poisson(), np.full(40, 0.5), "whole numbers"),
        (mrf.Poisson(np.arange(40)), np.ones(40), "site 0 has 1"),
        (mrf.Poisson(-1), None, "exposure must be"),
        (mrf.Binomial(3), np.full(40, 4), "exceed its trials"),
        (mrf.Binomial(np.ones(39)), None, "each of 40 sites"),
        (mrf.Gamma(), None, "seen through Poisson"),
    ],
)
def test_bad_input_is_named(emission, data, error):
    with pytest.raises(ValueError, match=error):
        mrf.fit(mrf.Hidden(mrf.car(GRAPH), emission), data)


@pytest.mark.slow
def test_binomial_counts_over_labels():
    model = mrf.Hidden(mrf.ising(mrf.Lattice((24, 24))), mrf.Binomial(12))
    result = mrf.fit(model, mrf.sample(model, theta := [0.5, 0.2, 0.7], seed=0), seed=0)
    assert (abs(result.theta - theta) < 4 * result.stderr).all()
    values = np.arange(13.0)[:, None]
    exact = stats.binom.logpmf(values, 12, theta[1:]).T
    assert model.emission.log_densities(values, np.array(theta[1:]), 2) == pytest.approx(exact)


def test_the_vector_exp_and_log():
    values = np.random.default_rng(0).normal(0, 100, (3, 333))
    assert elementary.exp(values.T) == pytest.approx(np.exp(values.T), 1e-12)
    assert elementary.log(np.exp(values)) == pytest.approx(values, 1e-13)


def assert_matches(result, known):
    assert (abs(result.theta - known["theta"]) < 0.1 * np.array(known["errors"])).all()
    assert result.stderr == pytest.approx(known["errors"], rel=0.06)
    gap = abs(result.log_likelihood - known["log_likelihood"])
    assert gap < 4 * result.log_likelihood_error + 0.005


@needs_maps
@pytest.mark.parametrize(
    "key, structure",
    [
        ("leroux",) * 2,
        ("icar", "intrinsic"),
        ("icar_joined", "intrinsic"),
        ("icar_scaled", "scaled"),
    ],
)
def test_lip_cancer(key, structure):
    edges = pd.read_csv(MAPS / "lip_edges.csv").to_numpy().tolist()
    graph = mrf.Graph(edges + [[2, 5], [5, 7], [0, 10]] * (key == "icar_joined"), 56)
    formula = "cases ~ I(aff / 10) + offset(log(expected))"
    dataset = mrf.areal(formula, MAPS / "lip.csv", graph, "id", structure=structure)
    known = json.loads((MAPS / "maps.json").read_text())["lip"][key]["true"]
    assert_matches(dataset.fit(seed=0), known)
    found = dataset.predict(known["theta"], True)
    for area, own in known.get("risks", {}).items():
        exact = [own[name] for name in ("mean", "median", "low", "high", "above_one")]
        assert found.iloc[int(area)].tolist() == pytest.approx(exact, 0.006, 0.002)


@needs_maps
def test_bym2_inside_its_range_and_on_its_boundary():
    table = pd.read_csv(MAPS / "ny8.csv").assign(cases=lambda own: own.TRACTCAS // 1)
    table["expected"] = table.POP8 * 552 / table.POP8.sum()
    graph = mrf.read_graph(MAPS / "ny8_edges.csv")
    formula = "cases ~ PEXPOSURE + offset(log(expected))"
    known = json.loads((MAPS / "maps.json").read_text())["ny8"]["poisson_bym2"]["true"]
    assert_matches(mrf.areal(formula, table, graph, "id", structure="bym2").fit(seed=0), known)
    graph = mrf.Graph(pd.read_csv(MAPS / "lip_edges.csv").to_numpy(), 56)
    formula = "cases ~ aff + offset(log(expected))"
    result = mrf.areal(formula, MAPS / "lip.csv", graph, "id", structure="bym2").fit(seed=0)
    assert result.theta[2] == result.interval()[2, 1] == 1 and "boundary" in str(result)


@needs_maps
@pytest.mark.slow
def test_the_known_chains_and_their_information():
    known = json.loads((MAPS / "latent.json").read_text())
    laws = {"poisson": mrf.Poisson(), "bernoulli": mrf.Binomial(), "normal": mrf.Normal()}
    for own in known["fits"]:
        model = mrf.Hidden(mrf.car(mrf.Lattice(5000)), laws[own["response"]])
        data = np.loadtxt(MAPS / own["file"], skiprows=1)
        assert_matches(mrf.fit(model, data, seed=0), own["true"])
    for own in known["information"]:
        theta = np.append(own["theta"][:3], np.sqrt(own["theta"][3:]))
        slopes = np.append(np.ones(3), 2 * theta[3:])
        found = mrf.bound(
            mrf.Hidden(mrf.car(mrf.Lattice(50)), laws[own["response"]]), theta, seed=1
        )
        gaps = abs(found.fisher - own["fisher"] * np.outer(slopes, slopes))
        assert (gaps < 4 * np.hypot(found.fisher_error, own.get("fisher_error", 1e-6))).all()


@pytest.mark.slow
def test_both_estimators_of_the_information_agree(monkeypatch):
    from mrfisher.gaussian.latent import information

    model = mrf.Hidden(
        mrf.car(random_map(120, np.random.default_rng(0)), None, "bym2"), mrf.Poisson()
    )
    first = mrf.bound(model, theta := [0.5, 0.7, 0.6], seed=0)
    monkeypatch.setattr(information, "_MOST_FOR_PRODUCTS", 0)
    second = mrf.bound(model, theta, seed=0)
    assert (abs(first.std - second.std) < 4 * np.hypot(first.std_error, second.std_error)).all()


def test_quadratic_limits_on_a_boundary_agree_with_the_profile():
    model = mrf.car(mrf.Lattice((40, 40)), structure="bym2")
    data = np.sin(np.arange(40) / 5)[:, None] / 2 + mrf.sample(model, [0, 1, 1], seed=1)[0]
    data[0, 0] = np.nan
    result = mrf.fit(model, data, check=False)
    profile = result._profile
    assert result.theta[1] == 1 and profile._is_quadratic
    for index, side in (1, -1), (2, -1), (2, 1):
        exact = profile._reach(index, side, 2)
        assert profile._quadratic_reach(index, side, 2) == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize("structure", ["bym2", "scaled"])
def test_a_fit_does_not_climb_the_spike_where_the_noise_vanishes(structure):
    model = mrf.car(mrf.Lattice((7, 8)), structure=structure)
    theta = [1, 0.7, 1] if structure == "bym2" else [1, 0.7, 0.5]
    model = model if structure == "bym2" else mrf.Hidden(model, mrf.Normal())
    fits = [mrf.fit(model, own) for own in mrf.sample(model, theta, 10, seed=0)]
    assert {own.method for own in fits} == {"mle", "reml"}
    limits = np.array([own.interval() for own in fits])
    assert np.isfinite(limits).all()
    assert ((limits[..., 0] <= theta) & (theta <= limits[..., 1])).mean(axis=0).min() >= 0.8


def test_the_p_value_of_a_rho_whose_interval_reaches_0():
    model = mrf.Hidden(mrf.car(GRAPH, structure="leroux"), mrf.Poisson(20))
    result = mrf.fit(model, mrf.sample(model, [0, 0.3, 0.3], seed=0), seed=0)
    p_value = result.p_values[1]
    assert result.interval(1 - p_value / 1.2)[1, 0] == 0 < result.interval(1 - 1.2 * p_value)[1, 0]
    assert p_value > 0.06
