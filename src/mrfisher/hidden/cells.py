"""Spots and cells: rows of features with coordinates, on one slide or several."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfisher.data.frames import as_frame, column_named, is_frame
from mrfisher.graphs import Graph
from mrfisher.hidden.images import Image, on_graph
from mrfisher.hidden.segmentation import Segmentation
from mrfisher.runtime.arrays import Floats, Integers, starts

NEAREST = 6
_FEW_CELLS = 20
_FARTHEST = 4
"""A neighbour lies within so many times the usual distance, so that no edge spans a gap."""


class Cells:
    """`features` and `places` have the rows of all the slides, one slide after another."""

    def __init__(self, features: Any, coordinates: Any) -> None:
        are_names = not is_frame(coordinates) and all(isinstance(own, str) for own in coordinates)
        self.is_list = isinstance(features, list | tuple) and (
            is_frame(features[0]) if are_names else np.ndim(coordinates[0]) == 2
        )
        slides = list(features) if self.is_list else [features]
        given = coordinates if self.is_list and not are_names else [coordinates] * len(slides)
        if len(given) != len(slides):
            raise ValueError(f"There are {len(slides)} slides, but coordinates for {len(given)}.")
        columns = list(as_frame(slides[0]).columns) if is_frame(slides[0]) else None
        places = {str(name).casefold() for name in coordinates} if are_names else set()
        self.names = tuple(
            str(name) for name in columns or () if str(name).casefold() not in places
        )
        found = [
            _slide(own, where, are_names, columns) for own, where in zip(slides, given, strict=True)
        ]
        if len({(own.shape[1], where.shape[1]) for own, where in found}) > 1:
            raise ValueError("Every slide needs the same features, and as many coordinates.")
        self.features, self.places = map(np.vstack, zip(*found, strict=True))
        self._firsts = starts([len(own) for own, _ in found])

    def pairs(self, count: int) -> Integers:
        """Each cell with its nearest on the same slide."""
        from scipy.spatial import KDTree

        found = []
        for first, places in zip(
            self._firsts, np.split(self.places, self._firsts[1:-1]), strict=False
        ):
            nearest = range(1, min(count + 1, len(places)) + 1)
            distances, others = KDTree(places).query(places, nearest)
            rows = np.broadcast_to(np.arange(len(places))[:, None], others.shape)
            is_near = distances <= _FARTHEST * np.median(distances[:, -1])
            found.append(
                first
                + np.column_stack([rows.ravel(), others.ravel()])[
                    (is_near & (others != rows)).ravel()
                ]
            )
        return np.concatenate(found)

    def image(self, graph: Any, most_channels: int) -> Image:
        return on_graph(
            self.features,
            Graph(self.pairs(NEAREST), len(self.places)) if graph is None else graph,
            most_channels,
        )

    def placed(self, found: Segmentation) -> Segmentation:
        labels = np.split(found.labels, self._firsts[1:-1]) if self.is_list else found.labels
        return replace(
            found,
            labels=labels,
            features=self.names * (len(self.names) == found.means.shape[1]),
            _posterior=found._whole._replace(coordinates=self.places),
        )


def _slide(features: Any, coordinates: Any, are_names: bool, columns: Any) -> tuple[Floats, Floats]:
    if is_frame(features):
        frame = as_frame(features)
        frame = frame[[column_named(frame, name) for name in columns or frame.columns]]
        if are_names:
            names = [column_named(frame, name) for name in coordinates]
            coordinates, frame = frame[names], frame.drop(columns=names)
        if text := [name for name, own in frame.items() if own.dtype.kind not in "biuf"]:
            raise ValueError(f'The column "{text[0]}" holds text. Leave it out of the features.')
        for name, own in frame.items():
            is_rising = own.is_monotonic_increasing and own.is_unique and not (own % 1).any()
            if is_rising and len(own) > _FEW_CELLS:
                raise ValueError(f'The column "{name}" counts up, like an id. Leave it out (--id).')
        is_pandas = hasattr(coordinates, "iloc") and hasattr(features, "iloc")
        if is_pandas and not coordinates.index.equals(frame.index):
            raise ValueError("The features and the coordinates have different indexes: align them.")
        features = frame.to_numpy(float, na_value=np.nan)
    elif are_names:
        raise ValueError("Coordinates can be named only among the columns of a table.")
    values = np.asarray(features.toarray() if hasattr(features, "toarray") else features, float)
    places = np.asarray(coordinates, float)
    if places.ndim != 2 or places.shape[1] not in (2, 3) or len(places) != len(values):
        raise ValueError(
            f"{len(values):,} cells need as many rows of 2 or 3 coordinates, not {places.shape}."
        )
    if not np.isfinite(places).all():
        row = np.isfinite(places).all(axis=1).argmin() + 1
        raise ValueError(f"Some coordinates are missing, as in row {row}. Leave those cells out.")
    return values.reshape(len(values), -1), places
