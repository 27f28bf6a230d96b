"""Inference on linear chains, by the scaled forward-backward algorithm and Viterbi's.

Rabiner (1989) describes both.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.elementary import exp_of
from mrfisher.runtime.execution import Run
from mrfisher.runtime.jit import inline, kernel, specialized_kernel
from mrfisher.runtime.vectors import (
    Vector,
    like,
    scalars,
    scratch,
    splat,
    vectors,
)

_TOKENS_PER_PART, _MOST_PARTS = 10_000, 16
_WIDEST_SPAN = 300


class Sequences:
    """Sequences laid end to end: (tokens, D) dense or sparse `features`, cut at `start`."""

    def __init__(self, features: Any, start: Integers) -> None:
        parts = int(np.clip(start[-1] // _TOKENS_PER_PART, 1, _MOST_PARTS))
        cuts = np.unique(np.searchsorted(start, np.linspace(0, start[-1], parts + 1)))
        self._parts = [
            (features[start[a] : start[b]], start[a : b + 1] - start[a])
            for a, b in itertools.pairwise(cuts)
        ]
        self._columns = features.T.tocsr() if sparse.issparse(features) else features.T

    def smoothed(self, coef: Floats, transition: Floats, run: Run) -> tuple[float, Floats, Floats]:
        """log Z, each token's chances, and the expected transitions, for (K, D) coefficients."""

        def task(part: tuple[Any, Integers]) -> tuple[float, Floats, Floats]:
            return forward_backward(part[0] @ coef.T, part[1], transition)

        logs, chances, pairs = zip(*run.threads.map(task, self._parts), strict=True)
        return sum(logs), np.concatenate(chances), np.sum(pairs, axis=0)

    def sums(self, by_token: Floats) -> Floats:
        """The (D, K) sums of each feature times (tokens, K) values."""
        return self._columns @ by_token


def viterbi(scores: Floats, start: Integers, transition: Floats) -> Integers:
    """The likeliest labels. The (tokens, K) scores are overwritten."""
    labels = np.empty(len(scores), np.int64)
    _viterbi(scores, transition, start, labels)
    return labels


def forward_backward(
    scores: Floats, start: Integers, transition: Floats
) -> tuple[float, Floats, Floats]:
    """log Z, the chances and the expected transitions. The (tokens, K) scores are overwritten."""
    weights, peak = np.ascontiguousarray(scores), transition.max()
    level = _lower(weights)
    steps = np.exp(np.maximum(transition - peak, -_WIDEST_SPAN))
    chances, pairs, totals = np.empty_like(weights), np.zeros_like(steps), np.empty(len(weights))
    _smoother(len(steps))(weights, steps, steps.T.copy(), start, totals, chances, pairs)
    log_z = level + np.log(totals).sum() + peak * (len(weights) - np.count_nonzero(np.diff(start)))
    return float(log_z), chances, pairs * steps


@kernel
def _lower(scores: Floats) -> float:
    """Take each row's peak from it, and give their sum."""
    total = 0.0
    for row in scores:
        peak = row[0]
        for score in row:
            peak = score if score > peak else peak
        for label in range(len(row)):
            row[label] -= peak
        total += peak
    return total


@functools.cache
def _smoother(states: int) -> Callable[..., None]:
    @specialized_kernel(states)
    def smooth(
        weights: Floats,
        steps: Floats,
        back: Floats,
        start: Integers,
        totals: Floats,
        chances: Floats,
        pairs: Floats,
    ) -> None:
        ones, counts = splat(1.0, states), scratch(states, splat(0.0, states))
        for j in range(states):
            counts[j] = splat(0.0, states)
        for sequence in range(len(start) - 1):
            first, last, sums = start[sequence], start[sequence + 1], ones
            for token in range(first, last):
                seen = vectors(weights[token], states)
                seen[0] = exp_of(seen[0])
                forward, total = sums * seen[0], 0.0
                for k in range(states):
                    total += forward[k]
                # Scaling after the product keeps the division out of the chain of dependencies.
                totals[token], sums = total, _times(forward, steps, states) * (1 / total)
                vectors(chances[token], states)[0] = forward * (1 / total)
            sums = ones
            for token in range(last - 1, first - 1, -1):
                vectors(chances[token], states)[0] *= sums
                if token > first:
                    backward = sums * (vectors(weights[token], states)[0] * (1 / totals[token]))
                    for j in range(states):
                        counts[j] += backward * scalars(chances)[(token - 1) * states + j]
                    sums = _times(backward, back, states)
        for j in range(states):
            vectors(pairs[j], states)[0] = counts[j]

    return smooth


@inline
def _times(row: Vector, matrix: Floats, states: int) -> Vector:
    even, odd = like(row, scalars(matrix)) * row[0], like(row, scalars(matrix) + states) * row[1]
    for j in range(2, states):  # Two sums do not wait for each other.
        even, odd = odd, even + like(row, scalars(matrix) + j * states) * row[j]
    return even + odd


@kernel
def _viterbi(scores: Floats, transition: Floats, start: Integers, labels: Integers) -> None:
    states = len(transition)
    for sequence in range(len(start) - 1):
        first, last = start[sequence], start[sequence + 1]
        for token in range(first + 1, last):
            for k in range(states):
                best = -np.inf
                for j in range(states):
                    best = max(best, scores[token - 1, j] + transition[j, k])
                scores[token, k] += best
        for token in range(last - 1, first - 1, -1):
            best = -np.inf
            for j in range(states):
                score = scores[token, j] + (
                    transition[j, labels[token + 1]] if token + 1 < last else 0.0
                )
                if score > best:
                    best, labels[token] = score, j
