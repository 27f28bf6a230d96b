import numpy as np
import pytest

import mrfisher as mrf

GRID = mrf.Lattice((40, 40))
FIELD = mrf.sample(mrf.car(GRID), [3, 0.2, 1], 20, seed=0)
ROW = np.arange(40)[:, None]


def test_true_samples_pass():
    p_values = [mrf.fit(mrf.car(GRID), own).check.p_value for own in FIELD]
    assert min(p_values) > 0.001 and np.median(p_values) > 0.3


@pytest.mark.parametrize(
    "data, finding",
    [
        (np.exp(FIELD[0] / 2), "skewed"),
        ((FIELD[0] - 3) * np.where(ROW < 20, 1, 2), '"variance" differs'),
        (FIELD[0] + np.roll(FIELD[0], 1, 0) + np.roll(FIELD[0], 1, 1), "nearest neighbours"),
        ((FIELD[0] - 3) / np.random.default_rng(0).chisquare(4, (40, 40)) ** 0.5, "tails"),
    ],
)
def test_a_departure_is_named_and_widens_the_intervals(data, finding):
    model = mrf.car(GRID)
    result, plain = mrf.fit(model, data), mrf.fit(model, data, check=False)
    assert not result.check.passed and finding in result.check.finding
    assert (np.diff(result.interval()) >= np.diff(plain.interval()) - 1e-12).all()
    assert result.interval()[1, 1] <= model.rho_range[1]


def test_robust_errors_allow_for_heavy_tails():
    draws = np.random.default_rng(0).laplace(size=(80, 80))
    result = mrf.fit(mrf.car(mrf.Lattice(draws.shape), structure="bym2"), draws)
    # The variance of a square is 5σ⁴ for this law, and 2σ⁴ for the normal.
    assert result.robust_stderr[-1] == pytest.approx(2 * np.sqrt(5 / draws.size), rel=0.3)
