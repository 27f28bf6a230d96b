import numpy as np
from numba import njit

from mrfisher.runtime.random import new_streams, random_bits
from mrfisher.runtime.vectors import vectors


@njit
def fill(streams, out):
    for row in range(len(out)):
        vectors(out, 4)[row] = random_bits(vectors(streams, 4))


def test_each_lane_is_numpys_sfc64():
    drawn = np.empty((100, 4), np.uint64)
    fill(new_streams(np.random.SeedSequence(7), 4), drawn)
    expected = [np.random.SFC64(s).random_raw(100) for s in np.random.SeedSequence(7).spawn(4)]
    assert np.array_equal(drawn.T, expected)
