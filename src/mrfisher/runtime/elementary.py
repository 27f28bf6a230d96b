"""exp and log in double precision, on vectors. Without AVX-512, NumPy's are five times slower."""

import math

import numpy as np

from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.jit import inline, kernel
from mrfisher.runtime.vectors import Vector, convert, reinterpret, vectors, where

_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_ARTANH = tuple(2 / power for power in range(19, 0, -2))
_LANES = 16


def exp(values: Floats) -> Floats:
    """It stops at e^±700, and takes NaN for the lower end."""
    return _applied(values, False)


def log(values: Floats) -> Floats:
    """Of positive, normal numbers."""
    return _applied(values, True)


def _applied(values: Floats, is_log: bool) -> Floats:
    room = np.empty(-(-np.size(values) // _LANES) * _LANES)
    found, room[np.size(values) :] = room[: np.size(values)].reshape(np.shape(values)), 1
    found[...] = values
    _apply(room, is_log)
    return found


@kernel
def _apply(values: Floats, is_log: bool) -> None:
    own = vectors(values, _LANES)
    for at in range(len(values) // _LANES):
        own[at] = _log_of(own[at]) if is_log else exp_of(where(own[at] > 700.0, 700.0, own[at]))


@inline
def exp_of(x: Vector) -> Vector:
    """For x ≤ 700. It stops falling at e^−700."""
    twos = where(x > -700.0, x, -700.0) * 1.4426950408889634
    # Adding 1.5 · 2^52 rounds to a whole number, and leaves that in the lowest bits.
    shifted = twos + 6755399441055744.0
    rest = (twos - (shifted - 6755399441055744.0)) * 0.6931471805599453
    series = rest * _TAYLOR[0]
    for place in range(1, len(_TAYLOR)):
        series = (series + _TAYLOR[place]) * rest
    bits = reinterpret(series + 1.0, np.int64) + (reinterpret(shifted, np.int64) << 52)
    return reinterpret(bits, np.float64)


@inline
def _log_of(x: Vector) -> Vector:
    # x = 2^whole · m with m in [√½, √2), and log m = 2 artanh((m − 1) / (m + 1)).
    bits = reinterpret(x, np.int64)
    whole = ((bits + 0x00095F619980C433) >> 52) - 1023
    mantissa = reinterpret(bits - (whole << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * 0.0
    for place in range(len(_ARTANH)):
        series = series * (ratio * ratio) + _ARTANH[place]
    return convert(convert(whole, np.int32), np.float64) * 0.6931471805599453 + series * ratio
