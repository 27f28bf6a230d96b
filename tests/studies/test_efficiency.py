import numpy as np
import pandas as pd
import pytest
from oracles import all_labellings, torus
from scipy import optimize, special, stats

import mrfisher as mrf
from mrfisher.engines.draws import draw_labels
from mrfisher.runtime.execution import running
from mrfisher.studies.label_replicates import LabelReplicates

ISING = mrf.ising(torus(32))
COINS = mrf.Model(mrf.Lattice(200), 2, [mrf.Count(1)])


def logit(data):
    return np.log(data.mean() / (1 - data.mean()))


@pytest.mark.parametrize("theta, ratio", [(0.5, 1.00), (mrf.critical_theta(2), 1.26)])
def test_the_mles_variance_matches_its_exact_law(theta, ratio):
    (row,) = mrf.efficiency(ISING, theta, "mle", replicates=10_000, seed=0).rows
    assert abs(row["efficiency"] - 1 / ratio) < 3 * row["efficiency_error"] < 0.05
    assert (row["failures"], row["beats_bound"]) == (0, False)


def test_every_figure_has_a_true_error():
    counts = np.arange(1, 200)
    chances, misses = (
        stats.binom.pmf(counts, 200, 1 / (1 + np.exp(-1))),
        np.log(counts / (200 - counts)) - 1,
    )
    exact = {"bias": chances @ misses, "mse": chances @ misses**2}
    exact["variance"] = exact["mse"] - exact["bias"] ** 2
    rows = mrf.efficiency(COINS, [1.0] * 60, logit, replicates=500, seed=0).rows
    for name, value in exact.items():
        z = [(row[name] - value) / row[f"{name}_error"] for row in rows]
        assert abs(np.mean(z)) < 0.5 and 0.75 < np.std(z) < 1.3


@pytest.mark.parametrize("terms", [[mrf.Agreement()], [mrf.Agreement(), mrf.Count(1)]])
def test_replicates_side_by_side_equal_fits_one_by_one(terms):
    model = mrf.Model(mrf.Lattice((7, 16)), 3, terms)
    theta = [0.7, 0.1][: len(terms)]
    fields, truth = mrf.sample(model, theta, 20, seed=0), mrf.bound(model, theta)
    with running(0, 1, None, 60) as run:
        data = LabelReplicates(model, fields.reshape(20, 1, -1), truth, run)
        together = {"mle": data.by_likelihood(), "pseudolikelihood": data.by_pseudolikelihood()}
    for method, estimates in together.items():
        alone = np.array([mrf.fit(model, field, method, check=False).theta for field in fields])
        assert (abs(estimates - alone) < 0.005 * truth.std).all()


@pytest.mark.parametrize("method", ["exchange", "auxiliary", "abc"])
def test_the_posterior_methods_match_the_mle_away_from_the_transition(method):
    mle, other = mrf.efficiency(
        mrf.ising(torus(16)), 0.4, ["mle", method], 256, draws=600, seed=0
    ).rows
    assert other["variance"] == pytest.approx(mle["variance"], rel=0.12)
    assert abs(other["bias"] - mle["bias"]) < 0.15 * np.sqrt(mle["bound"])


def test_a_shrunken_estimator_is_flagged_with_its_biased_bound(tmp_path):
    study = mrf.efficiency(COINS, [0, 0.5], {"half": lambda model, z: logit(z) / 2}, 1000, seed=0)
    for row in study.rows:
        assert row["beats_bound"] and row["biased_bound"] == pytest.approx(
            row["bound"] / 4, rel=0.05
        )
    assert "biased bound" in str(study)
    assert study.plot(tmp_path / "s.png").lines[0].get_ydata()[0] == study.rows[0]["bound"]


def test_failures_are_counted_and_explained():
    def fussy(data):
        if data[0]:
            raise ArithmeticError("no heads first, please")
        return np.nan if data[1] else 0.1 * data[2]

    study = mrf.efficiency(COINS, 0, fussy, replicates=2000, seed=0)
    assert study.rows[0]["failures"] == pytest.approx(1500, abs=80)
    assert "no heads first" in str(study)
    (frozen,) = mrf.efficiency(ISING, 2.0, "mle", replicates=1000, seed=0).rows
    assert frozen["failures"] == pytest.approx(700, abs=55)


def test_estimates_made_elsewhere():
    thetas = np.repeat([0.0, 0.2], 2000)
    estimates = (thetas + np.random.default_rng(0).normal(0, np.sqrt(0.02), 4000)) / 2
    estimates[0] = np.nan
    first, _ = mrf.efficiency_of(COINS, pd.DataFrame({"Theta": thetas, "Estimate": estimates})).rows
    assert (first["failures"], first["beats_bound"], first["bound"]) == (
        1,
        True,
        pytest.approx(0.02),
    )
    assert first["biased_bound"] == pytest.approx(0.005, rel=0.15)


@pytest.mark.parametrize(
    "estimators, message",
    [(["magic"], "one of mle"), ([], "one of mle"), (lambda z: [1, 2], "2 numbers")],
)
def test_bad_estimators_are_refused(estimators, message):
    with pytest.raises(ValueError, match=message):
        mrf.efficiency(COINS, 0, estimators, replicates=10)


