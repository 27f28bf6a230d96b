"""The likeliest state of a field."""

import numpy as np

from mrfisher.inference import cuts, search
from mrfisher.inference.questions import Seed, checked_field, exact_tree
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Labelling
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.errors import ConvergenceError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run, running

METHODS = "auto", "exact", "graph-cut", "max-product", "annealing"


def most_likely(
    field: Field,
    method: str = "auto",
    *,
    seed: Seed = None,
    workers: int | None = None,
    max_seconds: float = 600,
) -> Labelling:
    """The labels with the highest probability, or if those cannot be had, the best that are found.

    Args:
        method: "auto" is exact where it can be: by a graph cut for two states whose couplings all
            attract, or by elimination. Otherwise it uses expansion moves if the couplings attract,
            or else max-product and annealing. "exact" refuses those; the others name one method.
        max_seconds: The time limit. The other arguments are those of `bound`.
    """
    require_choice("method", method, METHODS)
    with running(seed, workers, None, max_seconds) as run:
        labels, name = likeliest_labels(pruned(checked_field(field)), method, run)
    shaped = field.graph.in_shape(labels.astype(np.int64))
    score, optimal = field.score(shaped), name in ("graph cut", "elimination")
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


def likeliest_labels(field: Field, method: str, run: Run) -> tuple[Integers, str]:
    """With the name of the method that found them."""
    may_cut = cuts.is_associative(field) and method in ("auto", "exact", "graph-cut")
    if may_cut and field.states == 2:
        return cuts.best_binary(field), "graph cut"
    if tree := exact_tree(field, method, 1, run):
        return tree.most_likely(), tree.name
    if may_cut:
        return cuts.expanded(field, run), "expansion moves"
    if method == "graph-cut":
        raise ValueError("A graph cut needs a field of couplings that all attract.")
    if method == "max-product":
        return search.by_max_product(Reduced(field), run).labels, method
    try:
        guess = search.by_max_product(Reduced(field), run) if method == "auto" else None
    except TooLargeError:
        guess = None
    name = "annealing" if guess is None else "max-product and annealing"
    return search.by_annealing(field, run, guess), name
