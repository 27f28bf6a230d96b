import json

import numpy as np
import pytest
from oracles import SHARED, enumerated, needs_shared, torus
from scipy import ndimage
from zoo import ZOO

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model

DATA = SHARED / "data"


def autologistic_on(shape):
    return Model(Lattice(shape), 2, [Count(1), Agreement()])


@pytest.mark.parametrize("name", ["potts", "mixed signs", "weighted", "triple tables", "islands"])
def test_the_estimate_matches_the_mean_and_has_the_exact_errors(name):
    model, theta = ZOO[name]
    data = mrf.sample(model, theta, size=60, seed=0)
    result = mrf.fit(model, data)
    exact, seen = enumerated(model, result.theta), model.statistics(data)
    assert exact.mean == pytest.approx(seen.mean(axis=0), abs=1e-5)
    assert result.covariance == pytest.approx(np.linalg.inv(60 * exact.fisher), rel=2e-3, abs=1e-6)
    assert result.log_likelihood == pytest.approx(
        (seen @ result.theta - exact.log_c).sum(), abs=1e-6
    )


@pytest.mark.parametrize("shape, observations", [((16, 16), 1), ((6, 6), 300), ((200, 200), 1)])
@pytest.mark.slow
def test_the_monte_carlo_error_is_true_and_apart(shape, observations):
    model = autologistic_on(shape)
    data = mrf.sample(model, [-0.2, 0.5], observations, seed=1)
    exact = mrf.fit(model, data)
    fits = [mrf.fit(model, data, engine="monte-carlo", seed=seed) for seed in range(12)]
    z = np.array([(fit.theta - exact.theta) / fit.monte_carlo_error for fit in fits])
    assert 0.4 < np.sqrt((z**2).mean()) < 1.5
    assert all((fit.monte_carlo_error < 0.2 * exact.stderr).all() for fit in fits)
    assert fits[0].stderr == pytest.approx(exact.stderr, rel=0.08)
    gap, error = fits[0].log_likelihood - exact.log_likelihood, fits[0].log_likelihood_error
    assert abs(gap) < 4 * error + 0.05 and error < 0.7


def test_a_sampled_fit_of_many_parameters_matches_the_exact_one():
    model = mrf.network(12)
    data = mrf.sample(model, np.random.default_rng(0).normal(size=78) / 4, size=800, seed=0)
    exact, sampled = mrf.fit(model, data), mrf.fit(model, data, engine="monte-carlo", seed=0)
    assert 0.5 < np.std((sampled.theta - exact.theta) / sampled.monte_carlo_error) < 1.5
    assert sampled.stderr == pytest.approx(exact.stderr, rel=0.07)


@needs_shared
def test_endive():
    data = np.loadtxt(DATA / "endive_grid.csv", delimiter=",")
    result = mrf.fit(autologistic_on(data.shape), data)
    assert result.theta == pytest.approx([-0.75092, 0.40222], abs=2e-5)
    assert result.stderr == pytest.approx([0.09832, 0.04365], abs=2e-5)
    assert result.log_likelihood == pytest.approx(-1041.56695, abs=2e-5)


@needs_shared
def test_wenchuan():
    table = mrf.read_table(DATA / "wenchuan.csv").dropna() >= 3
    result = mrf.fit(mrf.network(table.columns), table[table.columns[::-1]])
    known = json.loads((SHARED / "reference" / "wenchuan_mle.json").read_text())
    assert result.theta == pytest.approx(known["theta"], abs=1e-5)
    assert result.stderr == pytest.approx(known["stderr"], abs=5e-5)
    assert result.log_likelihood == pytest.approx(known["log_likelihood"], abs=1e-6)


def test_spins_are_the_same_network_in_other_coordinates():
    data = mrf.sample(mrf.network(4), np.linspace(-0.5, 0.5, 10), size=300, seed=0)
    plain, spins = mrf.fit(mrf.network(4), data), mrf.fit(mrf.network(4, spins=True), 2 * data - 1)
    assert spins.theta[4:] == pytest.approx(plain.theta[4:] / 4, abs=1e-6)
    assert spins.log_likelihood == pytest.approx(plain.log_likelihood)
    assert spins.coding == ("-1", "1")


def test_a_smooth_image_fails_the_check_and_gets_robust_errors():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(96, 96)), 2) > 0
    for method in "mle", "pseudolikelihood":
        result = mrf.fit(mrf.ising(Lattice(image.shape)), image, method)
        assert not result.check.passed and "NOT a sample" in str(result)
        assert (result.robust_stderr >= result.stderr).all()
    assert mrf.fit(mrf.ising(Lattice(image.shape)), image, check=False).check is None


def test_robust_intervals_cover_where_the_models_own_do_not():
    """Patches that share a hidden rate, fitted as independent sites."""
    model, rng = Model(Lattice((96, 96)), 2, [Count(1)]), np.random.default_rng(0)
    rates = np.kron(rng.uniform(0.1, 0.9, (100, 32, 32)), np.ones((3, 3)))
    fits = [mrf.fit(model, field) for field in rng.random(rates.shape) < rates]
    assert np.mean([abs(fit.theta) < 1.96 * fit.stderr for fit in fits]) < 0.85
    assert np.mean([fit.interval()[0, 0] < 0 < fit.interval()[0, 1] for fit in fits]) > 0.9


def test_the_check_names_a_missing_term():
    terms = [Agreement([(0, 1)]), Agreement([(1, 0)])]
    data = mrf.sample(Model(torus(64), 2, terms), [0.1, 0.7], seed=0)
    assert "between directions" in mrf.fit(mrf.ising(torus(64)), data).check.finding
    assert mrf.fit(Model(torus(64), 2, terms), data).check.passed


def test_results_print_plot_and_convert(tmp_path):
    model = autologistic_on((12, 12))
    result = mrf.fit(model, mrf.sample(model, [0, 0.4], seed=0))
    record = json.loads(result.to_json())
    assert record["interval"] == result.interval(0.95).tolist() and record["method"] == "mle"
    assert np.diff(result.interval(0.5))[:, 0] == pytest.approx(1.349 * result.stderr, rel=1e-3)
    assert list(result.plot(tmp_path / "fit.png").lines[0].get_xdata()) == list(result.theta)
    assert "Log-likelihood" in repr(result)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "guess"}, "one of mle"),
        ({"draws": 10}, "draws goes with method exchange"),
        ({"penalty": -1}, "0 or more"),
        ({"engine": "steam"}, "engine must be"),
        ({"method": "abc", "prior": 3}, "scipy.stats"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit(mrf.ising(torus(4)), np.eye(4), **options)
