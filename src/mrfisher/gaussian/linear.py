"""Zero-mean Gaussian fields whose precision is linear in the parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mrfisher.estimators.newton import Point, StepMetric, maximize
from mrfisher.gaussian.choice import Pencils
from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.likelihood import Likelihood
from mrfisher.gaussian.pencil import Pencil
from mrfisher.gaussian.profiles import root_of_drop
from mrfisher.graphs import Graph, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.identifiability import require_full_rank
from mrfisher.models.terms import LARGEST_NUMBER
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, NoEstimateError

_FAR_FROM_THE_EDGE = 100
"""Wald intervals serve if the precision stays positive definite for this many standard errors."""


class Gaussian(GaussianField):
    """The Gaussian field with mean 0 and precision Q = Σ θᵢ·qᵢ.

    Its Fisher information is ½ tr(Q⁻¹qᵢQ⁻¹qⱼ). See Rue and Held (2005) for such fields.

    Args:
        matrices: The symmetric qᵢ, sparse or dense.
        names: A name for each parameter. By default, "q1", "q2" and so on.
        graph: A Lattice, to give data its shape.
        start: A valid θ for `fit` to start from. It is needed only if the precision nearest to the
            identity is not positive definite.

    Raises:
        NotIdentifiableError: If the matrices are linearly dependent.

    Examples:
        For n independent sites with precision θ, the information is n / 2θ²:

        >>> mrf.bound(mrf.Gaussian([np.eye(16)]), 2.0).fisher.round(6)
        array([[2.]])
    """

    def __init__(
        self,
        matrices: Sequence[Any],
        names: Sequence[str] | None = None,
        graph: Sites | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        listed = [matrices] if getattr(matrices, "ndim", 0) == 2 else list(matrices)
        self.names = tuple(names or (f"q{index + 1}" for index in range(len(listed))))
        if not listed or len(self.names) != len(listed):
            raise ValueError("Gaussian needs a list of matrices, and if names, one for each.")
        checked = list(map(_symmetric, listed, self.names, strict=True))
        self.graph = Graph([], checked[0].shape[0]) if graph is None else graph
        if any(matrix.shape[0] != self.graph.size for matrix in checked):
            raise ValueError(f"Each matrix needs {self.graph.size:,} rows, one for each site.")
        self._products = np.array([[(a * b).sum() for a in checked] for b in checked])
        require_full_rank(self._products, self.names, "have matrices that are linearly dependent")
        self.covariates, self.pencils = np.empty((self.graph.size, 0)), Pencils(checked, self.graph)
        self._start = None if start is None else self.checked_theta(start)

    def describe(self) -> str:
        return f"a Gaussian field of {counted(self.graph.size, 'site')}"

    def precision_weights(self, own: Floats) -> tuple[Floats, Floats]:
        return own, np.eye(len(own))

    def valid_range(self, own: Floats, pencil: Pencil) -> str:
        sizes, ranges = np.sqrt(np.diag(self._products)), []
        scales = (abs(own) @ sizes or 1) / sizes
        for name, value, axis in zip(self.names[:4], own, np.diag(scales), strict=False):
            tries = [
                -value / axis.max(),
                *(way * 4.0**power for power in range(-3, 5) for way in (1, -1)),
            ]
            inside = next(
                (own + t * axis for t in tries if pencil.is_positive(own + t * axis)), None
            )
            if inside is not None:
                low, high = (
                    inside @ (axis > 0) + way * axis.max() * _room(pencil, inside, way * axis)
                    for way in (-1, 1)
                )
                ranges.append(
                    f'"{name}" must lie between {round(low, 12):.5g} and {round(high, 12):.5g}'
                )
        return (
            f"With the others as they are, {', or '.join(ranges)}."
            if ranges
            else "No one parameter can mend it."
        )

    def maximum(self, likelihood: Likelihood, reml: bool = False) -> tuple[Floats, Any]:
        """With no coefficients, the restricted likelihood is the likelihood."""
        nearest = np.linalg.solve(
            self._products, [matrix.trace() for matrix in self.pencils.matrices]
        )
        tries = (
            [nearest, np.ones(len(nearest)), *np.eye(len(nearest))]
            if self._start is None
            else [self._start]
        )
        if (start := next(filter(likelihood.pencil.is_positive, tries), None)) is None:
            raise ValueError(
                "No positive definite precision was found to start from: give Gaussian(start=)."
            )
        start = start * likelihood.seen / (start @ likelihood.regression(start).squares)
        try:
            top = _climb(likelihood, start)
        except ConvergenceError:
            if likelihood.budget and likelihood.budget.left <= 0:
                raise
            raise NoEstimateError(
                "No estimate exists: the data are too few for these parameters."
            ) from None
        return top.theta + top.step, _Profile(likelihood)


class _Profile:
    """Profile-likelihood confidence intervals."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood

    def limit(
        self,
        widening: Floats,
        theta: Floats,
        covariance: Floats,
        index: int,
        side: int,
        z: float,
        normal: float,
    ) -> float:
        direction = side * covariance[index] / np.sqrt(covariance[index, index])
        steps = self._end(theta, direction, index, widening[index] * z)
        return float(theta[index] + steps * direction[index])

    def _end(self, theta: Floats, direction: Floats, held: int, z: float) -> float:
        pencil = self._likelihood.pencil
        if all(pencil.is_positive(theta + way * _FAR_FROM_THE_EDGE * direction) for way in (-1, 1)):
            return z
        found = {0.0: theta}

        def profile(steps: float) -> float:
            # Scaling keeps a precision positive definite, so it is the last start to try.
            near, target = (
                found[min(found, key=lambda t: abs(t - steps))],
                theta[held] + steps * direction[held],
            )
            tries = [near + (target - near[held]) / direction[held] * direction]
            tries += [
                np.where(np.arange(len(near)) == held, target, near),
                near * target / (near[held] or 1e-100),
            ]
            if (start := next(filter(pencil.is_positive, tries), None)) is None:
                return -np.inf
            top = _climb(self._likelihood, start, held)
            found[steps] = top.theta
            return top.value or 0

        return root_of_drop(profile, z)


