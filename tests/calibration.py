"""Random uneven models against exact answers: python tests/calibration.py FIRST_SEED CASES

The models are small, so that every labelling can be listed. The calls that would then be exact
are asked to sample, as they do by default on a wide model. Large complete graphs, whose law
depends only on the counts of the colours, are sampled by default. All else is at its default.
"""

import itertools
import sys
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.special import entr, gammaln, logsumexp, softmax
from scipy.stats import beta, cosine, norm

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


def entropy(case, how):
    found = mrf.entropy(case.model.at(case.theta), "monte-carlo", **how)
    return compared(found.value, found.error, entr(case.chances).sum())


def sample(case, how):
    """By the share of draws whose score is above the exact median."""
    scores = case.statistics @ case.theta
    median = np.quantile(scores, 0.5, method="inverted_cdf", weights=case.chances) - 1e-9
    drawn = case.model.statistics(mrf.sample(case.model, case.theta, 2000, **how)) @ case.theta
    exact = min(case.chances @ (scores > median), 1 - 1e-12)
    return compared(np.mean(drawn > median), np.sqrt(exact * (1 - exact) / 2000), exact)


def on_grid(case, axes):
    """The (points, 2) values of θ, their log C, and the law of the distinct statistics at each."""
    distinct, counts = np.unique(case.statistics.round(9), axis=0, return_counts=True)
    grid = np.array(list(itertools.product(*axes)))
    logs = grid @ distinct.T + np.log(counts)
    return grid, logsumexp(logs, axis=1), distinct, softmax(logs, axis=1)


def posterior_by(method):
    def mean(case, how):
        data, prior, at = case.data()[:30], norm(0, 2), case.seed % 2
        found = mrf.fit(case.model, data, method, prior=prior, **how)
        axes = found.theta[:, None] + np.outer(found.stderr, np.linspace(-9, 9, 45))
        grid, log_c, *_ = on_grid(case, axes)
        logs = grid @ case.model.statistics(data).sum(axis=0) - len(data) * log_c
        exact = softmax(logs + prior.logpdf(grid).sum(axis=1)) @ grid[:, at]
        return compared(found.theta[at], found.monte_carlo_error[at], exact)

    return mean


