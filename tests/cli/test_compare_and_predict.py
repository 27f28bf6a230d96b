import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf

SURVEY = 'plots.csv --formula "seen ~ height" --groups plot'


@pytest.fixture
def survey(run):
    random, (y, x) = np.random.default_rng(0), np.indices((4, 24)).reshape(2, -1)
    table = pd.DataFrame({"x": x, "y": y, "height": random.normal(size=96), "plot": x // 12})
    table["seen"] = np.where(random.logistic(size=96) < table["height"], "yes", "no")
    table.to_csv("plots.csv", index=False)
    table[:30].drop(columns="seen").assign(height=1.0).to_csv("new.csv", index=False)
    return mrf.autologistic("seen ~ height", table, ["x", "y"], groups="plot"), table


def test_the_csv_of_a_fit_is_its_frame(run, survey):
    assert run(f"fit {SURVEY} --out fit.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("fit.csv", index_col=0), survey[0].fit().to_frame())


def test_each_kind_of_null_is_that_of_python(run, survey):
    whole, table = survey[0].fit(), survey[1]
    flat = mrf.autologistic("seen ~ 1", table, ["x", "y"], groups="plot").fit()
    apart = [
        mrf.autologistic("seen ~ height", own, ["x", "y"]).fit() for _, own in table.groupby("plot")
    ]
    for flag, fits in {
        '--null "seen ~ 1"': (flat, whole),
        "--without height": (flat, whole),
        "--separate": (whole, apart),
    }.items():
        assert run(f"compare {SURVEY} {flag} --out test.csv").status == 0
        pd.testing.assert_frame_equal(pd.read_csv("test.csv"), mrf.compare(*fits).to_frame())
    for flags in "", "--without depth", "--separate --without height":
        status, _, err = run(f"compare {SURVEY} {flags}")
        assert (status, err.count("\n")) == (2, 1)


def test_predictions_come_with_their_places(run, survey):
    dataset, table = survey
    run(f"fit {SURVEY} --out fit.json")
    assert run(f"predict {SURVEY} --fit fit.json --out own.csv").status == 0
    assert run(f"predict {SURVEY} --new-data new.csv --out new-rows.csv --plot map.png").status == 0
    own, new, result = pd.read_csv("own.csv"), pd.read_csv("new-rows.csv"), dataset.fit()
    assert own[["x", "y", "plot"]].equals(table[["x", "y", "plot"]])
    assert own["residual"].to_numpy() == pytest.approx(dataset.residuals(result)["residual"])
    wanted = dataset.predict(result, new_data=pd.read_csv("new.csv"))
    pd.testing.assert_frame_equal(new[list(wanted)], wanted)


def test_images_of_different_shapes_are_pooled(run):
    both = mrf.pooled([mrf.potts(mrf.Lattice(shape), 3) for shape in ((4, 20), (6, 9))])
    data = mrf.sample(both, 0.4, seed=0)
    for name, own in zip("ab", data, strict=True):
        np.save(name, own[0])
    assert run("fit a.npy b.npy --out fit.json").status == 0
    assert mrf.load("fit.json").theta == pytest.approx(mrf.fit(both, data).theta)
    assert "AIC" in run("fit a.npy b.npy --engine monte-carlo --aic").out


@pytest.mark.parametrize("more", ["", "--car"])
def test_both_models_leave_out_the_same_rows_and_plots_may_differ_in_a_constant(run, survey, more):
    table = survey[1].assign(
        depth=np.random.default_rng(1).normal(size=96), dose=lambda t: t["plot"]
    )
    table.assign(height=table["height"].mask(table.index == 5)).to_csv("plots.csv", index=False)
    y = "depth" if more else "seen"
    common = f"compare plots.csv {more} --groups plot --drop-missing-covariates"
    common += f' --formula "{y} ~ height + dose"'
    assert run(f'{common} --null "{y} ~ dose" --out a.csv').status == 0
    assert run(f"{common} --separate --out b.csv").status == 0
    assert [pd.read_csv(name)["df"].item() for name in ("a.csv", "b.csv")] == [1, 3 if more else 2]
