"""A new sampler, engine, estimator or noise law needs only its own code and a registration."""

import numpy as np
import pytest
from oracles import enumerated, errors_apart
from scipy import stats
from scipy.special import softmax

import mrfisher as mrf
from mrfisher.estimators.fit import METHODS, on_labels
from mrfisher.exact.choice import ENGINES
from mrfisher.exact.offer import Declined, Offer
from mrfisher.kernels.sampler import Block, Sampler
from mrfisher.mcmc.choice import SAMPLERS
from mrfisher.mcmc.demand import SamplerOffer
from mrfisher.models.moments import Moments

MODEL = mrf.potts(mrf.Graph([(0, 1), (1, 2), (2, 0), (2, 3)]), 3)


class Inversion(Sampler):
    """Independent draws from a list of all the labellings, so their start does not matter."""

    name, chains, sweep_cost, block_bytes, is_symmetric = "inversion", 64, 1.0, 0, False

    def __init__(self, job, theta):
        self.states = np.array(list(np.ndindex(*[job.model.states] * job.model.graph.size)))
        self.columns = np.hstack([part.evaluate(self.states) for part in job.columns.features])
        self.chances = softmax(self.columns[:, job.columns.orbit[0]] @ theta)

    def start(self, seed, first_labels):
        return Block(np.zeros(self.chains, int), np.append(seed.generate_state(1), 0))

    def advance(self, block, sweeps):
        """`streams` holds a seed and the number of sweeps so far."""
        series = np.empty((sweeps, self.columns.shape[1], self.chains))
        for row in series:
            random = np.random.default_rng(block.streams)
            block.labels[:] = random.choice(len(self.states), self.chains, p=self.chances)
            block.streams[1] += 1
            row[:] = self.columns[block.labels].T
        return series

    def labels(self, block, chains):
        return self.states[block.labels[:chains]]


def offer_inversion(job, theta, moves, demand):
    if job.model.graph.size > 6 or moves != "local" or job.method != "monte-carlo":
        return None
    return SamplerOffer(Inversion.sweep_cost, Inversion.chains, lambda: Inversion(job, theta))


def test_a_new_sampler():
    SAMPLERS.append(offer_inversion)
    try:
        found = mrf.bound(MODEL, 0.7, "monte-carlo", seed=0)
    finally:
        SAMPLERS.pop()
    assert found.method == "inversion" and errors_apart(found, enumerated(MODEL, 0.7).fisher) < 4


def offer_independence(model, theta, rtol, rival):
    """At θ = 0, each edge of a Potts field agrees with chance 1 / K, and any two independently."""
    if theta.any():
        raise Declined("needs θ = 0")
    share, edges = 1 / model.states, np.array([len(model.graph.edges)])
    log_c, variance = model.graph.size * np.log(model.states), edges * share * (1 - share)
    return Offer(
        0, lambda *_: Moments.computed("independence", log_c, edges * share, variance[None])
    )


def test_a_new_engine(monkeypatch):
    monkeypatch.setitem(ENGINES, "independence", offer_independence)
    found = mrf.bound(MODEL, 0, "independence")
    assert found.fisher == pytest.approx(enumerated(MODEL, 0).fisher)
    assert mrf.bound(mrf.potts(mrf.Lattice((9, 9, 9)), 3), 0).method == "independence"
    with pytest.raises(mrf.OutOfReachError, match="independence needs θ = 0"):
        mrf.bound(MODEL, 0.1, "independence")


def by_log_odds(fitting, options):
    """On a chain, the edges agree independently."""
    edges = len(fitting.model.graph.edges)
    share = fitting.statistics.mean(axis=0) / edges
    variance = 1 / (edges * len(fitting.statistics) * share * (1 - share))
    return fitting.result("log-odds", "counting", np.log(share / (1 - share)), variance[None])


def test_a_new_estimator(monkeypatch):
    monkeypatch.setitem(METHODS, "log-odds", on_labels(by_log_odds))
    chain = mrf.ising(mrf.Lattice(200))
    data = mrf.sample(chain, 0.5, seed=0)
    assert mrf.fit(chain, data, "log-odds").theta == pytest.approx(mrf.fit(chain, data).theta)
    new, old = mrf.efficiency(chain, [0.5], ["log-odds", "mle"], 40, seed=0).rows
    assert new["variance"] == pytest.approx(old["variance"], rel=0.01)
    with pytest.raises(ValueError, match="penalty goes with method mle or pseudolikelihood"):
        mrf.fit(chain, data, "log-odds", penalty=1)


class Exponential(mrf.Emission):
    parameters = {"mean": (0, np.inf)}  # noqa: RUF012

    def law(self, mean):
        return stats.expon(scale=mean)


def test_a_new_noise_law():
    hidden, theta = mrf.Hidden(mrf.ising(mrf.Lattice((40, 40))), Exponential()), [0.7, 1, 12]
    bound = mrf.bound(hidden, theta, rtol=0.05, seed=0)
    result = mrf.fit(hidden, mrf.sample(hidden, theta, seed=0), seed=0)
    assert (abs(result.theta - theta) < 4 * bound.std).all()
    assert result.stderr == pytest.approx(bound.std, rel=0.3)
