"""The van Trees bound: the least mean squared error of any estimator, averaged over a prior."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.bounds.engines import Request, compute_moments
from mrfisher.bounds.mean_curve import MeanCurve
from mrfisher.bounds.prior_information import prior_information
from mrfisher.diagnostics.moments import Moments
from mrfisher.diagnostics.summary import widening
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run, at_least, running
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__

_TAIL = 1e-6
_MOST_NODES = 300
_SCRAMBLES = 8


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
) -> BayesianBound:
    """The inverse of E[I(θ)] + I(prior). It holds for every estimator, biased or not.

    Args:
        prior: A frozen scipy.stats distribution, or a list with one for each parameter. Its density
            must be continuous and fall smoothly to zero at the ends of its support.

    The other arguments are those of `bound`.
    """
    parts = Prior(prior, model.names).parts
    if None in parts:
        raise ValueError("The van Trees bound needs a proper prior for every parameter.")
    own, own_error = np.transpose(list(map(prior_information, parts, model.names)))
    observations, request = (
        at_least(observations, 1, "observations"),
        Request.checked(method, rtol, None),
    )

    def with_prior(expected: Moments) -> Moments:
        total = observations * expected.covariance + np.diag(own)
        slack = observations * expected.slack + np.diag(own_error)
        return Moments(expected.method, own, own, total, observations * expected.deviations, slack)

    with running(seed, workers, executor, max_seconds) as run:
        require_identifiable(model)
        if len(parts) == 1 and isinstance(model, Model):
            expected = _along_the_mean(MeanCurve(model, method, run), parts[0], rtol, run)
        else:
            refinements = _by_quasi_random_points(model, parts, request, run)
            expected = next(refinements)
            while with_prior(expected).relative_error > rtol and run.budget.left > max_seconds / 2:
                expected = next(refinements)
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


def _along_the_mean(curve: MeanCurve, prior: Any, rtol: float, run: Run) -> Moments:
    """E[I] = ∫ π dE[Φ]. The mean's rise over an interval shows even a peak that no node has hit."""

    def integral(thetas: list[float]) -> float:
        grid = np.interp(np.arange(32 * len(thetas) - 31) / 32, range(len(thetas)), thetas)
        return float(np.diff(prior.cdf(grid)) / np.diff(grid) @ np.diff(curve.spline(thetas)(grid)))

    def judged(low: float, high: float) -> tuple[float, float, float, float]:
        halves = integral([low, (low + high) / 2, high])
        return abs(halves - integral([low, high])), halves, low, high

    edges = prior.ppf([_TAIL, 0.02, 0.2, 0.5, 0.8, 0.98, 1 - _TAIL])
    if edges[0] < curve.reach and edges[-1] > -curve.reach:  # Beyond it, the field is frozen.
        edges = np.clip(edges, -curve.reach, curve.reach)
    edges = np.unique(edges).tolist()
    pieces = list(map(judged, edges, edges[1:]))
    while True:
        doubt, total = np.sum(pieces, axis=0)[:2]
        thetas = sorted(curve.nodes)
        weights = np.diff(np.diff(prior.cdf(thetas)) / np.diff(thetas), prepend=0, append=0)
        noise = np.linalg.norm(weights * [curve.at(theta).mean_error[0] for theta in thetas])
        # Nodes are cheap next to what a tight bound is worth, so aim well below rtol.
        if (
            doubt <= max(rtol * total / 30, noise)
            or len(thetas) > _MOST_NODES
            or run.budget.left <= 0
        ):
            break
        pieces.sort()
        _, _, low, high = pieces.pop()
        pieces += [judged(low, (low + high) / 2), judged((low + high) / 2, high)]
    error = np.hypot(doubt + 2 * _TAIL * total, noise)
    return Moments.computed(
        _methods(curve.nodes.values()), 0, np.zeros(1), np.array([[total]]), 0, error
    )


def _by_quasi_random_points(model: Family, priors: list[Any], request: Request, run: Run) -> Any:
    """Ever better E[I], with errors from the scatter between independent scramblings."""
    from scipy.stats import qmc

    sequences = [
        qmc.Sobol(len(priors), seed=np.random.default_rng(run.new_seed()))
        for _ in range(_SCRAMBLES)
    ]
    # The noise of single points averages out, and shows in the scatter.
    rough = Request(request.method, min(5 * request.rtol, 0.05), None)
    sums, slack = np.zeros((2, _SCRAMBLES, len(priors), len(priors)))
    count, seen = 0, []
    while True:
        more = max(count, 2)
        for index, sequence in enumerate(sequences):
            for shares in sequence.random(more):
                theta = np.array(
                    [prior.ppf(share) for prior, share in zip(priors, shares, strict=True)]
                )
                with progress.step(index, _SCRAMBLES):
                    seen.append(compute_moments(model, model.checked_theta(theta), rough, run))
                sums[index] += seen[-1].covariance
                slack[index] += seen[-1].slack
        count += more
        mean, scale = (
            sums.mean(axis=0) / count,
            widening(_SCRAMBLES - 1) / np.sqrt(_SCRAMBLES * (_SCRAMBLES - 1)),
        )
        zeros = np.zeros(len(priors))
        yield Moments(
            _methods(seen),
            zeros,
            zeros,
            mean,
            (sums / count - mean) * scale,
            slack.mean(axis=0) / count,
        )


def _methods(results: Any) -> str:
    return "; ".join(sorted({moments.method for moments in results}))
