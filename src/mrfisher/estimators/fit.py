"""Fit a model to data."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.data.labels import observe
from mrfisher.engines.planner import METHODS as ENGINES
from mrfisher.estimators.methods import POSTERIOR_METHODS, Fitting
from mrfisher.estimators.posterior import Settings
from mrfisher.estimators.result import Fit
from mrfisher.models.family import Family, SelfContained
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.runtime.calls import Call, Data
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, at_least

METHODS = "mle", "pseudolikelihood", *POSTERIOR_METHODS

_METHODS_WITH = {
    "penalty": ("mle", "pseudolikelihood"),
    "engine": ("mle",),
    "bootstrap": ("pseudolikelihood",),
    "tolerance": ("abc",),
    "guess": ("auxiliary",),
} | dict.fromkeys(("prior", "draws", "burn_in", "sweeps"), POSTERIOR_METHODS)


def methods_of(model: Family) -> tuple[str, ...]:
    return model.methods if isinstance(model, SelfContained) else METHODS


def fit(
    model: Family,
    data: Any,
    method: str = "mle",
    *,
    coding: Sequence[Any] | None = None,
    check: bool = True,
    penalty: float | None = None,
    engine: str | None = None,
    bootstrap: int | None = None,
    prior: Any = None,
    draws: int | None = None,
    burn_in: int | None = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
    guess: ArrayLike | None = None,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float = 600,
    checkpoint: Where = None,
) -> Fit:
    """Estimate the parameters from one field, or from a stack of independent ones.

    Args:
        model: The model.
        data: Labels in the graph's shape, with an optional leading axis. A network takes a table.
            NaN marks a missing value, which is integrated out. A hidden field takes noisy images.
        method: "mle", "pseudolikelihood", or for a posterior "exchange", "auxiliary" or "abc".
        coding: The data's value for each label. By default, values are taken in rising order.
        check: Test whether the data are a sample of the model, and if not give robust errors.
        penalty: Subtract ½ · penalty · |θ|² from the log-likelihood, so that an estimate exists.
        engine: A `method` of `bound`, to compute the likelihood. By default, exact where possible.
        bootstrap: Take the errors from this many simulated data sets, not from the sandwich.
        prior: A frozen scipy.stats distribution, or one for each parameter. By default, flat.
        draws: Posterior draws over all chains. By default, enough for an ESS of 300.
        burn_in: Steps that each chain discards first.
        sweeps: Simulate by this many Gibbs sweeps from the data, as the paper does with 10. That is
            biased near a transition. By default, as many as it takes, with cluster moves.
        tolerance: ABC accepts a simulation whose Φ is within this share of the data's. The paper
            has 0.01. By default it uses a smooth kernel and a regression adjustment.
        guess: The θ of the auxiliary field. By default, the maximum-likelihood estimate.
        seed, workers, executor, max_seconds, checkpoint: As for `bound`.

    Returns:
        The estimates, with their errors, intervals and a check of fit.

    Examples:
        >>> chain = mrf.ising(mrf.Lattice(5))
        >>> np.exp(mrf.fit(chain, [0, 0, 1, 1, 1]).theta).round(3)  # 3 edges agree, and 1 does not.
        array([3.])

    Raises:
        NoEstimateError: The fit improves without limit as some parameters grow.
        NotIdentifiableError: No data could tell some parameters apart.
        ConvergenceError: Chains did not mix.
    """
    options = locals()
    if not isinstance(model, Family):
        raise ValueError("fit takes a Model, then the data. A Dataset has its own .fit().")
    if (offered := methods_of(model)) and method not in offered:
        raise ValueError(f"method must be one of {', '.join(offered)}, not {method!r}.")
    for name, methods in _METHODS_WITH.items():
        if options[name] is not None and method not in methods:
            raise ValueError(f"{name} goes with method {' or '.join(methods)}, not with {method}.")
    if engine not in (None, *ENGINES):
        raise ValueError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r}.")
    if not 0 <= (penalty or 0) < np.inf:
        raise ValueError(f"penalty must be a number, 0 or more, not {penalty}.")
    replicates = None if bootstrap is None else at_least(bootstrap, 20, "bootstrap")
    guess = None if guess is None else model.checked_theta(guess)
    settings = Settings.checked(draws, burn_in, sweeps, tolerance, guess)
    if isinstance(model, SelfContained) and bootstrap is not None:
        raise ValueError("bootstrap is for labels that were seen.")

    def compute(run: Run) -> Fit:
        if isinstance(model, SelfContained):
            how = {
                "coding": coding,
                "check": check,
                "penalty": penalty or 0,
                "engine": engine or "auto",
            }
            return model.estimate(data, method, how, run)
        assert isinstance(model, Model)
        fitting = Fitting(model, observe(model, data, coding), float(penalty or 0), run)
        require_identifiable(model)
        if method == "mle":
            result = fitting.by_likelihood(engine or "auto")
        elif method == "pseudolikelihood":
            result = fitting.by_pseudolikelihood(replicates)
        else:
            result = fitting.by_posterior(method, prior, settings)
        return fitting.checked(result) if check else result

    inputs = {
        name: options[name] for name in ("model", "method", "coding", "check", *_METHODS_WITH)
    }
    return Call(seed, workers, executor, max_seconds, checkpoint).run(
        compute, Fit, call="fit", data=Data(data), **inputs
    )
