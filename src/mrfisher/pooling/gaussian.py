"""Pooled Gaussian fields are one such field, on the union of their graphs."""

import math
from collections.abc import Iterable, Sequence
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
from mrfisher.gaussian.car import field_on
from mrfisher.gaussian.linear import Gaussian
from mrfisher.graphs import Graph
from mrfisher.pooling.family import Pooled
from mrfisher.runtime.arrays import Floats, starts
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
        robust_stderr=None if found.robust_stderr is None else found.robust_stderr[order],
        monte_carlo_error=found.monte_carlo_error[order],
        _profile=found._profile and partial(_reordered, found._profile, order),
    )


def joined(models: Sequence[Any]) -> Any:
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
    fields = [getattr(model, "field", model) for model in models]
    for model, first in zip(fields, firsts, strict=False):
        for name, column in zip(model.names, model.covariates.T, strict=False):
            covariates.setdefault(name, np.zeros(firsts[-1]))[first : first + len(column)] = column
    links = sparse.block_diag([model.links for model in fields], "csr")
    responses: list[Any] = [getattr(model, "response", None) for model in models]
    if len({model.structure for model in models}) > 1:
        raise ValueError("Pooled autoregressions need the same structure.")
    if len({own and own.kind for own in responses}) > 1:
        raise ValueError("Pooled latent fields need the same kind of response.")

    def whole(parts: Iterable[Any]) -> Floats:
        return np.concatenate(list(map(np.broadcast_to, parts, sizes, strict=True)))

    weights, response = None, responses[0]
    if any(model.weights is not None for model in fields):
        weights = whole(1.0 if model.weights is None else model.weights for model in fields)
    if response:
        response = response._replace(
            sizes=whole(own.sizes for own in responses),
            offsets=whole(own.offsets for own in responses),
        )
    return field_on(
        Graph(links), covariates, models[0].structure, weights, response=response
    ).checked()


def _reordered(limit: Limit, order: list[int], index: int, *rest: Any) -> float:
    return limit(order[index], *rest)
