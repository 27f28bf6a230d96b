"""The built-in noise laws, other than the normal and those of counts."""

import copy
from typing import Any, Self

import numpy as np

from mrfisher.models.emission import ANY, POSITIVE, Emission
from mrfisher.models.exponential_emission import ExponentialEmission
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import at_least

_LARGEST_SHAPE = 1e6


class _Positive(Emission):
    """A law of positive numbers, whose density is 0 or infinite at 0."""

    def require_possible(self, values: Floats) -> None:
        if count := np.count_nonzero(values <= 0):
            raise ValueError(
                f"{self.describe().capitalize()} gives only positive values, but {count:,} are "
                "0 or less. Mask any background, and convert decibels or logarithms back."
            )


class Gamma(_Positive, ExponentialEmission):
    """Speckle in intensities, for `Hidden`: a gamma law with each class's mean, and one shape.

    The parameters are those means and then the shape, which in radar is the number of looks.

    Args:
        shape: The shape, if it is known. It is then no parameter.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Gamma()).names
        ('agreement', 'mean(0)', 'mean(1)', 'shape')
    """

    parameters, unit = {"mean": POSITIVE}, 1.0

    def __init__(self, shape: float | None = None) -> None:
        if shape is not None and not 0 < shape < np.inf:
            raise ValueError(f"shape must be positive, not {shape}.")
        self.shape, self.shared = shape, {} if shape else {"shape": POSITIVE}

    def describe(self) -> str:
        return "gamma noise" + (f" of shape {self.shape:g}" if self.shape else "")

    def scaled_to(self, values: Floats) -> Self:
        scaled = copy.copy(self)
        scaled.unit = float(np.exp(np.log(values).mean()))
        # With a large shape, the log-odds are small differences of large terms.
        scaled.precision = (
            np.float32 if np.median(abs(np.diff(np.log(values[:2000, 0])))) > 0.05 else np.float64
        )
        return scaled

    def natural(self, psi: Floats, states: int) -> Floats:
        from scipy.special import loggamma

        shape = self.shape or psi[-1]
        rates = shape * self.unit / psi[:states]
        constant = shape * np.log(rates) - loggamma(shape)
        return np.column_stack([constant, -rates, np.full(states, shape)])

    def log_base(self, values: Floats) -> Floats:
        return -np.log(values[:, 0])

    def by_class(self, psi: Floats, states: int) -> Floats:
        from scipy.special import polygamma

        shape = self.shape or psi[-1]
        own = [] if self.shape else [polygamma(1, shape) - 1 / shape]
        return np.array([np.diag([shape / mean**2, *own]) for mean in psi[:states]])

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        return psi[:states, None], psi[:states, None] / np.sqrt(self.shape or psi[-1])

    def estimate(self, sums: Floats) -> Floats:
        from scipy.special import digamma, polygamma

        means = sums[:, 1] / sums[:, 0]
        if self.shape:
            return self.unit * means
        gap: Any = max(
            (sums[:, 0] @ np.log(means) - sums[:, 2].sum()) / sums[:, 0].sum(), 0.5 / _LARGEST_SHAPE
        )
        shape = 0.5 / gap
        for _ in range(4):  # Newton's method, for one over the shape.
            miss, slope = np.log(shape) - digamma(shape) - gap, 1 / shape - polygamma(1, shape)
            shape = 1 / (1 / shape + miss / (shape**2 * slope))
        return np.append(self.unit * means, shape)

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        shape = self.shape or psi[-1]
        return np.maximum(random.gamma(shape, psi[labels] / shape), 1e-300)[..., None]

    def steadied(self, values: Floats) -> Floats:
        return np.log(values)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [scaled := values[..., 0] / self.unit, np.log(scaled)]


