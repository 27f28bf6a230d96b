"""Good labels where the best cannot be had: by max-product, and by simulated annealing."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mrfisher.inference.population import MOST_STATES, Annealer, Strength, as_rows, set_rows
from mrfisher.inference.propagation import FactorGraph
from mrfisher.inference.reduction import Reduced
from mrfisher.models.field import Field
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_ROUNDS, _ITERATIONS_PER_ROUND = 30, 8
_RUNS = 4
_NANOSECONDS, _BRIEF_NANOSECONDS = 2e9, 2e7
_SETTLED = 1e-4
_LEAST_STEPS, _MOST_STEPS, _SWEEPS_PER_STEP = 16, 1000, 4
_FREE, _FROZEN = Strength(0, 0, 0), Strength(1e6, 1e6, 1e12)


class Guess(NamedTuple):
    """`is_firm` says that max-product converged with hardly a tie, and is then seldom beaten."""

    labels: Integers
    is_firm: bool


def by_max_product(reduced: Reduced, run: Run) -> Guess:
    """The best labels that the beliefs pass through."""
    graph, field = FactorGraph(reduced), reduced.field
    found: list[Integers] = []
    for round_ in range(_ROUNDS):
        progress.report("Max-product", round_ / _ROUNDS)
        change = graph.propagate(_ITERATIONS_PER_ROUND, 0.4, maxima=True)
        found = [best_of(field, [*found, reduced.labels(graph.likeliest())])]
        if change < _SETTLED or run.budget.left <= 0:
            break
    leaders = int(np.count_nonzero(graph.normalized(1e3 * graph.beliefs) > -0.1))
    return Guess(found[0], change < _SETTLED and leaders >= 0.99 * len(graph.sizes))


def by_annealing(field: Field, run: Run, guess: Guess | None = None) -> Integers:
    """Cool some populations until they freeze. A `guess` is improved site by site, and competes."""
    if field.states > MOST_STATES and guess is not None:
        return guess.labels
    annealer = Annealer(field)
    effort = _BRIEF_NANOSECONDS if guess and guess.is_firm else _NANOSECONDS
    affordable = effort / (_RUNS * _SWEEPS_PER_STEP * annealer.cost)
    steps = int(np.clip(min(affordable, 4 * field.graph.size), _LEAST_STEPS, _MOST_STEPS))
    blocks = int(np.clip(affordable / steps, 1, 8))
    tables = field.factors.tables[np.isfinite(field.factors.tables)]
    sizes = np.concatenate(
        [abs(field.couplings), abs(np.diff(tables)) * abs(field.factors.weight).max(initial=0)]
    )
    typical = np.mean(sizes[sizes > 0]) if sizes.any() else 1.0
    powers = np.geomspace(0.3, 12, steps) / typical
    task = partial(_cool, annealer, powers, blocks, run)
    found = run.spread(task, [run.new_seed() for _ in range(_RUNS)], "Annealing")
    if guess is not None:
        labels, streams = annealer.start(1, run.new_seed(), _FREE)
        labels[0] = guess.labels[:, None]
        annealer.sweep(labels, streams, _FROZEN, 8)
        found += [guess.labels, *as_rows(labels)]
    return best_of(field, found)


def best_of(field: Field, candidates: list[Integers]) -> Integers:
    return max(candidates, key=lambda labels: field.score(field.graph.in_shape(labels.astype(int))))


def _cool(
    annealer: Annealer, powers: Floats, blocks: int, run: Run, seed: np.random.SeedSequence
) -> Integers:
    labels, streams = annealer.start(blocks, seed, _FREE)
    strengths = map(Strength, powers, powers, np.linspace(1, 25, len(powers)), strict=True)
    for step, strength in enumerate([*strengths, _FROZEN]):
        if run.budget.left <= 0 and step < len(powers):
            continue
        sums = annealer.sweep(labels, streams, strength, _SWEEPS_PER_STEP)
        if step % 16 == 15 or step == len(powers):
            # Now and then the best take the places of the worst.
            order = np.argsort(-np.dot(strength, sums))
            order[-len(order) // 4 :] = order[: len(order) // 4]
            set_rows(labels, as_rows(labels)[order])
    return as_rows(labels)[0]
