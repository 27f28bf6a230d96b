import numpy as np
import pandas as pd
import pytest
from oracles import SHARED, needs_shared, newton_check, noisy_log_likelihoods

import mrfisher as mrf

TRIPLES = mrf.Table([(0, 1, 2), (2, 3, 4)], np.eye(8)[7].reshape(2, 2, 2))
CASES = {
    "potts": (mrf.Model(mrf.Lattice((2, 3)), 3, [mrf.Agreement(), mrf.Count(2)]), [0.7, -0.3]),
    "network": (mrf.network(4), [0.2, -0.5, 0, 0.3, 1, -1, 0.5, 0, 0.7, -0.4]),
    "triples": (mrf.Model(mrf.Lattice(5), 2, [mrf.Agreement(), TRIPLES]), [-0.5, 0.8]),
}


def with_gaps(labels, share, seed=0):
    return np.where(np.random.default_rng(seed).random(labels.shape) < share, np.nan, labels)


@pytest.mark.parametrize(
    "name, engine",
    [*((name, "exact") for name in CASES), ("potts", "monte-carlo"), ("triples", "monte-carlo")],
)
def test_the_fit_maximises_the_likelihood_of_what_was_seen(name, engine):
    model, theta = CASES[name]
    data = with_gaps(mrf.sample(model, theta, 120, seed=0), 0.25)
    flat = data.reshape(len(data), -1, 1)
    allowed = np.where(np.isnan(flat) | (flat == np.arange(model.states)), 0, -1e3)

    def log_likelihood(point):
        return noisy_log_likelihoods(model, point, allowed).sum()

    result = mrf.fit(model, data, engine=engine, seed=0)
    step, stderr = newton_check(log_likelihood, result.theta)
    assert (abs(step) < 4 * result.monte_carlo_error + 1e-3 * stderr).all()
    assert result.stderr == pytest.approx(stderr, rel=2e-3 if engine == "exact" else 0.1)
    if engine == "exact":
        assert result.log_likelihood == pytest.approx(log_likelihood(result.theta), abs=1e-5)


def test_the_pseudolikelihood_uses_whole_neighbourhoods_and_has_true_errors():
    model = mrf.ising(mrf.Lattice((40, 40)))
    fields = with_gaps(mrf.sample(model, 0.6, 150, seed=0), 0.2)
    fits = [mrf.fit(model, field, "pseudolikelihood") for field in fields]
    misses = np.array([(fit.theta - 0.6) / fit.stderr for fit in fits])
    assert abs(misses.mean()) < 0.3 and 0.85 < misses.std() < 1.15
    assert sum(not fit.check.passed for fit in fits) <= 2


def test_the_pseudolikelihood_of_a_network_reports_only_the_complete_rows():
    model, theta = CASES["network"]
    data = with_gaps(mrf.sample(model, theta, 600, seed=0), 0.15)
    complete = data[~np.isnan(data).any(axis=1)]
    result, listwise = (mrf.fit(model, rows, "pseudolikelihood") for rows in (data, complete))
    assert result.observations == len(complete)
    assert f"{len(complete)} of 600" in " ".join(result.notes)
    assert result.theta == pytest.approx(listwise.theta, abs=1e-6)
    assert result.stderr == pytest.approx(listwise.stderr, rel=0.01)


def test_every_other_cell_is_enough():
    model = mrf.ising(mrf.Lattice((48, 48)))
    field = mrf.sample(model, 0.7, seed=0)[0]
    data = np.where(np.indices(field.shape).sum(axis=0) % 2, field, np.nan)
    result = mrf.fit(model, data, seed=0)
    assert abs(result.theta - 0.7) < 4 * result.stderr < 0.15
    with pytest.raises(mrf.NoEstimateError, match="all their neighbours"):
        mrf.fit(model, data, "pseudolikelihood")
    with pytest.raises(ValueError, match="every label to be seen"):
        mrf.fit(model, data, "abc", tolerance=0.01)


def test_a_missing_response_is_unseen_unless_it_is_dropped():
    model = mrf.Model(mrf.Lattice((9, 12)), 2, [mrf.Count(1), mrf.Agreement()])
    data = with_gaps(mrf.sample(model, [-0.2, 0.5], seed=0)[0], 0.2)
    row, col = np.indices(data.shape).reshape(2, -1)
    table = pd.DataFrame({"row": row, "col": col, "ill": data.ravel()})
    unseen = mrf.autologistic("ill ~ 1", table, ["row", "col"]).fit(seed=0)
    absent = mrf.autologistic("ill ~ 1", table, ["row", "col"], drop_missing=True).fit()
    assert unseen.theta == pytest.approx(mrf.fit(model, data, seed=0).theta)
    assert (unseen.missing, absent.missing) == (np.isnan(data).sum(), 0)


@needs_shared
@pytest.mark.slow
def test_endive_with_a_fifth_hidden():
    field = np.loadtxt(SHARED / "data" / "endive_grid.csv", delimiter=",")
    model = mrf.Model(mrf.Lattice(field.shape), 2, [mrf.Count(1), mrf.Agreement()])
    estimates = [mrf.fit(model, with_gaps(field, 0.2, s), seed=s).theta for s in range(60)]
    print(np.mean(estimates, axis=0))
    assert np.mean(estimates, axis=0) == pytest.approx([-0.75092, 0.40222], abs=0.015)
