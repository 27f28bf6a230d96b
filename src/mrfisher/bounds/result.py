"""The result of `bound`."""

from dataclasses import dataclass

import numpy as np

from mrfisher.diagnostics.moments import Moments
from mrfisher.graphs.sites import counted
from mrfisher.models.model import Model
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
    version: str = __version__

    @classmethod
    def from_moments(
        cls, moments: Moments, model: Model, theta: Floats, observations: int, seed: int
    ) -> "Bound":
        covariance, covariance_error = (part / observations for part in moments.inverse)
        std = np.sqrt(np.diag(covariance))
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
        if self.ess is not None and self.rhat is not None:
            header += ["ESS", "R-hat"]
            for row, ess, rhat in zip(rows, self.ess, self.rhat, strict=True):
                row += [f"{ess:,.0f}", f"{rhat:.3f}"]
            note += f" {self.samples:,} sweeps in {self.chains} chains; seed {self.seed}."
        data = f", {counted(self.observations, 'observation')}" if self.observations > 1 else ""
        return Table(f"Cramér-Rao bound for {self.model}{data}", header, rows, [note])


def _share(error: float) -> str:
    return f"{100 * error:.2g}%" if error >= 1e-4 else f"{error:.0e}"
