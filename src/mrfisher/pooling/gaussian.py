"""Pooled Gaussian fields are one such field, on the union of their graphs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.intervals import Limit
from mrfisher.estimators.method import Options
from mrfisher.estimators.model_data import with_data
from mrfisher.estimators.result import Fit
from mrfisher.gaussian.car import Autoregression
from mrfisher.gaussian.family import GaussianField
from mrfisher.gaussian.linear import Gaussian
from mrfisher.graphs import Graph
from mrfisher.pooling.family import Pooled
from mrfisher.runtime.arrays import starts
from mrfisher.runtime.execution import Run


def fit_joined(pooled: Pooled, data: Any, options: Options, run: Run) -> Fit:
    if len({type(model) for model in pooled.models}) > 1:
        raise ValueError(
            "A Gaussian field can be fitted together only with others of its kind, since it shares "
            "no parameter with the rest. Fit each kind on its own."
        )
    stacks = [part.values[..., 0] for part, _ in with_data(pooled, data, options.coding)]
    count = math.gcd(*map(len, stacks))
    copies = [
        m for m, own in zip(pooled.models, stacks, strict=True) for _ in range(len(own) // count)
    ]
    whole = joined(copies)
    values = np.hstack([own.reshape(count, -1) for own in stacks])
    found = methods_of(whole)["mle"].estimate(whole, values, options, run)
    order = [whole.names.index(name) for name in pooled.names]
    return replace(
        found,
        names=pooled.names,
        model=pooled.describe(),
        theta=found.theta[order],
        stderr=found.stderr[order],
        covariance=found.covariance[np.ix_(order, order)],
        monte_carlo_error=found.monte_carlo_error[order],
        _profile=found._profile and partial(_reordered, found._profile, order),
    )


def joined(models: Sequence[Any]) -> GaussianField:
    """With the sites of one model after those of another."""
    sizes = [model.graph.size for model in models]
    if isinstance(models[0], Gaussian):
        own = [dict(zip(model.names, model.pencils.matrices, strict=True)) for model in models]
        names = list(dict.fromkeys(name for model in models for name in model.names))
        blocks = [
            [part.get(name, sparse.csr_array((n, n))) for part, n in zip(own, sizes, strict=True)]
            for name in names
        ]
        return Gaussian([sparse.block_diag(each, "csr") for each in blocks], names)
    firsts, covariates = starts(sizes), dict[str, Any]()
    for model, first in zip(models, firsts, strict=False):
        for name, column in zip(model.names, model.covariates.T, strict=False):
            covariates.setdefault(name, np.zeros(firsts[-1]))[first : first + len(column)] = column
    links = sparse.block_diag([model.links for model in models], "csr")
    if len({model.structure for model in models}) > 1:
        raise ValueError("Pooled autoregressions need the same structure.")
    weights = None
    if any(model.weights is not None for model in models):
        each = (np.ones(m.graph.size) if m.weights is None else m.weights for m in models)
        weights = np.concatenate(list(each))
    return Autoregression(Graph(links), covariates, models[0].structure, weights).checked()


def _reordered(limit: Limit, order: list[int], index: int, *rest: Any) -> float:
    return limit(order[index], *rest)
