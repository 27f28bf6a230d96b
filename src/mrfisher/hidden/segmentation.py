"""The result of `segment`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.hidden.family import Hidden
from mrfisher.plot.images import draw_segmentation
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.reporting import FORMAT_VERSION, Result, Table
from mrfisher.runtime.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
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
    probabilities: Array
    coupling: float
    means: Floats
    deviations: Floats
    hidden: Hidden
    values: Floats
    notes: tuple[str, ...]
    seed: int
    measure: Callable[[], Fit]

    @cached_property
    def fit(self) -> Fit:
        """The estimates with their errors and a check of fit. They are measured on first use."""
        return self.measure()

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
        """Without the probabilities, which are large."""
        arrays = {
            name: getattr(self, name).tolist()
            for name in ("labels", "counts", "means", "deviations")
        }
        rest = {"coupling": self.coupling, "fit": self.fit.to_dict(), "notes": list(self.notes)}
        return {
            "format": FORMAT_VERSION,
            **arrays,
            **rest,
            "seed": self.seed,
            "version": __version__,
        }

    def table(self) -> Table:
        table, counts = self.fit.table(), ", ".join(f"{count:,}" for count in self.counts)
        notes = [f"Sites in each class: {counts}.", *table.notes, *self.notes]
        return table._replace(title=f"Segmentation into {self.hidden.describe()}", notes=notes)
