"""From a user's image, or features on a graph, to sites with clean values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrfisher.data.placement import in_node_order
from mrfisher.data.rasters import Raster, as_raster, is_image
from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.graphs.sites import counted
from mrfisher.hidden.chain import MAX_CLASSES
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.resources import require_memory

MOST_CHANNELS = 32
_RAREST_SHARE = 1e-3
_LEAST_SITES = 30
_RULED_OUT = -3e4
_ROWS_PER_FEATURE = 5
_FENCE = 3
"""A value is extreme if it is this many times the range of the rest away from them."""


class Image(NamedTuple):
    """`values` are (sites, channels), with NaN for missing. `weights` are those of the edges."""

    graph: Sites
    values: Floats
    weights: Floats | None
    notes: list[str]


def on_lattice(
    image: Any,
    mask: Any,
    channels: bool | None,
    spacing: Sequence[float] | None,
    neighbors: int | None,
    is_whole: bool = False,
) -> Image:
    """Cells that are NaN, infinite, masked or transparent are outside.

    Unless it `is_whole`, channels that add nothing are left out.
    """
    require_memory(16 * np.prod(getattr(image, "shape", 0), dtype=float), "The image")
    raster, inside, notes = as_raster(image), None, []
    if mask is not None:
        region = as_raster(mask, like=image)
        raster.require_aligned(region)
        inside = region.mask() if is_image(mask) else np.nan_to_num(_trimmed(_numbers(region))) != 0
    raster = with_times_as_channels(raster)
    values = _numbers(raster)
    channels = raster.has_channels if channels is None else channels
    channels = channels and values.shape[-1] > 1  # A lone channel goes with the trailing axes.
    values = _trimmed(values)
    may_have_alpha = channels is None
    channels = has_channels(values, inside) if channels is None else channels
    values = values if channels and values.ndim > 1 else values[..., None]
    if inside is not None and inside.shape != values.shape[:-1]:
        raise ValueError(
            f"The mask has shape {inside.shape}, but the image has {values.shape[:-1]}."
        )
    inside = np.isfinite(values).all(axis=-1) & (True if inside is None else inside)
    if may_have_alpha and _has_alpha(values):
        notes.append("The last channel was taken for opacity. If it is data, give channels=True.")
        values, inside = values[..., :-1], inside & (values[..., -1] != 0)
    if not inside.any():
        raise ValueError(
            "Nothing is left to segment: every cell is masked out, NaN or transparent."
        )
    lattice = Lattice(mask=inside, neighbors=neighbors)
    if spacing is None and raster.spacing and len(raster.spacing) >= inside.ndim:
        spacing = raster.spacing[: inside.ndim]
    weights = None if spacing is None else _weights(lattice, spacing)
    values = values.reshape(-1, values.shape[-1]) if inside.all() else values[inside]
    # Sums over a channel are several times faster if its values lie together.
    found = Image(lattice, values.astype(float, "F"), weights, notes)
    return found if is_whole else _with_useful_channels(found)


def has_channels(values: Array, mask: Array | None) -> bool:
    if mask is not None:
        return values.ndim > mask.ndim
    return values.ndim > 3 or (values.ndim == 3 and values.shape[-1] <= 4)


def with_times_as_channels(raster: Raster) -> Raster:
    """The volumes of a series, such as the echoes of a scan, all describe the same cells."""
    if not raster.is_series:
        return raster
    values = np.asarray(raster)
    values = np.moveaxis(values if raster.has_channels else values[..., None], 0, -1)
    channels = values.reshape(*values.shape[:-2], -1)
    return Raster(channels, True, spacing=raster.spacing, place=raster.place).trimmed()


def on_graph(features: Any, graph: Any, most_channels: int = MOST_CHANNELS) -> Image:
    """A node with no value takes its label from its neighbours."""
    sites = graph if isinstance(graph, Sites) else Graph(graph)
    values = _numbers(as_raster(in_node_order(features, sites, False))).astype(float)
    values = values[..., None] if values.shape == sites.shape else values
    if values.shape[:-1] != sites.shape:
        raise ValueError(
            f"The features need shape {sites.shape}, and then any channels, not {values.shape}."
        )
    values = sites.on_sites(np.moveaxis(values, -1, 0)).T
    values[~np.isfinite(values)] = np.nan
    if np.isnan(values).any(axis=1).all():
        raise ValueError("Every node has a missing value.")
    notes = _fill_gaps(values)
    return _with_useful_channels(Image(sites, values, sites.uneven_weights, notes), most_channels)


def _fill_gaps(values: Floats) -> list[str]:
    """In place, by regression on a node's other features. It gives notes on what was missing."""
    gaps = np.isnan(values)
    is_whole, is_blank = ~gaps.any(axis=1), gaps.all(axis=1)
    if is_whole.sum() < _ROWS_PER_FEATURE * values.shape[1]:
        is_blank = ~is_whole
    values[is_blank] = np.nan
    notes = [
        f"{counted(int(is_blank.sum()), 'site')} with missing values took the neighbours' labels."
    ] * bool(is_blank.any())
    if not (partial := np.flatnonzero(~is_whole & ~is_blank)).size:
        return notes
    whole = values[is_whole]
    means, scales = whole.mean(axis=0), whole.std(axis=0) + 1e-300
    scaled = (whole - means) / scales
    precision = np.linalg.inv(scaled.T @ scaled / len(whole) + 1e-3 * np.eye(len(means)))
    pulls = np.nan_to_num((values[partial] - means) / scales) @ precision
    for row, pull in zip(partial, pulls, strict=True):
        own = np.flatnonzero(gaps[row])
        values[row, own] = means[own] - scales[own] * np.linalg.solve(
            precision[own][:, own], pull[own]
        )
    return [
        *notes,
        f"{counted(int(gaps[partial].sum()), 'missing value')} estimated from the other features.",
    ]


