"""R-hat, for chains whose draws are all kept."""

import numpy as np

from mrfisher.models.scatter import ratio
from mrfisher.runtime.arrays import Floats

MAX_RHAT = 1.01
"""The limit of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""


def rhat(draws: Floats, superchains: int | None = None) -> Floats:
    """Rank-normalised split R-hat of (chains, steps, M) draws: the worse for centre and for spread.

    Args:
        superchains: Take the chains in so many consecutive groups, each from one start, and give
            the nested R-hat of Margossian et al. (2024). It suits many short chains.
    """
    half, size = draws.shape[1] // 2, draws.shape[2]
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    folded = abs(halves - np.median(halves, axis=(0, 1)))
    values = []
    for series in map(_normal_scores, (halves, folded)):
        groups = series.reshape(2 * superchains, -1, size) if superchains else series
        between = groups.mean(axis=1).var(axis=0, ddof=1)
        within = groups.var(axis=1, ddof=1).mean(axis=0)
        values.append(np.sqrt(1 - 1 / groups.shape[1] + ratio(between, within)))
    return np.maximum(*values)


def _normal_scores(draws: Floats) -> Floats:
    from scipy.special import ndtri

    flat = draws.reshape(-1, draws.shape[2])
    scores = np.empty(flat.shape)
    for column, out in zip(flat.T, scores.T, strict=True):
        _, index, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks = np.cumsum(counts) - (counts - 1) / 2
        out[:] = ndtri((ranks - 3 / 8) / (len(column) + 1 / 4))[index]
    return scores.reshape(draws.shape)
