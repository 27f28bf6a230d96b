"""The law of a site's data given its label.

Samplers and estimators see a law through `Emission.linear`. An exponential family is linear in its
own statistics at every ψ. Any other is linear, at one ψ, in its log-densities and its scores.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mrfisher.runtime.arrays import Booleans, Floats, Integers

ANY, POSITIVE = (-np.inf, np.inf), (0, np.inf)
_RULED_OUT = -1e4
"""A log-density, less that of the likeliest class. No coupling makes up for it."""
_STEP = 1e-4
_PANELS, _DRAWS, _DRAWS_IN_CHANNELS = 512, 4096, 2**18


def is_seen(values: Floats) -> Booleans:
    """Where no channel is missing."""
    return ~np.asarray(np.isnan(values).any(axis=-1))


class Linear(NamedTuple):
    """At one ψ, log f(y | k) is `natural[k]` times the features of y, plus a term free of k.

    Attributes:
        natural: (K, D).
        slopes: (P, K, R). These give the slopes in ψ, from the first R features.
        features: Gives the (D, ...) features of values. The first is 1 where a value was seen, and
            all are 0 where it was not.
        log_base: Gives the sum of that term over (n, channels) values.
    """

    natural: Floats
    slopes: Floats
    features: Callable[[Floats], Floats]
    log_base: Callable[[Floats], float]


class Emission:
    """A noise law, for `Hidden` and `segment`. To add one, name its parameters and write `law`.

    In place of `law`, write `log_density` and `sample` in NumPy. The parameters are each class's
    value of the first in `parameters`, then of the next, and then the `shared` ones. With several
    `channels`, each parameter has a value for each channel.

    Attributes:
        parameters: The lower and upper limit of each parameter that differs between the classes.
            The classes are numbered by the first.
        shared: Likewise for those that all classes share.
        channels: The number of values at each site.

    Examples:
        >>> from scipy import stats
        >>> class Laplace(mrf.Emission):
        ...     parameters, shared = {"median": (-np.inf, np.inf)}, {"scale": (0, np.inf)}
        ...     def law(self, median, scale):
        ...         return stats.laplace(median, scale)
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), Laplace()).names
        ('agreement', 'median(0)', 'median(1)', 'scale')
    """

    parameters: Mapping[str, tuple[float, float]] = {}
    shared: Mapping[str, tuple[float, float]] = {}
    channels = 1
    is_exponential: ClassVar[bool] = False

    def law(self, **parameters: Any) -> Any:
        """One class's SciPy distribution: a frozen one, or a random variable."""
        raise ValueError(f"{type(self).__name__} needs law(), or log_density() and sample().")

    def log_density(self, values: Floats, **parameters: Any) -> Floats:
        """Of (n,) values of one class, or of (n, channels) ones. It must integrate to 1."""
        law = self.law(**parameters)
        is_discrete = not hasattr(law, "logpdf") or hasattr(getattr(law, "dist", None), "pmf")
        logs = (law.logpmf if is_discrete else law.logpdf)(values)
        return law.logpmf(values) if np.isposinf(logs).all() else logs

    def sample(self, random: np.random.Generator, shape: tuple[int, ...], **parameters: Any) -> Any:
        """Values of one class, in this shape."""
        law = self.law(**parameters)
        if hasattr(law, "rvs"):
            return law.rvs(size=shape, random_state=random)
        return law.sample(shape[:1], rng=random)

    def start(self, values: Floats) -> Mapping[str, Any]:
        """Rough parameters for some values of one class. By default, the best of some guesses."""
        quartiles = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.maximum(np.maximum(quartiles[2] - quartiles[0], values.std(0) / 4), 1e-9)
        sizes = [
            abs(values).mean(axis=0) + 1e-9,
            spread,
            1 / spread,
            1 + 0 * spread,
            5 + 0 * spread,
        ]
        choices = []
        for low, high in (self.parameters | self.shared).values():  # type: ignore[operator]
            if np.isfinite([low, high]).all():
                choices.append(
                    [low + share * (high - low) + 0 * spread for share in (0.1, 0.5, 0.9)]
                )
            elif np.isfinite([low, high]).any():
                choices.append([low + size if low > -np.inf else high - size for size in sizes])
            else:
                choices.append([quartiles[1], 0 * spread, np.log(sizes[0])])
        guesses = [dict(zip(self._keys, own, strict=True)) for own in itertools.product(*choices)]
        return max(guesses, key=lambda own: self._logs(values[:300], own).clip(_RULED_OUT).sum())

    def describe(self) -> str:
        """A phrase such as "normal noise"."""
        return f"{type(self).__name__} noise"

    def names(self, states: int) -> list[str]:
        """A name for each parameter."""
        channels = [f"[{c}]" for c in range(self.channels)] if self.channels > 1 else [""]
        own = [
            f"{name}({k}){c}" for name in self.parameters for k in range(states) for c in channels
        ]
        return own + [f"{name}{c}" for name in self.shared for c in channels]

    def limits(self, states: int) -> tuple[Floats, Floats]:
        """The lower and upper limit of each parameter, both excluded."""
        ranges = np.zeros((len(self.names(states)), 2))
        listed = [*self.parameters.values(), *self.shared.values()]
        ranges[self.places(states)] = np.repeat(listed, self.channels, axis=0)
        return ranges[:, 0], ranges[:, 1]

    def places(self, states: int) -> Integers:
        """The (K, Q) positions in ψ of the parameters that bear on each class."""
        own = np.arange(len(self.parameters) * states * self.channels)
        shared = len(own) + np.arange(len(self.shared) * self.channels)
        by_class = own.reshape(-1, states, self.channels).swapaxes(0, 1).reshape(states, -1)
        return np.hstack([by_class, np.tile(shared, (states, 1))])

    def check(self, psi: Floats, states: int) -> None:
        for name, value, low, high in zip(
            self.names(states), psi, *self.limits(states), strict=True
        ):
            if not low < value < high:
                is_positive = (low, high) == POSITIVE
                wanted = "positive" if is_positive else f"between {low:g} and {high:.4g}"
                raise ValueError(f'"{name}" must be {wanted}, not {value:g}.')

    def is_valid(self, psi: Floats, states: int) -> bool:
        """For a ψ within the limits, which need not be enough."""
        return True

    def class_order(self, psi: Floats, states: int) -> Integers:
        """The classes by their first parameter, which is usually the mean."""
        return np.argsort(psi[: states * self.channels].reshape(states, -1).sum(1), kind="stable")

    def reordered(self, psi: Floats, order: Integers) -> Floats:
        moved, places = psi.copy(), self.places(len(order))
        moved[places] = psi[places[order]]
        return moved

    def twins(self, psi: Floats, states: int, log_odds: float = 0) -> list[int]:
        """Two classes that typical data separate by at most these log-odds; or an empty list."""
        typical = self.draw(np.arange(32 * states) % states, psi, states, np.random.default_rng(0))
        logs = self.log_densities(typical, psi, states).clip(_RULED_OUT)
        alike = np.triu(abs(logs[:, None] - logs).mean(axis=2) <= log_odds, 1)
        return np.argwhere(alike)[:1].ravel().tolist()

    def scaled_to(self, values: Floats) -> Self:
        """A copy that standardises (n, channels) values like these, to limit rounding error."""
        return self

    def require_possible(self, values: Floats) -> None:
        """Raise ValueError for (n, channels) values that no class could give."""

    def steadied(self, values: Floats) -> Floats:
        """On a scale on which the classes vary about equally, for a first clustering."""
        return values

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        """A value for each label, with the channels on a last axis."""
        values = np.empty((*labels.shape, self.channels))
        for label, places in enumerate(self.places(states)):
            values[labels == label] = self._drawn(psi[places], int((labels == label).sum()), random)
        return values

    def log_densities(self, values: Floats, psi: Floats, states: int) -> Floats:
        """(K, ...) for values with their channels last; 0 where they are missing."""
        seen = is_seen(values)
        logs, present = np.zeros((states, *seen.shape)), values[seen]
        for own, places in zip(logs, self.places(states), strict=True):
            own[seen] = self._logs(present, self._named(psi[places]))
        return logs

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        """Each class's (K, channels) means and standard deviations."""
        found = []
        for own in psi[self.places(states)]:
            nodes, weights = self._nodes(own)
            found.append([mean := weights @ nodes, np.sqrt(weights @ (nodes - mean) ** 2)])
        return np.array(found)[:, 0], np.array(found)[:, 1]

    def by_class(self, psi: Floats, states: int) -> Floats:
        """The (K, Q, Q) information in one value of each class, on the parameters of `places`."""
        found = []
        for own in psi[self.places(states)]:
            nodes, weights = self._nodes(own)
            scores = self.scores(nodes, own)
            found.append(scores * weights @ scores.T)
        return np.array(found)

    def information(self, psi: Floats, counts: Floats) -> Floats:
        """The (..., P, P) information in (..., K) numbers of values whose classes are known."""
        states = counts.shape[-1]
        return self._assembled(counts[..., None, None] * self.by_class(psi, states))

    def observed_information(self, psi: Floats, values: Floats, shares: Floats) -> Floats:
        """Minus the Hessian for (n, channels) values, which have (K, n) shares in the classes."""
        found = []
        for own, weights in zip(psi[self.places(len(shares))], shares, strict=True):
            some, weights = values[weights > 1e-9], weights[weights > 1e-9]
            # Long steps, since the density may have a kink, as Laplace's does.
            sizes = self._sizes(own)
            steps = sizes * min(0.3, 2 / np.sqrt(weights.sum() + 1)) / 4
            gaps = [
                (self.scores(some, own - step, sizes) - self.scores(some, own + step, sizes))
                @ weights
                for step in np.diag(steps)
            ]
            bends = np.array(gaps) / (2 * steps[:, None])
            found.append((bends + bends.T) / 2)
        return self._assembled(np.array(found))

    def precisions(self, psi: Floats, states: int) -> Floats:
        """The (K, P) information on each parameter in one value of each class."""
        found = np.zeros((states, len(psi)))
        own = np.diagonal(self.by_class(psi, states), axis1=1, axis2=2)
        np.put_along_axis(found, self.places(states), own, axis=1)
        return found

    def scores(self, values: Floats, own: Floats, sizes: Floats | None = None) -> Floats:
        """The (Q, n) slopes of the log-density in one class's parameters, by differences."""
        steps = _STEP * (self._sizes(own) if sizes is None else sizes)
        with np.errstate(invalid="ignore"):
            gaps = [
                self._logs(values, self._named(own + step))
                - self._logs(values, self._named(own - step))
                for step in np.diag(steps)
            ]
        return np.nan_to_num(gaps, posinf=0, neginf=0) / (2 * steps[:, None])

    def linear(self, psi: Floats, states: int) -> Linear:
        places = self.places(states)
        slopes = np.zeros((len(psi), states, 1 + places.size))
        classes = np.arange(states).repeat(places.shape[1])
        slopes[places.ravel(), classes, 1 + np.arange(places.size)] = 1
        natural = np.pad(np.eye(states), [(0, 0), (1 + places.size, 0)])
        sizes = [self._sizes(own) for own in psi[places]]
        features = partial(self._scores_and_logs, psi, states, sizes)
        return Linear(natural, slopes, features, partial(self._likeliest, psi, states))

    def _scores_and_logs(
        self, psi: Floats, states: int, sizes: list[Floats], values: Floats
    ) -> Floats:
        seen, places = is_seen(values), self.places(states)
        features, present = np.zeros((1 + places.size + states, *seen.shape)), values[seen]
        logs = relative(self.log_densities(present, psi, states))
        scores = [
            self.scores(present, own, size) * (log > -50)  # Far out they can be huge, to no effect.
            for own, size, log in zip(psi[places], sizes, logs, strict=True)
        ]
        features[:, seen] = np.vstack([np.ones(len(present)), *scores, logs])
        return features

    def _likeliest(self, psi: Floats, states: int, values: Floats) -> float:
        return float(self.log_densities(values, psi, states).max(axis=0).sum())

    @property
    def _keys(self) -> list[str]:
        return [*self.parameters, *self.shared]

    def _named(self, own: Floats) -> dict[str, Any]:
        return dict(zip(self._keys, own.reshape(-1, self.channels), strict=True))

    def _logs(self, values: Floats, named: Mapping[str, Any]) -> Floats:
        """Of (n, channels) values. A law for one channel sees plain numbers."""
        if self.channels == 1:
            values, named = values.ravel(), {k: np.ravel(v)[0] for k, v in named.items()}
        with np.errstate(all="ignore"):
            logs = np.asarray(self.log_density(values, **named), float)
        logs = logs.sum(axis=1) if logs.ndim == 2 else logs
        return np.where(np.isnan(logs), -np.inf, np.minimum(logs, -_RULED_OUT))

    def _drawn(self, own: Floats, count: int, random: np.random.Generator) -> Floats:
        named, shape = self._named(own), (count, self.channels)
        if self.channels == 1:
            return np.reshape(
                self.sample(random, (count,), **{k: v[0] for k, v in named.items()}), shape
            )
        return np.asarray(self.sample(random, shape, **named), float)

    def _sizes(self, own: Floats) -> Floats:
        """For each of one class's parameters, a change that would be large."""
        listed = [*self.parameters.values(), *self.shared.values()]
        low, high = np.repeat(listed, self.channels, axis=0).T
        sizes = np.minimum(own - low, high - own)
        if np.isinf(sizes).any():
            drawn = self._drawn(own, 64, np.random.default_rng(0))
            spread = np.tile(abs(drawn - np.median(drawn, axis=0)).mean(axis=0), len(listed))
            # One with no limits may be a location, or have no units, as a log-mean does.
            is_location = abs(own - np.tile(np.median(drawn, axis=0), len(listed))) < 3 * spread
            free = np.where(is_location & (spread > 0), spread, 1)
            sizes = np.where(np.isinf(sizes), free, sizes)
        return sizes

    def _nodes(self, own: Floats) -> tuple[Floats, Floats]:
        """(n, channels) values of one class, and weights that make sums over them means."""
        if self.channels > 1:
            drawn = self._drawn(own, _DRAWS_IN_CHANNELS, np.random.default_rng(0))
            return drawn, np.full(len(drawn), 1 / len(drawn))
        drawn = np.sort(self._drawn(own, _DRAWS, np.random.default_rng(0)).ravel())
        span, tails = drawn[-1] - drawn[0] + 1e-300, np.geomspace(0.01, 30, 24)
        if not (drawn % 1).any() and span < 1e5:
            nodes = np.arange(drawn[0] - 2 * span - 9, drawn[-1] + 4 * span + 30).round()
            widths = np.ones(len(nodes))
        else:
            below = drawn[0] * np.append(0, np.geomspace(1e-12, 1, 40)) if drawn[0] > 0 else []
            even = np.linspace(drawn[0], drawn[-1], _PANELS // 4)
            parts = (
                drawn[:: _DRAWS // _PANELS],
                even,
                below,
                drawn[0] - span * tails,
                drawn[-1] + span * tails,
            )
            edges, (points, weights) = (
                np.unique(np.concatenate(parts)),
                np.polynomial.legendre.leggauss(3),
            )
            nodes = (edges[:-1, None] + np.outer(np.diff(edges), (points + 1) / 2)).ravel()
            widths = np.outer(np.diff(edges), weights / 2).ravel()
        masses = widths * np.exp(np.minimum(self._logs(nodes[:, None], self._named(own)), 700))
        if not abs(masses.sum() - 1) < 0.03:
            raise ValueError(
                f"The density of {self.describe()} integrates to {masses.sum():.3g} where it is "
                "sampled. It needs all its constants, and must be the law that is sampled."
            )
        return nodes[masses > 0, None], masses[masses > 0] / masses.sum()

    def _assembled(self, by_class: Floats) -> Floats:
        """The (..., P, P) sum of (..., K, Q, Q) matrices."""
        states = by_class.shape[-3]
        total = np.zeros((*by_class.shape[:-3], *[len(self.names(states))] * 2))
        for label, places in enumerate(self.places(states)):
            total[..., places[:, None], places] += by_class[..., label, :, :]
        return total

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"


def relative(logs: Floats) -> Floats:
    """(K, ...) log-densities less their largest, with a floor."""
    logs = np.maximum(logs, -1e300)
    return np.maximum(logs - logs.max(axis=0), _RULED_OUT)
