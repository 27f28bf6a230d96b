"""Large fields, frozen fields, first-order transitions, and events too rare to meet."""

import numpy as np
import pytest
from oracles import enumerated, errors_apart, torus

import mrfisher as mrf
from mrfisher import Agreement, Count, Graph, Lattice, Model, Table
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.simd.multibondic import Multibondic
from mrfisher.mcmc.burn_in import BurnIn
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.multicanonical import Unbiasing
from mrfisher.runtime.execution import running

AXES = [Agreement([(0, 1)]), Agreement([(1, 0)])]
CHAIN_AND_CLIQUE = Graph(
    [(i, i + 1) for i in range(2999)] + [(3000 + i, 3000 + j) for i in range(16) for j in range(i)]
)


def sampled_and_exact(model, theta, **options):
    sampled = mrf.bound(model, theta, "monte-carlo", seed=0, **options)
    exact = mrf.bound(model, theta, "exact", rtol=1e-4)
    assert errors_apart(sampled, exact.fisher, exact.mean) < 4
    return sampled


@pytest.mark.slow
def test_slope_intervals_cover():
    model = mrf.ising(torus(400))
    exact = {theta: mrf.bound(model, theta) for theta in (0.3, 0.6)}
    results = [mrf.bound(model, t, "monte-carlo", seed=seed) for t in exact for seed in range(200)]
    assert all("slope" in result.method for result in results)
    for name in "fisher", "mean":
        misses = [
            abs(getattr(r, name) - getattr(exact[r.theta[0]], name)) / getattr(r, f"{name}_error")
            for r in results
        ]
        assert 0.92 <= np.mean(np.array(misses) < 1.96) <= 0.99


def test_the_sweeps_needed_fall_as_the_field_grows():
    small, large = (sampled_and_exact(mrf.ising(torus(side)), 0.5).samples for side in (64, 1024))
    assert large < small / 20


@pytest.mark.parametrize(
    "model, theta",
    [
        (Model(Lattice((700, 700)), 2, AXES), [0.3, -0.6]),
        (Model(Lattice((700, 700)), 2, [Agreement(), Count(1)]), [0.4, -0.2]),
        (mrf.potts(Lattice((300, 300)), 3), 1.4),
    ],
)
@pytest.mark.slow
def test_slope_with_several_parameters_and_in_order(model, theta):
    assert "slope" in sampled_and_exact(model, theta).method


@pytest.mark.slow
def test_the_slope_may_cross_a_field_of_zero():
    model = Model(torus(256), 2, [Agreement(), Count(1)])
    result, exact = (
        mrf.bound(model, [0.78, 0], rtol=0.012, seed=0),
        mrf.bound(mrf.ising(torus(256)), 0.78),
    )
    assert abs(result.fisher[0, 0] - exact.fisher[0, 0]) < 4 * result.fisher_error[0, 0]


@pytest.mark.parametrize("theta", [0.84, 0.86, 0.88, 0.9, 0.92])
@pytest.mark.parametrize("side, rtol", [(128, 0.015), (64, 0.025)])
def test_the_slope_is_not_fooled_by_a_transition_nearby(theta, side, rtol):
    sampled_and_exact(mrf.ising(torus(side)), theta, rtol=rtol)


@pytest.mark.parametrize(
    "model, theta",
    [
        (mrf.ising(torus(32)), 4.0),
        (mrf.ising(torus(32)), -30.0),
        (mrf.potts(Lattice((6, 7)), 5), 9.0),
        (Model(Lattice((3, 3)), 2, [Count(1)]), -16.0),
        (Model(Lattice((6, 6)), 3, [Agreement(), Count(1)]), [0.5, -12.0]),
        (Model(Lattice((3, 3)), 2, [Table(Lattice((3, 3)).edges, [[0, 0], [0, 1]])]), 8.0),
    ],
)
@pytest.mark.slow
def test_frozen_statistics_reach_one_percent(model, theta):
    result = sampled_and_exact(model, theta)
    assert "reweighted" in result.method and result.relative_error <= 0.01


