import json

import imagecodecs
import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import xarray
from PIL import Image, ImageOps

import mrfisher as mrf
from mrfisher.cli import main

GREY = np.random.default_rng(0).integers(1, 200, (12, 14), np.uint8)
INSIDE = np.random.default_rng(1).random(GREY.shape) < 0.9
HOLED = np.where(INSIDE, GREY, np.nan)
COLOR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
DEEP = COLOR.astype(np.uint16) * 3
TRANSFORM = rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_map(path, values, driver="GTiff", transform=TRANSFORM, mask=None, scale=1, **options):
    bands = np.moveaxis(np.atleast_3d(values), -1, 0)
    where = {"crs": 32633, "transform": transform, "dtype": values.dtype}
    with rasterio.open(path, "w", driver, *bands.shape[::-1], **where, **options) as dataset:
        dataset.write(bands)
        if scale != 1:
            dataset.scales = [scale]
        if mask is not None:
            dataset.write_mask(mask)


def save_pages(path):
    with tifffile.TiffWriter(path) as file:
        for page in np.moveaxis(COLOR, -1, 0):
            file.write(page)


def save_palette(path):
    picture = Image.fromarray(GREY % 3)
    picture.putpalette([9, 8, 7, 0, 0, 0, 1, 2, 3])
    picture.save(path)


def save_matlab_73(path):
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512) as file:
        file["z"], file["note"] = GREY.T, np.arange(9)
        file["z"].attrs["MATLAB_class"] = np.bytes_("uint8")
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


PAINTED = np.array([[9, 8, 7], [0, 0, 0], [1, 2, 3]])[GREY % 3]
FILES = {
    "nodata.tif": (lambda path: save_map(path, GREY * INSIDE, nodata=0, compress="lzw"), HOLED),
    "float.tif": (
        lambda p: save_map(p, np.where(INSIDE, GREY, -3.4e38).astype("f4"), nodata=-3.4e38),
        HOLED,
    ),
    "masked.tif": (lambda path: save_map(path, GREY, mask=INSIDE), HOLED),
    "lerc.tif": (lambda path: save_map(path, HOLED, compress="lerc", nodata=np.nan), HOLED),
    "both.tif": (lambda path: save_map(path, GREY, nodata=0, mask=INSIDE), HOLED),
    "na.asc": (
        lambda path: path.write_text("ncols 3 nrows 1 xllcorner 0 yllcorner 0 cellsize 1\n0 NA 2"),
        [[0, np.nan, 2]],
    ),
    "scaled.tif": (lambda path: save_map(path, GREY, scale=0.5), GREY / 2),
    "bands.tif": (lambda path: save_map(path, DEEP, interleave="band"), DEEP),
    "grid.asc": (lambda path: save_map(path, GREY * INSIDE, "AAIGrid", nodata=0), HOLED),
    "grid.txt": (lambda path: save_map(path, GREY / 7, "AAIGrid"), GREY / 7),
    "white.tif": (lambda path: tifffile.imwrite(path, 255 - GREY, photometric="miniswhite"), GREY),
    "pages.tif": (save_pages, np.moveaxis(COLOR, -1, 0)),
    "channels.tif": (lambda p: tifffile.imwrite(p, np.moveaxis(DEEP, -1, 0), imagej=True), DEEP),
    "fourth.tif": (
        lambda p: tifffile.imwrite(p, np.dstack([COLOR, GREY])),
        np.dstack([COLOR, GREY]),
    ),
    "alpha.tif": (
        lambda p: Image.fromarray(np.dstack([GREY, 255 * INSIDE]).astype("u1")).save(p),
        HOLED,
    ),
    "palette.tif": (save_palette, PAINTED),
    "palette.png": (save_palette, PAINTED),
    "deep.png": (lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)), DEEP),
    "clear.png": (lambda path: Image.fromarray(GREY * INSIDE).save(path, transparency=0), HOLED),
    "z.npz": (lambda path: np.savez_compressed(path, z=GREY, beta=0.4), GREY),
    "z.mat": (save_matlab_73, GREY),
    "z.xlsx": (lambda path: pd.DataFrame(HOLED).to_excel(path), HOLED),
    "header.csv": (lambda path: pd.DataFrame(GREY).to_csv(path, index=False), GREY),
    "index.csv": (lambda path: pd.DataFrame(GREY).to_csv(path, header=False), GREY),
    "both.csv": (lambda path: pd.DataFrame(HOLED).to_csv(path, index_label="row"), HOLED),
    "aligned.txt": (lambda path: np.savetxt(path, GREY, "%6d"), GREY),
}


@pytest.mark.parametrize("name", FILES)
def test_what_a_file_declares_is_applied(name, tmp_path):
    save, expected = FILES[name]
    save(tmp_path / name)
    np.testing.assert_allclose(np.asarray(mrf.read_image(name)), expected, rtol=1e-12)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_photograph_is_read_upright(name, orientation):
    picture = Image.fromarray(COLOR)
    picture.getexif()[274] = orientation
    picture.save(name, exif=picture.getexif())
    assert np.array_equal(mrf.read_image(name), ImageOps.exif_transpose(picture))


