"""How a set of estimates compares with the truth and with the bound."""

import math
from typing import Any

import numpy as np

from mrfisher.bounds.result import Bound
from mrfisher.runtime.arrays import Floats

_ERRORS_BELOW_THE_BOUND = 2.5


def score(
    estimator: str, estimates: Floats, truth: Bound, response: Floats | None, studied: list[int]
) -> list[dict[str, Any]]:
    """A row for each `studied` parameter, from (replicates, P) estimates with NaN for a failure.

    `response` is the (P, M) derivative of the mean estimate with respect to θ, where it is known.
    """
    good = estimates[np.isfinite(estimates).all(axis=1)]
    count = len(good)
    biased = None if response is None else response @ truth.covariance @ response.T
    rows = []
    others = {
        f"theta[{n}]": float(truth.theta[i]) for i, n in enumerate(truth.names) if i not in studied
    }
    for column, i in enumerate(studied):
        misses, bound = good[:, column] - truth.theta[i], float(truth.covariance[i, i])
        bias, bias_error = _mean(misses)
        variance, variance_error = _mean((misses - bias) ** 2 * (count / max(count - 1, 1)))
        efficiency = bound / variance if variance else math.inf
        shares = variance_error / variance if variance else 0, truth.covariance_error[i, i] / bound
        mse, mse_error = _mean(misses**2)
        rows.append(
            {
                "estimator": estimator,
                "parameter": truth.names[i],
                "theta": float(truth.theta[i]),
                "bias": bias,
                "bias_error": bias_error,
                "variance": variance,
                "variance_error": variance_error,
                "mse": mse,
                "mse_error": mse_error,
                "bound": bound,
                "bound_error": float(truth.covariance_error[i, i]),
                "efficiency": efficiency,
                "efficiency_error": efficiency * math.hypot(*shares) if variance else math.nan,
                "biased_bound": math.nan if biased is None else float(biased[column, column]),
                "beats_bound": bool(
                    variance < bound * (1 - _ERRORS_BELOW_THE_BOUND * math.hypot(*shares))
                ),
                "failures": len(estimates) - count,
                "replicates": len(estimates),
                **others,
            }
        )
    return rows


def response_from(estimates: Floats, statistics: Floats, truth: Bound) -> Floats | None:
    """dE[estimate]/dθ = Cov[estimate, Φ], or None if there are too few estimates.

    The regression slope on Φ, times the known Cov[Φ], is far less noisy than the sample covariance.
    """
    good = np.isfinite(estimates).all(axis=1)
    if good.sum() <= 2 * statistics.shape[1]:
        return None
    regressors, responses = (x[good] - x[good].mean(axis=0) for x in (statistics, estimates))
    slopes = np.linalg.lstsq(regressors, responses)[0]
    return slopes.T @ (truth.fisher if truth.complete_fisher is None else truth.complete_fisher)


def _mean(values: Floats) -> tuple[float, float]:
    if len(values) < 2:
        return math.nan, math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))
