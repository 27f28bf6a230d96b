"""One conformance test for every sampler, in every layout."""

import itertools
import re
import typing

import numpy as np
import pytest
from numba import njit
from oracles import enumerated
from zoo import ZOO

import mrfisher as mrf
from mrfisher.hidden.chain import Chain, in_words
from mrfisher.hidden.stochastic_em import Copies
from mrfisher.inference.population import Annealer, Strength, as_rows
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.multispin.bitwise import digit_changes
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout, suits_bit_lanes
from mrfisher.kernels.multispin.sampler import BitSampler
from mrfisher.kernels.multispin.varying import VaryingBits
from mrfisher.kernels.sampler import Sampler
from mrfisher.kernels.simd.conditioned import PAIRS, ConditionedSampler
from mrfisher.kernels.simd.multibondic import Multibondic
from mrfisher.kernels.simd.numbers import CHAINS, exp_of_negative
from mrfisher.kernels.simd.swendsen_wang import allows_clusters
from mrfisher.kernels.simd.tiled import TiledSampler
from mrfisher.kernels.simd.varying import VaryingSampler
from mrfisher.mcmc.choice import SAMPLERS
from mrfisher.mcmc.demand import Demand, Moves
from mrfisher.mcmc.job import Job
from mrfisher.runtime.execution import running
from mrfisher.runtime.remote import InThisThread
from mrfisher.runtime.vectors import vectors

SWEEPS = 3000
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


def every_sampler(model, theta, tiles=1, shifts=1):
    """Each registered sampler with each kind of move; or the bit lanes in so many tiles."""
    theta, columns = np.atleast_1d(theta), columns_of(model.features, shifts)
    if tiles > 1:
        layout = Layout(model, columns, fold(model.graph, tiles))
        assert layout.folding.tiles == tiles and layout.serves(theta)
        kinds = [(False, False), (True, False), (True, True)][: 2 + model.at(theta).is_symmetric]
        return [BitSampler(layout, theta, eager, wolff) for eager, wolff in kinds]
    with running(0, 1, None, 60) as run:
        jobs = [Job(model, theta, method, columns, run) for method in ("gibbs", "monte-carlo")]
        cases = itertools.product(SAMPLERS, jobs, typing.get_args(Moves.__value__))
        offers = (offering(job, theta, moves, Demand(256, 1e4)) for offering, job, moves in cases)
        built = [offer.build() for offer in offers if offer]
    return list({(type(sampler), sampler.name): sampler for sampler in built}.values())


