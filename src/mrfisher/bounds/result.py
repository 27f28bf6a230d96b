"""The result of `bound`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_full_rank
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Result):
    """The Fisher information and the Cramér-Rao bound. Each `*_error` is one standard error.

    Attributes:
        names: The names of the M parameters.
        theta: (M,) their values.
        fisher: (M, M) information in all the observations together.
        covariance: (M, M) its inverse, the Cramér-Rao bound.
        std: (M,) the least standard deviation of an unbiased estimate of each parameter.
        mean: (M,) E[Φ] for one observation.
        relative_error: The largest relative error in a parameter's bound, to compare with `rtol`.
        log_c: The log of the normalising constant, unless the field was sampled.
        method: The engine or sampler that computed it.
        observations: The number of independent fields that the bound is for.
        ess, rhat: (M,) the effective sample size and R-hat of each statistic.
        samples: The retained sweeps, over all the `chains`.
        burn_in: The sweeps that each chain discarded first.
        model: The model, in words.
        states, shape, sites: The field's number of labels, its shape and its number of sites.
        seed: The seed that reproduces the result.
        complete_fisher: For a hidden field, the information if the labels were seen too.
        lost_share: (M,) the share of the information on each parameter that the noise costs: one
            less the ratio of the bounds with and without the labels.

    Examples:
        >>> result = mrf.bound(mrf.ising(mrf.Lattice((32, 32), periodic=True)), 0.7)
        >>> result.method, result.std.round(4)
        ('closed-form', array([0.0317]))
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
    _moments: Moments | None = None

    @classmethod
    def from_moments(
        cls, moments: Moments, model: Family, theta: Floats, observations: int, seed: int
    ) -> Bound:
        about = {"model": model.describe(), "states": model.states, "shape": model.graph.shape}
        return cls.named(
            moments, model.names, theta, observations, **about, sites=model.graph.size, seed=seed
        )

    @classmethod
    def named(
        cls,
        moments: Moments,
        names: tuple[str, ...],
        theta: Floats,
        observations: int,
        **about: Any,
    ) -> Bound:
        covariance, covariance_error = (part / observations for part in moments.inverse)
        std = np.sqrt(np.diag(covariance))
        complete = lost = None
        if moments.complete is not None:
            complete = observations * moments.complete
            lost = np.maximum(1 - np.diag(np.linalg.inv(complete)) / std**2, 0)
        return cls(
            names=names,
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
            _moments=moments,
            **about,
            complete_fisher=complete,
            lost_share=lost,
            **(vars(moments.sampling) if moments.sampling else {}),
        )

    def of(
        self,
        quantities: Callable[[Floats], Any] | Sequence[Any],
        names: Sequence[str] | None = None,
    ) -> Bound:
        """The bound for functions of θ: ∇gᵀ I⁻¹ ∇g.

        Every parameter counts as unknown, so those that are not asked for are nuisance parameters.

        Args:
            quantities: A smooth function g of θ; the names of some parameters; or a matrix with a
                linear combination of the parameters in each row.
            names: A name for each quantity.

        Returns:
            The `Bound` whose parameters are these quantities.

        Raises:
            NotIdentifiableError: If the quantities do not vary independently with θ.

        Examples:
            The coupling J = θ / 2 of ±1 spins:

            >>> model = mrf.ising(mrf.Lattice((32, 32), periodic=True))
            >>> mrf.bound(model, 0.7).of(lambda theta: theta[0] / 2, "J").std.round(4)
            array([0.0158])
        """
        if callable(quantities):
            if np.isnan(self.theta).any():
                raise ValueError("θ is not known here: give theta= to bound_from_draws.")
            value, steps = (
                np.atleast_1d(quantities(self.theta.copy())).astype(float),
                1e-4 * np.minimum(self.std, abs(self.theta) + 1e-3 * self.std),
            )
            gaps = [
                np.subtract(quantities(self.theta + h), quantities(self.theta - h))
                for h in np.diag(steps)
            ]
            slopes = np.reshape(gaps, (len(steps), -1)).T / (2 * steps)
        elif isinstance(quantities, str) or all(isinstance(item, str) for item in quantities):
            chosen = self._indices(quantities)
            slopes, value = np.eye(len(self.names))[chosen], self.theta[chosen]
            names = names or [self.names[index] for index in chosen]
        else:
            slopes = np.atleast_2d(np.asarray(quantities, float))
            value = slopes @ self.theta
        names = (
            [names]
            if isinstance(names, str)
            else names or [f"g{index + 1}" for index in range(len(value))]
        )
        if len(names) != len(value) or not np.isfinite(slopes).all():
            raise ValueError("Each quantity needs a finite slope at θ, and if names, one name.")
        require_full_rank(
            covariance := slopes @ self.covariance @ slopes.T, names, "do not vary freely with θ"
        )
        return self._projected(
            np.linalg.solve(covariance, slopes @ self.covariance).astype(float), tuple(names), value
        )

    def knowing(self, names: str | Sequence[str]) -> Bound:
        """The bound for the remaining parameters when some are known.

        Args:
            names: The known parameter, or a list of them.

        Returns:
            The `Bound` from the remaining rows and columns of the information.

        Examples:
            >>> terms = [mrf.Agreement([(0, 1)], name="x"), mrf.Agreement([(1, 0)], name="y")]
            >>> model = mrf.Model(mrf.Lattice((32, 32), periodic=True), 2, terms)
            >>> result = mrf.bound(model, [0.7, 0.7])
            >>> result.of("x").std.round(4), result.knowing("y").std.round(4)
            (array([0.0646]), array([0.0552]))
        """
        rest = sorted(set(range(len(self.names))) - set(self._indices(names)))
        if not rest:
            raise ValueError("No parameter is left.")
        return self._projected(
            np.eye(len(self.names))[rest], tuple(self.names[i] for i in rest), self.theta[rest]
        )

    def _indices(self, names: Any) -> list[int]:
        names = [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in names if name not in self.names]:
            raise ValueError(
                f"{unknown[0]!r} is not among the parameters: {', '.join(self.names)}."
            )
        return list(map(self.names.index, names))

    def _projected(self, rows: Floats, names: tuple[str, ...], theta: Floats) -> Bound:
        # A bound that was loaded from a file has no Moments, so rebuild them from its errors.
        moments = self._moments or Moments.computed(
            self.method,
            np.nan,
            self.mean,
            self.fisher / self.observations,
            self.mean_error,
            self.fisher_error / self.observations,
        )
        about = {key: getattr(self, key) for key in ("model", "states", "shape", "sites", "seed")}
        return Bound.named(moments.projected(rows), names, theta, self.observations, **about)

    def _columns(self) -> dict[str, Any]:
        columns = {
            "parameter": self.names,
            "theta": self.theta,
            "fisher": np.diag(self.fisher),
            "fisher_error": np.diag(self.fisher_error),
            "bound": np.diag(self.covariance),
            "bound_error": np.diag(self.covariance_error),
            "std": self.std,
            "std_error": self.std_error,
            "lost_share": self.lost_share,
            "ess": self.ess,
            "rhat": self.rhat,
        }
        return {name: values for name, values in columns.items() if values is not None}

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
            if self.sites:
                note += f" {self.samples:,} sweeps in {self.chains} chains; seed {self.seed}."
            else:
                note += f" {self.samples:,} draws in {self.chains} batches."
        data = f", {counted(self.observations, 'observation')}" if self.observations > 1 else ""
        return Table(f"Cramér-Rao bound for {self.model}{data}", header, rows, [note])


def _share(error: float) -> str:
    return f"{100 * error:.2g}%" if error >= 1e-4 else f"{error:.0e}"
