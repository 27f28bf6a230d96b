import imageio.v3 as iio
import nibabel
import numpy as np
import pytest
import tifffile

import mrfisher as mrf

MASK = np.array([[0, 1, 1], [1, 1, 0], [0, 1, 0], [1, 1, 1]], bool)
GREY = MASK.astype(np.uint8) * 255
BLACK = np.zeros_like(GREY)


def nifti(path, values):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)


@pytest.mark.parametrize(
    "name, write, values",
    [
        ("m.npy", np.save, MASK),
        ("m.npy", np.save, np.where(MASK, 1, np.nan).astype(">f4")),
        ("m.PNG", lambda path, values: iio.imwrite(path, values, extension=".png"), GREY),
        ("m.png", iio.imwrite, MASK),
        ("m.png", iio.imwrite, np.dstack([BLACK, GREY, BLACK, ~BLACK])),
        ("m.png", iio.imwrite, np.dstack([BLACK, BLACK, BLACK, GREY])),
        ("m.tiff", tifffile.imwrite, GREY),
        ("m.tif", tifffile.imwrite, np.dstack([GREY] * 3)),
        ("m.nii.gz", nifti, GREY[..., None, None]),
    ],
)
def test_images(tmp_path, name, write, values):
    write(tmp_path / name, values)
    assert np.array_equal(mrf.read_mask(tmp_path / name), MASK)


def test_a_tiff_stack_is_a_volume(tmp_path):
    tifffile.imwrite(tmp_path / "m.tif", np.stack([GREY] * 5), photometric="minisblack")
    assert mrf.read_mask(tmp_path / "m.tif").shape == (5, 4, 3)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,1\n1,1,0\n0,1,0\n1,1,1\n",
        "\ufeffPlot 7;;\r\n\r\n0,0;1,0;1,0\r\n1,0;1,0;0,0\r\n0,0;1,0;0,0\r\n1,0;1,0;1,0\r\n",
        "0 1 1\n1 1 0\n\n0 1 0\n1 1 1",
        '"","V1","V2","V3"\n"1",FALSE,TRUE,TRUE\n"2",TRUE,TRUE,NA\n"3",F,T,F\n"4",true,true,true\n',
        ",0,1,2\n0,0,1,1\n1,1,1,0\n2,0,1,0\n3,1,1,1\n",
        "0,1,2\n0,1,1\n1,1,0\n0,1,0\n1,1,1\n",
    ],
)
def test_text(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert np.array_equal(mrf.read_mask(tmp_path / "m.csv"), MASK)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("m.csv", "0,1,1\n1,1\n0,1,0\n", "line 2 has 2 cells"),
        ("m.csv", "0,1,x\n1,1,0\n", "line 1: 'x' is not a number"),
        ("m.csv", "2,1\n1,2\n", "unclear which cells"),
        ("m.png", "not a picture", "cannot be read as a .png"),
        ("m.nii", "not a volume", "cannot be read as a .nii"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        mrf.read_mask(tmp_path / name)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "m.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="Python objects"):
        mrf.read_mask(tmp_path / "m.npy")


def test_a_huge_header_is_refused_before_reading(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (tmp_path / "m.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(mrf.TooLargeError):
        mrf.read_mask(tmp_path / "m.nii")
