"""Write sampled labels."""

import csv
from pathlib import Path
from typing import TextIO

import numpy as np

from mrfisher.graphs import Graph, Sites
from mrfisher.io.grids import file_kind
from mrfisher.runtime.arrays import Array, Integers
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import as_cell, replacing

_LIBRARIES = {"npy": "numpy", "csv": "csv", "png": "imageio", "tif": "tifffile", "nii": "nibabel"}


def check_label_format(path: Path, ndim: int, size: int) -> None:
    """Refuse, before sampling, a format that cannot hold `size` fields with `ndim` axes."""
    kind = file_kind(path)
    if kind not in _LIBRARIES or (kind != "nii" and path.suffix.lower() == ".gz"):
        raise ValueError(f"{path} needs the extension .npy, .csv, .png, .tif, .nii or .nii.gz.")
    optional_module(_LIBRARIES[kind], "images")
    holds = {
        "png": ("one 2-D field", ndim == 2 and size == 1),
        "tif": ("2-D or 3-D fields", ndim in (2, 3)),
        "nii": ("up to 32,767 2-D or 3-D fields", ndim in (2, 3) and size < 2**15),
    }
    what, fits = holds.get(kind, ("", True))
    if not fits:
        raise ValueError(f"A .{kind} file holds {what}: use .npy or .csv.")


def write_labels(
    path: Path, labels: Integers, graph: Sites, states: int, like: Path | None
) -> None:
    """Write (size, *shape) labels. A NIfTI file takes its geometry from the NIfTI file `like`."""
    kind = file_kind(path)
    with replacing(path) as draft:
        if kind == "npy":
            np.save(draft, labels)
        elif kind == "csv":
            with draft.open("w", newline="", encoding="utf-8") as file:
                write_label_table(file, labels, graph)
        elif kind == "png":
            optional_module("imageio.v3", "images").imwrite(draft, _picture(labels[0], states))
        elif kind == "tif":
            pages = (labels[0] if len(labels) == 1 else labels).astype(np.int16)
            optional_module("tifffile", "images").imwrite(draft, pages, photometric="minisblack")
        else:
            volumes = np.moveaxis(labels.reshape(*labels.shape[:3], -1), 0, -1)
            write_nifti(draft, (labels[0] if len(labels) == 1 else volumes).astype(np.int16), like)


def write_nifti(path: Path, values: Array, like: Path | None) -> None:
    """With the transforms, their codes and the units of `like`, if that is a NIfTI file."""
    nibabel = optional_module("nibabel", "images")
    image = nibabel.Nifti1Image(values, np.eye(4))
    if like and file_kind(like) == "nii":
        source = nibabel.load(like)
        shape = source.shape[:3] if values.size == np.prod(source.shape[:3]) else values.shape
        image = nibabel.Nifti1Image(values.reshape(shape), source.affine)
        image.set_qform(*source.get_qform(coded=True))
        image.set_sform(*source.get_sform(coded=True))
        image.header.set_xyzt_units(source.header.get_xyzt_units()[0])
    nibabel.save(image, path)


def write_label_table(file: TextIO, labels: Integers, graph: Sites) -> None:
    """One 2-D field as a matrix. Otherwise a header, and a row for each draw."""
    writer = csv.writer(file, lineterminator="\n")
    if labels.ndim == 3 and len(labels) == 1:
        writer.writerows(labels[0].tolist())
        return
    if isinstance(graph, Graph):
        writer.writerow(map(as_cell, graph.nodes))
    else:
        writer.writerow("z_" + "_".join(map(str, cell)) for cell in np.ndindex(graph.shape))
    writer.writerows(draw.ravel().tolist() for draw in labels)


def _picture(labels: Integers, states: int) -> Integers:
    """Labels as evenly spaced greys, transparent outside the mask."""
    grey = (np.maximum(labels, 0).astype(int) * 255 // (states - 1)).astype(np.uint8)
    return grey if labels.min() >= 0 else np.dstack([grey, (255 * (labels >= 0)).astype(np.uint8)])
