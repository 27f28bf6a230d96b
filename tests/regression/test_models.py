import numpy as np
import pandas as pd
import pytest
from oracles import SHARED, needs_shared

import mrfisher as mrf

LATTICE = mrf.Lattice(mask=np.random.default_rng(0).random((10, 12)) < 0.9)
HEIGHT = np.random.default_rng(1).normal(size=(10, 12))
MODEL = mrf.Model(LATTICE, 2, [mrf.Count(1), mrf.Count(1, HEIGHT), mrf.Agreement()])
FIELD = mrf.sample(MODEL, [-0.2, 0.7, 0.4], seed=0)[0]
CELLS = np.argwhere(LATTICE.mask)
TABLE = pd.DataFrame(
    {
        "north": 5000 + 0.1 * CELLS[:, 0],
        "east": 250 * CELLS[:, 1],
        "Height": LATTICE.on_sites(HEIGHT),
        "seen": np.array(["no", "yes"])[LATTICE.on_sites(FIELD)],
        "plot": [f"p{site}" for site in range(LATTICE.size)],
    }
).sample(frac=1, random_state=0)
GRAPH = mrf.Graph([(f"p{a}", f"p{b}") for a, b in LATTICE.edges], sorted(TABLE["plot"]))
ON_GRID, ON_GRAPH = {"coordinates": ["north", "east"]}, {"graph": GRAPH, "id": "plot"}


@pytest.mark.parametrize("where", [ON_GRID, ON_GRAPH])
def test_shuffled_rows_give_the_fit_of_the_arrays(where):
    result = mrf.autologistic("seen ~ height", TABLE, **where).fit()
    assert result.names == ("Intercept", "height", "agreement") and result.coding == ("no", "yes")
    assert result.theta == pytest.approx(mrf.fit(MODEL, FIELD).theta, abs=1e-6)


def test_transforms_categories_and_several_labels():
    rng = np.random.default_rng(1)
    table = TABLE.assign(
        seen=rng.choice(["oak", "ash", "elm"], len(TABLE)),
        soil=rng.choice(["clay", "sand", "SAND "], len(TABLE)),
    )
    names = mrf.autologistic("seen ~ np.exp(Height) + C(soil)", table, **ON_GRID).model.names
    assert names[:2] == ("Intercept [elm]", "np.exp(Height) [elm]")
    assert names[2].casefold() == "c(soil)[t.sand] [elm]"
    assert len(names) == 7


@pytest.mark.parametrize("where", [ON_GRID, ON_GRAPH])
def test_missing_rows_are_dropped_only_when_asked(where):
    table = TABLE.assign(Height=TABLE["Height"].mask(np.arange(len(TABLE)) < 2))
    with pytest.raises(ValueError, match='2 in "Height"'):
        mrf.autologistic("seen ~ Height", table, **where)
    dataset = mrf.autologistic("seen ~ Height", table, drop_missing=True, **where)
    assert dataset.model.graph.size == len(TABLE) - 2 and "Left out 2 rows" in str(dataset.fit())


