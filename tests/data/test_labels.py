import numpy as np
import pytest

import mrfisher as mrf

MODEL = mrf.Model(mrf.Lattice((8, 9)), 2, [mrf.Count(1), mrf.Agreement()])
FIELD = mrf.sample(MODEL, [-0.3, 0.4], seed=0)[0].astype(int)


@pytest.mark.parametrize(
    "values", [(1, 2), (0, 255), (-1, 1), ("N", "Y"), ("absent", "Present"), (0.5, 1.5)]
)
def test_any_coding_gives_the_same_fit_and_is_shown(values):
    result = mrf.fit(MODEL, np.array(values)[FIELD])
    assert np.array_equal(result.theta, mrf.fit(MODEL, FIELD).theta)
    assert result.coding == tuple(map(str, values)) and f"{values[1]} → 1" in str(result)


def test_the_coding_can_be_given():
    flipped = mrf.fit(MODEL, np.array(["well", "ill"])[FIELD], coding=["WELL", "ill"])
    assert np.array_equal(flipped.theta, mrf.fit(MODEL, FIELD).theta)


def with_holes(value, dtype):
    data = FIELD.astype(dtype)
    data[0, :3] = value
    return data


@pytest.mark.parametrize(
    "data",
    [
        with_holes(np.nan, float),
        with_holes(-1, int),
        with_holes(-999, int),
        with_holes(None, object),
        with_holes("NA", "U2"),
        np.ma.masked_equal(with_holes(7, int), 7),
    ],
)
def test_missing_cells_are_integrated_out_and_a_mask_leaves_them_out(data):
    result = mrf.fit(MODEL, data, seed=0)
    assert np.array_equal(result.theta, mrf.fit(MODEL, with_holes(np.nan, float), seed=0).theta)
    assert result.missing == 3 and "3 missing values" in str(result)
    masked = mrf.Model(mrf.Lattice(mask=with_holes(9, int) < 9), 2, MODEL.terms)
    assert np.array_equal(mrf.fit(masked, data).theta, mrf.fit(masked, FIELD).theta)


@pytest.mark.parametrize(
    "data, message",
    [
        (np.random.default_rng(0).random((8, 9)), "look continuous"),
        (with_holes(2, int), r"3 values \(0, 1, 2\), but the model has 2"),
        (np.full((8, 9), np.nan), "Every value is missing"),
        (np.where(FIELD, 0, -1), "-1 could be a label, a missing value"),
        (FIELD.T, r"need shape \(8, 9\)"),
        ([[0, 1], [1]], "ragged"),
        (with_holes("x", "U1"), "mix numbers with text"),
    ],
)
def test_data_that_are_not_labels_are_refused_with_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit(MODEL, data)