def extreme_sites(values: Floats, edges: Integers) -> Booleans:
    """The few lone sites so far from the rest that they would take a class, or widen one."""
    extreme = np.zeros(len(values), bool)
    for channel in values.T if len(values) >= _LEAST_SITES else ():
        seen = channel[~np.isnan(channel)]
        few = min(int(len(seen) * _RAREST_SHARE) + 1, (len(seen) - 1) // 2)
        low, high = np.partition(seen, [few, -few - 1])[[few, -few - 1]]
        if low < high:
            extreme |= abs(channel - (low + high) / 2) > (_FENCE + 0.5) * (high - low)
    if extreme.any():  # A site with two such neighbours is part of an object.
        together = edges[extreme[edges].all(axis=1)]
        inner = np.bincount(together.ravel(), minlength=len(values)) > 1
        extreme[together[inner[together].any(axis=1)]] = False
    return extreme


def _numbers(raster: Raster) -> Array:
    values = np.asarray(raster)
    if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
        raise ValueError(
            "An image or a mask must be an array of real numbers, or a nibabel image. For a "
            "file, use read_image(path)."
        )
    return values


def _trimmed(values: Array) -> Array:
    while values.ndim > 2 and values.shape[-1] == 1:
        values = values[..., 0]
    return values


def _has_alpha(values: Array) -> bool:
    """Whether the last of 2 or 4 channels in a picture is nearly all opaque or transparent."""
    if values.ndim != 3 or values.shape[-1] not in ((2, 4) if values.dtype.kind == "u" else (4,)):
        return False
    last = values[..., -1]
    opaque = np.nanmax(last)
    return bool(opaque in (1, 255, 65535) and np.mean((last == 0) | (last == opaque)) > 0.9)


def _weights(lattice: Lattice, spacing: Sequence[float]) -> Floats | None:
    """The nearest neighbours' distance over each edge's length."""
    sizes = np.array(spacing, float, ndmin=1)
    if sizes.shape != (len(lattice.shape),) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"spacing needs a positive size for each of {len(lattice.shape)} axes.")
    if np.ptp(sizes) < 1e-4 * sizes.max():
        return None
    lengths = np.linalg.norm(np.multiply(lattice.offsets, sizes), axis=1)
    counts = [lattice.count_pairs((offset,)) for offset in lattice.offsets]
    return np.repeat(lengths.min() / lengths, counts)


def _with_useful_channels(image: Image, most: int = MOST_CHANNELS) -> Image:
    """Less those that are constant or repeat another, as in grey that was saved as colour."""
    columns = image.values.T
    if len(columns) > most:
        raise ValueError(
            f"The image has {len(columns)} channels, past the limit of {most}. Reduce "
            "them, as by principal components."
        )
    kept = [
        index
        for index, column in enumerate(columns)
        if np.nanmin(column) < np.nanmax(column)
        and not any(np.array_equal(column, other, equal_nan=True) for other in columns[:index])
    ] or [0]
    if len(kept) == len(columns):
        return image
    note = f"Left out {counted(len(columns) - len(kept), 'constant or repeated channel')}."
    return image._replace(values=image.values[:, kept], notes=[*image.notes, note])


def log_chances(given: Any, sites: Sites, name: str, like: Any = None) -> Floats:
    """(K, sites), from weights on a last axis. A site with none has them all equal."""
    raster = as_raster(in_node_order(given, sites, False))
    if is_image(like) and is_image(given):
        as_raster(like).require_aligned(raster)
    values = _numbers(with_times_as_channels(raster))
    if values.shape[:-1] != sites.shape or not 2 <= values.shape[-1] <= MAX_CLASSES:
        raise ValueError(
            f"The {name} needs shape {sites.shape}, and then 2 to {MAX_CLASSES} classes, "
            f"not {values.shape}."
        )
    chances = np.nan_to_num(sites.on_sites(np.moveaxis(values, -1, 0)).astype(float), posinf=-1)
    # Resampling an atlas leaves values just below 0.
    if chances.min() < -1e-3 * chances.max():
        raise ValueError(
            f"The {name} has negative or infinite values. Give probabilities, not logits."
        )
    chances = np.maximum(chances, 0)
    chances[:, ~chances.any(axis=0)] = 1
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(chances / chances.sum(axis=0)), _RULED_OUT)


def guide_on(guide: Any, sites: Sites) -> Floats:
    """(sites, channels) values of an image of the same cells."""
    values = _numbers(with_times_as_channels(as_raster(guide))).astype(float)
    values = values[..., None] if values.shape == sites.shape else values
    if values.shape[:-1] != sites.shape:
        raise ValueError(
            f"The guide needs shape {sites.shape}, and any channels, not {values.shape}."
        )
    return sites.on_sites(np.moveaxis(np.where(np.isinf(values), np.nan, values), -1, 0)).T


def by_cell(chances: Array, inside: Booleans) -> Array:
    """(sites, K) values in the image's shape, with zeros outside."""
    cells = np.zeros((inside.size, chances.shape[1]), chances.dtype)
    cells[np.flatnonzero(inside)] = chances
    return cells.reshape(*inside.shape, -1)
