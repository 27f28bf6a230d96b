"""The result of `segment`."""

import os
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs.sites import counted
from mrfisher.hidden.family import Hidden
from mrfisher.models.model import Model
from mrfisher.models.normal_noise import Normal
from mrfisher.models.records import sites_from, sites_record
from mrfisher.models.terms import Agreement
from mrfisher.plot.images import draw_segmentation
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.records import packed, unpacked
from mrfisher.runtime.reporting import MOST_ROWS, Result, Table
from mrfisher.runtime.version import __version__

_MOST_CHANNELS = 6


class Posterior(NamedTuple):
    """The chances of the classes, with the model and the data that gave them."""

    probabilities: Array
    hidden: Hidden
    values: Floats

    def record(self) -> dict[str, Any]:
        emission: Any = self.hidden.emission
        return {
            "probabilities": packed(self.probabilities),
            "values": packed(self.values),
            "graph": sites_record(self.hidden.graph),
            "weights": packed(self.hidden.model.terms[0].weights),
            "shared_sd": emission.shared_sd,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        probabilities, values = unpacked(record["probabilities"]), unpacked(record["values"])
        agreement = Agreement(weights=unpacked(record["weights"]))
        model = Model(sites_from(record["graph"]), probabilities.shape[-1], [agreement])
        return cls(
            probabilities, Hidden(model, Normal(record["shared_sd"], values.shape[1])), values
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Result):
    """Classes are numbered by rising mean.

    Attributes:
        labels: In the image's shape, with −1 outside.
        probabilities: The same with a last axis of classes, and zeros outside.
        coupling, means, deviations: What made the labels. The last two are (classes, channels).
        hidden: The model, for `bound` and `sample`.
        values: The (sites, channels) data.
    """

    labels: Integers
    coupling: float
    means: Floats
    deviations: Floats
    notes: tuple[str, ...]
    seed: int
    version: str = __version__
    _measure: Callable[[], Fit]
    _posterior: Posterior | None

    @property
    def probabilities(self) -> Array:
        return self._whole.probabilities

    @property
    def hidden(self) -> Hidden:
        return self._whole.hidden

    @property
    def values(self) -> Floats:
        return self._whole.values

    @property
    def _whole(self) -> Posterior:
        if self._posterior is None:
            raise ValueError("mrfisher 0.1 saved only the labels and the fit. Segment again.")
        return self._posterior

    @cached_property
    def fit(self) -> Fit:
        """The estimates with their errors and a check of fit. They are measured on first use."""
        return self._measure()

    @property
    def counts(self) -> Integers:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.means))

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the image, the labels and the doubt in them; return the Axes. A volume is sliced."""
        shown = self.hidden.graph.in_shape(self.values.T, np.nan)
        doubt = np.where(self.labels < 0, np.nan, 1 - self.probabilities.max(axis=-1))
        target = None if path is None else Path(path)
        return draw_segmentation(
            np.moveaxis(shown, 0, -1), self.labels, doubt, len(self.means), target
        )

    def to_dict(self) -> dict[str, Any]:
        more = {"counts": self.counts.tolist(), "fit": self.fit.to_dict()}
        return super().to_dict() | more | (self._posterior.record() if self._posterior else {})

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        fit = Fit.from_dict(record["fit"])
        return cls(
            labels=np.array(record["labels"], np.int8),
            coupling=record["coupling"],
            means=np.array(record["means"], float),
            deviations=np.array(record["deviations"], float),
            notes=tuple(record["notes"]),
            seed=record["seed"],
            version=record["version"],
            _measure=partial(copy, fit),
            _posterior=Posterior.from_record(record) if "probabilities" in record else None,
        )

    def _columns(self) -> dict[str, Any]:
        return self.fit._columns()

    def table(self) -> Table:
        if self.means.size > MOST_ROWS:  # The errors of so many would take long, and not fit.
            return self._classes()
        table, counts = self.fit.table(), ", ".join(f"{count:,}" for count in self.counts)
        notes = [f"Sites in each class: {counts}.", *table.notes, *self.notes]
        return table._replace(title=f"Segmentation into {self.fit.model}", notes=notes)

    def _classes(self) -> Table:
        classes, channels = self.means.shape
        rows = [
            [str(k), f"{count:,}", *(f"{mean:.4g}" for mean in means[:_MOST_CHANNELS])]
            for k, (count, means) in enumerate(zip(self.counts, self.means, strict=True))
        ]
        header = ["class", "sites", *(f"mean[{c}]" for c in range(min(channels, _MOST_CHANNELS)))]
        note = f"Coupling {self.coupling:.4g}. to_frame() has every estimate, with its error."
        title = f"Segmentation into {classes} classes, from {counted(channels, 'channel')}"
        return Table(title, header, rows, [note, *self.notes])
