"""Second-order forward-mode automatic differentiation, in floats or to any precision."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from mrfisher.runtime.arrays import Array


def arithmetic(digits: int | None) -> SimpleNamespace:
    """Elementwise functions on arrays of floats, or of numbers with so many decimal digits."""
    names = "exp", "log", "sqrt", "sin"
    if digits is None:
        functions = {name: getattr(np, name) for name in names}
        return SimpleNamespace(**functions, number=np.float64, pi=np.pi, epsilon=2.0**-52)
    import mpmath

    context = mpmath.mp.clone()
    context.dps = digits
    functions = {name: np.frompyfunc(getattr(context, name), 1, 1) for name in names}
    number = np.frompyfunc(context.mpf, 1, 1)
    return SimpleNamespace(**functions, number=number, pi=+context.pi, epsilon=+context.eps)


class Jet:
    """n values with their (M, n) gradients and (M, M, n) Hessians. n = 1 broadcasts."""

    __array_priority__ = 1

    def __init__(self, value: Array, gradient: Array, hessian: Array, math: Any) -> None:
        self.value, self.gradient, self.hessian, self.math = value, gradient, hessian, math

    @classmethod
    def linear(cls, coefficients: Array, theta: Array, math: Any) -> Jet:
        """coefficients · θ."""
        gradient = math.number(coefficients[:, None])
        return cls(math.number(theta) @ gradient, gradient, 0 * gradient[:, None] * gradient, math)

    def map(self, linear: Callable[[Array], Array]) -> Jet:
        """Apply a linear function that acts along the last axis."""
        return Jet(linear(self.value), linear(self.gradient), linear(self.hessian), self.math)

    def __add__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.gradient, self.hessian, self.math)
        hessian = self.hessian + other.hessian
        return Jet(self.value + other.value, self.gradient + other.gradient, hessian, self.math)

    def __sub__(self, other: Any) -> Jet:
        return self + other * -1

    def __rsub__(self, other: Any) -> Jet:
        return self * -1 + other

    def __mul__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return self.map(lambda part: part * other)
        cross = self.gradient[:, None] * other.gradient
        return Jet(
            self.value * other.value,
            self.gradient * other.value + other.gradient * self.value,
            self.hessian * other.value + other.hessian * self.value + cross + cross.swapaxes(0, 1),
            self.math,
        )

    def __pow__(self, power: int) -> Jet:
        lower = self.value ** (power - 2)
        once = lower * self.value
        return self._chained(once * self.value, once * power, lower * (power * (power - 1.0)))

    def exp(self) -> Jet:
        value = self.math.exp(self.value)
        return self._chained(value, value, value)

    def log(self) -> Jet:
        inverse = 1 / self.value
        return self._chained(self.math.log(self.value), inverse, -inverse * inverse)

    def sqrt(self) -> Jet:
        root = self.math.sqrt(self.value)
        return self._chained(root, 0.5 / root, -0.25 / (root * self.value))

    def _chained(self, value: Array, slope: Array, curvature: Array) -> Jet:
        hessian = self.hessian * slope + self.gradient[:, None] * (self.gradient * curvature)
        return Jet(value, self.gradient * slope, hessian, self.math)
