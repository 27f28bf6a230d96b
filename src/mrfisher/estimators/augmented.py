"""Posterior draws when labels are unseen, by data augmentation (Tanner and Wong, 1987).

Each chain draws the labels, then the emission's parameters, then the field's. The last step needs
a simulation, as if those labels had been seen.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mrfisher.estimators import acceptance
from mrfisher.estimators.model_data import DiscreteData
from mrfisher.estimators.posterior import CHAINS, Walk
from mrfisher.kernels.columns import columns_of
from mrfisher.models.emission import Linear, is_seen
from mrfisher.models.exponential_emission import ExponentialEmission
from mrfisher.models.links import Link
from mrfisher.models.priors import Prior
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers
from mrfisher.runtime.execution import Run
from mrfisher.runtime.resources import require_memory

_FIRST_SWEEPS, _SWEEPS, _MOVES_IF_NOISY = 40, 4, 3
_RULED_OUT, _LEAST_LOG = -300.0, -1e4
_MEMORIES = np.array([0, 0, 0.6, 0.95])
"""How much of the old ψ a proposal keeps. Short steps serve where its law is far from normal."""


class Unseen:
    """One data set's labels in each chain, from a `first` guess. `center` is a likely θ."""

    def __init__(
        self, data: DiscreteData, link: Link, first: Integers, center: Floats, run: Run
    ) -> None:
        from mrfisher.kernels.simd.varying import VaryingSampler

        field, count = data.field, len(data.values)
        require_memory(24.0 * CHAINS * field.states * first.size, "Drawing the unseen labels")
        self._link, self._size, self._states = link, len(field.names), field.states
        self._values = data.values.reshape(first.size, -1).astype(float)
        self._emission = data.emission.scaled_to(self._values[is_seen(self._values)])
        self.where = link.where[len(link.where) - len(self._emission.names(field.states)) :]
        self._psi = center[self.where]
        columns = columns_of((whole := field.repeated(count)).features, 1)
        self._sampler, self._order = VaryingSampler(whole, columns, False), columns.orbit[0]
        self._chains = np.arange(CHAINS).reshape(-1, self._sampler.chains)
        self._blocks = [self._sampler.start(run.new_seed(), 0 * own) for own in self._chains]
        self.labels = np.tile(first.astype(np.uint8), (CHAINS, 1, 1))
        for block, own in zip(self._blocks, self._chains, strict=True):
            block.labels[:] = self._sampler.pack(self.labels[own].reshape(len(own), -1))
        logs = data.potentials(self._values, link.own(center), self._emission).T
        self.logs: Array = np.tile(logs.clip(_LEAST_LOG), (CHAINS, 1, 1))

    def redraw(self, thetas: Floats, sweeps: int) -> Floats:
        """Each chain's new Φ, as a gradient in all the parameters."""
        own, totals = self._link.own(thetas.T).T, np.zeros((CHAINS, self._size + len(self.where)))
        for block, chains in zip(self._blocks, self._chains, strict=True):
            logs = self.logs[chains]
            evidence = (
                (logs - logs.max(axis=1, keepdims=True)).clip(_RULED_OUT).astype(np.float32).T
            )
            found = self._sampler.advance_at(block, own[chains, : self._size], sweeps, evidence)
            totals[chains, : self._size] = found[:, self._order]
            self.labels[chains] = block.labels.T.reshape(len(chains), *self.labels.shape[1:])
        return self._link.vector(totals)

    def allows(self, thetas: Floats) -> Booleans:
        """Whether each row's ψ is valid, and keeps the classes in their order."""
        emission, states = self._emission, self._states
        order, (low, high) = emission.class_order(self._psi, states), emission.limits(states)
        return np.array(
            [
                ((low < psi) & (psi < high)).all()
                and emission.is_valid(psi, states)
                and (emission.class_order(psi, states) == order).all()
                for psi in thetas[:, self.where]
            ]
        )

    def logs_at(self, thetas: Floats) -> Array:
        """(chains, K, sites) log-densities, up to a constant."""
        emission, each = self._emission, thetas[:, self.where]
        if isinstance(emission, ExponentialEmission):
            return np.array([emission.natural(psi, self._states) for psi in each]) @ self._features
        logs = [emission.log_densities(self._values, psi, self._states) for psi in each]
        return np.maximum(logs, _LEAST_LOG)

    @cached_property
    def _linear(self) -> Linear:
        return self._emission.linear(self._psi, self._states)

    @cached_property
    def _features(self) -> Floats:
        return np.nan_to_num(self._linear.features(self._values)[: self._linear.slopes.shape[2]])

    def total(self, logs: Array) -> Floats:
        """Each chain's log-density of the data, given its labels."""
        labels = self.labels.reshape(CHAINS, 1, -1)
        return np.where(labels == np.arange(self._states)[:, None], logs, 0).sum(axis=(1, 2))

    def information(self) -> Floats:
        """On ψ, if the labels were seen."""
        seen = self.labels.reshape(CHAINS, -1)[:, is_seen(self._values)]
        counts = np.bincount(seen.ravel(), minlength=self._states) / CHAINS
        information = self._emission.information(self._psi, counts + 0.5)
        return Link(self.where, self._link.size).matrix(information)

    def scores(self) -> Floats:
        """Each chain's gradient in ψ at the centre, given its labels."""
        labels = self.labels.reshape(CHAINS, -1)
        sums = [(labels == label) @ self._features.T for label in range(self._states)]
        return Link(self.where, self._link.size).vector(
            np.einsum("kcd,pkd->cp", sums, self._linear.slopes)
        )


