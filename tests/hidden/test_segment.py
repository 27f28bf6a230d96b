import itertools

import networkx as nx
import numpy as np
import pytest
from oracles import all_labellings, enumerated
from scipy import ndimage, stats

import mrfisher as mrf
from mrfisher.hidden.chain import Chain, in_words, on_sites
from mrfisher.hidden.layout import lay_out
from mrfisher.runtime.remote import InThisThread

TRUTH = np.digitize(
    ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(48, 60)), 5), [-0.02, 0.02]
)
IMAGE = TRUTH + 0.4 * np.random.default_rng(1).normal(size=TRUTH.shape)


def accuracy(result, truth=TRUTH):
    return (result.labels == truth)[result.labels >= 0].mean()


def test_the_chain_has_the_exact_marginals():
    graph = mrf.Graph(list(itertools.combinations(range(4), 2))[1:], nodes=5)
    weights, values = np.array([1, -0.5, 2, 0.3, 1]), np.array([[0.2], [1.4], [np.nan], [0.9], [2]])
    model, psi = mrf.Model(graph, 3, [mrf.Agreement(weights=weights)]), np.array([0, 1, 2, 0.8])
    labels, emission = all_labellings(model), mrf.Normal(shared_sd=True)
    posterior = np.nanprod(stats.norm.pdf(values.T, labels, 0.8), axis=1)
    posterior *= enumerated(model, 0.7).probabilities
    exact = np.tensordot(posterior / posterior.sum(), np.eye(3)[labels], 1)

    words = lay_out(graph.edges, weights, np.array([0, 0, 1, 1, 1]))
    features = in_words(words, emission.features(values, 3))
    chain = Chain(words, features, np.zeros(5, int), np.random.SeedSequence(0))
    batches = np.zeros((20, len(features), 3, 16), np.float32)
    for batch, _ in itertools.product(batches, range(200)):
        chain.sweep(0.7, emission.natural(psi, 3), InThisThread(), batch)
    means = np.array([on_sites(words, batch) / 200 for batch in batches])
    assert (abs(means.mean(axis=0) - exact) < 4 * stats.sem(means) + 1e-5).all()


def test_a_potts_image_gives_its_parameters_and_calibrated_probabilities():
    hidden = mrf.Hidden(mrf.potts(mrf.Lattice((128, 128)), 3), mrf.Normal(shared_sd=True))
    theta = [0.9, 0, 1, 2, 0.5]
    truth = mrf.sample(hidden.model, 0.9, seed=0)[0]
    result = mrf.segment(hidden.emit(truth, theta, seed=1), 3, seed=0)
    assert (abs(result.fit.theta - theta) < 4 * result.fit.stderr).all() and result.fit.check.passed
    excess = result.fit.stderr / mrf.bound(hidden, theta, rtol=0.1, seed=0).std
    assert excess.min() > 0.65 and excess.max() < 2.2  # Each ratio is good to about 12%.
    assert result.probabilities.max(axis=-1).mean() == pytest.approx(
        accuracy(result, truth), abs=0.02
    )


def test_blur_fails_the_check_and_eases_the_coupling():
    result = mrf.segment(ndimage.gaussian_filter(IMAGE, 0.7), 3, seed=0)
    assert not result.fit.check.passed and "share their noise" in str(result)
    assert result.coupling < 0.9 * result.fit.theta[0] and accuracy(result) > 0.9


def test_unequal_deviations_are_found():
    rng = np.random.default_rng(1)
    truth = TRUTH > 0
    result = mrf.segment(
        truth + np.where(truth, 0.8, 0.2) * rng.normal(size=truth.shape), 2, seed=0
    )
    assert result.deviations.ravel() == pytest.approx([0.2, 0.8], rel=0.1)
    assert accuracy(result, truth) > 0.97


def with_cell(value):
    image = IMAGE.copy()
    image[5, 5] = value
    return image


GREY = np.clip(60 * IMAGE + 60, 0, 255).astype(np.uint8)
OPAQUE = np.full_like(GREY, 255)


@pytest.mark.parametrize(
    "image",
    [
        IMAGE,
        IMAGE[..., None],
        IMAGE.astype(">f4"),
        1e9 + IMAGE,
        1e-30 * IMAGE,
        with_cell(1e30),
        with_cell(-np.inf),
        np.where(np.tri(48, 60, 20), IMAGE, np.nan),
        np.ma.masked_array(IMAGE, np.tri(48, 60, -20)),
        np.dstack([GREY, GREY, GREY, OPAQUE]),
        np.dstack([GREY, OPAQUE]),
        np.dstack([IMAGE, np.random.default_rng(2).normal(size=IMAGE.shape), 0 * IMAGE]),
        TRUTH,
    ],
)
def test_awkward_images_work(image):
    before = np.array(image)
    result = mrf.segment(image, 3, seed=0)
    assert accuracy(result) > 0.95 and np.array_equal(before, image, equal_nan=True)
    assert result.probabilities.sum(axis=-1) == pytest.approx(1.0 * (result.labels >= 0), abs=1e-4)
    assert np.isfinite(result.fit.stderr).all()


def test_transparent_and_masked_cells_are_outside():
    inside = np.tri(48, 60, 20, bool)
    masked = mrf.segment(GREY, 3, inside, seed=0).labels
    assert np.array_equal(masked >= 0, inside)
    assert np.array_equal(mrf.segment(np.dstack([GREY, OPAQUE * inside]), 3, seed=0).labels, masked)


