import numpy as np
import pandas as pd
import pytest
from fields import random_field
from hypothesis import assume, given
from hypothesis import strategies as st

import mrfisher as mrf


@given(st.integers(0, 10**6))
def test_the_family_holds_the_field_and_has_its_information(seed):
    field, product = random_field(seed, sites=5)
    assume(np.count_nonzero(product) > 1)
    model, theta = mrf.log_linear(field)
    possible, chances = np.argwhere(product > 0), product[product > 0] / product.sum()
    assert mrf.joint(model.at(theta), range(5)).probabilities == pytest.approx(
        product / product.sum(), abs=1e-9
    )
    statistics = model.statistics(possible)
    assert np.linalg.matrix_rank(statistics - statistics[0]) == len(theta)
    fisher = np.atleast_2d(np.cov(statistics.T, aweights=chances, ddof=0))
    assert mrf.bound(model, theta, "exact").fisher == pytest.approx(fisher, abs=1e-9)


def test_a_field_without_zeros_gives_a_plain_model():
    rng = np.random.default_rng(0)
    field = mrf.markov_network(
        dict.fromkeys("abc", 3), [(s, rng.random((3, 3))) for s in (("b", "a"), ("b", "c"))]
    )
    model, theta = mrf.log_linear(field)
    result = mrf.fit(model, mrf.draw(field, 20_000, seed=0).labels)
    assert isinstance(model, mrf.Model) and model.names[6] == "a=1:b=1"
    assert (abs(result.theta - theta) < 4 * result.stderr).all()


def test_a_saturated_fit_gives_back_the_shares():
    field = mrf.markov_network(
        {"size": ["s", "m", "l"], "fits": ["no", "yes"]},
        {("size", "fits"): [[1, 2], [3, 0], [1, 1]]},
    )
    model, theta = mrf.log_linear(field)
    labels = mrf.sample(model, theta, 500, seed=0)
    frame = pd.DataFrame(
        {"fits": np.array(["no", "yes"])[labels[:, 1]], "size": np.array([*"sml"])[labels[:, 0]]}
    )
    fitted = mrf.joint(model.at(mrf.fit(model, frame).theta), ["size", "fits"]).probabilities
    assert len(theta) == 4 and fitted.ravel() == pytest.approx(
        np.bincount(labels @ [2, 1]) / 500, abs=1e-7
    )
    with pytest.raises(ValueError, match="Observation 0 is one that the field rules out"):
        mrf.fit(model, [[1, 1]])
    with pytest.raises(mrf.NoEstimateError):
        mrf.fit(model, [[0, 1], [2, 0], [1, 0], [2, 1]])


def test_named_states_keep_their_order_and_columns_match_by_name():
    states = {"dose": ["low", "high"], "cured": ["yes", "no"]}
    model, _ = mrf.log_linear(mrf.markov_network(states, [(list(states), [[1, 2], [3, 4]])]))
    rows = [("yes", "low")] * 1 + [("no", "low")] * 2 + [("yes", "high")] * 3 + [("no", "high")] * 9
    result = mrf.fit(model, pd.DataFrame(rows, columns=["cured", "dose"]))
    table = mrf.joint(model.at(result.theta), list(states)).probabilities
    assert table == pytest.approx(np.array([[1, 2], [3, 9]]) / 15, abs=1e-6)
