"""Answers computed without the product's engines, and ways to compare with them."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import logsumexp

import mrfisher as mrf

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the folder ../shared")

# The Ising information on the 32×32 torus, by Kaufman's formula.
TORUS_32 = {
    -0.5: 701.1877334138072,
    0.0: 512.0,
    0.3: 572.6666383658246,
    mrf.critical_theta(2): 2434.4,
    1.5: 52.01,
    2.0: 5.985,
    4.0: 0.001847,
}


class Exact(NamedTuple):
    log_c: float
    mean: np.ndarray
    fisher: np.ndarray
    probabilities: np.ndarray


def all_labellings(model):
    """In the order of `np.ravel_multi_index`."""
    return np.array(list(itertools.product(range(model.states), repeat=model.graph.size)))


def enumerated(model, theta):
    labels = all_labellings(model)
    statistics = np.concatenate(
        [
            part.table[(slice(None), *np.moveaxis(labels[:, part.scopes], -1, 0))]
            @ part.scope_weights
            for part in model.features
        ]
    ).T
    energies = statistics @ np.atleast_1d(theta)
    log_c = logsumexp(energies)
    probabilities = np.exp(energies - log_c)
    mean = probabilities @ statistics
    centered = statistics - mean
    return Exact(log_c, mean, centered.T @ (centered * probabilities[:, None]), probabilities)


def errors_apart(result, fisher, mean=None):
    """The largest distance from the exact answer, in units of the reported errors."""
    fisher = np.atleast_2d(fisher)
    distances = [
        abs(result.fisher - fisher) / result.fisher_error,
        abs(result.covariance - np.linalg.inv(fisher)) / result.covariance_error,
    ]
    if mean is not None:
        distances.append(abs(result.mean - mean) / result.mean_error)
    return max(distance.max() for distance in distances)


def torus(side):
    return mrf.Lattice((side, side), periodic=True)


def reference_cases():
    path = SHARED / "reference" / "exact.json"
    return json.loads(path.read_text()) if path.exists() else []


def reference_model(case):
    def term(spec):
        if "count" in spec:
            return mrf.Count(spec["count"])
        return mrf.Agreement(None if spec["agreement"] == "all" else spec["agreement"])

    lattice = mrf.Lattice(case["shape"], case["periodic"], case["neighbors"])
    return mrf.Model(lattice, case["states"], [term(spec) for spec in case["terms"]])


def case_name(case):
    shape = "x".join(map(str, case["shape"])) + "p" * case["periodic"]
    return f"{shape}-n{case['neighbors']}-K{case['states']}-{np.round(case['theta'], 3).tolist()}"


def noisy_log_likelihoods(model, theta, log_densities):
    """By enumeration, for each image's (sites, K) log-densities of its values."""
    labels, prior = all_labellings(model), np.log(enumerated(model, theta).probabilities)
    indicators = np.eye(model.states)[labels].reshape(len(labels), -1)
    return logsumexp(log_densities.reshape(len(log_densities), -1) @ indicators.T + prior, axis=1)


def slopes(function, point, step=1e-4):
    """Central differences, with the parameter on the last axis."""
    steps = step * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / (2 * step) for h in steps], -1)


def newton_check(log_likelihood, theta):
    """The step from θ to the maximum, and the standard errors there."""
    curvature = -slopes(lambda point: slopes(log_likelihood, point), theta)
    covariance = np.linalg.inv(curvature)
    return covariance @ slopes(log_likelihood, theta), np.sqrt(np.diag(covariance))
