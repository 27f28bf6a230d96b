"""The result of `fit`."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from mrfisher.estimators.goodness_of_fit import FitCheck
from mrfisher.estimators.intervals import USUAL_LEVEL, Intervals, Limit, Saved
from mrfisher.estimators.model_data import Source
from mrfisher.estimators.network_report import Edges, as_networkx
from mrfisher.graphs import Graph
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family
from mrfisher.models.model import made_distinct
from mrfisher.models.records import sites_from, sites_record
from mrfisher.plot.estimates import draw_estimates
from mrfisher.plot.graphs import draw_couplings
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, OutOfReachError, TooLargeError
from mrfisher.runtime.execution import running
from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.records import plain
from mrfisher.runtime.reporting import (
    MOST_ROWS,
    Result,
    Table,
    as_data_frame,
    as_p,
    check_json_path,
    with_error,
)
from mrfisher.runtime.version import __version__

_WANTED_LOG_ERROR = 0.5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """Estimates with their errors.

    Attributes:
        theta: (M,) the estimates; for the posterior methods, the posterior mean.
        stderr, covariance: Their sampling error if the model is right.
        monte_carlo_error: (M,) the further error in `theta` from simulation or truncation.
        robust_stderr: (M,) errors that do not rest on the model, if the `check` has failed.
        sample_size: The n of `bic`: a network's rows, or else the sites that were seen.
        engine: What computed the likelihood, the errors or the simulations.
        coding: The data's value for each label.
        design: For a formula's fit, a digest of its coding and of any centres, scales and knots.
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
    method: str
    engine: str
    penalty: float = 0.0
    observations: int
    sample_size: int | None = None
    missing: int = 0
    coding: tuple[str, ...] = ()
    design: str | None = None
    model: str
    seed: int
    draws: Floats | None = None
    mode: Floats | None = None
    ess: Floats | None = None
    rhat: Floats | None = None
    notes: tuple[str, ...] = ()
    version: str = __version__
    _profile: Limit | None = None
    _p_values: Floats | None = None
    _exact_likelihood: float | None = None
    _sampled_likelihood: tuple[float, float] | None = None
    _source: Source | None = None
    _network: Graph | None = None
    _is_gaussian: bool = False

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
            _network=model.network_graph,
            _is_gaussian=not model.states,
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
        return self._intervals.at(level)

    @property
    def p_values(self) -> Floats:
        """(M,) two-sided, against 0. Each is below α if the interval at 1 − α leaves 0 out."""
        return self._intervals.p_values() if self._p_values is None else self._p_values.copy()

    @property
    def log_likelihood(self) -> float | None:
        """Of an MLE, at `theta`. If it takes sampling, it is measured on first use."""
        return self._likelihood and self._likelihood[0]

    @property
    def log_likelihood_error(self) -> float | None:
        """The Monte Carlo error in `log_likelihood`. That of `aic` and `bic` is twice as large."""
        return self._likelihood and self._likelihood[1]

    @property
    def aic(self) -> float | None:
        """Akaike's criterion, −2 · `log_likelihood` + 2M. Less is better."""
        return self._criterion(2)

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion, −2 · `log_likelihood` + M log(`sample_size`). Less is better."""
        return self._criterion(math.log(self.sample_size)) if self.sample_size else None

    def _criterion(self, price: float) -> float | None:
        if self.penalty or self.log_likelihood is None:
            return None
        return price * len(self.names) - 2 * self.log_likelihood

    @cached_property
    def _likelihood(self) -> tuple[float, float] | None:
        if self._exact_likelihood is not None:
            return self._exact_likelihood, 0.0
        if self._sampled_likelihood or not (source := self._source):
            return self._sampled_likelihood
        with running(self.seed, source.workers, None, source.max_seconds) as run:
            value, error = source.log_likelihood(self.theta, _WANTED_LOG_ERROR, run).tolist()
        return value, error

    @property
    def _error(self) -> Floats:
        return self.stderr if self.robust_stderr is None else self.robust_stderr

    @cached_property
    def _intervals(self) -> Intervals:
        error, offsets = np.hypot(self._error, self.monte_carlo_error), None
        if self.draws is not None:
            offsets = (self.draws.reshape(-1, len(error)) - self.theta) * self._error / self.stderr
        return Intervals(self.theta, error, offsets, self._profile)

    @property
    def posterior(self) -> dict[str, Floats]:
        """Each parameter's (chain, draw) array."""
        if self.draws is None:
            raise ValueError(f'method="{self.method}" makes no posterior draws.')
        return dict(zip(self.names, np.moveaxis(self.draws, -1, 0), strict=True))

    def to_arviz(self) -> Any:
        """The posterior draws, as the xarray DataTree that ArviZ works on."""
        # In a DataTree a slash parts groups, and these two names are taken by the dimensions.
        names = made_distinct(["chain", "draw", *(n.replace("/", "÷") for n in self.names)])[2:]
        draws = dict(zip(names, self.posterior.values(), strict=True))
        return optional_module("arviz_base", "arviz").from_dict({"posterior": draws})

    def _columns(self) -> dict[str, Any]:
        lower, upper = self.interval().T
        return {
            "parameter": self.names,
            "estimate": self.theta,
            "stderr": self._error,
            "z": self.theta / self._error,
            "p_value": self.p_values,
            "lower": lower,
            "upper": upper,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON, whole or not at all. The log-likelihood is measured first."""
        check_json_path(Path(path))
        with suppress(ConvergenceError, OutOfReachError, TooLargeError):
            self._likelihood  # noqa: B018  The file will not hold the data to measure it from.
        super().save(path)

    def to_dict(self) -> dict[str, Any]:
        network = (
            {"network": sites_record(self._network), "is_gaussian": self._is_gaussian}
            if self._network
            else {}
        )
        interval = self.interval()
        is_known = "_likelihood" in vars(self) or self._exact_likelihood or self._sampled_likelihood
        value, error = (is_known and self._likelihood) or (None, None)
        more = {
            "log_likelihood": value,
            "log_likelihood_error": error,
            "interval": plain(interval),
            "is_profile": not np.array_equal(interval, self._intervals.plain(USUAL_LEVEL)),
            "p_values": plain(self.p_values),
        }
        return super().to_dict() | network | more

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        value, error = record["log_likelihood"], record.get("log_likelihood_error")
        return replace(
            super().from_dict(record),
            _profile=Saved(np.array(record["interval"], float)) if record["is_profile"] else None,
            _p_values=np.array(record["p_values"], float) if "p_values" in record else None,
            _exact_likelihood=None if error else value,
            _sampled_likelihood=(value, error) if error else None,
            _network=sites_from(record["network"]) if "network" in record else None,
            _is_gaussian=record.get("is_gaussian", False),
        )

    @property
    def _edges(self) -> Edges:
        if self._network is None:
            raise ValueError("This is for the fit of a network.")
        return Edges(
            self._network,
            self._is_gaussian,
            self.theta,
            self.covariance,
            self._error,
            self.observations,
        )

    def partial_correlations(self, level: float = 0.95) -> Any:
        """A data frame of a Gaussian network's edges, with errors and limits at this level."""
        if not self._edges.is_gaussian:
            raise ValueError("Only a Gaussian network has partial correlations. Use the couplings.")
        return as_data_frame(self._edges.partial_correlations(level), 2)

    def node_strengths(self, level: float = 0.95) -> Any:
        """A data frame of each variable's total absolute coupling, or partial correlation.

        Its limits at this level allow for the upward bias of such a sum, and are cautious.
        """
        return as_data_frame(self._edges.strengths(level), 1)

    def to_networkx(self) -> Any:
        """A network as a graph. Each edge has its `weight` and its `p_value`."""
        graph, weights = self._edges.graph, self._edges.weights
        pairs = [(graph.nodes[a], graph.nodes[b]) for a, b in graph.edges.tolist()]
        p_values = self.p_values[len(self.theta) - len(pairs) :]
        return as_networkx(graph.nodes, pairs, {"weight": weights, "p_value": p_values})

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """Draw the estimates with their 95% intervals and any posterior; return the Axes.

        A network is drawn as a graph of the couplings whose intervals exclude 0.
        """
        title, limits = f"{self.method} fit of {self.model}", self.interval()
        target = None if path is None else Path(path)
        if self._network is None:
            return draw_estimates(self.names, self.theta, limits, self.draws, title, ax, target)
        names, edges = self._network.nodes, self._network.edges
        is_clear = limits[len(limits) - len(edges) :].prod(axis=1) > 0
        pairs = [(names[a], names[b]) for a, b in edges[is_clear].tolist()]
        kind = "partial correlations" if self._is_gaussian else "couplings"
        title = f"The {len(pairs)} of {len(edges)} {kind} whose 95% intervals exclude 0"
        strengths = self._edges.weights[is_clear].tolist()
        return draw_couplings(names, pairs, strengths, title, ax, target)

    def table(self) -> Table:
        low, high = self._intervals.at(USUAL_LEVEL, MOST_ROWS).T
        p_values = self._intervals.p_values(MOST_ROWS) if self._p_values is None else self._p_values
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
        least = 1e-4 if self.draws is None else 2.01 / self.draws[..., 0].size
        rows = [
            [name, *(f"{own[i]:.{places[i]}f}" for own in shown.values()), as_p(p_values[i], least)]
            for i, name in enumerate(self.names[:MOST_ROWS])
        ]
        data = f", from {counted(self.observations, 'observation')}" * (self.observations > 1)
        header, notes = ["parameter", *shown, "p"], self._notes(is_noisy)
        return Table(f"Fit of {self.model}{data}", header, rows, notes, len(self.names))

    def _with_criteria(self) -> Fit:
        """A copy that prints its log-likelihood, AIC and BIC even if they were sampled."""
        notes = (*self.notes, self._criteria())
        return replace(self, _sampled_likelihood=self._likelihood, notes=notes)

    def _criteria(self) -> str:
        if not self._likelihood:
            raise ValueError(f'method="{self.method}" gives no log-likelihood: use "mle".')
        value, error = self._likelihood
        both = {"AIC": self.aic, "BIC": self.bic}.items()
        if error:
            shown = (f"{name} {with_error(own, 2 * error)}" for name, own in both if own)
            return "; ".join([f"Log-likelihood {with_error(value, error)}", *shown]) + "."
        shown = (f"{name} {own:.2f}" for name, own in both if own)
        return "; ".join([f"Log-likelihood {value:.5f}", *shown]) + "."

    def _notes(self, is_noisy: bool) -> list[str]:
        method = f"Method: {self.method} ({self.engine})"
        method += f", penalty {self.penalty:g}" * bool(self.penalty) + f"; seed {self.seed}" * bool(
            is_noisy
        )
        notes = [method + "."]
        if self._exact_likelihood is not None:
            notes[0] += f" {self._criteria()}"
        if self.ess is not None and self.rhat is not None:
            notes[0] += f" ESS {self.ess.min():,.0f}; R-hat {self.rhat.max():.3f}."
        values = (value if value.isprintable() else repr(value) for value in self.coding)
        if coding := ", ".join(f"{value} → {k}" for k, value in enumerate(values)):
            notes.append(f"Labels: {coding}.")
        if self._network and self._is_gaussian:
            notes.append(
                "A pair's entry in the precision has the opposite sign to its partial correlation."
            )
        if self.missing:
            notes.append(f"{counted(self.missing, 'missing value')} counted as unseen, not absent.")
        if self.penalty:
            notes.append("The penalty pulls the estimates, and their intervals, towards 0.")
        if self.check:
            notes.append(str(self.check))
        if self.robust_stderr is not None:
            notes.append("The intervals use the robust errors. They are for the nearest model.")
        return [*notes, *self.notes]
