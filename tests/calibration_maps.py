"""The calls of calibration.py on Gaussian and latent fields."""

import numpy as np
from calibration_cases import SHAPES, Outcome, compared, covers
from latent_oracles import Path, random_map, structure_matrix
from scipy.special import expit

import mrfisher as mrf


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
    return covers(mrf.fit(model, covariates @ theta[:-2] + noise, **how), theta, at)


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
    return covers(mrf.fit(model, data, **how), theta, at)


STRUCTURES = "leroux", "bym2", "intrinsic", "scaled", "proper", "degree", "sar"


def latent_case(case, family):
    """A map with islands, a structure, and data drawn by dense algebra. It gives η too."""
    random, structure = case.random, STRUCTURES[case.seed % len(STRUCTURES)]
    graph = random_map(sites := int(random.integers(80, 250)), random)
    covariates = np.c_[np.ones(sites), random.normal(size=sites)]
    field = mrf.car(graph, covariates, structure)
    rho = [random.uniform(0.3, 0.95) * field.rho_range[1]] * ("rho" in field.names)
    theta = [*random.normal(0, 0.4, 2), *rho, random.uniform(0.2, 1)]
    covariance = theta[-1] * structure_matrix(graph, structure, *rho)
    eta = random.multivariate_normal(covariates @ theta[:2], covariance, method="eigh")
    if family == "poisson":
        sizes = random.lognormal(random.uniform(-0.5, 2.5), 0.8, sites)
        model, data = mrf.Hidden(field, mrf.Poisson(sizes)), random.poisson(sizes * np.exp(eta))
    elif family == "binomial":
        sizes = random.integers(1, random.choice([6, 50]), sites)
        model, data = mrf.Hidden(field, mrf.Binomial(sizes)), random.binomial(sizes, expit(eta))
    elif structure == "bym2":
        model, data = field, eta
    else:
        theta.append(random.uniform(0.2, 0.7))
        model, data = mrf.Hidden(field, mrf.Normal()), random.normal(eta, theta[-1])
    return model, theta, np.where(random.random(sites) < random.choice([0, 0.1]), np.nan, data), eta


def latent_fit(case, how):
    model, theta, data, _ = latent_case(case, ["poisson", "binomial", "normal"][case.seed % 3])
    return covers(mrf.fit(model, data, **how), theta, case.random.integers(len(theta)))


def risks(case, how):
    model, _, data, eta = latent_case(case, "poisson")
    dataset, site = mrf.Dataset(model, data, ()), case.random.integers(len(eta))
    found = dataset.predict(dataset.fit(**how), given_data=True).iloc[site]
    return Outcome(bool(found["lower"] <= np.exp(eta[site]) <= found["upper"]))


def path_case(case, sites, is_binomial):
    random = case.random
    sizes = random.integers(1, 4, sites) if is_binomial else random.lognormal(0, 1, sites)
    path = Path(sizes, is_binomial, ["proper", "leroux", "degree"][case.seed // 3 % 3])
    rho = random.uniform(0.4, 0.9) * path.model.rho_range[1]
    return path, np.array([random.normal(-0.3, 0.5), rho, random.uniform(0.4, 1.5)])


def latent_maximum(case, how):
    """By its distance from the exact maximum, or on odd seeds by its log-likelihood."""
    path, theta = path_case(case, 150, case.random.random() < 0.5)
    data = mrf.sample(path.model, theta, **how)
    found, at = mrf.fit(path.model, data, **how), case.random.integers(3)
    if found.notes or found.stderr[2] > found.theta[2]:
        raise mrf.NoEstimateError("The exact maximum is sought only well inside the limits.")
    if case.seed % 2:
        exact = path.log_likelihood(data, found.theta)[0]
        return compared(found.log_likelihood, found.log_likelihood_error, exact)
    return compared(found.theta[at], found.monte_carlo_error[at], path.maximum(data, found)[at])


def latent_bound(case, how):
    path, theta = path_case(case, 5, True)
    found, at = mrf.bound(path.model, theta, samples=5000, **how), (case.random.integers(3),) * 2
    return compared(found.fisher[at], found.fisher_error[at], path.information(theta)[at])
