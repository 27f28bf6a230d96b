"""Fits on maps, on one core, beside CHOLMOD and TMB: python benchmarks/maps.py

The peers need R with Matrix and TMB. `Rscript` is sought on the path.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gaussian import COUNTIES, planar
from timing import header, row, seconds, versus, versus_header

import mrfisher as mrf


class Map:
    """Data on a graph. Each fit starts from a new model, and gives its errors."""

    def __init__(self, graph):
        random, self.graph = np.random.default_rng(0), graph
        self.covariates = np.c_[np.ones(graph.size), random.normal(size=graph.size)]
        self.expected = random.lognormal(1.5, 1, graph.size)

    def model(self, name):
        if name == "car":
            return mrf.car(self.graph, self.covariates)
        return mrf.Hidden(mrf.car(self.graph, self.covariates, name), mrf.Poisson(self.expected))

    def data(self, name):
        if name == "car":
            model = self.model(name)
            return mrf.sample(model, [1, 2, 0.8 * model.rho_range[1], 1], seed=0)[0]
        return mrf.sample(self.model("leroux"), [0, 0.2, 0.9, 0.4], seed=0)[0]

    def fit(self, name, data, seed):
        return mrf.fit(self.model(name), data, check=False, seed=seed, workers=1, max_seconds=3600)

    def peer(self, name, data, folder):
        columns = np.c_[data, self.covariates[:, 1], self.expected]
        plain = {"delimiter": ",", "comments": ""}
        np.savetxt(folder / "areas.csv", columns, header="y,x,expected", **plain)
        np.savetxt(folder / "edges.csv", self.graph.edges, "%d", header="a,b", **plain)
        limit = 0.999 * self.model(name).rho_range[1]
        command = ["Rscript", Path(__file__).with_name("maps.R"), name, folder, str(limit)]
        one_core = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        printed = subprocess.run(command, env=one_core, capture_output=True, check=True).stdout
        return map(float, printed.split()[-2:])


def race(name, title, own, folder):
    data, is_car = own.data(name), name == "car"
    taken = seconds(lambda seed: own.fit(name, data, seed), 5 if len(data) < 10_000 else 1)
    (theirs, estimate), ours = own.peer(name, data, folder), own.fit(name, data, 0)
    index = -2 if is_car else -1
    gap = abs(estimate - ours.theta[index]) / ours.stderr[index]
    peer = "CHOLMOD" if is_car else f"TMB, {gap:.1f} errors off"
    assert gap < 0.01 or not is_car
    versus(f"{title}, {len(data):,} areas", taken, peer, theirs, "s", 2)


def million(name):
    own = Map(planar(10**6))
    data, started = own.data(name), time.perf_counter()
    own.fit(name, data, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row(name, f"{time.perf_counter() - started:.0f} s", f"{peak / 1e6:.1f} GB")


if __name__ == "__main__" and sys.argv[1:]:
    million(sys.argv[1])
elif __name__ == "__main__":
    maps = [Map(mrf.read_graph(COUNTIES) if COUNTIES.exists() else planar(3071))]
    maps += [Map(planar(50_000)), Map(planar(250_000))]
    versus_header()
    with tempfile.TemporaryDirectory() as folder:
        for each in maps:
            race("car", "CAR fit", each, Path(folder))
        for structure in "leroux", "intrinsic":
            for each in maps[:2]:
                race(structure, f"Poisson counts, {structure}", each, Path(folder))
    header("a million areas", "time", "memory")
    sys.stdout.flush()
    for model in "car", "leroux", "bym2":
        subprocess.run([sys.executable, __file__, model], check=True)