ROWS, COLUMNS = np.indices((128, 128))
NOISE, HALVES = np.random.default_rng(2).normal(size=ROWS.shape), 1 * (COLUMNS > 64)
DISC, SQUARES = 1 * (np.hypot(ROWS - 60, COLUMNS - 60) < 5), (ROWS // 32 + COLUMNS // 32) % 3
SPOT, SIDE = 1 * ((ROWS < 4) & (COLUMNS < 4)), COLUMNS < 10


@pytest.mark.parametrize(
    "image, truth",
    [
        (DISC + 0.2 * NOISE, DISC),
        (100 * SPOT + NOISE, SPOT),
        (np.where(DISC, 2, HALVES) + 0.3 * NOISE, np.where(DISC, 2, HALVES)),
        (np.where(SIDE, -9999, SQUARES + 0.3 * NOISE), np.where(SIDE, 0, SQUARES + 1)),
        (NOISE * (1 + 3 * HALVES) + HALVES, HALVES),
    ],
)
def test_small_distant_and_noisy_classes_are_found(image, truth):
    labels = mrf.segment(image, truth.max() + 1, seed=0).labels
    assert min((labels[truth == k] == k).mean() for k in range(truth.max() + 1)) > 0.9


@pytest.mark.slow
def test_a_class_may_empty(tmp_path):
    rng = np.random.default_rng(1)
    result = mrf.segment(10 * (TRUTH > 0) + rng.normal(size=TRUTH.shape), 6, coupling=3, seed=0)
    assert (result.counts < 3).any() and np.isfinite(result.probabilities).all()
    assert np.isfinite(result.fit.theta).all() and (np.diff(result.means.ravel()) >= 0).all()
    assert result.to_json() and result.plot(tmp_path / "s.png") is not None


def test_thick_slices_are_coupled_less():
    rng = np.random.default_rng(1)
    slices = [np.roll(TRUTH, 17 * i, axis=i % 2) for i in range(6)]
    truth = np.stack(slices, axis=-1)
    image = truth + 0.6 * rng.normal(size=truth.shape)
    plain, spaced = (mrf.segment(image, 3, spacing=s, seed=0) for s in (None, (1, 1, 8)))
    assert accuracy(spaced, truth) > accuracy(plain, truth) + 0.01


def test_features_on_a_graph():
    rng = np.random.default_rng(1)
    graph = nx.planted_partition_graph(2, 150, 0.06, 0.004, seed=0)
    truth = np.arange(300) // 150
    features = truth[:, None] + 0.9 * rng.normal(size=(300, 2))
    features[7] = np.nan
    result = mrf.segment(features, 2, graph=graph, seed=0)
    assert accuracy(result, truth) > 0.95 and result.labels[7] == 0


def test_the_seed_fixes_the_result_for_any_workers():
    image = np.tile(IMAGE, (9, 9))
    first, second = (mrf.segment(image, 3, seed=1, workers=n).probabilities for n in (1, 2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    "image, options, message",
    [
        (np.ones((9, 9)), {}, "constant"),
        (TRUTH, {"classes": 4}, "only 3 different values"),
        (IMAGE, {"classes": 1}, "2 or more"),
        (IMAGE, {"mask": np.ones((3, 3))}, "mask has shape"),
        (np.nan * IMAGE, {}, "Nothing is left"),
        (IMAGE, {"spacing": (1, 0)}, "positive size"),
        (IMAGE.astype(str), {}, "real numbers"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        mrf.segment(image, **options)


def test_a_lone_channel_is_grey():
    image = np.indices((20, 30))[1] // 15 + np.random.default_rng(0).normal(0, 0.2, (20, 30))
    grey, lone = (
        mrf.segment(image, 2, seed=0),
        mrf.segment(image[..., None], 2, channels=True, seed=0),
    )
    assert np.array_equal(grey.labels, lone.labels)


@pytest.mark.parametrize(
    "means, deviations", [([0, 1.5, 12], [0.4, 0.4, 5]), ([-20, -5, -2], [6, 1.2, 0.4])]
)
@pytest.mark.slow
def test_a_wide_class_is_not_split_at_the_cost_of_two_narrow_ones(means, deviations):
    truth = mrf.sample(mrf.potts(mrf.Lattice((64, 64)), 3), 0.85, seed=1)[0]
    image = np.random.default_rng(1).normal(np.take(means, truth), np.take(deviations, truth))
    by_true_densities = stats.norm.logpdf(image[..., None], means, deviations).argmax(axis=-1)
    result = mrf.segment(image, 3, seed=0)
    assert accuracy(result, truth) > (by_true_densities == truth).mean() > 0.9
    assert (abs(result.fit.theta - [0.85, *means, *deviations]) < 4 * result.fit.stderr).all()


def test_sites_with_no_neighbours_are_refused():
    is_spot = np.indices(IMAGE.shape).sum(axis=0) % 2 == 0
    with pytest.raises(ValueError, match="No two sites are neighbours"):
        mrf.segment(IMAGE, 3, mask=is_spot)
    assert accuracy(mrf.segment(IMAGE, 3, mask=is_spot, neighbors=8, seed=0)) > 0.9


def test_labels_with_no_noise_keep_the_normal_law():
    labels = mrf.sample(mrf.potts(mrf.Lattice((30, 40)), 3), 0.9, seed=0)[0]
    result = mrf.segment(labels, seed=0)
    assert "normal" in result.noise and (result.labels == labels).all()
