"""Random streams for kernels: Doty-Humphrey's SFC64, one independent stream per vector lane.

Each stream equals NumPy's `SFC64` for the same seed. It needs only adds, shifts and xors, which
every vector unit has.
"""

import numpy as np

from mrfisher.runtime.arrays import Array, aligned_zeros
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, Vector

STATE_WORDS = 5
"""SFC64's four words, and the counter's increment of 1.

The increment is kept in the state because a vector constant would be reloaded at every draw.
"""


def new_streams(seed: np.random.SeedSequence, count: int) -> Array:
    """The (STATE_WORDS, count) state of `count` independent streams."""
    state = aligned_zeros((STATE_WORDS, count), np.uint64)
    state[4] = 1
    for lane, child in enumerate(seed.spawn(count)):
        state[:4, lane] = np.random.SFC64(child).state["state"]["state"]
    return state


def many_streams(seed: np.random.SeedSequence, count: int) -> Array:
    """Like `new_streams`, but quick for thousands: any three words and a counter are a state."""
    (child,) = seed.spawn(1)
    state = np.random.default_rng(child).integers(2**64, size=(STATE_WORDS, count), dtype="u8")
    state[3:] = 1
    return state


@inline
def copy_streams(source: Pointer, target: Pointer) -> None:
    """Kernels work on a copy on the stack, which the compiler keeps in registers."""
    for word in range(STATE_WORDS):
        target[word] = source[word]


@inline
def random_bits(streams: Pointer) -> Vector:
    """64 fresh bits from each stream."""
    a, b, c, counter = streams[0], streams[1], streams[2], streams[3]
    bits = a + b + counter
    streams[0] = b ^ (b >> 11)
    streams[1] = c + (c << 3)
    streams[2] = ((c << 24) | (c >> 40)) + bits
    streams[3] = counter + streams[4]
    return bits


@inline
def below(bits: int, limit: int) -> int:
    """A whole number in [0, limit) from 64 random bits, uniform to within limit / 2**53."""
    return int(unit_interval(bits) * limit)


@inline
def unit_interval(bits: int) -> float:
    """A float in [0, 1) from 64 random bits."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53
