import numpy as np
import pytest
from oracles import enumerated, torus
from scipy import stats

import mrfisher as mrf
from mrfisher.bounds.prior_information import prior_information

SINE_SQUARED = stats.cosine(loc=0.75, scale=1.5 / (2 * np.pi))


@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_the_reference_value(method):
    result = mrf.bayesian_bound(mrf.ising(torus(32)), SINE_SQUARED, method, seed=0)
    assert abs(result.covariance[0, 0] - 1.0401664e-3) < 3 * result.covariance_error[0, 0]
    assert result.covariance[0, 0] == pytest.approx(
        1.0401664e-3, rel=1e-3 if method == "auto" else 0.01
    )


@pytest.mark.parametrize(
    "prior, information",
    [
        (stats.norm(3, 0.5), 4),
        (SINE_SQUARED, (2 * np.pi / 1.5) ** 2),
        (stats.beta(3, 3), 40),
        (stats.laplace(), 1),
        (stats.gamma(5), 1 / 3),
        (stats.cauchy(), 1 / 2),
    ],
)
def test_a_priors_own_information(prior, information):
    assert prior_information(prior, "θ").value == pytest.approx(information, rel=1e-3)


@pytest.mark.parametrize(
    "prior", [stats.uniform(0, 1.5), stats.triang(0.5), stats.expon(), stats.beta(2, 2)]
)
def test_a_prior_with_infinite_information_is_refused_with_an_alternative(prior):
    with pytest.raises(ValueError, match=r"does not hold.*scipy\.stats\.cosine\("):
        mrf.bayesian_bound(mrf.ising(torus(4)), prior)


def test_two_parameters_against_quadrature():
    model = mrf.Model(mrf.Lattice((2, 3)), 2, [mrf.Agreement(), mrf.Count(1)])
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    expected = sum(
        u * v / (2 * np.pi) * enumerated(model, [0.5 + 0.3 * a, 0.2 + 0.4 * b]).fisher
        for a, u in zip(nodes, weights, strict=True)
        for b, v in zip(nodes, weights, strict=True)
    )
    exact = np.linalg.inv(10 * expected + np.diag([0.3**-2, 0.4**-2]))
    result = mrf.bayesian_bound(
        model, [stats.norm(0.5, 0.3), stats.norm(0.2, 0.4)], observations=10, seed=0
    )
    assert (abs(result.covariance - exact) < 4 * result.covariance_error).all()
    assert (np.diag(result.covariance_error) <= 0.01 * np.diag(result.covariance)).all()


@pytest.mark.parametrize("prior", [stats.cosine(1, 0.3), stats.cauchy()])
def test_a_hub_does_not_freeze_the_rest(prior):
    star = mrf.ising(mrf.Graph([(0, leaf) for leaf in range(1, 201)]))
    thetas = np.linspace(-40, 40, 80_001)
    exact = 200 * np.trapezoid(prior.pdf(thetas) * stats.logistic.pdf(thetas), thetas)
    assert mrf.bayesian_bound(star, prior).expected_fisher[0, 0] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_ridge_where_an_ordered_field_changes_sign_is_found(seed):
    model = mrf.Model(mrf.Lattice((4, 200)), 2, [mrf.Count(1), mrf.Agreement()])
    field, coupling = stats.cosine(0.1, 0.16), stats.cosine(2.5, 0.02)
    cuts = np.sinh(np.linspace(*np.arcsinh(1000 * np.array(field.support())), 100)) / 1000
    means = [mrf.bound(model, [cut, 2.5], "exact").mean[0] for cut in cuts]
    exact = field.pdf((cuts[1:] + cuts[:-1]) / 2) @ np.diff(means)
    found = mrf.bayesian_bound(model, [field, coupling], seed=seed)
    assert found.expected_fisher[0, 0] == pytest.approx(exact, rel=0.01)


