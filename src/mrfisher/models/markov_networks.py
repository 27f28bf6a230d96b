"""Fields from tables on cliques of named variables."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.graphs import Graph
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field, split_couplings
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.resources import require_memory

MOST_STATES = 2**15 - 1


def markov_network(
    variables: Mapping[Hashable, Any] | Sequence[int],
    factors: Iterable[tuple[Any, ArrayLike]] | Mapping[Any, ArrayLike],
    log: bool = False,
) -> Field:
    """The field whose probability is proportional to a product of tables.

    Args:
        variables: {name: its number of states, or their names}; or a list of numbers of states.
        factors: (scope, table) pairs. A scope lists variables, and its table has an axis for each.
            Entries may be 0, and scopes may repeat.
        log: Whether the tables hold logs, with −∞ for 0.

    Returns:
        The field.

    Raises:
        ValueError: If a scope names an unknown variable, or a table has the wrong shape or an
            entry that is negative, infinite or NaN.

    Examples:
        >>> factors = [("a", [1, 3]), (("a", "b"), [[2, 1], [1, 2]])]
        >>> field = mrf.markov_network({"a": 2, "b": ["no", "yes"]}, factors)
        >>> print(np.exp(field.score([1, 1])).round(6))  # The product of the factors: 3 × 2.
        6.0
    """
    named = dict(variables if isinstance(variables, Mapping) else enumerate(variables))
    states = [_state_names(name, given) for name, given in named.items()]
    number_of = {name: number for number, name in enumerate(named)}
    scopes, tables = [], [np.empty(0)]
    listed = factors.items() if isinstance(factors, Mapping) else factors
    for index, (scope, table) in enumerate(listed):
        is_one = isinstance(scope, Hashable) and (scope in number_of or isinstance(scope, str))
        names, values = [scope] if is_one else list(scope), np.asarray(table, float)
        if unknown := [name for name in names if name not in number_of]:
            raise ValueError(f"Factor {index} names {unknown[0]!r}, which is not a variable.")
        scopes.append([number_of[name] for name in names])
        if values.shape != (shape := tuple(len(states[site]) for site in scopes[-1])):
            raise ValueError(f"Factor {index} needs a table of shape {shape}, not {values.shape}.")
        if not (values < np.inf).all() or (not log and (values < 0).any()):
            raise ValueError(f"Factor {index} has an entry that is negative, infinite or NaN.")
        with np.errstate(divide="ignore"):
            tables.append(np.ravel(values if log else np.log(values)))
    sites = np.array([site for scope in scopes for site in scope], np.int64)
    start = starts(list(map(len, scopes)))
    return assemble(list(named), states, start, sites, np.concatenate(tables))


def assemble(
    names: Sequence[Hashable],
    states: Sequence[Sequence[Any]],
    start: Integers,
    sites: Integers,
    tables: Floats,
) -> Field:
    """Build a field from validated scopes and their concatenated log-tables.

    Factor f's sites are `sites[start[f] : start[f + 1]]`. Factors of one site become unary terms,
    and pair tables of Potts form become couplings, which have faster samplers and solvers.
    """
    if not names:
        raise ValueError("A field needs at least one variable.")
    sizes = np.array(list(map(len, states)))
    require_memory(24 * len(sizes) * sizes.max(), "The field")
    factors = _without_repeated_sites(Factors.packed(start, sites, sizes, tables), len(sizes))
    unary = np.where(np.arange(sizes.max()) < sizes[:, None], 0, -np.inf)
    arity = factors.arity
    unary[0] += tables[factors.table_at[arity == 0]].sum()

    single = factors.chosen(np.flatnonzero(arity == 1))
    for size in np.unique(sizes[single.site]):
        of_size = np.flatnonzero(sizes[single.site] == size)
        cells = single.table_at[of_size, None] + single.stride[of_size, None] * np.arange(size)
        np.add.at(unary[:, :size], single.site[of_size], tables[cells])

    is_kept, pairs, couplings = arity > 1, [np.empty((0, 2), np.int32)], [np.empty(0)]
    two = np.flatnonzero(arity == 2)
    seats = factors.start[two, None] + np.arange(2)
    ends = factors.site[seats]
    for size in np.unique(sizes[ends[:, 0]][sizes[ends[:, 0]] > 1]):
        of_size = np.flatnonzero((sizes[ends] == size).all(axis=1))
        cells = np.tensordot(factors.stride[seats[of_size]], np.indices((size, size)), 1)
        fits, coupling, rest = split_couplings(
            tables[factors.table_at[two[of_size], None, None] + cells]
        )
        is_kept[two[of_size[fits]]] = False
        pairs.append(ends[of_size[fits]].astype(np.int32))
        couplings.append(coupling[fits])
        np.add.at(unary[:, :size], pairs[-1], rest[fits])
    kept = factors.chosen(np.flatnonzero(is_kept))
    coupled, strengths = np.concatenate(pairs), np.concatenate(couplings)
    kept = kept if kept.size else Factors.joined([])
    return Field(Graph([], names), int(sizes.max()), unary, coupled, strengths, kept, states)


def _without_repeated_sites(factors: Factors, size: int) -> Factors:
    """A variable that a scope names twice picks out the table's diagonal."""
    keys, first, same = np.unique(
        factors.owner * size + factors.site, return_index=True, return_inverse=True
    )
    if len(keys) == len(factors.site):
        return factors
    order, strides = np.argsort(first), np.bincount(same, factors.stride).astype(np.int64)
    start = starts(np.bincount(keys // size, minlength=factors.size))
    return factors._replace(start=start, site=factors.site[first[order]], stride=strides[order])


def _state_names(variable: Hashable, given: Any) -> Sequence[Any]:
    is_count = isinstance(given, int | np.integer)
    names = range(given) if is_count else tuple(given) if isinstance(given, Iterable) else ()
    if not 1 <= len(names) <= MOST_STATES or (not is_count and len(set(names)) < len(names)):
        raise ValueError(
            f"{variable!r} needs a number of states from 1 to {MOST_STATES:,}, or a list of "
            "different names."
        )
    return names
