"""The van Trees bound: the least mean squared error of any estimator, averaged over a prior."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.bounds.prior_average import averages
from mrfisher.bounds.prior_information import prior_information
from mrfisher.engines.planner import Request
from mrfisher.mcmc.stopping import Estimate, until_precise
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.moments import Moments
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class BayesianBound(Result):
    """`covariance` inverts `expected_fisher` + `prior_fisher`. `std` is the least RMS error."""

    names: tuple[str, ...]
    covariance: Floats
    covariance_error: Floats
    std: Floats
    expected_fisher: Floats
    prior_fisher: Floats
    observations: int
    method: str
    model: str
    seed: int
    version: str = __version__

    def _columns(self) -> dict[str, Any]:
        return {
            "parameter": self.names,
            "expected_fisher": np.diag(self.expected_fisher),
            "prior_fisher": np.diag(self.prior_fisher),
            "bound": np.diag(self.covariance),
            "bound_error": np.diag(self.covariance_error),
            "std": self.std,
        }

    def table(self) -> Table:
        header = ["parameter", "mean information", "prior information", "least MSE", "least RMSE"]
        rows = [
            [
                name,
                f"{self.expected_fisher[i, i]:.5g}",
                f"{self.prior_fisher[i, i]:.5g}",
                with_error(self.covariance[i, i], self.covariance_error[i, i]),
                f"{self.std[i]:.4g}",
            ]
            for i, name in enumerate(self.names)
        ]
        return Table(f"Van Trees bound for {self.model}", header, rows, [f"Method: {self.method}."])


def bayesian_bound(
    model: Family,
    prior: Any,
    method: str = "auto",
    rtol: float = 0.01,
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    *,
    checkpoint: Where = None,
) -> BayesianBound:
    """The inverse of E[I(θ)] + I(prior). It holds for every estimator, biased or not.

    Args:
        model: The model.
        prior: A scipy.stats distribution, or a list with one for each parameter. Its density
            must be continuous and fall smoothly to zero at the ends of its support.
        method, rtol, observations: As for `bound`.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The van Trees (1968) bound, with the two parts of its information.

    Examples:
        >>> from scipy import stats
        >>> mrf.bayesian_bound(mrf.ising(mrf.Lattice(101)), stats.norm(0, 0.1)).std.round(3)
        array([0.089])
    """
    parts = Prior(prior, model.names).parts
    if None in parts:
        raise ValueError("The van Trees bound needs a proper prior for every parameter.")
    own, own_error = np.transpose(list(map(prior_information, parts, model.names, strict=True)))
    observations, request = (
        at_least(observations, 1, "observations"),
        Request.checked(method, rtol, None),
    )

    def with_prior(expected: Moments) -> Moments:
        total = observations * expected.covariance + np.diag(own)
        error_limit = observations * expected.error_limit + np.diag(own_error)
        return Moments(
            expected.method, own, own, total, observations * expected.deviations, error_limit
        )

    def compute(run: Run) -> BayesianBound:
        require_identifiable(model)
        refinements = averages(model, parts, own / observations, request, run)
        rounds = (Estimate(mean, with_prior(mean).relative_error / rtol) for mean in refinements)
        expected = until_precise(rounds, run.budget)
        covariance, error = with_prior(expected).inverse
        return BayesianBound(
            model.names,
            covariance,
            error,
            np.sqrt(np.diag(covariance)),
            observations * expected.covariance,
            np.diag(own),
            observations,
            expected.method,
            model.describe(),
            run.seed,
        )

    settings = {"model": model, "prior": parts, "observations": observations} | vars(request)
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        compute, BayesianBound, call="bayesian_bound", **settings
    )
