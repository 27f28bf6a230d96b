"""The likelihood-ratio test between two nested models."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs.sites import counted
from mrfisher.runtime.calls import Call, Seed
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least
from mrfisher.runtime.reporting import Result, Table, as_p, with_error
from mrfisher.runtime.version import __version__
from mrfisher.studies.likelihood_ratio import Fits, along_a_line, difference, simulated_p_value
from mrfisher.studies.nesting import NotLinear, NotNested, OnBoundary, embedding, matches

_SIMULATIONS = 99


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """The result of `compare`.

    Attributes:
        statistic, error: Twice the log-likelihood ratio, and its Monte Carlo error.
        df: How many more parameters the larger model has.
        p_value: The chance of so large a statistic if the smaller model is right.
        simulations: The data sets that gave the null law; 0 if it is χ² with `df` degrees.
        smaller, larger: The models, in words.
    """

    statistic: float
    error: float
    df: int
    p_value: float
    simulations: int
    smaller: str
    larger: str
    notes: tuple[str, ...]
    seed: int
    version: str = __version__

    _index_columns = 0

    def _columns(self) -> dict[str, Any]:
        names = "statistic", "error", "df", "p_value", "simulations"
        return {name: [getattr(self, name)] for name in names}

    def table(self) -> Table:
        shown = with_error(self.statistic, self.error) if self.error else f"{self.statistic:.4f}"
        notes = [f"Smaller: {self.smaller}.", f"Larger: {self.larger}.", *self.notes]
        if self.error or self.simulations:
            notes.append(f"Seed {self.seed}.")
        row = [shown, str(self.df), as_p(self.p_value)]
        return Table("Likelihood-ratio test", ["statistic", "df", "p"], [row], notes)


def compare(
    smaller: Fit | Sequence[Fit],
    larger: Fit | Sequence[Fit],
    *,
    simulations: int | None = None,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Comparison:
    """Test a model against a larger one that contains it, by the likelihood ratio (Wilks, 1938).

    Args:
        smaller, larger: Maximum-likelihood fits to the same data. A list holds fits to separate
            parts of the data, each with parameters of its own.
        simulations: Take the null law from at most so many data sets, simulated from the smaller
            fit. By default it is χ²; or from 99 if the smaller model lies on the larger's boundary.
        seed: By default, that of the larger fit.
        workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The statistic with its Monte Carlo error, the degrees of freedom and the p-value.

    Raises:
        ValueError: The data differ, the models are not nested, or a fit is not a plain MLE.

    Examples:
        >>> grid = mrf.Lattice((8, 12))
        >>> data = mrf.sample(mrf.ising(grid), 0.4, size=5, seed=0)
        >>> with_field = mrf.Model(grid, 2, [mrf.Agreement(), mrf.Count(1)])
        >>> test = mrf.compare(mrf.fit(mrf.ising(grid), data), mrf.fit(with_field, data))
        >>> test.df, test.p_value > 0.05
        (1, True)
    """
    from scipy.special import chdtrc

    null, other = Fits.checked(smaller), Fits.checked(larger)
    wanted = None if simulations is None else at_least(simulations, 19, "simulations")
    found, freedom = matches(null.parts, other.parts), len(other.theta) - len(null.theta)
    if freedom < 1:
        raise ValueError(
            f"The second model has {counted(len(other.theta), 'parameter')} and the first "
            f"{len(null.theta)}, so the first is not nested in it. "
            + "Give the smaller first, or choose by aic." * (freedom < 0)
            + "Choose by aic." * (freedom == 0)
        )
    matrix, notes = None, list[str]()
    try:
        matrix = embedding(null.parts, other.parts, found)
    except NotNested:
        raise ValueError(
            "The models are not nested: no values of the larger's parameters give the smaller. "
            "Choose by aic or bic, or test each against a model with the terms of both."
        ) from None
    except NotLinear:
        pass
    except OnBoundary as limit:
        notes.append(f"The smaller model lies on the larger's boundary: {limit}.")
        wanted = wanted or _SIMULATIONS
    if any(fit.check and not fit.check.passed for fit in other.fits):
        notes.append("The larger model fails its check of fit, and the test assumes that it holds.")

    def statistic(null: Fits, other: Fits, run: Run) -> tuple[float, float]:
        if matrix is None or not (null.is_sampled or other.is_sampled):
            return difference(null, other, run)
        return along_a_line(matrix, null, other, run)

    def compute(run: Run) -> Comparison:
        value, error = statistic(null, other, run)
        p_value, count, law = float(chdtrc(freedom, value)), 0, "χ²"
        if wanted:
            p_value, count = simulated_p_value(statistic, value, null, other, found, wanted, run)
            scatter = math.sqrt(p_value * max(1 - p_value, 1 / count) / count)
            law = f"from {count:,} simulated data sets, which leave an error of {scatter:.2g} in p"
        return Comparison(
            statistic=value,
            error=error,
            df=freedom,
            p_value=p_value,
            simulations=count,
            smaller=null.describe(),
            larger=other.describe(),
            notes=(*notes, f"The null law is {law}."),
            seed=run.seed,
        )

    seed = other.fits[0].seed if seed is None and checkpoint is None else seed
    settings = [
        [(source.model, [part.values for part, _ in source.parts]) for source in side.sources]
        + [np.round(side.theta, 12)]
        for side in (null, other)
    ]
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        compute, Comparison, call="compare", fits=settings, simulations=wanted
    )
