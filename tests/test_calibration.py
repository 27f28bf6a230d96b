import numpy as np
import pytest
from calibration import calibrate


def test_a_few_random_uneven_models_are_within_their_errors():
    rows = calibrate(range(4, 7)).values()
    assert max(row.most_errors for row in rows) < 4.5
    assert not any(row.refused for row in rows)
    assert np.mean([row.covered for row in rows]) > 0.8


@pytest.mark.slow
def test_every_call_is_calibrated_over_many_models():
    for name, row in calibrate(range(1000, 1420)).items():
        assert row.most_errors < 5 and row.refused < 0.02 and 0.92 <= row.covered <= 0.99, name
