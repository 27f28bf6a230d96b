"""The likelihood of noisy or incomplete data, with the unseen labels integrated out.

Its gradient is the mean, given the data, of the gradient that the labels would give. Its
information is theirs, less the variance of that gradient given the data (Louis, 1982). Both add up
over independent data sets that share parameters.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfisher.engines.conditional import Conditional, ConditionalMoments
from mrfisher.estimators.existence import unbounded_error
from mrfisher.estimators.likelihood import FINE_RTOL, Likelihood, precision_after
from mrfisher.estimators.newton import Point, StepMetric, Unbounded, maximize, step_metric
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.emission import Emission
from mrfisher.models.emissions import NoNoise
from mrfisher.models.links import Link
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

_LEAST_SHARE = 0.003
"""If the data keep less than this of the labels' information, the likelihood counts as flat."""
_ROUGH_SHARE = 0.03
_WANTED_NOISE = 0.1
_NEAR = 1.5
_SHARE_OF_TIME = 0.4
"""For one evaluation, since further ones follow."""


class Slopes(NamedTuple):
    """Of the log-likelihood of one piece, or of several.

    Attributes:
        complete, missing: The information that the labels would give, and the part that is lost.
        noise: The covariance of the error in the gradient, from sampling the unseen labels.
        deviations: Perturbations of `missing`, as in `Moments`.
    """

    gradient: Floats
    complete: Floats
    missing: Floats
    noise: Floats
    deviations: Floats
    value: float | None
    method: str

    @staticmethod
    def total(parts: Sequence[Slopes]) -> Slopes:
        *sums, deviations, values, methods = zip(*parts, strict=True)
        value, method = None if None in values else sum(values), "; ".join(dict.fromkeys(methods))
        return Slopes._make([*map(sum, sums), np.concatenate(deviations), value, method])


class Piece:
    """One model's data: any images in `unseen`, and further fields whose statistics are `whole`."""

    def __init__(
        self,
        model: Model,
        whole: Floats,
        unseen: ConditionalMoments | None,
        engine: str,
        run: Run,
        link: Link | None = None,
    ) -> None:
        self.model, self.unseen, self.run, self._seen = model, unseen, run, whole.sum(axis=0)
        self.emission: Emission = unseen.emission if unseen else NoNoise()
        self._size, count = len(model.names), len(whole) + (unseen.images if unseen else 0)
        self.link = link or Link.whole(self._size + len(self.emission.names(model.states)))
        self.sites = count * model.graph.size
        self._field = Likelihood(model, np.zeros(self._size), count, engine, run)

    @property
    def of_emission(self) -> Integers:
        """Where the emission's parameters are in θ."""
        return self.link.where[len(self.link.where) - len(self.emission.names(self.model.states)) :]

    def metric(self, theta: Floats) -> StepMetric:
        from scipy.linalg import block_diag

        field = step_metric(self.model)
        own = self.emission.precisions(theta[self.of_emission], self.model.states).max(axis=0)
        return StepMetric(
            self.link.matrix(block_diag(field.per_site, np.diag(4 * own))),
            self.link.absolute.vector(np.append(field.largest_changes, own**0.5)),
        )

    def field(self, theta: Floats, rtol: float, needs_fine: bool, share: float) -> Point:
        return self._field.at(self.link.own(theta)[: self._size], rtol, needs_fine, share)

    def ever_better(self, theta: Floats, field: Point) -> Iterator[Slopes]:
        own, psi = np.split(self.link.own(theta), [self._size])
        for given in self.unseen.ever_better(own, psi) if self.unseen else [self._nothing_unseen]:
            yield self._slopes(own, psi, field, given)

    @property
    def _nothing_unseen(self) -> Conditional:
        zeros = np.zeros((self._size, self._size))
        return Conditional("", zeros[0], zeros, zeros[:0, :0], zeros, zeros[None][:0], 0.0)

    def _slopes(self, own: Floats, psi: Floats, field: Point, given: Conditional) -> Slopes:
        from scipy.linalg import block_diag

        gradient = given.scores + np.pad(field.gradient + self._seen, (0, len(psi)))
        complete, value = block_diag(field.information, given.emitted), None
        if field.value is not None and given.log_c is not None:
            value = field.value + given.log_c + float(own @ self._seen)
        matrices = map(self.link.matrix, (complete, given.missing, given.noise, given.deviations))
        method = "; ".join(filter(None, [field.method, given.method]))
        return Slopes._make([self.link.vector(gradient), *matrices, value, method])


