import json
from pathlib import Path

import pytest


def thetas(outcome):
    return [point["theta"] for point in json.loads(outcome.out)["bounds"]]


def test_ranges_and_lists(run):
    assert thetas(run("curve --shape 4x4 --theta -0.2:0.2:3 0.5 --json")) == [
        [-0.2],
        [0],
        [0.2],
        [0.5],
    ]
    assert thetas(run("curve --shape 4x4 --field --theta 0.3 0:1:2 --json")) == [[0.3, 0], [0.3, 1]]


def test_sizes_with_a_table_and_a_figure(run):
    assert run("curve --sizes 8 16x24 --theta critical --out c.csv --plot c.svg").status == 0
    assert [line.split(",")[1] for line in Path("c.csv").read_text().splitlines()] == [
        "shape",
        "8x8",
        "16x24",
    ]
    assert "<svg" in Path("c.svg").read_text()


def test_the_points_that_worked_are_saved(run):
    status, _, err = run(
        "curve --sizes 4 40 --periodic --states 3 --theta 1 --method exact --out c.csv"
    )
    assert status == 2 and "1 of 2 points failed" in err
    assert len(Path("c.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--theta 0:1", "FIRST:LAST:COUNT"),
        ("--theta 1 --out c.png", "--plot"),
        ("--theta 1 --plot c.doc", ".png"),
    ],
)
def test_a_mistake_gives_one_line(run, flags, message):
    status, out, err = run(f"curve --shape 4x4 {flags}")
    assert (status, out) == (2, "") and message in err
