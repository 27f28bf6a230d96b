"""What `segment` chooses for itself, what it can be told, and `smooth`."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import mrfisher as mrf


def blobs(classes, seed=0, side=96, width=5):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), width)
    return np.digitize(smooth, np.quantile(smooth, np.arange(1, classes) / classes))


def noise(shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def wave(side):
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    field = np.cos(2 * x - 0.5) * np.sin(1.5 * y + 1) + 0.5 * x
    return (field - field.min()) / np.ptp(field) - 0.5


def classified(truth, gap, seed=2, shares=1.0):
    """The exact chances from normal features that lie `gap` apart."""
    classes = truth.max() + 1
    features = noise((*truth.shape, classes), seed) + gap * np.eye(classes)[truth]
    return softmax(gap * features + np.log(shares), axis=-1)


def test_speckle_is_given_its_own_law():
    truth = blobs(2)
    image = np.random.default_rng(1).gamma(3, (1 + 2 * truth) / 3)
    result = mrf.segment(image, 2, seed=0)
    assert "gamma" in result.noise and (result.labels == truth).mean() > 0.95
    assert result.fit.theta[1:] == pytest.approx([1, 3, 3], rel=0.07)
    assert "normal" in mrf.segment(image, 2, shared_sd=False, seed=0).noise


@pytest.mark.parametrize("kind", ["multiplicative", "additive"])
def test_shading_is_taken_out_and_returned(kind):
    truth, bias = blobs(3, side=128), wave(128)
    even = 100 + 40 * truth + 10 * noise(truth.shape)
    image = even * (1 + 0.6 * bias) if kind == "multiplicative" else even + 80 * bias
    result = mrf.segment(image, 3, seed=0)
    assert result.shading_kind == kind and (result.labels == truth).mean() > 0.98
    assert np.corrcoef(result.shading.ravel(), bias.ravel())[0, 1] > 0.98
    assert (mrf.segment(image, 3, shading=0, seed=0).labels == truth).mean() < 0.95


def test_an_even_image_keeps_normal_noise_and_no_shading():
    truth = blobs(3)
    result = mrf.segment(truth + 0.4 * noise(truth.shape), 3, seed=0)
    assert "normal" in result.noise and result.shading_kind is None
    assert (result.shading == 1).all()


def test_an_atlas_numbers_the_classes_and_parts_those_that_look_alike():
    truth = blobs(3, width=8)
    image = np.array([2, 0, 2])[truth] + 0.5 * noise(truth.shape)
    atlas = gaussian_filter(np.eye(3)[truth], (4, 4, 0))
    result = mrf.segment(image, prior=atlas, seed=0)
    assert (result.labels == truth).mean() > 0.95
    assert result.means.ravel() == pytest.approx([2, 0, 2], abs=0.1)
    with pytest.raises(ValueError, match="3 classes on its last axis"):
        mrf.segment(image, 4, prior=atlas)
    with pytest.raises(ValueError, match="not logits"):
        mrf.segment(image, prior=atlas - 0.5)


def chosen_number(classes, seed, side, counts):
    model = mrf.potts(mrf.Lattice((side, side)), classes)
    truth = mrf.sample(model, 0.9 * mrf.critical_theta(classes), seed=seed)[0]
    return mrf.segment(2 * truth + noise(truth.shape, seed), counts, seed=seed)


def test_the_number_of_classes_is_chosen_with_its_evidence():
    result = chosen_number(3, 0, 64, range(2, 5))
    assert result.classes == 3 and [row["classes"] for row in result.evidence] == [2, 3, 4]
    assert result.evidence[0]["criterion"] > 100 and "BIC" in str(result)


@pytest.mark.slow
def test_the_true_number_of_classes_is_nearly_always_chosen():
    cases = [(classes, seed) for classes in range(2, 7) for seed in range(100, 110)]
    assert (
        np.mean([chosen_number(*own, 128, range(2, 8)).classes == own[0] for own in cases]) >= 0.9
    )


def slide(seed, cells=900):
    """Three bands, each a different mixture of the same three kinds of cell."""
    random = np.random.default_rng(seed)
    places = random.random((cells, 2)) * [3, 1]
    truth = places[:, 0].astype(int)
    kinds = np.where(random.random(cells) < 0.6, truth, random.integers(3, size=cells))
    return (
        3 * np.eye(5)[kinds] * [1, 1.2, 1.4, 1, 1] + random.normal(size=(cells, 5)),
        places,
        truth,
    )


def test_regions_are_found_among_mixed_cells_on_several_slides(tmp_path):
    features, places, truths = zip(slide(0), slide(1, 600), strict=True)
    result = mrf.segment(list(features), 3, coordinates=list(places), seed=0)
    for labels, truth in zip(result.labels, truths, strict=True):
        assert (labels == truth).mean() > 0.92
    result.save(tmp_path / "cells.json")
    again = mrf.load(tmp_path / "cells.json")
    assert [own.shape for own in again.probabilities] == [(900, 3), (600, 3)]
    assert str(again) == str(result) and np.size(again.plot()) == 4


def test_cells_come_from_a_table_in_any_units():
    features, places, _ = slide(0)
    table = pd.DataFrame(features * [1000, 1000, 1000, 1000, 1000]).assign(
        X=50 * places[:, 0], Y=50 * places[:, 1]
    )
    plain = mrf.segment(features, 3, coordinates=places, seed=0)
    assert (mrf.segment(table, 3, coordinates=["x", "y"], seed=0).labels == plain.labels).all()
    with pytest.raises(ValueError, match='"name" holds text'):
        mrf.segment(table.assign(name="a"), 3, coordinates=["X", "Y"])


@pytest.mark.parametrize("power", [0.2, 1, 6])
def test_smoothing_does_not_depend_on_how_sure_the_classifier_is(power):
    truth = blobs(3)
    chances = classified(truth, 1) ** power
    assert (chances.argmax(axis=-1) == truth).mean() < 0.66
    assert (mrf.smooth(chances, seed=0).labels == truth).mean() > 0.9


def test_smoothing_recovers_a_potts_fields_coupling_and_is_calibrated():
    truth = mrf.sample(mrf.potts(mrf.Lattice((128, 128)), 3), 0.9, seed=0)[0]
    result = mrf.smooth(classified(truth, 1.5), seed=0)
    assert result.coupling == pytest.approx(0.9, abs=0.08)
    sure = result.probabilities.max(axis=-1).mean()
    assert sure == pytest.approx((result.labels == truth).mean(), abs=0.02)


def test_a_guide_saves_thin_structures():
    truth = blobs(2, width=2)
    chances, guide = classified(truth, 0.8), truth + 0.1 * noise(truth.shape)
    plain, guided = (mrf.smooth(chances, own, seed=0).labels == truth for own in (None, guide))
    assert plain.mean() < 0.9 and guided.mean() > 0.97


def test_smoothing_keeps_a_rare_class_rare_and_leaves_pure_noise_alone():
    truth = 1 * (blobs(50) == 49)
    labels = mrf.smooth(classified(truth, 1.5, shares=[0.98, 0.02]), seed=0).labels
    assert (labels == truth).mean() > 0.993
    chances = softmax(noise((40, 40, 3)), axis=-1)
    assert mrf.smooth(chances, seed=0).probabilities == pytest.approx(chances, abs=1e-3)


def test_a_plain_image_of_labels_or_of_one_chance_is_smoothed():
    for classes, reduce in (2, lambda own: own[..., 1]), (3, lambda own: own.argmax(axis=-1)):
        truth = blobs(classes)
        assert (mrf.smooth(reduce(classified(truth, 1.3)), seed=0).labels == truth).mean() > 0.9
