"""Small random fields, and their exact distributions by plain multiplication."""

import numpy as np

import mrfisher as mrf


def random_field(seed, sites=7, zeros=0.15, scale=1.0, most_states=3):
    """The field and the product of its factors. Scopes may be empty, repeated or unsorted."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most_states + 1, sites).tolist()
    factors, product, witness = [], np.ones(sizes), rng.integers(sizes)
    for _ in range(rng.integers(0, 2 * sites)):
        scope = rng.permutation(sites)[: rng.integers(0, 4)].tolist()
        table = np.array(np.exp(scale * rng.normal(size=[sizes[v] for v in scope])))
        is_zero = np.array(rng.random(table.shape) < zeros)
        is_zero[tuple(witness[scope])] = False
        table[is_zero] = 0
        factors.append((scope, table))
        product = np.einsum(product, range(sites), table, scope, range(sites))
    return mrf.markov_network(sizes, factors), product


def marginal(product, *axes):
    return np.einsum(product, range(product.ndim), axes) / product.sum()
