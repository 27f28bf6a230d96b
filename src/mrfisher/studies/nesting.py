"""Whether two fits are to the same data, and one's model is a special case of the other's."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.model_data import DiscreteData, ModelData
from mrfisher.exact.choice import without_sampling
from mrfisher.graphs import Graph
from mrfisher.inference.questions import log_partition
from mrfisher.models.emission import Emission
from mrfisher.models.emissions import LabelNoise, NoNoise
from mrfisher.models.features import Features
from mrfisher.models.identifiability import information_at_zero
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.models.terms import Laid
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.digests import digest
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.execution import running

type Parts = Sequence[tuple[ModelData, Link]]

_ROUNDING = 1e-9


class Match(NamedTuple):
    """Positions of a part of the smaller model and of one of the larger that have data in common.

    Attributes:
        sites: The larger's number for each of the smaller's sites.
        is_whole: Whether they have just the same observations.
    """

    smaller: int
    larger: int
    sites: Integers
    is_whole: bool


class NotNested(Exception):
    pass


class NotLinear(Exception):
    """The smaller model holds one of the larger's parameters at a value other than 0."""


class OnBoundary(Exception):
    """The smaller model is only a limit of the larger, so the χ² law fails."""


def matches(smaller: Parts, larger: Parts) -> list[Match]:
    """Raises ValueError unless both hold the same observations, however they are grouped."""
    found, free = [], set(range(len(larger)))
    for place, (own, _) in enumerate(smaller):
        for other in sorted(free):
            sites, values = _sites(own, larger[other][0]), larger[other][0].values
            if own.values.shape == values.shape and _rows(own.values) == _rows(values[:, sites]):
                found.append(Match(place, other, sites, True))
                free.remove(other)
                break
    groups = defaultdict[Any, tuple[list[int], list[int]]](lambda: ([], []))
    unmatched = set(range(len(smaller))) - {match.smaller for match in found}
    for side, (parts, places) in enumerate([(smaller, unmatched), (larger, free)]):
        for place in sorted(places):
            groups[parts[place][0].values.shape[1:]][side].append(place)
    for ours, theirs in groups.values():
        first = smaller[ours[0]][0] if ours else None
        stacks = [[smaller[at][0] for at in ours], [larger[at][0] for at in theirs]]
        if not (first and theirs) or _all_rows(first, stacks[0]) != _all_rows(first, stacks[1]):
            raise ValueError(
                "These fits are not to the same data, so their likelihoods cannot be compared. "
                "Both need the same sites in the same order, and the same values, coding and gaps."
            )
        found += [
            Match(a, b, _sites(smaller[a][0], larger[b][0]), False) for a in ours for b in theirs
        ]
    return found


def embedding(smaller: Parts, larger: Parts, found: Sequence[Match]) -> Floats:
    """The matrix that takes the smaller model's θ to the larger's for the same distribution.

    Raises NotNested or OnBoundary if there is none. A Gaussian field counts by its coefficients and
    the weights of its precision's matrices.
    """
    equations, limits = [], []
    for match in found:
        (own, link), (other, other_link) = smaller[match.smaller], larger[match.larger]
        try:
            if not isinstance(other, DiscreteData):  # Its own covariates may be collinear.
                other_link = other_link._replace(
                    mixing=_within(other, other, other.model.graph.numbers)
                )
            equations.append((other_link, link.vector(_within(own, other, match.sites))))
        except OnBoundary as limit:
            limits.append(limit)
    if limits:
        raise limits[0]
    products = sum(link.matrix(np.eye(len(rows))) for link, rows in equations)
    right = sum(link.vector(rows.T) for link, rows in equations)
    matrix = np.linalg.lstsq(products, np.transpose(right))[0]
    for link, rows in equations:
        if (abs(link.own(matrix) - rows) > 1e-6 * abs(rows).max(axis=0) + _ROUNDING).any():
            raise NotNested
    return matrix


