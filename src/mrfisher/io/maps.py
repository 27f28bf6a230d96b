"""Rasters with a place on the earth: GeoTIFF files and ASCII grids, through GDAL."""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.data.cells import as_number
from mrfisher.data.rasters import Place, Raster
from mrfisher.io.sources import Source
from mrfisher.runtime.arrays import Array
from mrfisher.runtime.extras import optional_module

_ASCII_GRID_KEY = re.compile(r"(?i)n(cols|rows)|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value")
_MAP_TAGS = 33550, 33922, 34264, 34735, 42112, 42113  # GeoTIFF's position, and GDAL's nodata.


def declares_a_map(page: Any, source: Source) -> bool:
    path = source.path
    beside = (
        path.with_suffix(".tfw"),
        *(path.with_name(path.name + e) for e in (".aux.xml", ".msk")),
    )
    return any(tag in page.tags for tag in _MAP_TAGS) or any(own.exists() for own in beside)


def read_bands(source: Source) -> Array:
    with _rasterio() as rasterio, rasterio.open(source.path.resolve(), driver="GTiff") as dataset:
        return dataset.read()


def with_map_declarations(raster: Raster, source: Source) -> Raster:
    """The pixels of a TIFF file, with its nodata, scale and position."""
    with _rasterio() as rasterio, rasterio.open(source.path.resolve(), driver="GTiff") as dataset:
        return _declared(raster, dataset, dataset.crs)


def read_ascii_grid(text: str, source: Source) -> Raster:
    """Esri's format. Its coordinate reference system is in a .prj file beside it."""
    words = text.split()
    keys = itertools.takewhile(_ASCII_GRID_KEY.fullmatch, words[:20:2])
    header = dict(zip(map(str.lower, keys), words[1:20:2], strict=False))
    # GDAL would read any word among the values as 0, so it is given only the header.
    cells = ["nan" if word in ("NA", "*") else word for word in words[2 * len(header) :]]
    values = np.array([cell.replace(",", ".") for cell in cells] if "," in text else cells, float)
    shape = int(header["nrows"]), int(header["ncols"])
    if values.size != shape[0] * shape[1]:
        raise ValueError(
            f"{source} has {values.size:,} values, but its header says {shape[0]:,} rows of "
            f"{shape[1]:,}."
        )
    opening = "".join(f"{key} {value}\n" for key, value in header.items() if key != "nodata_value")
    with _rasterio() as rasterio, rasterio.MemoryFile(f"{opening}0\n".encode(), ext=".asc") as file:
        projection = source.path.with_suffix(".prj")
        known = Source(projection).text(1) if projection.exists() else ""
        crs = rasterio.CRS.from_wkt(known) if "[" in known else None
        with file.open(driver="AAIGrid") as dataset:
            raster = _declared(Raster(values.reshape(shape), False), dataset, crs)
    return replace(raster, missing=raster.values == as_number(header.get("nodata_value", "")))


def as_geotiff(bands: Array, place: Place, nodata: float | None) -> bytes:
    """(bands, rows, columns) values."""
    with _rasterio() as rasterio, rasterio.MemoryFile() as file:
        count, height, width = bands.shape
        transform = rasterio.Affine(*place.affine[:2].ravel())
        with file.open(
            "GTiff", width, height, count, place.reference, transform, bands.dtype, nodata,
            compress="deflate", bigtiff="if_safer",
        ) as dataset:  # fmt: skip
            dataset.write(bands)
        return file.read()


def _declared(raster: Raster, dataset: Any, crs: Any) -> Raster:
    values, nodata = raster.values, dataset.nodata
    missing = None
    if nodata is not None:
        is_code = values == (values.dtype.type(nodata) if values.dtype.kind == "f" else nodata)
        # In a colour picture one band can equal the code by chance, as pure red does with 0.
        is_picture = values.dtype == np.uint8 and dataset.colorinterp[0].name == "red"
        missing = is_code
        if raster.has_channels:
            missing = is_code.all(axis=-1) if is_picture else is_code.any(axis=-1)
    if [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]:
        is_masked = dataset.dataset_mask() == 0
        missing = is_masked if missing is None else missing | is_masked
    if set(dataset.scales) != {1} or any(dataset.offsets):
        bands = slice(values.shape[-1] if raster.has_channels else 1)
        values = values * np.array(dataset.scales[bands]) + np.array(dataset.offsets[bands])
    is_flat = values.ndim - bool(raster.has_channels) == 2
    return replace(
        raster,
        values=values,
        missing=missing,
        spacing=dataset.res[::-1] if is_flat else None,
        place=Place(np.reshape(tuple(dataset.transform), (3, 3)), crs),
    )


@contextmanager
def _rasterio() -> Iterator[Any]:
    rasterio = optional_module("rasterio", "images")
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        yield rasterio
