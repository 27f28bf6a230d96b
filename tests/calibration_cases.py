"""The random small models of calibration.py, and what it records of each."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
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


def covers(result, theta, at):
    low, high = result.interval()[at]
    return Outcome(bool(low <= theta[at] <= high))
