import json
from pathlib import Path

import imageio.v3 as iio
import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
from oracles import SHARED, needs_shared

import mrfisher as mrf

MODEL = mrf.Model(mrf.Lattice((9, 11)), 2, [mrf.Agreement(), mrf.Count(1)])
FIELD = mrf.sample(MODEL, [0.5, -0.3], seed=0)[0].astype(np.uint8)
ROWS, COLUMNS = np.indices(FIELD.shape).reshape(2, -1)
LONG = pd.DataFrame(
    {"Row": ROWS + 1, "Col": COLUMNS + 1, "sick": np.array(["N", "Y"])[FIELD.ravel()]}
)

WRITERS = {
    "z.png": lambda name: iio.imwrite(name, 255 * FIELD),
    "colours.png": lambda name: iio.imwrite(
        name, np.array([[0, 0, 255], [255, 0, 0]], np.uint8)[FIELD]
    ),
    "z.tif": lambda name: tifffile.imwrite(name, FIELD + 1),
    "z.nii.gz": lambda name: nibabel.save(nibabel.Nifti1Image(FIELD[..., None], np.eye(4)), name),
    "z.npy": lambda name: np.save(name, 2.0 * FIELD - 1),
    "z.mat": lambda name: scipy.io.savemat(name, {"z": FIELD, "beta": 0.5}),
    "z.csv": lambda name: np.savetxt(name, FIELD, "%d", ","),
    "words.csv": lambda name: np.savetxt(name, np.array(["no", "YES"])[FIELD], "%s", ";"),
    "frame.csv": lambda name: pd.DataFrame(FIELD).to_csv(name),
    "long.txt": lambda name: LONG.to_csv(name, sep="\t", index=False),
    "numbered.csv": lambda name: pd.DataFrame(FIELD).to_csv(name, header=False),
    "titled.csv": lambda name: Path(name).write_text(
        "Survey, Kent, spring\n" + LONG.to_csv(header=["x", "y", "sick"], index=False)
    ),
    "indexed.csv": lambda name: LONG.to_csv(name),
}


