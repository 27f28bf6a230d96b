"""Choose the number of classes by BIC, with a pseudo-likelihood (Stanford and Raftery, 2002)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfisher.hidden.choices import Chooser, Chosen
from mrfisher.hidden.predictive import MOST_SITES, Predictive
from mrfisher.models.emission import is_seen
from mrfisher.runtime import progress
from mrfisher.runtime.execution import Run

_DRAWS, _SWEEPS_APART = 48, 3
_STRONG = 10
"""A further class needs so much evidence."""


def best_number(
    choosers: Sequence[Chooser], run: Run
) -> tuple[Chooser, Chosen, list[dict[str, Any]]]:
    """The best of them, its run, and the evidence for each."""
    if len(choosers) == 1:
        return choosers[0], choosers[0].best(), []
    totals, runs = [], []
    for place, chooser in enumerate(choosers):
        with progress.step(place, len(choosers)):
            runs.append(chosen := chooser.best())
            em, sites = chosen.em, min(int(is_seen(chosen.em.values).sum()), MOST_SITES)
            parameters = len(em.theta) + chosen.terms * em.values.shape[1]
            totals.append((em.states, parameters, sites * _score(chosen, run)))
    best, evidence = with_criteria(totals, sites)
    return choosers[best], runs[best], evidence


def with_criteria(
    totals: Sequence[tuple[int, int, float]], sites: int
) -> tuple[int, list[dict[str, Any]]]:
    """Which is best, and a row for each (classes, parameters, log pseudo-likelihood).

    The pseudo-likelihood counts each pair of neighbours twice, so it has half the usual weight.
    """
    criteria = np.array([count * math.log(sites) - total for _, count, total in totals])
    keys = "classes", "parameters", "log_pseudolikelihood", "criterion"
    gaps = (criteria - criteria.min()).tolist()
    rows = [
        dict(zip(keys, (*own, gap), strict=True)) for own, gap in zip(totals, gaps, strict=True)
    ]
    return int(np.argmax(np.less(gaps, _STRONG))), rows


def _score(chosen: Chosen, run: Run) -> float:
    """The mean log-density of a value given all the others.

    Its neighbours' labels have seen it, which flatters a model with many classes. The harmonic
    mean over their draws takes that out.
    """
    em, total = chosen.em, np.array(-np.inf)
    for _ in range(_DRAWS):
        list(em.iterations(_SWEEPS_APART, run))
        total = np.logaddexp(total, -Predictive.of(em).scores)
    em.settle(run)
    return math.log(_DRAWS) - float(total.mean())
