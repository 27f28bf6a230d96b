"""The Fisher information in the data of a latent field."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from mrfisher.engines.planner import Request
from mrfisher.exact.choice import is_exact
from mrfisher.gaussian.latent.approximation import Approximation, PseudoData
from mrfisher.gaussian.latent.correction import ScoreCorrection
from mrfisher.gaussian.latent.family import LatentField
from mrfisher.gaussian.latent.hamiltonian import Chains
from mrfisher.gaussian.latent.likelihood import Coordinates, Likelihood, Value
from mrfisher.gaussian.latent.propagation import propagate
from mrfisher.gaussian.latent.search import probes
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import deviations_of
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NotIdentifiableError, OutOfReachError
from mrfisher.runtime.execution import Budget, Run

_MOST_DENSE, _MOST_DENSE_IF_ASKED = 1500, 6000
_MOST_FOR_PRODUCTS = 400
"""With more sites, the score's slope varies so little that it needs far fewer data sets."""
_SITES_AT_ONCE, _GROUPS, _SETS_PER_CONTROL = 6000, 32, 8
_WARM_UP, _ROUNDS = 2, 2
_ROUNDING = 1e-7


def information(field: LatentField, theta: Floats, request: Request, run: Run) -> Moments:
    prior = field.prior(theta)
    if not (prior.spatial or prior.independent) or (field.response.has_noise and not theta[-1]):
        raise NotIdentifiableError("The bound needs a variance, and any sd, above 0.", field.names)
    most = {"auto": _MOST_DENSE, "monte-carlo": 0}.get(request.method, _MOST_DENSE_IF_ASKED)
    if not field.response.law and field.graph.size <= most:
        found = _dense(field, theta)
        limit = _ROUNDING * np.sqrt(np.outer(*[np.diag(found)] * 2)) * (found != 0)
        return Moments("dense factorisation", 0 * theta, 0 * theta, found, found[None][:0], limit)
    if is_exact(request.method):
        raise OutOfReachError('The bound of this latent field needs sampling: use method="auto".')
    return until_precise(_simulated(field, theta, request, run), run.budget)


def _dense(field: LatentField, theta: Floats) -> Floats:
    """XᵀMX, and ½ tr(MK′MK′), for measurements whose covariance K has the inverse M."""
    prior, identity = field.prior(theta), np.eye(field.graph.size)[None]
    alone = field.precision.alone(prior.rho)
    spatial = alone.solve(identity)
    bent = -prior.spatial * alone.solve(field.precision.slope_times(prior.rho, spatial))
    data = Likelihood(field, np.zeros(identity.shape[:2])).start(theta)
    inverse = Approximation(prior, data).whitened(identity).residual[0]
    slopes = prior.slopes * field.deviation_slopes(theta)[prior.covariates.shape[1] :]
    changes = inverse @ np.tensordot(slopes.T, np.concatenate([bent, spatial, identity]), 1)
    regression = prior.covariates.T @ inverse @ prior.covariates
    return block_diag(regression, np.einsum("iab,jba->ij", changes, changes, optimize=True) / 2)


def scores(field: LatentField, theta: Floats, values: Floats, seed: Any, budget: Budget) -> Floats:
    """(stack, parameters, chains) independent, unbiased estimates of each data set's score."""
    return _corrected(*_approximated(field, theta, values), seed, budget, theta)


def _approximated(
    field: LatentField, theta: Floats, values: Floats
) -> tuple[Likelihood, PseudoData]:
    likelihood = Likelihood(field, values)
    data = likelihood.start(theta)
    if likelihood.counts:  # Any stand-ins will do, since the scores are corrected.
        data = propagate(field.prior(theta), likelihood.counts, data, 0, _ROUNDS)[1]
    return likelihood, data


def _corrected(
    likelihood: Likelihood, data: PseudoData, seed: Any, budget: Budget, theta: Floats
) -> Floats:
    fitted = Approximation(likelihood.field.prior(theta), data)
    found = fitted.scores[..., None] * np.ones(2)
    if likelihood.counts:
        chains = Chains(fitted, likelihood.counts, np.random.default_rng(seed), budget)
        chains.warm_up(_WARM_UP)
        found = fitted.scores[..., None] + ScoreCorrection(chains).draw()
    return found * likelihood.field.deviation_slopes(theta)[:, None]


