"""Maximum likelihood and Fisher information for the linear-chain CRF (Lafferty et al., 2001)."""

import numpy as np
from scipy import optimize, sparse

from mrfisher.learning.chains import Sequences
from mrfisher.learning.examples import Examples
from mrfisher.learning.weights import Contrasts
from mrfisher.models.moments import Moments
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run


def train_chains(
    examples: Examples, labels: Integers, contrasts: Contrasts, penalty: float, limit: int, run: Run
) -> tuple[Floats, int, bool]:
    """Maximise the ridge-penalised likelihood by at most `limit` steps of L-BFGS.

    Returns θ, the number of steps taken, and whether they converged.
    """
    states = contrasts.states
    sequences, pairs = Sequences(examples.features, examples.start), np.zeros((states, states))
    later = np.setdiff1d(np.arange(len(labels)), examples.start, assume_unique=True)
    np.add.at(pairs, (labels[later - 1], labels[later]), 1)
    seen = contrasts.free((examples.features.T @ np.eye(states)[labels]).T, pairs)
    # Precondition by each weight's rough standard error, so that features' scales do not matter.
    squares = np.asarray((examples.features * examples.features).sum(axis=0)).ravel()
    units = (contrasts.for_each(squares, len(later) / states) / states + penalty + 1e-12) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        progress.report("Training")
        theta = scaled * units
        log_z, *means = sequences.expectations(*contrasts.weights(theta), run)
        value = float(log_z - theta @ seen + penalty * theta @ theta / 2)
        return value, (contrasts.free(*means) - seen + penalty * theta) * units

    limits = {"maxiter": limit, "gtol": 1e-3, "ftol": 1e-13}
    found = optimize.minimize(loss, 0 * units, jac=True, method="L-BFGS-B", options=limits)
    return found.x * units, found.nit, bool(abs(found.jac).max() < 0.01)


def chain_information(examples: Examples, contrasts: Contrasts, theta: Floats, run: Run) -> Moments:
    """The Fisher information dE[Φ]/dθ, by central differences of the exact mean."""
    sequences = Sequences(examples.features, examples.start)
    sizes = abs(examples.features).max(axis=0)
    sizes = np.ravel(sizes.toarray() if sparse.issparse(sizes) else sizes)
    steps = 1e-4 / contrasts.for_each(np.where(sizes > 0, sizes, 1), 1)

    def mean(point: Floats) -> Floats:
        return contrasts.free(*sequences.expectations(*contrasts.weights(point), run)[1:])

    gaps = np.array([mean(theta + step) - mean(theta - step) for step in np.diag(steps)])
    slopes = gaps / (2 * steps[:, None])
    return Moments.computed("forward-backward", 0, theta, (slopes + slopes.T) / 2)
