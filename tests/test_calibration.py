from functools import partial

import numpy as np
import pytest
from calibration import calibrate
from calibration_cases import Case
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import mrfisher as mrf


def test_a_few_random_uneven_models_are_within_their_errors():
    rows = calibrate(range(4, 7)).values()
    assert max(row.most_errors for row in rows) < 4.5
    assert not any(row.refused for row in rows)
    assert np.mean([row.covered for row in rows]) > 0.8


@pytest.mark.slow
def test_every_call_is_calibrated_over_many_models():
    for name, row in calibrate(range(1000, 1420)).items():
        assert row.most_errors < 5 and row.refused < 0.02 and 0.92 <= row.covered <= 0.99, name


def test_a_profile_may_pass_where_a_statistic_is_frozen():
    case = Case(11016)  # Its likelihood has a long, flat ridge.
    data = case.data()
    result, seen = mrf.fit(case.model, data), case.model.statistics(data).mean(axis=0)

    def loss(*theta):
        return len(data) * (logsumexp(case.statistics @ theta) - seen @ theta)

    for limit in result.interval()[0]:
        best = minimize_scalar(partial(loss, limit), bounds=(-20, 20)).fun
        assert best - loss(*result.theta) == pytest.approx(1.92, rel=0.1)
