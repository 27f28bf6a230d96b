import numpy as np
import pytest

import mrfisher as mrf
from mrfisher.kernels.simd.strips import Strips

HOLED = np.ones((21, 4), bool)
HOLED[5:9, 1] = False
SMALL = {
    "torus": (mrf.Lattice((16, 4), periodic=True), 2, 0.9),
    "ragged torus": (mrf.Lattice((37, 3), periodic=True), 3, 1.1),
    "masked, with diagonals": (mrf.Lattice(mask=HOLED, neighbors=8), 3, 0.5),
    "long steps": (mrf.Lattice((35, 2), offsets=[(0, 1), (1, 0), (4, -1)]), 2, 0.7),
    "volume": (mrf.Lattice((17, 2, 2)), 2, 0.8),
}


@pytest.mark.parametrize("lattice, states, theta", SMALL.values(), ids=SMALL)
def test_a_lattice_in_strips_has_the_exact_moments(lattice, states, theta):
    model = mrf.potts(lattice, states)
    strips = Strips(lattice, states, dict.fromkeys(lattice.offsets, theta))
    block, labels = strips.start(np.random.SeedSequence(0), is_ordered=True), []
    for _ in range(20_100):
        strips.sweep(block)
        labels.append(strips.labels(block).copy())
    exact = mrf.bound(model, theta, "exact")
    gaps = model.statistics(lattice.in_shape(np.array(labels[100:], int)))[:, 0] - exact.mean
    for values in gaps, gaps**2 - exact.fisher[0, 0]:
        batches = values.reshape(50, -1).mean(axis=1)
        assert abs(batches.mean()) < 4 * batches.std() / 7


@pytest.mark.parametrize("theta", [0.5, mrf.critical_theta(2), 1.3])
def test_single_large_draws_have_the_exact_mean_and_variance(theta):
    model = mrf.ising(mrf.Lattice((256, 256), periodic=True))
    exact = mrf.bound(model, theta)
    fields = np.concatenate([mrf.sample(model, theta, 1 + seed % 2, seed) for seed in range(40)])
    scores = (model.statistics(fields)[:, 0] - exact.mean) / np.sqrt(exact.fisher[0, 0])
    assert abs(scores.mean()) < 3.5 / np.sqrt(60) and 0.7 < scores.std() < 1.3
    assert 0.25 < fields.mean() < 0.75


@pytest.mark.parametrize("spins", [False, True])
def test_a_large_network_is_drawn_from_its_own_law(spins):
    """Its couplings are 0 off a chain, so elimination gives the exact marginals."""
    random, model = np.random.default_rng(0), mrf.network(60, spins=spins)
    is_link = np.diff(model.graph.edges)[:, 0] == 1
    theta = np.append(random.normal(0, 0.5, 60), is_link * random.normal(size=len(is_link)))
    field = mrf.Model(model.graph, 2, model.terms).at(theta)
    assert mrf.log_partition(model.at(theta)).value == pytest.approx(mrf.log_partition(field).value)
    exact, found = mrf.marginals(field).probabilities[:, 1], mrf.sample(model, theta, 4000, 0)
    assert (abs(found.mean(axis=0) - exact) < 4 * np.sqrt(exact * (1 - exact) / 4000)).all()