class Rayleigh(_Positive, ExponentialEmission):
    """Speckle in amplitudes, as in ultrasound, for `Hidden`, with a scale for each class.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Rayleigh()).names
        ('agreement', 'scale(0)', 'scale(1)')
    """

    parameters, precision = {"scale": POSITIVE}, np.float64

    def natural(self, psi: Floats, states: int) -> Floats:
        return np.column_stack([-2 * np.log(psi), -0.5 / psi**2])

    def log_base(self, values: Floats) -> Floats:
        return np.log(values[:, 0])

    def by_class(self, psi: Floats, states: int) -> Floats:
        return 4 / psi[:, None, None] ** 2

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        return psi[:, None] * np.sqrt(np.pi / 2), psi[:, None] * np.sqrt(2 - np.pi / 2)

    def estimate(self, sums: Floats) -> Floats:
        return np.sqrt(sums[:, 1] / sums[:, 0] / 2)

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        return random.rayleigh(psi[labels])[..., None]

    def steadied(self, values: Floats) -> Floats:
        return np.log(values)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [values[..., 0] ** 2]


class Rician(_Positive):
    """Magnitudes of complex values with normal noise, as in MRI, for `Hidden`.

    The parameters are each class's amplitude, and then the deviation of the noise.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.Rician()).names
        ('agreement', 'amplitude(0)', 'amplitude(1)', 'sd')
    """

    parameters, shared = {"amplitude": POSITIVE}, {"sd": POSITIVE}

    def log_density(self, values: Floats, amplitude: float, sd: float) -> Floats:  # type: ignore[override]
        from scipy.special import i0e

        bessel = i0e(values * (amplitude / sd**2))
        return np.log(values / sd**2 * bessel) - (values - amplitude) ** 2 / (2 * sd**2)

    def sample(self, random: np.random.Generator, shape: Any, amplitude: float, sd: float) -> Any:  # type: ignore[override]
        return np.hypot(random.normal(amplitude, sd, shape), random.normal(0, sd, shape))

    def scores(self, values: Floats, own: Floats, sizes: Floats | None = None) -> Floats:
        from scipy.special import i0e, i1e

        y, (amplitude, sd) = values[:, 0], own
        inner = y * i1e(y * amplitude / sd**2) / i0e(y * amplitude / sd**2)
        of_sd = (y**2 + amplitude**2 - 2 * amplitude * inner) / sd**3 - 2 / sd
        return np.array([(inner - amplitude) / sd**2, of_sd])

    def start(self, values: Floats) -> dict[str, Any]:
        power, sd = np.mean(values**2), values.std() + 1e-9 * values.mean()
        return {"amplitude": np.sqrt(max(power - 2 * sd**2, sd**2)), "sd": sd}


