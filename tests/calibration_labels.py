"""The calls of calibration.py on fields of labels."""

import itertools

import numpy as np
from calibration_cases import Case, Outcome, compared, covers
from scipy.special import entr, gammaln, logsumexp, softmax
from scipy.stats import beta, cosine, norm

import mrfisher as mrf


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
    def covered(case, how):
        low, high = mrf.fit(case.model, case.data(), method, **how).interval(0.95)[case.seed % 2]
        return Outcome(bool(low <= case.theta[case.seed % 2] <= high))

    return covered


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
    return covers(mrf.fit(hidden, case.random.normal(labels, deviation), **how), theta, at)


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
    return covers(mrf.fit(hidden, hidden.emit(labels, theta, case.random), **how), theta, at)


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
    return covers(mrf.fit(model, data, method, coding=coding, **how), theta, at)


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
