"""Find parameters that no data can tell apart.

They exist when some combination of the statistics is constant. That does not depend on θ, so it
is settled exactly at θ = 0, where labels are independent and uniform, before any sampling.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfisher.graphs import Lattice
from mrfisher.models.family import Family
from mrfisher.models.features import Features
from mrfisher.models.model import Model, per_model
from mrfisher.models.networks import Network
from mrfisher.models.terms import Agreement, Term
from mrfisher.runtime.arrays import Array, Booleans, Floats
from mrfisher.runtime.errors import NotIdentifiableError
from mrfisher.runtime.resources import require_memory

_ROUNDING = 1e-12


def require_identifiable(model: Family) -> None:
    """Raise NotIdentifiableError, naming the parameters at fault, unless all can be known."""
    if not isinstance(model, Model) or isinstance(model, Network):
        return  # Another family's engine finds that out, and a network always is.
    information = information_at_zero(model)
    scale = np.sqrt(np.diag(information))
    if not scale.all():
        names = [name for name, size in zip(model.names, scale, strict=True) if not size]
        raise NotIdentifiableError(
            f"{_listed(names)} cannot be identified on {model.graph.describe()}: the statistic "
            "is the same for every labelling,"
            " as when a term covers no edge. Remove the term or change the graph.",
            names,
        )
    weighted = any(term.weights is not None for term in model.terms)
    cause = (
        "cannot be told apart: a combination of their statistics is the same for every labelling"
    )
    require_full_rank(
        information,
        model.names,
        cause,
        ", or centre weights that vary little about a large mean" * weighted,
    )


def require_full_rank(products: Floats, names: Sequence[str], cause: str, advice: str = "") -> None:
    """Raise NotIdentifiableError, naming the columns at fault, if a Gram matrix is singular."""
    scale = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
    values, vectors = np.linalg.eigh(products / np.outer(scale, scale))
    flat = vectors[:, values < _ROUNDING * values.max(initial=1)]
    if flat.size:
        shares = np.linalg.norm(flat, axis=1)
        names = [name for name, share in zip(names, shares, strict=True) if share > 1e-6]
        raise NotIdentifiableError(
            f"{_listed(names)} {cause}. Remove {flat.shape[1]} of them{advice}.", names
        )


@per_model
def information_at_zero(model: Model) -> Floats:
    """Cov[Φ] at θ = 0, from the expansion of Φ in orthonormal products of single-site contrasts."""
    if model.base is not None:
        return _by_expansion(model.features, model.states, model.base.unary > -np.inf)
    if (shared := _shared_edges(model, model.terms)) is not None:  # No edge need be listed.
        return shared * (model.states - 1) / model.states**2
    if all(part.kind != "table" for part in model.features):
        return _of_counts_and_agreements(model)
    return _by_expansion(model.features, model.states)


def _of_counts_and_agreements(model: Model) -> Floats:
    """The two kinds are uncorrelated, and the states only scale what the weights give."""
    parts, states = model.features, model.states
    is_count = np.array([part.kind == "count" for part in parts])
    information = np.zeros((len(parts), len(parts)))
    if counts := [part for part in parts if part.kind == "count"]:
        weights = np.array([part.scope_weights for part in counts])
        tables = np.concatenate([part.table for part in counts]) - 1 / states
        information[np.ix_(is_count, is_count)] = weights @ weights.T * (tables @ tables.T) / states
    if pairs := [replace(p, table=np.eye(2)[None]) for p in parts if p.kind == "agreement"]:
        shared = _shared_edges(model, [model.terms[at] for at in np.flatnonzero(~is_count)])
        shared = 4 * _by_expansion(pairs, 2) if shared is None else shared
        information[np.ix_(~is_count, ~is_count)] = shared * (states - 1) / states**2
    return information


def _by_expansion(
    parts: Sequence[Features], states: int, allowed: Booleans | None = None
) -> Floats:
    from scipy import sparse

    expansions = [
        _expand(part, states) if allowed is None else _expand_allowed(part, allowed)
        for part in parts
    ]
    keys, coefficients = zip(*(term for terms in expansions for term in terms), strict=True)
    products = np.unique(np.concatenate(keys), return_inverse=True)[1]
    parameters = np.repeat(np.arange(len(keys)), [len(k) for k in keys])
    design = sparse.csr_array(
        (np.concatenate(coefficients), (parameters, products)),
        shape=(len(keys), products.max(initial=0) + 1),
    )
    information: Floats = (design @ design.T).toarray()
    cancelled = np.diag(information) < [_ROUNDING**2 * (c @ c) for c in coefficients]
    return information * np.outer(~cancelled, ~cancelled)


def _shared_edges(model: Model, given: Sequence[Term]) -> Floats | None:
    """How many edges each two terms share, if all are plain Agreements and that is quick to say."""
    terms = [term for term in given if isinstance(term, Agreement) and term.weights is None]
    graph = model.graph
    if len(terms) < len(given):
        return None
    if not isinstance(graph, Lattice):
        return np.full((len(terms), len(terms)), float(len(graph.edges)))
    offsets = [term.offsets_on(graph) for term in terms]
    every = [offset for own in offsets for offset in own]
    if every and len(graph.distinct_offsets(every)) < len(every):
        return None
    return np.diag([float(graph.count_pairs(own)) for own in offsets])


def _expand_allowed(part: Features, allowed: Booleans) -> list[tuple[Array, Floats]]:
    """With each state that a site lacks read as one that it has, which keeps the rank right."""
    states = allowed.shape[1]
    stand_ins = np.where(
        allowed[part.scopes], np.arange(states), allowed[part.scopes].argmax(2)[..., None]
    )
    kinds, kind_of = np.unique(stand_ins, axis=0, return_inverse=True)
    groups = []
    for kind, labels in enumerate(kinds):
        chosen = kind_of.ravel() == kind
        table = part.table[:, *np.ix_(*labels)]
        groups.append(
            _expand(
                Features("table", part.scopes[chosen], table, part.scope_weights[chosen]), states
            )
        )
    return [
        (np.concatenate([keys for keys, _ in own]), np.concatenate([values for _, values in own]))
        for own in zip(*groups or [_expand(part, states)], strict=True)
    ]


def _expand(part: Features, states: int) -> list[tuple[Array, Floats]]:
    """For each parameter, a key and a coefficient for every product of contrasts in it."""
    basis = np.linalg.qr(np.column_stack([np.ones(states), np.eye(states)[:, 1:]]))[0]
    basis[:, 0] = abs(basis[:, 0])  # QR may return the constant with either sign.
    expansion = []
    for table in part.table:
        for _ in range(part.arity):
            table = np.tensordot(table, basis / np.sqrt(states), (0, 0))
        significant = abs(table) > _ROUNDING * abs(table).max()
        significant.flat[0] = False  # The constant does not vary.
        contrasts = np.argwhere(significant)
        require_memory(80 * len(part.scopes) * len(contrasts), "Checking the model's parameters")
        keys = np.zeros((len(part.scopes), len(contrasts)), np.uint64)
        for sites, contrast in zip(part.scopes.T, contrasts.T, strict=True):
            factor = _scrambled(sites[:, None].astype(np.int64) * states + contrast)
            keys += factor * (contrast > 0)
        expansion.append((keys.ravel(), np.outer(part.scope_weights, table[significant]).ravel()))
    return expansion


def _scrambled(numbers: Array) -> Array:
    """A 64-bit hash (SplitMix64's), so that a sum of hashes identifies an unordered set."""
    bits = numbers.astype(np.uint64)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(31))


def _listed(names: list[str]) -> str:
    quoted = [f'"{name}"' for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))