def precision_graph(precision: Any, tolerance: float = 1e-10) -> Graph:
    """The conditional independence graph of a Gaussian field.

    Args:
        precision: The symmetric precision matrix Q: sparse, dense, or a data frame whose columns
            name the nodes.
        tolerance: Two sites are joined if their partial correlation exceeds this in magnitude.

    Returns:
        The graph. Its weights are the partial correlations, −Qᵢⱼ / √(QᵢᵢQⱼⱼ).

    Examples:
        >>> graph = mrf.precision_graph([[4, -1, 0], [-1, 4, 2], [0, 2, 4]])
        >>> graph.edges.tolist(), graph.weights.tolist()
        ([[0, 1], [1, 2]], [0.25, -0.5])
    """
    matrix = _symmetric(precision, "precision")
    if not (matrix.diagonal() > 0).all():
        raise ValueError("A precision matrix has a positive diagonal.")
    upper, roots = sparse.triu(matrix, 1, "coo"), np.sqrt(matrix.diagonal())
    partial = -upper.data / roots[upper.row] / roots[upper.col]
    kept = abs(partial) > tolerance
    return Graph(
        np.column_stack(upper.coords)[kept],
        getattr(precision, "columns", len(roots)),
        partial[kept],
    )


def _climb(likelihood: Likelihood, start: Floats, held: int | None = None) -> Point:
    """Maximise the likelihood by Newton's method, with the parameter `held` fixed at its start."""
    count = len(start)
    is_free = np.arange(count) != held

    def objective(phi: Floats, last: Point | None) -> Point:
        # No step goes more than four fifths of the way to a singular matrix.
        while last and not likelihood.pencil.is_positive(phi + (phi - last.theta) / 4):
            phi = (phi + last.theta) / 2
        value, gradient, information, _ = likelihood.slopes(phi, likelihood.regression(phi))
        # With missing sites, the observed information can be indefinite far from the maximum.
        if np.linalg.eigvalsh(information)[0] < 0:
            information = likelihood.pencil.traces(phi).second * likelihood.observations / 2
        information = information * (np.outer(is_free, is_free) | np.eye(count, dtype=bool))
        return Point(phi, gradient * is_free, information, value, "")

    return maximize(objective, start, StepMetric(np.zeros((count, count)), np.zeros(count)), 1.0)


def _room(pencil: Pencil, inside: Floats, direction: Floats) -> float:
    """How many times the direction can be added before the precision turns singular."""
    if pencil.is_positive(inside + 1e6 * direction):
        return np.inf
    low, high = 1e-9, 1e6
    for _ in range(24):
        middle = np.sqrt(low * high)
        low, high = (
            (middle, high) if pencil.is_positive(inside + middle * direction) else (low, middle)
        )
    return low


def _symmetric(given: Any, name: str) -> Any:
    matrix = sparse.csr_array(given if sparse.issparse(given) else np.asarray(given), dtype=float)
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    if not (is_square and (abs(matrix.data) < LARGEST_NUMBER).all()):
        raise ValueError(f'"{name}" must be a square matrix of finite numbers, none of them huge.')
    gaps = abs(matrix - matrix.T).tocoo()
    if gaps.nnz and gaps.data.max() > 1e-9 * abs(matrix.data).max():
        row, column = (int(indices[gaps.data.argmax()]) for indices in gaps.coords)
        raise ValueError(
            f'"{name}" is not symmetric: entries ({row}, {column}) and ({column}, {row}) differ.'
        )
    return (matrix + matrix.T) / 2 if gaps.nnz else matrix
