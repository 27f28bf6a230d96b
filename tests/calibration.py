"""Random uneven models against exact answers.

    python tests/calibration.py FIRST_SEED CASES [CALL ...]

The models are small, so that every labelling can be listed. The calls that would then be exact
are asked to sample, as they do by default on a wide model. Large complete graphs, whose law
depends only on the counts of the colours, are sampled by default. All else is at its default.
"""

import sys
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import calibration_labels as labels
import calibration_maps as maps
import numpy as np
from calibration_cases import Case

import mrfisher as mrf

VERBS = {
    "bound": labels.bound,
    "log_partition": labels.log_partition,
    "marginals": labels.marginals,
    "entropy": labels.entropy,
    "sample": labels.sample,
    "fit, mle": labels.fitted_by("mle"),
    "fit, pseudolikelihood": labels.fitted_by("pseudolikelihood"),
    "fit, Gaussian": maps.gaussian_fit,
    "fit, other structures": lambda case, how: maps.gaussian_fit(
        case, how, ["degree", "leroux", "sar"][case.seed % 3]
    ),
    "fit, ordinal network": labels.ordinal_fit,
    "fit, Gaussian network": maps.gaussian_network_fit,
    "fit, pooled": labels.pooled_fit,
    "fit, latent Gaussian": maps.latent_fit,
    "predict, risks": maps.risks,
}
SLOW_VERBS = {
    "bound, large": labels.large_bound,
    "bound, hidden": labels.hidden_bound,
    "bayesian_bound": labels.bayesian_bound,
    "fit, hidden": labels.hidden_fit,
    "fit, other noise laws": labels.noise_law_fit,
    "posterior, unseen labels": labels.unseen_posterior,
    "fit, latent maximum": maps.latent_maximum,
    "bound, latent": maps.latent_bound,
    "compare": labels.likelihood_ratio,
    **{
        f"fit, {method}": labels.posterior_by(method) for method in ("exchange", "auxiliary", "abc")
    },
}
"""These run on every third seed."""


def outcomes(seed, names=()):
    """By verb; None if it refused. A verb whose estimate does not exist is left out."""
    found = {}
    for name, verb in (VERBS | (SLOW_VERBS if names or seed % 3 == 0 else {})).items():
        if names and name not in names:
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                outcome = verb(Case(seed), {"seed": seed, "workers": 1})
            found[name] = None if np.isnan(outcome.errors) else outcome
        except mrf.NoEstimateError:
            pass
        except mrf.ConvergenceError:
            found[name] = None
    return found


class Row(NamedTuple):
    cases: int
    refused: float
    covered: float
    most_errors: float
    worst_seed: int


def calibrate(seeds, mapping=map, names=()):
    by_verb = defaultdict(dict)
    for seed, found in zip(seeds, mapping(partial(outcomes, names=names), seeds), strict=True):
        for name, outcome in found.items():
            by_verb[name][seed] = outcome
    return {name: _row(by_verb[name]) for name in by_verb}


def _row(by_seed):
    given = {seed: outcome for seed, outcome in by_seed.items() if outcome}
    worst = max(given, key=lambda seed: given[seed].errors)
    covered = np.mean([outcome.is_covered for outcome in given.values()])
    return Row(len(by_seed), 1 - len(given) / len(by_seed), covered, given[worst].errors, worst)


if __name__ == "__main__":
    first, cases = map(int, sys.argv[1:3])
    started = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        rows = calibrate(range(first, first + cases), pool.map, sys.argv[3:])
    print("| call | cases | refused | covered | most errors from exact |\n|---|---|---|---|---|")
    for name, row in rows.items():
        most = f"{row.most_errors:.1f} (seed {row.worst_seed})" if row.most_errors else ""
        print(f"| {name} | {row.cases} | {row.refused:.1%} | {row.covered:.1%} | {most} |")
    print(f"{time.perf_counter() - started:.0f} s")
