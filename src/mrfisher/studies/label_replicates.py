"""Run the built-in estimators on many simulated fields of labels, side by side."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from mrfisher.bounds.mean_curve import MeanCurve
from mrfisher.bounds.result import Bound
from mrfisher.data.observed import Observed
from mrfisher.estimators import acceptance
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.likelihood import EXACT_SECONDS
from mrfisher.estimators.method import Options
from mrfisher.estimators.mle import by_likelihood
from mrfisher.estimators.mple import pseudo_estimate
from mrfisher.estimators.posterior import FEW_PARAMETERS, Settings, Walk, kernel_mode
from mrfisher.kernels.multispin.bitwise import LANES
from mrfisher.mcmc.multicanonical import may_order_abruptly
from mrfisher.mcmc.simulator import Simulator
from mrfisher.models.family import Draws
from mrfisher.models.model import Model
from mrfisher.models.priors import Prior
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.errors import ConvergenceError, NoEstimateError
from mrfisher.runtime.execution import Run
from mrfisher.studies.replicates import Replicates, Tuning

_DRAWS, _BURN_IN = 1000, 50
_NEWTON_DRAWS = 30, 60, 120, 400
"""The last leaves an error of a twentieth of the estimate's own."""
_FEW_FIELDS, _MANY_SITES = 4, 100
_SETTLED, _LEAST_SHARE = 0.05, 0.3
_CHEAP_SECONDS = 0.05
_SETTLING = 3
_SHARP_KINK = 100
"""The log-odds between phases change so much in one standard error. The top of the likelihood
then lies within a few hundredths of an error of the kink, if it is near it at all."""


