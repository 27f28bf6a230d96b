"""`fit` for pooled fields of labels, seen or hidden."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfisher.data.observed import Observed
from mrfisher.estimators import bayes, sandwich
from mrfisher.estimators.blocks import blocks_of, scatter
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.goodness_of_fit import LEVEL, FitCheck, check_fit, statistic_sums
from mrfisher.estimators.incomplete import IncompleteLikelihood, Piece, Slopes
from mrfisher.estimators.method import Options
from mrfisher.estimators.model_data import DiscreteData, with_data
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.profile import MOST_PARAMETERS, LikelihoodLimit, is_external
from mrfisher.estimators.result import Fit
from mrfisher.models.emission import is_seen
from mrfisher.models.emissions import NoNoise
from mrfisher.models.links import Link
from mrfisher.models.priors import Prior
from mrfisher.pooling.agreement import homogeneity
from mrfisher.pooling.family import Pooled
from mrfisher.pooling.labels import PooledLabels
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

type Parts = Sequence[tuple[DiscreteData, Link]]
type Verdict = tuple[FitCheck | None, Floats | None]
"""A part's check of fit and, if that failed, the real variance of its gradient."""


def by_likelihood(pooled: Pooled, data: Any, options: Options, run: Run) -> Fit:
    fitting = PooledFitting(pooled, data, options, run)
    top, likelihood, pieces = fitting.top(options.penalty)
    theta, noise, value = top.finish(likelihood.ridge(options.penalty))
    result = fitting.result(
        "mle", top.method, theta, top.covariance, noise, _exact_likelihood=value
    )
    if fitting.is_hidden:
        from mrfisher.hidden.fitting import require_distinct_classes

        for piece in pieces:
            require_distinct_classes(piece.emission, theta[piece.of_emission], piece.model.states)
    elif not result.missing and len(theta) <= MOST_PARAMETERS:
        external = np.sum(
            [
                link.absolute.vector(is_external(part.field).astype(float))
                for part, link in fitting.parts
            ],
            axis=0,
        )
        again = partial(_likelihood, fitting.parts, pooled.names, theta, options.engine)
        limit = LikelihoodLimit(
            again, external > 0, options.penalty, top, run.seed, run.budget.seconds
        )
        result = replace(result, _profile=limit)
    return (
        fitting.checked(result, _with_variances(likelihood, theta), pieces)
        if options.check
        else result
    )


def by_pseudolikelihood(pooled: Pooled, data: Any, options: Options, run: Run) -> Fit:
    fitting = PooledFitting(pooled, data, options, run)
    try:
        top = fitting.labels.maximum(options.penalty)
    except Unbounded as failure:
        raise fitting.labels.no_estimate(failure.direction, "pseudolikelihood") from None
    slopes = fitting.labels.slopes(theta := top.theta + top.step)
    meat = np.sum([variance for _, variance in slopes], axis=0)
    covariance = sandwich.godambe(top.covariance, meat, options.penalty)
    result = fitting.result("pseudolikelihood", "sandwich", theta, covariance, 0 * theta)
    if result.missing:
        note = 'Only sites seen with all their neighbours count. method="mle" uses all the data.'
        result = replace(result, notes=(note,))
    return fitting.checked(result, slopes) if options.check else result


def by_posterior(method: str, pooled: Pooled, data: Any, options: Options, run: Run) -> Fit:
    fitting, prior = PooledFitting(pooled, data, options, run), Prior(options.prior, pooled.names)
    try:
        top, likelihood, _ = fitting.top(0)
    except NoEstimateError:
        if not prior.is_proper:
            raise
        top, likelihood, _ = fitting.top(1)
    start = top.theta + top.step, top.covariance
    estimate, more = bayes.posterior_of(
        method,
        fitting.labels.parts,
        start,
        prior,
        options.posterior,
        fitting.parts if fitting.is_hidden or fitting.has_gaps else (),
    )
    result = fitting.result(method, *estimate, **more)
    return (
        fitting.checked(result, _with_variances(likelihood, start[0])) if options.check else result
    )


