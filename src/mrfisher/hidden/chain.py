"""One Gibbs chain for a hidden Potts field given its image, with the lanes across sites."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from mrfisher.hidden.layout import Layout
from mrfisher.kernels.simd.numbers import (
    CHAINS,
    STREAMS,
    exp_of_negative,
    floats,
    integers,
    uniform,
)
from mrfisher.runtime.arrays import Array, Floats, Integers, aligned_zeros
from mrfisher.runtime.jit import inline, specialized_kernel
from mrfisher.runtime.random import STATE_WORDS, copy_streams, new_streams
from mrfisher.runtime.vectors import (
    Pointer,
    Vector,
    convert,
    gather,
    scalars,
    scratch,
    vectors,
    where,
)

_NO_LABEL = 255
MAX_CLASSES = 64
_SITES_PER_PART, _MOST_PARTS = 100_000, 16
_NOTHING = np.empty((0, 0, CHAINS), np.float32)


class Sums(NamedTuple):
    """For each tile.

    Attributes:
        features: (tiles, K, D) of the data, by class.
        agreement: Φ, with each edge shared between its ends.
        score, curvature: The pseudo-likelihood's slope in the coupling, and minus that slope's.
    """

    features: Floats
    agreement: Floats
    score: Floats
    curvature: Floats


def in_words(words: Layout, values: Array) -> Array:
    """(D, sites) values as (words, D, lanes), with zeros in the spare lanes."""
    slots = np.zeros((len(values), words.slots), values.dtype)
    for row, own in zip(slots, values, strict=True):
        row[words.slot_of] = own
    return np.ascontiguousarray(slots.reshape(len(values), -1, CHAINS).swapaxes(0, 1))


def on_sites(words: Layout, values: Array) -> Array:
    """(words, K, lanes) values as (sites, K)."""
    return values.swapaxes(1, 2).reshape(words.slots, -1).take(words.slot_of, axis=0)


class Chain:
    """`features` are those of the data, `in_words`.

    Attributes:
        pulls, fits: (words, K, lanes) further log-odds, from a prior and from the data.
    """

    pulls = fits = _NOTHING

    def __init__(
        self, words: Layout, features: Array, labels: Integers, seed: np.random.SeedSequence
    ) -> None:
        self._words, self._features = words, features
        self._labels = aligned_zeros((words.slots + 1,), np.uint8)
        self._labels[words.slot_of], self._labels[-1] = labels, _NO_LABEL
        # The parts do not depend on the number of workers, so neither does the chain.
        parts = 1 << int(np.log2(np.clip(len(labels) / _SITES_PER_PART, 1, _MOST_PARTS)))
        sizes = np.diff(words.run_start).reshape(-1, words.tiles).sum(axis=0).cumsum()
        self._cuts = np.searchsorted(sizes, sizes[-1] * np.arange(parts + 1) / parts, "right")
        self._streams = [new_streams(child, STREAMS) for child in seed.spawn(parts)]

    def copy(self, seed: np.random.SeedSequence, features: Array | None = None) -> Chain:
        """With its own random numbers, and any other features in place of these and of `fits`."""
        other = Chain(
            self._words, self._features if features is None else features, self.labels, seed
        )
        other.pulls, other.fits = self.pulls, self.fits if features is None else _NOTHING
        return other

    @property
    def slots(self) -> Array:
        """The labels, in the order of the layout."""
        return self._labels[:-1]

    @property
    def labels(self) -> Integers:
        return self._labels[self._words.slot_of]

    def sweep(
        self, coupling: float, natural: Floats, threads: Executor, chances: Array = _NOTHING
    ) -> Sums:
        """Draw every label. The sums average over each draw, and its `chances` are added up."""
        return self._pass(coupling, natural, threads, True, chances)

    def measure(self, coupling: float, natural: Floats, threads: Executor) -> Sums:
        """The sums of the labels as they are."""
        return self._pass(coupling, natural, threads, False, _NOTHING)

    def _pass(
        self, coupling: float, natural: Floats, threads: Executor, draws: bool, chances: Array
    ) -> Sums:
        words, rounded = self._words, natural.astype(self._features.dtype)
        out, kernel = np.zeros((words.tiles, natural.size + 3)), _pass_for(*natural.shape)

        def run_part(first_run: int, part: int) -> None:
            first, last = self._cuts[part : part + 2]
            runs = words.run_start[first_run + first : first_run + last + 1]
            state = (
                self._labels,
                self._streams[part],
                words,
                runs,
                self._features,
                self.pulls,
                self.fits,
            )
            kernel(*state, float(coupling), rounded, draws, chances, out[first:last])

        parts = range(len(self._streams))
        for color in range(words.classes):
            task = functools.partial(run_part, color * words.tiles)
            list((threads.map if len(parts) > 1 else map)(task, parts))
        return Sums(out[:, 3:].reshape(-1, *natural.shape), out[:, 0] / 2, out[:, 1], out[:, 2])


@functools.cache
def _pass_for(states: int, size: int) -> Callable[..., None]:
    columns = states * size + 3

    @specialized_kernel(states, size)
    def run_pass(
        labels: Array,
        saved_streams: Array,
        words: Layout,
        runs: Integers,
        features: Array,
        pulls: Array,
        given_fits: Array,
        coupling: float,
        natural: Array,
        draws: bool,
        chances: Array,
        out: Floats,
    ) -> None:
        saved, label_of = vectors(saved_streams, STREAMS), vectors(labels, CHAINS)
        kind, zero = features.dtype, convert(floats(0.0), features.dtype)
        streams, sums = scratch(STATE_WORDS, saved[0]), scratch(columns, zero)
        fits = scratch(states, zero)
        counts, prior = scratch(states, floats(0.0)), scratch(states, floats(0.0))
        posterior = scratch(states, floats(0.0))
        copy_streams(saved, streams)
        for tile in range(len(out)):
            for column in range(columns):
                sums[column] = zero
            for word in range(runs[tile], runs[tile + 1]):
                data = vectors(features, CHAINS) + word * size
                _count_neighbors(counts, states, labels, words, word)
                for k in range(states):
                    fits[k] = zero
                    for d in range(size):
                        fits[k] += data[d] * scalars(natural)[k * size + d]
                best = _largest(fits, states)
                for k in range(states):
                    prior[k] = counts[k] * coupling
                    if len(pulls):
                        prior[k] += vectors(pulls, CHAINS)[word * states + k]
                    posterior[k] = prior[k] + convert(fits[k] - best, np.float32)
                    if len(given_fits):
                        posterior[k] += vectors(given_fits, CHAINS)[word * states + k]
                _normalize(prior, states)
                if draws:
                    _normalize(posterior, states)
                    label_of[word] = convert(_draw(posterior, states, streams), np.uint8)
                else:
                    for k in range(states):
                        is_own = convert(label_of[word], np.int32) == k
                        posterior[k] = where(is_own, floats(1.0), 0.0)
                agreeing = expected = floats(0.0)
                for k in range(states):
                    agreeing += posterior[k] * counts[k]
                    expected += prior[k] * counts[k]
                    for d in range(size):
                        sums[3 + k * size + d] += convert(posterior[k], kind) * data[d]
                    if len(chances):
                        vectors(chances, CHAINS)[word * states + k] += posterior[k]
                variance = floats(0.0)
                for k in range(states):
                    variance += prior[k] * ((counts[k] - expected) * (counts[k] - expected))
                sums[0] += convert(agreeing, kind)
                sums[1] += convert(agreeing - expected, kind)
                sums[2] += convert(variance, kind)
            for column in range(columns):
                for lane in range(CHAINS):
                    out[tile, column] += sums[column][lane]
        copy_streams(streams, saved)

    return run_pass


@inline
def _count_neighbors(counts: Pointer, states: int, labels: Array, words: Layout, word: int) -> None:
    for k in range(states):
        counts[k] = floats(0.0)
    for link in range(words.link_start[word], words.link_start[word + 1]):
        others = convert(gather(scalars(labels), vectors(words.neighbor, CHAINS)[link]), np.int32)
        weight = vectors(words.weight, CHAINS)[link] if len(words.weight) else floats(1.0)
        for k in range(states):
            counts[k] += where(others == k, weight, 0.0)


@inline
def _largest(values: Pointer, count: int) -> Vector:
    top = values[0]
    for k in range(1, count):
        top = where(values[k] > top, values[k], top)
    return top


@inline
def _normalize(energies: Pointer, states: int) -> None:
    """Turn energies into probabilities. A floor keeps products from being denormal, and slow."""
    top, total = _largest(energies, states), floats(0.0)
    for k in range(states):
        energies[k] = exp_of_negative(where(energies[k] - top > -50.0, energies[k] - top, -50.0))
        total += energies[k]
    inverse = floats(1.0) / total
    for k in range(states):
        energies[k] *= inverse


@inline
def _draw(chances: Pointer, states: int, streams: Pointer) -> Vector:
    point, drawn = uniform(streams), integers(0)
    for k in range(1, states):
        point -= chances[k - 1]
        drawn = where(point > 0.0, k, drawn)
    return drawn
