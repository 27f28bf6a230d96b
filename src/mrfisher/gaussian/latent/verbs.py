"""What `bound`, `sample` and `fit` do for a latent Gaussian field."""

from typing import Any

import numpy as np

from mrfisher.engines.draws import draw_data
from mrfisher.engines.planner import compute_moments
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.method import Method
from mrfisher.estimators.model_data import ModelData, with_data
from mrfisher.gaussian.latent import correction
from mrfisher.gaussian.latent.family import LatentField
from mrfisher.gaussian.latent.fitting import fit_latent
from mrfisher.gaussian.latent.information import information, scores
from mrfisher.gaussian.latent.likelihood import Likelihood
from mrfisher.models.family import Draws
from mrfisher.models.links import Link
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_SITES_AT_ONCE = 6000

compute_moments.register(LatentField, information)
methods_of.register(LatentField, lambda field: {"mle": Method(fit_latent, ("engine", "reml"))})


@draw_data.register(LatentField)
def _draw(field: LatentField, theta: Floats, size: int, method: str, run: Run) -> Draws:
    require_memory(64.0 * size * np.prod(field.graph.shape), f"Holding {size:,} such fields")
    random = np.random.default_rng(run.new_seed())
    values, each = field.draw(theta, size, random), _SITES_AT_ONCE // field.graph.size + 1

    def all_scores() -> Floats:
        groups = np.split(values, range(each, size, each))
        return np.vstack([scores(field, theta, own, random, run.budget).mean(2) for own in groups])

    return Draws(field.graph.in_shape(values, np.nan), all_scores)


class LatentData(ModelData):
    model: LatentField

    def log_likelihood(self, theta: Floats, engine: str, error: float, run: Run) -> Floats:
        likelihood = Likelihood(self.model, self.values[..., 0])
        fitted, _, value = likelihood.fitted(theta)
        if likelihood.counts is None or not fitted.variances.any():
            return np.array([value, 0])
        return correction.log_likelihood(fitted, likelihood.counts, error, run)


@with_data.register(LatentField)
def _with_data(field: LatentField, data: Any, coding: Any) -> list[tuple[ModelData, Link]]:
    own = LatentData(field, field.observed(data)[..., None].copy(), ())
    return [(own, Link.whole(len(field.names)))]
