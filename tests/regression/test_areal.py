import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import mrfisher as mrf
from mrfisher.cli import main

FORMULA = "cases ~ x + offset(log(expected))"


@pytest.fixture(scope="module")
def areas():
    """A 7×7 grid of squares, and an island."""
    random, (across, up) = (
        np.random.default_rng(0),
        np.append(np.indices((7, 7)).reshape(2, -1), [[9], [9]], 1),
    )
    table = {"code": [f"{number:03}" for number in range(50)], "x": random.normal(size=50)}
    table["expected"] = random.uniform(3, 30, 50)
    table["cases"] = random.poisson(
        table["expected"] * np.exp(0.5 * np.sin(across / 2) + 0.3 * random.normal(size=50))
    )
    squares = shapely.box(across, up, across + 1 - 1e-10, up + 1)
    return geopandas.GeoDataFrame(table, geometry=squares, crs=27700)


@pytest.fixture(scope="module")
def graph(areas):
    return mrf.Graph.from_numbers(mrf.Lattice((7, 7), neighbors=8).edges, list(areas.code))


@pytest.fixture(scope="module")
def known(areas, graph):
    field = mrf.car(graph, {"Intercept": np.ones(50), "x": areas.x.to_numpy()}, "leroux")
    return mrf.fit(
        mrf.Hidden(field, mrf.Poisson(areas.expected.to_numpy())), areas.cases.to_numpy(), seed=0
    )


def assert_same(result, known):
    assert (
        result.names == known.names and (abs(result.theta - known.theta) < 0.1 * known.stderr).all()
    )


@pytest.mark.parametrize("suffix", [None, "gpkg", "shp"])
def test_polygons_alone_give_the_graph(areas, known, suffix, tmp_path):
    data = areas.sample(frac=1, random_state=0)
    if suffix:
        data.to_file(data := tmp_path / f"areas.{suffix}")
    result = mrf.areal(FORMULA, data).fit(seed=0)
    assert_same(result, known)
    assert "has 1 island" in str(result)


def test_rows_meet_areas_by_id_and_gaps_are_predicted(areas, graph, known):
    table = pd.DataFrame(areas.drop(columns="geometry"))
    dataset = mrf.areal("cases ~ offset(np.log(EXPECTED)) + .", table[::-1], graph, "code")
    assert_same(dataset.fit(seed=0), known)
    risks = dataset.predict(known, given_data=True)
    assert np.corrcoef(risks["risk"], (table.cases / table.expected)[::-1])[0, 1] > 0.95
    plain = dataset.predict(known.theta, given_data=True)
    assert (risks["lower"] < plain["lower"]).all() and (risks["upper"] > plain["upper"]).all()
    table.loc[24, ["cases", "expected"]] = np.nan
    gap = mrf.areal(FORMULA, table, graph, "code").predict(known.theta, True).loc[24]
    assert gap["lower"] < plain.loc[24, "lower"] or gap["upper"] > plain.loc[24, "upper"]
    left_out = dataset.residuals(known.theta).loc[24, "fitted"]
    assert left_out == pytest.approx(gap["risk"] * areas.expected[24], 0.005)
    new = dataset.predict(known.theta, new_data=table.iloc[:3].assign(x=table.x[:3] + 1))
    ratios = new["risk"] / dataset.predict(known.theta)["risk"].loc[new.index]
    assert ratios.tolist() == pytest.approx([np.exp(known.theta[1])] * 3)


def test_trials_come_from_a_column_or_from_cbind(areas):
    table = areas.assign(people=100, rest=100 - areas.cases)
    first = mrf.areal("cases ~ x", table, family="binomial", trials="people").fit(seed=0)
    second = mrf.areal("cbind(cases, rest) ~ x", table, family="Binomial").fit(seed=0)
    assert first.theta == pytest.approx(second.theta) and -2 < first.theta[0] < -1


def test_groups_are_independent_maps(areas, graph, known):
    both = pd.concat([areas.assign(year=1), areas.assign(year=2)], ignore_index=True)
    dataset = mrf.areal(FORMULA, both, id="code", groups="year")
    assert_same(result := dataset.fit(seed=0), known)
    assert result.stderr == pytest.approx(known.stderr / np.sqrt(2), 0.06)
    risks = dataset.predict(result, True)["risk"].to_numpy()
    assert risks[:50] == pytest.approx(risks[50:])


