"""Run an estimator on many simulated data sets. A row of NaN marks a failure."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mrfisher.bounds.mean_curve import MeanCurve
from mrfisher.bounds.result import Bound
from mrfisher.estimators import acceptance
from mrfisher.estimators.existence import require_interior
from mrfisher.estimators.labels import Observed
from mrfisher.estimators.methods import Fitting
from mrfisher.estimators.posterior import Settings, Walk, kernel_mode
from mrfisher.models.model import Model
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ConvergenceError, NoEstimateError
from mrfisher.runtime.execution import Run
from mrfisher.sampling.simulator import Simulator

_DRAWS, _BURN_IN = 1000, 50
_CHAINS_AT_ONCE = 2560


@dataclass
class Replicates:
    """(replicates, observations, sites) labels, drawn at the θ of `truth`.

    Attributes:
        complaint: Why the latest estimator first failed.
    """

    model: Model
    labels: Integers
    truth: Bound
    run: Run
    complaint: str = ""

    @cached_property
    def statistics(self) -> Floats:
        """The (replicates, M) total Φ."""
        return self.model.statistics(self.model.graph.in_shape(self.labels)).sum(axis=1)

    def by_function(self, function: Callable[..., Any]) -> Floats:
        """`function(data)` or `function(model, data)` gives θ, or a Fit."""
        required = [
            p for p in inspect.signature(function).parameters.values()
            if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]  # fmt: skip
        leading = [self.model] * (len(required) > 1)

        def estimate(labels: Integers) -> Any:
            data = self.model.graph.in_shape(labels.astype(np.int64))
            result = function(*leading, data[0] if len(data) == 1 else data)
            return getattr(result, "theta", result)

        return self._one_by_one(estimate, Exception)

    def by_pseudolikelihood(self) -> Floats:
        return self._one_by_one(
            lambda labels: self._fitting(labels).pseudo_estimate(), NoEstimateError
        )

    def by_likelihood(self) -> Floats:
        if len(self.model.names) > 1:
            failures = NoEstimateError, ConvergenceError
            return self._one_by_one(
                lambda labels: self._fitting(labels).by_likelihood("auto").theta, failures
            )
        # With one parameter, a single curve of the mean solves every replicate.
        estimates, exists = np.full(self.statistics.shape, np.nan), self._is_interior
        means = self.statistics[exists, 0] / self.labels.shape[1]
        curve = MeanCurve(self.model, "auto", self.run)
        estimates[exists, 0] = curve.solve(means, float(self.truth.theta[0]))
        self.complaint = "no estimate exists"
        return estimates

    def by_posterior(self, method: str, prior: Prior, settings: Settings, use_mode: bool) -> Floats:
        """One chain for each replicate, side by side in vector lanes."""
        batches = np.split(
            np.arange(len(self.labels)), range(_CHAINS_AT_ONCE, len(self.labels), _CHAINS_AT_ONCE)
        )
        estimates = np.concatenate(
            [self._walk(rows, method, prior, settings, use_mode) for rows in batches]
        )
        self.complaint = "the chain never moved, or the posterior is improper"
        return (
            estimates
            if prior.is_proper
            else np.where(self._is_interior[:, None], estimates, np.nan)
        )

    def _walk(
        self, rows: Integers, method: str, prior: Prior, settings: Settings, use_mode: bool
    ) -> Floats:
        truth, seen = self.truth, self.statistics[rows]
        # One Newton step from the truth stands in for the MLE. It only starts and tunes the chains.
        centers = prior.inside(
            truth.theta + (seen - truth.observations * truth.mean) @ truth.covariance
        )
        likely = prior.inside(truth.theta + np.outer([-2, 2], truth.std))
        simulator = Simulator(self.model, self.labels[rows], likely, settings.sweeps, self.run)
        guess = centers if settings.guess is None else settings.guess
        rule = acceptance.rule_for(method, guess, truth.covariance, seen, settings.tolerance)
        walk = Walk(rule, prior, simulator, seen, centers, truth.covariance, self.run)
        walk.advance(
            _BURN_IN if settings.burn_in is None else settings.burn_in, f"Burning in ({method})"
        )
        thetas, gaps = walk.advance(steps := settings.draws or _DRAWS, f"Drawing ({method})")
        if len(thetas) < steps:
            raise ConvergenceError(
                f"The time limit of {self.run.budget.seconds:g} s ran out: raise max_seconds."
            )
        has_moved = np.ptp(thetas, axis=0).any(axis=1, keepdims=True)
        if method == "abc" and settings.tolerance is None:
            each = (
                acceptance.regression_adjusted(thetas[:, [r]], gaps[:, [r]], prior)
                for r in range(len(rows))
            )
            thetas = np.concatenate(list(each), axis=1)
        return np.where(has_moved, kernel_mode(thetas) if use_mode else thetas.mean(axis=0), np.nan)

    @cached_property
    def _is_interior(self) -> np.ndarray:
        def check(labels: Integers) -> Floats:
            require_interior(self.model, labels, self._coding)
            return self.truth.theta

        return np.isfinite(self._one_by_one(check, NoEstimateError)[:, 0])

    @property
    def _coding(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.model.states)))

    def _fitting(self, labels: Integers) -> Fitting:
        return Fitting(self.model, Observed(labels, self._coding), 0.0, self.run)

    def _one_by_one(self, estimate: Callable[[Integers], Any], failures: Any) -> Floats:
        estimates, self.complaint = np.full((len(self.labels), len(self.model.names)), np.nan), ""
        for row, labels in enumerate(self.labels):
            progress.report("Estimating", row / len(self.labels))
            try:
                value = np.asarray(estimate(labels), float).ravel()
            except failures as error:
                self.complaint = self.complaint or f"{type(error).__name__}: {error}"
                continue
            if value.size != estimates.shape[1]:
                raise ValueError(
                    f"An estimator gave {value.size} numbers, not {estimates.shape[1]}."
                )
            estimates[row] = value
        return estimates