class PooledFitting:
    """The checked data, and `labels` to start from, which for hidden fields are a first guess."""

    def __init__(self, pooled: Pooled, data: Any, options: Options, run: Run) -> None:
        self._pooled, self._options, self._run = pooled, options, run
        self.parts: Parts = with_data(pooled, data, options.coding)  # type: ignore[assignment]
        hidden = [own for own in self.parts if not isinstance(own[0].emission, NoNoise)]
        self.is_hidden, self._emitted = bool(hidden), np.zeros(len(pooled.names))
        self.has_gaps = not all(is_seen(part.values).all() for part, _ in self.parts)
        guesses: dict[DiscreteData, Any] = {}
        if hidden:
            from mrfisher.pooling.hidden import first_guess

            guesses, self._emitted = first_guess(hidden, run)
        labels = [
            (
                Fitting(
                    part.field,
                    Observed(guesses[part], ()) if part in guesses else part.observed,
                    0,
                    run,
                ),
                link._replace(where=link.where[: len(part.field.names)])
                if part in guesses
                else link,
            )
            for part, link in self.parts
        ]
        self.labels = PooledLabels(labels, pooled.names)

    def top(self, penalty: float) -> tuple[Point, IncompleteLikelihood, list[Piece]]:
        try:
            rough = self.labels.maximum(max(penalty, self.is_hidden))
        except Unbounded as failure:
            if not self.has_gaps:
                self.labels.require_beaten(failure.direction)
            rough = self.labels.maximum(1)
        start, changes = (
            rough.theta + rough.step + self._emitted,
            self.labels.metric.largest_changes,
        )
        # If no site has all its neighbours, the start is 0, where the likelihood may have a dip.
        start = np.divide(
            0.5, changes, out=start, where=self.has_gaps & (start == 0) & (changes > 0)
        )
        pieces = _pieces(self.parts, start, self._options.engine, self._run)
        likelihood = IncompleteLikelihood(pieces, self._pooled.names)
        return likelihood.maximum(start, penalty), likelihood, pieces

    def result(
        self,
        method: str,
        engine: str,
        theta: Floats,
        covariance: Floats,
        noise: Floats,
        **more: Any,
    ) -> Fit:
        more |= {
            "penalty": self._options.penalty,
            "coding": max((part.coding for part, _ in self.parts), key=len),
            "missing": sum(int((~is_seen(part.values)).sum()) for part, _ in self.parts),
        }
        count = sum(len(part.values) for part, _ in self.parts)
        return Fit.of(
            self._pooled, method, engine, theta, covariance, noise, count, self._run.seed, **more
        )

    def checked(
        self, result: Fit, slopes: list[tuple[Slopes, Floats]], pieces: Sequence[Piece] = ()
    ) -> Fit:
        """Each part's own check of fit, and whether the parts agree with each other."""
        verdicts = [
            self._verdict(result, place, pieces[place] if pieces else None)
            for place in range(len(self.parts))
        ]
        differ = "the data sets differ in parameters that they are said to share"
        tests = {
            f"in {self._pooled.titles[place]}, {check.finding}": check.p_value
            for place, (check, _) in enumerate(verdicts)
            if check
        } | {differ: homogeneity(slopes)}
        finding = min(tests, key=tests.__getitem__)
        p_value = min(len(tests) * tests[finding], 1)
        result = replace(result, check=FitCheck(p_value >= LEVEL, p_value, finding))
        if p_value >= LEVEL:
            return result
        meat = sum(
            variance if real is None else link.matrix(real)
            for (_, variance), (_, real), (_, link) in zip(
                slopes, verdicts, self.parts, strict=True
            )
        )
        if len(tests) * tests[differ] < LEVEL:
            meat += scatter(np.transpose([own.gradient for own, _ in slopes]))
        information = np.sum([own.complete - own.missing for own, _ in slopes], axis=0)
        bread = Point(result.theta, 0 * result.theta, information, None, "").covariance
        return replace(
            result,
            robust_stderr=sandwich.robust_errors(bread, np.asarray(meat), result.stderr),
            _profile=None,
        )

    def _verdict(self, result: Fit, place: int, piece: Piece | None) -> Verdict:
        (part, link), (fitting, _) = self.parts[place], self.labels.parts[place]
        if piece and piece.unseen and not isinstance(part.emission, NoNoise):
            from mrfisher.hidden.fitting import verdict_on

            return verdict_on(piece.unseen, part.values, link.own(result.theta))
        blocks = blocks_of(part.field.graph, len(part.values))
        if blocks is None or isinstance(top := fitting.pseudo_top, Unbounded):
            return None, None
        if (check := check_fit(fitting.pseudo, top, blocks, None)).passed:
            return check, None
        if result.method == "pseudolikelihood":
            return check, scatter(sandwich.block_scores(fitting.pseudo, top.theta, blocks))
        return check, scatter(statistic_sums(part.field, fitting.observed, blocks))


def _pieces(parts: Parts, theta: Floats, engine: str, run: Run) -> list[Piece]:
    return [part.piece(link.own(theta), engine, run, link) for part, link in parts]


def _likelihood(
    parts: Parts, names: tuple[str, ...], theta: Floats, engine: str, run: Run
) -> IncompleteLikelihood:
    return IncompleteLikelihood(_pieces(parts, theta, engine, run), names)


def _with_variances(likelihood: IncompleteLikelihood, theta: Floats) -> list[tuple[Slopes, Floats]]:
    return [(own, own.complete - own.missing + own.noise) for own in likelihood.by_piece(theta)]