def _simulated(field: LatentField, theta: Floats, request: Request, run: Run) -> Rounds[Moments]:
    """A mean over simulated data sets. Their scores have mean 0, and serve as control variates."""
    each, size = max(_SITES_AT_ONCE // field.graph.size, 1), len(theta)
    task = partial(_products, field, theta, each, run)
    if field.graph.size > _MOST_FOR_PRODUCTS:
        task = partial(_slopes, field, theta, _steps(field, theta, run), each, run)
    found, planned = list[Any](), math.ceil((request.samples or 12) / each)
    planned = max(planned, math.ceil(_GROUPS * 16 / each) * (task.func is _products), 2)
    while True:
        seeds = [run.new_seed() for _ in range(planned - len(found))]
        found += run.spread(task, seeds, "Simulating data sets")
        controls, matrices = map(np.concatenate, zip(*found, strict=True))
        flat, count = (matrices + matrices.mT).reshape(len(matrices), -1) / 2, len(matrices)
        freedom = min(count, _GROUPS) - 1
        if count > _SETS_PER_CONTROL * size:
            centered = controls - controls.mean(axis=0)
            scale = centered.std(axis=0) + 1e-300
            flat = flat - controls / scale @ np.linalg.lstsq(centered / scale, flat)[0]
            freedom = int(freedom * (1 - 2 * size / count))
        mean = flat.mean(axis=0)
        groups = np.array_split((flat - mean) / count, min(count, _GROUPS))
        deviations = deviations_of(np.array([own.sum(axis=0) for own in groups]), freedom)
        moments = Moments(
            "scores of simulated data sets",
            np.zeros(size),
            np.zeros(size),
            mean.reshape(size, size),
            deviations.reshape(-1, size, size),
            np.zeros((size, size)),
        )
        growth = yield Estimate(
            moments, 0 if request.samples else moments.relative_error / request.rtol
        )
        planned = math.ceil(planned * min(max(growth, 1.2), 2))


def _products(
    field: LatentField, theta: Floats, count: int, run: Run, seed: np.random.SeedSequence
) -> tuple[Floats, Floats]:
    """Each data set's score, and its square: from different chains, so that no noise is squared."""
    random = np.random.default_rng(seed)
    found = scores(field, theta, field.draw(theta, count, random), random, run.budget)
    total, chains = found.sum(axis=2, keepdims=True), found.shape[2]
    return total[..., 0] / chains, (total @ total.mT - found @ found.mT) / (chains * (chains - 1))


def _steps(field: LatentField, theta: Floats, run: Run) -> Floats:
    """(2, parameters, parameters): pairs of values on either side of θ."""
    values = field.draw(theta, 1, np.random.default_rng(run.new_seed()))
    likelihood, data = _approximated(field, theta, values)
    variances = theta[field.covariates.shape[1] + field.has_rho :].copy()
    variances[1:] **= 2
    own = likelihood.coordinates = Coordinates(
        field, 0.01 * np.maximum(variances, 1e-3 * variances.max())
    )
    place = own.place(theta)
    rough = likelihood.rough_information(Value(place, 0, place, data))
    # A step that a limit cuts short is one-sided, and so less exact.
    is_near = min((place - own.lower).min(), (own.upper - place).min()) < 0.03
    directions = probes(rough, own.size, 0.5, 0.005 if is_near else 0.03).T
    ends = np.clip([place + directions, place - directions], own.lower, own.upper)
    return np.apply_along_axis(own.theta, 2, ends)


def _slopes(
    field: LatentField,
    theta: Floats,
    steps: Floats,
    count: int,
    run: Run,
    seed: np.random.SeedSequence,
) -> tuple[Floats, Floats]:
    """Each data set's score, and minus its slope. A step's ends share their random numbers."""
    random = np.random.default_rng(seed)
    likelihood, data = _approximated(field, theta, field.draw(theta, count, random))
    score = partial(_corrected, likelihood, data, random.integers(2**53), run.budget)
    ahead, behind = (np.stack([score(end).mean(axis=2) for end in own], 1) for own in steps)
    return (ahead + behind).mean(axis=1) / 2, np.linalg.solve(steps[0] - steps[1], behind - ahead)
