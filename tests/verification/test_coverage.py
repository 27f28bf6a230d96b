"""Each method's 95% interval, over 200 simulated fields."""

import numpy as np
import pytest

import mrfisher as mrf

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["mle", "pseudolikelihood", "exchange", "auxiliary", "abc"])
@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize("near_critical", [False, True])
def test_intervals_cover(method, states, near_critical):
    model = mrf.potts(mrf.Lattice((24, 24)), states)
    theta = 0.9 * mrf.critical_theta(states) if near_critical else 0.5
    fields = mrf.sample(model, theta, size=200, seed=0)
    fits = [mrf.fit(model, field, method, seed=i, workers=1) for i, field in enumerate(fields)]
    covered = np.mean([low < theta < high for fit in fits for low, high in fit.interval(0.95)])
    false_alarms = np.mean([not fit.check.passed for fit in fits if fit.check])
    print(f"{method} K={states} θ={theta:.2f}: covers {covered:.1%}, flags {false_alarms:.1%}")
    assert 0.91 <= covered <= 0.99
    assert false_alarms <= 0.02
