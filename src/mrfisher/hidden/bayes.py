"""The posterior of a hidden field's parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.data.observed import Observed
from mrfisher.estimators.bayes import posterior_of
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.model_data import DiscreteData, with_data
from mrfisher.estimators.result import Fit
from mrfisher.hidden.family import Hidden
from mrfisher.hidden.fitting import fit_hidden
from mrfisher.models.links import Link
from mrfisher.models.priors import Prior
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run


def hidden_posterior(method: str, hidden: Hidden, data: Any, options: Options, run: Run) -> Fit:
    """The chains start about the likelihood's highest peak, whose check of fit is kept."""
    prior = Prior(options.prior, hidden.names)
    try:
        top = fit_hidden("mle", hidden, data, options, run)
    except NoEstimateError as error:
        if not prior.is_proper:
            message = str(error).replace("penalty=1.0", "a prior")
            raise NoEstimateError(message, error.names) from None
        top = fit_hidden("mle", hidden, data, replace(options, penalty=1.0), run)
    [(seen, whole)] = with_data(hidden, data, options.coding)
    assert isinstance(seen, DiscreteData)
    first = Observed(seen.likeliest(top.theta), ())
    link = Link(np.arange(len(hidden.model.names)), whole.size)
    parts, start = [(Fitting(hidden.model, first, 0, run), link)], (top.theta, top.covariance)
    estimate, more = posterior_of(method, parts, start, prior, options.posterior, [(seen, whole)])
    more |= {"missing": top.missing, "coding": top.coding, "check": top.check}
    return Fit.of(hidden, method, *estimate, len(seen.values), run.seed, **more)
