"""The result of `bound`."""

from dataclasses import dataclass

import numpy as np

from mrfisher.diagnostics.moments import Moments
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Result):
    """The Fisher information and the Cramér-Rao bound. Each `*_error` is one standard error.

    Attributes:
        fisher: (M, M) information in all the observations together.
        covariance: (M, M) its inverse, the Cramér-Rao bound.
        std: (M,) the least standard deviation of an unbiased estimate of each parameter.
        mean: (M,) E[Φ] for one observation.
        relative_error: The largest relative error in a parameter's bound, to compare with `rtol`.
        log_c: The log of the normalising constant, unless the field was sampled.
        method: What computed it.
        ess, rhat: (M,) the effective sample size and R-hat of each statistic.
        samples: The retained sweeps, over all the `chains`.
        burn_in: The sweeps that each chain discarded first.
        model: The model, in words.
        complete_fisher: For a hidden field, the information if the labels were seen too.
        lost_share: (M,) the share of the information on each parameter that the noise costs: one
            less the ratio of the bounds with and without the labels.
    """

    names: tuple[str, ...]
    theta: Floats
    fisher: Floats
    fisher_error: Floats
    covariance: Floats
    covariance_error: Floats
    std: Floats
    std_error: Floats
    mean: Floats
    mean_error: Floats
    relative_error: float
    log_c: float | None
    observations: int
    method: str
    model: str
    states: int
    shape: tuple[int, ...]
    sites: int
    seed: int
    ess: Floats | None = None
    rhat: Floats | None = None
    samples: int = 0
    chains: int = 0
    burn_in: int = 0
    complete_fisher: Floats | None = None
    lost_share: Floats | None = None
    version: str = __version__

    @classmethod
    def from_moments(
        cls, moments: Moments, model: Family, theta: Floats, observations: int, seed: int
    ) -> "Bound":
        covariance, covariance_error = (part / observations for part in moments.inverse)
        std = np.sqrt(np.diag(covariance))
        complete = lost = None
        if moments.complete is not None:
            complete = observations * moments.complete
            lost = np.maximum(1 - np.diag(np.linalg.inv(complete)) / std**2, 0)
        return cls(
            names=model.names,
            theta=theta,
            fisher=observations * moments.covariance,
            fisher_error=observations * moments.covariance_error,
            covariance=covariance,
            covariance_error=covariance_error,
            std=std,
            std_error=np.diag(covariance_error) / (2 * std) if np.isfinite(std).all() else std,
            mean=moments.mean,
            mean_error=moments.mean_error,
            relative_error=moments.relative_error,
            log_c=moments.log_c,
            observations=observations,
            method=moments.method,
            model=model.describe(),
            states=model.states,
            shape=model.graph.shape,
            sites=model.graph.size,
            seed=seed,
            complete_fisher=complete,
            lost_share=lost,
            **(vars(moments.sampling) if moments.sampling else {}),
        )

    def table(self) -> Table:
        header = ["parameter", "theta", "information", "variance bound", "least std"]
        rows = [
            [
                name,
                f"{self.theta[i]:.6g}",
                with_error(self.fisher[i, i], self.fisher_error[i, i]),
                with_error(self.covariance[i, i], self.covariance_error[i, i]),
                with_error(self.std[i], self.std_error[i]),
            ]
            for i, name in enumerate(self.names)
        ]
        note = f"Method: {self.method}. Relative error {_share(self.relative_error)}."
        if self.lost_share is not None:
            header.append("lost to noise")
            for row, share in zip(rows, self.lost_share, strict=True):
                row.append(f"{share:.1%}")
            note += f" Seed {self.seed}."
        if self.ess is not None and self.rhat is not None:
            header += ["ESS", "R-hat"]
            for row, ess, rhat in zip(rows, self.ess, self.rhat, strict=True):
                row += [f"{ess:,.0f}", f"{rhat:.3f}"]
            note += f" {self.samples:,} sweeps in {self.chains} chains; seed {self.seed}."
        data = f", {counted(self.observations, 'observation')}" if self.observations > 1 else ""
        return Table(f"Cramér-Rao bound for {self.model}{data}", header, rows, [note])


def _share(error: float) -> str:
    return f"{100 * error:.2g}%" if error >= 1e-4 else f"{error:.0e}"
