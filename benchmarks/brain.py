"""The mask of the MNI brain template, which nilearn ships."""

import numpy as np
from nilearn import datasets


def brain_mask(step=2):
    """Every `step`-th voxel of the 1 mm T1 image, where it is above 0.2 of its range."""
    template = np.asarray(datasets.load_mni152_template(resolution=1).dataobj)
    return template[::step, ::step, ::step] > 0.2
