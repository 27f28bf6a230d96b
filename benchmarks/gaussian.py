"""Gaussian fields, on one core: python benchmarks/gaussian.py"""

import resource
import time
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay
from timing import header, row, seconds

import mrfisher as mrf

COUNTIES = Path(__file__).parents[2] / "shared" / "data" / "county_edges.csv"


def planar(size):
    corners = Delaunay(np.random.default_rng(0).random((size, 2))).simplices
    return mrf.Graph(np.concatenate([corners[:, :2], corners[:, 1:], corners[:, ::2]]))


def fit_with_intervals(graph):
    """The work of one fit from a new model, for data near the limit of ρ."""
    covariates = np.c_[np.ones(graph.size), np.random.default_rng(0).normal(size=graph.size)]
    model = mrf.car(graph, covariates)
    data = mrf.sample(model, [1, 2, 0.95 * model.rho_range[1], 0.5], seed=0)
    return lambda _: mrf.fit(mrf.car(graph, covariates), data).interval()


if __name__ == "__main__":
    header("from a new model", "time", "target")
    taken = seconds(lambda _: mrf.bound(mrf.car(mrf.Lattice((1024, 1024))), [0, 0.24, 1]))
    row("Bound on a 1024×1024 lattice", f"{taken:.2g} s", "1 s")
    if COUNTIES.exists():
        taken = seconds(fit_with_intervals(mrf.read_graph(COUNTIES)))
        row("CAR fit with errors and intervals, 3,071 counties", f"{taken:.2g} s", "1 s")
    work, started = fit_with_intervals(planar(250_000)), time.perf_counter()
    work(0)
    taken, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row(
        "The same, a triangulation of 250,000 points",
        f"{taken:.2g} s, {peak / 1e6:.1f} GB",
        "60 s, 2 GB",
    )
