"""A model of labels, seen through an emission."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.engines.conditional import ConditionalMoments
from mrfisher.engines.draws import draw_labels
from mrfisher.engines.missing_information import Simulation
from mrfisher.engines.planner import Request
from mrfisher.estimators.result import Fit
from mrfisher.exact.choice import EXACT_ENGINES
from mrfisher.hidden.fitting import fit_hidden, observed_values
from mrfisher.models.emissions import Emission, LabelNoise, is_seen
from mrfisher.models.family import Draws, SelfContained
from mrfisher.models.identifiability import require_identifiable
from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import NotIdentifiableError, OutOfReachError
from mrfisher.runtime.execution import Run, at_least, running
from mrfisher.runtime.resources import require_memory


class Hidden(SelfContained):
    """Labels from `model`, each of which shows only through the `emission`.

    The parameters are those of the model, then those of the emission.
    """

    methods = "mle", "pseudolikelihood"

    def __init__(self, model: Model, emission: Emission) -> None:
        if not (isinstance(model, Model) and isinstance(emission, Emission)):
            raise ValueError("Hidden takes a Model, then Normal(), Poisson() or LabelNoise().")
        self.model, self.emission = model, emission
        self.graph, self.states = model.graph, model.states
        self.names = (*model.names, *emission.names(model.states))

    def identity(self) -> tuple[Any, ...]:
        return self.describe(), self.names, self.model

    def describe(self) -> str:
        return f"{self.model.describe()}, seen through {self.emission.describe()}"

    def resized(self, size: int | Sequence[int]) -> Hidden:
        return Hidden(self.model.resized(size), self.emission)

    def checked_theta(self, theta: ArrayLike) -> Floats:
        values = super().checked_theta(theta)
        self.emission.check(self.split(values)[1], self.states)
        return values

    def split(self, theta: Floats) -> list[Floats]:
        """The parameters of the field, and those of the emission."""
        return np.split(theta, [len(self.model.names)])

    def emit(
        self, labels: ArrayLike, theta: ArrayLike, seed: int | np.random.Generator | None = None
    ) -> Floats:
        """Noisy data for these labels, with NaN outside a mask."""
        self.model.statistics(labels)  # It checks them.
        on_sites = self.graph.on_sites(np.asarray(labels)).astype(np.int64)
        psi, random = self.split(self.checked_theta(theta))[1], np.random.default_rng(seed)
        return self._as_images(self.emission.draw(on_sites, psi, self.states, random))

    def probabilities(
        self,
        image: Any,
        theta: ArrayLike,
        draws: int = 256,
        seed: int | np.random.Generator | None = None,
        workers: int | None = None,
        max_seconds: float = 600,
    ) -> Floats:
        """Each label's share of at least so many draws given one image, on a last axis."""
        own, psi = self.split(self.checked_theta(theta))
        values, draws = observed_values(self, image, None)[0], at_least(draws, 1, "draws")
        if len(values) > 1:
            raise ValueError(f"Give one image, not a stack of {len(values)}.")
        emission = self.emission.scaled_to(values[is_seen(values)])
        features = emission.features(values, self.states)
        likeliest = np.tensordot(emission.natural(psi, self.states), features, 1).argmax(axis=0)
        counts, labels = np.zeros((self.states, self.graph.size)), np.arange(self.states)
        with running(seed, workers, None, max_seconds) as run:
            unseen = ConditionalMoments(self.model, emission, values, likeliest, "monte-carlo", run)
            while counts[:, 0].sum() < draws:
                counts += (unseen.draws(own, psi) == labels[:, None]).sum(axis=0)
        return np.moveaxis(self.graph.in_shape(counts / counts.sum(axis=0), 0), 0, -1)

    def moments(
        self, theta: Floats, method: str, rtol: float, samples: int | None, run: Run
    ) -> Moments:
        if method in ("exact", *EXACT_ENGINES):
            raise OutOfReachError('The bound of a hidden field needs sampling: use method="auto".')
        require_identifiable(self.model)
        own, psi = self.split(theta)
        if twins := self.emission.twins(psi, self.states):
            raise NotIdentifiableError(
                f"Classes {twins[0]} and {twins[1]} give the same data, so no image can tell them "
                "apart. Give them different means.",
                self.names,
            )
        if isinstance(self.emission, LabelNoise) and not own.any():
            raise NotIdentifiableError(
                "At θ = 0 the labels are noise already, so no image shows the error rate.",
                self.names,
            )
        simulation = Simulation(self.model, self.emission, own, psi, run)
        return simulation.information(Request(method, rtol, samples))

    def draw(self, theta: Floats, size: int, method: str, run: Run) -> Draws:
        cells = float(np.prod(self.graph.shape)) * self.emission.channels
        require_memory(32 * size * cells, f"Holding {size:,} such images")
        own, psi = self.split(theta)
        labels = draw_labels(self.model, own, size, method, run)
        values = self.emission.draw(labels, psi, self.states, np.random.default_rng(run.new_seed()))
        return Draws(self._as_images(values), lambda: self._scores(labels, values, psi))

    def estimate(self, data: Any, method: str, options: dict[str, Any], run: Run) -> Fit:
        return fit_hidden(self, data, method, run, **options)

    def require_recoverable(self, theta: Floats) -> None:
        if (np.diff(self.emission.class_order(self.split(theta)[1], self.states)) < 0).any():
            raise ValueError("fit numbers the classes by rising mean, so a study must do so too.")

    def _scores(self, labels: Integers, values: Floats, psi: Floats) -> Floats:
        emission, states = self.emission.scaled_to(values[0]), self.states
        sums = [
            (own == np.arange(states)[:, None]) @ emission.features(image, states).T
            for own, image in zip(labels, values, strict=True)
        ]
        own_scores = np.einsum("nkd,pkd->np", sums, emission.slopes(psi, states))
        return np.hstack([self.model.statistics(self.graph.in_shape(labels)), own_scores])

    def _as_images(self, values: Floats) -> Floats:
        images = self.graph.in_shape(np.moveaxis(values, -1, 0), np.nan)
        return images[0] if self.emission.channels == 1 else np.moveaxis(images, 0, -1)
