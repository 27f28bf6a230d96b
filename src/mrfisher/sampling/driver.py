"""The Monte Carlo engine: burn in, then sample until the bound is precise enough."""

import math

import numpy as np

from mrfisher.diagnostics.mixing import objection
from mrfisher.diagnostics.moments import Moments
from mrfisher.diagnostics.summary import Summary, ratio
from mrfisher.models.model import Model
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Budget, Run
from mrfisher.sampling.burn_in import BurnIn, settle
from mrfisher.sampling.chains import Chains
from mrfisher.sampling.choice import Demand, candidates
from mrfisher.sampling.columns import columns_of
from mrfisher.sampling.sampler import Sampler

_LEAST_CHAINS = 128
"""Enough that an error taken from their scatter is itself good to 6%."""
_LEAST_CHAINS_ON_HUGE_FIELDS = 32
_HUGE_FIELD = 2**21
_MEANINGLESS_ERROR = 0.3
"""A larger relative error rests on a handful of events, and cannot be trusted itself."""


def equilibrate(
    model: Model, theta: Floats, method: str, demand: Demand, shifts: int, run: Run
) -> BurnIn:
    """Chains of the sampler that mixes soonest, in equilibrium, or else a ConvergenceError."""
    columns = columns_of(model.features, shifts)
    first, make_second = candidates(model, theta, columns, method, demand)

    def start(sampler: Sampler) -> BurnIn:
        blocks = demand.blocks(sampler.chains)
        return BurnIn(Chains(sampler, blocks, model.states, theta, columns.orbit, run), run.budget)

    def start_second() -> BurnIn | None:
        sampler = make_second()
        return start(sampler) if sampler else None

    return _require_mixed(settle(start(first), start_second, run.budget), model, method, run.budget)


def sampled_moments(
    model: Model, theta: Floats, method: str, rtol: float, samples: int | None, run: Run
) -> Moments:
    """Algorithm 1 of the paper: the sample moments of Φ, from `samples` sweeps or up to `rtol`."""
    chains = _LEAST_CHAINS if model.graph.size < _HUGE_FIELD else _LEAST_CHAINS_ON_HUGE_FIELDS
    # A fixed number of sweeps may hold few independent draws, so it buys few chains.
    demand = Demand(chains, 2 / rtol**2 if samples is None else samples / 100)
    burn_in = equilibrate(model, theta, method, demand, model.states, run)
    while (
        moments := _retain(burn_in, min(rtol, _MEANINGLESS_ERROR / 2), samples, run.budget)
    ) is None:
        _require_mixed(settle(burn_in, lambda: None, run.budget), model, method, run.budget)
    if moments.relative_error > _MEANINGLESS_ERROR:
        raise ConvergenceError(_too_few_changes(moments, model, samples), moments)
    return moments


def _retain(burn_in: BurnIn, rtol: float, samples: int | None, budget: Budget) -> Moments | None:
    """Sample in rounds. None if the longer view shows that the chains had not mixed after all."""
    chains, window = burn_in.chains, burn_in.window
    name, discarded = chains.sampler.name, chains.sweeps
    moments = window.moments(name, discarded - window.sweeps)
    fixed = None if samples is None else max(math.ceil(samples / chains.count), 2)
    goal = fixed or _sweeps_needed(window, moments, rtol)
    kept: Summary | None = None
    chains.recenter()
    seconds_left = budget.left

    def report(sweeps: int) -> None:
        by_time = 1 - budget.left / seconds_left
        progress.report(
            f"Sampling ({name})", max((sweeps + (kept.sweeps if kept else 0)) / goal, by_time)
        )

    while budget.left > 0:
        if kept is None:
            kept = chains.advance(goal // 2, report)
            continue
        latest = chains.advance(goal - kept.sweeps, report)
        burn_in.objection = objection(
            kept, latest, kept.sweeps + latest.sweeps >= 2 * window.sweeps
        )
        kept += latest
        if burn_in.objection:
            burn_in.window = kept
            return None
        moments = kept.moments(name, discarded)
        # While nothing varies, 10 events would take over 10 times as long as has been spent.
        frozen = (
            np.isinf(moments.relative_error) and 30 * (seconds_left - budget.left) > budget.left
        )
        if fixed or frozen or moments.relative_error <= rtol:
            break
        goal = max(_sweeps_needed(kept, moments, rtol), kept.sweeps + kept.sweeps // 16 + 1)
    else:
        if kept and kept.sweeps > window.sweeps:
            return kept.moments(name, discarded)
    return moments


def _sweeps_needed(seen: Summary, moments: Moments, rtol: float) -> int:
    """The sweeps in each chain to aim for next. An early error is too rough to extrapolate far."""
    growth = min(1.03 * (moments.relative_error / rtol) ** 2, 6)
    return max(math.ceil(seen.sweeps * growth), 8)


def _require_mixed(burn_in: BurnIn, model: Model, method: str, budget: Budget) -> BurnIn:
    if burn_in.objection is None:
        return burn_in
    statistic, reason = burn_in.objection
    chains, window = burn_in.chains, burn_in.window
    partial = window.moments(chains.sampler.name, chains.sweeps - window.sweeps)
    if budget.left <= 0:
        advice = f"The time limit of {budget.seconds:g} s ran out: raise max_seconds"
    else:
        advice = "They show no sign of meeting in the time allowed: raise max_seconds greatly"
    if method == "monte-carlo":
        advice += ", or move θ away from a first-order transition or a frozen state."
    else:
        advice += ', or use method="monte-carlo", which has better moves.'
    name = f'"{model.names[statistic]}"'
    raise ConvergenceError(
        f"The {chains.sampler.name} chains did not mix: after {chains.sweeps:,} sweeps, "
        f"{reason.format(name)}. {advice}",
        partial,
    )


def _too_few_changes(moments: Moments, model: Model, samples: int | None) -> str:
    variances = np.diag(moments.covariance)
    errors = np.where(variances > 0, ratio(np.diag(moments.covariance_error), variances), np.inf)
    limit = "max_seconds" if samples is None else "samples"
    assert moments.sampling is not None
    return (
        f'In {moments.sampling.samples:,} sweeps "{model.names[errors.argmax()]}" varied too '
        f"rarely to measure its information. Raise {limit}, "
        "or move θ towards 0: the field is nearly frozen here."
    )