def test_information_too_small_for_a_float_is_refused():
    with pytest.raises(mrf.ConvergenceError, match="too small"):
        mrf.bound(mrf.ising(torus(8)), 500, "monte-carlo", seed=0)


def test_multibondic_weights_undo_any_bias():
    model, theta = mrf.potts(Lattice((3, 3)), 4), np.array([1.2])
    bias = np.sin(np.arange(13.0))
    with running(0, 1, None, 60) as run:
        job = Job(model, theta, "monte-carlo", columns_of(model.features, 1), run, Unbiasing(bias))
        chains = Chains([Multibondic(model.at(theta), job.columns, theta, bias)], 8, job)
        BurnIn(chains).finish()
        moments = chains.advance(5000, lambda _: None).moments("", 0)
    exact = enumerated(model, theta)
    assert abs(moments.mean - exact.mean) < 4 * moments.mean_error
    assert (
        abs(moments.covariance - exact.fisher) < 4 * moments.covariance_error < 0.02 * exact.fisher
    )


def test_a_first_order_transition_gets_an_answer():
    result = mrf.bound(mrf.potts(torus(16), 10), mrf.critical_theta(10), rtol=0.04, seed=0)
    assert "multicanonical" in result.method
    assert abs(result.fisher[0, 0] - 4290) < 4 * np.hypot(result.fisher_error[0, 0], 115)


@pytest.mark.slow
def test_a_small_frozen_part_is_neither_missed_nor_left_frozen():
    model = Model(CHAIN_AND_CLIQUE, 2, [Agreement(), Count(1)])
    sampled_and_exact(model, [1, 0.2])
    with pytest.raises(mrf.ConvergenceError, match="colour in which"):
        mrf.bound(model, [1, 0.2], "gibbs", seed=0, max_seconds=3)
    share = mrf.sample(model, [1, 0.2], size=400, seed=0)[:, -1].mean()
    assert share == pytest.approx(1 / (1 + np.exp(-3.2)), abs=0.04)


def test_islands_take_their_colours_independently_in_each_draw():
    model = mrf.ising(Lattice(mask=np.arange(17) != np.full((8, 1), 8)))
    for seed in range(5):
        draws = mrf.sample(model, 3.0, size=100, seed=seed)
        assert np.mean(draws[:, 3, 3] == draws[:, 3, 12]) == pytest.approx(0.5, abs=0.18)


@pytest.mark.parametrize(
    "model, theta",
    [
        (Model(Lattice(100), 2, [Count(1, np.r_[1000, -1000, np.ones(98)])]), 0.012),
        (
            Model(Lattice(mask=np.arange(25) != np.full((12, 1), 12)), 2, [Agreement(), Count(1)]),
            [1.6, 0.07],
        ),
    ],
)
def test_jumps_that_the_run_never_met_are_in_its_error(model, theta):
    exact = mrf.bound(model, theta, "elimination").fisher[-1, -1]
    for seed in range(10):
        try:
            result = mrf.bound(model, theta, samples=5000, seed=seed)
        except mrf.ConvergenceError as error:
            result = error.partial
        assert abs(result.fisher[-1, -1] - exact) < 4 * result.fisher_error[-1, -1]


def test_a_glass_is_tempered():
    graph = mrf.Lattice((4, 4, 6), periodic=(True, True, False))
    weights = np.random.default_rng(0).normal(size=len(graph.edges))
    model = mrf.Model(graph, 2, [mrf.Agreement(weights=weights)])
    found, exact = mrf.bound(model, 8, "monte-carlo", 0.05, seed=0), mrf.bound(model, 8, "exact")
    assert "tempering" in found.method
    assert abs(found.fisher - exact.fisher) < 4 * found.fisher_error
