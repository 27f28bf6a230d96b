"""Which solver answers a question about a field.

It stands apart from `engines.planner`, whose engines give only the moments of a model's Φ.
"""

import numpy as np

from mrfisher.exact.offer import Declined
from mrfisher.graphs import Lattice
from mrfisher.inference.junction import LONGEST_SEARCH, JunctionTree
from mrfisher.inference.reduction import Reduced
from mrfisher.inference.solver import Solver
from mrfisher.models.field import Field
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

METHODS = "auto", "exact", "monte-carlo", "belief-propagation", "mean-field"
MOST_BYTES, MOST_SECONDS = 3e9, 30
"""The most that "auto" spends on an exact answer."""
_WIDEST = 50


def choose_solver(field: Field, method: str, passes: float, run: Run) -> Solver:
    # Imported late, since most questions need only one of them.
    if method in ("belief-propagation", "mean-field"):
        from mrfisher.inference.variational import BeliefPropagation, MeanField

        return (MeanField if method == "mean-field" else BeliefPropagation)(Reduced(field), run)
    if tree := exact_tree(field, method, passes, run):
        return tree
    from mrfisher.inference.annealing import Annealing
    from mrfisher.inference.equilibrium import in_equilibrium

    return in_equilibrium(field, run) or Annealing(field, run)


def exact_tree(
    field: Field, method: str, passes: float, run: Run, seconds_allowed: float = MOST_SECONDS
) -> JunctionTree | None:
    """None if the method should do otherwise. With 0 `passes` up and down, only log Z is wanted."""
    if method != "exact" and (method != "auto" or _is_plainly_wide(field)):
        return None
    try:
        tree = JunctionTree(
            Reduced(field), run, passes > 0, min(LONGEST_SEARCH, seconds_allowed / 10)
        )
        seconds = tree.seconds * max(passes, 1)
        if seconds > run.budget.seconds:
            raise Declined(f"Elimination would take about {seconds:.2g} s, past max_seconds.")
    except (Declined, TooLargeError) as reason:
        if method == "exact":
            raise OutOfReachError(f"An exact answer is out of reach. {reason}") from None
        return None
    return (
        tree
        if method == "exact" or (tree.bytes < MOST_BYTES and seconds < seconds_allowed)
        else None
    )


def _is_plainly_wide(field: Field) -> bool:
    """Whether a large field is coupled so densely, with so little evidence, that no search pays."""
    graph = field.graph
    is_broad = isinstance(graph, Lattice) and sum(side > _WIDEST for side in graph.shape) > 1
    is_dense = len(field.pairs) + field.factors.size > 1.9 * graph.size
    return is_broad and is_dense and int(np.isneginf(field.unary).sum()) < 0.1 * graph.size
