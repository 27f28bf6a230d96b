"""The Ising torus in closed form (Kaufman, 1949), for couplings of either sign.

With x and y the tanh of half of each coupling, the sum over labellings is half of a signed sum of
four products over wave numbers: periodic or antiperiodic along each axis. One product is
subtracted: the doubly periodic one, except that periodic and antiperiodic change places along an
axis of odd length whose coupling is negative.
"""

import math
from typing import Any

import numpy as np

from mrfisher.exact.jets import Jet, arithmetic
from mrfisher.exact.offer import FULL_PRECISION, POLISHING_SECONDS, Offer
from mrfisher.exact.rectangle import Rectangle
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_ROUNDINGS = 16
"""The reported error, in units of the rounding error of the largest term."""


def offer_torus(rectangle: Rectangle, theta: Floats, rtol: float) -> Offer:
    modes = min(rectangle.shape)
    require_memory(2000.0 * modes, "It")
    lost = _digits_lost(rectangle, theta)

    def seconds(digits: int | None) -> float:
        each = 1e-7 if digits is None else 2e-4 * (1 + (digits / 150) ** 1.7)
        return 2e-3 + modes * (1 + len(theta)) ** 2 * each

    def compute(run: Run, allowed: float) -> Moments:
        digits = None if lost < 12 else 25 + lost
        while True:
            moments = _moments(rectangle, theta, digits)
            digits = 25 + lost if digits is None else 2 * digits
            if moments.relative_error <= rtol:
                allowed = min(allowed, POLISHING_SECONDS)
            precise = moments.relative_error <= min(rtol, FULL_PRECISION)
            if precise or digits > 8 * (25 + lost) or seconds(digits) > allowed:
                return moments

    return Offer(seconds(None if lost < 12 else 25 + lost), compute)


def _digits_lost(rectangle: Rectangle, theta: Floats) -> int:
    """Estimate how many decimal digits will cancel.

    Digits cancel at strong coupling, and where a negative coupling along an odd side forces a
    domain wall.
    """
    couplings, (rows, columns) = rectangle.couplings[:2] @ theta, rectangle.shape
    strength = abs(couplings)
    # The interface tension of Onsager (1944), which is 0 in the disordered phase.
    tension = np.maximum(strength + np.log(np.maximum(np.tanh(strength[::-1] / 2), 1e-300)), 0)
    twisted = (couplings < 0) & (np.array([rows, columns]) % 2 == 1)
    walls = (tension * twisted) @ np.array([columns, rows], float)
    return int(min(walls + 2 * strength.sum(), 1e9) / math.log(10))


def _moments(rectangle: Rectangle, theta: Floats, digits: int | None) -> Moments:
    numbers = arithmetic(digits)
    with np.errstate(all="ignore"):  # Floats that fail give an infinite error, and are retried.
        log_c, magnitude = _log_c(rectangle, theta, numbers)
    error = float(_ROUNDINGS * numbers.epsilon * magnitude)
    mean, covariance = log_c.gradient[..., 0].astype(float), log_c.hessian[..., 0].astype(float)
    if not np.isfinite([error, *covariance.ravel()]).all():
        covariance, error = np.zeros_like(covariance), 0.0
    return Moments.computed("closed-form", float(log_c.value[0]), mean, covariance, error, error)


def _log_c(rectangle: Rectangle, theta: Floats, numbers: Any) -> tuple[Jet, Any]:
    """log C, and the size of the largest terms that cancel in its second derivatives."""
    sites = rectangle.sites
    smooth: Any = numbers.log(numbers.number(2)) * (sites - 1)
    tanhs, twists, sides = [], [], sorted(rectangle.shape)
    for axis in np.argsort(rectangle.shape, kind="stable"):
        coupling = Jet.linear(rectangle.couplings[axis], theta, numbers)
        repels = bool(coupling.value[0] < 0)
        unlike = (coupling if repels else coupling * -1).exp()
        tanhs.append((1 - unlike) * (unlike + 1) ** -1)
        twists.append(repels and rectangle.shape[axis] % 2 == 1)
        smooth = (((unlike + 1) * 0.5).log() + coupling * (not repels)) * sites + smooth

    logs, factors = [], []
    for across in False, True:
        products = _products(tanhs[0], tanhs[1], sides[0], sides[1], across, numbers)
        for along, (log, factor) in enumerate(products):
            logs.append(log)
            factors.append(factor * (-1 if [across, along] == twists else 1))
    largest = max(logs, key=lambda log: log.value[0])
    terms = [(log - largest).exp() * factor for log, factor in zip(logs, factors, strict=True)]
    total = sum(terms[1:], terms[0])
    if not total.value[0] > 0:
        return total, math.inf
    values = sum(abs(term.value[0]) for term in terms) / total.value[0]
    curvatures = sum(abs(term.hessian).max() for term in terms) / total.value[0]
    return smooth + largest + total.log(), sites * values * (values + curvatures)


def _products(
    x: Jet, y: Jet, modes: int, length: int, antiperiodic: bool, numbers: Any
) -> list[tuple[Jet, Jet]]:
    """Π over wave numbers k of (r^length ∓ s^length), as (log of a scale, the rest) for each sign.

    k and −k give the same factor. At k = 0 it passes through zero at the critical point, so the
    unpaired wave numbers 0 and π stay outside the logarithm.
    """
    doubled = np.arange(2 - antiperiodic, modes, 2)
    stiffness = x * (1 - y * y) * (4 * numbers.sin(doubled * numbers.pi / (2 * modes)) ** 2)
    wide = ((1 - x + y + x * y) ** 2 + stiffness).sqrt()
    narrow = ((1 - x - y - x * y) ** 2 + stiffness).sqrt()
    r = (wide + narrow) * 0.5
    decay = ((wide - narrow) * 0.5 * r**-1) ** length

    unpaired = []
    if not antiperiodic:  # k = 0.
        unpaired.append((1 - x, y * (x + 1)))
    if modes % 2 == antiperiodic:  # k = π.
        unpaired.append((x + 1, y * (1 - x)))
    products = []
    for sign in -1, 1:
        paired = r.log() * length + (decay * sign + 1).log()
        log, rest = paired.map(lambda part: 2 * part.sum(axis=-1, keepdims=True)), x * 0 + 1
        for first, second in unpaired:
            scale = max(first, second, key=lambda root: root.value[0])
            inverse = scale**-1
            log += scale.log() * length
            rest *= (first * inverse) ** length + (second * inverse) ** length * sign
        products.append((log, rest))
    return products
