"""Maximum likelihood and Fisher information for the linear-chain CRF (Lafferty et al., 2001)."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import sparse

from mrfisher.learning.chains import Sequences
from mrfisher.learning.examples import Examples
from mrfisher.learning.quasi_newton import Loss, Preconditioner, minimize
from mrfisher.learning.weights import Contrasts
from mrfisher.models.moments import Moments
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.jit import kernel, specialized_kernel
from mrfisher.runtime.vectors import like, scalars, vectors


def train_chains(
    examples: Examples, labels: Integers, contrasts: Contrasts, penalty: float, limit: int, run: Run
) -> tuple[Floats, int, bool]:
    """Maximise the ridge-penalised likelihood by at most `limit` steps of L-BFGS.

    Returns θ, the number of steps taken, and whether they converged.
    """
    states, width = contrasts.states, examples.features.shape[1]
    sequences, pairs = Sequences(examples.features, examples.start), np.zeros((states, states))
    later = np.setdiff1d(np.arange(len(labels)), examples.start, assume_unique=True)
    np.add.at(pairs, (labels[later - 1], labels[later]), 1)
    # The weights themselves are the parameters here, since each label has its own curvature.
    basis = contrasts.pairs if len(contrasts.pairs) == 1 else sparse.eye_array(states**2).tocsr()
    seen = np.append(sequences.sums(np.eye(states)[labels]), basis @ pairs.ravel())
    squares = Sequences(examples.features * examples.features, examples.start)

    def weights(point: Floats) -> tuple[Floats, Floats]:
        coef, pairs = np.split(point, [width * states])
        return coef.reshape(width, states).T, (pairs @ basis).reshape(states, states)

    def preconditioner(chances: Floats, pairs: Floats) -> Preconditioner:
        """The inverse diagonal of the Hessian, once each feature is freed of the intercept."""
        variances = chances * (1 - chances) + 1e-6
        sums = sequences.sums(variances)
        means = sums / (sums[0] + penalty)
        means[0] = 0
        own = np.maximum(squares.sums(variances) - means * sums, 1e-6)
        diagonal = np.append(own, basis**2 @ pairs.ravel() + 1e-6) + penalty
        centers, inverse = means.astype(np.float32), (1 / diagonal).astype(np.float32)

        def apply(vector: Array) -> Array:
            out = np.empty_like(vector)
            _preconditioner_for(states)(vector, centers, inverse, out)
            return out

        return apply

    def loss(point: Floats) -> Loss:
        progress.report("Training")
        log_z, chances, pairs = sequences.smoothed(*weights(point), run)
        gradient = np.append(sequences.sums(chances), basis @ pairs.ravel())
        ridge = _add_ridge(gradient, point, seen, penalty)
        return Loss(log_z + ridge, gradient, partial(preconditioner, chances, pairs))

    point, steps, is_converged = minimize(loss, len(seen), limit)
    return contrasts.free(*weights(point)), steps, is_converged


@kernel
def _add_ridge(means: Floats, point: Floats, seen: Floats, penalty: float) -> float:
    """Turn the means into the gradient, and give what the loss has besides log Z."""
    total = 0.0
    for at in range(len(point)):
        means[at] += penalty * point[at] - seen[at]
        total += point[at] * (penalty * point[at] / 2 - seen[at])
    return total


@cache
def _preconditioner_for(states: int) -> Callable[..., None]:
    @specialized_kernel(states)
    def precondition(vector: Array, centers: Array, inverse: Array, out: Array) -> None:
        intercept = vectors(vector, states)[0]
        for at in range(centers.size, len(vector)):
            out[at] = vector[at] * inverse[at]
        total = intercept * like(intercept, scalars(inverse))
        for at in range(states, centers.size, states):
            center = like(intercept, scalars(centers) + at)
            scaled = like(intercept, scalars(vector) + at) - center * intercept
            scaled *= like(intercept, scalars(inverse) + at)
            vectors(out[at:], states)[0] = scaled
            total -= center * scaled
        vectors(out, states)[0] = total

    return precondition


def chain_information(examples: Examples, contrasts: Contrasts, theta: Floats, run: Run) -> Moments:
    """The Fisher information dE[Φ]/dθ, by central differences of the exact mean."""
    sequences = Sequences(examples.features, examples.start)
    sizes = abs(examples.features).max(axis=0)
    sizes = np.ravel(sizes.toarray() if sparse.issparse(sizes) else sizes)
    steps = 1e-4 / contrasts.for_each(np.where(sizes > 0, sizes, 1), 1)

    def mean(point: Floats) -> Floats:
        _, chances, pairs = sequences.smoothed(*contrasts.weights(point), run)
        return contrasts.free(sequences.sums(chances).T, pairs)

    gaps = np.array([mean(theta + step) - mean(theta - step) for step in np.diag(steps)])
    slopes = gaps / (2 * steps[:, None])
    return Moments.computed("forward-backward", 0, theta, (slopes + slopes.T) / 2)
