"""Searches for the smallest field, or the least exposure, that meets a plan's goal."""

import math
from collections.abc import Callable

import numpy as np

from mrfisher.models.family import Family
from mrfisher.runtime.errors import NotIdentifiableError

_LONGEST_SIDE = 10**6


_CLOSE_ENOUGH, _MOST_EXPOSURE, _MOST_SECANTS = 0.03, 1e5, 12


def least_size(model: Family, needed: Callable[[Family], float], observations: float) -> Family:
    """The smallest scaling of the lattice for which so many observations are enough.

    The number `needed` falls nearly in proportion to the number of sites, which guides the search.
    """
    shape = np.array(model.graph.shape)
    proportions = shape / shape.max() * (shape > 1)  # An axis of length 1 stays so.
    too_small, enough, side = 1, None, max(*model.graph.shape, 2)
    while enough is None or max(enough.graph.shape) > too_small + 1:
        sized = model.resized(np.ceil(side * proportions - 1e-9).clip(1).astype(int).tolist())
        try:
            factor = needed(sized) / observations
        except NotIdentifiableError:
            if enough is None:
                raise
            factor = 2
        too_small, enough = (side, enough) if factor > 1 else (too_small, sized)
        upper = max(enough.graph.shape) - 1 if enough else 16 * side
        side = int(
            np.clip(
                math.ceil(side * factor ** (1 / max(int(np.count_nonzero(proportions)), 1))),
                too_small + 1,
                upper,
            )
        )
        if side > _LONGEST_SIDE:
            raise ValueError(
                f"That needs sides of over {_LONGEST_SIDE:,}: plan for more observations."
            )
    return enough


def least_exposure(
    model: Family, needed: Callable[[Family], float], observations: float
) -> tuple[Family, float]:
    """The model with the least exposure for which so many observations are enough, and its factor.

    The number `needed` is nearly linear in 1 / factor, so secants in that find it in a few steps.
    """
    tried: list[tuple[float, float]] = []
    factor = 1.0
    for _ in range(_MOST_SECANTS):
        sized = model.with_exposure(factor)
        tried.append((1 / factor, excess := needed(sized) / observations))
        if 1 - _CLOSE_ENOUGH < excess <= 1:
            break
        (x, y), (old_x, old_y) = tried[-1], tried[-2] if len(tried) > 1 else (0, 0)
        slope = (y - old_y) / (x - old_x) if x != old_x else 0
        guess = x + (1 - _CLOSE_ENOUGH / 2 - y) / slope if slope > 0 else x * (0.5 if y > 1 else 2)
        if (factor := 1 / float(np.clip(guess, x / 10, x * 10))) > _MOST_EXPOSURE:
            break
    if not (enough := [1 / x for x, y in tried if y <= 1]):
        raise ValueError(
            "No exposure is enough: the field's own variance limits what these areas can show. "
            "Even with unlimited exposure it takes "
            f"{min(y for _, y in tried):.2g} times as many areas, or independent maps."
        )
    return sized if min(enough) == factor else model.with_exposure(min(enough)), min(enough)
