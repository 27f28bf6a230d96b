"""Random uneven models against exact answers: python tests/calibration.py FIRST_SEED CASES

The models are small, so that every labelling can be listed. The calls that would then be exact
are asked to sample, as they do by default on a wide model. All else is at its default.
"""

import itertools
import sys
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import mrfisher as mrf

SHAPES = {
    "complete": lambda n, random: list(itertools.combinations(range(n), 2)),
    "star": lambda n, random: [(0, leaf) for leaf in range(1, n)],
    "chain": lambda n, random: list(itertools.pairwise(range(n))),
    "hubs": lambda n, random: [(0, 1), *((int(random.integers(2)), i) for i in range(2, n))],
    "random": lambda n, random: [
        (i, j)
        for i, j in itertools.combinations(range(n), 2)
        if j == i + 1 or random.random() < 0.3
    ],
}


class Case:
    """A model with two parameters, and the law of its listed labellings."""

    def __init__(self, seed):
        self.seed, self.random = seed, np.random.default_rng(seed)
        random = self.random
        states = int(random.choice([2, 2, 3]))
        sites = int(random.integers(8, 15) if states == 2 else random.integers(6, 10))
        self.shape = random.choice(list(SHAPES))
        graph = mrf.Graph(SHAPES[self.shape](sites, random), sites)
        first, second = np.asarray(graph.edges).T
        weights = [None, random.normal(size=len(first)), random.gamma(2, 0.5, len(first))]
        weights = weights[random.integers(3)]
        pulls = random.normal(0.5, 1, sites) if random.random() < 0.4 else None
        self.model = mrf.Model(graph, states, [mrf.Agreement(weights=weights), mrf.Count(1, pulls)])
        # From weak coupling to deep order, and from no external field to a strong one.
        coupling = random.uniform(-1, 4) * sites / (2 * len(first))
        self.theta = np.array([coupling, random.normal() * random.choice([0.1, 0.5, 1.5])])
        self.labels = np.array(list(itertools.product(range(states), repeat=sites)))
        agree, ones = self.labels[:, first] == self.labels[:, second], self.labels == 1
        self.statistics = np.column_stack(
            [
                agree.sum(axis=1) if weights is None else agree @ weights,
                ones.sum(axis=1) if pulls is None else ones @ pulls,
            ]
        )
        self.chances = softmax(self.statistics @ self.theta)

    def data(self):
        rows = self.random.choice([10, 30, 200])
        return self.labels[self.random.choice(len(self.labels), rows, p=self.chances)]


class Outcome(NamedTuple):
    """Of one value: whether its 95% interval held the truth, and its distance in errors."""

    is_covered: bool
    errors: float = 0.0


def compared(value, error, exact):
    errors = abs(value - exact) / max(error, 1e-12 * abs(exact), 1e-300)
    return Outcome(bool(errors < norm.ppf(0.975)), float(errors))


def bound(case, how):
    found = mrf.bound(case.model, case.theta, "monte-carlo", **how)
    exact = np.cov(case.statistics.T, aweights=case.chances, bias=True)
    at = (case.seed % 2,) * 2
    return compared(found.fisher[at], found.fisher_error[at], exact[at])


def log_partition(case, how):
    found = mrf.log_partition(case.model.at(case.theta), "monte-carlo", **how)
    return compared(found.value, found.error, logsumexp(case.statistics @ case.theta))


def marginals(case, how):
    found = mrf.marginals(case.model.at(case.theta), "monte-carlo", **how)
    site = case.random.integers(case.labels.shape[1])
    exact = case.chances @ (case.labels[:, site] == 1)
    return compared(found.probabilities[site][1], found.errors[site][1], exact)


def fitted_by(method):
    def covers(case, how):
        low, high = mrf.fit(case.model, case.data(), method, **how).interval(0.95)[case.seed % 2]
        return Outcome(bool(low <= case.theta[case.seed % 2] <= high))

    return covers


VERBS = {
    "bound": bound,
    "log_partition": log_partition,
    "marginals": marginals,
    "fit, mle": fitted_by("mle"),
    "fit, pseudolikelihood": fitted_by("pseudolikelihood"),
}


def outcomes(seed):
    """By verb; None if it refused. A verb whose estimate does not exist is left out."""
    found = {}
    for name, verb in VERBS.items():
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


def calibrate(seeds, mapping=map):
    by_verb = defaultdict(dict)
    for seed, found in zip(seeds, mapping(outcomes, seeds), strict=True):
        for name, outcome in found.items():
            by_verb[name][seed] = outcome
    return {name: _row(by_verb[name]) for name in VERBS}


def _row(by_seed):
    given = {seed: outcome for seed, outcome in by_seed.items() if outcome}
    worst = max(given, key=lambda seed: given[seed].errors)
    covered = np.mean([outcome.is_covered for outcome in given.values()])
    return Row(len(by_seed), 1 - len(given) / len(by_seed), covered, given[worst].errors, worst)


if __name__ == "__main__":
    first, cases = map(int, sys.argv[1:])
    started = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        rows = calibrate(range(first, first + cases), pool.map)
    print("| call | cases | refused | covered | most errors from exact |\n|---|---|---|---|---|")
    for name, row in rows.items():
        most = f"{row.most_errors:.1f} (seed {row.worst_seed})" if row.most_errors else ""
        print(f"| {name} | {row.cases} | {row.refused:.1%} | {row.covered:.1%} | {most} |")
    print(f"{time.perf_counter() - started:.0f} s")
