"""A study on one and on two Dask workers: python benchmarks/cluster.py"""

import pickle
import time

import numpy as np
from distributed import Client, LocalCluster
from timing import header, row

import mrfisher as mrf

MODEL, THETAS = mrf.ising(mrf.Lattice((32, 32))), np.linspace(0.1, 0.8, 8)
REPLICATES, BATCHES = 3072, 16


def study(executor, replicates=REPLICATES, draws=1000):
    estimators = "mle", "pseudolikelihood", "exchange"
    return mrf.efficiency(
        MODEL, THETAS, estimators, replicates, draws=draws, sweeps=10, seed=0, executor=executor
    )


def measure(workers):
    """The seconds for the study, and for an empty task."""
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        study(client, 256, 10)  # Each worker loads the kernels.
        started = time.perf_counter()
        study(client)
        middle = time.perf_counter()
        list(client.get_executor(pure=False).map(abs, range(1000)))
        return middle - started, (time.perf_counter() - middle) / 1000


if __name__ == "__main__":
    (one, _), (two, empty) = measure(1), measure(2)
    header("a study of 16 batches", "measured")
    row("One worker", f"{one:.3g} s")
    row("Two workers", f"{two:.3g} s, {one / two:.2f}× faster; the target is 1.8×")
    row("One batch", f"{one / BATCHES:.2g} s")
    row("An empty task", f"{1e3 * empty:.2g} ms")
    row("The model, sent once to each worker", f"{len(pickle.dumps(MODEL)) / 1e3:.2g} kB")
    row("A batch's result", f"{8 * 4 * REPLICATES * len(THETAS) / BATCHES / 1e3:.2g} kB")
