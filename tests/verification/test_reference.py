"""Sampling against values that were computed independently of the product."""

import numpy as np
import pytest
from oracles import case_name, errors_apart, reference_cases, reference_model, torus

import mrfisher as mrf

pytestmark = pytest.mark.slow
CASES = [c for c in reference_cases() if np.prod(c["shape"]) <= 64**2 and not c.get("singular")]


@pytest.mark.parametrize("method", ["monte-carlo", "gibbs", "swendsen-wang"])
@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_exact_case(case, method):
    try:
        result = mrf.bound(
            reference_model(case), case["theta"], method, seed=CASES.index(case), max_seconds=10
        )
    except mrf.ConvergenceError:
        assert method != "monte-carlo", "only a named sampler may fail to mix on these cases"
    else:
        assert errors_apart(result, case["fisher"], case["mean"]) < 4.5


@pytest.mark.parametrize(
    "side, periodic, states, fisher, error",
    [
        (16, False, 3, 474.061, 0),
        (32, False, 3, 2761.15, 0),
        (64, False, 3, 15661.92, 0),
        (16, False, 4, 569.937, 0),
        (32, False, 4, 3629.66, 0),
        (64, False, 4, 23107.6, 0),
        (16, True, 10, 4290, 115),
        (32, True, 10, 47_300, 2400),
    ],
)
def test_critical_potts(side, periodic, states, fisher, error):
    model = mrf.potts(torus(side) if periodic else mrf.Lattice((side, side)), states)
    result = mrf.bound(model, mrf.critical_theta(states), "monte-carlo", 0.02, seed=0)
    assert abs(result.fisher[0, 0] - fisher) < 4 * np.hypot(result.fisher_error[0, 0], error)