@pytest.mark.parametrize(
    "formula, table, where, message",
    [
        (
            "seen ~ Height",
            pd.concat([TABLE, TABLE[:1]]),
            ON_GRID,
            "Duplicate coordinates.*north = 5000",
        ),
        (
            "seen ~ Height",
            TABLE.replace({"plot": {"p3": "q3"}}),
            ON_GRAPH,
            "unknown to the graph: 'q3'",
        ),
        ("seen ~ Height", TABLE[TABLE["plot"] != "p5"], ON_GRAPH, "no row for 1 node: 'p5'"),
        ("seen ~ Height", TABLE.assign(Height=2.0), ON_GRID, '"Height" is constant'),
        (
            "seen ~ Height",
            TABLE.assign(east=np.random.default_rng(2).random(len(TABLE))),
            ON_GRID,
            "regular grid",
        ),
        (
            "seen ~ Height",
            TABLE.assign(Height=["tall", *TABLE["Height"][1:]]),
            ON_GRID,
            "also 'tall'",
        ),
        ("seen ~ depth", TABLE, ON_GRID, "depth"),
        ("Height ~ 1", TABLE, ON_GRID, "continuous"),
        ("seen", TABLE, ON_GRID, "response ~"),
        ("seen ~ 1", TABLE, {}, "coordinates"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(formula, table, where, message):
    with pytest.raises(ValueError, match=message):
        mrf.autologistic(formula, table, **where)


@needs_shared
def test_hydrocotyle():
    table = mrf.read_table(SHARED / "data" / "hydrocotyle.csv")
    dataset = mrf.autologistic("obs ~ altitude + temperature", table, ["X", "Y"])
    assert dataset.fit("pseudolikelihood").theta == pytest.approx(
        [-0.3831, -0.1146, 0.0996, 0.7229], abs=1e-4
    )
    result = dataset.fit(seed=0)
    assert (abs(result.theta - [-0.27, -0.064, 0.060, 0.825]) < 0.3 * result.stderr).all()
    assert result.stderr == pytest.approx([0.40, 0.019, 0.044, 0.026], rel=0.07)


def test_a_dot_means_the_other_columns():
    names = mrf.autologistic("seen ~ .", TABLE.drop(columns="plot"), **ON_GRID).model.names
    assert names == ("Intercept", "Height", "agreement")


def test_a_covariate_far_from_zero_is_shifted_and_named_so():
    result = mrf.autologistic(
        "seen ~ Height", TABLE.assign(Height=TABLE["Height"] + 5.5e6), **ON_GRID
    ).fit()
    assert result.names[1].startswith("Height - 5500000")
    assert result.theta[1:] == pytest.approx(mrf.fit(MODEL, FIELD).theta[1:], abs=1e-5)


def test_one_stray_coordinate_is_named():
    table = TABLE.assign(east=TABLE["east"].mask(np.arange(len(TABLE)) == 5, 625))
    with pytest.raises(ValueError, match="625 is closer"):
        mrf.autologistic("seen ~ 1", table, **ON_GRID)


def test_predictions_follow_the_rows_of_the_table():
    table = TABLE.assign(seen=TABLE["seen"].mask(TABLE.index == 7))
    table.loc[9, "Height"] = np.nan
    survey = mrf.autologistic("seen ~ height", table, **ON_GRID, drop_missing="covariates")
    assert survey.fit().missing == 1
    alone = survey.predict([0.2, 0.7, 0])["yes"]
    assert alone.index.equals(table.index)
    expected = 1 / (1 + np.exp(-0.2 - 0.7 * table["Height"]))
    assert alone.to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True)
    given = survey.predict([0.2, 0.7, 0.4], given_data=True)["yes"]
    assert 0 < given[7] < 1 and given.drop([7, 9]).eq(table["seen"].drop([7, 9]) == "yes").all()


def test_a_response_may_be_an_expression_and_keeps_its_gaps():
    cover = (7.0 * (TABLE["seen"] == "yes")).mask(TABLE.index == 7)
    table = TABLE.assign(cover=cover, seen=TABLE["seen"].mask(TABLE.index == 7))
    plain, made = (mrf.autologistic(f"{y} ~ 1", table, **ON_GRID) for y in ("seen", "I(cover > 5)"))
    assert np.array_equal(plain.labels, made.labels)


def test_rounded_coordinates_and_ids_in_the_index():
    x = np.arange(200)
    line = pd.DataFrame({"x": (5.9 + x / 6).round(3), "seen": x % 3 // 2})
    assert mrf.autologistic("seen ~ 1", line, ["x"]).model.graph.shape == (200,)
    by_index = mrf.autologistic("seen ~ height", TABLE.set_index("plot"), graph=GRAPH)
    assert np.array_equal(by_index.labels, mrf.autologistic("seen ~ 1", TABLE, **ON_GRAPH).labels)


def test_a_label_called_error_keeps_its_column():
    table = TABLE.assign(seen=TABLE["seen"].replace("yes", "error"))
    predicted = mrf.autologistic("seen ~ 1", table, **ON_GRID).predict([0, 0])
    assert predicted["error"].to_numpy() == pytest.approx(0.5)
    assert "error_" in predicted