class IncompleteLikelihood:
    """Of independent pieces, as a function of all the parameters that they name."""

    def __init__(self, pieces: Sequence[Piece], names: tuple[str, ...]) -> None:
        self._pieces, self.names, self._budget = pieces, names, pieces[0].run.budget
        self._has_unseen = any(piece.unseen for piece in pieces)
        self._shares, self._directions = np.array([0.5 if self._has_unseen else 1]), np.ones((1, 1))
        self._low, self._high = np.outer([-np.inf, np.inf], np.ones(len(names)))
        self._is_of_field = np.ones(len(names))
        for piece in pieces:
            where = piece.of_emission
            self._low[where], self._high[where] = piece.emission.limits(piece.model.states)
            self._is_of_field[where] = 0

    def ridge(self, penalty: float) -> Floats:
        """The penalty bears on the fields' parameters alone."""
        return penalty * self._is_of_field

    def maximum(self, start: Floats, penalty: float) -> Point:
        def objective(theta: Floats, last: Point | None) -> Point:
            theta = theta if last is None else self._inside(theta, last.theta)
            is_near = self._has_unseen and last is not None and last.distance < _NEAR
            rtol = FINE_RTOL if is_near else precision_after(last, True)
            return self.at(theta, rtol, ridge=self.ridge(penalty))

        try:
            top = maximize(objective, start, self.metric, reach=1.0)
        except Unbounded as failure:
            changes = self.metric(start).largest_changes
            if not self._has_unseen:
                raise unbounded_error(self.names, changes, failure.direction, "mle") from None
            raise _flat_error(self.names, failure.direction * changes) from None
        changes = self.metric(top.theta).largest_changes
        if self._shares[0] < _LEAST_SHARE:
            raise _flat_error(self.names, self._directions[:, 0] * changes)
        if (self._inside(top.theta + top.step, top.theta) != top.theta + top.step).any():
            raise _flat_error(self.names, top.step * changes)
        return top

    def metric(self, theta: Floats) -> StepMetric:
        per_site, changes = zip(*(piece.metric(theta) for piece in self._pieces), strict=True)
        sites = [piece.sites for piece in self._pieces]
        return StepMetric(np.average(per_site, 0, sites), np.max(changes, axis=0))

    def at(
        self, theta: Floats, rtol: float, needs_fine: bool = True, ridge: Floats | None = None
    ) -> Point:
        is_fine, ridge = rtol == FINE_RTOL, 0 * theta if ridge is None else ridge
        # What the noise leaves is a difference, so its terms must be that much more precise.
        share = max(self._shares[0], _ROUGH_SHARE) if is_fine else 1
        fields = [piece.field(theta, rtol, needs_fine, share) for piece in self._pieces]
        wanted = 1.5 * rtol if is_fine else 0.4

        def rounds() -> Rounds[tuple[Point, bool, float, float]]:
            for slopes in map(Slopes.total, self._ever_better(theta, fields)):
                point, error = self._point(theta, slopes, ridge, is_fine)
                noises = np.sqrt(np.diag(point.covariance @ slopes.noise @ point.covariance))
                noise = (noises / np.sqrt(np.diag(point.covariance))).max()
                enough = max(_WANTED_NOISE * (1 if is_fine else 3), point.distance / 5)
                # Far from the top, precision in the information is wasted.
                error_ratio = max(noise / enough, error / wanted if point.distance <= 1 else 0)
                yield Estimate((point, not len(slopes.deviations), noise, error), error_ratio)

        point, is_exact, noise, error = until_precise(
            rounds(), self._budget, time_share=_SHARE_OF_TIME
        )
        caveat = f"; the errors are good only to {min(error, 2) / 2:.0%}" * bool(error > 2 * wanted)
        tolerance, field_noise = np.max([(own.tolerance, own.noise) for own in fields], axis=0)
        return replace(
            point,
            method=point.method + caveat,
            noise=math.hypot(noise, field_noise / math.sqrt(max(self._shares[0], _ROUGH_SHARE))),
            tolerance=tolerance if is_exact else max(tolerance, 0.15 if is_fine else 0.4),
            is_fine=all(own.is_fine for own in fields)
            and (is_exact or (is_fine and point.distance <= 1)),
        )

    def by_piece(self, theta: Floats, share: float = 1) -> list[Slopes]:
        """At one go, with the error from sampling each field included in its `noise`."""
        fields = [piece.field(theta, FINE_RTOL, True, share) for piece in self._pieces]
        return [
            own._replace(noise=own.noise + field.noise**2 * piece.link.matrix(padded))
            for piece, field, own in zip(
                self._pieces, fields, next(self._ever_better(theta, fields)), strict=True
            )
            for padded in [np.pad(field.information, (0, len(piece.of_emission)))]
        ]

    def _ever_better(self, theta: Floats, fields: list[Point]) -> Iterator[list[Slopes]]:
        streams = [p.ever_better(theta, own) for p, own in zip(self._pieces, fields, strict=True)]
        latest = list(map(next, streams))
        while True:
            yield latest
            newer = [next(stream, None) for stream in streams]
            if not any(newer):
                return
            latest = [new or old for new, old in zip(newer, latest, strict=True)]

    def _inside(self, theta: Floats, old: Floats) -> Floats:
        """No step goes more than two thirds of the way to a limit."""
        theta = np.clip(theta, (2 * self._low + old) / 3, (2 * self._high + old) / 3)
        for piece in self._pieces:
            where, is_valid = (
                piece.of_emission,
                partial(piece.emission.is_valid, states=piece.model.states),
            )
            while is_valid(old[where]) and not is_valid((1.5 * theta - 0.5 * old)[where]):
                theta = (theta + old) / 2
        return theta

    def _point(
        self, theta: Floats, slopes: Slopes, ridge: Floats, is_fine: bool
    ) -> tuple[Point, float]:
        """The point, and the relative error of its covariance."""
        from scipy.linalg import eigh

        information = complete = slopes.complete + np.diag(ridge)
        gradient, error = slopes.gradient, 0.0
        if self._has_unseen:
            complete += np.diag(1e-12 * np.diag(complete) + 1e-100)
            # Away from its top the likelihood may curve upwards. Steps then follow a gentle curve.
            self._shares, self._directions = eigh(complete - slopes.missing, complete)
            basis = complete @ self._directions
            floor = _LEAST_SHARE if is_fine else _ROUGH_SHARE
            information = basis * np.maximum(abs(self._shares), floor) @ basis.T
            errors = slopes.deviations, 0 * complete
            error = Moments("", gradient, gradient, information, *errors).relative_error
        point = Point(theta, gradient - ridge * theta, information, slopes.value, slopes.method)
        return point, error


def _flat_error(names: tuple[str, ...], direction: Floats) -> NoEstimateError:
    sizes = abs(direction)
    moving = [names[i] for i in np.argsort(-sizes)[:6] if sizes[i] > 0.25 * sizes.max()]
    listed = " and ".join(f'"{name}"' for name in moving)
    return NoEstimateError(
        f"No estimate exists: with the labels unseen, these data do not pin down {listed}. That "
        "happens with more classes than the data show, with no noise at all, with too little seen, "
        "or with a term that predicts labels perfectly. Try fewer states or terms, or penalty=1.0.",
        moving,
    )
