import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mrfisher as mrf

GRID = mrf.Lattice((5, 40))
PLAIN, FIELD = mrf.ising(GRID), mrf.Model(GRID, 2, [mrf.Count(1), mrf.Agreement()])
AXES = mrf.Model(GRID, 2, [mrf.Agreement([(0, 1)]), mrf.Agreement([(1, 0)])])
NOISE = mrf.Normal(shared_sd=True)


def fits(models, data, **how):
    return [mrf.fit(model, data, check=False, **how) for model in models]


@pytest.mark.parametrize("larger", [FIELD, AXES])
def test_exact_fits_give_wilks_test(larger, tmp_path):
    small, large = fits([PLAIN, larger], data := mrf.sample(PLAIN, 0.4, 2, seed=0))
    test = mrf.compare(small, large)
    log_c = mrf.log_partition(larger.at(large)).value
    assert large.log_likelihood == pytest.approx(
        (larger.statistics(data) @ large.theta - log_c).sum()
    )
    assert test.statistic == pytest.approx(2 * (large.log_likelihood - small.log_likelihood))
    assert (test.df, test.error) == (1, 0)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1))
    assert large.aic == pytest.approx(4 - 2 * large.log_likelihood)
    assert large.bic == pytest.approx(2 * np.log(400) - 2 * large.log_likelihood)
    test.save(tmp_path / "test.json")
    assert mrf.load(tmp_path / "test.json").to_frame().equals(test.to_frame())


@pytest.mark.parametrize("kind", ["null", "far", "gaps", "hidden"])
def test_sampled_fits_match_exact_ones_within_their_errors(kind):
    models, theta = [PLAIN, FIELD], [0.6 if kind == "far" else 0.05, 0.4]
    if kind == "hidden":
        models, theta = [mrf.Hidden(model, NOISE) for model in models], [*theta, 0, 1, 0.35]
    data = mrf.sample(models[1], theta, 2, seed=1).astype(float)
    if kind == "gaps":
        data[0, 1:4, ::3] = np.nan
    exact = fits(models, data, engine="exact", seed=0)
    sampled = fits(models, data, engine="monte-carlo", seed=0)
    test, truth = mrf.compare(*sampled), mrf.compare(*exact).statistic
    assert 0 < test.error < max(0.2, 0.03 * truth) and abs(test.statistic - truth) < 4 * test.error
    gap, error = (
        sampled[1].log_likelihood - exact[1].log_likelihood,
        sampled[1].log_likelihood_error,
    )
    assert 0 < error <= 0.5 and abs(gap) < 4 * error + 0.05


def test_a_saved_fit_keeps_its_sampled_log_likelihood(tmp_path):
    data = mrf.sample(PLAIN, 0.4, seed=0).astype(float)
    result = mrf.fit(PLAIN, data, engine="monte-carlo", seed=0)
    exact = mrf.fit(PLAIN, data).log_likelihood
    data[:] = 0  # The fit has its own copy.
    result.save(tmp_path / "fit.json")
    loaded = mrf.load(tmp_path / "fit.json")
    assert (loaded.bic, loaded.log_likelihood_error) == (result.bic, result.log_likelihood_error)
    assert abs(loaded.log_likelihood - exact) < 4 * loaded.log_likelihood_error + 0.05
    with pytest.raises(ValueError, match="saved fit"):
        mrf.compare(loaded, result)


def test_groups_are_tested_for_shared_parameters():
    network, random = mrf.network([*"abc"]), np.random.default_rng(0)
    rows = mrf.sample(network, [0, 0, 0, 0.5, -0.5, 0.3], 300, seed=0)
    table, is_first = pd.DataFrame(rows, columns=[*"abc"]), random.random(300) < 0.4
    apart = [mrf.fit(network, table[is_first]), mrf.fit(mrf.network([*"cab"]), table[~is_first])]
    pooled = mrf.fit(mrf.pooled([network] * 2), [table[is_first], table[~is_first]])
    gain = 2 * (apart[0].log_likelihood + apart[1].log_likelihood - pooled.log_likelihood)
    for together in pooled, mrf.fit(network, table):
        test = mrf.compare(together, apart)
        assert (test.statistic, test.df) == (pytest.approx(gain, abs=1e-4), 6)
        assert together.sample_size == 300


