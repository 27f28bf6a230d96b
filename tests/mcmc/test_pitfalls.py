"""Where Algorithm 1, taken literally, is silently wrong, we are right or we raise."""

import numpy as np
import pytest
from oracles import TORUS_32, enumerated, errors_apart, torus

import mrfisher as mrf

SAMPLERS = "gibbs", "swendsen-wang", "monte-carlo"
ISING = mrf.ising(torus(32))
COLOR_COUNT = mrf.Model(mrf.Lattice((16, 16)), 2, [mrf.Agreement(), mrf.Count(1)])


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("theta", [1.5, 2.0, 0.0, -0.5])
def test_stripes_zero_coupling_and_repulsion(method, theta):
    assert errors_apart(mrf.bound(ISING, theta, method, seed=2), TORUS_32[theta]) < 4


@pytest.mark.parametrize("method", ["gibbs", "swendsen-wang"])
def test_a_first_order_transition_raises_with_the_partial_result(method):
    model = mrf.potts(torus(64), 10)
    with pytest.raises(mrf.ConvergenceError, match="ordered and from random starts") as caught:
        mrf.bound(model, mrf.critical_theta(10), method, seed=0, max_seconds=20)
    assert caught.value.partial.rhat[0] > 2


@pytest.mark.parametrize("method", ["gibbs", "swendsen-wang"])
def test_a_constant_chain_is_a_failure(method):
    with pytest.raises(mrf.ConvergenceError):
        mrf.bound(ISING, 4.0, method, samples=1000, seed=0, max_seconds=10)


def test_frozen_colours_raise_under_gibbs():
    with pytest.raises(mrf.ConvergenceError, match=r'"count\(1\)".*monte-carlo'):
        mrf.bound(COLOR_COUNT, [1.5, 0], "gibbs", seed=0, max_seconds=20)


@pytest.mark.parametrize("method", ["swendsen-wang", "monte-carlo"])
def test_cluster_moves_free_the_colours(method):
    result = mrf.bound(COLOR_COUNT, [1.5, 0], method, seed=0)
    assert abs(result.fisher[1, 1] - 15_770) < 4 * result.fisher_error[1, 1] + 5


def test_a_colour_too_rare_to_be_visited_still_counts():
    model = mrf.Model(mrf.Lattice((4, 4)), 2, [mrf.Agreement(), mrf.Count(1)])
    exact = enumerated(model, [2.2, 0.6])
    results = [mrf.bound(model, [2.2, 0.6], "monte-carlo", 0.03, seed=seed) for seed in range(40)]
    z = [
        (result.fisher[1, 1] - exact.fisher[1, 1]) / result.fisher_error[1, 1] for result in results
    ]
    assert np.sqrt(np.mean(np.square(z))) < 1.4


@pytest.mark.parametrize("method", SAMPLERS)
def test_many_short_chains_are_not_biased_low(method):
    theta = mrf.critical_theta(2)
    results = [mrf.bound(ISING, theta, method, samples=1024, seed=seed) for seed in range(16)]
    error = np.hypot.reduce([result.fisher_error[0, 0] for result in results]) / 16
    assert abs(np.mean([result.fisher for result in results]) - TORUS_32[theta]) < 3.5 * error
