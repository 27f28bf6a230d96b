"""The Gibbs sweep for any field: each site draws a label given all the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrfisher.graphs.adjacency import adjacency, color_classes
from mrfisher.kernels.simd.numbers import draw_bit, draw_label, floats, integers
from mrfisher.kernels.simd.palette import Palette, in_lanes
from mrfisher.models.field import Field
from mrfisher.runtime.arrays import Array, Integers, starts
from mrfisher.runtime.jit import inline
from mrfisher.runtime.vectors import Pointer, convert, gather, reinterpret, scalars, scratch, where

_LARGEST_POTENTIAL = 1e30


class Neighborhoods(NamedTuple):
    """What each site's conditional distribution depends on.

    Site i has the couplings from `link_start[i]` to `link_start[i + 1]`, and likewise its seats in
    factors. A seat is one place in one factor's scope; the seats of factor f are consecutive.

    Attributes:
        seats: For each site in turn, its seats.
        factors: For each seat, its factor's first seat, arity, and offset in `tables`.
        seat_site, seat_stride, seat_weight: For each seat.
    """

    visits: Integers
    unary: Array | Palette
    link_start: Integers
    neighbor: Integers
    coupling: Array | Palette
    seat_start: Integers
    seats: Integers
    factors: Integers
    seat_site: Integers
    seat_stride: Integers
    seat_weight: Array | Palette
    tables: Array


def neighborhoods(field: Field) -> Neighborhoods:
    size = field.graph.size
    links = adjacency(field.pairs, size)
    # Single precision is finest near 0.
    factors, owner = field.factors.lowered()[0], field.factors.owner
    # A state that a site lacks reads past its table, and `unary` rules it out.
    padding = np.zeros(field.states * factors.stride.max(initial=0))
    return Neighborhoods(
        np.argsort(color_classes(links), kind="stable").astype(np.int32),
        single_precision(field.unary - field.unary.max(axis=1, keepdims=True)),
        links.start,
        links.neighbor,
        single_precision(field.couplings)[links.edge],
        starts(np.bincount(factors.site, minlength=size)),
        np.argsort(factors.site, kind="stable"),
        np.column_stack([factors.start[owner], factors.arity[owner], factors.table_at[owner]]),
        factors.site.astype(np.int32),
        factors.stride.astype(np.int32),
        single_precision(factors.weight[owner]),
        single_precision(np.concatenate([factors.tables, padding])),
    )


def single_precision(values: Array) -> Array:
    if values.size and abs(values).max(where=values > -np.inf, initial=0) > _LARGEST_POTENTIAL:
        raise ValueError(f"theta times the weights passes {_LARGEST_POTENTIAL:g}: rescale them.")
    return values.astype(np.float32)


def gibbs_sweep_for(states: int) -> Callable[[Pointer, Pointer, Neighborhoods], None]:
    """The sweep, with the number of states as a constant."""

    @inline
    def gibbs_sweep(labels: Pointer, streams: Pointer, near: Neighborhoods) -> None:
        energies = scratch(states, floats(0.0))
        for site in near.visits:
            if states == 2:
                _add_signed_couplings(energies, labels, near, site)
            else:
                add_couplings(energies, states, labels, near, site)
            add_factors(energies, states, labels, near, site)
            drawn = (
                draw_bit(energies, streams)
                if states == 2
                else draw_label(energies, states, streams)
            )
            labels[site] = convert(drawn, np.uint8)

    return gibbs_sweep


@inline
def add_couplings(
    energies: Pointer, states: int, labels: Pointer, near: Neighborhoods, site: int
) -> None:
    """Set each label's energy to the site's own potential plus its couplings."""
    for label in range(states):
        energies[label] = in_lanes(near.unary, site * states + label)
    for link in range(scalars(near.link_start)[site], scalars(near.link_start)[site + 1]):
        other = convert(labels[scalars(near.neighbor)[link]], np.int32)
        coupling = in_lanes(near.coupling, link)
        for label in range(states):
            energies[label] += where(other == label, coupling, floats(0.0))


@inline
def _add_signed_couplings(
    energies: Pointer, labels: Pointer, near: Neighborhoods, site: int
) -> None:
    """With two states only the difference counts, and a label is a sign bit."""
    energies[0], energies[1] = in_lanes(near.unary, 2 * site), in_lanes(near.unary, 2 * site + 1)
    for link in range(scalars(near.link_start)[site], scalars(near.link_start)[site + 1]):
        sign = convert(labels[scalars(near.neighbor)[link]], np.int32) << 31
        energies[0] += reinterpret(
            reinterpret(in_lanes(near.coupling, link), np.int32) ^ sign, np.float32
        )


@inline
def add_factors(
    energies: Pointer, states: int, labels: Pointer, near: Neighborhoods, site: int
) -> None:
    factors, stride = scalars(near.factors), scalars(near.seat_stride)
    for entry in range(scalars(near.seat_start)[site], scalars(near.seat_start)[site + 1]):
        own = scalars(near.seats)[entry]
        cell = integers(factors[3 * own + 2])
        for seat in range(factors[3 * own], factors[3 * own] + factors[3 * own + 1]):
            if seat != own:
                cell += convert(labels[scalars(near.seat_site)[seat]], np.int32) * stride[seat]
        for label in range(states):
            value = gather(scalars(near.tables), cell + label * stride[own])
            energies[label] += value * in_lanes(near.seat_weight, own)
