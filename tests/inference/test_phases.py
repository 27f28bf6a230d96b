"""Potts models on complete graphs, whose phases no local chain crosses between."""

import itertools

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

import mrfisher as mrf

SITES, STATES = 120, 8
GRAPH = mrf.Graph(list(itertools.combinations(range(SITES), 2)))


def exact_log_z(coupling, field, most=SITES):
    """A sum over the count of each label, one label at a time. No count is over `most`."""
    counts = np.arange(SITES + 1)
    weights = np.where(counts > most, -np.inf, coupling * counts * (counts - 1) / 2)
    weights -= gammaln(counts + 1)
    sums = weights + field * counts
    for _ in range(STATES - 1):
        sums = np.array([logsumexp(sums[: total + 1] + weights[total::-1]) for total in counts])
    return sums[-1] + gammaln(SITES + 1)


@pytest.mark.parametrize(
    "coupling, field, least, most",
    [
        pytest.param(0.036, 0, 0, 0.01, id="disordered"),
        pytest.param(0.0378, 0, 0.2, 0.8, id="both"),
        pytest.param(0.043, 0, 0.999, 1, id="ordered", marks=pytest.mark.slow),
        pytest.param(0.04, 0.02, 0.999, 1, id="unequal colours", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_log_z_counts_every_phase(coupling, field, least, most):
    exact = exact_log_z(coupling, field)
    ordered_share = 1 - np.exp(exact_log_z(coupling, field, SITES // 2) - exact)
    assert least <= ordered_share <= most
    model = mrf.Model(GRAPH, STATES, [mrf.Agreement(), mrf.Count(1)])
    found = mrf.log_partition(model.at([coupling, field]), seed=0)
    assert abs(found.value - exact) < 4 * found.error < 0.2
