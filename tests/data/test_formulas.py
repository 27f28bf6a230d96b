import numpy as np
import pandas as pd
import polars as pl
import pytest

import mrfisher as mrf
from mrfisher.cli import main

ROWS = np.arange(48)
TABLE = pd.DataFrame(
    {"x": ROWS % 8, "y": ROWS // 8, "seen": ROWS * 7 % 5 // 3, "k": ROWS * 37 % 11 * 30 + 5}
)


def design(formula, table=TABLE):
    terms = mrf.autologistic(formula, table, ["x", "y"]).model.terms
    return {term.names[0]: term.weights for term in terms[1:-1]}


@pytest.mark.parametrize("name", [
    "k` + I(open('ran', 'w').close() or x) + `k", "{open('ran', 'w')}", "farmer's \"age\"", "a ~ b",
    "np", "C", "1", "mrfisher_column_0_", "a\nb", "\\",
])  # fmt: skip
def test_a_column_name_is_never_code(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = design("seen ~ . + np.log(x + 1)", TABLE.rename(columns={"k": name}))
    assert list(found) == [name, "np.log(x + 1)"] and np.array_equal(
        found[name], design("seen ~ k")["k"]
    )
    TABLE[["x", "y", "seen"]].rename(columns={"seen": name}).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--method", "pseudolikelihood"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("term", ["I(k**2)", "I(k^2)", "{k*k}", "I(`K` * Q('k'))"])
@pytest.mark.parametrize("dtype", ["int16", "Int16", "float16", "str"])
def test_arithmetic_does_not_depend_on_storage(term, dtype):
    (found,) = design(f"seen ~ {term}", TABLE.astype({"k": dtype})).values()
    assert np.array_equal(found, design("seen ~ k")["k"] ** 2)


def test_levels_and_truth_values_keep_their_meaning():
    table = TABLE.assign(a=ROWS % 2, b=ROWS % 3 > 0)
    assert list(design("seen ~ C(a)", table)) == ["C(a)[T.1]"]
    assert set(design("seen ~ I(b + b)", table)["I(b + b)"]) == {0, 2}
    assert design("seen ~ I(a & b)", table)["I(a & b)"].sum() == 16


@pytest.mark.parametrize("formula, column, message", [
    ("seen ~ k", pd.Timestamp("2020-03-01") + pd.to_timedelta(ROWS % 5, "D"), "holds dates"),
    ("seen ~ k", [f"0{n % 5 + 1}/03/2020" for n in ROWS], "holds dates"),
    ("seen ~ .", [f"{n % 5 * 10}%" for n in ROWS], "holds percentages"),
    ("seen ~ k:x", [f"${n % 5},200" for n in ROWS], "money"),
    ("seen ~ k", [f"{n % 5 + 1},200" for n in ROWS], "separate thousands"),
    ("seen ~ .", [f"plot {n}" for n in ROWS], "like names or ids"),
    ("seen ~ C(k):C(x):C(y):C(seen):x + C(k):C(x):C(y)", ROWS, "past the limit of 2,000"),
    ("seen ~ k + k^2", ROWS, r"as in I\(k\*\*2\)"),
])  # fmt: skip
def test_a_quantity_does_not_become_categories(formula, column, message):
    with pytest.raises(ValueError, match=message):
        design(formula, TABLE.assign(k=column))


def test_dates_and_percentages_may_be_categories_if_asked():
    table = TABLE.assign(k=[f"{n % 3 * 10}%" for n in ROWS])
    assert list(design("seen ~ C(k)", table)) == ["C(k)[T.10%]", "C(k)[T.20%]"]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_polars_frame_is_a_table(lazy):
    table = TABLE.assign(soil=["sand", "clay", "loam"] * 16)
    frame = pl.DataFrame(table).with_columns(pl.col("soil").cast(pl.Categorical))
    np.testing.assert_equal(
        design("seen ~ .", frame.lazy() if lazy else frame), design("seen ~ .", table)
    )
    items = (table[["x", "y", "k"]] % 4 // 2).assign(seen=table.seen)
    frame = pl.DataFrame(items).lazy() if lazy else pl.DataFrame(items)
    fits = [mrf.fit(mrf.network(["k", "x", "seen"]), own).theta for own in (frame, items)]
    assert np.array_equal(*fits) and mrf.chow_liu(frame).edges == mrf.chow_liu(items).edges
