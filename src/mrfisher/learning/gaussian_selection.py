"""Which Gaussian variables are joined, by the graphical lasso and the extended BIC."""

import math

import numpy as np

from mrfisher.gaussian.network import GaussianNetwork
from mrfisher.gaussian.network_likelihood import Rows, require_variation
from mrfisher.gaussian.network_verbs import maximum, require_regular
from mrfisher.graphs import Graph
from mrfisher.learning.lasso import GraphicalLasso
from mrfisher.learning.selection import Arguments, Selection, pruned
from mrfisher.models.links import Link
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

_PENALTIES, _LEAST_SHARE = 100, 0.01
_ROUGH, _FINE, _CLOSE = 1e-3, 1e-7, 4
"""Tolerances as shares of the penalty; and how many edges' cost a rough score may be off by."""


def select_gaussian(names: list[str], values: Floats, arguments: Arguments, run: Run) -> Selection:
    require_variation(names, values)
    rows, size = Rows(values), values.shape[1]
    means, covariance = rows.moments(run.budget, 0.01 * size, 1e-5)
    scale = np.sqrt(np.diag(covariance))
    correlations = covariance / np.outer(scale, scale)
    np.fill_diagonal(correlations, 1)
    edge_cost = arguments.edge_cost(rows.count, size)
    penalty, precision, criterion = _on_path(correlations, rows.count, arguments, run)
    edges: Integers = np.argwhere(np.triu(precision, 1))
    if arguments.refit and arguments.penalty is None:

        def squares(site: int, near: Integers) -> Floats:
            own = np.append(near, site)
            inverse = np.linalg.inv(correlations[np.ix_(own, own)] + 1e-9 * np.eye(len(own)))
            shares = inverse[-1, :-1] ** 2 / (inverse[-1, -1] * np.diag(inverse)[:-1])
            return -rows.count * np.log1p(-shares.clip(max=1 - 1e-12))

        edges = pruned(edges, size, squares, edge_cost, run)
    network = GaussianNetwork(Graph.from_numbers(edges, range(size)))
    precision = precision if not arguments.refit else np.eye(size)
    theta = np.append(means, (precision / np.outer(scale, scale))[*network.cells.T])
    if arguments.refit:
        try:
            theta = maximum([(network, rows, Link.whole(len(theta)))], theta, run)[0]
        except NoEstimateError:
            if rows.count > size:
                require_regular(names, covariance, 1e-6)
            raise NoEstimateError(
                "These edges have no MLE. Use refit=False (--no-refit)."
            ) from None
    roots = np.sqrt(theta[size : 2 * size])
    strengths = -theta[2 * size :] / roots[network.graph.edges].prod(axis=1)
    return Selection(
        network.graph.edges, theta, strengths, penalty, None if arguments.refit else criterion
    )


def _on_path(
    correlations: Floats, rows: int, arguments: Arguments, run: Run
) -> tuple[float, Floats, float]:
    """The best penalty, its precision and its extended BIC (Foygel and Drton, 2010).

    Before a refit the choice is generous, since the penalty understates what an edge gains.
    """
    given = arguments.penalty
    edge_cost = math.log(rows) if arguments.refit else arguments.edge_cost(rows, len(correlations))

    def criterion(precision: Floats) -> float:
        sign, log_det = np.linalg.slogdet(precision)
        edges = np.count_nonzero(np.triu(precision, 1))
        return (
            rows * (np.vdot(precision, correlations) - log_det) + edge_cost * edges
            if sign > 0
            else np.inf
        )

    path = GraphicalLasso(correlations)
    penalties = max(path.penalty, 1e-12) * np.geomspace(1, _LEAST_SHARE, _PENALTIES)
    if given is not None:
        penalties = np.append(penalties[penalties > given][::8], given)
    least = np.linalg.eigvalsh(correlations)
    perfect = rows * (len(least) + np.log(least.clip(1e-300)).sum())
    kept: list[tuple[float, float, GraphicalLasso]] = []
    for done, penalty in enumerate(penalties.tolist()):
        progress.report("Following the lasso's path", done / len(penalties))
        run.budget.require("on the lasso's path")
        score = criterion(precision := path.at(penalty, _ROUGH * penalty))
        degree = np.count_nonzero(precision, axis=0).max()
        if arguments.refit and given is None and kept and degree > rows / 2:
            break
        best = min([score, *(own for own, _, _ in kept)]) if given is None else -np.inf
        kept = [own for own in kept if own[0] < best + _CLOSE * edge_cost]
        if given is not None or score <= best + _CLOSE * edge_cost:
            kept.append((score, penalty, path.copy()))
        # Even a perfect fit could not pay for so many edges.
        if (
            given is None
            and perfect + 0.9 * edge_cost * np.count_nonzero(np.triu(precision, 1)) > best
        ):
            break
    found = [(penalty, own.at(penalty, _FINE * penalty)) for _, penalty, own in kept]
    scores = [criterion(precision) for _, precision in found]
    best_place = int(np.argmax(np.less_equal(scores, min(scores) + 1e-6)))
    return *found[best_place], float(scores[best_place])
