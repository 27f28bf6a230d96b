import math

import numpy as np
import pytest

import mrfisher as mrf
from mrfisher.mcmc.stopping import Estimate, until_precise
from mrfisher.models.scatter import standard_error
from mrfisher.runtime.execution import Budget


def growing_sample(seed, wanted):
    random = np.random.default_rng(seed)
    values = random.normal(size=20)
    while True:
        growth = yield Estimate(values, standard_error(values) / wanted)
        values = np.append(values, random.normal(size=math.ceil((growth - 1) * len(values))))


def test_a_mean_stops_near_the_size_that_it_needs_and_its_error_is_true():
    samples = [until_precise(growing_sample(seed, 0.03), Budget(60)) for seed in range(400)]
    assert np.median(list(map(len, samples))) == pytest.approx(1 / 0.03**2, rel=0.1)
    assert np.std([values.mean() for values in samples]) == pytest.approx(0.03, rel=0.12)


def test_the_last_estimate_stands_when_work_or_time_ends_but_not_when_chains_fail():
    def rounds(ending, seconds=60):
        yield Estimate("first", 3)
        yield Estimate("second", 2)
        if ending:
            budget.seconds = seconds
            raise ending

    budget = Budget(60)
    assert until_precise(rounds(None), budget) == "second"
    assert until_precise(rounds(None), Budget(1e-9)) == "first"
    with pytest.raises(mrf.ConvergenceError, match="stuck"):
        until_precise(rounds(mrf.ConvergenceError("stuck")), budget)
    assert until_precise(rounds(budget.ran_out("while testing"), 0), budget) == "second"
