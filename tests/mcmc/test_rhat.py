import numpy as np
import pytest
from arviz_stats.base import array_stats

from mrfisher.mcmc.rhat import MAX_RHAT, rhat

CHAIN = np.arange(8)[:, None, None]
MIXED = {
    "normal": lambda noise: noise,
    "ties": lambda noise: np.round(noise),
    "heavy tails": lambda noise: noise / noise[::-1, ::-1],
}
UNMIXED = {
    "one chain apart": lambda noise: noise + (CHAIN == 0),
    "one chain wider": lambda noise: noise * np.where(CHAIN == 0, 3, 1),
    "a common drift": lambda noise: noise + np.linspace(0, 2, noise.shape[1])[:, None],
    "apart, with heavy tails": lambda noise: noise / noise[::-1, ::-1] + 2 * (CHAIN < 4),
}


def draws_of(name, steps=500):
    return (MIXED | UNMIXED)[name](np.random.default_rng(0).normal(size=(8, steps, 3)))


@pytest.mark.parametrize("steps", [40, 501])
@pytest.mark.parametrize("name", MIXED | UNMIXED)
def test_rhat_matches_arviz(name, steps):
    draws = draws_of(name, steps)
    expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1)
    assert rhat(draws) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MIXED | UNMIXED)
def test_nested_rhat_matches_arviz(name):
    draws = draws_of(name)
    # Each half of a superchain counts as one of its own, so that a common drift shows.
    halves, groups = np.concatenate(np.split(draws, 2, axis=1)), np.repeat(range(8), 2)
    expected = array_stats.rhat_nested(halves, groups, chain_axis=0, draw_axis=1)
    # ArviZ's within-superchain variance is a little larger: it adds two unbiased parts.
    assert rhat(draws, superchains=4) - 1 == pytest.approx(expected - 1, rel=0.03, abs=1e-3)


@pytest.mark.parametrize("name", MIXED | UNMIXED)
def test_only_mixed_chains_are_under_the_limit(name):
    assert (rhat(draws_of(name)) < MAX_RHAT).tolist() == [name in MIXED] * 3