def test_a_ridge_that_nearly_follows_one_axis_is_crossed_along_the_other():
    years = np.arange(2000.0, 2005)
    model = mrf.Model(mrf.Lattice((5,)), 2, [mrf.Count(1), mrf.Count(1, years)])
    found = mrf.bayesian_bound(model, [stats.norm(0, 10), stats.norm(0, 1)], seed=0)
    x = np.array([years**0, years])
    exact = np.linalg.inv(x * stats.norm(0, np.hypot(10, years)).pdf(0) @ x.T + found.prior_fisher)
    assert (abs(found.covariance - exact) < 3.5 * found.covariance_error).all()


def test_a_peak_far_out_in_the_prior_counts_with_many_observations():
    model = mrf.Model(mrf.Lattice((31,)), 2, [mrf.Agreement(weights=np.full(30, 100.0))])
    prior, thetas = stats.norm(1, 0.2), np.linspace(-1, 3, 40_001)
    exact = 3e5 * np.trapezoid(prior.pdf(thetas) * stats.logistic.pdf(100 * thetas), thetas)
    found = mrf.bayesian_bound(model, prior, observations=10_000)
    assert found.expected_fisher[0, 0] == pytest.approx(1e4 * exact, rel=0.01)


@pytest.mark.parametrize(
    "outlier, priors",
    [([1e4, 60], [stats.norm(0.5, 0.5), stats.norm(0, 0.3)]), ([1, 50], [stats.cauchy(0, 5)] * 2)],
    ids=["an oblique ridge", "vague priors"],
)
@pytest.mark.slow
def test_a_logistic_regression_against_quadrature(outlier, priors):
    x = np.vstack([outlier, np.random.default_rng(0).normal(size=(11, 2))])
    model = mrf.Model(mrf.Lattice((12,)), 2, [mrf.Count(1, weights) for weights in x.T])
    # Each site's log-odds have the same kind of law as the priors.
    is_normal, logits = priors[0].dist.name == "norm", np.linspace(-40, 40, 8001)
    laws = (
        stats.norm(x[:, :1] / 2, np.hypot(*(x * [0.5, 0.3]).T)[:, None])
        if is_normal
        else stats.cauchy(0, 5 * abs(x).sum(axis=1)[:, None])
    )
    variances = np.trapezoid(laws.pdf(logits) * stats.logistic.pdf(logits), logits)
    found = mrf.bayesian_bound(model, priors, rtol=0.03, observations=100, seed=0)
    exact = np.linalg.inv(100 * x.T * variances @ x + found.prior_fisher)
    assert (abs(found.covariance - exact) < 3.5 * found.covariance_error).all()


@pytest.mark.slow
def test_a_ridge_shows_through_noise():
    """The image still shows which colour fills the field, which is nearly all there is to see."""
    model = mrf.Model(mrf.Lattice((3, 60)), 2, [mrf.Count(1), mrf.Agreement()])
    priors = [stats.cosine(0.2, 0.3), stats.cosine(2.5, 0.02)]
    labels = mrf.bayesian_bound(model, priors, seed=0).expected_fisher[0, 0]
    priors += [stats.cosine(value, 0.001) for value in (0, 1, 0.1)]
    found = mrf.bayesian_bound(mrf.Hidden(model, mrf.Normal(True)), priors, rtol=0.1, seed=0)
    assert found.expected_fisher[0, 0] == pytest.approx(labels, rel=0.05)


def test_a_ridge_that_the_probing_lines_miss_is_found_between_points(monkeypatch):
    model = mrf.Model(mrf.Lattice((3, 200)), 2, [mrf.Count(1), mrf.Agreement()])
    priors = [stats.cosine(0.1, 0.3), stats.cosine(3, 0.02)]
    probed = mrf.bayesian_bound(model, priors, seed=0)
    monkeypatch.setattr("mrfisher.bounds.prior_average._axes_with_ridges", lambda *_: [])
    found = mrf.bayesian_bound(model, priors, seed=1)
    assert found.expected_fisher[0, 0] == pytest.approx(probed.expected_fisher[0, 0], rel=0.02)
