"""How well a hidden field predicts each value from its neighbours' labels.

The sum of the log-densities is the pseudo-likelihood of Stanford and Raftery (2002). It chooses
between peaks, noise laws, shading and numbers of classes.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from mrfisher.hidden.layout import neighbor_counts
from mrfisher.hidden.stochastic_em import StochasticEM
from mrfisher.models.emission import is_seen
from mrfisher.runtime.arrays import Floats, Integers

MOST_SITES = 50_000


class Predictive(NamedTuple):
    """At some `sites`: (K, n) log-chances given the neighbours, and log-densities of the values."""

    sites: Integers
    prior: Floats
    densities: Floats

    @classmethod
    def of(cls, em: StochasticEM, most: int = MOST_SITES) -> Self:
        """The sites are the same for any run on the same image."""
        sites = some_of(np.flatnonzero(is_seen(em.values)), most)
        pulls = em.theta[0] * neighbor_counts(em.words, em.chain.slots, sites, em.states)
        pulls += 0 if em.prior is None else em.prior[:, sites]
        densities = em.emission.log_densities(em.values[sites], em.theta[1:], em.states)
        return cls(sites, log_softmax(pulls, axis=0), np.maximum(densities, -1e4))

    @property
    def scores(self) -> Floats:
        return logsumexp(self.prior + self.densities, axis=0)

    @property
    def chances(self) -> Floats:
        return softmax(self.prior + self.densities, axis=0)

    @property
    def likeliest(self) -> Integers:
        return (self.prior + self.densities).argmax(axis=0)


def some_of(sites: Integers, most: int) -> Integers:
    """One at random from each of so many even stretches, so that no pattern lines up with them."""
    if len(sites) <= most:
        return sites
    places = (np.arange(most) + np.random.default_rng(0).random(most)) * (len(sites) / most)
    return sites[places.astype(np.int64)]
