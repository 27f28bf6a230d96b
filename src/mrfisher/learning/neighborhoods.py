"""Which binary or ordinal variables are joined, by a lasso for each (van Borkulo et al., 2014)."""

import math
from functools import partial

import numpy as np

from mrfisher.estimators.network_pseudolikelihood import NetworkPseudolikelihood
from mrfisher.estimators.newton import backtracked
from mrfisher.estimators.node_regression import NodeRegression, Slopes, wald_squares
from mrfisher.gaussian.network_likelihood import Rows, require_variation
from mrfisher.graphs import Graph
from mrfisher.learning.lasso import Workspace, lasso
from mrfisher.learning.selection import Arguments, Selection, pruned
from mrfisher.models.networks import Network
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

RIDGE = 0.01
"""It keeps a refitted coupling finite where a cell is empty."""
_WORTH_THREADS = 500_000
_PENALTIES, _MOST_STEPS, _SETTLED = 100, 50, 1e-6
_PATIENCE, _HOPELESS = 5, 6
"""The path ends once its score has stayed so long, and by so many edges' cost, above the best."""
_SLIGHT, _STEPS_LEFT = 0.25, 30
"""It also ends if the penalty is far below the noise, and so many more such gains would not do."""


class Items:
    """(rows, variables) labels with −1 in the gaps. In `filled`, those are estimated."""

    def __init__(self, labels: Integers, sizes: Integers, run: Run) -> None:
        self.labels, self.sizes, self.seen = labels, sizes, labels >= 0
        self.filled = np.where(self.seen, labels, np.nan)
        require_variation(list(map(str, range(len(sizes)))), self.filled)
        if not self.seen.all():
            rows = Rows(self.filled)
            means, covariance = rows.moments(run.budget, 0.1 * len(sizes), 1e-3)
            covariance += np.diag(np.diag(covariance)) * 0.1 * len(sizes) / rows.count
            self.filled = means + rows.completed(means, np.linalg.inv(covariance))[0]
        self.means, self.deviations = self.filled.mean(axis=0), self.filled.std(axis=0)
        self.scaled = np.ascontiguousarray(((self.filled - self.means) / self.deviations).T)
        self.single = self.scaled.astype(np.float32)

    def regression(self, site: int, near: Integers) -> NodeRegression:
        rows = slice(None) if self.seen[:, site].all() else self.seen[:, site]
        return NodeRegression(self.scaled[near][:, rows], self.labels[rows, site], self.sizes[site])

    def slopes(self, site: int, residuals: Floats) -> Floats:
        """Of the log-likelihood, in the weight of every other variable."""
        padded = np.zeros(len(self.seen), np.float32)
        padded[self.seen[:, site]] = residuals
        return np.where(np.arange(len(self.sizes)) == site, 0, self.single @ padded)


def select_by_nodes(sizes: Integers, labels: Integers, arguments: Arguments, run: Run) -> Selection:
    items, size = Items(labels, sizes, run), len(sizes)
    task = partial(_on_path, items, arguments, run)
    if labels.size < _WORTH_THREADS:
        found = list(map(task, range(size)))
    else:
        found = run.spread(task, range(size), "Selecting neighbours")
    weights = np.array([slopes for _, slopes in found]) / items.deviations
    is_kept = (weights != 0) | (weights.T != 0) if arguments.refit else weights * weights.T != 0
    edges: Integers = np.argwhere(np.triu(is_kept))
    if not arguments.refit:
        couplings = (weights + weights.T)[*edges.T] / 2
        shifts = weights @ items.means
        thresholds = [
            cuts - np.arange(1, len(cuts) + 1) * shifts[i] for i, (cuts, _) in enumerate(found)
        ]
        return Selection(
            edges, np.concatenate([*thresholds, couplings]), couplings, arguments.penalty
        )

    def squares(site: int, near: Integers) -> Floats:
        node = items.regression(site, near)
        theta = np.append(found[site][0], found[site][1][near])
        theta = _maximum(node, theta, np.zeros(len(theta)), True)
        return wald_squares(theta[node.cuts :], node.at(theta).information)

    if arguments.penalty is None:
        edges = pruned(edges, size, squares, arguments.edge_cost(len(labels), size), run)
    network = Network(Graph.from_numbers(edges, range(size)), False, sizes)
    pseudo = NetworkPseudolikelihood(network, labels, items.seen, run, items.filled)
    ridge = np.repeat([0, RIDGE], [int((sizes - 1).sum()), len(edges)])
    theta = pseudo.to_theta @ pseudo.maximum(ridge, False)[0]
    return Selection(
        network.graph.edges, theta, theta[len(theta) - len(edges) :], arguments.penalty
    )


