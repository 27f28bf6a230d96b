import json

import numpy as np
import pytest
from oracles import SHARED, needs_shared, newton_check, noisy_log_likelihoods, slopes
from scipy import stats

import mrfisher as mrf


class Laplace(mrf.Emission):
    parameters, shared = {"median": (-np.inf, np.inf)}, {"scale": (0, np.inf)}

    def law(self, median, scale):
        return stats.laplace(median, scale)


class Overdispersed(mrf.Emission):
    parameters, shared = {"mean": (0, np.inf)}, {"size": (0, np.inf)}

    def law(self, mean, size):
        return stats.nbinom(size, size / (size + mean))


def two_channels(values, psi):
    deviations, correlation = psi[4:6], psi[6]
    covariance = np.outer(deviations, deviations) * [[1, correlation], [correlation, 1]]
    return np.stack(
        [stats.multivariate_normal(m, covariance).logpdf(values) for m in psi[:4].reshape(2, 2)], -1
    )


def two_t_channels(values, psi):
    laws = [
        stats.multivariate_t(m, np.diag(s**2), 5) for m, s in psi.reshape(2, 2, 2).swapaxes(0, 1)
    ]
    return np.stack([law.logpdf(values) for law in laws], -1)


LAWS = {  # The emission, its parameters, and SciPy's log-density for each class.
    "gamma": (mrf.Gamma(), [1, 5, 3], lambda y, p: stats.gamma.logpdf(y, p[2], 0, p[:2] / p[2])),
    "known shape": (mrf.Gamma(2), [1, 7], lambda y, p: stats.gamma.logpdf(y, 2, 0, p / 2)),
    "rayleigh": (mrf.Rayleigh(), [1, 4], lambda y, p: stats.rayleigh.logpdf(y, 0, p)),
    "rician": (mrf.Rician(), [2, 5, 1], lambda y, p: stats.rice.logpdf(y, p[:2] / p[2], 0, p[2])),
    "student": (mrf.StudentT(), [0, 2, 0.4, 0.6], lambda y, p: stats.t.logpdf(y, 4, p[:2], p[2:])),
    "student, 2": (mrf.StudentT(5, 2), [0, 0, 2, 1, 0.5, 0.6, 0.7, 0.4], two_t_channels),
    "full": (mrf.Normal(True, 2, "full"), [0, 0, 0.9, 0.1, 0.5, 0.6, 0.8], two_channels),
    "counts": (
        Overdispersed(),
        [2, 14, 6],
        lambda y, p: stats.nbinom.logpmf(y, p[2], p[2] / (p[2] + p[:2])),
    ),
}
BLOCK = mrf.ising(mrf.Lattice((2, 3)))
every_law = pytest.mark.parametrize("emission, psi, density", LAWS.values(), ids=LAWS)


def log_likelihoods(emission, density, images, theta):
    values = images.reshape(len(images), 6, emission.channels)
    return noisy_log_likelihoods(BLOCK, theta[:1], density(values, np.array(theta[1:], float)))


@every_law
def test_the_bound_is_the_variance_of_the_exact_score(emission, psi, density):
    hidden, theta = mrf.Hidden(BLOCK, emission), np.array([0.6, *psi])
    images = mrf.sample(hidden, theta, 20_000, seed=0)
    scores = slopes(lambda point: log_likelihoods(emission, density, images, point), theta)
    products = scores[:, None] * scores[:, :, None]
    found, noise = mrf.bound(hidden, theta, rtol=0.02, seed=0), products.std(axis=0) / 20_000**0.5
    assert (abs(found.fisher - products.mean(0)) < 4.5 * np.hypot(found.fisher_error, noise)).all()


@pytest.mark.parametrize("engine", ["exact", pytest.param("monte-carlo", marks=pytest.mark.slow)])
@every_law
def test_the_fit_maximises_the_exact_likelihood(emission, psi, density, engine):
    hidden = mrf.Hidden(BLOCK, emission)
    images = mrf.sample(hidden, [0.6, *psi], 100, seed=1)
    result = mrf.fit(hidden, images, engine=engine, seed=0)

    def total(point):
        return log_likelihoods(emission, density, images, point).sum()

    step, stderr = newton_check(total, result.theta)
    assert (abs(step) < 4 * result.monte_carlo_error + 0.02 * stderr).all() and result.check.passed
    assert result.stderr == pytest.approx(stderr, rel=0.03 if engine == "exact" else 0.12)
    assert abs(result.log_likelihood - total(result.theta)) < 4 * result.log_likelihood_error + 1e-3


@pytest.mark.slow
def test_a_law_with_a_kink_is_fitted_and_bounded():
    hidden, theta = mrf.Hidden(mrf.potts(mrf.Lattice((40, 40)), 3), Laplace()), [0.7, 0, 2, 4, 0.5]
    bound, image = mrf.bound(hidden, theta, rtol=0.05, seed=0), mrf.sample(hidden, theta, seed=0)
    for method in "mle", "pseudolikelihood":
        result = mrf.fit(hidden, image, method, seed=0)
        assert (abs(result.theta - theta) < 4 * result.stderr).all()
        assert result.stderr == pytest.approx(bound.std, rel=0.45)


@pytest.mark.parametrize(
    "name, cause", [("gamma", "skewed"), ("student", "tails"), ("full", "correlated")]
)
def test_the_check_of_fit_names_a_wrong_law(name, cause):
    (emission, psi, _), model = LAWS[name], mrf.ising(mrf.Lattice((64, 64)))
    image = mrf.sample(mrf.Hidden(model, emission), [0.8, *psi], seed=0)
    check = mrf.fit(mrf.Hidden(model, mrf.Normal(channels=emission.channels)), image, seed=0).check
    assert not check.passed and cause in check.finding


def test_bad_laws_and_impossible_values_are_named():
    class Unnormalised(Laplace):
        def log_density(self, values, median, scale):
            return -abs(values - median) / scale

    with pytest.raises(ValueError, match="integrates to 6"):
        mrf.bound(mrf.Hidden(BLOCK, Unnormalised()), [0.3, 0, 1, 3])
    with pytest.raises(ValueError, match="1 are 0 or less"):
        mrf.fit(mrf.Hidden(BLOCK, mrf.Gamma()), np.arange(6).reshape(2, 3))
    with pytest.raises(ValueError, match="positive definite"):
        mrf.bound(mrf.Hidden(BLOCK, mrf.Normal(True, 3, "full")), [0, *range(9), 0.9, 0.9, -0.9])


@needs_shared
@pytest.mark.parametrize("place", range(4))
def test_bounds_match_the_reference(place):
    case = json.loads((SHARED / "reference" / "emissions.json").read_text())[place]
    emission = [mrf.Gamma(), mrf.Rayleigh(), mrf.Rician(), mrf.Normal(True, 2, "full")][place]
    hidden = mrf.Hidden(mrf.potts(mrf.Lattice(case["sites"]), case["states"]), emission)
    found = mrf.bound(hidden, case["theta"], rtol=0.02, seed=0)
    errors = np.hypot(found.fisher_error, case["fisher_error"])
    assert (abs(found.fisher - case["fisher"]) < 4 * errors).all()