def test_a_jpeg_is_neither_labels_nor_a_mask(capsys):
    Image.fromarray(255 * INSIDE.astype("u1")).save("a.jpg", quality=95)
    with pytest.raises(ValueError, match="lossy"):
        mrf.read_mask("a.jpg")
    with pytest.raises(ValueError, match="lossy"):
        mrf.fit(mrf.ising(mrf.Lattice(GREY.shape)), Image.open("a.jpg"))
    assert main(["fit", "a.jpg", "--threshold", "128", "--json"]) == 0
    expected = mrf.fit(mrf.ising(mrf.Lattice(GREY.shape)), INSIDE).theta
    assert json.loads(capsys.readouterr().out)["theta"] == pytest.approx(expected)


def test_the_outputs_of_a_map_keep_its_place_and_its_gaps():
    save_map("a.tif", (GREY // 100 * 50 + GREY % 7 + 1) * INSIDE, nodata=0)
    assert (
        main(["segment", "a.tif", "--classes", "2", "--out", "z.tif", "--probabilities", "p.tif"])
        == 0
    )
    assert (
        main(["sample", "--mask", "a.tif", "--car", "--theta", "0", "0.1", "1", "--out", "g.tif"])
        == 0
    )
    image = mrf.read_image("a.tif")
    mrf.write_image("python.tif", mrf.segment(image, 2, seed=0).labels, like=image)
    for name, bands in ("z.tif", 1), ("p.tif", 2), ("g.tif", 1), ("python.tif", 1):
        with rasterio.open(name) as written:
            assert (written.crs.to_epsg(), written.transform, written.count) == (
                32633,
                TRANSFORM,
                bands,
            )
    for name in "z.tif", "python.tif":
        np.testing.assert_array_equal(mrf.read_image(name), HOLED // 100)
    assert len(np.unique(np.asarray(mrf.read_image("g.tif"))[INSIDE])) == INSIDE.sum()


def test_a_mask_from_another_place_is_refused(capsys):
    save_map("a.tif", GREY)
    save_map("m.tif", INSIDE.astype("u1"), transform=rasterio.Affine(30, 0, 5e5 + 60, 0, -30, 4e6))
    for command in ["segment", "a.tif"], ["fit", "a.tif", "--car"]:
        assert main([*command, "--mask", "m.tif"]) == 2
        assert "different orientations or positions" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["z.nii", "z.tif"])
@pytest.mark.parametrize("shape", ["7x9", "4x5x3"])
def test_a_stack_is_read_as_it_was_written(name, shape, capsys):
    for path in name, "z.npy":
        main(
            [
                "sample",
                "--shape",
                shape,
                "--theta",
                "0.3",
                "--size",
                "3",
                "--seed",
                "0",
                "--out",
                path,
            ]
        )
    assert np.array_equal(mrf.read_image(name), np.load("z.npy"))
    assert main(["fit", name]) == 2 and "add --stack" in capsys.readouterr().err


def test_axes_go_by_their_declared_meaning():
    volume = np.random.default_rng(0).normal(size=(6, 7, 5, 2)) + (np.arange(7) > 3)[:, None, None]
    expected = mrf.segment(volume, 2, spacing=(3, 1, 1), seed=0).labels
    affine = np.diag([3, 1, 1, 1])
    nibabel.save(nibabel.Nifti1Image(volume[:, :, :, None], affine), "five.nii")
    about = {"axes": "CZYX", "PhysicalSizeZ": 3, "PhysicalSizeY": 1, "PhysicalSizeX": 1}
    tifffile.imwrite(
        "v.ome.tif", np.moveaxis(volume, -1, 0), metadata=about, photometric="minisblack"
    )
    for image in (
        mrf.read_image("five.nii"),
        mrf.read_image("v.ome.tif"),
        nibabel.Nifti1Image(volume, affine),
    ):
        assert np.array_equal(mrf.segment(image, 2, seed=0).labels, expected)


def test_xarray_dimensions_go_by_name():
    bands = xarray.DataArray(np.moveaxis(COLOR, -1, 0), dims=("band", "y", "x"))
    mask = xarray.DataArray(INSIDE.T, dims=("x", "y"))
    expected = mrf.segment(COLOR, 2, INSIDE, seed=0).labels
    assert np.array_equal(mrf.segment(bands, 2, mask, seed=0).labels, expected)
    draws = xarray.DataArray(
        np.random.default_rng(0).normal(size=(4, 900, 2)), dims=("chain", "draw", "k")
    )
    for given in draws.T, draws.T.to_dataset(name="a"), draws.stack(sample=("chain", "draw")):
        assert np.array_equal(
            mrf.bound_from_draws(given).fisher, mrf.bound_from_draws(draws.values).fisher
        )


def test_a_row_of_missing_values_is_not_dropped_in_silence():
    values = HOLED.copy()
    values[4] = np.nan
    pd.DataFrame(values).to_csv("a.csv", header=False, index=False)
    with pytest.raises(ValueError, match="line 4 is followed by an empty row"):
        mrf.read_image("a.csv")


def test_what_is_written_keeps_its_axes_and_gaps():
    series = np.random.default_rng(0).normal(size=(3, 4, 5, 2))
    image = nibabel.Nifti1Image(series, np.diag([2, 2, 3, 1]))
    mrf.write_image("s.nii", np.moveaxis(series, -1, 0), like=image)
    assert np.array_equal(nibabel.load("s.nii").get_fdata(), series)
    mrf.write_image("m.tif", np.ma.masked_array(GREY / 1, ~INSIDE))
    np.testing.assert_array_equal(mrf.read_image("m.tif"), HOLED)
    with pytest.raises(ValueError, match="shape"):
        mrf.write_image("t.tif", GREY.T, like=GREY)