class LabelReplicates(Replicates):
    """Of (replicates, observations, sites) labels. Shortcuts here keep the guards of `fit`."""

    model: Model

    def __init__(self, model: Model, labels: Integers, truth: Bound, run: Run) -> None:
        fields = model.graph.in_shape(labels.reshape(-1, model.graph.size))
        super().__init__(model, Draws(fields, lambda: model.statistics(fields)), len(labels), run)
        self.labels, self.truth = labels, truth

    @property
    def coding(self) -> tuple[int, ...]:
        return tuple(range(self.model.states))

    def data(self, row: int, is_stack: bool = True) -> Array:
        return super().data(row, is_stack).astype(np.int64)

    def by_method(self, method: str, tuning: Tuning) -> Floats:
        if method == "mle":
            return self.by_likelihood()
        if method == "pseudolikelihood":
            return self.by_pseudolikelihood()
        if method in acceptance.METHODS:
            return self.by_posterior(method, *tuning)
        return super().by_method(method, tuning)

    def by_pseudolikelihood(self) -> Floats:
        return self._one_by_one(lambda row: pseudo_estimate(self._fitting(row)), NoEstimateError)

    def by_likelihood(self) -> Floats:
        if len(self.model.names) > 1:
            return self._by_newton()
        # With one parameter, a single curve of the mean solves every replicate.
        estimates, exists = np.full(self.statistics.shape, np.nan), self._is_interior
        means = self.statistics[exists, 0] / self.labels.shape[1]
        curve = MeanCurve(self.model, "auto", self.run)
        estimates[exists, 0] = curve.solve(means, float(self.truth.theta[0]))
        self.complaint = "no estimate exists"
        return estimates

    def _by_newton(self) -> Floats:
        """Any replicate that does not settle side by side with the others is fitted alone."""
        quick = np.full(self.statistics.shape, np.nan)
        observations, sites = self.labels.shape[1:]
        is_large = observations <= _FEW_FIELDS and sites >= _MANY_SITES * len(self.model.names)
        if is_large:
            with suppress(ConvergenceError):
                quick = self._newton_in_lanes()

        def estimate(row: int) -> Floats:
            if np.isfinite(quick[row]).all():
                return quick[row]
            # An exact engine may take seconds for each replicate, and its digits are not needed.
            fitting = self._fitting(row, _CHEAP_SECONDS if is_large else EXACT_SECONDS)
            return by_likelihood(fitting, Options()).theta

        return self._one_by_one(estimate, (NoEstimateError, ConvergenceError))

    def _newton_in_lanes(self) -> Floats:
        """Newton's method on all the replicates at once, each simulated at its own θ in a lane.

        Unlike `maximize` it has no line search, so it gives NaN for any that it cannot vouch for.
        """
        truth = self.truth
        likely = truth.theta + np.outer([-2, 2], truth.std)
        phase = self._leading_phase(likely)
        thetas = self._one_step(self.statistics)
        if phase is not None:
            thetas = self._within_phase(thetas, truth.covariance)
        # Lanes that would be idle make more draws for the same replicates.
        copies = 1 if phase is None else max(LANES // self.count, 1)
        labels = np.tile(self.labels, (copies, 1, 1))
        simulator = Simulator(self.model, labels, likely, None, self.run, phase)
        for done, draws in enumerate(_NEWTON_DRAWS):
            progress.report("Estimating", done / len(_NEWTON_DRAWS))
            settling, calls = 0 if phase is None else _SETTLING, math.ceil(draws / copies)
            totals = [simulator(np.tile(thetas, (copies, 1))) for _ in range(settling + calls)]
            gaps = self.statistics - np.reshape(totals[settling:], (-1, *thetas.shape))
            gradient = gaps.mean(axis=0)
            own = np.einsum("dri,drj->rij", gaps - gradient, gaps - gradient) / (len(gaps) - 1)
            # The information at the truth steadies a covariance from few draws.
            information = own + (truth.fisher - own) / (1 + draws / (2 * len(truth.theta)))
            covariances = np.linalg.inv(information)
            moved = thetas + np.matvec(covariances, gradient)
            moved = moved if phase is None else self._within_phase(moved, covariances)
            steps, thetas = moved - thetas, moved
        # An estimate that runs to infinity keeps taking steps, while its information vanishes.
        is_settled = np.vecdot(steps, np.matvec(information, steps)) < _SETTLED * len(truth.theta)
        shares = np.linalg.eigvals(own @ truth.covariance).real.min(axis=1)
        # Near the kink the information is at its peak, and a stronger field has much less.
        is_settled &= shares > (_LEAST_SHARE if phase is None else _LEAST_SHARE**2)
        if phase is not None:
            is_settled &= np.vecdot(self._leads, thetas).min(axis=0) > -_SHARP_KINK * _SETTLED
        return np.where(is_settled[:, None], thetas, np.nan)

    def _leading_phase(self, likely: Floats) -> int | None:
        """The label that an even external field favours, if every replicate is well within it.

        The likelihood is then that of one phase, up to a kink where another would be as heavy.
        """
        model, parts = self.model, self.model.features
        is_even = all(part.kind != "table" and part.weights is None for part in parts)
        if model.base or not is_even or may_order_abruptly(model, abs(likely).max(axis=0)):
            return None
        if min(model.at(theta).couplings.min(initial=0) for theta in likely) < 0:
            return None
        spreads = np.vecdot(self._leads, self._leads @ self.truth.covariance)
        is_sharp = min(spreads.min(), (self._leads @ self.truth.theta).min() ** 2) > _SHARP_KINK**2
        is_single = self.labels.shape[1] == 1 and (self._leads @ self.truth.theta).min() > 0
        commonest = int(np.bincount(self.labels[0].ravel()).argmax())
        return commonest if is_sharp and is_single else None

    def _within_phase(self, thetas: Floats, covariances: Floats) -> Floats:
        """Any θ that has passed the kink, moved back to the likeliest point on it."""
        margins = np.vecdot(self._leads, thetas)
        leads = self._leads[margins.argmin(axis=0), np.arange(self.count)]
        back = np.matvec(covariances, leads)
        shortfall = np.minimum(margins.min(axis=0), 0) / np.vecdot(leads, back)
        return thetas - shortfall[:, None] * back

    @cached_property
    def _leads(self) -> Floats:
        """(K − 1, replicates, M): Φ of the first field, less that with all its labels shifted."""
        first, states = self.labels[:, 0].astype(np.int16), self.model.states
        seen, *shifted = (
            self.model.statistics(self.model.graph.in_shape((first + shift) % states))
            for shift in range(states)
        )
        return seen - np.array(shifted)

    def _one_step(self, seen: Floats) -> Floats:
        """Of Newton's method, from the truth."""
        truth = self.truth
        return truth.theta + (seen - truth.observations * truth.mean) @ truth.covariance

    def by_posterior(self, method: str, prior: Prior, settings: Settings, use_mode: bool) -> Floats:
        """One chain for each replicate, side by side in vector lanes."""
        estimates = self._walk(method, prior, settings, use_mode)
        self.complaint = "the chain never moved, or the posterior is improper"
        return (
            estimates
            if prior.is_proper
            else np.where(self._is_interior[:, None], estimates, np.nan)
        )

    def _walk(self, method: str, prior: Prior, settings: Settings, use_mode: bool) -> Floats:
        truth, seen = self.truth, self.statistics
        # One Newton step from the truth stands in for the MLE. It only starts and tunes the chains.
        centers = prior.inside(self._one_step(seen))
        likely = prior.inside(truth.theta + np.outer([-2, 2], truth.std))
        simulator = Simulator(self.model, self.labels, likely, settings.sweeps, self.run)
        guess = centers if settings.guess is None else settings.guess
        rule = acceptance.rule_for(method, guess, truth.covariance, seen, settings.tolerance)
        is_sticky = settings.may_refresh(method) and len(truth.theta) > FEW_PARAMETERS
        refreshed = guess if is_sticky else None
        walk = Walk(rule, prior, simulator, seen, centers, truth.covariance, self.run, refreshed)
        walk.advance(
            _BURN_IN if settings.burn_in is None else settings.burn_in, f"Burning in ({method})"
        )
        thetas = walk.advance(steps := settings.draws or _DRAWS, f"Drawing ({method})")
        if len(thetas) < steps:
            raise self.run.budget.ran_out("while drawing from the posteriors")
        has_moved = np.ptp(thetas, axis=0).any(axis=1, keepdims=True)
        return np.where(has_moved, kernel_mode(thetas) if use_mode else thetas.mean(axis=0), np.nan)

    @cached_property
    def _is_interior(self) -> np.ndarray:
        """Which replicates have an MLE, by the test that `fit` makes."""

        def exists(row: int) -> bool:
            try:
                self._fitting(row).require_mle()
            except NoEstimateError:
                return False
            return True

        if len(self.model.names) > 1:
            return np.array(list(map(exists, range(self.count))))
        # With one statistic, only its two extreme values can be the ends of its range.
        values = self.statistics[:, 0]
        ends = [
            values[row] for row in {int(values.argmin()), int(values.argmax())} if not exists(row)
        ]
        return ~np.isclose(values[:, None], ends, rtol=1e-12).any(axis=1)

    def _fitting(self, row: int, exact_seconds: float = EXACT_SECONDS) -> Fitting:
        observed = Observed(self.labels[row], tuple(map(str, self.coding)))
        return Fitting(self.model, observed, 0.0, self.run, exact_seconds)
