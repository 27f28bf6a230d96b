import numpy as np
import pytest
from oracles import newton_check, noisy_log_likelihoods
from scipy import stats
from scipy.special import logsumexp

import mrfisher as mrf

A, B = mrf.Lattice((3, 4)), mrf.Lattice((2, 5), neighbors=8)
FIRST = mrf.Model(A, 2, [mrf.Agreement(), mrf.Count(1, name="first")])
SECOND = mrf.Model(B, 2, [mrf.Count(1, name="second"), mrf.Agreement()])
BOTH, THETA = mrf.pooled([FIRST, SECOND]), np.array([0.3, -0.2, 0.1])
NOISE = mrf.Normal(shared_sd=True)


def log_likelihood(model, theta, labels):
    log_c = mrf.log_partition(model.at(theta)).value
    return (model.statistics(labels) @ np.atleast_1d(theta) - log_c).sum()


def of_both(data):
    return lambda t: (
        log_likelihood(FIRST, t[:2], data[0]) + log_likelihood(SECOND, t[[2, 0]], data[1])
    )


@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_the_information_is_the_sum_of_the_parts(method):
    total = np.zeros((3, 3))
    total[:2, :2] += mrf.bound(FIRST, THETA[:2]).fisher
    total[np.ix_([2, 0], [2, 0])] += mrf.bound(SECOND, THETA[[2, 0]]).fisher
    found = mrf.bound(BOTH, THETA, method, seed=0)
    assert BOTH.names == ("agreement", "first", "second")
    assert (abs(found.fisher - total) <= 4 * found.fisher_error + 1e-9).all()
    assert found.relative_error <= 0.01


def test_a_part_need_not_tell_its_own_parameters_apart():
    def treated(graph, dose):
        dosed = mrf.Count(0, np.full(graph.shape, dose), "dose")
        return mrf.Model(graph, 2, [mrf.Count(1), dosed, mrf.Agreement()])

    models, theta = [treated(A, 1.0), treated(B, -2.0)], [0.2, 0.1, 0.3]
    found = mrf.bound(mrf.pooled(models), theta)
    fisher = mean = log_c = 0
    for model in models:
        size = model.graph.size
        labels = (np.arange(2**size)[:, None] >> np.arange(size)) % 2
        values = model.statistics(labels.reshape(-1, *model.graph.shape))
        chances = np.exp(values @ theta - logsumexp(values @ theta))
        fisher += np.cov(values.T, aweights=chances, bias=True)
        mean, log_c = mean + chances @ values, log_c + logsumexp(values @ theta)
    assert found.fisher == pytest.approx(fisher)
    assert [*found.mean, found.log_c] == pytest.approx([*mean, log_c])
    with pytest.raises(mrf.NotIdentifiableError, match="dose"):
        mrf.bound(mrf.pooled([treated(A, 1.0), treated(B, 1.0)]), theta)


@pytest.mark.parametrize("engine", ["auto", "monte-carlo"])
def test_the_fit_maximises_the_sum_of_the_likelihoods(engine):
    data = mrf.sample(BOTH, THETA, 12, seed=0)
    data[1] = data[1][:7]
    result = mrf.fit(BOTH, data, engine=engine, seed=0)
    step, stderr = newton_check(of_both(data), result.theta)
    assert (abs(step) < 4 * result.monte_carlo_error + 0.01 * stderr).all()
    assert result.stderr == pytest.approx(stderr, rel=0.05)
    gap = result.log_likelihood - of_both(data)(result.theta)
    assert abs(gap) < 4 * result.log_likelihood_error + 1e-5
    assert result.check.passed and result.observations == 19


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood", "exchange"])
def test_one_model_twice_is_a_stack(method):
    data = mrf.sample(FIRST, [0.3, -0.2], 80, seed=1)
    stacked = mrf.fit(FIRST, data, method, seed=0)
    pooled = mrf.fit(mrf.pooled([FIRST, FIRST]), [data[:40], data[40:]], method, seed=0)
    noise = np.hypot(stacked.monte_carlo_error, pooled.monte_carlo_error)
    assert (abs(pooled.theta - stacked.theta) < 4 * noise + 1e-4).all()
    assert pooled.stderr == pytest.approx(stacked.stderr, rel=0.01 if method == "mle" else 0.15)


def test_labelled_and_noisy_images_are_fitted_together():
    model = mrf.ising(mrf.Lattice((2, 4)))
    both = mrf.pooled([mrf.ising(A), mrf.Hidden(model, NOISE)])
    labels, images = mrf.sample(both, [0.4, 0, 1, 0.35], 15, seed=0)
    result = mrf.fit(both, [labels, images], seed=0)

    def total(theta):
        densities = stats.norm.logpdf(images.reshape(15, -1, 1), theta[1:3], theta[3])
        noisy = noisy_log_likelihoods(model, theta[:1], densities).sum()
        return noisy + log_likelihood(both.models[0], theta[:1], labels)

    step, stderr = newton_check(total, result.theta)
    assert (abs(step) < 0.02 * stderr).all() and result.stderr == pytest.approx(stderr, rel=0.02)
    assert result.log_likelihood == pytest.approx(total(result.theta), abs=1e-3)