def test_a_covariate_is_tested_by_the_true_likelihood(areas):
    fits = [mrf.areal(f"cases ~ {x} + offset(log(expected))", areas).fit(seed=0) for x in "1x"]
    found = mrf.compare(*fits, seed=0)
    low, high = fits[1].interval(1 - found.p_value)[1]
    assert abs(low) < 0.02 * high  # The profile is of another approximation.
    with pytest.raises(ValueError, match="not nested"):
        mrf.compare(mrf.areal("cases ~ 1", areas).fit(seed=0), fits[1])


@pytest.mark.parametrize(
    "formula, options, error",
    [
        ("cases ~ offset(log(x))", {}, "offset must be a number"),
        ("cases ~ x - offset(log(expected))", {}, "term of its own"),
        ("cases ~ offset(9 * expected)", {}, "offset.log"),
        ("expected ~ x", {}, "whole numbers"),
        ("cases ~ offset(x)", {"family": "normal"}, "take the offset"),
        ("cases ~ x", {"trials": "expected"}, "go with family"),
        ("cases ~ x", {"family": "binomial"}, "exceed its trials"),
        ("cases ~ x", {"structure": "bym"}, "bym2"),
    ],
)
def test_mistakes_are_named(areas, formula, options, error):
    with pytest.raises(ValueError, match=error):
        mrf.areal(formula, areas, **options).fit()


def test_the_command_goes_from_a_file_to_a_table_and_a_map(areas, known, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    areas.to_file("areas.gpkg")
    outputs = "--save fit.json --out risks.csv --plot map.png --id code --seed 0"
    assert main(["areal", "areas.gpkg", "--formula", FORMULA, *outputs.split()]) == 0
    assert_same(mrf.load("fit.json"), known)
    table = pd.read_csv("risks.csv", dtype={"code": str})
    exact = mrf.areal(FORMULA, areas).predict(known, True)
    assert list(table.code) == list(areas.code) and (tmp_path / "map.png").stat().st_size > 10_000
    assert table[exact.columns].to_numpy() == pytest.approx(exact.to_numpy(), abs=0.01)


def test_a_plan_for_the_exposure():
    covariates = {"mean": np.ones(450), "x": np.random.default_rng(0).normal(size=450)}
    model = mrf.Hidden(mrf.car(mrf.Lattice(450), covariates, "intrinsic"), mrf.Poisson(2))
    options = {"parameter": "x", "vary": "exposure", "rtol": 0.2, "seed": 0}
    found = mrf.plan(model, [0, 0, 1e-6], 0.01, **options)
    # With hardly any field, the information is the exposure times the squares of the covariate.
    assert found.cases == pytest.approx(1e4 / covariates["x"].var(), 0.05)
    assert found.exposure == pytest.approx(found.cases / 900, 0.01)
    with pytest.raises(ValueError, match="No exposure is enough"):
        mrf.plan(model, [0, 0, 0.01], 1e-3, **options)


def test_counts_and_polygons_may_come_apart(areas, known, tmp_path):
    areas[["code", "geometry"]].to_file(borders := tmp_path / "borders.gpkg")
    areas.drop(columns="geometry")[::-1].to_csv(counts := tmp_path / "counts.csv", index=False)
    dataset = mrf.areal(FORMULA, counts, borders, "code")
    assert_same(result := dataset.fit(seed=0), known)
    assert dataset.predict(result, new_data=counts).to_numpy() == pytest.approx(
        dataset.predict(result).to_numpy()
    )
    with pytest.raises(ValueError, match="family or structure"):
        mrf.areal(FORMULA, counts, borders, "code", structure="bym2").predict(result)


def test_slivers_are_closed_and_copies_refused(areas, graph):
    dataset = mrf.areal(FORMULA, areas.set_geometry(areas.buffer(-1e-4, join_style="mitre")))
    assert (
        len(dataset.model.graph.edges) == len(graph.edges) and "not quite meet" in dataset.notes[0]
    )
    with pytest.raises(ValueError, match="same polygon"):
        mrf.areal(FORMULA, pd.concat([areas, areas]))


def test_an_offset_is_a_coefficient_of_1(areas):
    fits = [
        mrf.areal(f"cases ~ {term}", areas).fit(seed=0)
        for term in ("offset(log(expected))", "log(expected)")
    ]
    found = mrf.compare(*fits, seed=0)
    assert found.statistic == pytest.approx(
        ((fits[1].theta[1] - 1) / fits[1].stderr[1]) ** 2, abs=0.3
    )
