"""True errors for the pseudo-likelihood. Those of a plain logistic regression are too small."""

from dataclasses import replace

import numpy as np

from mrfisher.estimators.blocks import ENOUGH_BLOCKS, Blocks, blocks_of, scatter
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_MOST_FAILURES = 0.1
_SIMULATIONS = 400
_MOST_LINKED = 0.1
"""The scores add up to 0, which takes about this share of their variance if so many pairs of them
are linked. On a complete graph it takes all."""
_LEAST_SHARE = 0.4
"""Of the plain regression's variance. An external field's true share can be under 0.1, so a smaller
one is trusted too if it exceeds its own noise."""


def godambe(bread: Floats, meat: Floats, penalty: float | Floats = 0) -> Floats:
    """The sandwich H⁻¹ J H⁻¹ of Godambe (1960), from H⁻¹ and the variance J of the gradient.

    A penalty adds to J as a prior would, or a parameter that only it holds would seem well known.
    """
    return bread @ (meat + penalty * np.eye(len(meat))) @ bread.T


def robust_errors(bread: Floats, meat: Floats, stderr: Floats) -> Floats:
    """Those of the sandwich, and never less than the model's own."""
    return np.maximum(np.sqrt(np.diag(godambe(bread, meat))), stderr)


def from_data(pseudo: Pseudolikelihood, point: Point, penalty: float) -> Floats | None:
    """The sandwich with J measured in the data; None if they cannot show it.

    Under the model, the scores of two sites are uncorrelated unless they share a factor. Scores
    are multiplied by H⁻¹ first, so that the noise of each variance can be judged.
    """
    graph, observations = pseudo.model.graph, len(pseudo.labels)
    bread, pairs = point.covariance, pseudo.model.interactions
    if observations >= ENOUGH_BLOCKS and (blocks := blocks_of(graph, observations)):
        influences = bread @ block_scores(pseudo, point.theta, blocks)
        covariance, noise = scatter(influences), (influences**4).sum(axis=1)
    elif graph.size + 2 * len(pairs) > _MOST_LINKED * observations * graph.size**2:
        return None
    else:
        covariance, noise = _linked_products(pseudo, point)
    covariance += godambe(bread, 0 * bread, penalty)
    least = np.minimum(_LEAST_SHARE * np.diag(bread), np.sqrt(noise))
    return covariance if (np.diag(covariance) > least).all() else None


def _linked_products(pseudo: Pseudolikelihood, point: Point) -> tuple[Floats, Floats]:
    """The sum of products of linked sites' influences, and the variance of its diagonal.

    That takes the products as independent, which overstates it about 4 times where they cancel.
    """
    count = len(point.theta)
    require_memory(24.0 * count * pseudo.labels.size, "The sandwich")
    scores = np.zeros((count, pseudo.model.graph.size, len(pseudo.labels)))
    for patch, own in pseudo.scores(point.theta):
        scores[np.ix_(patch.parameters, patch.sites)] = own.swapaxes(1, 2)
    scores = np.tensordot(point.covariance, scores, 1)
    first, second = (
        scores.take(sites, axis=1).reshape(count, -1) for sites in pseudo.model.interactions.T
    )
    cross, flat = first @ second.T, scores.reshape(count, -1)
    squares, products = flat * flat, np.multiply(first, second, out=first)
    noise = np.vecdot(squares, squares) + 4 * np.vecdot(products, products)
    return flat @ flat.T + cross + cross.T, noise


def simulated(pseudo: Pseudolikelihood, theta: Floats, penalty: float, run: Run) -> Floats:
    """The sandwich with both parts from data that are simulated at θ."""
    information, meat = _simulated_parts(pseudo, theta, run)
    bread = Point(theta, 0 * theta, information, None, "").penalized(penalty).covariance
    return godambe(bread, meat, penalty)


def gradient_variance(pseudo: Pseudolikelihood, point: Point, run: Run) -> Floats:
    """J alone: from the data if they can show it, and otherwise by simulation."""
    # Any invertible H would do, and these data alone may leave some direction flat.
    ridge = 1e-3 * np.diag(point.information) + 1e-6 * pseudo.model.largest_changes**2
    firm = replace(point, information=point.information + np.diag(ridge))
    if (covariance := from_data(pseudo, firm, 0)) is None:
        return _simulated_parts(pseudo, point.theta, run)[1]
    return firm.information @ covariance @ firm.information


def _simulated_parts(pseudo: Pseudolikelihood, theta: Floats, run: Run) -> tuple[Floats, Floats]:
    points = [
        Pseudolikelihood(pseudo.model, labels, pseudo.missing).at(theta)
        for labels in _replicas(pseudo, theta, _SIMULATIONS, run)
    ]
    gradients = np.array([point.gradient for point in points])
    information = np.mean([point.information for point in points], axis=0)
    return information, gradients.T @ gradients / len(points)


def _replicas(pseudo: Pseudolikelihood, theta: Floats, count: int, run: Run) -> list[Integers]:
    from mrfisher.engines.draws import draw_labels

    fields = draw_labels(pseudo.model, theta, count * len(pseudo.labels), "monte-carlo", run)
    return list(fields.astype(np.uint8).reshape(count, *pseudo.labels.shape))


def block_scores(pseudo: Pseudolikelihood, theta: Floats, blocks: Blocks) -> Floats:
    """The (parameters, blocks) parts of the gradient."""
    sums = np.zeros((len(theta), blocks.count))
    for patch, scores in pseudo.scores(theta):
        sums[patch.parameters] += blocks.sums(scores, patch.sites)
    return sums


def bootstrap(
    pseudo: Pseudolikelihood, theta: Floats, penalty: float, replicates: int, run: Run
) -> tuple[Floats, int]:
    """The covariance of estimates from data simulated at θ, and how many had no estimate."""

    def refit(labels: Integers) -> Floats | None:
        try:
            replica = Pseudolikelihood(pseudo.model, labels, pseudo.missing)
            point = replica.maximum(penalty, theta)
        except Unbounded:
            return None
        return point.theta + point.step

    replicas = _replicas(pseudo, theta, replicates, run)
    estimates = [e for e in run.spread(refit, replicas, "Bootstrap") if e is not None]
    failures = replicates - len(estimates)
    if failures > _MOST_FAILURES * replicates:
        raise ConvergenceError(
            f"{failures} of {replicates} simulated data sets had no estimate, so these data are "
            "too few for a standard error. Fit with penalty=1.0."
        )
    return np.atleast_2d(np.cov(np.transpose(estimates))), failures
