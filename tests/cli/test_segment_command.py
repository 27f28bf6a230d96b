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
