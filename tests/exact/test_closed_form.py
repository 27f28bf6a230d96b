import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import TORUS_32, errors_apart, torus

import mrfisher as mrf

AXES = [mrf.Agreement([(0, 1)]), mrf.Agreement([(1, 0)])]
couplings = st.one_of(st.floats(-4, 4), st.sampled_from([0, mrf.critical_theta(2)]))


@given(st.integers(3, 7), st.integers(3, 8), st.booleans(), couplings, couplings)
def test_any_small_rectangle_matches_elimination_within_its_error(rows, columns, periodic, a, b):
    model = mrf.Model(mrf.Lattice((rows, columns), periodic), 2, AXES)
    exact, closed = (mrf.bound(model, [a, b], method) for method in ("elimination", "closed-form"))
    assert errors_apart(closed, exact.fisher, exact.mean) <= 1
    assert closed.relative_error < 1e-5
    assert closed.log_c == pytest.approx(exact.log_c, abs=1e-9)


@pytest.mark.parametrize("theta", TORUS_32)
def test_the_papers_ground_truth(theta):
    result = mrf.bound(mrf.ising(torus(32)), theta)
    assert result.method == "closed-form"
    assert result.fisher[0, 0] == pytest.approx(TORUS_32[theta], rel=3e-4)


@pytest.mark.parametrize("shape, theta", [((7, 9), -12.0), ((6, 5), 40.0), ((5, 201), -3.0)])
def test_frozen_and_frustrated_tori_keep_their_digits(shape, theta):
    model = mrf.ising(mrf.Lattice(shape, periodic=True))
    exact = mrf.bound(model, theta, "elimination").fisher
    assert mrf.bound(model, theta, "closed-form").fisher == pytest.approx(exact, rel=1e-8, abs=0)


def test_a_torus_too_large_to_list_grows_as_onsager_found():
    def per_site(side):
        return mrf.bound(mrf.ising(torus(side)), mrf.critical_theta(2), "exact").fisher / side**2

    assert per_site(2 * 10**4) - per_site(10**4) == pytest.approx(2 / np.pi * np.log(2), rel=1e-4)


def test_a_line_is_a_rectangle():
    result = mrf.bound(mrf.ising(mrf.Lattice(50)), 0.7, "closed-form")
    assert result.fisher[0, 0] == pytest.approx(49 / (2 + 2 * np.cosh(0.7)), rel=1e-8)
