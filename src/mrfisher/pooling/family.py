"""Several models as one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.data.cells import quoted
from mrfisher.graphs import Graph
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family, checked_family
from mrfisher.models.identifiability import information_at_zero, require_full_rank
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.models.terms import Laid, Term
from mrfisher.runtime.arrays import Floats

_ROUNDING = 1e-11


class Part(NamedTuple):
    """One of the models, less any terms that it could not tell from its others on its own.

    A covariate that is constant within each plot is such a term.

    Attributes:
        constant: What the pooled Φ has of this model, beyond what the `link` gives.
    """

    model: Family
    link: Link
    constant: Floats


class Pooled(Family):
    """The `models` of independent data sets. Data are a list with an entry for each."""

    def __init__(self, models: Sequence[Family], groups: Sequence[Any] = ()) -> None:
        self.titles = [f"group {quoted(own)}" for own in groups] or [
            f"data set {place + 1}" for place in range(len(models))
        ]
        self.models = tuple(models)
        self.names = tuple(dict.fromkeys(name for model in models for name in model.names))
        self.graph = Graph([], sum(model.graph.size for model in models))
        self.states = max(model.states for model in models)
        position = {name: index for index, name in enumerate(self.names)}
        self.links = [
            Link(np.array([position[name] for name in model.names]), len(position))
            for model in models
        ]

    @cached_property
    def parts(self) -> list[Part]:
        """Raises NotIdentifiableError if not even all together tell the parameters apart."""
        parts = list(map(part_of, self.models, self.links, strict=True))
        products = sum(
            link.matrix(
                information_at_zero(model) if isinstance(model, Model) else np.eye(len(model.names))
            )
            for model, link, _ in parts
        )
        require_full_rank(np.asarray(products), self.names, "cannot be told apart in these models")
        return parts

    def identity(self) -> tuple[Any, ...]:
        return self.models

    @property
    def network_graph(self) -> Graph | None:
        is_shared = all(model.names == self.names for model in self.models)
        return self.models[0].network_graph if is_shared else None

    def describe(self) -> str:
        return f"{counted(len(self.models), 'pooled field')} of {self.graph.size:,} sites in all"

    def checked_theta(self, theta: ArrayLike) -> Floats:
        values = super().checked_theta(theta)
        for model, link in zip(self.models, self.links, strict=True):
            model.checked_theta(link.own(values))
        return values

    def require_recoverable(self, theta: Floats) -> None:
        for model, link in zip(self.models, self.links, strict=True):
            model.require_recoverable(link.own(theta))

    def listed(self, data: Any) -> list[Any]:
        """The data for each model."""
        is_list = isinstance(data, list | tuple | np.ndarray)
        if not (is_list and len(data) == len(self.models)):
            given = f"{len(data)}" if is_list else f"a {type(data).__name__}"
            raise ValueError(
                f"The data must be a list of {len(self.models)}, one for each model, not {given}."
            )
        return list(data)


def pooled(models: Iterable[Family]) -> Pooled:
    """One model for independent data sets, such as images or plots of different shapes.

    Parameters of the same name are shared. To let one differ, give its term a `name` of its own in
    each model. The data for `fit`, and those from `sample`, are a list with an entry for each.

    Args:
        models: Models of any kind.

    Returns:
        A model whose parameters are all their names, in order of first appearance.

    Examples:
        >>> both = mrf.pooled([mrf.ising(mrf.Lattice((4, 4))), mrf.ising(mrf.Lattice((3, 7)))])
        >>> mrf.bound(both, 0.0).fisher  # A quarter for each of 24 and 32 edges.
        array([[14.]])
    """
    if isinstance(models, Family) or not (given := list(map(checked_family, models))):
        raise ValueError("pooled takes a list of models, one for each data set.")
    if any(isinstance(model, Pooled) for model in given):
        raise ValueError("Some of these models are pooled already: list all their parts at once.")
    networks: list[Any] = [model for model in given if model.network_graph]
    pairs = {(n.variables[a], n.variables[b]) for n in networks for a, b in n.graph.edges.tolist()}
    if len({getattr(own, "spins", 0) for own in networks}) > 1 or any(
        pair[::-1] in pairs for pair in pairs
    ):
        raise ValueError("Pooled networks need their variables in the same order, and one coding.")
    return Pooled(given)


def part_of(model: Family, link: Link) -> Part:
    whole = Part(model, link, np.zeros(link.size))
    if not isinstance(model, Model):
        return whole
    information = information_at_zero(model)
    if len(kept := independent_columns(information)) == len(information):
        return whole
    if not kept:
        raise ValueError(f"No statistic varies on {model.graph.describe()}: leave that model out.")
    mixing = np.linalg.solve(information[np.ix_(kept, kept)], information[kept])
    terms: list[Term] = []
    for term, part, numbers in zip(
        model.terms, model.features, model.split(np.arange(len(information))), strict=True
    ):
        if (stays := np.isin(numbers, kept)).all():
            terms.append(term)
        elif stays.any():
            names = np.array(term.names)[stays].tolist()
            terms.append(Laid(replace(part, table=part.table[stays]), names))
    labels = np.zeros(model.graph.size, int) if model.base is None else model.base.unary.argmax(1)
    seen = model.statistics(model.graph.in_shape(labels))
    reduced = Model(model.graph, model.states, terms).weighted(model.base)
    return Part(reduced, link._replace(mixing=mixing), link.vector(seen - seen[kept] @ mixing))


def independent_columns(products: Floats) -> list[int]:
    """Each column that is no combination of those before it, by Cholesky's method."""
    kept, root = list[int](), np.zeros_like(products)
    for column in np.flatnonzero(np.diag(products)).tolist():
        rest = products[column] - root[: len(kept), column] @ root[: len(kept)]
        if rest[column] > _ROUNDING * products[column, column]:
            root[len(kept)] = rest / np.sqrt(rest[column])
            kept.append(column)
    return kept
