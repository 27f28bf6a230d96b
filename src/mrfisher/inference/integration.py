"""log Z of a large field, by thermodynamic integration (Gelman and Meng, 1998) from an exact one.

That field is this one cut into strips, which elimination can sum, or a torus cut open. Only the
factors across the cuts are then faded in, and their energy varies far less than the whole field's.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from mrfisher.exact.choice import without_sampling
from mrfisher.exact.offer import Declined
from mrfisher.graphs import Lattice
from mrfisher.graphs.tiles import strips_of
from mrfisher.inference.averages import GRACE
from mrfisher.inference.junction import JunctionTree
from mrfisher.inference.population import Annealer
from mrfisher.inference.reduction import Reduced
from mrfisher.inference.solver import Found
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.sampler import Block
from mrfisher.kernels.simd.numbers import CHAINS
from mrfisher.kernels.simd.sampler import LaneSampler
from mrfisher.mcmc.stopping import Estimate, Rounds
from mrfisher.models.features import Features
from mrfisher.models.field import Field
from mrfisher.models.model import Model
from mrfisher.models.quadrature import cell_integrals
from mrfisher.models.scatter import standard_error
from mrfisher.models.terms import Agreement, Count
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.errors import OutOfReachError, TooLargeError
from mrfisher.runtime.execution import Run

_CELLS_PER_SITE, _SECONDS_PER_SITE = 2500, 3e-5
"""What a table in the strips' elimination should hold, and the most that it may cost."""
_FIRST_CELLS, _MOST_CELLS, _FIRST_SWEEPS = 8, 128, 8
_CLUSTER_SPACING = 6
"""The energy across the cuts is mostly local, so few sweeps need the dearer cluster moves."""
_SETTLING = 0.125
"""The share of the sweeps at each power that only follow its change."""


