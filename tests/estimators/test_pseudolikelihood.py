import numpy as np
import pytest
from oracles import SHARED, needs_shared
from scipy.optimize import minimize
from scipy.special import comb, expit, logsumexp, softmax
from zoo import ZOO

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model

MODELS = ZOO | {"network": (mrf.network(6), np.linspace(-0.5, 0.5, 21))}


def by_brute_force(model, data):
    labels = model.graph.on_sites(data)
    variants = np.empty((*labels.shape, model.states, len(model.names)))
    for site, label in np.ndindex(variants.shape[1:3]):
        changed = labels.copy()
        changed[:, site] = label
        variants[:, site, label] = model.statistics(model.graph.in_shape(changed))
    changes = variants - model.statistics(data)[:, None, None]
    return minimize(
        lambda theta: logsumexp(changes @ theta, axis=2).sum(), np.zeros(len(model.names))
    ).x


@pytest.mark.parametrize("name", ["masked", "two fields", "weighted", "triple tables", "network"])
def test_the_estimate_maximises_the_product_of_conditionals(name):
    model, theta = MODELS[name]
    data = mrf.sample(model, theta, size=100, seed=0)
    result = mrf.fit(model, data, "pseudolikelihood")
    assert result.theta == pytest.approx(by_brute_force(model, data), abs=1e-4)


@pytest.mark.parametrize("shape, observations", [((48, 48), 1), ((5, 5), 50)])
@pytest.mark.slow
def test_sandwich_errors_match_the_real_scatter(shape, observations):
    model, theta = Model(Lattice(shape), 3, [Agreement(), Count(1)]), [0.8, 0.05]
    sets = mrf.sample(model, theta, 300 * observations, seed=0).reshape(300, observations, *shape)
    fits = [mrf.fit(model, data, "pseudolikelihood", seed=0) for data in sets]
    z = np.array([(fit.theta - theta) / fit.stderr for fit in fits])
    assert z.std(axis=0) == pytest.approx(1, abs=0.13)
    assert np.mean([not fit.check.passed for fit in fits]) <= 0.01
    assert np.mean([fit.engine == "sandwich" for fit in fits]) > 0.8  # Simulation is far slower.


@pytest.mark.parametrize("ones", [4, 8])
def test_the_error_on_a_complete_graph_is_not_cancelled_away(ones):
    model, counts = mrf.ising(mrf.Graph(np.argwhere(np.tri(40, k=-1)))), np.arange(41)
    result = mrf.fit(model, np.arange(40) < ones, "pseudolikelihood", seed=0)
    # Here the score and the information are functions of the number of ones.
    sites = np.array([counts, 40 - counts])
    changes = 41 - 2 * sites
    flips = expit(result.theta * changes)
    scores = -(sites * flips * changes).sum(axis=0)
    information = (sites * flips * (1 - flips) * changes**2).sum(axis=0)
    chances = softmax(np.log(comb(40, counts)) - result.theta * sites.prod(axis=0))
    exact = np.sqrt(chances @ scores**2) / (chances @ information)
    assert result.stderr[0] == pytest.approx(exact, rel=0.15)


@needs_shared
def test_endive_with_bootstrap_errors():
    data = np.loadtxt(SHARED / "data" / "endive_grid.csv", delimiter=",")
    model = Model(Lattice(data.shape), 2, [Count(1), Agreement()])
    result = mrf.fit(model, data, "pseudolikelihood", bootstrap=500, seed=0)
    assert result.theta == pytest.approx([-0.7825, 0.3991], abs=1e-4)
    assert result.stderr == pytest.approx([0.114, 0.048], rel=0.12)


@needs_shared
def test_texture():
    data = np.loadtxt(SHARED / "data" / "texture.csv", delimiter=",")
    model = Model(Lattice(data.shape), 2, [Agreement([o]) for o in [(1, 0), (0, 1), (4, 4)]])
    result = mrf.fit(model, data, "pseudolikelihood")
    assert result.theta == pytest.approx([0.99270, 1.02126, -0.18323], abs=1e-4)
