"""A network's pseudo-likelihood, as one regression for each variable with shared couplings.

Within it the variables are centred, which keeps the information well conditioned.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.linalg import cg

from mrfisher.estimators.newton import Unbounded, backtracked
from mrfisher.estimators.node_regression import NodeRegression, Slopes
from mrfisher.graphs.adjacency import adjacency
from mrfisher.models.networks import Network
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers, starts
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_MOST_STEPS, _SETTLED, _LONGEST_STEP = 80, 1e-7, 3.0
_VANISHING_GAIN, _LARGE_STEP = 1e-5, 0.3
_MOST_DENSE, _MOST_DOUBLE = 400, 2000
_MOST_LEVERAGE = 0.9


class NetworkPseudolikelihood:
    """Of (rows, variables) labels. Only those that are `usable` are predicted.

    Args:
        filled: The labels as predictors, if they have estimates in their gaps.
    """

    def __init__(
        self,
        network: Network,
        labels: Integers,
        usable: Booleans | None,
        run: Run,
        filled: Floats | None = None,
    ) -> None:
        self._network, self._run, self._labels = network, run, labels.T
        self._step = step = 1 + network.spins
        values = step * (labels if filled is None else filled).T.astype(float, "C") - network.spins
        means, cuts = values.mean(axis=1), starts(network.sizes - 1)
        self._centered, self._size = values - means[:, None], cuts[-1] + len(network.graph.edges)
        self.rows: list[Any] = [slice(None)] * len(means) if usable is None else list(usable.T)
        links = adjacency(network.graph.edges, len(means))
        self.neighbors = np.split(links.neighbor, links.start[1:-1])
        edges = np.split(cuts[-1] + links.edge, links.start[1:-1])
        self.places = [np.append(np.arange(*cuts[i : i + 2]), own) for i, own in enumerate(edges)]
        require_memory(60.0 * sum(len(own) ** 2 for own in self.places), "The pseudo-likelihood")
        # A threshold is its intercept less what the neighbours add on average.
        shifts = [
            np.outer(np.arange(1, size), np.append(np.zeros(size - 1), -means[near]))
            for size, near in zip(network.sizes, self.neighbors, strict=True)
        ]
        scales = np.where(np.arange(self._size) < cuts[-1], 1 / step, 1)
        self.to_theta = self._summed(shifts) + sparse.diags_array(scales)

    def node(self, site: int) -> NodeRegression:
        rows, levels = self.rows[site], self._network.sizes[site]
        predictors = self._centered[self.neighbors[site]][:, rows]
        return NodeRegression(predictors, self._labels[site, rows], levels, self._step)

    def maximum(self, penalty: float | Floats, is_firth: bool) -> tuple[Floats, list[Slopes], Any]:
        """The centred parameters, each variable's slopes there, and the sparse information."""
        point = np.zeros(self._size)
        ridge = self.to_theta.T @ sparse.diags_array(penalty + point) @ self.to_theta
        for site, places in enumerate(self.places):
            point[places] = self.node(site).independent()
        at = partial(self._at, ridge=ridge, is_firth=is_firth)
        value, slopes = at(point)
        spread = np.ptp(self._centered, axis=1).max()
        for _ in range(_MOST_STEPS):
            self._run.budget.require("before the pseudo-likelihood's maximum was found")
            gradient = self.joined([own.gradient for own in slopes]) - ridge @ point
            information = self._summed([own.information for own in slopes]) + ridge
            step = _solved(information, gradient)
            gain, length = gradient @ step, abs(step).max() * spread
            if gain < _VANISHING_GAIN and length > _LARGE_STEP:
                break
            if gain < _SETTLED * (1 + self._size / 10):
                return point + step, slopes, information
            step *= min(1, _LONGEST_STEP * self._network.states / length)
            point, value, slopes = backtracked(at, point, step, value, gradient @ step)
        raise Unbounded(self.to_theta @ step)

    def influences(self, slopes: list[Slopes], information: Any) -> tuple[Array, Array]:
        """Each row's (M, rows) part in the centred estimate, and the inverse information.

        A fit leaves its residuals too small, so they are scaled up by their leverage (MacKinnon
        and White, 1985).
        """
        kind = float if self._size <= _MOST_DOUBLE else np.float32
        rows = self._labels.shape[1]
        require_memory(20.0 * self._size * (self._size + rows / 2), "The errors of so many pairs")
        scores = np.zeros((self._size, rows), kind)
        for site, (node, own) in enumerate(zip(self._nodes(), slopes, strict=True)):
            chances = own.chances
            leverages = node.leverages(chances, own.information).sum(axis=0) / node.cuts
            misses = own.misses / np.sqrt(1 - leverages.clip(0, _MOST_LEVERAGE))
            where = self.places[site], self.rows[site]
            scores[where if isinstance(where[1], slice) else np.ix_(*where)] += node.scores(misses)
        inverse = _inverse(information.astype(kind).toarray())
        scores -= scores.mean(axis=1, keepdims=True)
        return inverse @ scores, inverse

    def joined(self, vectors: list[Floats]) -> Floats:
        return np.bincount(np.concatenate(self.places), np.concatenate(vectors), self._size)

    def _nodes(self) -> Iterator[NodeRegression]:
        return map(self.node, range(len(self.places)))

    def _at(self, point: Floats, ridge: Any, is_firth: bool) -> tuple[float, list[Slopes]]:
        pairs = zip(self._nodes(), self.places, strict=True)
        slopes = [node.at(point[places], is_firth) for node, places in pairs]
        return sum(own.value for own in slopes) - point @ (ridge @ point) / 2, slopes

    def _summed(self, blocks: list[Floats]) -> Any:
        """Each variable's block lies in the first rows, and all the columns, of its places."""
        pairs = list(zip(self.places, blocks, strict=True))
        rows = np.concatenate([at[: len(own)].repeat(len(at)) for at, own in pairs])
        columns = np.concatenate([np.tile(at, len(own)) for at, own in pairs])
        entries = np.concatenate([own.ravel() for own in blocks])
        return sparse.csr_array((entries, (rows, columns)), (self._size,) * 2)


def _solved(information: Any, gradient: Floats) -> Floats:
    diagonal = information.diagonal() + 1e-30
    if len(gradient) <= _MOST_DENSE:
        return np.linalg.solve(information.toarray() + np.diag(1e-12 * diagonal), gradient)
    return cg(information, gradient, rtol=1e-4, maxiter=2000, M=sparse.diags_array(1 / diagonal))[0]


def _inverse(matrix: Array) -> Array:
    """By Cholesky's method, in place. A flat direction raises Unbounded."""
    factorize, invert = get_lapack_funcs(["potrf", "potri"], [matrix])
    diagonal = np.diag(matrix).copy()
    root, failure = factorize(matrix.T, overwrite_a=True)
    if failure or (np.diag(root) ** 2 < 1e-10 * diagonal).any():
        flat = failure - 1 if failure else np.argmin(np.diag(root) ** 2 / diagonal)
        raise Unbounded(1.0 * (np.arange(len(matrix)) == flat))
    upper = invert(root, overwrite_c=True)[0]
    upper += np.triu(upper, 1).T
    return upper.T
