import json
from pathlib import Path

import libpysal
import numpy as np
import pandas as pd
import pytest
from oracles import SHARED, errors_apart, needs_shared, newton_check, slopes
from scipy import io, optimize, sparse, stats

import mrfisher as mrf
from mrfisher.cli import main

PAIRS = np.argwhere(np.triu(np.random.default_rng(0).random((30, 30)) < 0.12, 1))
ISLANDS = mrf.Graph(PAIRS, 33, np.random.default_rng(1).uniform(0.5, 1.5, len(PAIRS)))
GRAPHS = {
    "free": (mrf.Lattice((5, 7)), "spectral"),
    "diagonals": (mrf.Lattice((4, 6), neighbors=8), "spectral"),
    "cylinder": (mrf.Lattice((2, 3, 5), periodic=[True, False, True]), "spectral"),
    "skewed torus": (mrf.Lattice((5, 6), True, offsets=[(0, 1), (1, 2)]), "spectral"),
    "skewed": (mrf.Lattice((5, 6), offsets=[(0, 1), (1, 1)]), "sparse factorisation"),
    "masked": (mrf.Lattice(mask=np.tri(7)), "sparse factorisation"),
    "islands": (ISLANDS, "sparse factorisation"),
}


def dense_information(model, theta):
    """From the derivatives of the mean and the precision, which is linear or nearly so."""
    size, theta = model.covariates.shape[1], np.array(theta, float)
    precision = model.precision(theta).toarray()
    jacobian = model.precision_weights(theta[size:])[1]
    changes = np.tensordot(jacobian.T, [q.toarray() for q in model.pencils.matrices], 1)
    assert changes == pytest.approx(
        np.moveaxis(slopes(lambda t: model.precision(t).toarray(), theta), -1, 0)[size:], abs=1e-5
    )
    ratios, information = np.linalg.solve(precision, changes), np.zeros((len(theta),) * 2)
    information[:size, :size] = model.covariates.T @ precision @ model.covariates
    information[size:, size:] = np.einsum("iab,jba->ij", ratios, ratios) / 2
    return information


def log_likelihood(model, data, theta):
    mean, covariance = (
        model.covariates @ theta[: model.covariates.shape[1]],
        np.linalg.inv(model.precision(theta).toarray()),
    )
    rows = model.graph.on_sites(data).reshape(-1, model.graph.size)
    return sum(
        stats.multivariate_normal.logpdf(row[s], mean[s], covariance[np.ix_(s, s)])
        for row, s in zip(rows, ~np.isnan(rows), strict=True)
    )


def with_slope(graph):
    return mrf.car(graph, np.c_[np.ones(graph.size), np.arange(graph.size) / graph.size])


def linear(graph=ISLANDS):
    identity, links = mrf.car(graph).pencils.matrices
    return mrf.Gaussian([identity, links, sparse.diags_array(np.arange(graph.size) % 3.0)])


@pytest.mark.parametrize("share", [0, 0.6, 0.999, -0.9])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_bound_matches_dense_formulas(name, share):
    model = with_slope(GRAPHS[name][0])
    theta = [3, -1, abs(share) * model.rho_range[share > 0], 0.7]
    result, expected = mrf.bound(model, theta, "exact"), dense_information(model, theta)
    assert result.method == GRAPHS[name][1]
    assert result.fisher == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_a_linear_precision_exactly_and_by_probes():
    model, theta = linear(), [2, 0.3, 0.5]
    expected = dense_information(model, theta)
    assert mrf.bound(model, theta).fisher == pytest.approx(expected, rel=1e-9)
    probed = mrf.bound(model, theta, "monte-carlo", rtol=0.03, seed=0)
    assert probed.method == "stochastic traces" and errors_apart(probed, expected) < 4


def test_a_lattice_is_recognised_in_bare_matrices():
    identity, links = mrf.car(mrf.Lattice((40, 50))).pencils.matrices
    laplacian = links - sparse.diags_array(links.sum(axis=1))
    assert mrf.bound(mrf.Gaussian([identity, laplacian]), [0.1, 1]).method == "spectral"


@pytest.mark.parametrize(
    "name, engine", [("cylinder", "exact"), ("islands", "exact"), ("islands", "monte-carlo")]
)
def test_draws_and_variances_have_the_inverse_precision(name, engine):
    model = mrf.car(GRAPHS[name][0])
    theta = np.array([5, 0.9 * model.rho_range[1], 2])
    pencil, phi = model.pencils.by(engine), model.precision_weights(theta[1:])[0]
    covariance, root = (
        np.linalg.inv(model.precision(theta).toarray()),
        pencil.color(phi, np.eye(pencil.size)),
    )
    assert root @ root.T == pytest.approx(covariance, abs=1e-6)
    assert mrf.sample(model, theta, 4000, seed=0).mean() == pytest.approx(5, abs=0.1)
    if name == "islands":
        variances, errors = pencil.variances(phi)
        assert (abs(variances - np.diag(covariance)) < 4.5 * errors + 1e-9).all()