def unseen_posterior(case, how):
    """With a fifth of the labels missing, and on odd seeds with label noise too."""
    random, states, is_noisy = case.random, case.model.states, case.seed % 2
    data, rate = case.data()[:30], is_noisy * random.uniform(0.03, 0.1)
    data = (
        data + (random.random(data.shape) < rate) * random.integers(1, states, data.shape)
    ) % states
    data = np.where(random.random(data.shape) < 0.2, np.nan, data)
    priors = [norm(value, 0.3) for value in case.theta] + [beta(8, 100)] * is_noisy
    model = mrf.Hidden(case.model, mrf.LabelNoise()) if is_noisy else case.model
    method = ["exchange", "auxiliary", "abc"][case.seed // 6 % 3]
    found = mrf.fit(model, data, method, prior=priors, coding=range(states), **how)
    axes = found.theta[:, None] + np.outer(found.stderr, np.linspace(-7, 7, 31))
    rates = np.linspace(0.002, 0.25, 40) if is_noisy else np.zeros(1)
    grid, _, distinct, chances = on_grid(case, axes[:2])
    _, kinds, sizes = np.unique(case.statistics.round(9), False, True, True, axis=0)
    wrong = (abs(data[:, None] - case.labels) > 0).sum(axis=2)
    right, logs = (data[:, None] == case.labels).sum(axis=2), []
    for own in rates:
        weights = (own / (states - 1)) ** wrong * (1 - own) ** right
        means = np.array([np.bincount(kinds, row, len(distinct)) for row in weights]) / sizes
        logs.append(np.log(means @ chances.T).sum(axis=0))
    points = np.c_[np.tile(grid, (len(rates), 1)), np.repeat(rates, len(grid))]
    logs = np.ravel(logs) + sum(own.logpdf(x) for own, x in zip(priors, points.T, strict=False))
    at = random.integers(len(priors))
    return compared(found.theta[at], found.monte_carlo_error[at], softmax(logs) @ points[:, at])


def bayesian_bound(case, how):
    priors, at = [cosine(value, 0.15) for value in case.theta], (case.seed % 2,) * 2
    found = mrf.bayesian_bound(case.model, priors, observations=30, **how)
    grid, _, values, chances = on_grid(case, [np.linspace(*p.support(), 45) for p in priors])
    weights = priors[0].pdf(grid[:, 0]) * priors[1].pdf(grid[:, 1])
    means, weights = chances @ values, weights / weights.sum()
    fisher = values.T * (weights @ chances) @ values - means.T * weights @ means
    exact = np.linalg.inv(30 * fisher + found.prior_fisher)
    return compared(found.covariance[at], found.covariance_error[at], exact[at])


def complete_graph(case):
    """A large one near its transition, with Φ and the log-weight of each split into colours."""
    sites, states = int(case.random.integers(32, 70)), int(case.random.integers(2, 5))
    graph = mrf.Graph(list(itertools.combinations(range(sites), 2)))
    model = mrf.Model(graph, states, [mrf.Agreement(), mrf.Count(1)])
    theta = np.array([case.random.uniform(1, 4.5), case.random.normal(0, 3)]) / sites
    counts = np.indices([sites + 1] * (states - 1)).reshape(states - 1, -1)
    counts = np.vstack([sites - counts.sum(axis=0), counts])[:, counts.sum(axis=0) <= sites]
    values = np.array([(counts * (counts - 1)).sum(axis=0) / 2, counts[1]])
    return model, theta, values, theta @ values + gammaln(sites + 1) - gammaln(counts + 1).sum(0)


def large_bound(case, how):
    model, theta, values, logs = complete_graph(case)
    found, at = mrf.bound(model, theta, **how), (case.seed % 2,) * 2
    exact = np.cov(values, aweights=softmax(logs), bias=True)
    return compared(found.fisher[at], found.fisher_error[at], exact[at])


def hidden_bound(case, how):
    """With label noise, the data can be listed too. Many are nearly singular, so work is fixed."""
    rate, states, sites = case.random.uniform(0.02, 0.2), case.model.states, case.labels.shape[1]

    def log_chances(theta):
        flips = np.where(np.eye(states), 1 - theta[2], theta[2] / (states - 1))
        law = softmax(case.statistics @ theta[:2]).reshape([states] * sites)
        for _ in range(sites):
            law = np.tensordot(law, flips, (0, 0))
        return np.log(law.ravel())

    theta, at = np.append(case.theta, rate), (case.random.integers(3),) * 2
    scores = [(log_chances(theta + h) - log_chances(theta - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    exact = np.exp(log_chances(theta)) @ np.square(scores[at[0]])
    found = mrf.bound(mrf.Hidden(case.model, mrf.LabelNoise()), theta, samples=1e6, **how)
    return compared(found.fisher[at], found.fisher_error[at], exact)


def hidden_fit(case, how):
    labels, deviation = case.data(), case.random.uniform(0.15, 0.5)
    theta = np.array([*case.theta, *range(case.model.states), deviation])
    hidden, at = (
        mrf.Hidden(case.model, mrf.Normal(shared_sd=True)),
        case.random.integers(len(theta)),
    )
    if np.bincount(labels.ravel(), minlength=case.model.states).min() < 5:
        raise mrf.NoEstimateError("A class that hardly occurs has no estimate.")
    low, high = mrf.fit(hidden, case.random.normal(labels, deviation), **how).interval()[at]
    return Outcome(bool(low <= theta[at] <= high))


LAWS = [
    (mrf.Gamma(), lambda k: [*4.0**k, 12]),
    (mrf.Rayleigh(), lambda k: 15.0**k),
    (mrf.Rician(), lambda k: [*(2 + 4 * k), 1]),
    (mrf.StudentT(shared_scale=True), lambda k: [*(5 * k), 1]),
    (mrf.Normal(True, 2, "full"), lambda k: [*np.repeat(3 * k, 2), 1, 0.7, -0.4]),
]


def noise_law_fit(case, how):
    labels, (law, psi) = case.data(), LAWS[case.seed % len(LAWS)]
    hidden, states = mrf.Hidden(case.model, law), case.model.states
    theta = np.array([*case.theta, *psi(np.arange(states))])
    if np.bincount(labels.ravel(), minlength=states).min() < 10:
        raise mrf.NoEstimateError("A class that hardly occurs has no estimate.")
    at = case.random.integers(len(theta))
    low, high = mrf.fit(hidden, hidden.emit(labels, theta, case.random), **how).interval()[at]
    return Outcome(bool(low <= theta[at] <= high))


def gaussian_fit(case, how, structure="proper"):
    random, sites = case.random, int(case.random.integers(30, 80))
    shape = random.choice(["chain", "random", "hubs"])
    covariates = np.c_[np.ones(sites), random.normal(size=(sites, random.integers(6)))]
    model = mrf.car(mrf.Graph(SHAPES[shape](sites, random), sites), covariates, structure)
    rho = random.choice([0, 0.5, 0.9, 0.99]) * model.rho_range[int(random.random() < 0.8)]
    theta, at = np.array([*random.normal(size=covariates.shape[1]), rho, 2]), random.integers(3) - 2
    noise = np.linalg.solve(
        np.linalg.cholesky(model.precision(theta).toarray()).T, random.normal(size=sites)
    )
    low, high = mrf.fit(model, covariates @ theta[:-2] + noise, **how).interval()[at]
    return Outcome(bool(low <= theta[at] <= high))


def ordinal_fit(case, how):
    random = case.random
    sizes = random.integers(2, 5, random.integers(3, 6))
    model, method = (
        mrf.network(len(sizes), states=sizes),
        ["mle", "firth", "pseudolikelihood"][case.seed % 3],
    )
    rows = np.array(list(itertools.product(*map(range, sizes))))
    first, second = np.triu_indices(len(sizes), 1)
    couplings = random.normal(0.1, 0.25, len(first))
    thresholds = [-0.2 * np.arange(1, size) + random.normal(0, 0.4, size - 1) for size in sizes]
    logs = sum(np.append(0, own)[column] for own, column in zip(thresholds, rows.T, strict=True))
    chances = softmax(logs + (rows[:, first] * rows[:, second]) @ couplings)
    data = rows[random.choice(len(rows), random.choice([100, 400]), p=chances)]
    theta = np.concatenate([*thresholds, couplings])
    coding = {site: range(size) for site, size in enumerate(sizes)}
    at = random.integers(len(theta))
    low, high = mrf.fit(model, data, method, coding=coding, **how).interval()[at]
    return Outcome(bool(low <= theta[at] <= high))


def gaussian_network_fit(case, how):
    random, graph = case.random, case.model.graph
    model, units = (
        mrf.gaussian_network(graph.size, graph.edges),
        np.exp(random.normal(0, 2, graph.size)),
    )
    pairs = random.normal(size=len(graph.edges))
    diagonal = 0.3 + np.bincount(graph.edges.ravel(), abs(pairs).repeat(2))
    theta = np.concatenate(
        [1 / units, diagonal * units**2, pairs * units[graph.edges].prod(axis=1)]
    )
    data = random.multivariate_normal(
        1 / units, np.linalg.inv(model.precision(theta)), random.choice([40, 200])
    )
    data[random.random(data.shape) < random.choice([0, 0.05])] = np.nan
    at = random.integers(len(theta))
    low, high = mrf.fit(model, data, **how).interval()[at]
    return Outcome(bool(low <= theta[at] <= high))


def pooled_fit(case, how):
    """With a second model that shares the coupling, and has an external field of its own."""
    other, at = Case(case.seed + 10**6), case.seed % 3
    agreement, count = (term.weights for term in case.model.terms)
    first = [mrf.Agreement(weights=agreement, name="shared"), mrf.Count(1, count, "first")]
    scale = other.theta[0] / case.theta[0]
    weights = scale * other.model.features[0].scope_weights
    second = [mrf.Agreement(weights=weights, name="shared"), other.model.terms[1]]
    models = [
        mrf.Model(own.model.graph, own.model.states, terms)
        for own, terms in [(case, first), (other, second)]
    ]
    method = "pseudolikelihood" if case.seed % 4 == 0 else "mle"
    result = mrf.fit(mrf.pooled(models), [case.data(), other.data()], method, **how)
    low, high = result.interval()[at]
    return Outcome(bool(low <= [*case.theta, other.theta[1]][at] <= high))


def likelihood_ratio(case, how):
    smaller, data = (
        mrf.Model(case.model.graph, case.model.states, case.model.terms[:1]),
        case.data(),
    )
    exact, sampled = (
        mrf.compare(
            *(mrf.fit(m, data, engine=engine, check=False, **how) for m in (smaller, case.model)),
            **how,
        )
        for engine in ("exact", "monte-carlo")
    )
    return compared(sampled.statistic, sampled.error, exact.statistic)


VERBS = {
    "bound": bound,
    "log_partition": log_partition,
    "marginals": marginals,
    "entropy": entropy,
    "sample": sample,
    "fit, mle": fitted_by("mle"),
    "fit, pseudolikelihood": fitted_by("pseudolikelihood"),
    "fit, Gaussian": gaussian_fit,
    "fit, other structures": lambda case, how: gaussian_fit(
        case, how, ["degree", "leroux", "sar"][case.seed % 3]
    ),
    "fit, ordinal network": ordinal_fit,
    "fit, Gaussian network": gaussian_network_fit,
    "fit, pooled": pooled_fit,
}
SLOW_VERBS = {
    "bound, large": large_bound,
    "bound, hidden": hidden_bound,
    "bayesian_bound": bayesian_bound,
    "fit, hidden": hidden_fit,
    "fit, other noise laws": noise_law_fit,
    "posterior, unseen labels": unseen_posterior,
    "compare": likelihood_ratio,
    **{f"fit, {method}": posterior_by(method) for method in ("exchange", "auxiliary", "abc")},
}
"""These run on every third seed."""


def outcomes(seed):
    """By verb; None if it refused. A verb whose estimate does not exist is left out."""
    found = {}
    for name, verb in (VERBS | (SLOW_VERBS if seed % 3 == 0 else {})).items():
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
    return {name: _row(by_verb[name]) for name in by_verb}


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
