import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import mrfisher as mrf

FORMULA, XY = "seen ~ scale(height) + soil + north", ["north", "east"]


def plot_of(shape, seed, origin=0):
    random, (row, column) = np.random.default_rng(seed), np.indices(shape).reshape(2, -1)
    height, soil = random.normal(size=row.size), random.choice(["clay", "sand"], row.size)
    return pd.DataFrame(
        {
            "north": 4.1e6 + origin + 50.0 * row,
            "east": origin + 50.0 * column,
            "height": height,
            "soil": soil,
            "seen": random.random(row.size) < expit(height),
            "size": height + random.normal(size=row.size),
        }
    )


TABLE = plot_of((4, 25), 0)
SURVEY = mrf.autologistic(FORMULA, TABLE, XY)
FIT = SURVEY.fit()


def test_new_rows_are_coded_as_the_fitted_ones_were():
    new = TABLE.drop(columns="seen").sample(frac=1, random_state=0)
    new = new.assign(soil=new["soil"].str.upper()).rename(columns=str.title)
    pd.testing.assert_frame_equal(
        SURVEY.predict(FIT, new_data=new), SURVEY.predict(FIT).loc[new.index]
    )
    lone = TABLE.iloc[[30]].assign(soil="sand", height=2.0)
    scaled = (2 - TABLE["height"].mean()) / TABLE["height"].std()
    shifted = lone["north"].item() - float(FIT.names[3].split()[-1])
    chance = SURVEY.predict(FIT, new_data=lone)["1"].item()
    assert chance == pytest.approx(expit(FIT.theta[:4] @ [1, scaled, 1, shifted]))


def test_limits_follow_the_delta_method():
    survey = mrf.autologistic("seen ~ height", TABLE, XY)
    result, lone = survey.fit(), TABLE.iloc[[0]].assign(height=1.5)
    middle, error = (
        result.theta @ [1, 1.5, 0],
        np.sqrt([1, 1.5, 0] @ result.covariance @ [1, 1.5, 0]),
    )
    found = survey.predict(result, new_data=lone, level=0.9).iloc[0]
    assert [found["lower"], found["upper"]] == pytest.approx(
        expit(middle + 1.644854 * error * np.array([-1, 1]))
    )
    exact, sampled = survey.predict(result), survey.predict(result, method="monte-carlo", seed=0)
    assert sampled[["lower", "upper"]].to_numpy() == pytest.approx(
        exact[["lower", "upper"]].to_numpy(), abs=0.04
    )
    assert list(survey.predict(result.theta)) == ["0", "1", "error"]


