import json
from pathlib import Path

import imageio.v3 as iio
import nibabel
import numpy as np
import pytest
import tifffile

import mrfisher as mrf

FLAGS = "sample --shape 5x7 --states 3 --theta 0.5 --seed 1"
READERS = {
    "z.npy": lambda name: np.load(name)[0],
    "Z.NPY": lambda name: np.load(name)[0],
    "z.csv": lambda name: np.loadtxt(name, delimiter=","),
    "z.png": lambda name: iio.imread(name) // 127,
    "z.tif": tifffile.imread,
    "z.nii.gz": lambda name: nibabel.load(name).get_fdata(),
}


def expected(size=1):
    return mrf.sample(mrf.potts(mrf.Lattice((5, 7)), 3), 0.5, size, seed=1)


@pytest.mark.parametrize("name", READERS)
def test_each_format_holds_the_draw(run, name):
    assert run(f"{FLAGS} --out {name}").status == 0
    assert np.array_equal(READERS[name](name), expected()[0])
    assert [path.name for path in Path().iterdir()] == [name]


def test_json_holds_the_labels(run):
    assert json.loads(run(f"{FLAGS} --size 2 --json").out)["labels"] == expected(2).tolist()


def test_nifti_keeps_the_masks_geometry(run):
    mask, affine = np.arange(24).reshape(2, 3, 4) % 5 > 0, np.diag([2.0, 2, 3, 1])
    nibabel.save(nibabel.Nifti1Image(mask.astype(np.uint8), affine), "mask.nii")
    run("sample --mask mask.nii --theta 0.3 --size 2 --out z.nii")
    image = nibabel.load("z.nii")
    assert np.array_equal(image.affine, affine)
    assert np.array_equal(image.get_fdata() >= 0, np.stack([mask, mask], axis=-1))


def test_node_names_stay_text(run):
    Path("g.csv").write_text('source,target\n=1+1,"Paris, TX"\n')
    lines = run("sample --graph g.csv --theta 0.3 --size 3").out.splitlines()
    assert (lines[0], len(lines)) == ('\'=1+1,"Paris, TX"', 4)


@pytest.mark.parametrize(
    "flags, message", [("--size 2 --out z.png", "one 2-D"), ("--out z.doc", ".npy")]
)
def test_a_format_that_cannot_serve_is_refused(run, flags, message):
    status, _, err = run(f"{FLAGS} {flags}")
    assert status == 2 and message in err and not list(Path().iterdir())
