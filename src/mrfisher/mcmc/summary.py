"""Running sums over a stretch of parallel chains, and the moments that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfisher.models.moments import Moments, Sampling
from mrfisher.models.scatter import deviations_of, ratio, widening
from mrfisher.runtime.arrays import Floats

_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Summary:
    """Sums of Φ − center over the same number of sweeps in each chain.

    Attributes:
        sums, squares: (chains, M), of the values that the chains took. They judge the mixing.
        group_weights, group_sums, group_products: Weighted sums of 1, of the values and of their
            outer products, over equal groups of chains. They give the estimates.
        strata: The chains may come in so many equal runs, each at its own θ.
    """

    sweeps: int
    center: Floats
    strata: int
    sums: Floats
    squares: Floats
    group_weights: Floats
    group_sums: Floats
    group_products: Floats

    def __add__(self, later: Summary) -> Summary:
        sums = (a + b for a, b in zip(self._sums, later._sums, strict=True))
        return Summary(self.sweeps + later.sweeps, self.center, self.strata, *sums)

    @staticmethod
    def side_by_side(parts: Sequence[Summary], strata: int) -> Summary:
        """One summary of different chains over the same sweeps."""
        sums = map(np.concatenate, zip(*(part._sums for part in parts), strict=True))
        return Summary(parts[0].sweeps, parts[0].center, strata, *sums)

    @property
    def _sums(self) -> tuple[Floats, ...]:
        return self.sums, self.squares, self.group_weights, self.group_sums, self.group_products

    @property
    def typical(self) -> Floats:
        """The mean, as a whole number if it is nearly one, so that constant counts leave zeros."""
        mean = self.center + self.group_sums.sum(axis=0) / max(self.group_weights.sum(), 1e-300)
        deviation = np.sqrt(self.chain_variances.mean(axis=0) + self.between)
        return np.where(abs(mean - mean.round()) <= deviation + 1e-9, mean.round(), mean)

    @cached_property
    def chain_means(self) -> Floats:
        return self.sums / self.sweeps

    @cached_property
    def chain_variances(self) -> Floats:
        return np.maximum(self.squares / self.sweeps - self.chain_means**2, 0)

    @cached_property
    def chain_offsets(self) -> Floats:
        """Each chain's mean, less that of its stratum."""
        means = self.chain_means.reshape(self.strata, -1, len(self.center))
        return (means - means.mean(axis=1, keepdims=True)).reshape(self.sums.shape)

    @cached_property
    def between(self) -> Floats:
        """The variance of the chains' means."""
        return (self.chain_offsets**2).sum(axis=0) / (len(self.sums) - self.strata)

    @cached_property
    def spread(self) -> Floats:
        """The variance between chains over that within them: about τ / sweeps once they mix."""
        return ratio(self.between, self.chain_variances.mean(axis=0))

    def moments(self, method: str, burn_in: int) -> Moments:
        """Pooled about the grand mean, with errors from the scatter of the independent groups.

        That needs no estimate of an autocorrelation time, and holds for short chains too.
        """
        groups, total = len(self.group_sums), max(self.group_weights.sum(), 1e-300)
        shares, sums = self.group_weights / total, self.group_sums / total
        mean = sums.sum(axis=0)
        offsets = sums - shares[:, None] * mean
        cross = (sums - shares[:, None] * mean / 2)[:, :, None] * mean
        seconds = self.group_products / total - cross - cross.transpose(0, 2, 1)
        pooled = seconds.sum(axis=0)
        mean_covariance = offsets.T @ offsets * (groups / (groups - 1))
        covariance = (pooled + pooled.T) / 2 + mean_covariance
        scale, widen = np.sqrt(abs(np.diag(covariance))), widening(groups - 1)
        return Moments(
            method,
            self.center + mean,
            np.hypot(widen * np.sqrt(np.diag(mean_covariance)), _ROUNDING * scale),
            covariance,
            deviations_of(seconds - shares[:, None, None] * pooled),
            _ROUNDING * np.outer(scale, scale),
            sampling=self.sampling(burn_in, ratio(scale**2, np.diag(mean_covariance))),
        )

    def sampling(self, burn_in: int, most_ess: Floats | float = np.inf) -> Sampling:
        chains, within = len(self.sums), self.chain_variances.mean(axis=0)
        samples = chains * self.sweeps
        # Antithetic chains can beat independent draws, but by no more than Stan's limit here.
        most_ess = np.minimum(most_ess, samples * np.log10(samples))
        ess = np.minimum(chains * ratio(within + self.between, self.between), most_ess)
        rhat = np.sqrt((1 + self.spread) * max(1 - 1 / self.sweeps, 0.5))
        return Sampling(samples, chains, burn_in, ess, rhat)


def summarize(values: Floats, weights: Floats | None, center: Floats, groups: int) -> Summary:
    """Sum (sweeps, variants, M, chains) values, of which the chains took variant 0.

    `weights` have shape (sweeps, variants, chains). None means one variant, of weight 1.
    With 0 `groups`, no outer products are summed.
    """
    sweeps, _, size, chains = values.shape
    values = values - center[:, None]
    taken = values[:, 0]
    sums, squares = taken.sum(axis=0).T, np.einsum("tic,tic->ci", taken, taken)
    weighted = values if weights is None else values * weights[:, :, None]
    chain_sums = sums if weights is None else weighted.sum(axis=(0, 1)).T
    if not groups:
        groups, products = 1, np.empty((1, 0, 0))
    elif size <= 4:
        products = np.einsum("tvic,tvjc->cij", weighted, values)
        products = products.reshape(groups, -1, size, size).sum(axis=1)
    else:
        right = values.transpose(3, 0, 1, 2).reshape(groups, -1, size)
        left = right if weights is None else weighted.transpose(3, 0, 1, 2).reshape(right.shape)
        products = left.transpose(0, 2, 1) @ right
    group_sums = chain_sums.reshape(groups, chains // groups, size).sum(axis=1)
    totals = np.full(chains, float(sweeps)) if weights is None else weights.sum(axis=(0, 1))
    group_weights = totals.reshape(groups, -1).sum(axis=1)
    return Summary(sweeps, center, 1, sums, squares, group_weights, group_sums, products)
