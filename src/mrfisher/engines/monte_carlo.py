"""The Monte Carlo engine: the paper's Algorithm 1, and the ways round it where it is slow."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrfisher.engines.local_covariance import local_moments
from mrfisher.engines.rare_events import Jumps, find_jumps
from mrfisher.engines.reweighting import ImportanceWeights, warmer_theta
from mrfisher.engines.slope import slope_moments
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.multispin.layout import suits_bit_lanes
from mrfisher.mcmc.burn_in import BurnIn, Race
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.driver import MEANINGLESS_ERROR, Goal, sample_until
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.multicanonical import across_barrier, may_be_first_order, may_order_abruptly
from mrfisher.mcmc.summary import Summary
from mrfisher.models.model import Model
from mrfisher.models.moments import SMALLEST_VARIANCE, Moments
from mrfisher.models.scatter import ratio
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import Run

_LEAST_CHAINS = 128
"""Enough that an error taken from their scatter is itself good to 6%."""
_LEAST_SLOW_CHAINS = 32
"""Where burn-in is very dear: on huge fields, for a rough answer, or across a barrier."""
_LARGE_FIELD, _HUGE_FIELD = 2**14, 2**21
_LOOSE_RTOL = 0.03
_SWEEPS_BEFORE_SUSPICION = 64
_LONGEST_PILOT = 2048
_MOST_SITES_TO_MELT = 2000
_DEAR_WINDOW = 64
_LIVELY_VARIANCE = 100
"""A count of edges that varies more than this is not frozen."""


def sampled_moments(model: Model, theta: Floats, method: str, goal: Goal, run: Run) -> Moments:
    """A named sampler gives the sample covariance. "monte-carlo" may do whatever is best."""
    shifts = 1 if model.base else model.states
    job = Job(model, theta, method, columns_of(model.features, shifts), run)
    may_choose = method == "monte-carlo"
    for shortcut in _shortcuts(job) if may_choose and goal.samples is None else ():
        if moments := shortcut(job, goal):
            return moments
    if not (may_choose and may_order_abruptly(model, theta)):
        return _from_chains(_equilibrate(job, goal), goal)
    return _over_all_phases(job, goal)


def _over_all_phases(job: Job, goal: Goal) -> Moments:
    try:
        burn_in = _equilibrate(job, goal)
    except ConvergenceError as failure:
        if job.run.budget.left <= 0:
            raise
        from mrfisher.engines.phases import Coexistence

        # Chains that all start in disorder can mix among themselves.
        pilot = _race(replace(job, start="random"), goal).leader(_LONGEST_PILOT)
        if pilot.failure or not (both := Coexistence(job, _labels(pilot))).has_phases:
            raise failure from None
        return both.moments(goal, _on_one_side, is_stuck=True)
    # In a large field, a phase that is heavy enough to matter is too stable for chains to leave.
    is_checked = burn_in.chains.job is not job or job.model.graph.size > _MOST_SITES_TO_MELT
    jumps = _jumps(burn_in)
    if not (is_checked or (jumps and warmer_theta(jumps) is not None)):
        from mrfisher.engines.phases import Coexistence

        # This comes first, since one chance visit to a rare phase would keep chains running long.
        both, rough = Coexistence(job, _labels(burn_in)), burn_in.window.moments("", 0)
        if both.has_phases and both.adds_variance(rough, goal):
            return both.moments(goal, _on_one_side, is_stuck=False)
    return _from_chains(burn_in, goal, jumps)


def _on_one_side(job: Job, goal: Goal) -> Moments:
    return _from_chains(_race(job, goal).winner(), goal)


def _labels(burn_in: BurnIn) -> Integers:
    return burn_in.chains.labels(min(burn_in.chains.count, _LEAST_CHAINS))


def _demand(job: Job, goal: Goal) -> Demand:
    # At a loose rtol the burn-in would be nearly all the work.
    is_loose = goal.samples is None and goal.rtol >= _LOOSE_RTOL
    is_dear = is_loose or job.model.graph.size >= _HUGE_FIELD
    chains = _LEAST_CHAINS // (2 if job.model.graph.size >= _LARGE_FIELD else 1)
    return Demand(_LEAST_SLOW_CHAINS if is_dear else chains, goal.draws)


def _race(job: Job, goal: Goal) -> Race:
    return Race(Chooser(job, _demand(job, goal)), [job.theta])


def _from_chains(burn_in: BurnIn, goal: Goal, jumps: Jumps | None = None) -> Moments:
    job = burn_in.chains.job
    model, may_choose = job.model, job.method == "monte-carlo"
    jumps = jumps or _jumps(burn_in)
    if may_choose and jumps and (warmer := warmer_theta(jumps)) is not None:
        _require_measurable(jumps, model)
        burn_in, jumps = _warmed(burn_in, warmer, _demand(job, goal)), None
    is_reweighted = burn_in.chains.job.log_weights is not None
    name = burn_in.chains.sampler.name + (", reweighted" if is_reweighted else "")

    def estimate(summary: Summary, discarded: int) -> Moments:
        moments = replace(summary.moments(name, discarded), is_reweighted=is_reweighted)
        return jumps.widen(moments) if jumps else moments

    # Keep the last burn-in window: it passed the mixing tests, and it cost many sweeps.
    is_long = may_choose and burn_in.window.sweeps >= _DEAR_WINDOW
    moments = sample_until(goal, burn_in, estimate, keep_window=is_long and goal.samples is None)
    if moments.relative_error > MEANINGLESS_ERROR:
        raise ConvergenceError(_too_little_seen(moments, job, goal), moments)
    return moments


def _shortcuts(job: Job) -> list[Callable[[Job, Goal], Moments | None]]:
    """The slope needs six sets of chains for each parameter, cheap only for the plainest models."""
    model, most_states = job.model, 8 if len(job.theta) == 1 else 4
    anywhere = np.ones_like(job.theta)
    is_sparse = max(len(part.scopes) for part in model.features) <= 6 * model.graph.size
    if is_sparse and model.states <= most_states and suits_bit_lanes(model, anywhere):
        return [slope_moments, local_moments]
    return [local_moments, slope_moments]


def _equilibrate(job: Job, goal: Goal) -> BurnIn:
    race = _race(job, goal)
    is_slow = job.method == "monte-carlo" and race.leader(_SWEEPS_BEFORE_SUSPICION).failure
    if is_slow and may_be_first_order(job):
        return across_barrier(job, Demand(_LEAST_SLOW_CHAINS, goal.draws)) or race.winner()
    return race.winner()


def _jumps(burn_in: BurnIn) -> Jumps | None:
    """The rare jumps, unless they cannot matter: counts of edges jump little."""
    features = burn_in.chains.job.model.features
    is_plain = all(part.kind == "agreement" and part.weights is None for part in features)
    is_lively = burn_in.window.chain_variances.mean(axis=0).min() > _LIVELY_VARIANCE
    if burn_in.chains.job.log_weights or (is_plain and is_lively):
        return None
    return find_jumps(burn_in.chains, clusters=not is_plain)


def _require_measurable(jumps: Jumps, model: Model) -> None:
    variances = jumps.chances(jumps.flips @ jumps.theta) @ jumps.flips**2
    if variances.min() < SMALLEST_VARIANCE and jumps.flips[:, variances.argmin()].any():
        raise ConvergenceError(
            f'The field is so frozen that the information on "{model.names[variances.argmin()]}" '
            f"is below {SMALLEST_VARIANCE:g}, too small to compute with. Move θ towards 0."
        )


def _warmed(frozen: BurnIn, warmer: Floats, demand: Demand) -> BurnIn:
    job = frozen.chains.job
    seen = job.model.statistics(job.model.graph.in_shape(frozen.chains.labels(4).astype(np.int64)))
    shift = job.theta - warmer
    cooling = ImportanceWeights(job.columns.orbit[0], shift, seen[np.argmax(seen @ shift)])
    return Race(Chooser(replace(job, log_weights=cooling), demand), [warmer]).winner()


def _too_little_seen(moments: Moments, job: Job, goal: Goal) -> str:
    assert moments.sampling is not None
    variances = np.diag(moments.covariance)
    errors = np.where(variances > 0, ratio(np.diag(moments.covariance_error), variances), np.inf)
    limit = "max_seconds" if goal.samples is None else "samples"
    opening = f"In {moments.sampling.samples:,} sweeps,"
    if errors.max() < MEANINGLESS_ERROR and moments.sampling.ess.max() < 20 * len(errors):
        return f"{opening} the {len(errors)} parameters are too many to measure. Raise {limit}."
    advice = "" if job.method == "monte-carlo" else ', or use method="monte-carlo"'
    return (
        f'{opening} "{job.model.names[errors.argmax()]}" changed too seldom to measure its '
        f"information, which rests on rare events. Raise {limit}{advice}."
    )
