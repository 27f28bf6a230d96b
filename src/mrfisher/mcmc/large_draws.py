"""A few draws of a large Potts lattice, from just two chains.

Many chains would each pay for a burn-in. But a large field's energy varies so little that two
chains, from order and from disorder, show when they meet.
"""

import math
from collections.abc import Iterator

import numpy as np

from mrfisher.graphs import Lattice
from mrfisher.graphs.lattice import Offset
from mrfisher.kernels.simd.strips import OUTSIDE, Strips
from mrfisher.kernels.simd.swendsen_wang import MAX_SITES
from mrfisher.models.model import Model
from mrfisher.models.terms import Agreement
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_LEAST_SITES, _MOST_DRAWS = 2**16, 4
_LEAST_SHARE_INSIDE = 0.25
_MEETINGS_APART = 2
"""When the chains meet, their gap has fallen from tens of deviations to about one. It falls
exponentially by then, so twice as long again leaves a few hundredths."""
_MARGIN = 1.4
"""A chain can first reach the level of the meeting early, by chance."""
_MOST_SWEEPS = 4096
"""Chains that have not met by then may be in two phases, which the usual driver can tell."""


def strips_for(model: Model, theta: Floats, size: int) -> Strips | None:
    """None unless the field is large, the draws few, and all the terms attracting Agreements."""
    lattice = model.graph
    if not (isinstance(lattice, Lattice) and lattice.size >= _LEAST_SITES and size <= _MOST_DRAWS):
        return None
    cells, couplings = np.prod(lattice.shape), dict[Offset, float]()
    is_compact = _LEAST_SHARE_INSIDE * cells <= lattice.size and cells < MAX_SITES
    if model.base or model.states >= OUTSIDE or not is_compact or lattice.shape[0] < 32:
        return None
    for term, coupling in zip(model.terms, theta, strict=False):
        if not (isinstance(term, Agreement) and term.weights is None and coupling > 0):
            return None
        for offset in term.offsets_on(lattice):
            couplings[offset] = couplings.get(offset, 0) + coupling
    # On a torus as short as two steps, some pairs would be listed twice.
    if not couplings or ((2 * np.abs([*couplings]) >= lattice.shape) & lattice.periodic).any():
        return None
    require_memory(24.0 * cells, f"Sampling on {lattice.describe()}")
    return Strips(lattice, model.states, couplings)


def large_draws(strips: Strips, run: Run) -> Iterator[Integers]:
    """(1, sites) draws, until time runs out. There are none if the chains never meet."""
    chains = [strips.start(run.new_seed(), is_ordered) for is_ordered in (True, False)]
    energies = []
    for _ in range(_MOST_SWEEPS):
        run.budget.require("before the chains from order and from disorder had met")
        progress.report("Burning in (swendsen-wang)")
        ordered, disordered = run.threads.map(strips.sweep, chains)
        energies.append(ordered)
        if ordered <= disordered:
            break
    else:
        return
    # In an ordered field the chain that is kept settles long before the other has coarsened.
    settled = 1 + int(np.argmax(np.array(energies) <= ordered))
    own = min(math.ceil(_MARGIN * settled), len(energies))
    sweeps = (1 + _MEETINGS_APART) * own - len(energies)
    while True:
        for _ in range(sweeps):
            if run.budget.left <= 0:
                return
            strips.sweep(chains[0])
        yield strips.labels(chains[0])[None]
        sweeps = _MEETINGS_APART * len(energies)
