"""Run an estimator on many simulated data sets. A row of NaN marks a failure."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.method import Options
from mrfisher.estimators.posterior import Settings
from mrfisher.estimators.result import Fit
from mrfisher.models.family import Draws, Family
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError, NoEstimateError
from mrfisher.runtime.execution import Run


class Tuning(NamedTuple):
    """For the posterior methods."""

    prior: Prior
    settings: Settings
    use_mode: bool


class Replicates:
    """`count` data sets from one θ. `complaint` says why the latest estimator first failed."""

    def __init__(self, model: Family, draws: Draws, count: int, run: Run) -> None:
        self.model, self.draws, self.count, self.run, self.complaint = model, draws, count, run, ""

    @cached_property
    def statistics(self) -> Floats:
        """The (replicates, M) total scores, up to a constant."""
        return self.draws.scores().reshape(self.count, -1, len(self.model.names)).sum(axis=1)

    def data(self, row: int, is_stack: bool = True) -> Any:
        """One replicate's observations, as users see them. A single one need not be a stack."""
        each = self.draws.size // self.count
        return self.draws.rows(slice(row * each, (row + 1) * each) if is_stack or each > 1 else row)

    def by_method(self, method: str, tuning: Tuning) -> Floats:
        """The estimates by a method of `fit`."""
        estimate = methods_of(self.model)[method].estimate
        options = Options(self.coding, prior=tuning.prior.parts, posterior=tuning.settings)
        return self._one_by_one(
            lambda row: estimate(self.model, self.data(row), options, self.run).theta,
            (NoEstimateError, ConvergenceError),
        )

    @property
    def coding(self) -> tuple[int, ...] | None:
        """A replicate of labels may lack some of them, so they are named."""
        return None

    def by_function(self, function: Callable[..., Any], studied: list[int]) -> Floats:
        """`function(data)` or `function(model, data)` gives the studied parameters, or all."""
        required = [
            p for p in inspect.signature(function).parameters.values()
            if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]  # fmt: skip
        leading = [self.model] * (len(required) > 1)

        def estimate(row: int) -> Any:
            result = function(*leading, self.data(row, is_stack=False))
            if isinstance(result, Fit):
                is_named = set(names) <= set(result.names)
                result = (
                    dict(zip(result.names, result.theta, strict=True)) if is_named else result.theta
                )
            is_series = hasattr(result, "iloc") and set(names) <= set(result.index)
            if is_series or isinstance(result, Mapping):
                return [result[name] for name in names]
            values = np.asarray(getattr(result, "theta", result), float).ravel()
            return (
                values[studied] if len(studied) < len(values) == len(self.model.names) else values
            )

        names = [self.model.names[index] for index in studied]
        return self._one_by_one(estimate, Exception, len(studied))

    def _one_by_one(self, estimate: Callable[[int], Any], failures: Any, size: int = 0) -> Floats:
        estimates, self.complaint = np.full((self.count, size or len(self.model.names)), np.nan), ""
        for row in range(self.count):
            progress.report("Estimating", row / self.count)
            self.run.budget.require(f"after {row:,} of {self.count:,} replicates")
            try:
                value = np.asarray(estimate(row), float).ravel()
            except failures as error:
                self.run.budget.require(f"after {row:,} of {self.count:,} replicates")
                self.complaint = self.complaint or f"{type(error).__name__}: {error}"
                continue
            if value.size != estimates.shape[1]:
                raise ValueError(
                    f"An estimator gave {value.size} numbers, not {estimates.shape[1]}. If it "
                    "estimates only some parameters, name them in parameters= (--parameters)."
                )
            estimates[row] = value
        return estimates
