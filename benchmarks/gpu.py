"""Check the CUDA sampler against exact answers, and time it: python benchmarks/gpu.py

With NUMBA_ENABLE_CUDASIM=1 it makes only small checks, in Numba's simulator.
"""

import os
import sys
import time
import warnings

import numpy as np

import mrfisher as mrf
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.cuda import CudaSampler, require_gpu

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
TRIPLE = mrf.Table([(0, 1, 2)], np.eye(27)[5].reshape(3, 3, 3) + np.eye(3))
SMALL = [
    (mrf.ising(mrf.Lattice((2, 2))), [0.9]),
    (
        mrf.Model(mrf.Graph([(0, 1)], 3), 3, [mrf.Agreement(), mrf.Count(1, [1, -2, 0.5]), TRIPLE]),
        [-0.7, 0.6, 1.1],
    ),
]
LARGE = [
    (mrf.ising(mrf.Lattice((32, 32), True)), [0.7]),
    (mrf.potts(mrf.Lattice((200, 300)), 3), [0.6]),
]


def errors_apart(model, theta):
    samples = 1000 if IS_SIMULATED else 200_000
    found = mrf.bound(model, theta, "gibbs", samples=samples, seed=0, workers=1, device="cuda")
    exact = mrf.bound(model, theta, "exact", rtol=1e-4)
    gaps = (
        abs(found.fisher - exact.fisher) / found.fisher_error,
        abs(found.mean - exact.mean) / found.mean_error,
    )
    print(f"{model.describe()}: {found.method} is {max(map(np.max, gaps)):.1f} errors from exact")
    return max(map(np.max, gaps))


def updates_per_nanosecond(side, sweeps=200):
    model = mrf.ising(mrf.Lattice((side, side), periodic=True))
    sampler = CudaSampler(model.at(mrf.critical_theta(2)), columns_of(model.features, 1), 1e6)
    block = sampler.start(np.random.SeedSequence(0), np.full(sampler.chains, -1))
    sampler.advance(block, 2)
    started = time.perf_counter()
    sampler.advance(block, sweeps)
    return sweeps * block.labels.size / (time.perf_counter() - started) / 1e9


if __name__ == "__main__":
    require_gpu()
    warnings.filterwarnings("ignore", "overflow")  # The simulator's, from the generator.
    worst = max(errors_apart(*case) for case in (SMALL if IS_SIMULATED else SMALL + LARGE))
    for side in () if IS_SIMULATED else (32, 256, 2048):
        print(f"Ising, {side}×{side}: {updates_per_nanosecond(side):.3g} updates a ns")
    sys.exit(int(worst > 4.5))
