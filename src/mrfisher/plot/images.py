"""An image beside its labels."""

from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.plot.canvas import panels
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.extras import optional_module


def draw_segmentation(
    image: Floats,
    labels: Integers,
    doubt: Floats,
    classes: int,
    path: Path | None,
    shading: Floats | None = None,
) -> Any:
    """Draw the image, its labels, and the probability that each label is wrong; and any shading.

    `image` has its channels last, and NaN outside the mask. For a volume, the middle one of the
    slices that hold labels is drawn. For a graph, a histogram of each class is drawn instead.
    """
    while labels.ndim > 2:
        filled = np.flatnonzero((labels >= 0).any(axis=tuple(range(labels.ndim - 1))))
        middle = filled[len(filled) // 2]
        image, labels, doubt = image[..., middle, :], labels[..., middle], doubt[..., middle]
        shading = None if shading is None else shading[..., middle]
    colors = optional_module("matplotlib", "plot").colormaps["viridis"].resampled(classes)
    if labels.ndim == 1:
        with panels(1, path, (6.4, 4)) as axes:
            groups = [image[(labels == k) & ~np.isnan(image[:, 0]), 0] for k in range(classes)]
            names = [f"class {k}" for k in range(classes)]
            axes[0].hist(groups, 50, stacked=True, color=colors(range(classes)), label=names)
            axes[0].set(xlabel="first feature", ylabel="nodes")
            axes[0].legend()
        return axes

    low, high = np.nanquantile(image, [0.002, 0.998])
    shades = np.clip((image - low) / ((high - low) or 1), 0, 1)
    if image.shape[-1] == 3:
        shades = np.nan_to_num(shades, nan=1)
    titles = ["image", "labels", "chance of another label", *["shading"] * (shading is not None)]
    with panels(
        len(titles),
        path,
        (4 * len(titles), np.clip(3.6 * len(labels) / labels.shape[1], 1.5, 7) + 0.5),
    ) as axes:
        axes[0].imshow(shades if image.shape[-1] == 3 else shades[..., 0], cmap="gray")
        style = {"vmin": -0.5, "vmax": classes - 0.5, "interpolation": "nearest"}
        shown = axes[1].imshow(np.ma.masked_less(labels, 0), colors, **style)
        axes[1].figure.colorbar(shown, ticks=range(0, classes, classes // 12 + 1), shrink=0.7)
        axes[2].figure.colorbar(axes[2].imshow(doubt, "Reds", vmin=0, vmax=0.5), shrink=0.7)
        if shading is not None:
            axes[3].figure.colorbar(axes[3].imshow(shading, "cividis"), shrink=0.7)
        for panel, title in zip(axes, titles, strict=True):
            panel.set(title=title, xticks=[], yticks=[])
    return axes
