"""Arithmetic on one number for each chain of a block."""

import numpy as np

from mrfisher.runtime.jit import inline
from mrfisher.runtime.random import random_bits
from mrfisher.runtime.vectors import Pointer, Vector, convert, reinterpret, splat, where

CHAINS = 16
LANE_NUMBERS = np.arange(CHAINS, dtype=np.int32)
STREAMS = CHAINS // 2
"""Each 64-bit stream gives 32 bits to each of two chains."""


@inline
def floats(value: float) -> Vector:
    return splat(np.float32(value), CHAINS)


@inline
def integers(value: int) -> Vector:
    return splat(np.int32(value), CHAINS)


@inline
def random_words(streams: Pointer) -> Vector:
    """32 random bits in each lane."""
    return reinterpret(random_bits(streams), np.uint32)


@inline
def uniform(streams: Pointer) -> Vector:
    """A float in (0, 1] in each lane, with a resolution of 2^−31 near 0."""
    return (convert(random_words(streams) >> 1, np.float32) + 0.5) * 2.0**-31


@inline
def uniform_label(states: int, streams: Pointer) -> Vector:
    return reinterpret(((random_words(streams) >> 8) * states) >> 24, np.int32)


@inline
def exp_of_negative(x: Vector) -> Vector:
    """exp(x) for x ≤ 0, to a relative error of 3e-7 × (1 + |x|). It stops falling at e^−80."""
    twos = where(x > -80.0, x, -80.0) * 1.4426950408889634
    whole = convert(twos - 0.5, np.int32)
    rest = (twos - convert(whole, np.float32)) * 0.6931471805599453
    square = rest * rest  # Taylor's series in pairs, which makes a shorter chain of dependencies.
    tail = (rest * (1 / 120) + 1 / 24) + square * (1 / 720)
    series = (rest + 1.0) + square * (rest * (1 / 6) + 1 / 2) + (square * square) * tail
    return reinterpret(reinterpret(series, np.int32) + (whole << 23), np.float32)


@inline
def draw_label(energies: Pointer, states: int, streams: Pointer) -> Vector:
    """A label with probability ∝ exp(energy) in each lane. The energies are overwritten.

    The likeliest label comes last, so that rare ones are decided where floats are finest.
    """
    top, likeliest = energies[0], integers(0)
    for label in range(1, states):
        higher = energies[label] > top
        top, likeliest = where(higher, energies[label], top), where(higher, label, likeliest)
    others = floats(0.0)
    for label in range(states):
        others += where(likeliest == label, 0.0, exp_of_negative(energies[label] - top))
        energies[label] = others
    point = uniform(streams) * (others + 1.0)
    drawn = likeliest
    for label in range(states - 1, -1, -1):
        drawn = where(point < energies[label], label, drawn)
    return drawn


@inline
def draw_bit(energies: Pointer, streams: Pointer) -> Vector:
    """`draw_label` for two states, by sign bits."""
    gap = reinterpret(energies[0] - energies[1], np.int32)
    odds = exp_of_negative(reinterpret(gap | -(2**31), np.float32))
    excess = reinterpret(uniform(streams) * (odds + 1.0) - odds, np.int32)
    return (gap ^ excess) >> 31


@inline
def log_of(x: Vector) -> Vector:
    """log(x) for normal x > 0, to about 1e-7."""
    # x = 2^whole · m with m in [√½, √2), and log m = 2 artanh((m − 1) / (m + 1)).
    bits = reinterpret(x, np.int32)
    whole = ((bits + 0x004AFB0D) >> 23) - 127
    mantissa = reinterpret(bits - (whole << 23), np.float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = ratio * (((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0)
    return convert(whole, np.float32) * 0.6931471805599453 + series
