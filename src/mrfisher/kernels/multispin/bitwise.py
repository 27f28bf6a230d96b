"""Words of 256 one-bit lanes, and small numbers held as several words, one for each bit."""

import numpy as np

from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.jit import inline
from mrfisher.runtime.random import random_bits
from mrfisher.runtime.vectors import Pointer, Vector, any_bit, splat

PARTS = 4
"""The 64-bit integers in a word. Lanes only ever move within their own part.

Eight would be faster with AVX-512, but up to 45% slower with AVX2, where registers run out.
"""

LANES = 64 * PARTS
WORD_BYTES = LANES // 8
DIGITS = 64
"""The binary digits kept of each probability."""

SURE_DIGITS = 11
"""Some lane nearly always needs this many digits, so testing earlier would only mispredict."""


def planes_for(states: int) -> int:
    """The words needed to hold a number below `states`."""
    return (states - 1).bit_length()


def packed_changes(probabilities: Floats) -> Array:
    """Each probability's binary digits in 64 bits, with 1 where a digit differs from the last."""
    scaled = np.minimum(probabilities * 2.0**DIGITS, np.nextafter(2.0**DIGITS, 0))
    digits = scaled.astype(np.uint64, order="C")
    return digits ^ (digits >> np.uint64(1))


def digit_changes(probabilities: Floats) -> Integers:
    """The same as 0 or 1 along a new last axis, first digit first."""
    places = np.arange(DIGITS - 1, -1, -1, dtype=np.uint64)
    return (packed_changes(probabilities)[..., None] >> places).astype(np.int64) & 1


@inline
def word(bits: int) -> Vector:
    """A word with these 64 bits in each part."""
    return splat(np.uint64(bits), PARTS)


@inline
def rotated(value: Vector, places: int) -> Vector:
    """Each part rotated right, so that lane l + places arrives in lane l."""
    return (value >> (places & 63)) | (value << (-places & 63))


@inline
def blend(chosen: Vector, value: Vector, otherwise: Vector) -> Vector:
    """`value` in the chosen lanes."""
    return otherwise ^ (chosen & (value ^ otherwise))


@inline
def lanes_equal_to(number: int, bits: Pointer, length: int) -> Vector:
    """The lanes in which `bits` spell `number`."""
    equal = word(-1)
    for place in range(length):
        equal &= bits[place] ^ word((number >> place & 1) - 1)
    return equal


@inline
def increment(bits: Pointer, length: int, lanes: Vector) -> None:
    """Add 1 in the given lanes."""
    for place in range(length):
        before = bits[place]
        bits[place] = before ^ lanes
        lanes &= before


@inline
def decide(change: Vector, heads: Vector, undecided: Vector, streams: Pointer) -> Vector:
    """One step of an exact coin toss; gives the new `heads` and `undecided`.

    Each undecided lane moves on to the next digit of its probability, and keeps that digit if its
    random bit is 0. It keeps digit k with chance 2^−k, so heads has the probability itself.
    """
    return heads ^ (undecided & change), undecided & random_bits(streams)


@inline
def toss(lanes: Vector, changes: Pointer, streams: Pointer) -> Vector:
    """Heads among the given lanes, with one probability. Its digit changes are 0 or −1."""
    heads = word(0)
    for step in range(SURE_DIGITS):
        heads, lanes = decide(word(changes[step]), heads, lanes, streams)
    step = SURE_DIGITS
    while any_bit(lanes) and step < DIGITS:
        heads, lanes = decide(word(changes[step]), heads, lanes, streams)
        step += 1
    return heads
