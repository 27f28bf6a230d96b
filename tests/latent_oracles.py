"""Exact answers for latent Gaussian fields, by dense algebra and by quadrature along a path."""

import itertools

import numpy as np
from scipy import spatial, stats
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

import mrfisher as mrf


def random_map(sites, random):
    """Two mainlands and two islands."""
    points = random.random((sites - 2, 2))
    corners = spatial.Delaunay(points).simplices
    edges = np.concatenate([corners[:, :2], corners[:, 1:], corners[:, ::2]])
    is_west = points[:, 0] < 0.25
    return mrf.Graph(edges[is_west[edges[:, 0]] == is_west[edges[:, 1]]], sites)


def structure_matrix(graph, structure, rho=None):
    """The field's covariance for a variance of 1."""
    links, identity = np.zeros((graph.size,) * 2), np.eye(graph.size)
    links[tuple(graph.edges.T)] = graph.weights if isinstance(graph, mrf.Graph) else 1
    links += links.T
    sums = links.sum(axis=1)
    laplacian, degrees = np.diag(sums) - links, np.where(sums > 0, sums, 1)
    if structure in ("intrinsic", "scaled", "bym2"):
        found = np.linalg.pinv(laplacian, 1e-10, hermitian=True)
        count, labels = connected_components(links)
        for label in range(count * (structure != "intrinsic")):
            block = np.ix_(labels == label, labels == label)
            own = found[block] + (np.sum(labels == label) == 1)
            found[block] = own / stats.gmean(np.diag(own))
        return rho * found + (1 - rho) * identity if structure == "bym2" else found
    lagged = identity - rho * links / degrees[:, None]
    precisions = {
        "proper": identity - rho * links,
        "degree": np.diag(degrees) - rho * links,
        "leroux": rho * laplacian + (1 - rho) * identity,
        "sar": lagged.T @ lagged,
    }
    return np.linalg.inv(precisions[structure])


class Path:
    """Counts along a path. The field is then a Markov chain, which a grid integrates out."""

    def __init__(self, sizes, is_binomial, structure):
        self.sizes, self.is_binomial, self.structure = sizes, is_binomial, structure
        emission = mrf.Binomial(sizes) if is_binomial else mrf.Poisson(sizes)
        self.model = mrf.Hidden(mrf.car(mrf.Lattice(len(sizes)), None, structure), emission)

    def forward(self, data, theta):
        """The grid, each site's transition and terms, and the rows' log-likelihoods."""
        covariance = theta[2] * structure_matrix(self.model.graph, self.structure, theta[1])
        variances, lagged = np.diag(covariance), np.append(0, np.diag(covariance, 1))
        slopes = lagged / np.roll(variances, 1)
        deviations, reach = np.sqrt(variances - slopes * lagged), 7 * variances.max() ** 0.5
        gap = min(0.6 * deviations.min(), 0.8 / np.sqrt(np.nanmax(data) + 4))
        grid = np.linspace(-reach, reach, count := int(2 * reach / gap) + 2)
        eta, values, sizes = (
            theta[0] + grid,
            np.transpose(data)[..., None],
            self.sizes[:, None, None],
        )
        if self.is_binomial:
            terms = stats.binom.pmf(values, sizes, expit(eta))
        else:
            terms = stats.poisson.pmf(values, sizes * np.exp(eta))
        law, total, steps = np.full((len(data), count), 1 / count), 0, []
        for slope, deviation, own in zip(
            slopes, deviations, np.nan_to_num(terms, nan=1), strict=True
        ):
            step = np.exp(-(((grid - slope * grid[:, None]) / deviation) ** 2) / 2)
            step *= (grid[1] - grid[0]) / deviation / np.sqrt(2 * np.pi)
            law = law @ step * own
            total, law = total + np.log(law.sum(axis=1)), law / law.sum(axis=1, keepdims=True)
            steps.append((law, step, own))
        return eta, steps, total

    def log_likelihood(self, data, theta):
        return self.forward(data, theta)[2]

    def scores(self, data, theta):
        ends = [
            [self.log_likelihood(data, theta + way * h) for way in (1, -1)]
            for h in 1e-5 * np.eye(3)
        ]
        return np.array([(ahead - behind) / 2e-5 for ahead, behind in ends])

    def maximum(self, data, fit):
        theta = fit.theta
        for _ in range(2):
            theta = theta + fit.covariance @ self.scores(data, theta).sum(axis=1)
        return theta

    def information(self, theta):
        data = np.array(list(itertools.product(*(range(size + 1) for size in self.sizes))), float)
        scores = self.scores(data, theta)
        return scores * np.exp(self.log_likelihood(data, theta)) @ scores.T

    def marginals(self, data, theta):
        """The grid of η, and each site's chances on it."""
        eta, steps, _ = self.forward(data[None], theta)
        later, found = np.ones(len(eta)), []
        for law, step, own in steps[::-1]:
            found.append(law[0] * later / (law[0] @ later))
            later = step @ (own[0] * later)
            later /= later.max()
        return eta, np.array(found[::-1])