def theta(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["theta"]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_fit(run, name):
    WRITERS[name](name)
    assert theta(run(f"fit {name} --field --json")) == pytest.approx(mrf.fit(MODEL, FIELD).theta)


def test_several_files_or_a_stack_are_independent_fields(run):
    np.save("a.npy", FIELD), np.save("b.npy", 1 - FIELD), np.save("both.npy", [FIELD, 1 - FIELD])
    expected = pytest.approx(mrf.fit(MODEL, [FIELD, 1 - FIELD]).theta, abs=1e-9)
    assert theta(run("fit a.npy b.npy --field --json")) == expected
    assert theta(run("fit both.npy --stack --field --json")) == expected


def test_missing_cells_are_left_out_only_when_asked(run):
    cells = FIELD.astype(str).astype(object)
    cells[0, -1], cells[4, 2] = "", "NA"
    np.savetxt("z.csv", cells, "%s", ",")
    assert "2 missing values counted as unseen" in run("fit z.csv").out
    outcome = run("fit z.csv --drop-missing --plot z.png --out z.json")
    assert "masked to 97 sites" in outcome.out and "Left out 2 missing cells" in outcome.out
    assert Path("z.png").exists() and json.loads(Path("z.json").read_text())["coding"] == ["0", "1"]


def test_a_graph_is_matched_by_id_and_a_prior_is_used(run):
    LONG.assign(id=range(1, 100))[["sick", "id"]][::-1].to_csv("t.csv", index=False)
    np.savetxt("g.csv", MODEL.graph.edges + 1, "%d", ",")
    line = "fit t.csv --graph g.csv --id id --field --json"
    assert theta(run(line)) == pytest.approx(mrf.fit(MODEL, FIELD).theta, abs=1e-5)
    assert (
        0.8
        < theta(run(f"{line} --method exchange --prior uniform:0.8:1 normal:0:1 --seed 0"))[0]
        < 1
    )


@pytest.mark.parametrize(
    "text, flags, message",
    [
        ("0,1,1\n1,0\n1,1,0\n", "", "ragged: line 2"),
        ("0,1\n1,0,1\n1,1\n", "", "ragged: line 2"),
        (
            "\n".join(",".join(map(str, row)) for row in np.arange(100).reshape(10, 10) * 0.7),
            "",
            "continuous",
        ),
        ("x,y,z0\n1,1,a\n1,2,b\n1,1,b\n", "", "Duplicate coordinates"),
        ("a,b\n0,1\n1,1\n0,1\n", "--network", '"b" is constant'),
        ("a,b\n0,1\n1,2\n0,3\n", "--network", '"b" has 3 different values'),
        ("a,b\n0,1\n1,0\n", "", "--network"),
        ("1,1\n1,1\n", "--states 2", "No estimate exists"),
        ('x,y,h,s\n1,1,1.5,0\n1,2,"2,500",1\n', '--formula "s ~ h"', "decimal mark"),
        ('x,y,h,s\n1,1,950,0\n1,2,"2,500",1\n', '--formula "s ~ h"', "separate thousands"),
        ("a,b\n1,4\n-99,2\n5,5\n", "--network --threshold 3", "-99 could be a value or a code"),
        ("-1,0,1\n1,0,-1\n0,0,1\n", "", "-1 could be a label"),
        ("1,2,3\n1,4,2\n5,5,1\n", "--network --threshold 3", "could be a header or data"),
        ("0,1\n1,0\n", "--method abc --prior flat", "uniform:LOW:HIGH"),
    ],
)
def test_a_mistake_gives_one_line(run, text, flags, message):
    Path("d.csv").write_text(text)
    status, out, err = run(f"fit d.csv {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


RESAVES = {
    "as it is": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace("\t", ";").replace(".", ","),
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n", 3) + "\n\n",
    "title": lambda text: "Field survey of 1978, as published\n" + text,
    "upper case": str.upper,
    "lower case": str.lower,
}
PUBLIC = {
    "endive_grid.csv": ("--field", [0.3991, -0.7825]),
    "endive_long.txt": ("--field", [0.3991, -0.7825]),
    "hydrocotyle.csv": (
        '--formula "obs ~ altitude + temperature"',
        [-0.3831, -0.1146, 0.0996, 0.7229],
    ),
    "texture.csv": ("--offsets 1,0 0,1 4,4 --anisotropic", [0.99270, 1.02126, -0.18323]),
    "wenchuan.csv": ("--network --threshold 3 --drop-missing", None),
}


@needs_shared
@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_however_they_are_saved(run, name):
    text, (flags, known) = (SHARED / "data" / name).read_text(encoding="utf-8-sig"), PUBLIC[name]
    results = {}
    for style, resave in RESAVES.items():
        Path(name).write_bytes(resave(text).encode())
        results[style] = theta(run(f"fit {name} {flags} --method pseudolikelihood --json"))
    assert all(result == results["as it is"] for result in results.values())
    assert known is None or results["as it is"] == pytest.approx(known, abs=1e-4)


def test_plan(run):
    record = json.loads(run("plan --shape 32x32 --periodic --theta 0.5 --std 0.01 --json").out)
    assert record["observations"] == 15  # 1 / (0.01² × 701.19), rounded up.


def test_a_threshold_hides_neither_ids_nor_codes(run):
    scores = np.random.default_rng(0).choice([1, 2, 5, 99], (60, 2))
    pd.DataFrame(scores, columns=["a", "b"]).to_csv("items.csv", index_label="who")
    assert '"who" differs in every row' in run("fit items.csv --network --threshold 4").err
    assert "5/99 → 1" in run("fit items.csv --network --threshold 4 --id who --plot net.png").out
