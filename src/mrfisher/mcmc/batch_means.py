"""Moments from a few long chains, cut into batches that are long enough to be independent."""

import numpy as np

from mrfisher.mcmc.mixing import MAX_SPREAD
from mrfisher.mcmc.summary import summarize
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError

_BATCHES = 256, 128, 64, 32, 16
_SHORTEST_BATCH = 5
_SMALL_SPREAD = 0.04


def batch_moments(draws: Floats, names: tuple[str, ...]) -> Moments:
    """Of (chains, draws, M) values. A few at the start of each chain may be left out."""
    chains, length, size = draws.shape
    center = draws.mean(axis=(0, 1))
    if chains * length < _BATCHES[-1] * _SHORTEST_BATCH or length < _SHORTEST_BATCH:
        raise ValueError(f"{chains * length} draws are too few to measure the information.")
    for wanted in _BATCHES:
        each = int(np.clip(-(-wanted // chains), 1, length // _SHORTEST_BATCH))
        batches = (
            draws[:, length % each :].reshape(chains * each, -1, size).transpose(1, 2, 0)[:, None]
        )
        summary = summarize(batches, None, center, chains * each)
        # The squares can mix more slowly than the values do.
        squares = summarize((batches - center[:, None]) ** 2, None, 0 * center, 0)
        spread = np.maximum(summary.spread, squares.spread)
        if spread.max() <= _SMALL_SPREAD:
            break
    moments = summary.moments("your draws", length % each)
    # Chains at different levels, or a drift, can be small next to the spread and still matter.
    means = summary.chain_means.reshape(chains, each, size)
    parts = means if chains > 1 else means[:, : each // 2 * 2].reshape(2, -1, size)
    between, within = parts.mean(axis=1).var(axis=0, ddof=1), parts.var(axis=1).mean(axis=0)
    apart = (between * (parts.shape[1] - 1) > 20 * within) & (
        between > 0.01 * np.diag(moments.covariance)
    )
    if (
        is_bad := (spread > MAX_SPREAD * (1 + (length // each < 10)))
        | (apart & (parts.shape[1] > 3))
    ).any():
        raise ConvergenceError(
            f'The chains have not mixed in "{names[is_bad.argmax()]}": they drift, disagree, or '
            "are too short. Drop their burn-in, or run them for longer.",
            moments,
        )
    return moments
