"""The result of `segment`."""

import os
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mrfisher.estimators.result import Fit
from mrfisher.graphs import Sites
from mrfisher.hidden.family import Hidden
from mrfisher.models.count_noise import Poisson
from mrfisher.models.emissions import Gamma, LabelNoise, Rayleigh, Rician, StudentT
from mrfisher.models.model import Model
from mrfisher.models.normal_noise import Normal
from mrfisher.models.records import sites_from, sites_record
from mrfisher.models.terms import Agreement
from mrfisher.plot.images import draw_segmentation
from mrfisher.plot.maps import Layer, Places, draw_maps
from mrfisher.runtime.arrays import Array, Floats, Integers
from mrfisher.runtime.records import packed, plain, unpacked
from mrfisher.runtime.reporting import MOST_ROWS, Result, Table
from mrfisher.runtime.version import __version__

_MOST_CHANNELS = 10


_LAWS: dict[str, tuple[type, tuple[str, ...]]] = {
    "Normal": (Normal, ("shared_sd", "channels", "covariance")),
    "Gamma": (Gamma, ("shape",)),
    "StudentT": (StudentT, ("df", "channels", "shared_scale")),
    **{law.__name__: (law, ()) for law in (Rayleigh, Rician, Poisson, LabelNoise)},
}
"""The laws that a file can name, with their arguments. A user's own is code, and is not saved."""


