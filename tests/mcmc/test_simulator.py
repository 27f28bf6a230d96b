import numpy as np

import mrfisher as mrf
from mrfisher.mcmc.simulator import Simulator
from mrfisher.runtime.execution import running


def test_simulations_leave_the_phase_of_the_data_when_the_field_changes_sign():
    model = mrf.Model(mrf.Lattice((12, 12)), 2, [mrf.Agreement(), mrf.Count(1)])
    data = mrf.sample(model, [1.2, 0.3], 256, seed=0).reshape(256, 1, -1).astype(np.uint8)
    theta, likely = np.array([1.2, -0.05]), np.array([[1.0, -0.2], [1.3, 0.9]])
    with running(0, 1, None, 60) as run:
        totals = Simulator(model, data, likely, None, run)(np.tile(theta, (256, 1)))
    exact = mrf.bound(model, theta, "exact").mean
    assert (abs(totals.mean(axis=0) - exact) < 4 * totals.std(axis=0) / 16).all()
