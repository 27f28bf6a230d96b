import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import errors_apart

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model

AXES = [Agreement([(0, 1)]), Agreement([(1, 0)])]


def assert_covers(model, theta, rtol):
    exact = mrf.bound(model, theta, "elimination")
    result = mrf.bound(model, theta, "corner-transfer", rtol)
    assert result.relative_error <= rtol
    assert errors_apart(result, exact.fisher, exact.mean) <= 1
    assert result.log_c == pytest.approx(exact.log_c, rel=rtol / 10)


@given(
    st.integers(2, 4),
    st.integers(1, 9),
    st.integers(2, 30),
    st.booleans(),
    st.one_of(st.just(1), st.floats(-2, 1.8)),
    st.sampled_from([1e-2, 1e-4]),
)
def test_the_reported_error_covers_the_true_one(states, width, length, turned, share, rtol):
    lattice = Lattice((length, width) if turned else (width, length))
    assert_covers(mrf.potts(lattice, states), share * mrf.critical_theta(states), rtol)


@pytest.mark.parametrize(
    "model, theta",
    [
        (Model(Lattice((9, 12)), 3, AXES), [1.2, -0.4]),
        # Small, nearly equal singular values: adding a few states looks like convergence.
        (Model(Lattice((5, 40)), 4, AXES), [1.1, -0.03]),
        (Model(Lattice((6, 60)), 5, AXES), [1.47, 0.29]),
        # With no coupling on an axis, the corner has rank 1.
        (Model(Lattice((11, 25)), 2, AXES), [1.0, 0]),
        (mrf.potts(Lattice((9, 12)), 3), 0),
        (Model(Lattice((15, 16)), 2, [Agreement(), Count(1)]), [1.2, 0.02]),
        (Model(Lattice((8, 9)), 3, [Agreement(), Count(1), Count(2)]), [1.5, 0, 0]),
        (mrf.potts(Lattice((9, 10), neighbors=8), 3), 0.45),
    ],
)
def test_axes_fields_and_diagonals(model, theta):
    assert_covers(model, theta, 1e-3)


@pytest.mark.parametrize("states, fisher", [(3, 2761.15), (4, 3629.66)])
def test_critical_potts_to_four_digits(states, fisher):
    result = mrf.bound(mrf.potts(Lattice((32, 32)), states), mrf.critical_theta(states), rtol=1e-4)
    assert result.method == "corner-transfer"
    assert abs(result.fisher[0, 0] - fisher) < result.fisher_error[0, 0] + 0.01


def test_a_settled_quadrant_extends_to_any_size():
    model = mrf.ising(Lattice((301, 20_000)))
    result, exact = (mrf.bound(model, 0.6, m, 1e-5) for m in ("corner-transfer", "closed-form"))
    allowed = result.fisher_error + exact.fisher_error
    assert np.all(abs(result.fisher - exact.fisher) <= allowed)


def test_nearly_independent_strong_lines_are_declined():
    with pytest.raises(mrf.OutOfReachError, match="one axis"):
        mrf.bound(Model(Lattice((64, 64)), 3, AXES), [3, 0], "exact")