def _sites(own: ModelData, other: ModelData) -> Integers:
    """Variables go by their names if both models have the same, and otherwise by position."""
    first, second = own.model.graph, other.model.graph
    if isinstance(first, Graph) and isinstance(second, Graph) and {*first.nodes} == {*second.nodes}:
        position = {node: site for site, node in enumerate(second.nodes)}
        return np.array([position[node] for node in first.nodes])
    return second.numbers


def _rows(values: Floats) -> list[bytes]:
    return [row.tobytes() for row in np.nan_to_num(values.astype(float) + 0.0, nan=np.inf)]


def _all_rows(like: ModelData, parts: Sequence[ModelData]) -> list[bytes]:
    return sorted(row for part in parts for row in _rows(part.values[:, _sites(like, part)]))


def _within(own: ModelData, other: ModelData, sites: Integers) -> Floats:
    from scipy.linalg import block_diag

    if isinstance(own, DiscreteData) != isinstance(other, DiscreteData):
        raise NotNested
    if not (isinstance(own, DiscreteData) and isinstance(other, DiscreteData)):
        return block_diag(*_gaussian_within(own.model, other.model, sites))
    ours, theirs = own.emission, other.emission
    if own.field.states < other.field.states and not isinstance(ours, LabelNoise):
        _emission_within(ours, theirs, own.field.states)
        if not {*map(_scopes, own.field.features)} <= {*map(_scopes, other.field.features)}:
            raise NotNested
        raise OnBoundary("it has fewer classes")
    field = _field_within(own.field, other.field, sites)
    if isinstance(ours, NoNoise) and type(theirs) is LabelNoise:
        raise OnBoundary("its error rate is 0")
    return block_diag(field, _emission_within(ours, theirs, own.field.states))


def _scopes(part: Features) -> str:
    return digest((part.kind, part.scopes, part.weights))


def _emission_within(own: Emission, other: Emission, states: int) -> Floats:
    """A parameter that all classes share is named as each one's is, but for the class."""
    if type(own) is not type(other) or getattr(own, "df", 0) != getattr(other, "df", 0):
        raise NotNested
    names, wanted = own.names(states), other.names(states)
    same = [[name in (each, re.sub(r"\(\d+\)", "", each)) for name in names] for each in wanted]
    matrix = np.reshape(same, (len(wanted), len(names))).astype(float)
    # A correlation that the smaller lacks is 0 there, and a shape is the one that it was given.
    lacking = {
        each.split("[")[0].split("(")[0]
        for each, row in zip(wanted, same, strict=True)
        if not any(row)
    }
    if not matrix.any(axis=0).all() or lacking - {"correlation", "shape"}:
        raise NotNested
    if "shape" in lacking:
        raise NotLinear
    if getattr(own, "shape", None) != getattr(other, "shape", None):
        raise NotNested
    return matrix


def _field_within(own: Model, other: Model, sites: Integers) -> Floats:
    """The smaller's statistics as combinations of the larger's, if that leaves only a constant."""
    if own.states != other.states or not _has_same_zeros(own, other, sites):
        raise NotNested
    moved = [replace(part, scopes=sites[part.scopes].astype(np.int32)) for part in own.features]
    terms = [Laid(part, [""] * len(part.table)) for part in (*other.features, *moved)]
    both = Model(Graph([], len(sites)), own.states, terms).weighted(other.base)
    if not both.has_joint_zeros:
        return _combinations(information_at_zero(both), len(other.names))
    with running(0, 1, None, math.inf) as run:
        zeros = np.zeros(len(both.names))
        moments = without_sampling(both, zeros, math.inf, "elimination", math.inf, run)
    return _combinations(moments.covariance, len(other.names))