class Integration:
    """Over the power of the cut factors. Half of the chains go down from 1, and half up from 0.

    Chains lag behind, so one way is too high and the other too low. Half the gap joins the error.
    """

    def __init__(self, field: Field, clusters: bool, run: Run) -> None:
        self._field, self._clusters, self._run = field, clusters, run
        self._spacing = _CLUSTER_SPACING
        width = max(math.log(_CELLS_PER_SITE, field.states) - 1, 1)
        self._known = (
            self._cut_open()
            or self._cut(strips_of(field.graph, width))
            or self._cut(field.graph.numbers)
            or 0.0
        )
        self._across = Annealer(
            replace(
                field,
                pairs=field.pairs[self._pairs],
                couplings=field.couplings[self._pairs],
                factors=field.factors.chosen(np.flatnonzero(self._factors)),
            )
        )

    def rounds(self, blocks: Sequence[Block], wanted: float, most_sweeps: float) -> Rounds[Found]:
        """`blocks` are in equilibrium. A round makes at most so many sweeps of each."""
        powers, sweeps = np.linspace(0, 1, _FIRST_CELLS + 1) ** 2, _FIRST_SWEEPS
        while True:
            tasks = [(b, i % 2 == 0, self._run.new_seed()) for i, b in enumerate(blocks)]
            found = self._run.spread(partial(self._pass, powers, sweeps), tasks, "Integrating")
            # (ways, blocks, powers, sweeps, chains)
            energies = np.array([found[::2], found[1::2]])
            means, slopes = energies.mean(axis=3), energies.var(axis=(1, 3, 4)).mean(axis=0)
            by_chain = means.transpose(0, 1, 3, 2).reshape(2, -1, len(powers))
            fine, coarse = (
                cell_integrals(powers[::n], by_chain[..., ::n], slopes[::n]).sum(axis=-1)
                for n in (1, 2)
            )
            noise = math.hypot(*standard_error(fine.T)) / 2
            lag = _excess(np.subtract(*fine.mean(axis=1)) / 2, noise)
            gaps = (fine - coarse).ravel()
            roughness = _excess(gaps.mean(), float(standard_error(gaps))) / 2
            error = math.hypot(noise, lag, roughness)
            value = Found(self._known + fine.mean(), error, "estimate")
            growth = yield Estimate(value, error / wanted)
            cells, work = len(powers) - 1, len(powers) * sweeps
            if (growth := min(max(1.15 * growth, 2), most_sweeps / work)) < 1.5:
                return
            self._spacing = 1 if lag > 2 * noise else self._spacing
            if cells < _MOST_CELLS and (cells == _FIRST_CELLS or roughness > noise):
                cells *= 2
            powers = _evenly(powers, by_chain.mean(axis=(0, 1)), cells)
            sweeps = max(math.ceil(growth * work / len(powers)), _FIRST_SWEEPS)

    def _cut_open(self) -> float | None:
        """Mark the edges that close a uniform torus. Corner transfer gives log Z without them."""
        field, lattice = self._field, self._field.graph
        if not (isinstance(lattice, Lattice) and lattice.mask is None and any(lattice.periodic)):
            return None
        own, couplings = field.unary[0], field.couplings
        is_uniform = (
            np.isfinite(own).all()
            and (field.unary == own).all()
            and (couplings == couplings[:1]).all()
        )
        if field.factors.size or not (is_uniform and np.array_equal(field.pairs, lattice.edges)):
            return None
        free, labels = Lattice(lattice.shape, offsets=lattice.offsets), np.flatnonzero(own - own[0])
        model = Model(free, field.states, [Agreement(), *map(Count, labels.tolist())])
        theta = np.append(couplings[0], own[labels] - own[0])
        try:
            found = without_sampling(model, theta, 0.01, "corner-transfer", 1, self._run, 4)
        except OutOfReachError:
            return None
        steps = np.diff(np.unravel_index(field.pairs, lattice.shape), axis=2)[..., 0]
        self._pairs, self._factors = (abs(steps) > 1).any(axis=0), np.zeros(0, bool)
        return (found.log_c or 0) + own[0] * lattice.size

    def _cut(self, tile_of: Integers) -> float | None:
        """Mark the factors that join tiles. Gives log Z without them, unless that is dear."""
        field, factors = self._field, self._field.factors
        self._pairs = np.not_equal(*tile_of[field.pairs].T)
        is_apart = tile_of[factors.site] != tile_of[factors.site[factors.start[factors.owner]]]
        self._factors = np.bincount(factors.owner, is_apart, factors.size) > 0
        if self._pairs.all() and self._factors.all():
            return float(logsumexp(field.unary, axis=1).sum())
        within = replace(
            field,
            pairs=field.pairs[~self._pairs],
            couplings=field.couplings[~self._pairs],
            factors=factors.chosen(np.flatnonzero(~self._factors)),
        )
        with suppress(Declined, TooLargeError):
            tree = JunctionTree(Reduced(within), self._run, False, 0.1)
            if tree.seconds < _SECONDS_PER_SITE * field.graph.size:
                return tree.log_z().value
        return None

    def _sampler(self, power: float) -> LaneSampler:
        field = self._field
        weights = field.factors.weight * np.where(self._factors, power, 1)
        faded = replace(
            field,
            couplings=field.couplings * np.where(self._pairs, power, 1),
            factors=field.factors._replace(weight=weights),
        )
        cut = self._across.field
        energy = Features("agreement", cut.pairs, np.eye(field.states)[None], cut.couplings)
        return LaneSampler(faded, columns_of([energy], 1), True, self._clusters)

    def _pass(
        self, powers: Floats, sweeps: int, task: tuple[Block, bool, np.random.SeedSequence]
    ) -> Floats:
        """The (powers, sweeps, chains) energies of the cut factors."""
        block, goes_down, seed = task
        sampler, series = self._sampler(0), []
        # The way up starts afresh, so that strips which are frozen show as a gap between the ways.
        own = sampler.start(seed, np.full(CHAINS, -1))
        if goes_down:
            own.labels[:] = block.labels
        else:
            self._energies(sampler, own, 2 * sweeps)
        for power in powers[:: -1 if goes_down else 1]:
            energies = self._energies(self._sampler(power), own, sweeps)
            series.append(energies[math.ceil(_SETTLING * sweeps) :])
        return np.array(series[:: -1 if goes_down else 1])

    def _energies(self, sampler: LaneSampler, block: Block, sweeps: int) -> list[Floats]:
        energies = []
        for sweep in range(sweeps):
            self._run.budget.require("while integrating", GRACE)
            move = sampler.advance_locally if sweep % self._spacing else sampler.advance
            coupled = move(block, 1)[0, 0]
            energies.append(self._across.energy(block) if self._factors.any() else coupled)
        return energies


def _excess(value: float, noise: float) -> float:
    """What noise does not explain of a value's size."""
    return math.sqrt(max(value**2 - noise**2, 0))


def _evenly(powers: Floats, energies: Floats, cells: int) -> Floats:
    """New powers at equal steps of thermodynamic length, which makes the error least."""
    lengths = np.sqrt(np.diff(powers) * abs(np.diff(energies)))
    lengths = np.append(0, np.cumsum(lengths + 0.1 * lengths.mean() + 1e-12))
    return np.interp(np.linspace(0, lengths[-1], cells + 1), lengths, powers)
