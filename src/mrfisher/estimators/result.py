"""The result of `fit`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from mrfisher.estimators.goodness_of_fit import FitCheck
from mrfisher.graphs import Graph
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family
from mrfisher.models.networks import Network
from mrfisher.models.records import sites_from, sites_record
from mrfisher.plot.estimates import draw_estimates
from mrfisher.plot.graphs import draw_couplings
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.records import plain
from mrfisher.runtime.reporting import Result, Table
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """Estimates with their errors.

    Attributes:
        theta: (M,) the estimates; for the posterior methods, the posterior mean.
        stderr, covariance: Their sampling error if the model is right.
        monte_carlo_error: (M,) the further error in `theta` from simulation or truncation.
        robust_stderr: (M,) errors that do not rest on the model, if the `check` has failed.
        log_likelihood: At `theta`, where an engine knew it.
        engine: What computed the likelihood, the errors or the simulations.
        coding: The data's value for each label.
        missing: How many values were not seen.
        draws: (chains, steps, M) posterior draws.
        mode: (M,) the peak of each parameter's kernel-smoothed draws.
    """

    names: tuple[str, ...]
    theta: Floats
    stderr: Floats
    covariance: Floats
    monte_carlo_error: Floats
    robust_stderr: Floats | None = None
    check: FitCheck | None = None
    log_likelihood: float | None = None
    method: str
    engine: str
    penalty: float = 0.0
    observations: int
    missing: int = 0
    coding: tuple[str, ...] = ()
    model: str
    seed: int
    draws: Floats | None = None
    mode: Floats | None = None
    ess: Floats | None = None
    rhat: Floats | None = None
    notes: tuple[str, ...] = ()
    version: str = __version__
    _profile: Callable[[Floats, float], Floats] | None = None
    _network: Graph | None = None

    @classmethod
    def of(
        cls,
        model: Family,
        method: str,
        engine: str,
        theta: Floats,
        covariance: Floats,
        noise: Floats,
        observations: int,
        seed: int,
        **more: Any,
    ) -> Fit:
        return cls(
            names=model.names,
            theta=theta,
            stderr=np.sqrt(np.diag(covariance)),
            covariance=covariance,
            monte_carlo_error=noise,
            method=method,
            engine=engine,
            observations=observations,
            model=model.describe(),
            seed=seed,
            _network=model.graph if isinstance(model, Network) else None,
            **more,
        )

    def interval(self, level: float = 0.95) -> Floats:
        """Confidence limits, or for the posterior methods credible ones.

        They are normal limits where the log-likelihood is close to quadratic, and otherwise come
        from the likelihood ratio. Any `robust_stderr` widens them.

        Args:
            level: The chance of covering the truth.

        Returns:
            An (M, 2) array of lower and upper limits.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
        limits = self._plain_interval(level)
        if self._profile and self.robust_stderr is None:
            return self._profile(limits, level)
        return limits

    def _plain_interval(self, level: float) -> Floats:
        tails = np.array([1 - level, 1 + level]) / 2
        error = self.stderr if self.robust_stderr is None else self.robust_stderr
        if self.draws is None:
            offsets = np.outer(
                np.hypot(error, self.monte_carlo_error), list(map(NormalDist().inv_cdf, tails))
            )
        else:
            offsets = (
                (np.quantile(self.draws, tails, axis=(0, 1)) - self.theta) * error / self.stderr
            ).T
        return self.theta[:, None] + offsets

    @property
    def posterior(self) -> dict[str, Floats]:
        """Each parameter's (chain, draw) array, as `arviz.from_dict` takes them."""
        if self.draws is None:
            raise ValueError(f'method="{self.method}" makes no posterior draws.')
        return dict(zip(self.names, np.moveaxis(self.draws, -1, 0), strict=True))

    def to_dict(self) -> dict[str, Any]:
        network = {"network": sites_record(self._network)} if self._network else {}
        interval = self.interval()
        is_profile = not np.array_equal(interval, self._plain_interval(0.95))
        limits = {"interval": plain(interval), "is_profile": is_profile}
        return super().to_dict() | network | limits

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        saved = (
            partial(_saved_interval, np.array(record["interval"], float))
            if record["is_profile"]
            else None
        )
        network = sites_from(record["network"]) if "network" in record else None
        return replace(super().from_dict(record), _profile=saved, _network=network)

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw the estimates with their 95% intervals and any posterior; return the Axes.

        A network is drawn as a graph of the couplings whose intervals exclude 0.
        """
        title, limits = f"{self.method} fit of {self.model}", self.interval()
        target = None if path is None else Path(path)
        if self._network is None:
            return draw_estimates(self.names, self.theta, limits, self.draws, title, ax, target)
        names, edges = self._network.nodes, self._network.edges
        is_clear = limits[len(names) :].prod(axis=1) > 0
        pairs = [(names[a], names[b]) for a, b in edges[is_clear].tolist()]
        title = f"The {len(pairs)} of {len(edges)} couplings whose 95% intervals exclude 0"
        strengths = self.theta[len(names) :][is_clear].tolist()
        return draw_couplings(names, pairs, strengths, title, ax, target)

    def table(self) -> Table:
        low, high = self.interval().T
        is_noisy = bool((self.monte_carlo_error > 1e-3 * self.stderr).any())
        columns = {
            "estimate": self.theta,
            "mode": self.mode,
            "std error": self.stderr,
            "robust error": self.robust_stderr,
            "MC error": self.monte_carlo_error if is_noisy else None,
            "2.5%": low,
            "97.5%": high,
        }
        shown = {head: values for head, values in columns.items() if values is not None}
        places = np.clip(3 - np.floor(np.log10(self.stderr)), 1, 15).astype(int)
        rows = [
            [name, *(f"{values[i]:.{places[i]}f}" for values in shown.values())]
            for i, name in enumerate(self.names)
        ]
        data = f", from {counted(self.observations, 'observation')}" * (self.observations > 1)
        return Table(
            f"Fit of {self.model}{data}", ["parameter", *shown], rows, self._notes(is_noisy)
        )

    def _notes(self, is_noisy: bool) -> list[str]:
        method = f"Method: {self.method} ({self.engine})"
        method += f", penalty {self.penalty:g}" * bool(self.penalty) + f"; seed {self.seed}" * bool(
            is_noisy
        )
        notes = [method + "."]
        if self.log_likelihood is not None:
            notes[0] += f" Log-likelihood {self.log_likelihood:.5f}."
        if self.ess is not None and self.rhat is not None:
            notes[0] += f" ESS {self.ess.min():,.0f}; R-hat {self.rhat.max():.3f}."
        values = (value if value.isprintable() else repr(value) for value in self.coding)
        if coding := ", ".join(f"{value} → {k}" for k, value in enumerate(values)):
            notes.append(f"Labels: {coding}.")
        if self.missing:
            notes.append(f"{counted(self.missing, 'missing value')} counted as unseen, not absent.")
        if self.penalty:
            notes.append("The penalty pulls the estimates, and their intervals, towards 0.")
        if self.check:
            notes.append(str(self.check))
        if self.robust_stderr is not None:
            notes.append("The intervals use the robust errors. They are for the nearest model.")
        return [*notes, *self.notes]


def _saved_interval(interval: Floats, normal: Floats, level: float) -> Floats:
    if level != 0.95:
        raise ValueError(
            "Only the 95% profile intervals were saved. For others, fit again with no checkpoint."
        )
    return np.where(np.isnan(interval), [-np.inf, np.inf], interval)
