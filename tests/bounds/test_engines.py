import numpy as np
import pytest
from oracles import case_name, reference_cases, reference_model, torus

import mrfisher as mrf
from mrfisher import Lattice


@pytest.mark.parametrize("case", reference_cases(), ids=case_name)
def test_exact_matches_the_reference(case):
    model = reference_model(case)
    if case.get("singular"):
        with pytest.raises(mrf.NotIdentifiableError):
            mrf.bound(model, case["theta"], "exact")
        return
    result, scale = mrf.bound(model, case["theta"], "exact"), np.sqrt(np.diag(case["fisher"]))
    assert (abs(result.fisher - case["fisher"]) < 1e-7 * np.outer(scale, scale)).all()
    assert result.mean == pytest.approx(case["mean"], rel=1e-7)
    assert result.log_c == pytest.approx(case["log_z"], rel=1e-10)


@pytest.mark.parametrize(
    "model, theta, method",
    [
        (mrf.ising(Lattice((200, 300))), 0.8, "closed-form"),
        (mrf.potts(Lattice((4, 50), periodic=True), 3), 1.0, "elimination"),
        (mrf.potts(mrf.Graph([(i, i // 2) for i in range(1, 500)]), 9), 2.0, "elimination"),
        (mrf.potts(Lattice((1024, 768)), 3), 0.6, "corner-transfer"),
        (mrf.potts(torus(32), 3), 0.5, "gibbs"),
        (mrf.potts(torus(512), 3), 0.5, "gibbs, slope"),
    ],
)
def test_auto_takes_the_cheapest_engine_and_names_it(model, theta, method):
    result = mrf.bound(model, theta, seed=0)
    assert result.method == method and result.relative_error <= 0.01
    assert (result.log_c is None) == (result.samples > 0)


def test_a_tighter_rtol_makes_a_dear_exact_engine_the_cheapest():
    model = mrf.potts(Lattice((6, 30), periodic=True), 3)
    assert mrf.bound(model, 0.5, rtol=0.05, seed=0).samples
    assert mrf.bound(model, 0.5, rtol=1e-5).method == "elimination"


@pytest.mark.slow
def test_near_a_first_order_transition_auto_hands_over_to_sampling():
    model = mrf.potts(Lattice((32, 32)), 10)
    assert mrf.bound(model, 1.47, rtol=0.05, seed=0).samples > 0
    with pytest.raises(mrf.OutOfReachError, match="first-order"):
        mrf.bound(model, 1.47, "exact")


@pytest.mark.parametrize(
    "model, reason",
    [
        (mrf.potts(torus(32), 3), "corner-transfer needs free edges"),
        (mrf.ising(Lattice((10**4,) * 3)), "elimination needs a narrower field"),
        (mrf.ising(mrf.Graph(Lattice((8, 8, 8)).edges)), "elimination would need tables"),
    ],
)
def test_exact_says_why_a_case_is_out_of_reach(model, reason):
    with pytest.raises(mrf.OutOfReachError, match=reason):
        mrf.bound(model, 0.5, "exact")


def test_a_precision_that_cannot_be_met_leaves_the_closest_result():
    with pytest.raises(mrf.OutOfReachError, match="reached a relative error") as caught:
        mrf.bound(mrf.potts(Lattice((40, 40)), 3), 0.5, "exact", rtol=1e-14)
    assert caught.value.partial.relative_error < 1e-6


def test_samples_asks_for_sampling():
    assert mrf.bound(mrf.ising(torus(8)), 0.3, samples=1000, seed=0).samples >= 1000
    with pytest.raises(ValueError, match="cannot go with"):
        mrf.bound(mrf.ising(torus(8)), 0.3, "exact", samples=1000)
