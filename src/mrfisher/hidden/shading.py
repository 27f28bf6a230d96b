"""A smooth bias field that multiplies an image or adds to it: a polynomial in the coordinates.

It is estimated with the classes, as by Van Leemput et al. (1999). A mixture with no neighbours
makes the first estimate, since a field of labels would hold on to whole regions that are wrong.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import logsumexp

from mrfisher.graphs import Lattice
from mrfisher.hidden.mixtures import best_mixture, pooled
from mrfisher.hidden.predictive import Predictive
from mrfisher.hidden.stochastic_em import StochasticEM
from mrfisher.runtime.arrays import Floats, Integers

DEGREE, MOST_DEGREE = 4, 12
_SAMPLE, _SITES_PER_TERM, _LEAST_SIDE = 20_000, 40, 8
_MIXTURE_STEPS, _SETTLED = 10, 0.002
_CHANCE, _APART = 0.4, 0.15
"""Classes can agree this well with no shading; and they lie apart if so little of the field's
information is common to them."""
_LEAST_GAIN = 0.01
_PLAIN = 0.1
"""Blur never lets a polynomial explain this share of the variance within classes."""
_LEAST_SIGNAL, _LEAST_SHARE = 6, 0.002
"""The polynomial must explain so many times what chance would, and this share of the variance."""


class Field(NamedTuple):
    """(terms, channels) coefficients of what is added, or of the log of what multiplies."""

    coefficients: Floats
    multiplies: bool


class Shading:
    """For (sites, channels) values on a lattice. It is judged on a sample of the sites."""

    def __init__(self, lattice: Lattice, values: Floats, degree: int, em: StochasticEM) -> None:
        self._lattice, self._values = lattice, values
        self._sites = Predictive.of(em, _SAMPLE).sites
        self._inside = np.ones(lattice.shape, bool) if lattice.mask is None else lattice.mask
        self._cells = np.array(
            np.unravel_index(np.flatnonzero(self._inside)[self._sites], lattice.shape)
        )
        self._axes, tops = [], []
        for side, own in zip(lattice.shape, self._cells, strict=True):
            low, high = own.min(), own.max()
            places = np.clip(2 * (np.arange(side) - low) / max(high - low, 1) - 1, -1.05, 1.05)
            self._axes.append(legendre.legvander(places, degree))
            tops.append(min(degree, (high - low + 1) // _LEAST_SIDE))
        powers = sorted(itertools.product(*(range(top + 1) for top in tops)), key=sum)
        orders = np.sum(powers, axis=1)
        is_affordable = np.searchsorted(orders, orders, "right") * _SITES_PER_TERM <= len(
            self._sites
        )
        self._powers = np.array(powers)[(orders <= degree) & (is_affordable | (orders == 0))]
        self._basis = self._basis_at(self._cells)
        self._single, self._middle = self._basis.astype(np.float32), self._basis.mean(axis=0)

    @property
    def terms(self) -> int:
        return len(self._powers) - 1

    def on_sites(self, field: Field) -> Floats:
        """(sites, channels) factors about 1, or amounts about 0."""
        table = np.zeros((*(own.shape[1] for own in self._axes), field.coefficients.shape[1]))
        table[*self._powers.T] = field.coefficients
        for axis in self._axes:
            table = np.tensordot(table, axis, (0, 1))
        bias = self._lattice.on_sites(table).T
        return np.exp(bias) if field.multiplies else bias

    def corrected(self, field: Field) -> Floats:
        bias = self.on_sites(field)
        return np.asfortranarray(self._values / bias if field.multiplies else self._values - bias)

    def is_suspected(self, em: StochasticEM) -> bool:
        """Whether the residuals of an even fit vary smoothly over the image."""
        if not self.terms:
            return False
        labels, values = (
            Predictive.of(em, _SAMPLE).likeliest,
            em.emission.steadied(em.values[self._sites]),
        )
        explained = [self._regression(own, labels, len(self._powers), False)[1] for own in values.T]
        return max(explained) > max(_LEAST_SIGNAL * self.terms, _LEAST_SHARE * len(values))

    def first_estimates(
        self, em: StochasticEM, is_scaled: bool, random: np.random.Generator
    ) -> tuple[Field, Field | None]:
        """A cautious one, from no shading; and any that is likelier, from a start with no classes.

        `is_scaled` says that the noise grows with the mean, so that logs make it even.
        """
        labels, values = Predictive.of(em, _SAMPLE).likeliest, self._values
        values = np.log(values) if is_scaled else values
        means, variances, shares = _class_moments(labels, values[self._sites])
        noise = float(np.mean(shares @ variances / values[self._sites].var(axis=0)))
        for _ in range(1 + (noise > 0.2)):
            values = pooled(values, self._lattice.edges, None, min(2 * noise + 0.1, 0.8))
        may_multiply = not is_scaled and bool((means > -0.2 * np.sqrt(variances)).all())
        cautious, bold, sample = [], [], values[self._sites]
        for multiplies in [True] * may_multiply + [False]:
            none = Field(np.zeros((len(self._powers), values.shape[1])), multiplies)
            cautious.append(self._by_mixture(sample, none, labels))
            trend = self._step(sample, none, np.zeros_like(labels), self._count(3))
            for rough in self._from_slopes(values, multiplies), trend:
                afresh = best_mixture(self._removed(sample, rough), em.states, random)
                bold.append(self._by_mixture(sample, rough, afresh))
        (low, first), (high, second) = (max(own, key=lambda t: t[0]) for own in (cautious, bold))
        first, second = (f._replace(multiplies=f.multiplies or is_scaled) for f in (first, second))
        return first, second if high > low + _LEAST_GAIN else None

    def improved(self, field: Field, em: StochasticEM, is_scaled: bool) -> Field:
        """Given the labels of a run on the corrected values."""
        values, labels = self._values[self._sites], Predictive.of(em, _SAMPLE).likeliest
        working = field._replace(multiplies=field.multiplies and not is_scaled)
        found = self._step(
            np.log(values) if is_scaled else values, working, labels, len(self._powers), _PLAIN
        )
        return found._replace(multiplies=field.multiplies)

    def distance(self, first: Field, second: Field | None, em: StochasticEM) -> float:
        """The typical gap between two fields, or between one and none, in deviations of a class."""
        values, labels = em.values[self._sites], em.chain.labels[self._sites]
        gaps = self._basis @ (first.coefficients - (second.coefficients if second else 0))
        gaps = gaps * values if first.multiplies else gaps
        deviations = np.sqrt(_class_moments(labels, values)[1][labels])
        return float(np.sqrt(np.mean((gaps / deviations) ** 2, axis=0)).max())

    def shows_within_regions(self, field: Field, em: StochasticEM) -> bool:
        """Real shading shows between nearby sites. A polynomial that mimics an edge does not."""
        first, second, steps = self._pairs()
        change = steps @ field.coefficients
        level = (em.values[first] + em.values[second]) / 2 if field.multiplies else 1
        foreseen, labels = change * level, em.chain.labels
        is_kept = (labels[first] == labels[second])[:, None] & np.isfinite(foreseen)
        seen, foreseen = (self._values[second] - self._values[first])[is_kept], foreseen[is_kept]
        seen, foreseen = seen[np.isfinite(seen)], foreseen[np.isfinite(seen)]
        if not foreseen.any():
            return True
        weights = _robust_weights(seen - foreseen / 2)
        total = weights @ foreseen**2 + 1e-300
        slope = weights @ (seen * foreseen) / total
        error = np.linalg.norm(weights * foreseen * (seen - slope * foreseen)) / total
        return bool(slope + 3 * error > 0.5)

    def _basis_at(self, cells: Integers) -> Floats:
        basis = np.ones((cells.shape[1], len(self._powers)))
        for axis, own, powers in zip(self._axes, cells, self._powers.T, strict=True):
            basis *= axis[:, powers][own]
        return basis

    def _pairs(self) -> tuple[Integers, Integers, Floats]:
        """Sites a short way apart along some axis, and the change in the basis between them."""
        cells, count = self._cells.copy(), len(self._sites)
        lags = np.ptp(self._cells, axis=1) // 24 + 1
        axes = np.arange(count) % len(cells)
        cells[axes, np.arange(count)] += lags[axes]
        cells = np.minimum(cells, np.array(self._lattice.shape)[:, None] - 1)
        others = self._lattice.in_shape(self._lattice.numbers)[*cells]
        kept = (others >= 0) & (others != self._sites)
        return self._sites[kept], others[kept], self._basis_at(cells[:, kept]) - self._basis[kept]

    def _from_slopes(self, values: Floats, multiplies: bool) -> Field:
        """A low polynomial that needs no classes: most nearby sites differ only by the shading."""
        first, second, steps = self._pairs()
        coefficients, count = np.zeros((len(self._powers), values.shape[1])), self._count(3)
        for channel, own in enumerate(values.T):
            level = (
                np.nan_to_num((own[first] + own[second]) / 2) if multiplies else np.ones(len(first))
            )
            seen, design = (
                np.nan_to_num(own[second] - own[first]),
                steps[:, 1:count] * level[:, None],
            )
            for _ in range(4):
                roots = np.sqrt(_robust_weights(seen - design @ coefficients[1:count, channel]))
                weighted = design * roots[:, None]
                products = _with_ridge(weighted.T @ weighted)
                coefficients[1:count, channel] = np.linalg.solve(products, seen * roots @ weighted)
        coefficients[0] -= self._middle @ coefficients
        return Field(coefficients, multiplies)

    def _by_mixture(self, values: Floats, field: Field, labels: Integers) -> tuple[float, Field]:
        """By classification EM, with ever higher degrees. It gives the mean log-likelihood too."""
        top = int(self._powers.sum(axis=1).max())
        for degree in range(min(3 if field.coefficients.any() else 1, top), top + 1):
            for _ in range(_MIXTURE_STEPS):
                field = self._step(values, field, labels, self._count(degree))
                even = self._removed(values, field)
                means, variances, shares = _class_moments(labels, even)
                variance = shares @ variances
                levels = np.log(shares + 1e-12) - (means**2 / variance).sum(axis=1) / 2
                logs = (means / variance) @ even.T + levels[:, None]
                labels, before = logs.argmax(axis=0), labels
                if np.mean(labels != before) < _SETTLED:
                    break
        rest = ((even**2).mean(axis=0) / variance + np.log(variance)).sum() / 2
        return float(logsumexp(logs, axis=0).mean() - rest), field

    def _step(
        self, values: Floats, field: Field, labels: Integers, count: int, plain: float = np.inf
    ) -> Field:
        """A Gauss-Newton step in the first `count` terms. The field keeps a mean of 0.

        A step that explains the `plain` share of the variance is taken whole.
        """
        coefficients = field.coefficients.copy()
        for channel, own in enumerate(self._removed(values, field).T):
            step, explained, agreement = self._regression(own, labels, count, field.multiplies)
            agreement = 1 if explained > plain * len(own) else agreement
            coefficients[1:count, channel] += agreement * step
        coefficients[0] -= self._middle @ coefficients
        return field._replace(coefficients=coefficients)

    def _regression(
        self, values: Floats, labels: Integers, count: int, multiplies: bool
    ) -> tuple[Floats, float, float]:
        """Of one channel's residuals: the coefficients, their χ², and the share of them to trust.

        Shading moves all classes together. Blur and anatomy move each its own way, and a field that
        followed them would drift far. So the share is how well each class foretells the others.
        """
        means, variances, shares = (own.ravel() for own in _class_moments(labels, values[:, None]))
        deviations = np.sqrt(np.maximum(variances, shares @ variances / 4))
        grams, scores = [], []
        for label in np.flatnonzero(shares):
            rows = np.flatnonzero(labels == label)
            basis, gain = (
                self._single[rows, 1:count],
                (means[label] if multiplies else 1) / deviations[label],
            )
            basis -= basis.mean(axis=0)
            misses = np.clip((values[rows] - means[label]) / deviations[label], -4, 4)
            grams.append(gain**2 * (basis.T @ basis).astype(float))
            scores.append(gain * (misses.astype(np.float32) @ basis).astype(float))
        inverse = np.linalg.inv(_with_ridge(np.sum(grams, axis=0)))
        step = inverse @ np.sum(scores, axis=0)
        seen, foreseen = (
            own @ inverse @ own.T for own in (np.array(scores), np.array(grams) @ step)
        )
        across = foreseen.sum() - foreseen.trace()
        # Classes that lie apart say little about each other.
        slack = max(_APART * foreseen.sum() - across, 0) + 1e-200
        agreement = (seen.sum() - seen.trace() + slack) / (across + slack)
        return step, seen.sum(), float(np.clip((agreement - _CHANCE) / (1 - _CHANCE), 0, 1))

    def _removed(self, values: Floats, field: Field) -> Floats:
        bias = self._basis @ field.coefficients
        return values * np.exp(-np.clip(bias, -5, 5)) if field.multiplies else values - bias

    def _count(self, degree: int) -> int:
        return int((self._powers.sum(axis=1) <= degree).sum())


def _with_ridge(products: Floats) -> Floats:
    """A slight one, for the terms that a mask leaves loose."""
    ridge = 1e-5 * np.trace(products) / max(len(products), 1) + 1e-200
    return products + ridge * np.eye(len(products))


def _class_moments(labels: Integers, values: Floats) -> tuple[Floats, Floats, Floats]:
    """(K, channels) means and variances, and the classes' shares."""
    counts = np.bincount(labels)

    def by_class(columns: Floats) -> Floats:
        return np.transpose([np.bincount(labels, own) / np.maximum(counts, 1) for own in columns.T])

    means = by_class(values)
    variances = by_class((values - means[labels]) ** 2)
    return means, np.maximum(variances, 1e-9 * variances.max() + 1e-200), counts / len(labels)


def _robust_weights(misses: Floats) -> Floats:
    """Tukey's biweight, which ignores the pairs that lie across an edge."""
    scale = 4.7 * 1.5 * np.median(abs(misses)) + 1e-6 * abs(misses).mean() + 1e-200
    return np.maximum(1 - (misses / scale) ** 2, 0) ** 2
