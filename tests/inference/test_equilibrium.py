import numpy as np
import pytest

import mrfisher as mrf
from mrfisher.inference.equilibrium import in_equilibrium
from mrfisher.runtime.execution import running

STRIP, RNG = mrf.Lattice((5, 410)), np.random.default_rng(0)
NOISY = mrf.Model(STRIP, 3, [mrf.Agreement(), mrf.Count(1, RNG.normal(size=STRIP.shape))])
FIELDS = {
    "gibbs": NOISY.at([0.5, 1]).given({(0, 0): 1, (2, 7): 2}),
    "swendsen-wang+gibbs": mrf.ising(STRIP).at(1.1).given({(0, 0): 1}),
}


@pytest.mark.parametrize("method", FIELDS)
def test_a_large_field_has_true_errors(method):
    field = FIELDS[method]
    found, exact = mrf.marginals(field, "monte-carlo", seed=0), mrf.marginals(field, "exact")
    misses = (found.probabilities - exact.probabilities) / found.errors
    assert (found.method, found.kind) == (method, "estimate")
    assert 0.8 < misses.std() < 1.2 and abs(misses).max() < 6


@pytest.mark.parametrize("question", [mrf.log_partition, mrf.entropy])
def test_integrated_energy_matches_elimination(question):
    found, exact = question(FIELDS["gibbs"], "monte-carlo", seed=0), question(FIELDS["gibbs"])
    assert exact.exact and abs(found.value - exact.value) < 4 * found.error < 4


def test_a_joint_table_is_the_same_for_any_workers():
    pair = [(2, 8), (2, 9)]
    one, two = (mrf.joint(FIELDS["gibbs"], pair, "monte-carlo", seed=0, workers=n) for n in (1, 2))
    exact = mrf.joint(FIELDS["gibbs"], pair).probabilities
    assert (
        one.to_json() == two.to_json() and (abs(one.probabilities - exact) < 4 * one.errors).all()
    )


def test_one_frozen_clique_among_free_sites_is_noticed():
    agree = np.zeros((2, 2, 2))
    agree[0, 0, 0], agree[1, 1, 1] = 20, 22
    field = mrf.Model(mrf.Graph([], 2000), 2, [mrf.Table([(0, 1, 2)], agree)]).at(1)
    with running(0, 1, None, 60) as run:
        assert in_equilibrium(field, run) is None


TABLE = mrf.Table(STRIP.edges, RNG.normal(size=(3, 3)))
TORUS = mrf.ising(mrf.Lattice((48, 50), periodic=True))


@pytest.mark.parametrize(
    "model, theta",
    [(TORUS, 0.6), (TORUS, 1.1), (mrf.ising(STRIP), 1.1), (mrf.Model(STRIP, 3, [TABLE]), 0.5)],
    ids=["torus", "ordered torus", "ordered strips", "tables"],
)
def test_log_z_from_each_kind_of_cut_is_within_its_error(model, theta):
    found = [mrf.log_partition(model.at(theta), "monte-carlo", seed=seed) for seed in range(5)]
    exact = mrf.bound(model, theta, "exact").log_c
    misses = np.array([(own.value - exact) / own.error for own in found])
    assert "gibbs" in found[0].method and 0.2 < np.sqrt(np.mean(misses**2)) < 2