def blocks_of(sampler):
    seeds = map(np.random.SeedSequence, range(max(256 // sampler.chains, 1)))
    return [sampler.start(seed, np.full(sampler.chains, -1)) for seed in seeds]


def plain_series(sampler, model, statistics=lambda series: series):
    for block in blocks_of(sampler):
        series = statistics(sampler.advance(block, SWEEPS))
        labels = model.graph.in_shape(sampler.labels(block, sampler.chains).astype(int))
        assert model.statistics(labels) == pytest.approx(series[-1].T)
        yield series


def varying_series(sampler, theta):
    thetas = np.tile(theta, (sampler.chains, 1))
    for block in blocks_of(sampler):
        yield np.array([sampler.advance_at(block, thetas, 20).T for _ in range(SWEEPS // 20)])


def conditioned_series(model, theta):
    """Data that say nothing leave the field's own law."""
    sampler = ConditionedSampler(model, theta, 1, np.zeros(model.graph.size, int), 0, True)
    features, natural = np.ones((1, model.graph.size, PAIRS)), np.zeros((model.states, 1))
    for seed in map(np.random.SeedSequence, range(16)):
        labels = np.zeros((model.graph.size, PAIRS), np.uint8)
        yield next(sampler.run(features, natural, labels, seed, [SWEEPS])).reshape(SWEEPS, -1, 16)


def labelled_series(model, step):
    """`step` makes some sweeps, and gives the (chains, sites) labels."""
    rows = (model.graph.in_shape(step().astype(int)) for _ in range(SWEEPS // 20))
    yield np.array([model.statistics(labels).T for labels in rows])


def annealer_series(model, theta):
    annealer = Annealer(model.at(theta))
    labels, streams = annealer.start(16, np.random.SeedSequence(0), Strength(1, 0, 0))

    def step():
        annealer.sweep(labels, streams, Strength(1, 1, 1), 20)
        return as_rows(labels)

    return labelled_series(model, step)


def image_series(model, theta):
    """The sampler of `segment` has one chain, so it gets 256 copies of the field."""
    words = Copies.of(model.graph, model.graph.edges, None, 256).layout
    size, natural = 256 * model.graph.size, np.zeros((model.states, 1))
    features = in_words(words, np.ones((1, size), np.float32))
    chain = Chain(words, features, np.zeros(size, int), np.random.SeedSequence(0))

    def step():
        for _ in range(10):
            chain.sweep(theta[0], natural, InThisThread())
        return chain.labels.reshape(256, -1)

    return labelled_series(model, step)


def every_series(model, theta):
    """The class, name and (sweeps, M, chains) series of each sampler that suits the model."""
    theta, columns = np.atleast_1d(theta), columns_of(model.features, 1)
    field, tile_of = model.at(theta), model.graph.numbers % 2
    unshifted = columns_of(model.features, model.states).orbit[0]
    for sampler in every_sampler(model, theta, shifts=model.states):
        yield type(sampler), sampler.name, plain_series(sampler, model, lambda s: s[:, unshifted])
    yield ConditionedSampler, "", conditioned_series(model, theta)
    yield Annealer, "", annealer_series(model, theta)
    tiled = TiledSampler(field, model.features, tile_of, clusters=False)
    yield TiledSampler, "", plain_series(tiled, model, lambda both: both[:, ::2] + both[:, 1::2])
    varying = VaryingSampler(model, columns, allows_clusters(field))
    yield VaryingSampler, "", varying_series(varying, theta)
    if suits_bit_lanes(model, theta):
        bits = VaryingBits(Layout(model, columns, fold(model.graph, 1)), theta)
        yield VaryingBits, "", varying_series(bits, theta)
    if len(theta) == 1 and model.features[0].weights is None:
        yield Chain, "", image_series(model, theta)
        if theta > 0 and len(field.pairs) > 5:  # It mixes very slowly with only a few bonds.
            flat = Multibondic(field, columns, theta, np.zeros(len(field.pairs) + 1))
            yield Multibondic, "", plain_series(flat, model, lambda series: series[:, :-2])


def errors_from_exact(runs, model, theta):
    """The largest |z| among the means and second moments, with errors from 256 chains."""
    exact, series = enumerated(model, theta), np.concatenate(list(runs), axis=2)
    centered = series[len(series) // 3 :] - exact.mean[:, None]
    excess = np.concatenate(
        [centered.mean(0), (centered**2).mean(0) - np.diag(exact.fisher)[:, None]]
    )
    return abs(excess.mean(axis=1) / (excess.std(axis=1) / 16)).max()


@pytest.mark.parametrize("name", ZOO)
def test_every_sampler_has_the_exact_moments_and_reports_its_own_labels(name):
    model, theta = ZOO[name]
    if name == "ordered in a field":
        theta = [1.0, 0.1]  # Local moves alone must mix here.
    distances = {
        f"{kind.__name__} {moves}": errors_from_exact(runs, model, theta)
        for kind, moves, runs in every_series(model, theta)
    }
    assert max(distances.values()) < 4, distances


@pytest.mark.parametrize("name", FOLDED)
def test_folded_fields_have_the_exact_moments(name):
    model, theta = FOLDED[name]
    for sampler in every_sampler(model, theta, 4):
        assert errors_from_exact(plain_series(sampler, model), model, theta) < 4


def test_no_sampler_is_left_out():
    """Those on the GPU are checked in its simulator."""

    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    in_kernels = re.compile(r"mrfisher\.kernels\.(?!cuda|sampler)").match
    defined = {kind for kind in descendants(Sampler) if in_kernels(kind.__module__)}
    models = ZOO["potts"], ZOO["glass"]
    assert defined <= {kind for case in models for kind, _, _ in every_series(*case)}


def test_the_check_catches_a_sampler_that_is_three_percent_off():
    model, theta = ZOO["potts"]
    for _, _, runs in every_series(model, 1.03 * theta):
        assert errors_from_exact(runs, model, theta) > 6


def test_the_check_catches_a_registered_sampler_that_is_one_percent_off():
    model, theta = ZOO["potts"]
    for sampler in every_sampler(model, 1.01 * theta):
        assert errors_from_exact(plain_series(sampler, model), model, theta) > 6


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
