"""Integrals of a function whose slope is known too, as that of a mean is from the variance."""

import numpy as np

from mrfisher.runtime.arrays import Floats


def cell_integrals(places: Floats, values: Floats, slopes: Floats) -> Floats:
    """Between each two places, by the corrected trapezium rule. `values` may have leading axes.

    A slope that is steep only very near its place, as at a kink, says little about the cell. So no
    correction takes the integral past what a monotone function could have.
    """
    widths = np.diff(places)
    rises = abs(np.diff(values).reshape(-1, len(widths)).mean(axis=0))
    corrections = np.clip(-widths * np.diff(slopes) / 12, -rises / 2, rises / 2)
    return widths * ((values[..., :-1] + values[..., 1:]) / 2 + corrections)


def cell_errors(places: Floats, values: Floats, slopes: Floats) -> Floats:
    """A cautious error for each cell: small if the slopes at its ends explain its rise."""
    widths, rises = np.diff(places), np.diff(values)
    misfit = np.maximum(abs(slopes[:-1] * widths - rises), abs(slopes[1:] * widths - rises))
    return widths * np.minimum(abs(rises) / 2, misfit / 6)
