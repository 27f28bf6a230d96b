"""First labels for an image, by k-means on values that borrow from their neighbours."""

import numpy as np

from mrfisher.models.emissions import is_seen
from mrfisher.runtime.arrays import Floats, Integers

_SAMPLE, _RESTARTS, _ITERATIONS = 3000, 6, 12


def first_labels(
    values: Floats, pairs: Integers, states: int, random: np.random.Generator
) -> Integers:
    """For (sites, channels) values, in which NaN is missing. Classes rise with their mean."""
    from scipy.cluster.vq import vq

    seen = is_seen(values)
    points = _smoothed(np.where(seen[:, None], values, values[seen].mean(axis=0)), pairs, random)
    sample = points[seen]
    sample = sample[random.integers(len(sample), size=_SAMPLE)] if len(sample) > _SAMPLE else sample
    spread = np.linspace(0, len(sample) - 1, 2 * states + 1)[1::2].astype(int)
    starts = [sample[np.argsort(sample.sum(axis=1))[spread]]]
    starts += [_far_apart(sample, states, random) for _ in range(_RESTARTS - 1)]
    centers = min((_lloyd(sample, start) for start in starts), key=lambda found: found[0])[1]
    return vq(points, centers[np.argsort(centers.sum(axis=1))], check_finite=False)[0]


def _smoothed(values: Floats, pairs: Integers, random: np.random.Generator) -> Floats:
    """Mixed with the neighbours' mean, the more so the noisier they are."""
    from scipy import sparse

    scale = values.std(axis=0)
    values = (values - values.mean(axis=0)) / np.where(scale > 0, scale, 1)
    if not len(pairs):
        return values
    first, second = values[pairs[random.integers(len(pairs), size=4 * _SAMPLE)].T]
    # The median ignores the edges that join two classes.
    noise = np.median((first - second) ** 2, axis=0).mean() / 0.91
    if not 0.02 < noise < 1 or (first * second).mean() < 0.05:
        return values
    joined = sparse.coo_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(values),) * 2)
    both = np.column_stack([values, np.ones(len(values))]).astype(np.float32)
    sums = both + min(2 * noise, 0.6) * (joined @ both + joined.T @ both)
    return (sums[:, :-1] / sums[:, -1:]).astype(float)


def _far_apart(sample: Floats, count: int, random: np.random.Generator) -> Floats:
    """The k-means++ start."""
    chosen, distances = [], np.full(len(sample), 1e30)
    for _ in range(count):
        chosen.append(sample[np.argmax(distances / random.exponential(size=len(sample)))])
        distances = np.minimum(distances, ((sample - chosen[-1]) ** 2).sum(axis=1))
    return np.array(chosen)


def _lloyd(sample: Floats, centers: Floats) -> tuple[float, Floats]:
    from scipy.cluster.vq import vq

    for _ in range(_ITERATIONS):
        labels, distances = vq(sample, centers, check_finite=False)
        counts = np.bincount(labels, minlength=len(centers))[:, None]
        sums = np.transpose([np.bincount(labels, column, len(centers)) for column in sample.T])
        centers = np.where(counts > 0, sums / np.maximum(counts, 1), centers)
    return float(distances @ distances), centers
