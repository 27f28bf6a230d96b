import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import mrfisher as mrf
from mrfisher.cli import main


def chain(rows, size, seed=0, pull=0.6):
    values = np.random.default_rng(seed).normal(size=(rows, size))
    for site in range(1, size):
        values[:, site] = pull * values[:, site - 1] + np.sqrt(1 - pull**2) * values[:, site]
    return values


def with_total(values):
    return np.c_[values, values.sum(axis=1), values[:, 0] + 1e-6 * values[:, 1]]


@pytest.mark.parametrize("penalty", [None, 0.01])
@pytest.mark.parametrize(
    "data",
    [
        chain(300, 12),
        chain(30, 40, pull=0.95),
        with_total(chain(100, 10)) * np.geomspace(1e-6, 1e6, 12),
    ],
    ids=["plain", "few rows", "singular, in mixed units"],
)
def test_the_graphical_lasso_meets_its_conditions_of_optimality(data, penalty):
    found = mrf.sparse_network(data, penalty, kind="gaussian", refit=False)
    precision = found.model.split(found.theta)[1] * np.outer(*[data.std(axis=0)] * 2)
    gaps = (np.linalg.inv(precision) - np.corrcoef(data.T)) / found.penalty
    is_off = ~np.eye(len(gaps), dtype=bool)
    assert abs(gaps).max() < 1.001 and abs(np.diag(gaps)).max() < 1e-3 and found.edges
    assert abs(gaps - np.sign(precision))[is_off & (precision != 0)].max() < 1e-3


def test_a_refit_finds_strong_edges_from_fewer_rows_than_variables():
    found = mrf.sparse_network(chain(30, 40, pull=0.85), kind="gaussian")
    assert np.mean(np.diff(found.edges) == 1) > 0.8 and len(found.edges) > 25


def test_the_path_finds_the_least_extended_bic():
    data = chain(200, 8)
    largest = abs(np.corrcoef(data.T) - np.eye(8)).max()
    each = [
        mrf.sparse_network(data, own, kind="gaussian", refit=False)
        for own in largest * np.geomspace(1, 0.01, 100)
    ]
    best, found = (
        min(each, key=lambda own: own.criterion),
        mrf.sparse_network(data, kind="gaussian", refit=False),
    )
    assert found.edges == best.edges and found.penalty == pytest.approx(best.penalty)


def test_a_lasso_for_each_variable_keeps_the_edges_on_which_both_ends_agree():
    data, weights = 1 * (chain(300, 6) > 0.3), np.zeros((6, 6))
    scaled = (data - data.mean(axis=0)) / data.std(axis=0)
    for site in range(6):
        others = np.arange(6) != site
        lasso = LogisticRegression(
            alpha=300 * 0.02, l1_ratio=1, solver="saga", tol=1e-9, max_iter=5000
        )
        weights[site, others] = (
            lasso.fit(scaled[:, others], data[:, site]).coef_[0] / data.std(0)[others]
        )
    found, edges = (
        mrf.sparse_network(data, 0.02, refit=False),
        np.argwhere(np.triu(weights * weights.T)),
    )
    assert found.edges == list(map(tuple, edges.tolist()))
    assert found.strengths == pytest.approx((weights + weights.T)[*edges.T] / 2, abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "cuts"), [("binary", [0]), ("ordinal", [-1, 0, 1]), ("gaussian", None)]
)
def test_each_kind_finds_a_chain_through_missing_values_and_is_saved(kind, cuts, tmp_path):
    data = chain(600, 7, pull=0.5)
    data = 1.0 * np.digitize(data, cuts) if cuts else data
    data[np.random.default_rng(1).random(data.shape) < 0.08] = np.nan
    mrf.sparse_network(data, kind=kind, resamples=4, seed=0).save(tmp_path / "found.json")
    found = mrf.load(tmp_path / "found.json")
    assert found.edges == [(site, site + 1) for site in range(6)] and found.observations == 600
    assert np.diag(found.stability, 1).mean() > 0.8 > 0.2 > np.triu(found.stability, 3).mean()
    assert found.to_networkx().edges[0, 1]["weight"] == found.strengths[0] > 0.3
    refitted = mrf.fit(found.model, data)
    assert (abs(refitted.theta - found.theta) < refitted.stderr).all()


def test_a_constant_column_and_a_skipped_level_are_named():
    table = pd.DataFrame(np.digitize(chain(100, 3), [-1, 0, 1]), columns=list("abc"))
    for kind in "ordinal", "gaussian":
        with pytest.raises(ValueError, match=r'"d".* constant'):
            mrf.sparse_network(table.assign(d=2), kind=kind)
    assert '"b" has 0, 1, 3' in str(
        mrf.sparse_network(table.replace({"b": {2: 1}}), kind="ordinal")
    )


def test_the_commands_select_and_fit_a_questionnaire(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(1 + np.digitize(chain(400, 3), [-1, 0, 1]), columns=list("abc"))
    table.to_csv("q.csv", sep=";", index_label="ID")
    assert main(["network", "q.csv", "--id", "id", "--kind", "ordinal", "--out", "edges.csv"]) == 0
    assert pd.read_csv("edges.csv").second.tolist() == ["b", "c"]
    for flag, model in (
        ("--states=4", mrf.network(list("abc"), states=4)),
        ("--gaussian", mrf.gaussian_network(list("abc"))),
    ):
        assert main(["fit", "q.csv", "--network", "--id", "id", flag, "--out", "fit.json"]) == 0
        assert mrf.load("fit.json").theta == pytest.approx(mrf.fit(model, table).theta)


def test_a_refit_on_a_long_scale_is_the_pseudolikelihood_estimate():
    data = np.clip(np.round(5 + 2 * chain(300, 4, pull=0.85)), 0, 10)
    found = mrf.sparse_network(data, kind="ordinal")
    assert found.theta == pytest.approx(mrf.fit(found.model, data, "pseudolikelihood").theta, 1e-3)


def test_tables_as_users_have_them_give_the_same_network_or_name_the_cause():
    scores = pd.DataFrame(1 + np.digitize(chain(300, 3), [-1, 0, 1]), columns=list("abc"))
    high = 1 * (scores > 2)
    words = pd.Categorical(np.where(high.b, "high", "low"), ["low", "high"], ordered=True)
    assert mrf.sparse_network(high.assign(b=words)).strengths == mrf.sparse_network(high).strengths
    signed, plain = (
        mrf.fit(mrf.network(list("abc")), own) for own in (high.assign(b=2 * high.b - 1), high)
    )
    assert signed.theta == pytest.approx(plain.theta) and not signed.missing
    gappy, model = scores.mask(np.eye(300, 3) > 0), mrf.gaussian_network(list("abc"))
    assert mrf.fit(model, gappy.convert_dtypes()).theta == pytest.approx(
        mrf.fit(model, gappy).theta
    )
    for data, kind, cause in [
        (gappy.fillna(-99), "gaussian", '"a", -99 looks like a code'),
        (scores - 3, "ordinal", "no answer is negative"),
        (scores.assign(copy=scores.b), "gaussian", "b, copy determine each other"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mrf.sparse_network(data, kind=kind)
