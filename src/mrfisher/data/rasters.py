"""Images and volumes, with what their files declare about their axes, gaps and place."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Array, Booleans, Floats

_CHANNEL_DIMENSIONS = {"band", "bands", "channel", "channels", "c", "rgb", "color", "variable"}
_NODATA_ATTRIBUTES = "_FillValue", "missing_value", "nodata"


class Place(NamedTuple):
    """Where a raster lies.

    Attributes:
        affine: From cell indices to coordinates: 3×3 for a map, 4×4 for a scan.
        reference: A map's coordinate reference system, or a scan's NIfTI header.
    """

    affine: Floats
    reference: Any

    @property
    def is_scan(self) -> bool:
        return len(self.affine) == 4

    def agrees_with(self, other: Place) -> bool:
        """A place with no position of its own agrees with any."""
        if self.is_scan != other.is_scan or np.allclose(other.affine, np.eye(len(other.affine))):
            return True
        if not self.is_scan and self.reference and other.reference:
            codes = self.reference.to_epsg(), other.reference.to_epsg()
            if all(codes) and codes[0] != codes[1]:
                return False
        gaps, cell = abs(self.affine - other.affine), abs(self.affine[:-1, :-1]).max()
        return bool(gaps[:, :-1].max() <= 1e-3 * cell and gaps[:, -1].max() <= 0.05 * cell)


@dataclass(frozen=True, eq=False, repr=False)
class Raster:
    """An image or a volume from `read_image`. As an array it has NaN where there are no data.

    Attributes:
        values: As they are displayed, with any channels along the last axis.
        has_channels: None if the file does not say whether the last axis holds channels.
        is_series: Whether the file says that the first axis runs over times or draws.
        missing: The cells that the file declares to have no data, if any.
        outside: The transparent cells, if any.
        spacing: The size of a cell along each axis of space, if the file gives it.
        place: Its position on the earth or in the scanner, if the file gives it.
        is_lossy: Whether compression has changed the values.
        source: How messages name it.
    """

    values: Array
    has_channels: bool | None = None
    is_series: bool = False
    missing: Booleans | None = None
    outside: Booleans | None = None
    spacing: tuple[float, ...] | None = None
    place: Place | None = None
    is_lossy: bool = False
    source: str = "The image"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._without(self.values, self.missing, self.outside), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Raster: {'×'.join(map(str, self.shape))} {self.values.dtype}>"

    def trimmed(self) -> Raster:
        """Without a lone channel, or axes of length 1 at the end."""
        raster = self
        if self.has_channels and self.shape[-1] == 1:
            raster = replace(self, values=self.values[..., 0], has_channels=False)
        last = -2 if raster.has_channels else -1
        while raster.values.ndim + last > 1 + raster.is_series and raster.shape[last] == 1:
            missing, outside = (
                None if cells is None else cells[..., 0]
                for cells in (raster.missing, raster.outside)
            )
            raster = replace(
                raster,
                values=raster.values.squeeze(last),
                has_channels=bool(raster.has_channels),
                missing=missing,
                outside=outside,
                spacing=raster.spacing and raster.spacing[:-1],
            )
        return raster

    def labels(self) -> Array:
        """A value for each cell, with a colour as text such as "#ff0000", and NaN for missing."""
        if self.is_lossy:
            raise ValueError(
                f"{self.source} has lossy JPEG compression, whose artefacts are not labels. Use "
                "the original as PNG or TIFF, or a threshold (--threshold)."
            )
        if self.is_grey:
            return self._without(self._grey, self.missing)
        size = self.shape[-1] * self.values.itemsize
        packed = np.ascontiguousarray(self.values).view(f"V{size}")[..., 0]
        colors, index = np.unique(packed, return_inverse=True)
        names = np.array([f"#{bytes(color).hex()}" for color in colors])
        return self._without(names[index].reshape(packed.shape), self.missing)

    def measurements(self) -> Floats:
        """One number for each cell, with NaN where there is none."""
        if not self.is_grey:
            raise ValueError(f"{self.source} has {self.shape[-1]} different channels: save one.")
        return self._without(self._grey, self.missing, self.outside).astype(float)

    def mask(self) -> Booleans:
        """Which cells are inside: those that are not 0, black, transparent or missing."""
        if self.is_lossy:
            raise ValueError(
                f"{self.source} has lossy JPEG compression, so its black is not quite 0. Save the "
                "mask as PNG or TIFF."
            )
        if self.is_series:
            raise ValueError(f"{self.source} holds {self.shape[0]} volumes, and a mask needs one.")
        brightness = self.values.max(axis=-1) if self.has_channels else self.values
        has_data = ~np.isnan(self._without(brightness, self.missing, self.outside))
        inside: Booleans = has_data & (brightness != 0)
        if self.outside is not None and not inside.any():
            return has_data  # A black shape on a transparent ground is drawn by its opacity.
        if inside.all() and brightness.min() != brightness.max():
            raise ValueError(
                f"{self.source} has values from {brightness.min():g} to {brightness.max():g} and "
                "no 0, so it is unclear which cells are outside the mask: set those to 0."
            )
        return inside

    def require_aligned(self, mask: Raster) -> None:
        if self.place and mask.place and not self.place.agrees_with(mask.place):
            raise ValueError(
                "The mask and the image have different orientations or positions. Resample the "
                "mask to the image, as with nibabel's resample_from_to or with gdalwarp."
            )

    @property
    def is_grey(self) -> bool:
        """Whether each cell has one value, as in a grey picture that was saved in colour."""
        return not self.has_channels or all(
            np.array_equal(channel, self._grey, equal_nan=True)
            for channel in np.moveaxis(self.values, -1, 0)[1:]
        )

    @property
    def _grey(self) -> Array:
        return self.values[..., 0] if self.has_channels else self.values

    @staticmethod
    def _without(values: Array, *gaps: Booleans | None) -> Array:
        for cells in gaps:
            if cells is not None and cells.any():
                where = cells.reshape(cells.shape + (1,) * (values.ndim - cells.ndim))
                values = np.where(where, "" if values.dtype.kind == "U" else np.nan, values)
        return values


def is_image(data: Any) -> bool:
    """Whether it says more about its values than an array does."""
    kinds = "dataobj", "getexif", "is_lossy", "dims"
    return any(hasattr(type(data), name) for name in kinds)


def as_raster(image: Any, like: Any = None) -> Raster:
    """From an array, or an image of nibabel, Pillow or xarray.

    Args:
        like: If both have named dimensions, the axes are put in the order that this one has.
    """
    if isinstance(image, Raster):
        return image
    if hasattr(image, "dataobj"):
        return from_nifti(image)
    if hasattr(image, "getexif"):
        return from_pillow(image)
    if hasattr(type(image), "dims"):
        return _from_xarray(image, getattr(like, "dims", ()))
    missing = np.ma.getmaskarray(image) if np.ma.is_masked(image) else None
    return Raster(Raster._without(np.asarray(image), missing))


def from_nifti(image: Any) -> Raster:
    """NIfTI has three axes of space, then one of time, then channels."""
    values = np.asarray(image.dataobj)
    if values.dtype.names:  # Colour.
        channels = np.stack([values[name] for name in values.dtype.names[:3]], axis=-1)
        values = channels.reshape(*(*values.shape, 1, 1, 1)[:4], -1)
    values = values.reshape(*(*values.shape, 1, 1, 1)[:4], -1)
    is_series = values.shape[3] > 1
    return Raster(
        np.moveaxis(values, 3, 0) if is_series else values[:, :, :, 0],
        has_channels=True,
        is_series=is_series,
        spacing=(*map(float, image.header.get_zooms()), 1.0, 1.0)[:3],
        place=None if image.affine is None else Place(image.affine, image.header),
    ).trimmed()


def from_pillow(image: Any, pixels: Array | None = None) -> Raster:
    """Upright, with any palette applied. `pixels` stand in for those that Pillow would decode."""
    if pixels is None:
        has_own_values = image.mode in ("1", "L", "LA", "RGB", "RGBA", "F") or image.mode[0] == "I"
        if not has_own_values or (image.has_transparency_data and image.mode in ("L", "RGB")):
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image)
    pixels = upright(pixels.reshape(*pixels.shape[:2], -1), image.getexif().get(274, 1))
    has_opacity = pixels.shape[-1] in (2, 4)
    return Raster(
        pixels[..., :-1] if has_opacity else pixels,
        has_channels=True,
        outside=pixels[..., -1] == 0 if has_opacity else None,
        is_lossy=image.format in ("JPEG", "MPO"),
    ).trimmed()


def upright(pixels: Array, orientation: int) -> Array:
    """(..., rows, columns, channels) as a viewer shows them under an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(-3, -2)
    flipped = {2: (-2,), 3: (-3, -2), 4: (-3,), 6: (-2,), 7: (-3, -2), 8: (-3,)}
    return np.flip(pixels, flipped.get(orientation, ()))


def _from_xarray(array: Any, order: tuple[Any, ...]) -> Raster:
    channels = [name for name in array.dims if str(name).casefold() in _CHANNEL_DIMENSIONS][:1]
    shared = [name for name in order if name in array.dims and name not in channels]
    values = array.transpose(..., *shared, *channels).to_numpy()
    codes = [array.attrs[name] for name in _NODATA_ATTRIBUTES if array.attrs.get(name) is not None]
    missing = np.isin(values, np.hstack(codes).astype(values.dtype)) if codes else None
    is_space = {str(name).casefold() for name in array.dims[-1:]} <= {"x", "y", "z", "lon", "lat"}
    has_channels = True if channels else False if is_space else None
    return Raster(Raster._without(values, missing), has_channels).trimmed()
