"""The Fisher information of a prior about its own location, where that is finite."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

_LARGEST_EDGE_SHARE = 0.02


class PriorInformation(NamedTuple):
    value: float
    error: float


def prior_information(prior: Any, name: str) -> PriorInformation:
    """∫ π′² / π = 4 ∫ (√π)′², summed over cells that shrink towards the ends of the support."""
    coarse, fine = (_cells(prior, count) for count in (4001, 16001))
    lower, upper = prior.support()
    edges = (fine[0] * np.isfinite(lower) + fine[-1] * np.isfinite(upper)) / fine.sum()
    growth = fine.sum() / coarse.sum() - 1
    if not (edges < _LARGEST_EDGE_SHARE and growth < 0.01):
        cause = (
            "has a jump"
            if edges < _LARGEST_EDGE_SHARE
            else "does not fall smoothly to zero at its ends"
        )
        low, high = (
            (lower, upper) if np.isfinite([lower, upper]).all() else prior.ppf([0.001, 0.999])
        )
        raise ValueError(
            f'The van Trees bound does not hold for the prior on "{name}": its density {cause}, so '
            "its own information is infinite, or too large to compute. On the same range, use "
            f"scipy.stats.cosine({(low + high) / 2:.6g}, {(high - low) / (2 * np.pi):.6g}), "
            "the sin² prior, which has the least information of any."
        )
    return PriorInformation(float(fine.sum()), float(fine.sum() * (abs(growth) + edges)))


def _cells(prior: Any, count: int) -> np.ndarray:
    tails = ndtr(np.linspace(-6.5, 0, count // 2 + 1))
    points = np.unique(np.concatenate([prior.ppf(tails), prior.isf(tails[:-1])]))
    lower, upper = prior.support()
    points = points[(points > lower) & (points < upper)]
    roots = np.concatenate([[0], np.sqrt(prior.pdf(points)), [0]])
    return 4 * np.diff(roots) ** 2 / np.diff(np.concatenate([[lower], points, [upper]]))