class StudentT(Emission):
    """Noise with outliers, for `Hidden`: Student's t, about each class's mean.

    The parameters are each class's means, then its scales in the same order.

    Args:
        df: The degrees of freedom. Fewer give heavier tails.
        channels: The number of values at each site. An outlier is one in all of them.
        shared_scale: Whether all the classes have the same scale.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.StudentT()).names
        ('agreement', 'mean(0)', 'mean(1)', 'scale(0)', 'scale(1)')
    """

    def __init__(self, df: float = 4, channels: int = 1, shared_scale: bool = False) -> None:
        if not 0.5 <= df < 1e6:
            raise ValueError(f"df must be 0.5 or more, not {df}.")
        self.df, self.channels = df, at_least(channels, 1, "channels")
        self.shared_scale, scale = bool(shared_scale), {"scale": POSITIVE}
        self.parameters = {"mean": ANY} | ({} if shared_scale else scale)
        self.shared = scale if shared_scale else {}

    def describe(self) -> str:
        channels = f" in {self.channels} channels" * (self.channels > 1)
        return f"Student's t noise with {self.df:g} degrees of freedom{channels}"

    def log_density(self, values: Floats, mean: Any, scale: Any) -> Floats:  # type: ignore[override]
        from scipy.special import gammaln

        df, size = self.df, self.channels
        squares = (((values - mean) / scale) ** 2).reshape(len(values), size).sum(axis=1)
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - size * np.log(df * np.pi) / 2
        return constant - np.log(scale).sum() - (df + size) / 2 * np.log1p(squares / df)

    def sample(self, random: np.random.Generator, shape: Any, mean: Any, scale: Any) -> Any:  # type: ignore[override]
        widths = np.sqrt(self.df / random.chisquare(self.df, shape[0]))
        return mean + scale * (random.standard_normal(shape).T * widths).T

    def scores(self, values: Floats, own: Floats, sizes: Floats | None = None) -> Floats:
        mean, scale = own.reshape(2, -1, 1)
        misses = (values.T - mean) / scale
        weighted = misses * (self.df + self.channels) / (self.df + (misses**2).sum(axis=0))
        return np.vstack([weighted / scale, (weighted * misses - 1) / scale])

    def by_class(self, psi: Floats, states: int) -> Floats:
        from scipy.linalg import block_diag

        eye, share = (
            np.eye(self.channels),
            (self.df + self.channels) / (self.df + self.channels + 2),
        )
        standard = block_diag(share * eye, 2 * share * eye + share - 1)
        scales = np.tile(psi[self.places(states)][:, self.channels :], 2)
        return standard / scales[:, None] / scales[:, :, None]

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        means, scales = np.split(psi[self.places(states)], 2, axis=1)
        return means, scales * (np.sqrt(self.df / (self.df - 2)) if self.df > 2 else np.inf)

    def steadied(self, values: Floats) -> Floats:
        return np.clip(values, *np.nanquantile(values[:: len(values) // 5000 + 1], [0.03, 0.97], 0))

    def start(self, values: Floats) -> dict[str, Any]:
        middle = np.median(values, axis=0)
        return {
            "mean": middle,
            "scale": np.quantile(abs(values - middle), 0.6, 0) + values.std(0) / 20 + 1e-9,
        }


class LabelNoise(ExponentialEmission):
    """Misclassified labels, for `Hidden`. Every wrong label is equally likely.

    The one parameter is the probability that a label is wrong, between 0 and 1 − 1/K.

    Examples:
        >>> mrf.Hidden(mrf.ising(mrf.Lattice((8, 8))), mrf.LabelNoise()).names
        ('agreement', 'error rate')
    """

    def describe(self) -> str:
        return "label noise"

    def names(self, states: int) -> list[str]:
        return ["error rate"]

    def limits(self, states: int) -> tuple[Floats, Floats]:
        return np.zeros(1), np.array([1 - 1 / states])

    def class_order(self, psi: Floats, states: int) -> Integers:
        return np.arange(states)

    def natural(self, psi: Floats, states: int) -> Floats:
        table = np.where(np.eye(states), np.log(1 - psi), np.log(psi / (states - 1)))
        return np.column_stack([table[:, 0], table[:, 1:] - table[:, :1]])

    def moments(self, psi: Floats, states: int) -> tuple[Floats, Floats]:
        return np.arange(states, dtype=float)[:, None], np.zeros((states, 1))

    def require_possible(self, values: Floats) -> None:
        if (values % 1).any() or values.min() < 0:
            raise ValueError("Label noise is for labels, which are whole numbers from 0 up.")

    def places(self, states: int) -> Integers:
        return np.zeros((states, len(self.names(states))), int)

    def by_class(self, psi: Floats, states: int) -> Floats:
        return np.tile(np.diag(1 / (psi * (1 - psi))), (states, 1, 1))

    def estimate(self, sums: Floats) -> Floats:
        right, total = np.trace(sums) - sums[0, 1:].sum(), sums[:, 0].sum()
        return np.clip([1 - right / total], 0.5 / total, 0.95 * (1 - 1 / len(sums)))

    def draw(
        self, labels: Integers, psi: Floats, states: int, random: np.random.Generator
    ) -> Floats:
        shifts = random.integers(1, states, labels.shape) * (random.random(labels.shape) < psi[0])
        return ((labels + shifts) % states)[..., None].astype(float)

    def _features(self, values: Floats, states: int) -> list[Floats]:
        return [values[..., 0] == label for label in range(1, states)]


class NoNoise(LabelNoise):
    """Labels that are right wherever they were seen. It has no parameters."""

    def names(self, states: int) -> list[str]:
        return []

    def limits(self, states: int) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty(0)

    def natural(self, psi: Floats, states: int) -> Floats:
        return 20 * super().natural(np.array([1e-100]), states)
