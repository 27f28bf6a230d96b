import json
from pathlib import Path

import numpy as np
import pytest
from fields import random_field
from hypothesis import given
from hypothesis import strategies as st

import mrfisher as mrf
from mrfisher.cli import main

TEXT = "MARKOV\n3\n2 3 1\n3\n2 1 0\n0\n1 2\n\n6\n1 2 3 4 5 0\n\n1\n2e0\n\n1\n0.5\n"


def read(tmp_path, text, evidence=None):
    (tmp_path / "m.uai").write_bytes(text.encode())
    if evidence is not None:
        (tmp_path / "m.evid").write_text(evidence)
    return mrf.read_uai(tmp_path / "m.uai", None if evidence is None else tmp_path / "m.evid")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n").replace(" ", "\t"),
        "A Markov model\n" + TEXT.lower().replace("0.5", "0,5"),
        TEXT.replace("MARKOV", "markov # made by hand"),
    ],
)
def test_the_last_variable_of_a_scope_changes_fastest(tmp_path, text):
    found = mrf.joint(read(tmp_path, text), [1, 0]).probabilities
    assert found == pytest.approx(np.array([[1, 2], [3, 4], [5, 0]]) / 15)


@pytest.mark.parametrize(
    "evidence, z",
    [("1 1 2", 5), ("1\n1 1 2", 5), ("2 1 1 0 1", 4), ("0", 15), ("1\n0", 15), ("", 15)],
)
def test_both_forms_of_evidence(tmp_path, evidence, z):
    assert mrf.log_partition(read(tmp_path, TEXT, evidence)).value == pytest.approx(np.log(z))


@given(st.integers(0, 10**6))
def test_what_is_written_reads_back(tmp_path_factory, seed):
    (field, product), folder = random_field(seed), tmp_path_factory.mktemp("uai")
    best = np.unravel_index(product.argmax(), product.shape)
    mrf.write_uai(field, folder / "m.uai")
    mrf.write_evidence({3: best[3]}, folder / "m.evid", field)
    again = mrf.read_uai(folder / "m.uai", folder / "m.evid")
    assert mrf.log_partition(again).value == pytest.approx(
        np.log(product.take(best[3], 3).sum()), abs=1e-9
    )


def test_steep_potentials_survive_writing(tmp_path):
    field = mrf.ising(mrf.Lattice(3)).at(2000)
    mrf.write_uai(field, tmp_path / "m.uai")
    assert mrf.log_partition(mrf.read_uai(tmp_path / "m.uai")).value == pytest.approx(
        4000 + np.log(2)
    )


@pytest.mark.parametrize(
    "text, evidence, message",
    [
        (TEXT[:-5], None, "line 15: the file is truncated: factor 2"),
        (TEXT[:17], None, "truncated: it ends before"),
        (
            TEXT.replace("\n6\n", "\n5\n"),
            None,
            "line 9: factor 0 has 5 entries, but its scope needs 6",
        ),
        (TEXT.replace("4 5", "-4 5"), None, "line 10: the entry -4 of factor 0 is negative"),
        (TEXT.replace("2e0", "nan"), None, "line 13: .* of factor 1 is not a finite number"),
        (TEXT.replace("2 1 0", "2 1 3"), None, "line 5: a variable of factor 0 is 3, outside"),
        (TEXT + "7", None, "line 17: there is more"),
        (
            "MARKOV 60 " + "2 " * 60 + "1 60 " + " ".join(map(str, range(60))) + f" {2**60} 1",
            None,
            "truncated",
        ),
        ("MARKOV 999999999999 2", None, "truncated"),
        ("1 2 3", None, "starts with MARKOV"),
        (TEXT, "1 1 3", "the state of variable 1 is 3"),
        (TEXT, "2 0 0 0 1", "impossible"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, evidence, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, evidence)


@given(
    st.lists(st.sampled_from([*TEXT.split(), "-1", "x", "1e999", "99999999999", "²"]), max_size=4),
    st.integers(0, 24),
)
def test_a_mangled_file_gives_a_field_or_a_message(tmp_path_factory, words, place):
    original = TEXT.split()
    try:
        field = read(
            tmp_path_factory.mktemp("uai"),
            " ".join(original[:place] + words + original[place + 1 :]),
        )
    except ValueError as error:
        assert "m.uai, line 1" in str(error)
    else:
        assert not np.isnan(field.unary).any()


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    read(tmp_path, TEXT, "2 1 2 0 1")
    assert (
        main(["infer", "m.uai", "--out", "a.json"]) == 0
        and "Exact, by elimination" in capsys.readouterr().out
    )
    saved = json.loads(Path("a.json").read_text())
    assert saved["log_partition"]["value"] == pytest.approx(np.log(15))
    assert saved["most_likely"]["labels"] == [0, 2, 0]
    assert saved["marginals"]["probabilities"][0] == pytest.approx([0.6, 0.4])
    assert (
        main(["infer", "m.uai", "--evidence", "m.evid"]) == 2
        and "impossible" in capsys.readouterr().err
    )


BAYES = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n2\n0.3 0.7\n6\n"


def test_a_bayes_table_must_have_its_child_last(tmp_path):
    (path := tmp_path / "m.uai").write_text(BAYES + "0.33 0.33 0.33 0.5 0.4 0.1\n")
    assert mrf.marginals(mrf.read_uai(path))[1] == pytest.approx([0.45, 0.38, 0.17], abs=0.002)
    path.write_text(BAYES + "0.33 0.5 0.33 0.4 0.33 0.1\n")
    with pytest.raises(ValueError, match=r"line 10: in factor 1.*another order"):
        mrf.read_uai(path)


def test_entries_beyond_the_range_of_floats_keep_their_values(tmp_path):
    text = "MARKOV 1 2 2 1 0 1 0  2 3e-400 1e-322  2 1e400 7e322"
    (tmp_path / "m.uai").write_bytes(text.encode("utf-16"))
    assert mrf.marginals(mrf.read_uai(tmp_path / "m.uai"))[0] == pytest.approx([0.3, 0.7])
