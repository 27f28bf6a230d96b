"""The likeliest state of a field."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from mrfisher.inference import cuts, search
from mrfisher.inference.choice import exact_tree
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Labelling
from mrfisher.models.field import Field, checked_field
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import ConvergenceError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run

METHODS = "auto", "exact", "graph-cut", "max-product", "annealing"


def most_likely(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Labelling:
    """The labels with the highest probability, or if those cannot be had, the best that are found.

    Args:
        field: The distribution.
        method: "auto" is exact where it can be: by a graph cut for two states whose couplings all
            attract, or by elimination. Otherwise it uses expansion moves for metric costs,
            or else max-product and annealing. "exact" refuses those; the others name one method.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The `labels`, their log `score`, and whether they are proved `optimal`.

    Examples:
        >>> field = mrf.ising(mrf.Lattice(3)).at(np.log(3))
        >>> mrf.most_likely(field.given({0: 1})).labels
        array([1, 1, 1])
    """
    require_choice("method", method, METHODS)
    settings = {"call": "most_likely", "field": checked_field(field), "method": method}
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        partial(_labelling, field, method), Labelling, **settings
    )


def _labelling(field: Field, method: str, run: Run) -> Labelling:
    labels, name, optimal = likeliest_labels(pruned(field), method, run)
    shaped = field.graph.in_shape(labels.astype(np.int64))
    score = field.score(shaped)
    if score == -np.inf:
        raise ConvergenceError(
            f"No possible state was found by {name}. The evidence may be impossible."
        )
    own = enumerate(shaped[shaped >= 0])
    return Labelling(
        variables=field.variables,
        states=[field.states_of(site)[k] for site, k in own] if field.state_names else None,
        labels=shaped,
        score=score,
        optimal=optimal,
        kind="exact" if optimal else "approximation",
        method=name,
        model=field.describe(),
        seed=run.seed,
    )


def likeliest_labels(field: Field, method: str, run: Run) -> tuple[Integers, str, bool]:
    """With the name of the method that found them, and whether it proves them the best."""
    may_cut = cuts.is_associative(field) and method in ("auto", "exact", "graph-cut")
    if may_cut and field.states == 2:
        return cuts.best_binary(field), "graph cut", True
    if tree := exact_tree(field, method, 1, run):
        return tree.most_likely(), tree.name, True
    if may_cut:
        return cuts.expanded(field, run), "expansion moves", False
    expanded = []
    if cuts.is_pairwise(field) and method in ("auto", "graph-cut"):
        labels, is_metric = cuts.expanded_with_tables(field, run)
        if is_metric:
            return labels, "expansion moves", False
        expanded = [labels]
    if method == "graph-cut":
        raise ValueError(
            "A graph cut needs couplings that all attract, or costs that are a metric."
        )
    if method == "max-product":
        return search.by_max_product(Reduced(field), run).labels, method, False
    try:
        guess = search.by_max_product(Reduced(field), run) if method == "auto" else None
    except TooLargeError:
        guess = None
    name = "annealing" if guess is None else "max-product and annealing"
    annealed = search.by_annealing(field, run, guess)
    best = search.best_of(field, [annealed, *expanded])
    return best, name if best is annealed else "expansion moves", False
