"""Fit a model to data."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.data.observed import observe
from mrfisher.engines.planner import all_methods
from mrfisher.estimators.bayes import by_posterior
from mrfisher.estimators.firth import by_firth
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Method, Options
from mrfisher.estimators.mle import by_likelihood
from mrfisher.estimators.model_data import Source, with_data
from mrfisher.estimators.mple import by_pseudolikelihood
from mrfisher.estimators.posterior import Settings
from mrfisher.estimators.result import Fit
from mrfisher.models.family import Family
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.runtime.calls import Call, Data
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import require_choice
from mrfisher.runtime.execution import Run, at_least


@singledispatch
def methods_of(model: Family) -> Mapping[str, Method]:
    """The methods of `fit`, by name. Each kind of model registers its own."""
    return {}


def on_labels(estimate: Callable[[Fitting, Options], Fit], *arguments: str) -> Method:
    """A method for a `Model`. It gets checked data, and its result gets the check of fit."""

    def guarded(model: Model, data: Any, options: Options, run: Run) -> Fit:
        fitting = Fitting(model, observe(model, data, options.coding), options.penalty, run)
        require_identifiable(model)
        result = estimate(fitting, options)
        return fitting.checked(result) if options.check and not result.check else result

    return Method(guarded, arguments)


_POSTERIOR = "prior", "draws", "burn_in", "sweeps"
METHODS = {
    "mle": on_labels(by_likelihood, "penalty", "engine"),
    "pseudolikelihood": on_labels(by_pseudolikelihood, "penalty", "bootstrap"),
    "firth": on_labels(by_firth),
    "exchange": on_labels(partial(by_posterior, "exchange"), *_POSTERIOR),
    "auxiliary": on_labels(partial(by_posterior, "auxiliary"), *_POSTERIOR, "guess"),
    "abc": on_labels(partial(by_posterior, "abc"), *_POSTERIOR, "tolerance"),
}
methods_of.register(Model, lambda model: METHODS)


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
    reml: bool = False,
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
            NaN marks a missing value, which is integrated out. A hidden field takes noisy images,
            and pooled models a list with an entry for each.
        method: "mle", "pseudolikelihood" or "firth"; or for a posterior "exchange", "auxiliary" or
            "abc".
        coding: The data's value for each label. By default, values are taken in rising order.
            For a network it may be a dictionary, with a list for each column.
        check: Test whether the data are a sample of the model, and if not give robust errors.
        penalty: Subtract ½ · penalty · |θ|² from the log-likelihood, so that an estimate exists.
        engine: A `method` of `bound`, to compute the likelihood. By default, exact where possible.
        bootstrap: Take the errors from this many simulated data sets, not from the sandwich.
        reml: For a Gaussian field, maximise the restricted likelihood, which allows for the fitted
            coefficients. Such a fit has no AIC, and cannot be compared.
        prior: A scipy.stats distribution, or one for each parameter. By default, flat.
        draws: Posterior draws over all chains. By default, enough for an ESS of 300.
        burn_in: Steps that each chain discards first.
        sweeps: Simulate by this many Gibbs sweeps from the data, as the paper does with 10. That is
            biased near a transition. By default, as many as it takes, with cluster moves.
        tolerance: ABC accepts a simulation whose Φ is within this share of the data's. The paper
            has 0.01. By default it uses a smooth kernel, whose blur is removed exactly.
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
    given = {"penalty": penalty, "engine": engine, "bootstrap": bootstrap, "prior": prior}
    given |= {"draws": draws, "burn_in": burn_in, "sweeps": sweeps}
    given |= {"tolerance": tolerance, "guess": guess} | ({"reml": True} if reml else {})
    chosen = _chosen(model, method, [name for name, value in given.items() if value is not None])
    require_choice("engine", engine or "auto", all_methods())
    if not 0 <= (penalty or 0) < np.inf:
        raise ValueError(f"penalty must be a number, 0 or more, not {penalty}.")
    replicates = None if bootstrap is None else at_least(bootstrap, 20, "bootstrap")
    guess = None if guess is None else model.checked_theta(guess)
    posterior = Settings.checked(draws, burn_in, sweeps, tolerance, guess)
    options = Options(
        coding,
        check,
        float(penalty or 0),
        engine or "auto",
        replicates,
        prior,
        posterior,
        bool(reml),
    )
    settings = {"model": model, "method": method, "coding": coding, "check": check} | given
    result = Call(seed, workers, executor, max_seconds, checkpoint).run(
        partial(chosen.estimate, model, data, options), Fit, call="fit", data=Data(data), **settings
    )
    if result.method != "mle":
        return result
    source = Source(model, with_data(model, data, coding), options.engine, workers, max_seconds)
    size = sum(part.sample_size for part, _ in source.parts)
    return replace(result, sample_size=size, _source=source)


def _chosen(model: Any, method: str, arguments: list[str]) -> Method:
    if not isinstance(model, Family):
        raise ValueError("fit takes a Model, then the data. A Dataset has its own .fit().")
    if not (offered := methods_of(model)):
        raise ValueError(f"There are no built-in estimators for {model.describe()}.")
    require_choice("method", method, list(offered))
    for name in arguments:
        if name not in offered[method].arguments:
            others = " or ".join(other for other in offered if name in offered[other].arguments)
            if not others:
                raise ValueError(f"{name} is not an option for this kind of model.")
            raise ValueError(f"{name} goes with method {others}, not with {method}.")
    return offered[method]
