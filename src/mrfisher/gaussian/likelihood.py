"""The likelihood of Gaussian data, with the mean's coefficients at their best for each precision.

Unseen sites take their conditional means, which leaves only their own log determinant to subtract.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mrfisher.gaussian.choice import Pencils
from mrfisher.gaussian.pencil import NotPositive, Pencil
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Budget

_MOST_TERMS, _ROUNDING = 2**18, 1e-16


class Pattern(NamedTuple):
    """The (sites, n) values of the observations that lack the same `unseen` sites."""

    values: Floats
    unseen: Integers
    pencil: Pencil | None

    @classmethod
    def of(cls, values: Floats, whole: Pencil, engine: str, seed: int) -> Pattern:
        unseen = np.flatnonzero(np.isnan(values[:, 0]))
        if not len(unseen):
            return cls(values, unseen, None)
        inner = Pencils([matrix[unseen][:, unseen] for matrix in whole.matrices])
        return cls(np.nan_to_num(values), unseen, inner.by(engine, seed + 1, values.shape[1]))

    def completed(self, whole: Pencil, phi: Floats, columns: Floats) -> Floats:
        """With the unseen rows replaced by their conditional means, were the mean 0."""
        if self.pencil is None:
            return columns
        columns = columns.copy()
        columns[self.unseen] = 0
        columns[self.unseen] = -self.pencil.solve(phi, (whole.at(phi) @ columns)[self.unseen])
        return columns


class Regression(NamedTuple):
    """At one φ. `squares[i]` sums rᵀqᵢr over the residuals, which are kept if there are gaps."""

    coefficients: Floats
    information: Floats
    residuals: list[Any]
    squares: Floats


class Likelihood:
    """Of (observations, sites) values with NaN for unseen, and (sites, P) covariates.

    Attributes:
        budget: While it is set, an evaluation past its end raises ConvergenceError.
    """

    budget: Budget | None = None
    _of_whole: tuple[Any, ...] = ()

    def __init__(self, pencil: Pencil, values: Floats, covariates: Floats, engine: str, seed: int):
        self.pencil, self.seen = pencil, int(np.count_nonzero(~np.isnan(values)))
        # Orthonormal covariates, and values about their plain fit, keep the digits in the sums.
        self._basis, self._root = np.linalg.qr(covariates)
        present = ~np.isnan(values).all(axis=0)
        means = np.nanmean(values[:, present], axis=0)
        self._plain = np.linalg.lstsq(self._basis[present], means)[0]
        values, groups = values - self._basis @ self._plain, dict[bytes, list[int]]()
        self.observations, self.spread = len(values), float(np.nanmax(abs(values)))
        for row, gaps in enumerate(np.isnan(values)):
            groups.setdefault(gaps.tobytes(), []).append(row)
        self._patterns = [
            Pattern.of(values[rows].T, pencil, engine, seed) for rows in groups.values()
        ]

    def regression(self, phi: Floats) -> Regression:
        if self.budget:
            self.budget.require(f"before the maximum was found by {self.pencil.name}")
        size = self._basis.shape[1]
        parts = [self._products(own, phi) for own in self._patterns]
        gram, pull, squares = (sum(own) for own in list(zip(*parts, strict=True))[1:])
        information = np.tensordot(phi, gram, 1)
        rounding = _ROUNDING * abs(phi) @ np.sum(np.abs(gram), axis=(1, 2))
        if size and np.linalg.eigvalsh(information)[0] <= rounding:
            raise NotPositive  # So near a singular precision, rounding has taken the mean's weight.
        shift = np.linalg.solve(information, phi @ pull)
        squares = squares + (gram @ shift - 2 * pull) @ shift
        residuals = [
            both[:, size:] - (both[:, :size] @ shift)[:, None] if own.pencil else None
            for own, (both, *_) in zip(self._patterns, parts, strict=True)
        ]
        coefficients = np.linalg.solve(self._root, self._plain + shift)
        return Regression(coefficients, self._root.T @ information @ self._root, residuals, squares)

    def _products(self, pattern: Pattern, phi: Floats) -> tuple[Any, ...]:
        """[X, y] completed, then XᵀqX, Xᵀqy and yᵀqy for each matrix q, summed over the y."""
        if pattern.pencil is None and self._of_whole:
            return self._of_whole
        size, count = self._basis.shape[1], pattern.values.shape[1]
        both = pattern.completed(self.pencil, phi, np.hstack([self._basis, pattern.values]))
        (basis, values), found = np.hsplit(both, [size]), []
        for matrix in self.pencil.matrices:
            pulled = matrix @ basis
            squares = np.vdot(values, matrix @ values)
            found.append((count * basis.T @ pulled, values.sum(axis=1) @ pulled, squares))
        products = both, *map(np.array, zip(*found, strict=True))
        if pattern.pencil is None:  # They are then the same for every φ.
            self._of_whole = products
        return products

    def pseudolikelihood(self) -> Callable[[Floats], float]:
        """Its log at the best multiple of φ, with unseen values at the mean. It is only a start."""
        values = self._patterns[0].values[:, 0]
        chosen = slice(None, None, len(values) // _MOST_TERMS + 1)
        pulls = np.array([(matrix @ values)[chosen] for matrix in self.pencil.matrices])
        diagonals = np.array([matrix.diagonal()[chosen] for matrix in self.pencil.matrices])

        def value(phi: Floats) -> float:
            own = phi @ diagonals
            return float(np.log(own).mean() - np.log(np.mean((phi @ pulls) ** 2 / own) + 1e-300))

        return value

    def log_det(self, phi: Floats) -> float:
        """Of the precision of all that was seen."""
        return sum(count * pencil.log_det(phi) for count, pencil in self._pencils)

    def value(self, log_det: float, square: float) -> float:
        return float(log_det - square - self.seen * np.log(2 * np.pi)) / 2

    def slopes(
        self, phi: Floats, fitted: Regression, is_rough: bool = False
    ) -> tuple[float, Floats, Floats, Floats]:
        """The log-likelihood, its gradient, its information, and the gradient's scatter."""
        traces = [(count, pencil.traces(phi, is_rough=is_rough)) for count, pencil in self._pencils]
        log_det = sum(count * own.log_det for count, own in traces)
        first = np.sum([count * own.first for count, own in traces], axis=0)
        information = np.sum([count * own.second for count, own in traces], axis=0) / 2
        for own, residuals in zip(self._patterns, fitted.residuals, strict=True):
            if own.pencil:
                pulls = np.array(
                    [(matrix @ residuals)[own.unseen] for matrix in self.pencil.matrices]
                )
                solved = [own.pencil.solve(phi, pull) for pull in pulls]
                information -= np.tensordot(pulls, solved, ((1, 2), (1, 2)))
        scatter = np.concatenate([count * own.first_scatter for count, own in traces]) / 2
        return (
            self.value(log_det, float(phi @ fitted.squares)),
            (first - fitted.squares) / 2,
            information,
            scatter,
        )

    @property
    def _pencils(self) -> list[tuple[int, Pencil]]:
        inner = [(-own.values.shape[1], own.pencil) for own in self._patterns if own.pencil]
        return [(self.observations, self.pencil), *inner]
