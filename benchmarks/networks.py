"""Networks, beside scikit-learn: python benchmarks/networks.py"""

import resource
import warnings

import numpy as np
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from timing import header, machine_scale, row, seconds, versus, versus_header

import mrfisher as mrf


def sparse_data(rows, size):
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, size))
    for site in range(3, size):
        values[:, site] += 0.5 * values[:, site - 1] + 0.3 * values[:, random.integers(site - 1)]
    return values


def node_by_node(data):
    for site in range(data.shape[1]):
        LogisticRegression(alpha=0, max_iter=500).fit(np.delete(data, site, 1), data[:, site])


def lasso_path(data):
    correlations = np.corrcoef(data.T)
    for share in np.geomspace(1, 0.01, 100):
        with warnings.catch_warnings(action="ignore"):
            graphical_lasso(correlations, share * abs(np.triu(correlations, 1)).max(), tol=1e-2)


def beside_peers():
    versus_header()
    random = np.random.default_rng(0)
    data = 1 * (0.4 * random.normal(size=(3000, 1)) + random.normal(size=(3000, 100)) > 0)
    ours = seconds(lambda _: mrf.fit(mrf.network(100), data, "pseudolikelihood", workers=1), 3)
    theirs = "scikit-learn, with no errors", seconds(lambda _: node_by_node(data), 3)
    versus("Pseudo-likelihood with joint errors, 100 variables", ours, *theirs, "s", 0.17)
    for size, recorded in (100, 0.59), (300, 16.8):
        data = sparse_data(1000, size)
        ours = seconds(lambda _, own=data: mrf.sparse_network(own, kind="gaussian", refit=False), 3)
        work = f"EBIC graphical lasso, {size} variables"
        versus(work, ours, "qgraph (recorded, scaled)", recorded * machine_scale(), "s", 2)
        if size == 100:
            versus(
                work, ours, "scikit-learn", seconds(lambda _, own=data: lasso_path(own), 1), "s", 2
            )


def at_scale():
    header("300 variables and 5,000 rows, selected and fitted", "edges", "time", "peak memory")
    values = sparse_data(5000, 300)
    for kind, data, method in (
        ("gaussian", values, "mle"),
        ("binary", values > 0, "pseudolikelihood"),
    ):
        found = []

        def work(_, kind=kind, data=data, method=method, found=found):
            found.append(mrf.sparse_network(data, kind=kind))
            mrf.fit(found[-1].model, data, method)

        taken, peak = seconds(work, 1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(kind, str(len(found[0].edges)), f"{taken:.2g} s", f"{peak:.2f} GB")


if __name__ == "__main__":
    at_scale()
    with threadpool_limits(1):
        beside_peers()