def test_an_image_that_lacks_a_class_borrows_it():
    grids = mrf.Lattice((20, 24)), mrf.Lattice((16, 16))
    labels = [np.indices(grids[0].shape)[1] // 8, np.indices(grids[1].shape)[0] // 8 + 1]
    random = np.random.default_rng(0)
    images = [random.normal(own, 0.3) for own in labels]
    both = mrf.pooled([mrf.Hidden(mrf.potts(grid, 3), NOISE) for grid in grids])
    assert mrf.fit(both, images, seed=0, check=False).theta[1:] == pytest.approx(
        [0, 1, 2, 0.3], abs=0.08
    )


def test_gaussian_fields_with_their_own_covariates():
    random = np.random.default_rng(0)
    grids = mrf.Lattice((5, 6)), mrf.Lattice((7, 4))
    models = [
        mrf.car(grids[0]),
        mrf.car(grids[1], {"x": random.normal(size=28), "mean": np.ones(28)}),
    ]
    both = mrf.pooled(models)
    data = mrf.sample(both, [1, 0.15, 2, 0.5], 3, seed=0)
    data[0] = data[0][:2]
    result = mrf.fit(both, data)

    def total(theta):
        return sum(
            stats.multivariate_normal(
                model.covariates @ own[:-2], np.linalg.inv(model.precision(own).toarray())
            )
            .logpdf(values.reshape(len(values), -1))
            .sum()
            for model, own, values in zip(
                models, [theta[:3], theta[[3, 0, 1, 2]]], data, strict=True
            )
        )

    step, stderr = newton_check(total, result.theta)
    assert result.names == ("mean", "rho", "variance", "x") and (abs(step) < 0.01 * stderr).all()
    assert result.log_likelihood == pytest.approx(total(result.theta))
    low, high = result.interval().T
    assert (high - low) / 3.92 == pytest.approx(stderr, rel=0.2) and (low < result.theta).all()
    with pytest.raises(ValueError, match="its kind"):
        mrf.fit(mrf.pooled([models[0], FIRST]), [data[0], np.zeros(A.shape)])


def test_all_data_sets_share_one_coding():
    both = mrf.pooled([mrf.Model(g, 3, [mrf.Agreement(), mrf.Count(2)]) for g in (A, B)])
    data = mrf.sample(both, [0.2, 0], 4, seed=0)
    data[1] = np.minimum(data[1], 1)
    plain = mrf.fit(both, data).theta
    assert mrf.fit(both, [own + 1 for own in data]).theta == pytest.approx(plain)
    assert mrf.fit(both, [np.array([*"abc"])[own] for own in data]).theta == pytest.approx(plain)


def test_one_extreme_data_set_leaves_an_estimate_and_two_do_not():
    both = mrf.pooled([mrf.ising(A), mrf.ising(B)])
    mixed = mrf.sample(mrf.ising(B), 0.1, seed=0)[0]
    assert np.isfinite(mrf.fit(both, [np.zeros(A.shape), mixed]).stderr).all()
    with pytest.raises(mrf.NoEstimateError, match="agreement"):
        mrf.fit(both, [np.zeros(A.shape), np.ones(B.shape)], engine="monte-carlo")
    with pytest.raises(ValueError, match="list of 2"):
        mrf.fit(both, [mixed])
    with pytest.raises(ValueError, match=r"data set 1.*shape"):
        mrf.fit(both, [mixed, mixed])


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood"])
def test_the_check_of_fit_sees_data_sets_that_differ(method):
    models = [mrf.ising(mrf.Lattice(shape)) for shape in ((6, 7), (5, 9))]
    data = [mrf.sample(m, theta, 40, seed=0) for m, theta in zip(models, [0.2, 0.6], strict=True)]
    result = mrf.fit(mrf.pooled(models), data, method, seed=0)
    assert "data sets differ" in result.check.finding and not result.check.passed
    assert result.robust_stderr > 3 * result.stderr


def test_the_other_verbs(tmp_path):
    bound = mrf.bound(BOTH, THETA, observations=20)
    assert mrf.plan(BOTH, THETA, bound.std[0] * 1.0001, parameter="agreement").observations == 20
    narrow = [stats.norm(value, 0.003) for value in THETA]
    found = mrf.bayesian_bound(BOTH, narrow, observations=20, seed=0)
    assert found.expected_fisher == pytest.approx(bound.fisher, rel=0.02)
    study = mrf.efficiency(BOTH, [THETA], "mle", 40, observations=20, seed=0)
    assert all(abs(row["efficiency"] - 1) < 4 * row["efficiency_error"] for row in study.rows)
    first, again = (mrf.sample(BOTH, THETA, 2, checkpoint=tmp_path / "c.npz") for _ in range(2))
    assert all(map(np.array_equal, first, again, strict=True)) and first[1].shape == (2, *B.shape)
