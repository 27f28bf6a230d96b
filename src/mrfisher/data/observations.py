"""Users' observations of a field, in whatever container, as an array over its sites."""

from typing import Any

import numpy as np

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.placement import in_node_order
from mrfisher.data.rasters import as_raster, is_image
from mrfisher.graphs import Graph, Sites
from mrfisher.runtime.arrays import Array, Floats


def on_sites(data: Any, graph: Sites, has_covariates: bool, channels: int = 1) -> Array:
    """One observation or a stack of them, as a masked (observations, sites, channels) array.

    Args:
        has_covariates: Whether the model has values of its own for the sites, given by position.
    """
    if is_frame(data):
        data = as_frame(data)
        if isinstance(graph, Graph) and set(graph.nodes) <= set(data.columns) and channels == 1:
            data = data[list(graph.nodes)].to_numpy()
    if np.ndim(data) == 1 + (channels > 1) if hasattr(data, "iloc") else False:
        data = in_node_order(data, graph, has_covariates)
    try:
        values = np.ma.asarray(data)
    except ValueError:
        raise ValueError("The data are ragged: their rows differ in length.") from None
    shape = graph.shape + (channels,) * (channels > 1)
    if values.shape[-len(shape) :] != shape or values.ndim > len(shape) + 1 or not values.size:
        raise ValueError(f"The data need shape {shape}, or a stack of it, not {values.shape}.")
    by_channel = np.moveaxis(values.reshape(-1, *graph.shape, channels), -1, 0)
    return np.moveaxis(graph.on_sites(by_channel), 0, -1)


def measured_on_sites(data: Any, graph: Sites, has_covariates: bool, channels: int = 1) -> Floats:
    """The same for measurements, as floats with NaN for a missing value."""
    if is_image(data):
        data = np.asarray(as_raster(data)) if channels > 1 else as_raster(data).measurements()
    found: Any = on_sites(data, graph, has_covariates, channels)
    try:
        values: Floats = found.astype(float).filled(np.nan)
    except TypeError, ValueError:
        raise ValueError("The data must be an array of numbers, with NaN for missing.") from None
    if np.isinf(values).any():
        raise ValueError("The data must be finite. Write NaN for a missing value.")
    if np.isnan(values).all():
        raise ValueError("Every value is missing.")
    return values
