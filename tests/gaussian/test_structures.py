"""Each structure's precision, fit and bound, against dense algebra on a map with an island."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

import mrfisher as mrf

SIZE = 60
PAIRS = [(a, b) for a in range(SIZE - 1) for b in (a + 1, a + 7) if b < SIZE - 1 and (a * b) % 5]
GRAPH = mrf.Graph(PAIRS, SIZE)
LINKS = np.zeros((SIZE, SIZE))
LINKS[*np.transpose(PAIRS)] = LINKS[*np.transpose(PAIRS)[::-1]] = 1
DEGREES, ONE = LINKS.sum(axis=0), np.eye(SIZE)
COVARIATES = np.c_[np.ones(SIZE), np.sin(np.arange(SIZE))]
WEIGHTS = 1 + np.arange(SIZE) % 4


def precision(structure, rho):
    filtered = ONE - rho * LINKS / np.maximum(DEGREES, 1)[:, None]
    return {
        "proper": (ONE - rho * LINKS) * np.outer(WEIGHTS, WEIGHTS) ** 0.5,
        "degree": np.diag(np.maximum(DEGREES, 1)) - rho * LINKS,
        "leroux": rho * (np.diag(DEGREES) - LINKS) + (1 - rho) * ONE,
        "sar": filtered.T @ filtered,
    }[structure]


def model_of(structure):
    return mrf.car(GRAPH, COVARIATES, structure, WEIGHTS if structure == "proper" else None)


def profile(matrix, values, reml):
    products = COVARIATES.T @ matrix @ COVARIATES
    slopes = np.linalg.solve(products, COVARIATES.T @ matrix @ values)
    misses, count = values - COVARIATES @ slopes, SIZE - 2 * reml
    variance = misses @ matrix @ misses / count
    value = np.linalg.slogdet(matrix)[1] - reml * np.linalg.slogdet(products)[1]
    return (value - count * np.log(variance)) / 2, slopes, variance


every_structure = pytest.mark.parametrize("structure", ["proper", "degree", "leroux", "sar"])


@every_structure
@pytest.mark.parametrize("reml", [False, True])
def test_the_fit_maximises_the_dense_likelihood(structure, reml):
    model = model_of(structure)
    values = mrf.sample(model, [1, 2, 0.7 * model.rho_range[1], 1.5], seed=1)[0]
    rho = minimize_scalar(
        lambda rho: -profile(precision(structure, rho), values, reml)[0], bounds=model.rho_range
    ).x
    _, slopes, variance = profile(precision(structure, rho), values, reml)
    result = mrf.fit(model, values, reml=reml)
    assert result.theta == pytest.approx([*slopes, rho, variance], abs=1e-3)
    law = stats.multivariate_normal(
        COVARIATES @ slopes, np.linalg.inv(precision(structure, rho) / variance)
    )
    assert result.log_likelihood == (None if reml else pytest.approx(law.logpdf(values)))
    assert ((result.interval() - result.theta[:, None]).prod(axis=1) < 0).all()


@every_structure
def test_the_bound_is_the_trace_formula(structure):
    model = model_of(structure)
    rho = 0.6 * model.rho_range[1]
    matrix = precision(structure, rho)
    slopes = [
        (precision(structure, rho + 0.1) - precision(structure, rho - 0.1)) / 0.2,
        -matrix / 2,
    ]
    solved = [np.linalg.solve(matrix, own) for own in slopes]
    exact = np.array([[np.trace(a @ b) / 2 for a in solved] for b in solved])
    assert mrf.bound(model, [1, 2, rho, 2]).fisher[2:, 2:] == pytest.approx(exact, rel=1e-6)
    with pytest.raises(ValueError, match='"rho" must lie between'):
        mrf.bound(model, [1, 2, 1.07 * model.rho_range[1], 2])


def test_a_leroux_field_may_peak_on_its_boundary():
    model = model_of("degree")
    noise = np.random.default_rng(0).normal(size=model.graph.size)
    values = noise - 0.3 * model.links @ noise  # Neighbours are unlike.
    result = mrf.fit(model_of("leroux"), values)
    low, high = result.interval()[2]
    assert result.theta[2] == low == 0 and "boundary" in str(result)
    top, end = (profile(precision("leroux", rho), values, True)[0] for rho in (0, high))
    assert 2 * (top - end) == pytest.approx(3.84, rel=0.01)


def test_pooled_fields_keep_their_structure():
    model = model_of("sar")
    stack = mrf.sample(model, [1, 2, 0.5, 1], 2, seed=0)
    together = mrf.fit(mrf.pooled([model, model_of("sar")]), list(stack))
    assert together.theta == pytest.approx(mrf.fit(model, stack).theta, abs=1e-4)