def test_several_parameters_in_lanes_give_each_replicates_own_mle():
    model = mrf.Model(mrf.Lattice((4, 60)), 2, [mrf.Agreement(), mrf.Count(1)])

    def exact(data):
        return mrf.fit(model, data, check=False)

    rows = mrf.efficiency(model, [[0.4, 0.2]], ["mle", exact], 60, seed=0).rows
    for quick, slow in zip(rows[:2], rows[2:], strict=True):
        assert 0 < abs(quick["bias"] - slow["bias"]) < 0.3 * slow["bias_error"]
        assert quick["variance"] == pytest.approx(slow["variance"], rel=0.05)


def test_a_hub_costs_the_mle_no_estimates():
    star = mrf.ising(mrf.Graph([(0, leaf) for leaf in range(1, 5001)]))
    (row,) = mrf.efficiency(star, 0.5, "mle", 400, seed=0).rows
    assert row["failures"] == 0 and row["variance"] == pytest.approx(row["bound"], rel=0.25)


@pytest.mark.parametrize("graph", ["chain", "complete"])
def test_replicates_with_no_mle_are_failures_and_are_not_averaged(graph):
    edges = mrf.Lattice(8).edges if graph == "chain" else np.argwhere(np.tri(8, k=-1))
    model, theta = mrf.potts(mrf.Graph(edges), 3), 0.3 if graph == "complete" else 1.2
    agreements = model.statistics(all_labellings(model))[:, 0]
    values, counts = np.unique(agreements, return_counts=True)
    chances = special.softmax(theta * values + np.log(counts))[1:-1]
    estimates = np.array(
        [
            optimize.brentq(
                lambda t, seen=seen: special.softmax(t * values + np.log(counts)) @ values - seen,
                -20,
                20,
            )
            for seen in values[1:-1]
        ]
    )
    mean = np.average(estimates, weights=chances)
    variance = np.average((estimates - mean) ** 2, weights=chances)

    (row,) = mrf.efficiency(model, theta, "mle", replicates=2000, seed=0).rows
    failures = stats.binom(2000, 1 - chances.sum())
    assert abs(row["failures"] - failures.mean()) < 4 * failures.std() < failures.mean()
    assert abs(row["bias"] - (mean - theta)) < 4 * row["bias_error"]
    assert abs(row["variance"] - variance) < 4 * row["variance_error"] < variance / 2


@pytest.mark.slow
def test_estimates_near_the_kink_between_two_phases_are_those_of_fit():
    model = mrf.Model(mrf.Lattice((60, 60)), 2, [mrf.Agreement(), mrf.Count(1)])
    with running(0, 1, None, 600) as run:
        labels = draw_labels(model, np.array([1.05, 0.08]), 64, "monte-carlo", run)
        truth = mrf.bound(model, [1.05, 0.08], seed=0)
        replicates = LabelReplicates(model, labels[:, None], truth, run)
        estimates = replicates._newton_in_lanes()
    assert np.isnan(estimates).any(axis=1).mean() < 0.1
    order = np.argsort(estimates[:, 1])
    assert abs(estimates[order[0], 1]) < 0.05 * truth.std[1]
    for row in order[[0, 3, 30]]:
        alone = mrf.fit(model, replicates.data(row), check=False, seed=0)
        assert abs((alone.theta - estimates[row]) / truth.std).max() < 0.3


def test_an_estimator_of_some_parameters_is_held_to_their_joint_bound(tmp_path):
    model = mrf.Model(mrf.Lattice((4, 6)), 2, [mrf.Count(1), mrf.Agreement()])
    thetas = [[0.1, 0.3], [0.5, 0.3]]
    estimators = {
        "one": lambda data: mrf.fit(model, data, check=False).theta[1],
        "named": lambda data: mrf.fit(model, data, check=False),
        "series": lambda data: mrf.fit(model, data, check=False).to_frame()["estimate"][::-1],
    }
    study = mrf.efficiency(
        model, thetas, estimators, 20, parameters=["agreement"], observations=30, seed=0
    )
    frame = study.to_frame()
    assert set(frame["parameter"]) == {"agreement"} and not frame["failures"].any()
    assert np.ptp(frame["variance"].to_numpy().reshape(2, 3), axis=1) == pytest.approx(0, abs=1e-6)
    assert frame["bound"][3] == pytest.approx(
        mrf.bound(model, thetas[1], observations=30).std[1] ** 2
    )
    assert study.plot(tmp_path / "a.png", measure="bias").get_xlabel() == "θ of count(1)"
    whole = mrf.efficiency(model, thetas, "mle", 10, observations=30, seed=0)
    panels = whole.plot(tmp_path / "b.png", measure="mse")
    assert [panel.get_title() for panel in panels] == list(model.names)
    assert [text.get_text() for text in panels[0].figure.legends[0].texts] == [
        "Cramér-Rao bound",
        "mle",
    ]
    with pytest.raises(ValueError, match="parameters="):
        mrf.efficiency(model, thetas, lambda data: 0.1, 2)
