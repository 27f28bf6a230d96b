import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf
from mrfisher.cli import main

WORDS = np.array(["never", "rarely", "often", "always"])


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    scores = np.digitize(random.normal(size=(300, 3)).cumsum(axis=1), [-1, 0, 1])
    return pd.DataFrame(scores + 1, columns=["q1", "q2", "q3"])


def test_words_other_columns_and_the_edge_list_go_round(answers):
    words = answers.map(lambda score: WORDS[score - 1]).assign(age=np.arange(300), sex="f")
    words.to_csv("q.csv", index=False)
    flags = ["--columns", "Q*", "--coding", ",".join(WORDS)]
    assert main(["network", "q.csv", "--kind", "ordinal", "--out", "e.csv", *flags]) == 0
    exact = mrf.sparse_network(answers, kind="ordinal")
    assert pd.read_csv("e.csv").iloc[:, 2].tolist() == pytest.approx(exact.strengths)
    flags += ["--network", "--states", "4", "--graph", "e.csv", "--out", "f.json"]
    assert main(["fit", "q.csv", *flags]) == 0
    assert len(mrf.load("f.json").names) == 9 + len(exact.edges)


@pytest.mark.parametrize("code", [9, 99])
def test_a_code_for_no_answer_is_refused_by_every_kind(answers, code):
    answers.loc[:4, "q2"] = code
    for kind in "ordinal", "gaussian":
        with pytest.raises(ValueError, match="looks like a code"):
            mrf.sparse_network(answers, kind=kind)
    with pytest.raises(ValueError, match="looks like a code"):
        mrf.fit(mrf.network(list(answers), states=[4, 5, 4]), answers)


def test_a_gap_in_one_marker_keeps_the_cell():
    random = np.random.default_rng(0)
    x, y = random.random((2, 600))
    is_patch = (abs(x - 0.5) < 0.2) & (abs(y - 0.25) < 0.2) | (y > 0.8)
    cells = pd.DataFrame(random.normal(size=(600, 3)) + 3 * is_patch[:, None], columns=list("abc"))
    cells = cells.assign(x=x, y=y, c=cells.c.mask(y < 0.5))
    found = mrf.segment(cells, 2, coordinates=["x", "y"], seed=0)
    assert (found.labels == is_patch).mean() > 0.95
    assert "mean[c]" in found.to_frame() and "estimated from the other features" in str(found)
    with pytest.raises(ValueError, match="like an id"):
        mrf.segment(cells.assign(cell=np.arange(600)), 2, coordinates=["x", "y"])
