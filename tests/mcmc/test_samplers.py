"""One conformance test for every sampler, in every layout."""

import numpy as np
import pytest
from numba import njit
from oracles import enumerated
from zoo import ZOO

import mrfisher as mrf
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.multispin.bitwise import digit_changes
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout, suits_bit_lanes
from mrfisher.kernels.multispin.sampler import BitSampler
from mrfisher.kernels.simd.numbers import CHAINS, exp_of_negative
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.runtime.vectors import vectors

FOLDED = {
    "folded torus": (mrf.ising(mrf.Lattice((6, 3), periodic=True)), 0.7),
    "folded mask": (
        mrf.potts(mrf.Lattice(mask=[[1, 1], [1, 0], [1, 1], [1, 1], [0, 1], [1, 1]]), 3),
        -0.9,
    ),
    "folded field": (
        mrf.Model(mrf.Lattice((2, 7)), 2, [mrf.Agreement(), mrf.Count(1)]),
        [0.6, -0.3],
    ),
}


def every_sampler(model, theta, tiles):
    theta, columns = np.atleast_1d(theta), columns_of(model.features, 1)
    field = model.at(theta)
    if tiles == 1:
        yield LaneSampler(field, columns, gibbs=True, clusters=False)
        if allows_clusters(field):
            yield LaneSampler(field, columns, gibbs=False, clusters=True)
    if suits_bit_lanes(model, theta):
        layout = Layout(model, columns, fold(model.graph, tiles))
        assert layout.folding.tiles == tiles and layout.serves(theta)
        yield BitSampler(layout, theta, eager=False, wolff=False)
        yield BitSampler(layout, theta, eager=True, wolff=False)
        if field.is_symmetric:
            yield BitSampler(layout, theta, eager=True, wolff=True)


def errors_from_exact(sampler, model, theta):
    """The largest |z| among the means and second moments, with errors from 256 chains."""
    runs = []
    for seed in range(256 // sampler.chains):
        block = sampler.start(np.random.SeedSequence(seed), np.full(sampler.chains, -1))
        series = sampler.advance(block, 3000)
        labels = model.graph.in_shape(sampler.labels(block, sampler.chains).astype(int))
        assert model.statistics(labels) == pytest.approx(series[-1].T)
        runs.append(series[1000:])
    exact = enumerated(model, theta)
    centered = np.concatenate(runs, axis=2) - exact.mean[:, None]
    excess = np.concatenate(
        [centered.mean(0), (centered**2).mean(0) - np.diag(exact.fisher)[:, None]]
    )
    return abs(excess.mean(axis=1) / (excess.std(axis=1) / 16)).max()


@pytest.mark.parametrize("name", [*ZOO, *FOLDED])
def test_sampler_has_the_exact_moments_and_reports_its_own_labels(name):
    model, theta = (ZOO | FOLDED)[name]
    if name == "ordered in a field":
        theta = [1.0, 0.1]  # Local moves alone must mix here.
    distances = {
        f"{type(sampler).__name__} {sampler.name}": errors_from_exact(sampler, model, theta)
        for sampler in every_sampler(model, theta, 4 if name in FOLDED else 1)
    }
    assert max(distances.values()) < 4, distances


def test_the_check_catches_a_sampler_that_is_one_percent_off():
    model, theta = ZOO["potts"]
    for sampler in every_sampler(model, 1.01 * theta, 1):
        assert errors_from_exact(sampler, model, theta) > 6


def test_chains_in_one_block_are_uncorrelated():
    model, theta = FOLDED["folded torus"]
    for sampler in [*every_sampler(model, theta, 4), *every_sampler(model, theta, 1)]:
        block = sampler.start(np.random.SeedSequence(0), np.zeros(sampler.chains, int))
        series = sampler.advance(block, 20_000)[100:, 0]
        inflation = series.sum(axis=1).var() / series.var(axis=0).sum()
        assert inflation == pytest.approx(1, abs=0.08)


def test_chains_start_where_they_are_told_and_slicing_changes_nothing():
    model, theta = FOLDED["folded mask"]
    for sampler in [*every_sampler(model, theta, 4), *every_sampler(model, theta, 1)]:
        firsts = np.arange(sampler.chains) % 4 - 1
        whole, sliced = (sampler.start(np.random.SeedSequence(0), firsts) for _ in range(2))
        labels = sampler.labels(whole, sampler.chains)
        assert (labels[firsts >= 0] == firsts[firsts >= 0, None]).all()
        assert set(labels[firsts < 0].ravel()) == {0, 1, 2}
        pieces = [sampler.advance(sliced, sweeps) for sweeps in (1, 6, 3)]
        assert np.array_equal(sampler.advance(whole, 10), np.concatenate(pieces))


def test_digit_changes_spell_the_probability():
    probabilities = np.array([0, 1e-15, 0.3, 0.5, 1])
    digits = np.cumsum(digit_changes(probabilities), axis=1) % 2
    assert digits @ 0.5 ** np.arange(1, 65) == pytest.approx(probabilities, rel=1e-15, abs=1e-19)


def test_vector_exponential_is_as_precise_as_it_says():
    @njit
    def exponentiate(values):
        for row in range(len(values) // CHAINS):
            vectors(values, CHAINS)[row] = exp_of_negative(vectors(values, CHAINS)[row])

    points = np.linspace(-80, 0, 1000 * CHAINS, dtype=np.float32)
    values = points.copy()
    exponentiate(values)
    assert (abs(values / np.exp(points.astype(float)) - 1) < 3e-7 * (1 - points)).all()