def _on_path(items: Items, arguments: Arguments, run: Run, site: int) -> tuple[Floats, Floats]:
    """The intercepts and the standardised weights with the best extended BIC, on glmnet's path."""
    size, near = len(items.sizes), np.empty(0, int)
    node = items.regression(site, near)
    rows, cuts, weights = len(node.labels), node.independent(), np.zeros(size)
    edge_cost = math.log(rows) + 2 * arguments.gamma * math.log(max(size - 1, 1))
    slopes = items.slopes(site, node.labels - node.labels.mean())
    penalties = abs(slopes).max() * np.geomspace(1, 1e-4 if rows >= size - 1 else 0.01, _PENALTIES)
    if arguments.penalty is not None:
        penalties = np.append(
            penalties[penalties > rows * arguments.penalty][::4], rows * arguments.penalty
        )
    best, lowest, idle, value = (cuts, weights), np.inf, 0, -np.inf
    slight = _SLIGHT * node.labels.std() * math.sqrt(rows * edge_cost)
    for penalty in penalties.tolist():
        run.budget.require("on the lasso's path")
        before = value
        is_active, joins = weights != 0, abs(slopes) > 0.9 * penalty
        while True:
            near = np.flatnonzero(is_active := is_active | joins)
            node = items.regression(site, near)
            costs = np.append(0 * cuts, np.full(len(near), penalty * (1 + 1e-6)))
            theta = _maximum(node, np.append(cuts, weights[near]), costs)
            cuts, weights = theta[: node.cuts], np.bincount(near, theta[node.cuts :], size)
            value, chances = node.chances(theta)
            slopes = items.slopes(site, node.labels - node.values @ chances)
            if not (joins := ~is_active & (abs(slopes) > penalty)).any():
                break
        score = edge_cost * np.count_nonzero(weights) - 2 * value
        if score < lowest or arguments.penalty is not None:
            best, lowest = (cuts, weights), score
        is_spent = penalty < slight and score - _STEPS_LEFT * (value - before) > lowest
        idle = idle + 1 if is_spent or score > lowest + _HOPELESS * edge_cost else 0
        if arguments.penalty is None and (
            idle >= _PATIENCE or np.count_nonzero(weights) * edge_cost > lowest
        ):
            break
    return best


def _maximum(node: NodeRegression, theta: Floats, costs: Floats, is_firth: bool = False) -> Floats:
    """By proximal Newton steps, each a lasso."""

    def at(theta: Floats) -> tuple[float, Slopes]:
        slopes = node.at(theta, is_firth)
        return slopes.value - float(costs @ abs(theta)), slopes

    value, slopes = at(theta)
    for _ in range(_MOST_STEPS):
        moved, matrix = theta.copy(), slopes.information + 1e-8 * np.eye(len(theta))
        lasso(matrix, slopes.gradient.copy(), moved, costs, 1e-4, Workspace.of(len(theta)))
        # Newton's error is about the square of its step.
        if ((step := moved - theta) @ matrix @ step) ** 2 < _SETTLED * len(node.labels):
            return moved
        theta, value, slopes = backtracked(at, theta, step, value)
    return theta