def test_gaussian_regressions_are_nested_by_what_their_covariates_span():
    x = np.random.default_rng(0).normal(size=(GRID.size, 3))
    data = mrf.sample(mrf.car(GRID), [0, 0.1, 1], seed=0)
    small, large, other = fits(
        [mrf.car(GRID, own) for own in (x[:, 0] + x[:, 1], x[:, :2], x[:, 1:])], data
    )
    assert mrf.compare(small, large).statistic == pytest.approx(large.aic * -1 + small.aic + 2)
    with pytest.raises(ValueError, match="not nested"):
        mrf.compare(small, other)


def test_what_cannot_be_compared_is_refused():
    data, other = mrf.sample(PLAIN, 0.4, 2, seed=0)
    small, large = fits([PLAIN, FIELD], data)
    same_names = mrf.Model(mrf.Lattice(GRID.shape, neighbors=8), 2, FIELD.terms)
    for cause, first, second in [
        ("same data", small, mrf.fit(FIELD, other)),
        ("same data", small, [large, large]),
        ("not nested", small, mrf.fit(same_names, data)),
        ("smaller first", large, small),
        ("pseudolikelihood", small, mrf.fit(FIELD, data, "pseudolikelihood")),
        ("penalty", small, mrf.fit(FIELD, data, penalty=1)),
        ("results of fit", PLAIN, large),
    ]:
        with pytest.raises(ValueError, match=cause):
            mrf.compare(first, second)


def test_a_simulated_null_law_is_close_to_chi_squared():
    grid = mrf.Lattice((3, 10))
    models = [mrf.ising(grid), mrf.Model(grid, 2, FIELD.terms)]
    small, large = fits(models, mrf.sample(models[1], [0.08, 0.3], 10, seed=2), seed=0)
    usual, test = mrf.compare(small, large), mrf.compare(small, large, simulations=99)
    scatter = np.sqrt(usual.p_value * (1 - usual.p_value) / test.simulations)
    assert 0.02 < usual.p_value < 0.5 and abs(test.p_value - usual.p_value) < 4 * scatter


def test_a_further_class_is_tested_by_simulation():
    models = [mrf.Hidden(mrf.potts(mrf.Lattice((2, 40)), k), NOISE) for k in (2, 3)]
    data = mrf.sample(models[1], [0.5, 0, 1, 2, 0.15], seed=0)
    test = mrf.compare(*fits(models, data, seed=0), simulations=19)
    assert (test.simulations, test.p_value) == (19, 0.05) and "boundary" in str(test)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["auto", "monte-carlo"])
def test_the_null_is_rejected_at_the_stated_level(engine):
    p_values = [
        mrf.compare(*fits([PLAIN, FIELD], data, engine=engine, seed=seed)).p_value
        for seed, data in enumerate(mrf.sample(PLAIN, 0.4, 1000, seed=0))
    ]
    assert 0.035 <= np.mean(np.less(p_values, 0.05)) <= 0.065


def test_log_linear_models_are_nested_whatever_holds_their_zeros():
    sizes, zero = {"a": 2, "b": 3, "c": 2}, np.array([[1, 1, 0], [1, 1, 1]])
    small, theta = mrf.log_linear(mrf.markov_network(sizes, [(("a", "b"), zero), ("c", [1, 2])]))
    table = np.repeat(zero.T[None], 2, axis=0)
    large, _ = mrf.log_linear(
        mrf.markov_network(dict(reversed(sizes.items())), [(("c", "b", "a"), table)])
    )
    rows = pd.DataFrame(mrf.sample(small, theta, 400, seed=0), columns=[*sizes])
    first, second = mrf.fit(small, rows), mrf.fit(large, rows)
    test = mrf.compare(first, second)
    assert (test.df, test.statistic) == (4, pytest.approx(first.aic - second.aic + 8))


def test_one_noise_law_within_another():
    data = mrf.sample(mrf.Hidden(PLAIN, mrf.Gamma()), [0.5, 1, 9, 4], 2, seed=0)
    known, free, other = fits(
        [mrf.Hidden(PLAIN, e) for e in (mrf.Gamma(4), mrf.Gamma(), mrf.Normal())], data, seed=0
    )
    test = mrf.compare(known, free)
    assert test.statistic == pytest.approx(known.aic - free.aic + 2, abs=1e-3 + 4 * test.error)
    with pytest.raises(ValueError, match="not nested"):
        mrf.compare(known, other)
