"""Each method of `fit`, on one data set, sharing the work that they have in common."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfisher.data.labels import Observed
from mrfisher.estimators import acceptance, sandwich
from mrfisher.estimators.blocks import blocks_of, scatter
from mrfisher.estimators.existence import (
    require_beaten,
    require_interior,
    require_seen_together,
    seen_share,
    unbounded_error,
)
from mrfisher.estimators.goodness_of_fit import check_fit, statistic_sums
from mrfisher.estimators.likelihood import Likelihood
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.posterior import (
    CHAINS,
    Settings,
    Walk,
    draw_posterior,
    has_strayed,
    kernel_mode,
    summary_of,
    visited_range,
)
from mrfisher.estimators.profile import MOST_PARAMETERS, LikelihoodIntervals
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood
from mrfisher.estimators.result import Fit
from mrfisher.models.emissions import NoNoise
from mrfisher.models.model import Model
from mrfisher.models.networks import Network
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

POSTERIOR_METHODS = "exchange", "auxiliary", "abc"

_MOST_WALKS = 3
_NEARLY_COMPLETE = 0.8
"""With more gaps, what lies in them may be all that the data say about some parameter."""
_MOST_COMPARED = 20


@dataclass
class Fitting:
    model: Model
    observed: Observed
    penalty: float
    run: Run

    def pseudo_estimate(self) -> Floats:
        self._require_interior()
        if self._pseudo.usable is not None and not self._pseudo.usable.any():
            raise NoEstimateError(
                "The pseudo-likelihood needs sites that were seen with all their neighbours, and "
                'there are none. Use method="mle".'
            )
        if isinstance(top := self._pseudo_top, Unbounded):
            self._require_no_separation()
            raise unbounded_error(self.model, top.direction, "pseudolikelihood")
        return top.theta + top.step

    def by_pseudolikelihood(self, replicates: int | None) -> Fit:
        theta, top = self.pseudo_estimate(), self._pseudo_top
        assert isinstance(top, Point)
        notes = []
        if replicates is not None:
            engine = f"bootstrap of {replicates}, seed {self.run.seed}"
            covariance, failures = sandwich.bootstrap(
                self._pseudo, theta, self.penalty, replicates, self.run
            )
            covariance += self.penalty * top.covariance @ top.covariance  # As in the sandwich.
            if failures:
                notes.append(f"{failures} of the simulated data sets had no estimate.")
        elif self._sandwich is not None:
            engine, covariance = "sandwich", self._sandwich
        else:
            engine = f"simulated sandwich, seed {self.run.seed}"
            covariance = sandwich.simulated(self._pseudo, theta, self.penalty, self.run)
        result = self._result("pseudolikelihood", engine, theta, covariance, notes=tuple(notes))
        if (usable := self._pseudo.usable) is None:
            return result
        used = int(usable.any(axis=1).sum())
        note = (
            f"Only sites seen with all their neighbours count: {usable.mean():.0%} of them, in "
            f'{used:,} of {len(usable):,} observations. method="mle" uses all the data.'
        )
        return replace(result, observations=used, notes=(*notes, note))

    def by_likelihood(self, engine: str) -> Fit:
        top = self._likelihood_top(engine, self.penalty, fine=True)
        theta, noise, value = top.finish(self.penalty)
        result = self._result("mle", top.method, theta, top.covariance, noise, log_likelihood=value)
        if self.observed.missing is not None or len(theta) > MOST_PARAMETERS:
            return result
        seen, count, run = self._statistics.mean(axis=0), len(self._statistics), self.run
        intervals = LikelihoodIntervals(
            self.model, seen, count, engine, self.penalty, top, run.seed, run.budget.seconds
        )
        return replace(result, _profile=intervals)

    def by_posterior(self, method: str, given_prior: Any, settings: Settings) -> Fit:
        from mrfisher.mcmc.simulator import Simulator

        if self.observed.missing is not None:
            raise ValueError(
                f'{self.observed.missing.sum():,} values are missing, and method="{method}" needs '
                'them all. Use method="mle", which integrates them out.'
            )
        prior, seen = Prior(given_prior, self.model.names), self._statistics.sum(axis=0)
        center, covariance = self._posterior_start(prior, is_quick=settings.sweeps is not None)
        labels = np.broadcast_to(self.observed.labels, (CHAINS, *self.observed.labels.shape))
        likely = prior.inside(center + np.outer([-2, 2], np.sqrt(np.diag(covariance))))
        stride = covariance
        for walks in range(1, _MOST_WALKS + 1):
            simulator = Simulator(self.model, labels, likely, settings.sweeps, self.run)
            guess = prior.inside(center) if settings.guess is None else settings.guess
            rule = acceptance.rule_for(method, guess, covariance, seen, settings.tolerance)
            starts = np.tile(center, (CHAINS, 1))
            refreshed = guess if method == "auxiliary" and settings.sweeps is None else None
            walk = Walk(rule, prior, simulator, seen, starts, stride, self.run, refreshed)
            # The moves and the guess suit only the values that they were chosen for.
            may_retune = settings.sweeps is None and walks < _MOST_WALKS
            thetas, gaps = draw_posterior(
                walk, settings, method, self.run, likely if may_retune else None
            )
            if not (may_retune and has_strayed(thetas, likely)):
                break
            self.run.budget.require("before the moves were tuned to the posterior")
            draws, likely = thetas.reshape(-1, len(center)), visited_range(thetas)
            center, stride = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
        mixing = walk.rhat(thetas)
        if method == "abc" and settings.tolerance is None:
            thetas = acceptance.regression_adjusted(thetas, gaps, prior)
        moments = summary_of(thetas).moments(simulator.name, 0)
        assert moments.sampling is not None
        return self._result(
            method,
            simulator.name,
            moments.mean,
            moments.covariance,
            moments.mean_error,
            draws=thetas.swapaxes(0, 1),
            mode=kernel_mode(thetas.reshape(-1, len(center))),
            ess=moments.sampling.ess,
            rhat=mixing,
        )

    def checked(self, result: Fit) -> Fit:
        """The result with a check of fit and, if that fails, robust errors."""
        blocks, top = blocks_of(self.model.graph, len(self.observed.labels)), self._pseudo_top
        if blocks is None or isinstance(top, Unbounded):
            reason = "are too few" if blocks is None else "have no pseudo-likelihood estimate"
            return replace(result, notes=(*result.notes, f"No check of fit: the data {reason}."))
        gaps = None
        if (
            result.method == "mle"
            and len(top.theta) <= _MOST_COMPARED
            and self._sandwich is not None
        ):
            # The gap varies less than the less precise estimate does, so this is cautious.
            variances = (
                np.maximum(np.diag(self._sandwich), result.stderr**2) + result.monte_carlo_error**2
            )
            gaps = (top.theta + top.step - result.theta) / np.sqrt(variances)
        check = check_fit(self._pseudo, top, blocks, gaps)
        if check.passed:
            return replace(result, check=check)
        if result.method == "pseudolikelihood":
            bread, sums = top.covariance, sandwich.block_scores(self._pseudo, top.theta, blocks)
        else:
            bread, sums = result.covariance, statistic_sums(self.model, self.observed, blocks)
        robust = sandwich.robust_errors(bread, scatter(sums), result.stderr)
        return replace(result, check=check, robust_stderr=robust)

    @cached_property
    def _statistics(self) -> Floats:
        return self.model.statistics(
            self.model.graph.in_shape(self.observed.labels.astype(np.int16))
        )

    @cached_property
    def _pseudo(self) -> Pseudolikelihood:
        return Pseudolikelihood(self.model, self.observed.labels, self.observed.missing)

    @cached_property
    def _pseudo_top(self) -> Point | Unbounded:
        try:
            return self._pseudo.maximum(self.penalty, budget=self.run.budget)
        except Unbounded as failure:
            return failure

    @cached_property
    def _sandwich(self) -> Floats | None:
        top = self._pseudo_top
        return (
            None
            if isinstance(top, Unbounded)
            else sandwich.sandwich(self._pseudo, top, self.penalty)
        )

    def require_mle(self) -> None:
        """Raise NoEstimateError if the likelihood plainly has no maximum."""
        self._require_interior()
        if isinstance(top := self._pseudo_top, Unbounded):
            self._require_no_separation()
            shares = (seen_share(part, self.observed.missing) for part in self.model.features)
            if min(shares) > _NEARLY_COMPLETE:
                require_beaten(self.model, self.observed.labels, top.direction, self.run)

    def _require_interior(self) -> None:
        if not self.penalty:
            if isinstance(self.model, Network) and self.observed.missing is not None:
                require_seen_together(self.model, self.observed.missing)
            seen = self.observed
            require_interior(self.model, seen.labels, seen.coding, seen.missing)

    def _require_no_separation(self) -> None:
        """If single-site terms alone predict some labels perfectly, no method has an estimate."""
        model, missing = self.model, self.observed.missing
        parts = zip(model.terms, model.features, strict=True)
        if terms := [term for term, part in parts if part.arity == 1 and seen_share(part, missing)]:
            independent = Model(model.graph, model.states, terms)
            try:
                Pseudolikelihood(independent, self.observed.labels, missing).maximum()
            except Unbounded as failure:
                raise unbounded_error(independent, failure.direction, "mle") from None

    def _likelihood_top(self, engine: str, penalty: float, fine: bool) -> Point:
        """Newton's method from the pseudo-likelihood estimate. If that exists, so does this one."""
        if not penalty:
            self.require_mle()
        start = self._pseudo_top
        if isinstance(start, Unbounded):
            start = self._pseudo.maximum(penalty=max(penalty, 1.0))
        if self.observed.missing is not None:
            return self._incomplete_top(start.theta + start.step, engine, penalty)
        count = len(self._statistics)
        likelihood = Likelihood(self.model, self._statistics.mean(axis=0), count, engine, self.run)
        try:
            return likelihood.maximum(start, penalty, fine)
        except Unbounded as failure:
            raise unbounded_error(self.model, failure.direction, "mle") from None

    def _incomplete_top(self, start: Floats, engine: str, penalty: float) -> Point:
        from mrfisher.engines.conditional import ConditionalMoments
        from mrfisher.estimators.incomplete import IncompleteLikelihood

        labels, missing = self.observed.labels, self.observed.missing
        assert missing is not None
        has_gaps = missing.any(axis=1)
        values = np.where(missing, np.nan, labels)[has_gaps, :, None]
        unseen = ConditionalMoments(
            self.model, NoNoise(), values, labels[has_gaps], engine, self.run
        )
        # If no site has all its neighbours, the start is 0, where the likelihood may have a dip.
        start = np.where(start == 0, 0.5 / self.model.largest_changes, start)
        likelihood = IncompleteLikelihood(unseen, self._statistics[~has_gaps], engine)
        return likelihood.maximum(start, penalty)

    def _posterior_start(self, prior: Prior, is_quick: bool) -> tuple[Floats, Floats]:
        """Roughly where the likelihood is and how wide. A proper prior needs it to have no peak."""
        top, spread = self._pseudo_top, self._sandwich
        if is_quick and isinstance(top, Point) and spread is not None and _is_positive(spread):
            return top.theta + top.step, spread
        penalty = 1 if prior.is_proper and isinstance(top, Unbounded) else 0
        try:
            top = self._likelihood_top("auto", penalty, fine=False)
        except NoEstimateError as error:
            if not prior.is_proper:
                message = str(error).replace("penalty=1.0", "a prior")
                raise NoEstimateError(message, error.names) from None
            top = self._likelihood_top("auto", 1, fine=False)
        return top.theta + top.step, top.covariance

    def _result(
        self,
        method: str,
        engine: str,
        theta: Floats,
        covariance: Floats,
        noise: Floats | None = None,
        **more: Any,
    ) -> Fit:
        labels, coding, missing = vars(self.observed).values()
        noise = np.zeros(len(theta)) if noise is None else noise
        more |= {
            "penalty": self.penalty,
            "coding": coding,
            "missing": 0 if missing is None else int(missing.sum()),
        }
        return Fit.of(
            self.model, method, engine, theta, covariance, noise, len(labels), self.run.seed, **more
        )


def _is_positive(matrix: Floats) -> bool:
    return bool(np.linalg.eigvalsh(matrix)[0] > 0)
