"""How much data a wanted precision or power needs."""

import functools
import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.bounds.bound import bound_within
from mrfisher.bounds.result import Bound
from mrfisher.engines.draws import sample
from mrfisher.engines.planner import Request
from mrfisher.estimators.fit import fit, methods_of
from mrfisher.estimators.likelihood import FINE_RTOL, Likelihood
from mrfisher.estimators.profile import Profile
from mrfisher.graphs.sites import counted
from mrfisher.mcmc.job import check_device
from mrfisher.mcmc.stopping import Estimate, Rounds, until_precise
from mrfisher.models.family import Family, checked_family
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.calls import Call
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.reporting import Result, Table, with_error
from mrfisher.runtime.version import __version__
from mrfisher.studies.least_data import least_exposure, least_size

_NORMAL = NormalDist()
_NEARLY_QUADRATIC = 0.2
"""If the least deviation changes by less than this from the truth to the null, in logs, the normal
approximation gives the power to about 0.03."""
_BATCH, _MOST_REPLICATES = 25, 100
_GROWTH, _MOST_CHECKS = 1.25, 12


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result):
    """The least data that meet the goal, for an estimate that attains the bound.

    Attributes:
        std, std_error: The parameter's least standard deviation with that much data.
        power: That of the test, if one was asked for.
        exposure, cases: If the exposure varied: the factor in it, and the cases then expected.
    """

    parameter: str
    goal: str
    observations: int
    shape: tuple[int, ...]
    std: float
    std_error: float
    power: float | None
    model: str
    seed: int
    exposure: float | None = None
    cases: float | None = None
    version: str = __version__

    def _columns(self) -> dict[str, Any]:
        return {
            "parameter": [self.parameter],
            "shape": ["x".join(map(str, self.shape))],
            "observations": [self.observations],
            "std": [self.std],
            "std_error": [self.std_error],
            "power": [math.nan if self.power is None else self.power],
        } | ({"exposure": [self.exposure], "cases": [self.cases]} if self.exposure else {})

    def table(self) -> Table:
        row = [
            self.parameter,
            "x".join(map(str, self.shape)),
            f"{self.observations:,}",
            with_error(self.std, self.std_error),
        ]
        header = ["parameter", "shape", "observations", "least std"]
        if self.power is not None:
            header, row = [*header, "power"], [*row, f"{self.power:.3f}"]
        data = counted(self.observations, "independent field")
        notes = [f"That is {data} of {self.model}."]
        if self.exposure:
            notes += [
                f"It needs {self.exposure:.3g} times the exposure: about {self.cases:,.0f} cases."
            ]
        return Table(f"Data needed for {self.goal}", header, [row], notes)


def plan(
    model: Family,
    theta: ArrayLike,
    std: float | None = None,
    *,
    null: float | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    parameter: int | str | None = None,
    vary: str = "observations",
    observations: int = 1,
    seed: int | np.random.Generator | None = None,
    **options: Any,
) -> Plan:
    """The number of observations, the field size or the exposure needed if the truth is `theta`.

    Args:
        model: The model.
        theta: The supposed truth.
        std: The standard error wanted for the parameter.
        null: In place of `std`: a value that a two-sided test should reject.
        power, alpha: The chance that it does, and the test's level. Unless the log-likelihood is
            close to quadratic, the power is checked by fitting simulated data.
        parameter: Its name or position, if there are several. The others count as unknown too.
        vary: "observations"; "size", which scales the lattice and keeps its proportions; or for
            counts "exposure", which scales every site's exposure or trials.
        observations: How many there will be, if something else varies.
        seed: Fixes the result.
        options: Passed to `bound`. `max_seconds` and `checkpoint` are for the whole plan.

    Returns:
        The least data that meet the goal.

    Examples:
        >>> mrf.plan(mrf.ising(mrf.Lattice(101)), 0.0, std=0.04).observations
        25
    """
    values = checked_family(model).checked_theta(theta)
    observations, index = at_least(observations, 1, "observations"), _index_of(parameter, model)
    if (std is None) == (null is None) or vary not in ("observations", "size", "exposure"):
        raise ValueError('Give either std or null, and vary "observations", "size" or "exposure".')
    if null is not None and not (0 < alpha < power < 1 and 0 < abs(null - values[index]) < np.inf):
        raise ValueError("A test needs 0 < alpha < power < 1, and a null that differs from theta.")
    if std is not None and not 0 < std < np.inf:
        raise ValueError(f"std must be positive, not {std}.")
    goal = _Goal(index, std, null, power, alpha)
    call = Call(
        seed,
        options.pop("workers", None),
        options.pop("executor", None),
        options.pop("max_seconds", 600),
        options.pop("checkpoint", None),
        options.pop("device", "cpu"),
    )
    request = Request.checked(
        options.pop("method", "auto"), options.pop("rtol", 0.01), options.pop("samples", None)
    )
    if options:
        raise TypeError(f"plan has no option {next(iter(options))!r}.")
    check_device(call.device, request.method)
    settings = {"model": model, "theta": values, "goal": goal, "vary": vary, "request": request}
    return call.run(
        lambda run: _Planner(values, goal, request, run).plan(model, observations, vary),
        Plan,
        call="plan",
        observations=observations,
        **settings,
    )


@dataclass(frozen=True)
class _Goal:
    index: int
    std: float | None
    null: float | None
    power: float
    alpha: float

    def __str__(self) -> str:
        if self.null is None:
            return f"a standard error of {self.std:g}"
        return f"power {self.power:g} against {self.null:g} at level {self.alpha:g}"


