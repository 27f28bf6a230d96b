import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrfisher as mrf


def pairs_by_walking(shape, periodic, offsets, mask):
    numbers = {tuple(cell): number for number, cell in enumerate(np.argwhere(mask))}
    pairs = set()
    for cell, offset in itertools.product(numbers, offsets):
        other = np.add(cell, offset)
        other = tuple(np.where(periodic, other % shape, other))
        if other in numbers and other != cell:
            pairs.add(frozenset({numbers[cell], numbers[other]}))
    return pairs


@given(st.data())
def test_edges_are_the_pairs_that_offsets_join_each_once(data):
    shape = data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    periodic = [data.draw(st.booleans()) for _ in shape]
    offset = st.tuples(*[st.integers(-6, 6)] * len(shape)).filter(any)
    offsets = data.draw(st.lists(offset, min_size=1, max_size=4))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    mask = rng.random(shape) < data.draw(st.sampled_from([0.6, 1]))
    mask.flat[0] = True

    lattice = mrf.Lattice(shape, periodic, offsets=offsets, mask=mask)

    expected = pairs_by_walking(shape, periodic, offsets, mask)
    assert {frozenset(pair) for pair in lattice.edges.tolist()} == expected
    assert len(lattice.edges) == len(expected) == lattice.count_pairs(lattice.offsets)


@pytest.mark.parametrize(
    "ndim, neighbors", [(1, 2), (2, 4), (2, 8), (3, 6), (3, 18), (3, 26), (4, 8)]
)
def test_every_site_of_an_odd_torus_has_its_neighbours(ndim, neighbors):
    lattice = mrf.Lattice((5,) * ndim, periodic=True, neighbors=neighbors)
    assert set(np.bincount(lattice.edges.ravel())) == {neighbors}


def test_values_go_to_the_sites_and_back():
    lattice = mrf.Lattice(mask=[[1, 0, 255], [np.nan, 1, 1]])
    on_sites = lattice.on_sites(np.arange(6).reshape(2, 3))
    assert on_sites.tolist() == [0, 2, 4, 5]
    assert lattice.in_shape(on_sites).tolist() == [[0, -1, 2], [-1, 4, 5]]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"shape": (0, 3)}, "sides of 1 or more"),
        ({"shape": (2.5, 3)}, "whole numbers"),
        ({"shape": (3, 3), "neighbors": 6}, "4 or 8 neighbours"),
        ({"shape": (3, 3), "offsets": [(0, 0)]}, "self-loop"),
        ({"shape": (3, 3), "offsets": [(0, 0, 1)]}, "2 numbers"),
        ({"shape": (3, 3), "periodic": [True]}, "each of 2 axes"),
        ({"mask": np.zeros((3, 3))}, "mask is empty"),
        ({"shape": (3, 3), "mask": np.ones((3, 4))}, "mask has shape"),
    ],
)
def test_bad_lattices_are_refused_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.Lattice(**options)
