"""What the methods of `fit` share for one set of labels: its guards, and the check of fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfisher.data.observed import Observed
from mrfisher.estimators import sandwich
from mrfisher.estimators.blocks import blocks_of, scatter
from mrfisher.estimators.existence import (
    require_beaten,
    require_interior,
    require_seen_together,
    seen_share,
    unbounded_error,
)
from mrfisher.estimators.goodness_of_fit import check_fit, statistic_sums
from mrfisher.estimators.likelihood import EXACT_SECONDS
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.pseudolikelihood import Pseudolikelihood, fully_seen
from mrfisher.estimators.result import Fit
from mrfisher.models.model import Model
from mrfisher.models.networks import Network
from mrfisher.runtime.arrays import Booleans, Floats
from mrfisher.runtime.execution import Run

_NEARLY_COMPLETE = 0.8
"""With more gaps, what lies in them may be all that the data say about some parameter."""
_MOST_COMPARED = 20


@dataclass
class Fitting:
    model: Model
    observed: Observed
    penalty: float
    run: Run
    exact_seconds: float = EXACT_SECONDS

    def checked(self, result: Fit) -> Fit:
        """The result with a check of fit and, if that fails, robust errors."""
        blocks, top = blocks_of(self.model.graph, len(self.observed.labels)), self.pseudo_top
        if blocks is None or isinstance(top, Unbounded):
            reason = "are too few" if blocks is None else "have no pseudo-likelihood estimate"
            return replace(result, notes=(*result.notes, f"No check of fit: the data {reason}."))
        gaps = None
        if (
            result.method == "mle"
            and len(top.theta) <= _MOST_COMPARED
            and self.pseudo_covariance is not None
        ):
            # The gap varies less than the less precise estimate does, so this is cautious.
            variances = (
                np.maximum(np.diag(self.pseudo_covariance), result.stderr**2)
                + result.monte_carlo_error**2
            )
            gaps = (top.theta + top.step - result.theta) / np.sqrt(variances)
        check = check_fit(self.pseudo, top, blocks, gaps)
        if check.passed:
            return replace(result, check=check)
        if result.method == "pseudolikelihood":
            bread, sums = top.covariance, sandwich.block_scores(self.pseudo, top.theta, blocks)
        else:
            bread, sums = result.covariance, statistic_sums(self.model, self.observed, blocks)
        robust = sandwich.robust_errors(bread, scatter(sums), result.stderr)
        return replace(result, check=check, robust_stderr=robust, _profile=None)

    @cached_property
    def statistics(self) -> Floats:
        return self.model.statistics(
            self.model.graph.in_shape(self.observed.labels.astype(np.int16))
        )

    @cached_property
    def usable(self) -> Booleans | None:
        """The sites that were seen with all their neighbours. None means all."""
        missing = self.observed.missing
        return None if missing is None else fully_seen(self.model.interactions, missing)

    @cached_property
    def pseudo(self) -> Pseudolikelihood:
        return Pseudolikelihood(self.model, self.observed.labels, self.observed.missing)

    @cached_property
    def pseudo_top(self) -> Point | Unbounded:
        try:
            return self.pseudo.maximum(self.penalty, budget=self.run.budget)
        except Unbounded as failure:
            return failure

    @cached_property
    def pseudo_covariance(self) -> Floats | None:
        top = self.pseudo_top
        return (
            None
            if isinstance(top, Unbounded)
            else sandwich.from_data(self.pseudo, top, self.penalty)
        )

    def require_mle(self) -> None:
        """Raise NoEstimateError if the likelihood plainly has no maximum."""
        self.require_interior()
        if isinstance(top := self.pseudo_top, Unbounded):
            self.require_no_separation()
            shares = (seen_share(part, self.observed.missing) for part in self.model.features)
            if min(shares) > _NEARLY_COMPLETE:
                require_beaten(self.model, self.observed.labels, top.direction, self.run)

    def require_interior(self) -> None:
        if not self.penalty:
            if isinstance(self.model, Network) and self.observed.missing is not None:
                require_seen_together(self.model, self.observed.missing)
            seen = self.observed
            require_interior(self.model, seen.labels, seen.coding, seen.missing)

    def require_no_separation(self) -> None:
        """If single-site terms alone predict some labels perfectly, no method has an estimate."""
        model, missing = self.model, self.observed.missing
        parts = zip(model.terms, model.features, strict=True)
        if terms := [term for term, part in parts if part.arity == 1 and seen_share(part, missing)]:
            independent = Model(model.graph, model.states, terms)
            try:
                Pseudolikelihood(independent, self.observed.labels, missing).maximum()
            except Unbounded as failure:
                raise unbounded_error(
                    independent.names, independent.largest_changes, failure.direction, "mle"
                ) from None

    def result(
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
