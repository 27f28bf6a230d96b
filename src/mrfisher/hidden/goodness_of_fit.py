"""Whether an image looks like a sample of a hidden field.

If it is one, labels drawn given the image are a sample of the field, and the residuals about them
are independent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfisher.data.labels import Observed
from mrfisher.estimators.blocks import blocks_of, scatter
from mrfisher.estimators.goodness_of_fit import LEVEL, FitCheck, check_fit, statistic_sums
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.models.emissions import Emission, is_seen
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_MOST_VALUES = 100_000
_LEAST_IN_CLASS = 50


@dataclass(frozen=True, eq=False)
class Residuals:
    """(observations, sites, channels) values, with the emission that was fitted to them."""

    model: Model
    emission: Emission
    psi: Floats
    values: Floats

    def residuals(self, values: Floats, labels: Integers) -> Floats:
        """The score of each class's first parameter, with variance 1; 0 if missing."""
        states = self.model.states
        information = self.emission.information(self.psi, states)
        own = (information > 0).argmax(axis=1), np.arange(states)
        slopes = self._slopes[own] / np.sqrt(information.T[own])[:, None]
        return np.einsum("d...,...d->...", self.emission.features(values, states), slopes[labels])

    def neighbor_correlation(self, labels: Integers, of_sizes: bool = False) -> tuple[float, float]:
        """That of the residuals, or of their sizes; and its error."""
        pairs = self.model.interactions
        pairs = pairs[:: len(pairs) * len(labels) // _MOST_VALUES + 1]
        residuals = self.residuals(self.values[:, pairs], labels[:, pairs])
        if of_sizes and residuals.size:
            residuals = abs(residuals) - abs(residuals).mean()
        products, total = residuals.prod(axis=-1), (residuals**2).sum() / 2 + 1e-9
        return products.sum() / total, np.sqrt((products**2).sum() + 1) / total

    @cached_property
    def _slopes(self) -> Floats:
        return self.emission.slopes(self.psi, self.model.states)


def check_hidden(residuals: Residuals, labels: Integers, run: Run) -> FitCheck | None:
    """`labels` are one (observations, sites) draw given the values. None for too little data."""
    from scipy.special import ndtr

    blocks = blocks_of(residuals.model.graph, len(labels))
    if blocks is None:
        return None
    sizes = _spread_tests(residuals, labels, np.random.default_rng(run.new_seed()))
    correlation, error = residuals.neighbor_correlation(labels)
    sizes["neighbours share their noise, as with blur or shading"] = abs(correlation) / error
    finding = max(sizes, key=sizes.__getitem__)
    p_value = 2 * len(sizes) * float(ndtr(-sizes[finding]))
    if 2 * p_value >= LEVEL:
        pseudo = Pseudolikelihood(residuals.model, labels)
        field = check_fit(pseudo, pseudo.maximum(penalty=0.1), blocks, None)
        p_value, finding = min((p_value, finding), (field.p_value, field.finding))
    return FitCheck(bool(2 * p_value >= LEVEL), float(min(2 * p_value, 1)), finding)


def score_scatter(residuals: Residuals, draws: Integers) -> Floats | None:
    """The variance of the score, from its scatter between blocks, averaged over draws of labels."""
    model, states = residuals.model, residuals.model.states
    blocks = blocks_of(model.graph, draws.shape[1])
    if blocks is None:
        return None
    features = residuals.emission.features(residuals.values, states)
    shares = [(draws == label).mean(axis=0) for label in range(states)]
    sums = np.array([blocks.sums(features * share, model.graph.numbers) for share in shares])
    own = np.einsum("pkd,kdb->pb", residuals.emission.slopes(residuals.psi, states), sums)
    field = np.mean(
        [statistic_sums(model, Observed(labels, ()), blocks) for labels in draws], axis=0
    )
    return scatter(np.concatenate([field, own]))


def _spread_tests(
    residuals: Residuals, labels: Integers, random: np.random.Generator
) -> dict[str, float]:
    """|z| for each class's squared residuals against those of a simulation."""
    states, every = residuals.model.states, labels.size // _MOST_VALUES + 1
    values, labels = residuals.values.reshape(labels.size, -1)[::every], labels.ravel()[::every]
    seen = is_seen(values)
    values, labels = values[seen], labels[seen]
    simulated = residuals.emission.draw(labels, residuals.psi, states, random)
    gaps = residuals.residuals(values, labels) ** 2 - residuals.residuals(simulated, labels) ** 2
    counts, sums, squares = (np.bincount(labels, gaps**power, states) for power in range(3))
    return {
        f"class {k} varies {'more' if sums[k] > 0 else 'less'} than the noise allows": abs(sums[k])
        / np.sqrt(squares[k] + 1)
        for k in np.flatnonzero(counts >= _LEAST_IN_CLASS)
    }
