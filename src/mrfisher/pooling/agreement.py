"""Whether pooled data sets agree about the parameters that they share: a score test."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from mrfisher.estimators.incomplete import Slopes
from mrfisher.runtime.arrays import Floats

_LEAST_SHARE = 0.05
"""A direction with less of the labels' information than this is too noisy to test."""


def homogeneity(parts: Sequence[tuple[Slopes, Floats]]) -> float:
    """The p-value, from each part's slopes at the pooled estimate and its gradient's variance."""
    whole = np.diag(sum(slopes.complete for slopes, _ in parts))
    scores, slopes_of_scores = [], []
    for slopes, variance in parts:
        values, vectors = eigh(variance, slopes.complete + np.diag(1e-9 * whole))
        is_kept = values > _LEAST_SHARE
        whitening = (vectors[:, is_kept] / np.sqrt(values[is_kept])).T
        scores.append(whitening @ slopes.gradient)
        slopes_of_scores.append(whitening @ (slopes.complete - slopes.missing) / np.sqrt(whole))
    score, design = np.concatenate(scores), np.concatenate(slopes_of_scores)
    shift, _, rank, _ = np.linalg.lstsq(design, score, rcond=1e-7)
    freedom = len(score) - rank
    return float(chdtrc(freedom, np.sum((score - design @ shift) ** 2))) if freedom else 1.0