class _Test(NamedTuple):
    """For n observations, the test statistic is about normal, with mean √n · shift."""

    shift: float
    spread: float
    is_quadratic: bool


class _Planner:
    def __init__(self, theta: Floats, goal: _Goal, request: Request, run: Run) -> None:
        self._theta, self._goal, self._request, self._run = theta, goal, request, run
        self._critical = _NORMAL.inv_cdf(1 - goal.alpha / 2)
        self._truth, self._test = (
            functools.cache(self._find_truth),
            functools.cache(self._find_test),
        )

    def plan(self, model: Family, observations: int, vary: str) -> Plan:
        goal, margin, power, factor = self._goal, 1.0, None, None
        for _ in range(_MOST_CHECKS):
            if vary == "size":
                sized = least_size(model, self._needed, observations / margin)
            elif vary == "exposure":
                sized, factor = least_exposure(model, self._needed, observations / margin)
            else:
                sized, observations = model, max(math.ceil(margin * self._needed(model) - 1e-9), 1)
            if goal.null is None:
                break
            test = self._test(sized)
            power = _NORMAL.cdf(
                (math.sqrt(observations) * test.shift - self._critical) / test.spread
            )
            if test.is_quadratic or "mle" not in methods_of(sized):
                break
            power, error = self._simulated_power(sized, observations)
            if power > goal.power - error:
                break
            margin *= _GROWTH
            if vary == "observations":  # At least one more.
                margin = max(margin, (observations + 1) / self._needed(model))
        else:
            raise ValueError(
                f"Simulated data reach a power of only {power:.2f}, even with {margin:.0f} times "
                "the data that the bound calls for. Most of them may have no estimate."
            )
        truth, root = self._truth(sized), math.sqrt(observations)
        return Plan(
            sized.names[goal.index],
            str(goal),
            observations,
            sized.graph.shape,
            truth.std[goal.index] / root,
            truth.std_error[goal.index] / root,
            power,
            sized.describe(),
            self._run.seed,
            factor,
            factor and observations * (sized.expected_total(self._theta) or 0),
        )

    def _needed(self, model: Family) -> float:
        """How many observations."""
        goal = self._goal
        if goal.std is not None:
            return float(self._truth(model).std[goal.index] / goal.std) ** 2
        test = self._test(model)
        return ((self._critical + _NORMAL.inv_cdf(goal.power) * test.spread) / test.shift) ** 2

    def _bound(self, model: Family, theta: Floats) -> Bound:
        # Every size gets the same random numbers, so that the search sees a smooth function.
        run = replace(self._run, streams=np.random.SeedSequence(self._run.seed), checkpoint=None)
        return bound_within(run, model, theta, self._request, 1)

    def _find_truth(self, model: Family) -> Bound:
        return self._bound(model, self._theta)

    def _find_test(self, model: Family) -> _Test:
        index, at_null = self._goal.index, self._theta.copy()
        at_null[index] = self._goal.null
        truth, effect = self._truth(model), abs(self._theta - at_null)[index]
        true, under_null = truth.std[index], self._bound(model, at_null).std[index]
        is_quadratic = abs(math.log(true / under_null)) < _NEARLY_QUADRATIC
        if is_quadratic or not isinstance(model, Model):
            return _Test(effect / under_null, true / under_null, is_quadratic)
        # The mean root of the likelihood ratio is √(2 KL) from the truth to the nearest null.
        likelihood = Likelihood(model, truth.mean, 1, self._request.method, self._run)
        top = likelihood.at(self._theta, FINE_RTOL)
        profile = Profile(likelihood, 0, top, index, np.sign(at_null - self._theta)[index])
        shift, gap = profile.root(effect), profile.theta_at(effect) - self._theta
        return _Test(shift, min(math.sqrt(gap @ truth.fisher @ gap) / shift, 2), False)

    def _simulated_power(self, model: Family, observations: int) -> tuple[float, float]:
        """The share of simulated data sets whose interval leaves out the null, and its error."""
        goal, run, rejections = self._goal, self._run, list[bool]()

        def rejects(seed: int) -> bool:
            run.budget.require("while checking the power")
            how: dict[str, Any] = {"seed": seed, "workers": 1, "max_seconds": run.budget.left}
            try:
                data = sample(model, self._theta, observations, **how)
                low, high = fit(
                    model, data, engine=self._request.method, check=False, **how
                ).interval(1 - goal.alpha)[goal.index]
            except NoEstimateError:
                return False
            return not low <= goal.null <= high

        def rounds() -> Rounds[tuple[float, float]]:
            while len(rejections) < _MOST_REPLICATES:
                seeds = np.random.default_rng(run.new_seed()).integers(2**53, size=_BATCH).tolist()
                rejections.extend(run.spread(rejects, seeds, "Checking the power"))
                error = math.sqrt(goal.power * (1 - goal.power) / len(rejections))
                power = float(np.mean(rejections))
                yield Estimate((power, error), 2 * error / max(abs(power - goal.power), 1e-9))

        return until_precise(rounds(), run.budget)


def _index_of(parameter: int | str | None, model: Family) -> int:
    if parameter is None:
        if len(model.names) > 1:
            raise ValueError(f"Say which parameter to plan for: {', '.join(model.names)}.")
        return 0
    if parameter in model.names:
        return model.names.index(str(parameter))
    if parameter not in range(len(model.names)):
        raise ValueError(
            f"parameter must be a position or one of {', '.join(model.names)}, not {parameter!r}."
        )
    return int(parameter)
