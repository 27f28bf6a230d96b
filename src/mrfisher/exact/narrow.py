"""Elimination's offer, after a glance at the lattice that needs no compiled code."""

import itertools
import math

import numpy as np

from mrfisher.exact.offer import Offer, Outbid
from mrfisher.graphs import Lattice
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Floats


def offer_narrow_elimination(model: Model, theta: Floats, rtol: float, rival: float) -> Offer:
    if _least_seconds(model) > min(rival, 1e4):
        raise Outbid("needs a narrower field")
    from mrfisher.exact.elimination.engine import offer_elimination

    return offer_elimination(model, theta, rival)


def _least_seconds(model: Model) -> float:
    """A quick lower limit on a lattice: some table must span the cross-section of any solid box."""
    lattice = model.graph
    if not isinstance(lattice, Lattice) or model.base:
        return 0.0
    offsets = {o for t in model.terms if isinstance(t, Agreement) for o in t.offsets_on(lattice)}
    linked = [tuple(unit) in offsets for unit in np.eye(len(lattice.shape), dtype=int).tolist()]
    sides = sorted(itertools.compress(lattice.solid_box(), linked))
    # Slanting cuts through a box of three or more dimensions are up to a quarter smaller.
    width = math.prod(sides[:-1]) * (1 if len(sides) < 3 else 0.75)
    return 5e-7 * lattice.size + 2e-9 * max(sides, default=1) * model.states ** min(width, 100.0)