def test_conditional_means_and_variances():
    rng = np.random.default_rng(1)
    model, theta = with_slope(mrf.Lattice((6, 7))), np.array([1, 2, 0.24, 0.5])
    data = np.where(rng.random((6, 7)) < 0.6, np.nan, mrf.sample(model, theta, seed=0)[0])
    gaps, mean = np.isnan(data.ravel()), model.covariates @ theta[:2]
    covariance = np.linalg.inv(model.precision(theta).toarray())
    gain = covariance[:, ~gaps] @ np.linalg.inv(covariance[np.ix_(~gaps, ~gaps)])
    found = model.conditional(data, theta)
    assert found.mean.ravel() == pytest.approx(mean + gain @ (data.ravel() - mean)[~gaps])
    assert found.variance.ravel() == pytest.approx(
        np.diag(covariance - gain @ covariance[~gaps]), abs=1e-10
    )


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "model, theta", [(with_slope(ISLANDS), [3, -1, 0.1, 0.7]), (linear(), [2, 0.25, 0.5])]
)
def test_the_fit_maximises_the_likelihood(model, theta, missing):
    data = mrf.sample(model, theta, 12, seed=0)
    data[np.random.default_rng(0).random(data.shape) < missing] = np.nan
    result = mrf.fit(model, data)
    step, stderr = newton_check(lambda point: log_likelihood(model, data, point), result.theta)
    assert (abs(step) < 1e-4 * stderr).all() and result.stderr == pytest.approx(stderr, rel=0.03)
    assert result.log_likelihood == pytest.approx(log_likelihood(model, data, result.theta))


@pytest.mark.parametrize(
    "model, theta", [(mrf.car(ISLANDS), [3, 0.17, 0.7]), (linear(), [2, 0.4, 0.5])]
)
def test_an_interval_ends_where_the_profile_has_fallen(model, theta):
    data = mrf.sample(model, theta, 2, seed=1)
    result = mrf.fit(model, data)

    def loss(others, value):
        point = np.insert(others, 1, value)
        is_valid = (
            others[1] * (model.names[-1] == "variance") >= 0
            and np.linalg.eigvalsh(model.precision(point).toarray())[0] > 0
        )
        return -log_likelihood(model, data, point) if is_valid else 1e9

    for end in result.interval(0.9)[1]:
        start = np.delete(result.theta, 1) * (
            1 if model.names[-1] == "variance" else max(end / result.theta[1], 1)
        )
        best = optimize.minimize(loss, start, (end,), "Nelder-Mead").fun
        assert 2 * (result.log_likelihood + best) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=0.02)


def test_the_mle_attains_the_bound():
    rows = mrf.efficiency(mrf.car(mrf.Lattice((16, 16))), [1, 0.1, 2], replicates=400, seed=0).rows
    assert all(abs(row["efficiency"] - 1) < 4 * row["efficiency_error"] for row in rows)
    curve = mrf.bound_curve(mrf.car(mrf.Lattice((8, 8), True)), [0, 0.1, 1], sizes=[32, 64])
    assert curve[0].std == pytest.approx(2 * curve[1].std)