class AugmentedWalk(Walk):
    """`simulator` also takes the labels to start from. `covariance` is roughly the posterior's."""

    def __init__(
        self,
        method: str,
        prior: Prior,
        simulator: Any,
        unseen: Sequence[Unseen],
        centers: Floats,
        covariance: Floats,
        run: Run,
    ) -> None:
        self._method, self._unseen, self._center = method, unseen, centers[0]
        self._noisy = [own for own in unseen if len(own.where)]
        super().__init__(
            acceptance.exchange, prior, simulator, 0 * centers[0], centers, covariance, run
        )
        self._simulator = _FromLabels(simulator, unseen)
        for own in self._noisy:
            self.theta = np.where(own.allows(self.theta)[:, None], self.theta, centers)
        for own in self._noisy:
            own.logs = own.logs_at(self.theta)
        self._log_prior = prior.log_density(self.theta)
        self._redraw(_FIRST_SWEEPS)
        # Given the labels, the posterior is narrower, and θ and ψ are independent.
        self._psi = np.unique(np.concatenate([own.where for own in unseen]))
        field = np.setdiff1d(np.arange(len(covariance)), self._psi)
        draws = [self._simulator(prior.inside(centers)) for _ in range(6 + len(field) // 2)]
        information = np.diag(prior.precision) + np.cov(np.vstack(draws).T)
        information += (
            sum(own.information() for own in self._noisy) + np.linalg.inv(covariance) / 20
        )
        self._covariance = np.zeros_like(covariance)
        self._covariance[np.ix_(field, field)] = np.linalg.inv(information[np.ix_(field, field)])
        self._root = (
            np.eye(len(covariance))[:, field]
            @ np.linalg.cholesky(self._covariance[np.ix_(field, field)])
            @ np.eye(len(covariance))[field]
        )
        self._stride = 1.7 / math.sqrt(len(field))
        self._psi_covariance = np.linalg.inv(information[np.ix_(self._psi, self._psi)])

    def _redraw(self, sweeps: int) -> None:
        self._seen = np.sum([own.redraw(self.theta, sweeps) for own in self._unseen], axis=0)

    def _step(self) -> None:
        self._redraw(_SWEEPS)
        if self._noisy:
            self._move_psi()
        for _ in range(_MOVES_IF_NOISY if self._noisy else 1):
            self._move_field()

    def _move_field(self) -> None:
        if self._method == "exchange":
            self._move(acceptance.exchange)
            return
        # A fixed guess would suit few of the labels. One midway between θ and its proposal keeps
        # the move symmetric, and whether its auxiliary field is kept does not depend on θ.
        guess = self.theta + self._stride * self._noise() / math.sqrt(2)
        rule = acceptance.rule_for(self._method, guess, self._covariance, self._seen, None)
        self._gap = self._seen - self._simulator(guess)
        is_kept = self._accepts(rule(guess, 0 * self._gap, guess, self._gap))
        proposal = guess + self._stride * self._noise() / math.sqrt(2)
        self._move(lambda *move: np.where(is_kept, rule(*move), -np.inf), proposal)

    def _move_psi(self) -> None:
        """Metropolis, with a proposal that would be exact if the likelihood were normal."""
        psi, root = self._psi, 1.1 * np.linalg.cholesky(self._psi_covariance)
        scores = np.sum([own.scores() for own in self._noisy], axis=0)[:, psi]
        tops = self._center[psi] + scores @ self._psi_covariance
        old = np.linalg.solve(root, (self.theta[:, psi] - tops).T).T
        memory = self._random.choice(_MEMORIES, (CHAINS, 1))
        new = memory * old + np.sqrt(1 - memory**2) * self._random.normal(size=old.shape)
        proposal = self.theta.copy()
        proposal[:, psi] = tops + new @ root.T
        is_allowed = np.all([own.allows(proposal) for own in self._noisy], axis=0)
        proposal = np.where(is_allowed[:, None], proposal, self.theta)
        logs, log_prior = (
            [own.logs_at(proposal) for own in self._noisy],
            self._prior.log_density(proposal),
        )
        log_ratio = log_prior - self._log_prior + (new**2 - old**2).sum(axis=1) / 2
        for own, fresh in zip(self._noisy, logs, strict=True):
            log_ratio += own.total(fresh) - own.total(own.logs)
        moves = self._accepts(log_ratio)
        self.theta = np.where(moves[:, None], proposal, self.theta)
        self._log_prior = np.where(moves, log_prior, self._log_prior)
        for own, fresh in zip(self._noisy, logs, strict=True):
            own.logs[moves] = fresh[moves]


class _FromLabels:
    def __init__(self, simulator: Any, unseen: Sequence[Unseen]) -> None:
        self._simulator, self._unseen = simulator, unseen
        self.step_seconds = simulator.step_seconds

    def __call__(self, thetas: Floats) -> Floats:
        return self._simulator(thetas, [own.labels for own in self._unseen])
