"""Moments from a few long chains, cut into batches that are long enough to be independent."""

from dataclasses import replace

import numpy as np

from mrfisher.mcmc.mixing import MAX_SPREAD
from mrfisher.mcmc.rhat import MAX_RHAT, rhat
from mrfisher.mcmc.summary import summarize
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError

_BATCHES = 256, 128, 64, 32, 16
_SHORTEST_BATCH = 5
_SMALL_SPREAD = 0.04
_MANY_CHAINS, _SUPERCHAINS = 64, 8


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
    superchains = _SUPERCHAINS if chains >= _MANY_CHAINS else None
    found = rhat(draws[: chains - chains % (superchains or 1)], superchains)
    assert moments.sampling is not None
    moments = replace(moments, sampling=replace(moments.sampling, rhat=found))
    is_short = spread > MAX_SPREAD * (2 if length // each < 10 else 1)
    if (is_bad := is_short | (found >= MAX_RHAT)).any():
        raise ConvergenceError(
            f'The chains have not mixed in "{names[is_bad.argmax()]}" '
            f"(R-hat {found[is_bad.argmax()]:.3f}): "
            "they drift, disagree, or are too short. Drop their burn-in, or run them for longer.",
            moments,
        )
    return moments
