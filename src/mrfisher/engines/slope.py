"""The information of a large field as the slope of the mean: I = dE[Φ]/dθ.

The sample variance needs the same number of sweeps at any size, but a mean gets more precise as the
field grows. Chains run at θ ± h and θ ± 2h along each axis, and the difference has a bias of order
h⁴. The method gives way wherever the chains are slow or the mean bends, as near a transition.
"""

from dataclasses import replace

import numpy as np

from mrfisher.kernels.columns import columns_of
from mrfisher.mcmc.burn_in import Race
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.driver import Goal, sample_until
from mrfisher.mcmc.job import Job
from mrfisher.mcmc.summary import Summary
from mrfisher.models.identifiability import information_at_zero
from mrfisher.models.moments import Moments
from mrfisher.models.scatter import widening
from mrfisher.runtime.arrays import Floats

_MULTIPLES = np.array([-2, -1, -1, 1, 1, 2])
"""Nearly all the noise comes from the inner points, so they get twice the chains."""
_MEAN = np.array([-1, 2, 2, 2, 2, -1]) / 6
_SLOPE = np.array([1, -4, -4, 4, 4, -1]) / 12
_CORRECTION = np.array([1, -1, -1, 1, 1, -1]) / 12
"""What the outer points add to the slope between the inner ones."""
_BEND = np.array([2, -1, -1, -1, -1, 2]) / 2
"""The slope in the last interval, less that in the first."""

_LOCAL_CHANGE = 0.16
"""A step changes a typical site's conditional log-odds by no more than this."""
_MOST_BEND = 0.4
_BEND_IN_PEAK, _LEAST_PEAK = 0.1, 0.045
"""A transition between the points can leave both the bend and the correction small. But in the
exact means of Ising tori, the correction and a tenth of the bend then pass 0.045 of the slope."""
_SHARE_OF_CORRECTION = 0.3
"""The bias that is left, if the nearest singularity is as close as three steps."""
_MOST_SWEEPS = 64
_BURN_IN_DRAWS = 800
_LEAST_GAIN = 2.5


class _Unsuitable(Exception):
    """These steps will not do. Shorter ones may, if the mean `bends`."""

    def __init__(self, bends: bool) -> None:
        self.bends = bends


def slope_moments(job: Job, goal: Goal) -> Moments | None:
    """The moments to `goal.rtol`, or None where the sample variance would serve better."""
    if len(job.theta) * _BURN_IN_DRAWS * _LEAST_GAIN > goal.draws:
        return None
    variances = np.diag(information_at_zero(job.model))
    # A colour's count feels the whole neighbourhood respond, so it bends sooner.
    stiffness = [4 if part.arity == 1 else 1 for part in job.model.features for _ in part.table]
    steps = _LOCAL_CHANGE / job.model.typical_changes / stiffness
    while _is_worthwhile(draws := _draws_needed(steps, variances, goal), job, goal):
        try:
            return _differenced(job, goal, steps, draws)
        except _Unsuitable as failure:
            if not failure.bends:
                break
            steps = steps / 2
    return None


def _draws_needed(steps: Floats, variances: Floats, goal: Goal) -> float:
    """Independent draws at each point."""
    return float(_SLOPE @ _SLOPE / (goal.rtol**2 * (steps**2 * variances).min()))


def _is_worthwhile(draws: float, job: Job, goal: Goal) -> bool:
    return len(job.theta) * (len(_MULTIPLES) * draws + _BURN_IN_DRAWS) * _LEAST_GAIN < goal.draws


def _differenced(job: Job, goal: Goal, steps: Floats, draws: float) -> Moments:
    job = replace(job, columns=columns_of(job.model.features, 1))
    thetas = [job.theta + k * step for step in np.diag(steps) for k in _MULTIPLES]
    demand = Demand(4 if draws < 100 else 8, draws, least_blocks=1)
    burn_in = Race(Chooser(job, demand), thetas).leader(_MOST_SWEEPS)
    if burn_in.failure:
        raise _Unsuitable(bends=False)

    name, may_hide_peak = f"{burn_in.chains.sampler.name}, slope", True

    def estimate(summary: Summary, discarded: int) -> Moments:
        nonlocal may_hide_peak
        moments, may_hide_peak = _estimate(summary, discarded, steps, name)
        # Far more draws than planned mean that the field is stiff, or that parameters are alike.
        still_needed = summary.sums.size / len(steps) * summary.sweeps
        still_needed *= (moments.relative_error / goal.rtol) ** 2
        correlation_time = max(summary.sweeps * summary.spread.max(), 1)
        if not still_needed < goal.draws * correlation_time:
            raise _Unsuitable(bends=False)
        if (
            np.diag(moments.error_limit)
            > goal.rtol / 2 * np.diag(moments.covariance) + np.diag(moments.covariance_error) / 2
        ).any():
            raise _Unsuitable(bends=True)
        return moments

    moments = sample_until(goal, burn_in, estimate, keep_window=True)
    if may_hide_peak:
        raise _Unsuitable(bends=True)
    return moments


def _estimate(summary: Summary, discarded: int, steps: Floats, name: str) -> tuple[Moments, bool]:
    """The moments, and whether a peak of the information could lie between the points."""
    size = len(steps)
    shape = size, len(_MULTIPLES), -1, size  # Axis of the step, point, chain, statistic.
    means = summary.chain_means.reshape(shape).mean(axis=2)
    offsets = summary.chain_offsets.reshape(shape)
    chains = offsets.shape[2]
    noise = offsets * (widening(4 * (chains - 1)) / np.sqrt(chains * (chains - 1)))

    def along_axes(weights: Floats) -> tuple[Floats, Floats]:
        """A combination of the points for each axis, per unit of θ, and its error."""
        value = np.einsum("k,ikj->ij", weights, means)
        error = np.sqrt(np.einsum("k,ikcj->ij", weights**2, noise**2))
        return value / steps[:, None], error / steps[:, None]

    slopes = along_axes(_SLOPE)[0]
    correction, correction_error = along_axes(_CORRECTION)
    bend, bend_error = along_axes(_BEND)
    peak = correction + _BEND_IN_PEAK * abs(bend)
    peak += 2 * np.hypot(correction_error, _BEND_IN_PEAK * bend_error)
    if (abs(np.diag(bend)) > _MOST_BEND * abs(np.diag(slopes)) + 2 * np.diag(bend_error)).any():
        raise _Unsuitable(bends=True)
    deviations = np.einsum("ia,k,ikcj->ikcaj", np.diag(1 / steps), _SLOPE, noise).reshape(
        -1, size, size
    )
    moments = Moments(
        name,
        summary.center + (_MEAN @ means).mean(axis=0),
        np.hypot(
            np.sqrt(np.einsum("k,ikcj->j", _MEAN**2, noise**2)) / size,
            # The fourth-order term in the mean, judged by the second and third.
            (abs(bend * correction) * steps[:, None]).mean(axis=0)
            / np.maximum(abs(np.diag(slopes)), 1e-100),
        ),
        _symmetric(slopes),
        _symmetric(deviations),
        _SHARE_OF_CORRECTION * abs(_symmetric(correction)),
        sampling=summary.sampling(discarded),
    )
    return moments, bool((np.diag(peak) > _LEAST_PEAK * np.diag(slopes)).any())


def _symmetric(matrices: Floats) -> Floats:
    return (matrices + matrices.swapaxes(-1, -2)) / 2
