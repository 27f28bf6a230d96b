"""Running sums over a stretch of parallel chains, and the moments that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfisher.diagnostics.moments import Moments, Sampling
from mrfisher.runtime.arrays import Floats

_SAMPLER_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class Summary:
    """Sums of Φ − center over the same number of sweeps in each chain.

    Attributes:
        sums, squares: (chains, M), of the values that the chains took. They judge the mixing.
        group_sums, group_products: (groups, M) and (groups, M, M), over equal groups of chains,
            of the values or of unbiased stand-ins for them. They give the estimates.
    """

    sweeps: int
    center: Floats
    sums: Floats
    squares: Floats
    group_sums: Floats
    group_products: Floats

    def __add__(self, later: "Summary") -> "Summary":
        sums = (a + b for a, b in zip(self._sums, later._sums, strict=True))
        return Summary(self.sweeps + later.sweeps, self.center, *sums)

    @staticmethod
    def side_by_side(parts: Sequence["Summary"]) -> "Summary":
        """One summary of different chains over the same sweeps."""
        sums = map(np.concatenate, zip(*(part._sums for part in parts), strict=True))
        return Summary(parts[0].sweeps, parts[0].center, *sums)

    @property
    def _sums(self) -> tuple[Floats, ...]:
        return self.sums, self.squares, self.group_sums, self.group_products

    @cached_property
    def chain_means(self) -> Floats:
        return self.sums / self.sweeps

    @cached_property
    def chain_variances(self) -> Floats:
        return np.maximum(self.squares / self.sweeps - self.chain_means**2, 0)

    @cached_property
    def between(self) -> Floats:
        """The variance of the chains' means."""
        return self.chain_means.var(axis=0, ddof=1)

    @cached_property
    def spread(self) -> Floats:
        """The variance between chains over that within them: about τ / sweeps once they mix."""
        return ratio(self.between, self.chain_variances.mean(axis=0))

    def moments(self, method: str, burn_in: int) -> Moments:
        """Pooled about the grand mean, with errors from the scatter of the independent groups.

        That needs no estimate of an autocorrelation time, and holds for short chains too.
        """
        chains, groups = len(self.sums), len(self.group_sums)
        per_group = self.sweeps * chains // groups
        means = self.group_sums / per_group
        mean = means.mean(axis=0)
        offsets = means - mean
        cross = means[:, :, None] * mean
        seconds = self.group_products / per_group - cross - cross.transpose(0, 2, 1)
        pooled = seconds.mean(axis=0)
        mean_covariance = offsets.T @ offsets / (groups * (groups - 1))
        covariance = pooled + np.outer(mean, mean) + mean_covariance
        # Errors from few groups are widened so that ±1.96 of them is Student's 95% interval.
        widening = 1 + 1.21 / (groups - 1) + 1.6 / (groups - 1) ** 2
        rounding = _SAMPLER_ROUNDING * np.sqrt(abs(np.diag(covariance)))
        return Moments(
            method,
            self.center + mean,
            np.hypot(widening * np.sqrt(np.diag(mean_covariance)), rounding),
            (covariance + covariance.T) / 2,
            (seconds - pooled) * (widening / np.sqrt(groups * (groups - 1))),
            _SAMPLER_ROUNDING,
            sampling=self._sampling(burn_in),
        )

    def _sampling(self, burn_in: int) -> Sampling:
        chains, within = len(self.sums), self.chain_variances.mean(axis=0)
        samples = chains * self.sweeps
        # Antithetic chains can beat independent draws, but by no more than Stan's limit here.
        ess = np.minimum(
            chains * ratio(within + self.between, self.between), samples * np.log10(samples)
        )
        rhat = np.sqrt((1 + self.spread) * (1 - 1 / self.sweeps))
        return Sampling(samples, chains, burn_in, ess, rhat)


def summarize(values: Floats, weights: Floats | None, center: Floats, groups: int) -> Summary:
    """Sum (sweeps, variants, M, chains) values, of which the chains took variant 0.

    `weights` are the (sweeps, variants, chains) probabilities of the variants, or None for one.
    """
    sweeps, _, size, chains = values.shape
    values = values - center[:, None]
    taken = values[:, 0]
    sums, squares = taken.sum(axis=0).T, np.einsum("tic,tic->ci", taken, taken)
    weighted = values if weights is None else values * weights[:, :, None]
    chain_sums = sums if weights is None else weighted.sum(axis=(0, 1)).T
    if size <= 4:
        products = np.einsum("tvic,tvjc->cij", weighted, values)
        products = products.reshape(groups, -1, size, size).sum(axis=1)
    else:
        left, right = (
            x.transpose(3, 0, 1, 2).reshape(groups, -1, size) for x in (weighted, values)
        )
        products = left.transpose(0, 2, 1) @ right
    group_sums = chain_sums.reshape(groups, chains // groups, size).sum(axis=1)
    return Summary(sweeps, center, sums, squares, group_sums, products)


def ratio(above: Floats, below: Floats) -> Floats:
    """above / below, with 0 / 0 = 0 and otherwise x / 0 = ∞."""
    return np.divide(above, below, out=np.where(above == 0, 0.0, np.inf), where=below > 0)