@needs_shared
def test_mercers_wheat(capsys):
    assert (
        main(
            [
                "fit",
                str(SHARED / "data" / "mercer_wheat.txt"),
                "--car",
                "--formula",
                "grain ~ 1",
                "--json",
            ]
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["theta"] == pytest.approx([3.93699, 0.2385, 0.13214], abs=5e-5)
    assert result["stderr"][1] == pytest.approx(0.0078, abs=5e-5)
    assert result["interval"][1][1] < 0.2523 < result["theta"][1] + 1.96 * result["stderr"][1]


def test_weights_and_gal_files_are_matched_by_id(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids, data = (
        [f"r{i}" for i in range(35)],
        mrf.sample(mrf.car(mrf.Lattice(35)), [1, 0.4, 1], seed=0)[0],
    )
    near = {name: ids[max(i - 1, 0) : i] + ids[i + 1 : i + 2] for i, name in enumerate(ids)}
    near["isle"], data, ids = [], np.append(data, 0.3), [*ids, "isle"]
    weights = libpysal.weights.W(near, silence_warnings=True)
    table = pd.DataFrame({"id": ids, "y": data}).sample(frac=1, random_state=0)
    expected = mrf.fit(mrf.car(mrf.Graph(mrf.Lattice(35).edges, 36)), data).theta
    for graph in weights, libpysal.graph.Graph.from_W(weights):
        assert mrf.autonormal("y ~ 1", table, graph=graph, id="id").fit().theta == pytest.approx(
            expected, rel=1e-5
        )
    assert mrf.fit(mrf.car(weights), table.set_index("id").y).theta == pytest.approx(
        expected, rel=1e-5
    )
    with pytest.raises(ValueError, match="unknown to the graph"):
        mrf.fit(mrf.car(weights), table.y)
    Path("w.gal").write_text(
        "0 36 map id\n" + "".join(f"{k} {len(v)}\n{' '.join(v)}\n" for k, v in near.items())
    )
    table.to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--car", "--graph", "w.gal", "--id", "id", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["theta"] == pytest.approx(expected, rel=1e-5)
    weights.transform = "r"
    with pytest.raises(ValueError, match=r"not symmetric: 'r\d+' has"):
        mrf.car(weights)


def test_the_commands_take_matrices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = linear()
    for name, matrix in zip("abc", model.pencils.matrices, strict=True):
        io.mmwrite(f"{name}.mtx", matrix)
    flags = ["--matrices", "a.mtx", "b.mtx", "c.mtx", "--json"]
    assert main(["bound", *flags, "--theta", "2", "0.3", "0.5"]) == 0
    assert json.loads(capsys.readouterr().out)["std"] == pytest.approx(
        mrf.bound(model, [2, 0.3, 0.5]).std
    )
    np.save("x.npy", data := mrf.sample(model, [2, 0.3, 0.5], 20, seed=0))
    assert main(["fit", "x.npy", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["theta"] == pytest.approx(mrf.fit(model, data).theta)


def test_the_graph_of_a_precision():
    precision = mrf.car(ISLANDS).precision([0, 0.1, 2])
    graph = mrf.precision_graph(np.linalg.inv(np.linalg.inv(precision.toarray())))
    assert np.array_equal(graph.edges, ISLANDS.edges) and graph.weights == pytest.approx(
        0.1 * ISLANDS.weights
    )


TORUS = mrf.Lattice((4, 4), True)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: mrf.bound(mrf.car(TORUS), [0, 0.25, 1]), "between -0.25 and 0.25"),
        (
            lambda: mrf.sample(mrf.Gaussian(mrf.car(TORUS).pencils.matrices), [2, 1]),
            '"q1" must lie between 4 and inf, or "q2" must lie between -0.5 and 0.5',
        ),
        (lambda: mrf.bound(mrf.car(TORUS), [0, 0, 0]), "must be positive"),
        (
            lambda: mrf.car(TORUS, {"a": np.ones(16), "b": np.arange(16), "c": 2 * np.ones(16)}),
            '"a" and "c" are collinear',
        ),
        (lambda: mrf.Gaussian([np.tri(3)]), "not symmetric"),
        (lambda: mrf.Gaussian([np.eye(3), 2 * np.eye(3)]), "linearly dependent"),
        (lambda: mrf.car(sparse.csr_array(np.eye(3, k=1))), "0 has 1 as a neighbour"),
        (lambda: mrf.fit(mrf.car(TORUS), np.ones((4, 4))), "no variance"),
        (lambda: mrf.fit(mrf.car(TORUS), np.indices((4, 4)).sum(axis=0) % 2), "runs to its limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("share, observations", [(0.5, 1), (0.95, 1), (0.5, 40)])
@pytest.mark.slow
def test_a_fit_by_probes_is_within_its_monte_carlo_error(share, observations):
    model = mrf.car(mrf.Lattice((8, 8, 8)))
    data = mrf.sample(model, [1, share * model.rho_range[1], 2], observations, seed=0)
    exact = mrf.fit(model, data)
    found = [mrf.fit(model, data, engine="monte-carlo", seed=seed) for seed in range(12)]
    misses = np.array([(own.theta - exact.theta) / own.monte_carlo_error for own in found])
    assert 0.5 < np.sqrt(np.mean(misses**2)) < 1.7
    own = found[0]
    assert own.monte_carlo_error[1] < 0.6 * own.stderr[1]
    widths = np.ptp(own.interval()[1]) / (2 * 1.96)
    assert widths == pytest.approx(np.hypot(own.stderr, own.monte_carlo_error)[1], rel=0.05)


def test_a_fit_keeps_to_its_time_limit():
    model = mrf.car(mrf.Lattice((8, 8)))
    with pytest.raises(mrf.ConvergenceError, match="max_seconds"):
        mrf.fit(model, mrf.sample(model, [1, 0.1, 2], seed=0)[0], max_seconds=1e-9)


@pytest.mark.parametrize("periodic", [False, True, (True, False)])
def test_a_lattice_with_nothing_seen_has_its_marginal_variances(periodic):
    model, theta = mrf.car(mrf.Lattice((5, 6), periodic=periodic)), np.array([0, 0.2, 2])
    pencil = model.checked_pencil(theta, "auto", 0)
    exact = np.diag(np.linalg.inv(model.precision(theta).toarray()))
    assert pencil.name == "spectral"
    assert pencil.variances(model.parts(theta)[1])[0] == pytest.approx(exact)
