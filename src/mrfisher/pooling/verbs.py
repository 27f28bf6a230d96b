"""What `bound`, `bayesian_bound`, `sample` and `fit` do for pooled models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfisher.bounds.prior_average import averages
from mrfisher.data.observed import shared_coding
from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators import acceptance
from mrfisher.estimators.fit import METHODS, methods_of
from mrfisher.estimators.method import Method
from mrfisher.estimators.model_data import DiscreteData, ModelData, with_data
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.family import Draws, Family
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.pooling import fitting
from mrfisher.pooling.family import Pooled
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError
from mrfisher.runtime.execution import Run


@compute_moments.register(Pooled)
def _moments(pooled: Pooled, theta: Floats, request: Request, run: Run) -> Moments:
    found = []
    for index, (model, link, _) in enumerate(pooled.parts):
        try:
            with progress.step(index, len(pooled.parts)):
                found.append(compute_moments(model, link.own(theta), request, run))
        except (ConvergenceError, OutOfReachError) as error:
            raise type(error)(f"For {model.describe()}: {error}") from None
    total = _total(found, [part.link for part in pooled.parts])
    constant = np.sum([part.constant for part in pooled.parts], axis=0)
    log_c = None if total.log_c is None else total.log_c + float(constant @ theta)
    return replace(total, mean=total.mean + constant, log_c=log_c)


def _total(found: Sequence[Moments], links: Sequence[Link]) -> Moments:
    lifted = [
        (
            link.vector(own.mean),
            link.absolute.vector(own.mean_error) ** 2,
            link.matrix(own.covariance),
            link.absolute.matrix(own.error_limit),
            link.matrix(own.covariance if own.complete is None else own.complete),
        )
        for own, link in zip(found, links, strict=True)
    ]
    mean, squares, covariance, limit, complete = (np.sum(o, 0) for o in zip(*lifted, strict=True))
    logs: list[Any] = [own.log_c for own in found]
    return Moments(
        "; ".join(dict.fromkeys(own.method for own in found)),
        mean,
        np.sqrt(squares),
        covariance,
        np.concatenate([link.matrix(o.deviations) for o, link in zip(found, links, strict=True)]),
        limit,
        None if None in logs else sum(logs),
        complete=complete if any(own.complete is not None for own in found) else None,
    )


@averages.register(Pooled)
def _averages(
    pooled: Pooled, priors: list[Any], added: Floats, request: Request, run: Run
) -> Iterator[Moments]:
    """Each model searches for its own ridges of information."""
    if any(part.link.mixing is not None for part in pooled.parts):
        raise ValueError(
            "The van Trees bound needs each pooled model to tell its own parameters apart. A "
            "covariate that is constant within a group does not."
        )
    streams = [
        averages(model, [priors[at] for at in link.where], link.own(added), request, run)
        for model, link, _ in pooled.parts
    ]
    latest = list(map(next, streams))
    while True:
        yield _total(latest, pooled.links)
        if not any(newer := [next(stream, None) for stream in streams]):
            return
        latest = [new or old for new, old in zip(newer, latest, strict=True)]


@draw_data.register(Pooled)
def _draw(pooled: Pooled, theta: Floats, size: int, method: str, run: Run) -> Draws:
    links = [part.link for part in pooled.parts]
    own = [draw_data(model, link.own(theta), size, method, run) for model, link, _ in pooled.parts]
    return Draws(
        [draws.data for draws in own],
        lambda: np.sum([link.vector(d.scores()) for d, link in zip(own, links, strict=True)], 0),
    )


@with_data.register(Pooled)
def _with_data(
    pooled: Pooled, data: Any, coding: Sequence[Any] | None
) -> list[tuple[ModelData, Link]]:
    listed, found = pooled.listed(data), []
    coded = [
        (field, own) for m, own in zip(pooled.models, listed, strict=True) if (field := _coded(m))
    ]
    if coding is not None and not coded:
        raise ValueError("coding is for data that are labels.")
    codings = shared_coding(coded) if coding is None else {m.states: coding for m, _ in coded}
    for place, (model, part, own) in enumerate(
        zip(pooled.models, pooled.parts, listed, strict=True)
    ):
        try:
            ((checked, _),) = with_data(
                model, own, codings.get(model.states) if _coded(model) else None
            )
        except ValueError as error:
            raise ValueError(f"In {pooled.titles[place]}: {error}") from None
        if isinstance(checked, DiscreteData) and isinstance(part.model, Model):
            checked = replace(checked, model=part.model, field=part.model)
        found.append((checked, part.link))
    return found


def _coded(model: Family) -> Model | None:
    """The field, if its data are labels."""
    has_labels = isinstance(getattr(model, "emission", LabelNoise()), LabelNoise)
    return model.label_model if has_labels else None


@methods_of.register(Pooled)
def _methods(pooled: Pooled) -> Mapping[str, Method]:
    if all(model.label_model for model in pooled.models):
        methods = {"mle": Method(fitting.by_likelihood, METHODS["mle"].arguments)}
        if all(isinstance(model, Model) for model in pooled.models):
            methods["pseudolikelihood"] = Method(fitting.by_pseudolikelihood, ("penalty",))
        for name in acceptance.METHODS:
            methods[name] = Method(partial(fitting.by_posterior, name), METHODS[name].arguments)
        return methods
    if not all(map(methods_of, pooled.models)):
        return {}
    from mrfisher.gaussian.network import GaussianNetwork
    from mrfisher.gaussian.network_verbs import fit_networks
    from mrfisher.pooling.gaussian import fit_joined

    if all(isinstance(model, GaussianNetwork) for model in pooled.models):
        return {"mle": Method(fit_networks, ())}
    return {"mle": Method(fit_joined, ("engine", "reml"))}