def _has_same_zeros(own: Model, other: Model, sites: Integers) -> bool:
    """If so, each base and their product all allow equally many labellings."""
    if own.base is None and other.base is None:
        return True
    ours, theirs = (model.at(np.zeros(len(model.names))) for model in (own, other))
    factors = ours.factors._replace(site=sites[ours.factors.site])
    moved = replace(theirs, unary=ours.unary[np.argsort(sites)], factors=factors)
    try:
        counts = [
            log_partition(each, "exact").value for each in (moved, theirs, theirs.times(moved))
        ]
    except ImpossibleError:
        return False
    return bool(np.ptp(counts) < _ROUNDING)


def _gaussian_within(own: Any, other: Any, sites: Integers) -> list[Floats]:
    if hasattr(own, "cells") or hasattr(other, "cells"):
        if type(own) is not type(other):
            raise NotNested
        keys = [np.sort(cells) @ [len(sites), 1] for cells in (other.cells, sites[own.cells])]
        if not np.isin(keys[1], keys[0]).all():
            raise NotNested
        return [np.eye(len(sites))[:, sites], 1.0 * np.equal.outer(*keys)]
    if hasattr(own, "response") or hasattr(other, "response"):
        return _latent_within(own, other, sites)
    # The precisions of two structures can span the same matrices, and still be different families.
    if len({getattr(model, "structure", None) for model in (own, other)} - {None}) > 1:
        raise NotNested
    columns = np.hstack([other.covariates[sites], own.covariates])
    matrices = [*(q[sites][:, sites] for q in other.pencils.matrices), *own.pencils.matrices]
    products = np.array([[(a * b).sum() for a in matrices] for b in matrices])
    return [
        _combinations(columns.T @ columns, other.covariates.shape[1]),
        _combinations(products, len(other.pencils.matrices)),
    ]


def _latent_within(own: Any, other: Any, sites: Integers) -> list[Floats]:
    fields = [getattr(model, "field", model) for model in (own, other)]
    kinds = [getattr(getattr(model, "response", None), "kind", "") for model in (own, other)]
    regression = _gaussian_within(fields[0], fields[1], sites)[0]
    matrices = fields[0].pencils.matrices[1] - fields[1].pencils.matrices[1][sites][:, sites]
    structures = own.structure, other.structure
    if matrices.nnz or (len(set(structures)) > 1 and structures != ("scaled", "bym2")):
        raise NotNested
    if kinds == ["", "normal noise"]:
        raise OnBoundary("it has no noise")
    if kinds[0] != kinds[1]:
        raise NotNested
    sizes, offsets = (
        [
            np.broadcast_to(own.response[at], len(sites)),
            np.broadcast_to(other.response[at], len(sites))[sites],
        ]
        for at in (1, 2)
    )
    is_used, shifts = sizes[0] > 0, offsets[0] - offsets[1]
    if (is_used != (sizes[1] > 0)).any():
        raise NotNested
    ratios = np.log(sizes[0][is_used] / sizes[1][is_used])
    if abs(ratios).max() > _ROUNDING and own.response.law.has_trials:
        raise NotNested
    if abs(shifts := shifts[is_used] + ratios).max() > _ROUNDING:  # A coefficient may supply it.
        columns = np.c_[other.covariates[sites][is_used], shifts]
        _combinations(columns.T @ columns, other.covariates.shape[1])
        if len(set(structures)) == 1:
            raise NotLinear
    if len(set(structures)) > 1:
        raise OnBoundary('its "rho" is 1')
    return [regression, np.eye(len(own.names) - own.covariates.shape[1])]


def _combinations(products: Floats, size: int) -> Floats:
    """The later vectors in terms of the first `size`, from the inner products of them all."""
    scale = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
    products = products / np.outer(scale, scale)
    weights = np.linalg.lstsq(products[:size, :size], products[:size, size:])[0]
    if (np.diag(products)[size:] - np.vecdot(weights.T, products[size:, :size]) > _ROUNDING).any():
        raise NotNested
    weights[abs(weights) < _ROUNDING] = 0
    return weights * scale[size:] / scale[:size, None]
