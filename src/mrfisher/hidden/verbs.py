"""What `bound`, `sample` and `fit` do for a hidden field."""

from functools import partial
from typing import Any

import numpy as np

from mrfisher.engines.draws import draw_data, draw_labels
from mrfisher.engines.missing_information import Simulation
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators import acceptance
from mrfisher.estimators.fit import methods_of
from mrfisher.estimators.method import Method
from mrfisher.estimators.model_data import DiscreteData, ModelData, with_data
from mrfisher.exact.choice import is_exact
from mrfisher.hidden.bayes import hidden_posterior
from mrfisher.hidden.family import Hidden
from mrfisher.hidden.fitting import fit_hidden, observed_values
from mrfisher.models.emissions import LabelNoise
from mrfisher.models.family import Draws
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.links import Link
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NotIdentifiableError, OutOfReachError
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_METHODS = {
    "mle": Method(partial(fit_hidden, "mle"), ("penalty", "engine")),
    "pseudolikelihood": Method(partial(fit_hidden, "pseudolikelihood"), ("penalty",)),
    **{
        name: Method(partial(hidden_posterior, name), ("prior", "draws", "burn_in", "sweeps"))
        for name in acceptance.METHODS
    },
}
methods_of.register(Hidden, lambda hidden: _METHODS)


@with_data.register(Hidden)
def _with_data(hidden: Hidden, data: Any, coding: Any) -> list[tuple[ModelData, Link]]:
    values, shown = observed_values(hidden, data, coding)
    own = DiscreteData(hidden, values.copy(), shown, hidden.model, hidden.emission)
    return [(own, Link.whole(len(hidden.names)))]


@compute_moments.register(Hidden)
def _moments(hidden: Hidden, theta: Floats, request: Request, run: Run) -> Moments:
    if is_exact(request.method):
        raise OutOfReachError('The bound of a hidden field needs sampling: use method="auto".')
    require_identifiable(hidden.model)
    own, psi = hidden.split(theta)
    if twins := hidden.emission.twins(psi, hidden.states):
        raise NotIdentifiableError(
            f"Classes {twins[0]} and {twins[1]} give the same data, so no image can tell them "
            "apart. Give them different means.",
            hidden.names,
        )
    if isinstance(hidden.emission, LabelNoise) and not own.any():
        raise NotIdentifiableError(
            "At θ = 0 the labels are noise already, so no image shows the error rate.",
            hidden.names,
        )
    simulation = Simulation(hidden.model, hidden.emission, own, psi, run)
    return simulation.information(request)


@draw_data.register(Hidden)
def _draw(hidden: Hidden, theta: Floats, size: int, method: str, run: Run) -> Draws:
    cells = float(np.prod(hidden.graph.shape)) * hidden.emission.channels
    require_memory(32 * size * cells, f"Holding {size:,} such images")
    own, psi = hidden.split(theta)
    labels = draw_labels(hidden.model, own, size, method, run)
    values = hidden.emission.draw(labels, psi, hidden.states, np.random.default_rng(run.new_seed()))
    return Draws(hidden.as_images(values), lambda: _scores(hidden, labels, values, psi))


def _scores(hidden: Hidden, labels: Integers, values: Floats, psi: Floats) -> Floats:
    linear = hidden.emission.scaled_to(values[0]).linear(psi, hidden.states)
    classes, recorded = np.arange(hidden.states)[:, None], linear.slopes.shape[2]
    sums = [
        (own == classes) @ linear.features(image)[:recorded].T
        for own, image in zip(labels, values, strict=True)
    ]
    own_scores = np.einsum("nkd,pkd->np", sums, linear.slopes)
    return np.hstack([hidden.model.statistics(hidden.graph.in_shape(labels)), own_scores])
