"""Values at users' own coordinates."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrfisher.plot.canvas import panels, plain
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.extras import optional_module

_MOST_GROUPS = 8


class Places(NamedTuple):
    """Where a table's rows lie.

    Attributes:
        points: (2, rows), across and then up.
        steps: The sides of a cell, if they lie on a grid.
        groups: The rows of each group, by its title.
        is_image: Whether the second coordinate counts rows from the top.
        shapes: Each row's polygon, if known.
    """

    names: Sequence[str]
    points: Floats
    steps: Sequence[float] | None
    groups: dict[str, Any]
    is_image: bool
    shapes: Any = None

    @classmethod
    def of_shapes(cls, shapes: Sequence[Any], groups: dict[str, Any]) -> Places:
        own = np.array(shapes, object)
        corners = np.nan_to_num(optional_module("shapely", "tables").bounds(own))
        return cls(("", ""), (corners[:, :2] + corners[:, 2:]).T / 2, None, groups, False, own)


class Layer(NamedTuple):
    """A value for each row. `labels` name whole numbers. Signed values centre on 0, ratios on 1."""

    title: str
    places: Places
    values: Floats
    is_signed: bool = False
    labels: Sequence[str] = ()
    is_ratio: bool = False
    is_chance: bool = False


def draw_maps(layers: Sequence[Layer], path: Path | None) -> Any:
    """A column of panels for each layer, on one colour scale, with a row for each group."""
    every = list(dict.fromkeys(group for layer in layers for group in layer.places.groups))
    groups = every[:_MOST_GROUPS]
    spans = [
        np.ptp(layers[0].places.points[:, own], axis=1) for own in layers[0].places.groups.values()
    ]
    shape = np.median([up / (across or up or 1) for across, up in spans])
    size = 5.2 * len(layers), (float(np.clip(3.8 * shape, 1.2, 5)) + 0.8) * len(groups)
    with panels(len(layers), path, size, len(groups)) as flat:
        grid = flat.reshape(len(groups), -1)
        for layer, column in zip(layers, grid.T, strict=True):
            style, shown = _style(layer), None
            for group, axes in zip(groups, column, strict=True):
                if group not in layer.places.groups:
                    axes.set_axis_off()
                    continue
                shown = _draw(layer, layer.places.groups[group], axes, style)
                axes.set_title(
                    plain(": ".join(filter(None, [group, layer.title]))), fontsize="medium"
                )
            if shown is not None:
                bar = column[0].figure.colorbar(
                    shown, ax=list(column), shrink=0.8 / len(groups) ** 0.5
                )
                if layer.is_ratio:
                    ticks = np.geomspace(bar.vmin, bar.vmax, 7)
                    digits = 2 if bar.vmax > 1.5 else 3
                    bar.set_ticks(ticks, labels=[f"{tick:.{digits}g}" for tick in ticks])
                    bar.minorticks_off()
                if layer.labels:
                    bar.set_ticks(range(len(layer.labels)), labels=list(map(plain, layer.labels)))
        if len(every) > len(groups):
            flat[0].figure.suptitle(f"The first {len(groups)} of {len(every):,} groups")
    return grid


def _style(layer: Layer) -> dict[str, Any]:
    if count := len(layer.labels):
        maps = optional_module("matplotlib", "plot").colormaps
        colors = maps["turbo"].resampled(count)
        if count <= 10:  # Labels have no order, and neither have these colours.
            colors = type(colors)(maps["tab10"].colors[:count])
        return {"cmap": colors, "vmin": -0.5, "vmax": count - 0.5}
    if layer.is_ratio:
        reach = np.exp(np.nanquantile(abs(np.log(layer.values)), 0.995) + 0.01)
        colors = optional_module("matplotlib.colors", "plot")
        return {"cmap": "RdBu_r", "norm": colors.LogNorm(1 / reach, reach)}
    if layer.is_chance:
        return {"cmap": "PuOr_r", "vmin": 0, "vmax": 1}
    if layer.is_signed:
        reach = np.nanquantile(abs(layer.values), 0.995)
        return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return {"cmap": "viridis", "vmin": np.nanmin(layer.values), "vmax": np.nanmax(layer.values)}


def _draw(layer: Layer, rows: Any, axes: Any, style: dict[str, Any]) -> Any:
    places = layer.places
    points, values = places.points[:, rows], layer.values[rows]
    if places.shapes is not None:
        return _draw_shapes(places.shapes[rows], values, axes, style)
    if places.steps is None:
        axes.margins(0.06)
        shown = axes.scatter(*points, c=values, s=np.clip(2e4 / len(values), 2, 80), **style)
    else:
        steps, low = np.array(places.steps), points.min(axis=1)
        across, up = np.rint((points - low[:, None]) / steps[:, None]).astype(int)
        cells = np.full((up.max() + 1, across.max() + 1), np.nan)
        cells[up, across] = values
        extent = np.ravel([low - steps / 2, points.max(axis=1) + steps / 2], "F")
        shown = axes.imshow(cells, origin="lower", extent=extent, interpolation="nearest", **style)
    # Grey shows a gap, where white would look like a residual of 0.
    axes.set(xlabel=plain(places.names[0]), ylabel=plain(places.names[1]), facecolor="0.7")
    is_square = places.steps is None or 0.2 < places.steps[0] / places.steps[1] < 5
    axes.set_aspect("equal" if is_square else "auto")
    axes.yaxis.set_inverted(places.is_image)
    return shown


def _draw_shapes(shapes: Any, values: Floats, axes: Any, style: dict[str, Any]) -> Any:
    shapely, paths = (
        optional_module("shapely", "tables"),
        optional_module("matplotlib.path", "plot"),
    )
    # A hole stays empty only if it winds the other way.
    parts, owners = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, of_rings = shapely.get_rings(parts, return_index=True)
    points, of_points = shapely.get_coordinates(rings, return_index=True)
    codes = np.where(np.diff(of_points, prepend=-1), paths.Path.MOVETO, paths.Path.LINETO)
    ends = np.searchsorted(owners[of_rings][of_points], np.arange(len(shapes) + 1))
    outlines = [paths.Path(points[a:b], codes[a:b]) for a, b in itertools.pairwise(ends)]
    colors, limits = (
        optional_module("matplotlib", "plot").colormaps[style["cmap"]],
        style.get("vmin"),
    )
    shown = optional_module("matplotlib.collections", "plot").PathCollection(
        outlines,
        array=values,
        cmap=colors.with_extremes(bad="0.7"),
        norm=style.get("norm"),
        clim=(limits, style.get("vmax")),
        edgecolors="0.3",
        linewidths=min(0.4, 8 / len(values) ** 0.5),
    )
    axes.add_collection(shown, autolim=False)
    west, south, east, north = shapely.total_bounds(shapes)
    # In degrees, a unit of longitude is shorter than one of latitude.
    is_in_degrees = max(-south, north) <= 90 and max(-west, east) <= 360 and abs(south) > 5
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_aspect(1 / np.cos(np.radians((south + north) / 2)) if is_in_degrees else 1)
    axes.set_axis_off()
    return shown
