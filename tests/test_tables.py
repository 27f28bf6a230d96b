"""Every result as a data frame, as CSV, on a screen and in a notebook."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mrfisher as mrf

GRID = mrf.Lattice((4, 12))
MODEL = mrf.Model(GRID, 2, [mrf.Agreement(), mrf.Count(1, name="<b>")])
THETA = [0.5, 0.1]
DATA, FIELD = mrf.sample(MODEL, THETA, seed=3)[0], MODEL.at(THETA)
ANSWERS = pd.DataFrame(mrf.sample(mrf.network(9), np.full(45, 0.1), 900, seed=0)).add_prefix("q")
RESULTS = {
    "bound": lambda: mrf.bound(MODEL, THETA),
    "curve": lambda: mrf.bound_curve(MODEL, [[t, 0] for t in np.linspace(0, 1, 20)]),
    "van Trees": lambda: mrf.bayesian_bound(mrf.ising(GRID), stats.Normal(mu=0.3, sigma=0.1)),
    "fit": lambda: mrf.fit(MODEL, DATA),
    "network": lambda: mrf.fit(mrf.network(ANSWERS.columns), ANSWERS),
    "plan": lambda: mrf.plan(MODEL, THETA, 0.1, parameter=0),
    "study": lambda: mrf.efficiency(mrf.ising(GRID), [0.3], "mle", 20, seed=0),
    "segmentation": lambda: mrf.segment(np.random.default_rng(0).normal(DATA, 0.1), 2, seed=0),
    "structure": lambda: mrf.chow_liu(ANSWERS),
    "log_partition": lambda: mrf.log_partition(FIELD),
    "marginals": lambda: mrf.marginals(FIELD),
    "ragged": lambda: mrf.marginals(mrf.markov_network([2, 3], {(0, 1): np.ones((2, 3))})),
    "joint": lambda: mrf.joint(FIELD, [(0, 0), (1, 1)]),
    "correlations": lambda: mrf.correlations(FIELD, [(0, 0)]),
    "draw": lambda: mrf.draw(FIELD, 3, seed=0),
    "most_likely": lambda: mrf.most_likely(FIELD),
}


@pytest.mark.parametrize("name", RESULTS)
def test_the_frame_and_the_csv_are_whole_and_the_print_is_short(name, tmp_path):
    result = RESULTS[name]()
    frame, read = result.to_frame(), pd.read_csv(io.StringIO(result.to_csv()))
    numbers = frame.select_dtypes("number")
    assert numbers.size and read[list(numbers)].to_numpy() == pytest.approx(
        numbers.to_numpy(), nan_ok=True
    )
    assert len(str(result).splitlines()) <= 42 and ("more" in str(result)) >= (len(frame) > 30)
    assert "<table>" in result._repr_html_() and "<b>" not in result._repr_html_()
    result.save(tmp_path / "result.json")
    assert mrf.load(tmp_path / "result.json").to_csv() == result.to_csv()


FITS = {
    "profile": lambda: mrf.fit(MODEL, mrf.sample(MODEL, [0.9, 0.15], seed=5)[0]),
    "normal": lambda: mrf.fit(MODEL, DATA, "pseudolikelihood", seed=0),
    "posterior": lambda: mrf.fit(MODEL, DATA, "exchange", prior=stats.Normal(), seed=0),
    "gaussian": lambda: mrf.fit(mrf.car(GRID), mrf.sample(mrf.car(GRID), [0.5, 0.2, 1], seed=0)),
}


@pytest.mark.parametrize("name", FITS)
def test_p_values_agree_with_the_intervals(name):
    result = FITS[name]()
    frame = result.to_frame()
    assert list(frame) == ["estimate", "stderr", "z", "p_value", "lower", "upper"]
    assert tuple(frame.index) == result.names
    assert ((frame["p_value"] < 0.05) == (frame["lower"] * frame["upper"] > 0)).all()
    tested = np.flatnonzero(frame["p_value"] > 1e-3)
    assert len(tested)
    for index in tested:
        limits = result.interval(1 - frame["p_value"].iloc[index])[index]
        assert abs(limits).min() < 0.07 * abs(result.theta[index])


def test_scipys_random_variables_are_priors_and_the_draws_open_in_arviz(tmp_path):
    from arviz_base import from_dict
    from arviz_stats import summary

    model = mrf.Model(GRID, 2, [mrf.Agreement(name="a/b"), mrf.Count(1, name="draw")])
    new, old = [stats.Uniform(a=0, b=2), stats.Normal()], [stats.uniform(0, 2), stats.norm()]
    how = {"seed": 0, "checkpoint": tmp_path / "work.npz"}
    result = mrf.fit(model, DATA, "exchange", prior=new, **how)
    assert result.theta == pytest.approx(mrf.fit(model, DATA, "exchange", prior=old, seed=0).theta)
    with pytest.raises(ValueError, match="other settings"):
        mrf.fit(model, DATA, "exchange", prior=new[::-1], **how)
    assert summary(result.to_arviz(), round_to=6)["mean"].to_numpy() == pytest.approx(
        result.theta, abs=1e-5
    )
    plain = mrf.fit(MODEL, DATA, "exchange", seed=0).posterior
    assert list(from_dict({"posterior": plain}).posterior) == list(MODEL.names)
