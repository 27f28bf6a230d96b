import csv
import io

import numpy as np
import pytest
from oracles import torus

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model


def test_each_point_is_the_bound_that_its_seed_gives():
    model = Model(torus(6), 2, [Agreement(), Count(1)])
    curve = mrf.bound_curve(model, [[0.2, 0.1], [0.4, 0.1]], method="gibbs", rtol=0.05, seed=1)
    assert len(curve) == 2 and curve[0].seed != curve[1].seed
    for point in curve:
        assert (
            point.to_dict()
            == mrf.bound(model, point.theta, "gibbs", 0.05, seed=point.seed).to_dict()
        )


def test_one_pass_of_corner_transfer_gives_every_size():
    model, theta = mrf.potts(Lattice((2, 2)), 3), mrf.critical_theta(3)
    curve = mrf.bound_curve(model, theta, sizes=[64, 16, (13, 13), 32], rtol=1e-3)
    for point, fisher in zip(curve, [15661.92, 474.061, 277.6, 2761.15], strict=True):
        assert point.method == "corner-transfer"
        assert abs(point.fisher[0, 0] - fisher) < point.fisher_error[0, 0] + 2e-4 * fisher


def test_failed_points_do_not_lose_the_others():
    with pytest.raises(mrf.OutOfReachError, match="1 of 2 points failed") as caught:
        mrf.bound_curve(mrf.potts(torus(4), 3), 0.5, sizes=[40, 4], method="exact")
    assert [point.shape for point in caught.value.partial] == [(4, 4)]


def test_the_plot_and_the_table_hold_the_numbers_and_names_stay_text(tmp_path):
    model = Model(torus(4), 2, [Agreement(name="=cost in $ or $"), Count(1, name="_one")])
    curve = mrf.bound_curve(model, [[0.1, theta] for theta in (0.3, 0.1, 0.2)])
    axes = curve.plot(tmp_path / "curve.png")
    x, y = axes.containers[1].lines[0].get_data()
    assert list(x) == [0.1, 0.2, 0.3] and y[2] == curve[0].covariance[1, 1]
    assert len(axes.get_legend().get_texts()) == 2 and (tmp_path / "curve.png").stat().st_size
    rows = list(csv.DictReader(io.StringIO(curve.to_csv())))
    assert rows[0]["parameter"] == "'=cost in $ or $"
    assert float(rows[3]["bound"]) == curve[1].covariance[1, 1]


@pytest.mark.parametrize(
    "lattice, thetas, sizes, message",
    [
        (torus(4), [], None, "empty"),
        (torus(4), [0.1, np.nan], None, "finite"),
        (torus(4), 0.1, [(4, 4, 4)], "one side or 2"),
        (Lattice(mask=[[1, 1], [1, 0]]), 0.1, [4], "whole lattice"),
    ],
)
def test_bad_curves_are_refused(lattice, thetas, sizes, message):
    with pytest.raises(ValueError, match=message):
        mrf.bound_curve(mrf.ising(lattice), thetas, sizes)
