"""From the files and flags of `segment` and `smooth` to their arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import mrfisher as mrf
from mrfisher.cli.options import column_names, matching_columns
from mrfisher.data.cells import NO_DATA_CODES
from mrfisher.data.frames import column_named
from mrfisher.data.placement import place_by_id
from mrfisher.data.rasters import Raster
from mrfisher.hidden.images import with_times_as_channels
from mrfisher.runtime.arrays import Integers


def parse_classes(text: str | None) -> int | range | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+)(?:[:-](\d+))?", text.strip())):
        raise ValueError(f"--classes needs a number, or a range such as 2:7, not {text!r}.")
    return range(int(found[1]), int(found[2]) + 1) if found[2] else int(found[1])


def read_chances(paths: Sequence[Path]) -> Raster:
    """With the classes on a last axis."""
    first, *others = map(mrf.read_image, paths)
    if not others:
        return with_times_as_channels(first)
    for other in others:
        first.require_aligned(other)
    layers = [own.measurements() for own in (first, *others)]
    if len({own.shape for own in layers}) > 1:
        raise ValueError("The files for the classes differ in shape.")
    return replace(first, values=np.stack(layers, axis=-1), has_channels=True, missing=None)


def features_on(
    edges: Path, path: Path, id: str | None, patterns: list[str] | None
) -> tuple[Any, mrf.Graph]:
    """A row for each node, and the graph of those nodes."""
    if id is None:
        raise ValueError("Say which column names the nodes, with --id.")
    graph, frame = mrf.read_graph(edges), mrf.read_table(path, text=id)
    graph, rows = place_by_id(frame, id, graph, np.ones(len(frame), bool))
    return _features(frame, path, [id], patterns).to_numpy(float)[rows], graph


class Slides:
    """Tables with a row for each spot or cell."""

    def __init__(
        self, paths: Sequence[Path], coordinates: list[str], id: str | None, patterns: Any
    ) -> None:
        self.features, self.coordinates, self._keys = [], [], {}
        for path in paths:
            frame = mrf.read_table(path, text=id or ())
            places = [column_named(frame, name) for name in column_names(coordinates, frame)]
            keys = [column_named(frame, id), *places] if id else places
            self.features.append(_features(frame, path, keys, patterns))
            self.coordinates.append(frame[places])
            self._keys[path] = frame[keys]
        if len(self._keys) < len(paths):
            raise ValueError("A slide's file is given twice.")
        if len(paths) == 1:
            self.features, self.coordinates = self.features[0], self.coordinates[0]

    def table(self, labels: Integers) -> dict[str, Any]:
        """Each row's slide, id and coordinates, with its label."""
        frames, columns = list(self._keys.values()), {}
        if len(frames) > 1:
            columns["slide"] = np.repeat(list(map(str, self._keys)), list(map(len, frames)))
        for place, name in enumerate(frames[0].columns):
            columns[name] = np.concatenate([own.iloc[:, place] for own in frames])
        return columns | {"label": labels}


def _features(frame: Any, path: Path, keys: list[Any], patterns: list[str] | None) -> Any:
    features = frame.drop(columns=[column_named(frame, key) for key in keys])
    if patterns:
        features = features[matching_columns(features, patterns)]
    if text := [name for name, column in features.items() if column.dtype.kind not in "biuf"]:
        raise ValueError(
            f'{path}: the column "{text[0]}" holds text. Correct it, or choose with --features.'
        )
    return features.mask(features.isin(NO_DATA_CODES))
