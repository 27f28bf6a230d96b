"""Phases that chains from disorder may never reach, found by starting in the ordered states.

A phase is described by its sites' marginals. Each labelling belongs to the phase under whose
marginals it is likeliest, so sums over the phases add up to Z and count nothing twice.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfisher.inference.paths import Region
from mrfisher.inference.population import Annealer, Strength, as_rows
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.execution import Run

_MOST_COLORS, _COOLED_STARTS, _COOLING_STEPS = 16, 2, 32
_BLOCKS, _SETTLING_SWEEPS, _COUNTED_SWEEPS = 4, 3, 6
_DISTINCT = 0.75
"""A start has found a new phase if this share of its chains fit no known one better."""
_WHOLE = Strength(1, 1, 1e9)


class Phase(NamedTuple):
    """(sites, K) log `marginals`, and some (labellings, sites) labels that did not shape them."""

    marginals: Floats
    labels: Array


def ordered_phases(annealer: Annealer, known: Floats, run: Run) -> list[Phase]:
    """Those that differ from each other, and from the phase with the `known` log marginals."""
    starts = [(start, run.new_seed()) for start in _ordered_states(annealer, run)]
    phases: list[Phase] = []
    for phase in run.spread(partial(_settled, annealer, run), starts, "Looking for other phases"):
        marginals = [known, *(own.marginals for own in phases), phase.marginals]
        if np.mean(phase_of(marginals, phase.labels) == len(marginals) - 1) > _DISTINCT:
            phases.append(phase)
    return phases


def log_marginals(rows: Array, states: int) -> Floats:
    """From (labellings, sites) labels. A state that was never seen keeps a small chance."""
    counts = np.transpose([(rows == state).sum(axis=0) for state in range(states)]) + 1 / states
    return np.log(counts / (len(rows) + 1))


def phase_of(marginals: Sequence[Floats], rows: Array) -> Integers:
    cells = rows + marginals[0].shape[1] * np.arange(rows.shape[1])
    return np.argmax([own.take(cells).sum(axis=1) for own in marginals], axis=0)


def regions(marginals: Sequence[Floats]) -> list[Region]:
    return [partial(_is_in_phase, marginals, index) for index in range(len(marginals))]


def _is_in_phase(marginals: Sequence[Floats], index: int, rows: Array) -> Booleans:
    return phase_of(marginals, rows) == index


def _ordered_states(annealer: Annealer, run: Run) -> list[Integers]:
    """Each colour throughout; and the best that cooling finds, for orders of any other pattern."""
    unary = annealer.field.unary
    colors = np.argsort(-unary.sum(axis=0, where=unary > -np.inf), kind="stable")[:_MOST_COLORS]
    starts = [np.where(unary[:, color] > -np.inf, color, unary.argmax(axis=1)) for color in colors]
    labels, streams = annealer.start(1, run.new_seed(), Strength(1, 0, 0))
    for power in np.geomspace(1, 6, _COOLING_STEPS):
        run.budget.require("while looking for other phases")
        sums = annealer.sweep(labels, streams, Strength(power, power, 5 * power))
    best = np.argsort(-np.dot(_WHOLE, sums))[:_COOLED_STARTS]
    return [*starts, *as_rows(labels)[best]]


def _settled(annealer: Annealer, run: Run, start: tuple[Integers, np.random.SeedSequence]) -> Phase:
    """Only a few sweeps are made, since a phase may matter even though it soon melts."""
    labels, streams = annealer.start(_BLOCKS, start[1], Strength(1, 0, 0))
    labels[:] = start[0][:, None]
    rows = []
    for _ in range(_SETTLING_SWEEPS + _COUNTED_SWEEPS):
        run.budget.require("while looking for other phases")
        annealer.sweep(labels, streams, _WHOLE)
        rows.append(as_rows(labels).copy())
    counted = np.array(rows[_SETTLING_SWEEPS:])
    held_out = len(counted[0]) // 4
    shaping = counted[:, held_out:].reshape(-1, counted.shape[2])
    return Phase(log_marginals(shaping, annealer.field.states), counted[1, :held_out])
