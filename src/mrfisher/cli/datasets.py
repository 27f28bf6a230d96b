"""From the files and flags of `mrfisher fit` to a model with its data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import mrfisher as mrf
from mrfisher.cli.options import DataFlags, ModelFlags, parse_shape
from mrfisher.cli.tables import (
    coordinates_in,
    from_long_table,
    from_wide_table,
)
from mrfisher.data.labels import encode_present, is_missing, thresholded
from mrfisher.data.rasters import Raster
from mrfisher.graphs.sites import counted
from mrfisher.io.rasters import read_array_or_table, read_mask_raster, require_raster
from mrfisher.io.sources import Source
from mrfisher.runtime.arrays import Array, Booleans, starts


def load_dataset(paths: list[Path], flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    if data.gaussian and not data.network:
        raise ValueError("--gaussian goes with --network. For a Gaussian field, use --car.")
    if data.coordinates or data.network or data.formula or data.groups or flags.graph:
        first = mrf.read_table(paths[0], text=data.id or ())
    else:
        words: Any = {} if flags.is_measured else None
        first = read_array_or_table(Source.of(paths[0]), words)
        if isinstance(first, Raster) or not coordinates_in(first):
            found = [first, *(read_array_or_table(Source.of(path), words) for path in paths[1:])]
            return _from_rasters(list(map(require_raster, found, paths, strict=True)), flags, data)
    if len(paths) > 1:
        raise ValueError("Give one table. Only images and matrices can come in several files.")
    return (from_wide_table if data.network else from_long_table)(first, flags, data)


def _from_rasters(rasters: list[Raster], flags: ModelFlags, data: DataFlags) -> mrf.Dataset:
    stacks = [_fields_in(raster, flags.is_measured, data) for raster in rasters]
    if len({values.shape[1:] for values, _ in stacks}) > 1:
        flags.refuse("fields of different shapes", "shape", "mask", "matrices")
        apart = [
            _on_lattice([raster], [own], flags, data)
            for raster, own in zip(rasters, stacks, strict=True)
        ]
    else:
        apart = [_on_lattice(rasters, stacks, flags, data)]
    notes = tuple(note for _, _, own in apart for note in own)
    if flags.matrices:
        model, values = flags.model(), apart[0][1]
        fits = values.size == model.graph.size or values.shape[-1] == model.graph.size
        return mrf.Dataset(model, values.reshape(-1, *model.graph.shape) if fits else values, ())
    coding: tuple[str, ...] = ()
    if flags.is_gaussian:
        parts = [(flags.gaussian_on(lattice), values) for lattice, values, _ in apart]
    elif flags.is_measured:
        states = flags.states or 2
        parts = [(flags.with_noise(flags.model_on(on, states)), values) for on, values, _ in apart]
    else:
        on_sites = [lattice.on_sites(values) for lattice, values, _ in apart]
        flat = np.concatenate([own.ravel() for own in on_sites])
        labels, coding = encode_present(
            flat, is_missing(flat, data.labels), flags.states, data.labels
        )
        each = np.split(labels, starts([own.size for own in on_sites])[1:-1])
        parts = [
            (
                flags.with_noise(flags.model_on(lattice, len(coding))),
                lattice.in_shape(own.reshape(-1, lattice.size)),
            )
            for (lattice, _, _), own in zip(apart, each, strict=True)
        ]
    if len(parts) == 1:
        return mrf.Dataset(*parts[0], coding, notes)
    return mrf.Dataset(
        mrf.pooled(model for model, _ in parts), [own for _, own in parts], coding, notes
    )


def _on_lattice(
    rasters: list[Raster], stacks: list[tuple[Array, Booleans]], flags: ModelFlags, data: DataFlags
) -> tuple[Any, Array, tuple[str, ...]]:
    """For fields of one shape: their lattice, their values, and any notes."""
    values, opaque = map(np.concatenate, zip(*stacks, strict=True))
    if flags.matrices:
        return None, values, ()
    inside = opaque.all(axis=0)
    if flags.shape and tuple(parse_shape(flags.shape)) != inside.shape:
        raise ValueError(
            f"The data have shape {inside.shape}, not {flags.shape}. For a stack, add --stack."
        )
    if flags.mask:
        mask = read_mask_raster(flags.mask)
        for raster in rasters:
            raster.require_aligned(mask)
        if (cells := mask.mask()).shape != inside.shape:
            raise ValueError(f"The mask has shape {cells.shape}, but the data have {inside.shape}.")
        inside &= cells
    if data.threshold is not None:
        values = thresholded(values, data.threshold, data.listed_values, data.drop_missing)
    seen = values[:, inside]
    gaps = np.isnan(seen) if flags.is_measured else is_missing(seen, data.labels)
    gaps = gaps.any(axis=0) & data.drop_missing
    inside[inside.nonzero()] = ~gaps
    lattice = mrf.Lattice(mask=inside, **flags.lattice_options)
    notes = (f"Left out {counted(int(gaps.sum()), 'missing cell')}.",) if gaps.any() else ()
    return lattice, values, notes


def _fields_in(raster: Raster, is_measured: bool, data: DataFlags) -> tuple[Array, Booleans]:
    """A file's independent fields along the first axis, and which of their cells are opaque."""
    if raster.is_series and not data.stack:
        raise ValueError(
            f"{raster.source} holds a series of {raster.shape[0]} images. To fit them as "
            "independent fields, add --stack."
        )
    if is_measured:
        values = raster.measurements()
    else:
        values = replace(raster, is_lossy=raster.is_lossy and data.threshold is None).labels()
    opaque = np.ones(values.shape, bool) if raster.outside is None else ~raster.outside
    while values.ndim > 2 and len(values) == 1 and not data.stack:
        values, opaque = values[0], opaque[0]
    if data.stack and values.ndim < 2:
        raise ValueError(f"{raster.source} has one axis, so it is no stack.")
    return (values, opaque) if data.stack else (values[None], opaque[None])