class Posterior(NamedTuple):
    """The chances of the classes, with what gave them. From `values` on, rows are sites."""

    probabilities: Array
    graph: Sites
    hidden: Hidden | None
    values: Floats
    shading: Floats | None = None
    coordinates: Floats | None = None

    def record(self) -> dict[str, Any]:
        arrays = "probabilities", "values", "shading", "coordinates"
        record = {name: packed(getattr(self, name)) for name in arrays}
        record["graph"] = sites_record(self.graph)
        name = type(emission := self.hidden and self.hidden.emission).__name__
        if not (self.hidden and name in _LAWS and type(emission) is _LAWS[name][0]):
            return record | {"law": None}
        law = {"name": name, **{key: plain(getattr(emission, key)) for key in _LAWS[name][1]}}
        return record | {"weights": packed(self.hidden.model.terms[0].weights), "law": law}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        probabilities, graph, hidden = (
            unpacked(record["probabilities"]),
            sites_from(record["graph"]),
            None,
        )
        if law := record["law"]:
            kind, keys = _LAWS[law["name"]]
            model = Model(
                graph, probabilities.shape[-1], [Agreement(weights=unpacked(record["weights"]))]
            )
            hidden = Hidden(model, kind(*(law[key] for key in keys)))
        rest = (unpacked(record[name]) for name in ("values", "shading", "coordinates"))
        return cls(probabilities, graph, hidden, *rest)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Result):
    """The result of `segment` or `smooth`. Classes are numbered by rising mean, or as in a prior.

    Attributes:
        labels: In the image's shape, with −1 outside. For several slides, a list.
        probabilities: The same with a last axis of classes, and zeros outside.
        coupling, means, deviations: What made the labels. The last two are (classes, channels).
        features: The channels' names, if they came from a table.
        noise: The noise law, in words.
        shading_kind: "multiplicative" or "additive", if `shading` was taken out.
        evidence: If the number of classes was chosen, a row for each that was tried.
        hidden: The model, for `bound` and `sample`.
        values: The (sites, channels) data.
    """

    labels: Any
    coupling: float
    means: Floats
    deviations: Floats
    features: tuple[str, ...] = ()
    noise: str = "normal noise"
    shading_kind: str | None = None
    evidence: list[dict[str, Any]] = field(default_factory=list)
    notes: tuple[str, ...]
    seed: int
    version: str = __version__
    _measure: Callable[[], Fit] | None
    _posterior: Posterior | None

    @property
    def classes(self) -> int:
        return len(self.means)

    @property
    def probabilities(self) -> Any:
        whole = self._whole.probabilities
        return np.split(whole, self._cuts) if isinstance(self.labels, list) else whole

    @property
    def shading(self) -> Floats:
        """The bias field in the image's shape, with NaN outside; all ones if none was taken out."""
        whole = self._whole
        bias = np.ones((whole.graph.size, 1)) if whole.shading is None else whole.shading
        cells = whole.graph.in_shape(bias.T, np.nan)
        return cells[0] if len(cells) == 1 else np.moveaxis(cells, 0, -1)

    @property
    def hidden(self) -> Hidden:
        if (hidden := self._whole.hidden) is None:
            raise ValueError("There is no hidden model: smooth has none, and files hold no code.")
        return hidden

    @property
    def values(self) -> Floats:
        return self._whole.values

    @property
    def _whole(self) -> Posterior:
        if self._posterior is None:
            raise ValueError("mrfisher 0.1 saved only the labels and the fit. Segment again.")
        return self._posterior

    @property
    def _cuts(self) -> Integers:
        return np.cumsum([len(own) for own in self.labels[:-1]], dtype=int)

    @property
    def _flat(self) -> Integers:
        return np.concatenate(self.labels) if isinstance(self.labels, list) else self.labels

    @cached_property
    def fit(self) -> Fit:
        """The estimates with their errors and a check of fit. They are measured on first use."""
        if self._measure is None:
            raise ValueError(
                "These labels come from values that were smoothed, so they have no fit."
            )
        return self._measure()

    @property
    def counts(self) -> Integers:
        return np.bincount(self._flat[self._flat >= 0], minlength=self.classes)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the image, the labels and the doubt in them; return the Axes. A volume is sliced.

        Spots and cells are drawn at their coordinates, with a row of panels for each slide.
        """
        whole, target = self._whole, None if path is None else Path(path)
        doubt = np.where(self._flat < 0, np.nan, 1 - whole.probabilities.max(axis=-1))
        if whole.coordinates is not None:
            slides = np.split(
                np.arange(len(doubt)), self._cuts if isinstance(self.labels, list) else []
            )
            groups = {f"slide {n + 1}" * (len(slides) > 1): own for n, own in enumerate(slides)}
            places = Places(["x", "y"], whole.coordinates.T[:2], None, groups, False)
            labels = Layer(
                "labels",
                places,
                self._flat.astype(float),
                labels=list(map(str, range(self.classes))),
            )
            return draw_maps([labels, Layer("chance of another label", places, doubt)], target)
        shown = np.moveaxis(whole.graph.in_shape(self.values.T, np.nan), 0, -1)
        shading = (
            None if whole.shading is None else whole.graph.in_shape(whole.shading[:, 0], np.nan)
        )
        return draw_segmentation(shown, self.labels, doubt, self.classes, target, shading)

    def to_dict(self) -> dict[str, Any]:
        more = {"counts": self.counts.tolist(), "fit": self._measure and self.fit.to_dict()}
        more["has_slides"] = isinstance(self.labels, list)
        return super().to_dict() | more | (self._posterior.record() if self._posterior else {})

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        as_labels = partial(np.array, dtype=np.int8)
        labels = record["labels"]
        return cls(
            labels=list(map(as_labels, labels)) if record.get("has_slides") else as_labels(labels),
            coupling=record["coupling"],
            means=np.array(record["means"], float),
            deviations=np.array(record["deviations"], float),
            features=tuple(record.get("features", ())),
            notes=tuple(record["notes"]),
            seed=record["seed"],
            version=record["version"],
            **{key: record[key] for key in ("noise", "shading_kind", "evidence") if key in record},
            _measure=record["fit"] and partial(copy, Fit.from_dict(record["fit"])),
            _posterior=Posterior.from_record(record) if "probabilities" in record else None,
        )

    def _columns(self) -> dict[str, Any]:
        if self._measure:
            return self.fit._columns()
        means = dict(zip(self._headings, self.means.T, strict=True))
        return {"class": np.arange(self.classes), "sites": self.counts, **means}

    @property
    def _headings(self) -> list[str]:
        return [f"mean[{name}]" for name in self.features or range(self.means.shape[1])]

    def table(self) -> Table:
        notes = list(self.notes)
        if self.evidence:
            shown = (f"{row['classes']}: {row['criterion']:+,.0f}" for row in self.evidence)
            notes.insert(0, f"BIC above the best, by the number of classes. {'; '.join(shown)}.")
        # The errors of very many parameters would take long, and not fit.
        if self._measure is None or self.means.size > MOST_ROWS:
            return self._classes(notes)
        table, counts = self.fit.table(), ", ".join(f"{count:,}" for count in self.counts)
        notes = [f"Sites in each class: {counts}.", *table.notes, *notes]
        return table._replace(title=f"Segmentation into {self.fit.model}", notes=notes)

    def _classes(self, notes: list[str]) -> Table:
        rows = [
            [str(k), f"{count:,}", *(f"{mean:.4g}" for mean in means[:_MOST_CHANNELS])]
            for k, (count, means) in enumerate(zip(self.counts, self.means, strict=True))
        ]
        header = ["class", "sites", *self._headings[:_MOST_CHANNELS]]
        note = f"Coupling {self.coupling:.4g}."
        note += f" The first {_MOST_CHANNELS} means are shown." * (
            self.means.shape[1] > _MOST_CHANNELS
        )
        note += " to_frame() has every estimate, with its error." * bool(self._measure)
        return Table(f"Segmentation into {self.classes} classes", header, rows, [note, *notes])
