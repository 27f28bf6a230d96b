"""A model of labels, seen through an emission."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfisher.engines.conditional import ConditionalMoments
from mrfisher.hidden.fitting import observed_values
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.family import Family
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import at_least, running


class Hidden(Family):
    """A field from `model`, each of whose sites shows only through the `emission`.

    The parameters are those of the model, then those of the emission. Over a `car` or a `sar`, the
    field is the log of a `Poisson` rate, the logit of a `Binomial` chance, or a `Normal` mean.

    Examples:
        >>> mrf.Hidden(mrf.car(mrf.Lattice((8, 8)), structure="bym2"), mrf.Poisson(5.0)).names
        ('mean', 'rho', 'variance')
    """

    def __new__(cls, model: Any = None, emission: Any = None) -> Any:
        other = isinstance(model, Family) and model.seen_through(emission)
        return other or super().__new__(cls)

    def __init__(self, model: Model, emission: Emission) -> None:
        if not (isinstance(model, Model) and isinstance(emission, Emission)):
            raise ValueError("Hidden takes a Model or a car, then an Emission such as Normal().")
        if not emission.names(model.states):
            raise ValueError(f"{type(emission).__name__} needs to list its parameters.")
        self.model, self.emission = model, emission
        self.graph, self.states = model.graph, model.states
        self.names = (*model.names, *emission.names(model.states))

    @property
    def label_model(self) -> Model:
        return self.model

    def identity(self) -> tuple[Any, ...]:
        is_users = not type(self.emission).__module__.startswith("mrfisher.")
        return self.describe(), self.names, self.model, *[self.emission] * is_users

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
        return self.as_images(self.emission.draw(on_sites, psi, self.states, random))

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
        likeliest = emission.log_densities(values, psi, self.states).argmax(axis=0)
        counts, labels = np.zeros((self.states, self.graph.size)), np.arange(self.states)
        with running(seed, workers, None, max_seconds) as run:
            unseen = ConditionalMoments(self.model, emission, values, likeliest, "monte-carlo", run)
            while counts[:, 0].sum() < draws:
                counts += (unseen.draws(own, psi) == labels[:, None]).sum(axis=0)
        return np.moveaxis(self.graph.in_shape(counts / counts.sum(axis=0), 0), 0, -1)

    def require_recoverable(self, theta: Floats) -> None:
        if (np.diff(self.emission.class_order(self.split(theta)[1], self.states)) < 0).any():
            raise ValueError("fit numbers the classes by rising mean, so a study must do so too.")

    def as_images(self, values: Floats) -> Floats:
        images = self.graph.in_shape(np.moveaxis(values, -1, 0), np.nan)
        return images[0] if self.emission.channels == 1 else np.moveaxis(images, 0, -1)
