import numpy as np
import pytest

import mrfisher as mrf

MODEL = mrf.Model(mrf.Lattice((8, 12)), 2, [mrf.Agreement(), mrf.Count(1)])


def test_the_number_of_observations_is_the_least_that_will_do():
    count = mrf.plan(MODEL, [0.4, 0.1], std=0.01, parameter="count(1)").observations
    enough, too_few = (
        mrf.bound(MODEL, [0.4, 0.1], observations=n).std[1] for n in (count, count - 1)
    )
    assert enough <= 0.01 < too_few


@pytest.mark.parametrize("std", [0.5, 0.05, 0.004])
def test_the_size_is_the_least_that_will_do(std):
    model = mrf.ising(mrf.Lattice((16, 16)))
    side = mrf.plan(model, 0.6, std, vary="size").shape[0]
    enough, too_small = (mrf.bound(model.resized(n), 0.6).std[0] for n in (side, side - 1))
    assert enough <= std < too_small


def test_the_planned_power_is_reached_in_simulation():
    model = mrf.ising(mrf.Lattice((8, 8), periodic=True))
    plan = mrf.plan(model, 0.4, null=0.3, power=0.8)
    statistics = model.statistics(mrf.sample(model, 0.4, 2000 * plan.observations, seed=0))
    null = mrf.bound(model, 0.3)
    z = (statistics.reshape(2000, -1) - null.mean).sum(axis=1) / np.sqrt(
        plan.observations * null.fisher[0, 0]
    )
    assert np.mean(abs(z) > 1.96) == pytest.approx(plan.power, abs=0.04)
    assert 0.8 <= plan.power < 0.83


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "either std or null"),
        ({"std": 1, "parameter": None}, "which parameter"),
        ({"std": 0}, "positive"),
        ({"null": 0.4}, "differs"),
        ({"std": 1, "parameter": 2}, "position"),
    ],
)
def test_bad_plans_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.plan(MODEL, [0.4, 0.1], **{"parameter": 0} | options)
