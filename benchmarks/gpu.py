"""Check the CUDA samplers against exact answers, and time them: python benchmarks/gpu.py

With NUMBA_ENABLE_CUDASIM=1 it makes only small checks, in Numba's simulator.
"""

import sys
import time
import warnings

import numpy as np

import mrfisher as mrf
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.cuda.device import IS_SIMULATED, require_gpu
from mrfisher.kernels.cuda.multispin import CudaBitSampler
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout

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
    (mrf.ising(mrf.Lattice((1024, 1024), True)), [0.8]),
    (mrf.potts(mrf.Lattice((200, 300)), 3), [0.6]),
    (mrf.Model(mrf.Lattice((7, 301)), 3, [mrf.Agreement(), mrf.Count(1)]), [0.5, -0.3]),
    (
        mrf.Model(mrf.Lattice((9, 40)), 2, [mrf.Agreement(), mrf.Count(1, np.arange(360) / 360)]),
        [0.5, 0.4],
    ),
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


def updates_per_nanosecond(side, states):
    """On a critical torus, with the statistic summed after each sweep and copied to the host."""
    model = mrf.potts(mrf.Lattice((side, side), periodic=True), states)
    folding = fold(model.graph, min(side**2 // 512, 64))
    layout = Layout(model, columns_of(model.features, 1), folding)
    sampler = CudaBitSampler(layout, np.array([mrf.critical_theta(states)]), eager=True)
    block = sampler.start(np.random.SeedSequence(0), np.full(sampler.chains, -1))
    sweeps, seconds = 500, []
    for _ in range(4):
        started = time.perf_counter()
        sampler.advance(block, sweeps)
        seconds.append(time.perf_counter() - started)
    return sweeps * sampler.chains * side**2 / np.median(seconds[1:]) / 1e9


if __name__ == "__main__":
    require_gpu()
    warnings.filterwarnings("ignore", "overflow")  # The simulator's, from the generator.
    worst = max(errors_apart(*case) for case in (SMALL if IS_SIMULATED else SMALL + LARGE))
    for side, states in (
        () if IS_SIMULATED else ((32, 2), (256, 2), (2048, 2), (4096, 2), (2048, 3))
    ):
        speed = updates_per_nanosecond(side, states)
        print(f"{states} states, {side}×{side}: {speed:.4g} updates a ns")
    sys.exit(int(worst > 4.5))
