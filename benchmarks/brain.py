"""The MNI brain template, which nilearn ships, as a mask and as a test of segmentation."""

import numpy as np
from nilearn import datasets


def _volume(load, step):
    return np.asarray(load(resolution=1).dataobj)[::step, ::step, ::step]


def brain_mask(step=2):
    """Every `step`-th voxel of the 1 mm T1 image, where it is above 0.2 of its range."""
    return _volume(datasets.load_mni152_template, step) > 0.2


def noisy_brain(step=2, noise=0.09, seed=0):
    """The T1 image with Rician noise, as a share of white matter's mean; its mask; its tissues."""
    t1 = _volume(datasets.load_mni152_template, step)
    grey = _volume(datasets.load_mni152_gm_template, step)
    white = _volume(datasets.load_mni152_wm_template, step)
    mask, truth = t1 > 0.2, np.argmax([1 - grey - white, grey, white], axis=0).astype(np.uint8)
    deviation, rng = noise * t1[mask & (truth == 2)].mean(), np.random.default_rng(seed)
    real, imaginary = (deviation * rng.standard_normal(t1.shape, np.float32) for _ in range(2))
    return np.hypot(t1 + real, imaginary), mask, truth
