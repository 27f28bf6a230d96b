"""`fit` for a network by its pseudo-likelihood, with or without Firth's penalty."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mrfisher.estimators.blocks import ENOUGH_BLOCKS, Blocks
from mrfisher.estimators.existence import unbounded_error
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.goodness_of_fit import (
    FitCheck,
    drift_tests,
    network_departures,
    score_test,
    verdict,
)
from mrfisher.estimators.newton import Unbounded
from mrfisher.estimators.node_regression import Slopes
from mrfisher.estimators.result import Fit
from mrfisher.models.networks import Network
from mrfisher.runtime.arrays import Array

if TYPE_CHECKING:
    from mrfisher.estimators.network_pseudolikelihood import NetworkPseudolikelihood


def has_enough_rows(fitting: Fitting) -> bool:
    """Whether this is a network whose rows' scatter can show the errors."""
    if not isinstance(fitting.model, Network):
        return False
    usable = fitting.usable
    rows = len(fitting.observed.labels) if usable is None else usable.sum(axis=0).min()
    return bool(rows >= ENOUGH_BLOCKS)


def by_node_regressions(fitting: Fitting, is_firth: bool, check: bool) -> Fit:
    # It needs SciPy's sparse algebra, which is slow to import.
    from mrfisher.estimators.network_pseudolikelihood import NetworkPseudolikelihood

    network, penalty = fitting.model, fitting.penalty
    assert isinstance(network, Network)
    pseudo = NetworkPseudolikelihood(network, fitting.observed.labels, fitting.usable, fitting.run)
    try:
        point, slopes, information = pseudo.maximum(penalty, is_firth)
        influences, inverse = pseudo.influences(slopes, information)
    except Unbounded as failure:
        direction = failure.direction
        raise unbounded_error(
            network.names, 1 + 0 * direction, direction, "pseudolikelihood"
        ) from None
    found = _check(fitting, pseudo, slopes, influences) if check else None
    to_theta = pseudo.to_theta.astype(inverse.dtype)
    influences = to_theta @ influences
    covariance = influences @ influences.T
    if penalty:
        root = to_theta @ (to_theta @ inverse).T
        covariance += penalty * root @ root.T
    if is_firth:
        # Where a cell is empty no row shows the error, so it is at least the regressions' own.
        least = (to_theta * (to_theta @ inverse)).sum(axis=1)
        np.fill_diagonal(covariance, np.maximum(np.diag(covariance), least))
    method = (
        ("firth", "pseudo-likelihood, sandwich") if is_firth else ("pseudolikelihood", "sandwich")
    )
    result = fitting.result(
        *method, pseudo.to_theta @ point, covariance.astype(float, copy=False), check=found
    )
    return replace(result, robust_stderr=result.stderr) if found and not found.passed else result


def _check(
    fitting: Fitting, pseudo: NetworkPseudolikelihood, slopes: list[Slopes], influences: Array
) -> FitCheck:
    """Score tests of terms that the network lacks, allowing for those that were fitted."""
    seen, graph = fitting.observed, fitting.model.graph
    blocks = Blocks(len(seen.labels), 1, 0 * graph.numbers)
    sizes = drift_tests(fitting.model, influences, blocks)
    for finding, extra in network_departures(graph, seen.labels, seen.missing).items():
        sums, shared, whole = np.zeros(blocks.count), [], 0.0
        for site, own in enumerate(slopes):
            node, rows = pseudo.node(site), pseudo.rows[site]
            scores = extra[rows, site] * (node.values @ own.misses)
            sums[rows] += scores
            whole += scores @ scores
            gaps = node.values[:, None] - node.values @ own.chances
            shared.append(node.total(own.chances * gaps * extra[rows, site]))
        sums -= pseudo.joined(shared).astype(influences.dtype) @ influences
        sizes |= score_test(finding, sums, whole)
    return verdict(sizes, blocks)
