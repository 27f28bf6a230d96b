"""What `bound`, `sample` and `fit` do for Gaussian networks, alone or pooled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.special import chdtri, ndtr

from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators.blocks import scatter
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.goodness_of_fit import LEVEL, FitCheck
from mrfisher.estimators.method import Method, Options
from mrfisher.estimators.model_data import ModelData, with_data
from mrfisher.estimators.newton import backtracked
from mrfisher.estimators.result import Fit
from mrfisher.gaussian.network import GaussianNetwork
from mrfisher.gaussian.network_likelihood import Rows, require_variation
from mrfisher.models.family import Draws, Family
from mrfisher.models.links import Link
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_MOST_STEPS, _SETTLED, _SINGULAR = 200, 1e-9, 1e-11
_MOST_DENSE, _LEAST_CHECKED = 6000, 50

type Parts = Sequence[tuple[GaussianNetwork, Rows, Link]]


@compute_moments.register(GaussianNetwork)
def _moments(network: GaussianNetwork, theta: Floats, request: Request, run: Run) -> Moments:
    precision = network.split(theta)[1]
    covariance = np.linalg.inv(precision)
    mean = np.pad(-covariance[*network.cells.T] * network.repeats / 2, (len(precision), 0))
    log_c = (len(precision) * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1]) / 2
    information = block_diag(precision, network.products(covariance, covariance))
    return Moments.computed("closed-form", log_c, mean, information)


@draw_data.register(GaussianNetwork)
def _draw(network: GaussianNetwork, theta: Floats, size: int, method: str, run: Run) -> Draws:
    require_memory(32.0 * size * network.graph.size, f"Holding {size:,} such rows")
    means, precision = network.split(theta)
    noise = np.random.default_rng(run.new_seed()).normal(size=(size, len(means)))
    values = means + noise @ np.linalg.inv(np.linalg.cholesky(precision))
    return Draws(values, lambda: Rows(values).scores(network, theta))


class NetworkData(ModelData):
    model: GaussianNetwork

    def log_likelihood(self, theta: Floats, engine: str, error: float, run: Run) -> Floats:
        return np.array([Rows(self.values[..., 0]).slopes(self.model, theta)[0], 0])


@with_data.register(GaussianNetwork)
def _with_data(network: GaussianNetwork, data: Any, coding: Any) -> list[tuple[ModelData, Link]]:
    if coding is not None:
        raise ValueError("coding is for labels, not for a Gaussian network.")
    own = NetworkData(network, network.observed(data)[..., None].copy(), ())
    return [(own, Link.whole(len(network.names)))]


def fit_networks(model: Family, data: Any, options: Options, run: Run) -> Fit:
    """Of one Gaussian network, or of several that are pooled."""
    given: Any = with_data(model, data, options.coding)
    for own, _ in given:
        require_variation(list(map(str, own.model.variables)), own.values[..., 0])
    parts: Parts = [(own.model, Rows(own.values[..., 0]), link) for own, link in given]
    network, rows, _ = parts[0]
    more: dict[str, Any] = {"missing": sum(int(np.isnan(own.values).sum()) for own, _ in given)}
    is_full = 2 * len(network.cells) == network.graph.size * (network.graph.size + 1)
    is_plain = is_full and len(parts) == 1 and not rows.groups
    theta = _start(parts, is_plain, run)
    if is_plain:
        value, (covariance, errors) = rows.slopes(network, theta)[0], _wishart(network, theta, rows)
    else:
        theta, value, covariance = maximum(parts, theta, run)
        errors = np.sqrt(np.diag(covariance))
    if not covariance.size:
        more["notes"] = ("So many parameters have their errors, but no covariance matrix.",)
    count = sum(own.count for _, own, _ in parts)
    result = Fit.of(
        model, "mle", "closed-form", theta, covariance, 0 * theta, count, run.seed, **more
    )
    limit = partial(_limit, theta, errors, *_freedom(parts))
    result = replace(result, stderr=errors, _exact_likelihood=value, _profile=limit)
    return _checked(result, parts) if options.check and covariance.size else result


methods_of.register(GaussianNetwork, lambda network: {"mle": Method(fit_networks, ())})


def _start(parts: Parts, is_plain: bool, run: Run) -> Floats:
    """With every pair joined and nothing missing, the estimate itself; else independence."""
    sums, counts = np.zeros((2, parts[0][2].size))
    for network, rows, link in parts:
        means, precision = np.nanmean(rows.values, 0), np.diag(1 / np.nanvar(rows.values, 0))
        if is_plain:
            covariance = rows.moments(run.budget)[1]
            require_regular(list(map(str, network.variables)), covariance)
            precision = np.linalg.inv(covariance)
        sums += link.vector(np.append(means, precision[*network.cells.T]))
        counts[link.where] += 1
    return sums / counts


def require_regular(variables: list[str], covariance: Floats, least: float = _SINGULAR) -> None:
    scale = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    if values[0] < least:
        names = [variables[at] for at in np.flatnonzero(abs(vectors[:, 0]) > 1e-4).tolist()]
        raise NoEstimateError(
            f"No estimate exists: {', '.join(names[:6])}{', ...' * (len(names) > 6)} determine "
            "each other. Drop a total or a copy; or if rows are few, use sparse_network.",
            names,
        )


def _wishart(network: GaussianNetwork, theta: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """With every pair joined, the covariance and the errors need no inverse of the information."""
    precision, (a, b) = network.split(theta)[1], network.cells.T
    covariance = np.linalg.inv(precision)
    squares = precision[a, a] * precision[b, b] + precision[a, b] ** 2
    errors = np.sqrt(np.append(np.diag(covariance), squares) / rows.count)
    if len(theta) > _MOST_DENSE:
        return np.empty((0, 0)), errors
    entries = 4 * network.products(precision, precision) / np.outer(*[network.repeats] * 2)
    return block_diag(covariance, entries) / rows.count, errors


def maximum(parts: Parts, theta: Floats, run: Run) -> tuple[Floats, float, Floats]:
    """By Fisher scoring: the estimate, its log-likelihood and its covariance."""

    def slopes(theta: Floats) -> tuple[float, Floats]:
        found = [(link, *rows.slopes(own, link.own(theta))) for own, rows, link in parts]
        return sum(own for _, own, _ in found), np.sum([at.vector(g) for at, _, g in found], 0)

    (value, gradient), gain = slopes(theta), np.inf
    for _ in range(_MOST_STEPS):
        run.budget.require("before the likelihood's maximum was found")
        each = (link.matrix(rows.information(own, link.own(theta))) for own, rows, link in parts)
        try:
            root = cho_factor(information := sum(each), check_finite=False)
        except np.linalg.LinAlgError:
            break
        if (np.diag(root[0]) ** 2 < 1e-14 * np.diag(information)).any():
            break
        if (gain := gradient @ (step := cho_solve(root, gradient, check_finite=False))) < _SETTLED:
            return theta + step, value, cho_solve(root, np.eye(len(theta)), check_finite=False)
        theta, value, gradient = backtracked(slopes, theta, step, value)
    raise NoEstimateError(
        "No estimate exists: the rows are too few for these edges, some variables determine each "
        f"other, or two that are joined are never seen together. The last step gained {gain:.1g}."
    )


def _freedom(parts: Parts) -> tuple[Floats, Floats, Floats]:
    """For each parameter: its rows, those that its regression uses, and if it is diagonal."""
    rows, used, is_diagonal = np.zeros((3, parts[0][2].size))
    for network, own, link in parts:
        size, seen = network.graph.size, (~np.isnan(own.values)).sum(axis=0)
        degrees = np.bincount(network.graph.edges.ravel(), minlength=size)
        rows += link.vector(np.append(seen, seen[network.cells].mean(axis=1)))
        used = np.maximum(
            used, link.vector(np.pad(1 + degrees[network.cells].mean(axis=1), (size, 0)))
        )
        is_diagonal[link.where[size : 2 * size]] = 1
    return rows, used, is_diagonal


def _limit(
    theta: Floats,
    errors: Floats,
    rows: Floats,
    used: Floats,
    is_diagonal: Floats,
    index: int,
    side: int,
    z: float,
    normal: float,
) -> float:
    """The MLE of a precision is too large, by as much as a regression's variance is too small."""
    left = max(rows[index] - used[index], 1)
    if is_diagonal[index]:
        return float(theta[index] * chdtri(left, ndtr(-side * z)) / rows[index])
    share = left / rows[index] if used[index] else 1
    reach = z * (1 + (z**2 + 1) / (4 * left))  # Student's quantile, to first order.
    return float(share * theta[index] + side * reach * errors[index] * math.sqrt(share))


