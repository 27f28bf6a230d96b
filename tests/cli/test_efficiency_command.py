import json
from pathlib import Path

import pandas as pd
import pytest


def test_built_in_and_own_estimators(run):
    Path("mine.py").write_text("def share(data):\n    return data.mean()\n")
    flags = "--shape 12x12 --theta 0.2:0.4:2 --replicates 50 --estimators mle mine.py:share"
    assert run(f"efficiency {flags} --out e.csv --plot e.png").status == 0
    assert (
        list(pd.read_csv("e.csv")["estimator"]) == ["mle", "share"] * 2 and Path("e.png").exists()
    )


def test_estimates_from_a_file(run):
    Path("e.csv").write_text(
        "Results\nestimator;theta;estimate\nours;0,5;0,4\nours;0,5;0,6\nours;0,5;NA\n"
    )
    (row,) = json.loads(run("efficiency --shape 32x32 --periodic --estimates e.csv --json").out)[
        "rows"
    ]
    assert (row["estimator"], row["failures"], round(row["variance"], 9)) == ("ours", 1, 0.02)


@pytest.mark.slow
def test_the_quick_reproduction(run):
    assert run("reproduce --out paper --quick").status == 0
    assert len(list(Path("paper").glob("figure*.png"))) == 4
    first, third = pd.read_csv("paper/figure1.csv"), pd.read_csv("paper/figure3b.csv")
    assert (abs(first.gibbs_bound - first.exact_bound) < 4 * first.gibbs_bound_error).all()
    assert set(third.estimator) == {"mle", "pseudolikelihood", "exchange", "auxiliary", "abc"}
    assert set(pd.read_csv("paper/figure2.csv").states) == {2, 3, 4}