@pytest.mark.parametrize(
    "regression, response", [(mrf.autologistic, "seen"), (mrf.autonormal, "size")]
)
@pytest.mark.parametrize("on_graph", [False, True])
def test_new_sites_are_predicted_as_missing_ones_are(regression, response, on_graph):
    table, is_new = TABLE.assign(id=range(100)), np.arange(100) % 7 == 3
    graph = mrf.Graph(mrf.Lattice((4, 25)).edges)
    where = {"graph": graph, "id": "id"} if on_graph else {"coordinates": XY}
    gaps = table.assign(**{response: table[response].astype(float).mask(is_new)})
    whole = regression(f"{response} ~ height", gaps, **where)
    part = regression(
        f"{response} ~ height", gaps if on_graph else table[~is_new], **where, drop_missing=True
    )
    theta = [0.1, 0.8, 0.2, 1.3][: len(whole.model.names)]
    found = part.predict(theta, True, new_data=table[is_new])
    pd.testing.assert_frame_equal(found, whole.predict(theta, True)[is_new])


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"soil": "peat"}, "peat"),
        ({"east": lambda t: t["east"] / 3}, "steps of 50"),
        ({"height": "tall"}, "holds text"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        SURVEY.predict(FIT, new_data=TABLE.assign(**change))


def test_kriging_limits_cover_new_values():
    grid = mrf.Lattice((30, 30))
    table = plot_of(grid.shape, 1)
    table["size"] = table["height"] + mrf.sample(mrf.car(grid), [0, 0.24, 1], seed=0).ravel()
    is_new = np.random.default_rng(0).random(900) < 0.3
    survey = mrf.autonormal("size ~ height", table.assign(size=table["size"].mask(is_new)), XY)
    found = survey.predict(survey.fit(), given_data=True)[is_new]
    assert 0.91 < table["size"][is_new].between(found["lower"], found["upper"]).mean() < 0.99


@pytest.mark.parametrize(
    "regression, response", [(mrf.autologistic, "seen"), (mrf.autonormal, "size")]
)
def test_a_residual_leaves_its_own_row_out(regression, response):
    def survey(unseen):
        table = TABLE.assign(
            **{response: TABLE[response].astype(float).mask(TABLE.index.isin(unseen))}
        )
        return regression(f"{response} ~ height", table, XY)

    theta = [0.1, 0.8, 0.7] if response == "seen" else [0.1, 0.8, 0.2, 1.3]
    found = survey([31, 32]).residuals(theta, seed=0)
    assert found["residual"].isna().sum() == 2
    for row in 30, 60:
        alone, own = survey([31, 32, row]).predict(theta, True).loc[row], found.loc[row]
        mean = alone["1" if response == "seen" else "mean"]
        assert own["fitted"] == pytest.approx(mean, abs=4 * own.get("error", 0) + 1e-9)
        variance = alone.get("variance", own["fitted"] * (1 - own["fitted"]))
        assert own["residual"] == pytest.approx(
            (TABLE[response][row] - own["fitted"]) / variance**0.5
        )


PLOTS = pd.concat(
    [
        plot_of(shape, seed, 7 * seed).assign(plot=name, dose=seed % 2)
        for seed, (name, shape) in enumerate({"a": (4, 9), "b": (5, 6), "c": (3, 12)}.items())
    ],
    ignore_index=True,
).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "regression, response", [(mrf.autologistic, "seen"), (mrf.autonormal, "size")]
)
def test_groups_are_fields_that_do_not_touch(regression, response, tmp_path):
    formula = f"{response} ~ height + dose"
    grouped = regression(formula, PLOTS, XY, groups="Plot")
    origin = PLOTS.groupby("plot")[XY].transform("min")
    cells = (PLOTS[XY] - origin) / 50
    cells["north"] += 6 * PLOTS["plot"].map("abc".index)
    apart = regression(formula, PLOTS.assign(**cells), XY)
    found, wanted = grouped.fit(), apart.fit()
    assert found.to_frame().to_numpy() == pytest.approx(
        wanted.to_frame().to_numpy(), rel=0.02, abs=2e-3
    )
    assert found.bic == pytest.approx(wanted.bic) and sorted(grouped.groups) == [*"abc"]
    for verb in "predict", "residuals":
        ours, theirs = getattr(grouped, verb)(found), getattr(apart, verb)(found)
        # The finite steps behind a chance's limits depend a little on the parameters' basis.
        pd.testing.assert_frame_equal(ours, theirs, atol=0.05)
        pd.testing.assert_frame_equal(ours.iloc[:, :2], theirs.iloc[:, :2])
    one = PLOTS[PLOTS["plot"] == "b"]
    new = grouped.predict(found, new_data=one.drop(columns="plot"))
    pd.testing.assert_frame_equal(new, grouped.predict(found).loc[one.index])
    alone = [regression(f"{response} ~ height", own, XY).fit() for _, own in PLOTS.groupby("plot")]
    assert mrf.compare(found, alone).df == 3 * len(alone[0].names) - len(found.names)
    axes = grouped.plot(found, tmp_path / "map.png")
    assert axes.shape == (3, 2) and axes[0, 0].get_xlabel() == "east"
    assert axes[0, 0].get_ylim()[0] > 4e6


def test_groups_on_different_grids_are_refused():
    stretched = PLOTS.assign(east=PLOTS["east"].mask(PLOTS["plot"] == "b", 2 * PLOTS["east"]))
    with pytest.raises(ValueError, match="steps of 100 in group 'b'"):
        mrf.autologistic("seen ~ height", stretched, XY, groups="plot")


def test_a_term_or_a_fit_that_means_something_else_is_refused():
    higher = TABLE.assign(height=TABLE["height"] + 1)
    survey = mrf.autonormal("size ~ I(height - height.mean())", TABLE, XY)
    with pytest.raises(ValueError, match="whole column"):
        survey.predict(survey.fit(), new_data=higher)
    for table, coding in (higher, None), (TABLE, [1, 0]):
        with pytest.raises(ValueError, match="another coding"):
            mrf.autologistic(FORMULA, table, XY, coding=coding).predict(FIT)
    same = mrf.autologistic(FORMULA, TABLE[::-1], XY).predict(FIT, level=None)
    assert same["1"][::-1].to_numpy() == pytest.approx(SURVEY.predict(FIT.theta)["1"])


@pytest.mark.parametrize(
    "regression, response", [(mrf.autologistic, "seen"), (mrf.autonormal, "size")]
)
def test_a_treatment_of_whole_plots_is_tested_and_an_unvisited_plot_predicted(regression, response):
    unvisited = plot_of((2, 4), 9).assign(plot="d", dose=1, **{response: np.nan})
    table = pd.concat([PLOTS.astype({response: float}), unvisited], ignore_index=True)
    survey = regression(f"{response} ~ height + dose", table, XY, groups="plot")
    small = regression(f"{response} ~ height", PLOTS[::-1], XY, groups="plot").fit()
    test = mrf.compare(small, large := survey.fit())
    assert (test.df, test.statistic) == (1, pytest.approx(small.aic - large.aic + 2))
    assert survey.predict(large, given_data=True).notna().all(axis=None)