def _checked(result: Fit, parts: Parts) -> Fit:
    """Mardia's (1970) kurtosis, on the complete rows, which is what spoils the errors."""
    excess = variance = 0.0
    for network, rows, _ in parts:
        whole, size = rows.values[~np.isnan(rows.values).any(axis=1)], network.graph.size
        if (count := len(whole)) >= max(_LEAST_CHECKED, 2 * size):
            squares = (np.linalg.qr(whole - whole.mean(axis=0))[0] ** 2).sum(axis=1) * count
            excess += (squares**2).sum() - count * size * (size + 2) * (count - 1) / (count + 1)
            variance += 8 * size * (size + 2) * count
    if not variance:
        return result
    # Its upper tail is longer than the normal's.
    z = abs(excess) / math.sqrt(variance)
    p_value = min(2 * float(ndtr(-z / (1 + z / math.sqrt(result.observations)))), 1)
    finding = f"their tails are {'heavier' if excess > 0 else 'lighter'} than the normal's"
    result = replace(result, check=FitCheck(p_value >= LEVEL, p_value, finding))
    if p_value >= LEVEL:
        return result
    variances = sum(
        np.diag(
            scatter(result.covariance[:, link.where] @ rows.scores(own, link.own(result.theta)).T)
        )
        for own, rows, link in parts
    )
    return replace(
        result, robust_stderr=np.maximum(np.sqrt(variances), result.stderr), _profile=None
    )
