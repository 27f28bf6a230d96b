"""A model together with its data."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mrfisher.data.frames import as_frame
from mrfisher.data.placement import Placement
from mrfisher.data.site_tables import Rows, SiteTable
from mrfisher.estimators.fit import fit
from mrfisher.estimators.result import Fit
from mrfisher.graphs import Lattice, Sites
from mrfisher.graphs.sites import counted
from mrfisher.models.family import Family
from mrfisher.plot.maps import Layer, draw_maps
from mrfisher.regression.prediction import Columns, Estimate, predicted, residuals
from mrfisher.runtime.arrays import Array, Floats
from mrfisher.runtime.digests import digest
from mrfisher.runtime.files import FilePath

type Builder = Callable[[Sites, dict[str, Floats]], Family]
"""Makes the model for some sites, from the columns of their design."""


class Survey(NamedTuple):
    """The table that a Dataset came from, with its responses in the order of the sites.

    Attributes:
        kind: What tells its model from others whose parameters have the same names.
    """

    table: SiteTable
    responses: Array
    build: Builder
    kind: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A model with its data, as labels with −1 for none, or as numbers if there is no `coding`.

    For groups the model is pooled, and `labels` is a list with an entry for each of the `groups`.
    """

    model: Family
    labels: Any
    coding: tuple[str, ...]
    notes: tuple[str, ...] = ()
    rows: Rows | None = None
    groups: tuple[Any, ...] = ()
    _survey: Survey | None = None

    @classmethod
    def of(cls, survey: Survey, coding: tuple[str, ...]) -> Self:
        table = survey.table
        models, data = _on_plots(survey, -1 if coding else np.nan)
        if table.placement.groups is None:
            return cls(models[0], data[0], coding, table.notes, table.rows, (), survey)
        from mrfisher.pooling.family import Pooled

        groups = tuple(plot.group for plot in table.plots)
        return cls(Pooled(models, groups), data, coding, table.notes, table.rows, groups, survey)

    def fit(self, method: str = "mle", **options: Any) -> Fit:
        """Takes the arguments of `mrfisher.fit`."""
        options.setdefault("coding", range(len(self.coding)) or None)
        model, labels = self.model, self.labels
        if self.groups:  # One with no responses adds nothing, and is there to be predicted.
            is_seen = [(own >= 0 if self.coding else ~np.isnan(own)).any() for own in labels]
            kept = (list(compress(own, is_seen)) for own in (self._models, self.groups))
            model, labels = type(model)(*kept), list(compress(labels, is_seen))
        result = fit(model, labels, method, **options)
        notes = (*self.notes, *result.notes)
        return replace(result, coding=self.coding, design=self._design, notes=notes)

    def __repr__(self) -> str:
        return f"<Dataset: {self.model.describe()}; {counted(len(self.model.names), 'parameter')}>"

    @property
    def _design(self) -> str | None:
        return (
            self._survey
            and digest((self.coding, self._survey.table.terms.learned, *self._survey.kind))[:16]
        )

    def predict(
        self,
        theta: Any,
        given_data: bool = False,
        *,
        new_data: Any = None,
        graph: Any = None,
        level: float | None = 0.95,
        **options: Any,
    ) -> Any:
        """A data frame with each row's chance of each label, or its mean if the data are numbers.

        For counts it has each area's `risk`, or binomial `chance`, with its `median`, its limits,
        and its probability of `exceedance`.

        Args:
            theta: A Fit, or parameter values.
            given_data: Condition on the responses that were seen, to predict the missing ones.
                Otherwise only the covariates are used.
            new_data: A table of other sites or other covariates, to predict for in place of the
                data's own. Any responses in it are ignored.
            graph: For new sites on a map, the graph that holds them.
            level: Of the `lower` and `upper` limits that a Fit gives; None for none. They are for
                the chance of a label, or for a new number.
            options: Those of `marginals`. For counts, the `threshold` that a risk may exceed: by
                default 1, and none for a chance.
        """
        estimate = self._estimate(theta, level)
        models, data, rows = self._models, self._data, self._rows
        if new_data is not None:
            if self._survey is None:
                raise ValueError("new_data needs a Dataset that was made from a formula.")
            unseen = -1 if self.coding else np.nan
            table, sources = self._survey.table.with_rows(
                _table(new_data, self._survey), given_data, graph
            )
            responses = np.where(sources < 0, unseen, self._survey.responses[sources])
            models, data = _on_plots(Survey(table, responses, self._survey.build), unseen)
            rows = table.rows
        elif graph is not None:
            raise ValueError("graph goes with new_data.")
        found = [
            predicted(*estimate.within(model), own if given_data else None, **options)
            for model, own in zip(models, data, strict=True)
        ]
        frame = self._frame(found, rows)
        if self._has_counts:
            frame.attrs["threshold"] = options.get("threshold") or (
                1 if "exceedance" in frame else None
            )
        return frame

    def residuals(self, theta: Any, seed: int | np.random.Generator | None = None) -> Any:
        """A data frame with each row's `fitted` value given all other rows, and its `residual`.

        That is in units of its standard deviation. Under the model the residuals have mean 0 and
        variance 1, and those of sites that are not neighbours are uncorrelated.

        Args:
            theta: A Fit, or parameter values.
            seed: For the draws that average over any missing labels.
        """
        estimate = self._estimate(theta, None)
        found = [
            residuals(*estimate.within(model), own, seed)
            for model, own in zip(self._models, self._data, strict=True)
        ]
        return self._frame(found, self._rows)

    def plot(
        self,
        theta: Any,
        path: FilePath | None = None,
        *,
        coordinates: Sequence[str] | None = None,
        new_data: Any = None,
        **options: Any,
    ) -> Any:
        """Map the predictions and the residuals side by side, with a row for each group.

        For counts, the maps are of the risk given the data, and of its probability of exceedance.

        Args:
            theta: A Fit, or parameter values.
            path: A PNG, SVG or PDF file to save the figure in.
            coordinates: Two columns that place the rows. By default, those of the grid.
            new_data, options: As for `predict`.

        Returns:
            The (groups, 2) Axes.
        """
        self._places(coordinates)  # It refuses before the work is done.
        options = ({"given_data": True} if self._has_counts else {"level": None}) | options
        prediction = self.predict(theta, new_data=new_data, **options)
        misses = self.residuals(theta, options.get("seed"))
        return self._draw(prediction, misses, path, coordinates, new_data)

    def _places(self, coordinates: Sequence[str] | None, frame: Any = None) -> Any:
        """Where the rows of the table, or of another, lie on a map."""
        if self._survey:
            table = self._survey.table
            return table.placement.on_map(table.frame if frame is None else frame, coordinates)
        graph = self.model.graph
        if not isinstance(graph, Lattice) or len(graph.shape) != 2:
            raise ValueError("A map needs a table with coordinates, or an image.")
        cells = as_frame(
            dict(zip(("row", "column"), np.array(list(graph.variables)).T, strict=True))
        )
        return Placement(["row", "column"], None, None, None, {}, [1, 1]).on_map(cells, None)

    def _draw(
        self, prediction: Any, misses: Any, path: FilePath | None, coordinates: Any, new_data: Any
    ) -> Any:
        """`plot`, for the frames that `predict` and `residuals` gave."""
        old = self._places(coordinates)
        new = old if new_data is None else self._places(coordinates, _table(new_data, self._survey))
        if self._has_counts:
            name, cut = prediction.columns[0], prediction.attrs["threshold"]
            values, is_ratio = prediction[name].to_numpy(), cut == 1
            is_ratio &= bool(0.2 < np.nanmedian(values) < 5)  # Or else the offset is a population.
            first = Layer("relative " * is_ratio + name, new, values, is_ratio=is_ratio)
            second = Layer("residual", old, misses["residual"].to_numpy(), is_signed=True)
            if is_ratio or cut not in (None, 1):
                above = prediction["exceedance"].to_numpy()
                second = Layer(f"probability of a {name} above {cut:g}", new, above, is_chance=True)
        elif len(self.coding) > 2:
            chances = prediction[list(self.coding)].to_numpy()
            best = np.where(np.isnan(chances[:, 0]), np.nan, chances.argmax(axis=1))
            first = Layer("likeliest label", new, best, labels=self.coding)
            own = misses[[f"residual [{label}]" for label in self.coding]].to_numpy().max(axis=1)
            second = Layer("residual of the label seen", old, own)
        else:
            name = self.coding[1] if self.coding else "mean"
            title = f"chance of {name}" if self.coding else "predicted mean"
            first = Layer(title, new, prediction[name].to_numpy())
            second = Layer("residual", old, misses["residual"].to_numpy(), is_signed=True)
        return draw_maps([first, second], None if path is None else Path(path))

    def _estimate(self, theta: Any, level: float | None) -> Estimate:
        if self._design and getattr(theta, "design", None) not in (None, self._design):
            raise ValueError(
                "That fit had another coding, family or structure, or other centres or knots. "
                "Predict from its own table, with new_data= (--new-data) for other rows."
            )
        if not self.coding:  # Labels need none of the sparse algebra that this imports.
            from mrfisher.regression import gaussian, latent  # noqa: F401  They register themselves.
        return Estimate.of(self.model, theta, level)

    @property
    def _models(self) -> Sequence[Family]:
        return getattr(self.model, "models", [self.model])

    @property
    def _has_counts(self) -> bool:
        return bool(getattr(getattr(self._models[0], "response", None), "law", None))

    @property
    def _data(self) -> list[Array]:
        return self.labels if hasattr(self.model, "models") else [self.labels]

    @property
    def _rows(self) -> Rows:
        graph = self.model.graph
        return self.rows or Rows(list(graph.variables), graph.numbers)

    def _frame(self, found: list[Columns], rows: Rows) -> Any:
        """Columns for a label are keyed by its number, which here becomes its value."""
        named = {}
        for kind, label in found[0]:
            if not kind:
                name = self.coding[label or 0]
            else:
                name = (
                    kind
                    if label is None or len(self.coding) == 2
                    else f"{kind} [{self.coding[label]}]"
                )
                while name in self.coding:
                    name += "_"
            named[name] = np.concatenate([own[kind, label] for own in found])
        return rows.frame(named)


def _table(data: Any, survey: Survey | None) -> Any:
    if not isinstance(data, str | os.PathLike):
        return as_frame(data)
    from mrfisher.io.tables import read_table

    return read_table(data, (survey and survey.table.placement.id) or ())


def _on_plots(survey: Survey, outside: float) -> tuple[list[Family], list[Array]]:
    models, data = [], []
    for plot in survey.table.plots:
        design = {name: column[plot.span] for name, column in survey.table.design.items()}
        models.append(survey.build(plot.sites, design))
        data.append(plot.sites.in_shape(survey.responses[plot.span], outside))
    return models, data
