import json
from pathlib import Path

import imageio.v3 as imageio
import nibabel
import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf

TRUTH = (np.indices((20, 24, 6)).sum(axis=0) // 9 % 2).astype(int)
VOLUME = 100 + 50 * TRUTH + 12 * np.random.default_rng(0).normal(size=TRUTH.shape)
SLICE = VOLUME[..., 0].round()


def test_nifti_keeps_its_geometry_and_weighs_its_axes(run):
    affine = np.array([[0, -1, 0, 9], [1, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1.0]])
    header = nibabel.Nifti1Header(endianness=">")
    source = nibabel.Nifti1Image(VOLUME[..., None].astype(">f4"), affine, header)
    source.set_qform(affine, "scanner")
    source.set_sform(affine, "mni")
    nibabel.save(source, "t1.nii.gz")
    outcome = run("segment t1.nii.gz --classes 2 --seed 0 --out z.nii --probabilities p.nii --json")
    for name, shape in ("z.nii", TRUTH.shape), ("p.nii", (*TRUTH.shape, 2)):
        saved = nibabel.load(name)
        assert saved.shape == shape and np.allclose(saved.affine, affine)
        assert (saved.header["qform_code"], saved.header["sform_code"]) == (1, 4)
    assert (nibabel.load("z.nii").get_fdata() == TRUTH).mean() > 0.99
    expected = mrf.segment(VOLUME.astype("f4"), 2, spacing=(1, 1, 3), seed=0)
    assert json.loads(outcome.out)["coupling"] == expected.coupling
    assert mrf.segment(nibabel.load("t1.nii.gz"), 2, seed=0).coupling == expected.coupling


def test_a_mask_in_another_orientation_is_refused(run):
    nibabel.save(nibabel.Nifti1Image(VOLUME, np.diag([2.0, 2, 2, 1])), "t1.nii")
    nibabel.save(nibabel.Nifti1Image(np.ones(VOLUME.shape), np.diag([-2.0, 2, 2, 1])), "mask.nii")
    assert "different orientations" in run("segment t1.nii --mask mask.nii").err


def test_every_format_gives_the_same_labels(run):
    grey = SLICE.astype(np.uint8)
    imageio.imwrite("a.png", np.dstack([grey, grey, grey, np.full_like(grey, 255)]))
    imageio.imwrite("b.tif", grey)
    np.save("c.npy", SLICE)
    Path("d.csv").write_text(
        "A title\n\n"
        + pd.DataFrame(SLICE).to_csv(None, sep=";", decimal=",", header=False, index=False)
    )
    for name in "a.png", "b.tif", "c.npy", "d.csv":
        assert run(f"segment {name} --classes 2 --seed 0 --out z.npy").status == 0
        assert np.array_equal(np.load("z.npy")[0], mrf.segment(SLICE, 2, seed=0).labels)


def test_features_are_matched_to_a_graph_by_id(run):
    pd.DataFrame({"id": range(480), "value": SLICE.ravel()})[::-1].to_csv("t.csv", index=False)
    np.savetxt("g.csv", mrf.Lattice(SLICE.shape).edges, "%d", ",")
    outcome = run("segment t.csv --graph g.csv --id id --classes 2 --out z.csv --plot z.png")
    assert "Sites in each class" in outcome.out and Path("z.png").exists()
    assert (pd.read_csv("z.csv").to_numpy() == TRUTH[..., 0].ravel()).mean() > 0.97


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--out a.npy", "is an input"),
        ("--probabilities a.npy", "is an input"),
        ("--out z.npy --probabilities z.npy", "same name"),
        ("--probabilities p.png", "needs the extension"),
        ("--classes 500", "At most 64"),
    ],
)
def test_a_mistake_gives_one_line_and_loses_nothing(run, flags, message):
    np.save("a.npy", SLICE)
    status, out, err = run(f"segment a.npy {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert np.array_equal(np.load("a.npy"), SLICE)


def test_a_law_a_range_of_classes_and_shading_are_flags(run):
    np.save("slice.npy", SLICE)
    flags = "--classes 2:3 --noise rician --shading 1 --shading-out bias.npy --seed 0 --json"
    record = json.loads(run(f"segment slice.npy {flags}").out)
    assert "Rician" in record["noise"] and len(record["evidence"]) == len(record["means"]) == 2
    assert np.load("bias.npy") == pytest.approx(np.ones((20, 24, 1)), abs=0.05)


def test_an_atlas_and_a_classifiers_output_may_be_a_file_for_each_class(run):
    truth = TRUTH[..., 0]
    chance = np.clip(truth + 0.4 * np.random.default_rng(0).normal(size=truth.shape), 0.1, 0.9)
    for name, values in ("slice", SLICE), ("high", chance), ("low", 1 - chance):
        np.save(f"{name}.npy", values)
    run("segment slice.npy --prior high.npy low.npy --out z.npy --seed 0")
    assert (np.load("z.npy") == 1 - truth).mean() > 0.97
    run("smooth low.npy high.npy --guide slice.npy --out z.npy --plot z.png --seed 0")
    assert (np.load("z.npy") == truth).mean() > 0.97


def test_cells_on_two_slides_get_a_table_of_labels(run):
    x, y = np.indices(SLICE.shape).reshape(2, -1)
    table = pd.DataFrame({"cell": [f"=c{n}" for n in range(len(x))], "x": x, "y": y, "note": "a"})
    table = table.assign(pc1=(x > 9) + np.random.default_rng(0).normal(0, 0.4, len(x)))
    table.to_csv("a.csv", index=False)
    table[::-1].to_csv("b.csv", index=False, sep=";")
    run("segment a.csv b.csv --coordinates x y --id cell --features PC* --classes 2 --out z.csv")
    found = pd.read_csv("z.csv")
    assert list(found) == ["slide", "cell", "x", "y", "label"] and len(found) == 2 * len(x)
    assert (found.label == (found.x > 9)).mean() > 0.95 and not found.cell[0].startswith("=")


def test_hidden_fields_are_sampled_fitted_and_bounded(run):
    model = "--shape 40x40 --noise gamma:4"
    run(f"sample {model} --theta 0.7 1 5 --out y.npy --seed 0")
    np.save("y.npy", np.load("y.npy")[0])
    fit = json.loads(run("fit y.npy --noise gamma:4 --seed 0 --json").out)
    assert (abs(np.subtract(fit["theta"], [0.7, 1, 5])) < 4 * np.array(fit["stderr"])).all()
    bound = json.loads(run(f"bound {model} --theta 0.7 1 5 --rtol 0.05 --seed 0 --json").out)
    assert np.diag(bound["covariance"]) ** 0.5 == pytest.approx(fit["stderr"], rel=0.3)
