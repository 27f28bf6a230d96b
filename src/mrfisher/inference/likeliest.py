"""The likeliest state of a field."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from mrfisher.inference import branch_and_bound, cuts, search
from mrfisher.inference.choice import MOST_SECONDS, exact_tree
from mrfisher.inference.reduction import Reduced, pruned
from mrfisher.inference.results import Labelling
from mrfisher.models.field import Field, checked_field
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import ConvergenceError, TooLargeError, require_choice
from mrfisher.runtime.execution import Run

METHODS = "auto", "exact", "graph-cut", "max-product", "annealing"
_TRIES = (0.1, 3e7), (MOST_SECONDS, 5e8)
"""The seconds allowed for elimination, and backtracks times cells for branch and bound."""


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
            attract, by elimination, or with the `solver` extra by branch and bound. Otherwise it
            uses expansion moves for metric costs, or else max-product and annealing. "exact"
            refuses those; the others name one method.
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
    proved, candidates = _proved(field, method, run)
    if proved:
        return *proved, True
    if may_cut:
        return cuts.expanded(field, run), "expansion moves", False
    if cuts.is_pairwise(field) and method in ("auto", "graph-cut"):
        labels, is_metric = cuts.expanded_with_tables(field, run)
        if is_metric:
            return labels, "expansion moves", False
        candidates["expansion moves"] = labels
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
    candidates = {name: search.by_annealing(field, run, guess)} | candidates
    best = search.best_of(field, list(candidates.values()))
    return best, next(name for name, labels in candidates.items() if labels is best), False


def _proved(
    field: Field, method: str, run: Run
) -> tuple[tuple[Integers, str] | None, dict[str, Integers]]:
    """The best labels and what proved them, if anything can; and any others that were found.

    Neither method's time can be foreseen, so each gets a brief try before either gets a long one.
    """
    found: dict[str, Integers] = {}
    reduced = Reduced(field) if method in ("auto", "exact") and _may_branch(field) else None
    if reduced and 0 < reduced.cells.sum() <= branch_and_bound.MOST_CELLS:
        for seconds, work in _TRIES:
            if tree := exact_tree(field, "auto", 1, run, seconds):
                return (tree.most_likely(), tree.name), found
            backtracks = int(work / max(float(reduced.cells.sum()), 1e4))
            labels, is_proved = branch_and_bound.solved(reduced, backtracks, run)
            if labels is not None:
                found = {branch_and_bound.NAME: labels}
                if is_proved:
                    return (labels, branch_and_bound.NAME), found
        if method == "auto":
            return None, found
    tree = exact_tree(field, method, 1, run)
    return (tree.most_likely(), tree.name) if tree else None, found


def _may_branch(field: Field) -> bool:
    """Bounds prune well where factors have zeros or many sites. On plain couplings they do not."""
    is_small = field.graph.size < branch_and_bound.MOST_CELLS and field.factors.size > 0
    return is_small and not cuts.is_pairwise(field) and branch_and_bound.is_installed()
