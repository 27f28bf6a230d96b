"""Whether an image looks like a sample of a hidden field.

If it is one, labels drawn given the image are a sample of the field, and the residuals about them
are independent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfisher.data.observed import Observed
from mrfisher.estimators.blocks import blocks_of, scatter
from mrfisher.estimators.goodness_of_fit import LEVEL, FitCheck, check_fit, statistic_sums
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.models.emission import Emission, Linear, is_seen
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run

_MOST_VALUES = 100_000
_LEAST_IN_CLASS, _MOST_CHANNELS = 50, 6


@dataclass(frozen=True, eq=False)
class Residuals:
    """(observations, sites, channels) values, with the emission that was fitted to them."""

    model: Model
    emission: Emission
    psi: Floats
    values: Floats

    def residuals(self, values: Floats, labels: Integers) -> Floats:
        """The score of each class's first parameter, with variance 1; 0 if missing."""
        recorded = self._first_scores.shape[1]
        features = self.linear.features(values)[:recorded]
        return np.einsum("d...,...d->...", features, self._first_scores[labels])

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
    def linear(self) -> Linear:
        return self.emission.linear(self.psi, self.model.states)

    @cached_property
    def _first_scores(self) -> Floats:
        states = self.model.states
        own = self.emission.places(states)[:, 0], np.arange(states)
        return (
            self.linear.slopes[own]
            / np.sqrt(self.emission.precisions(self.psi, states).T[own])[:, None]
        )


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
    features = residuals.linear.features(residuals.values)[: residuals.linear.slopes.shape[2]]
    shares = [(draws == label).mean(axis=0) for label in range(states)]
    sums = np.array([blocks.sums(features * share, model.graph.numbers) for share in shares])
    own = np.einsum("pkd,kdb->pb", residuals.linear.slopes, sums)
    field = np.mean(
        [statistic_sums(model, Observed(labels, ()), blocks) for labels in draws], axis=0
    )
    return scatter(np.concatenate([field, own]))


def _spread_tests(
    residuals: Residuals, labels: Integers, random: np.random.Generator
) -> dict[str, float]:
    """|z| for each class's values against those of a simulation."""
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
    } | _shape_tests(residuals, values, labels, random)


def _shape_tests(
    residuals: Residuals, values: Floats, labels: Integers, random: np.random.Generator
) -> dict[str, float]:
    """Under the right law, the rank of a value among simulated ones of its class is uniform.

    Legendre's polynomials of the ranks measure skew and tails, as in Neyman's smooth test.
    """
    from scipy.special import eval_legendre

    if isinstance(residuals.emission, LabelNoise):
        return {}
    states, channels = residuals.model.states, values.shape[1]
    repeats = min(_MOST_VALUES // len(labels) + 1, 8)
    every = np.tile(labels, 1 + repeats)
    drawn = residuals.emission.draw(every[len(labels) :], residuals.psi, states, random)
    both = np.vstack([values, drawn])[:, :_MOST_CHANNELS]
    ranks, is_real = np.empty(both.shape), np.arange(len(every)) < len(labels)
    for label in np.unique(labels):
        # Ties are broken at random.
        rows = random.permutation(np.flatnonzero(every == label))
        order = both[rows].argsort(axis=0, kind="stable").argsort(axis=0)
        ranks[rows] = (2 * order + 1) / len(rows) - 1
    parts = {}
    for channel, own in enumerate(ranks.T):
        where = f" in channel {channel}" * (channels > 1)
        parts[f"the noise{where} is skewed, unlike its law"] = eval_legendre(3, own)
        parts[f"the noise{where} has other tails than its law"] = eval_legendre(4, own)
        for other in range(channel):
            parts[f"the noise is correlated between channels {other} and {channel}"] = (
                own * ranks[:, other]
            )
    return {
        finding: abs(own[is_real].mean() - own[~is_real].mean())
        / (own.std() * np.sqrt((1 + 1 / repeats) / len(labels)) + 1e-12)
        for finding, own in parts.items()
    }
