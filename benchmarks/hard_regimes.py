"""Large, frozen and first-order fields, on all cores: python benchmarks/hard_regimes.py"""

import time

import numpy as np
from brain import brain_mask
from timing import header, row, seconds

import mrfisher as mrf


def brain():
    mask = brain_mask()

    def bound(method, seed, rtol=0.01):
        return mrf.bound(mrf.potts(mrf.Lattice(mask=mask), 3), 0.4, method, rtol, seed=seed)

    plain, slope = (seconds(lambda seed, m=method: bound(m, seed)) for method in ("gibbs", "auto"))
    truth = bound("gibbs", 0, rtol=0.0015).fisher[0, 0]
    results = [bound("auto", seed) for seed in range(200)]
    covered = np.mean([abs(r.fisher[0, 0] - truth) < 1.96 * r.fisher_error[0, 0] for r in results])
    header("brain mask, K = 3, θ = 0.4, to 1%", "time", "95% intervals that cover, of 200")
    row("Sample variance", f"{plain:.3g} s", "")
    row("Slope of the mean", f"{slope:.3g} s ({plain / slope:.1f}× faster)", f"{covered:.1%}")


def tori():
    header("torus", "method", "information", "time")
    ten = mrf.critical_theta(10)
    for side, states, theta, rtol in (32, 2, 4, 0.01), (32, 10, ten, 0.05), (64, 10, ten, 0.05):
        model = mrf.potts(mrf.Lattice((side, side), periodic=True), states)
        mrf.bound(model.resized(16), theta, "monte-carlo", rtol=0.1, seed=0)
        started = time.perf_counter()
        result = mrf.bound(model, theta, "monte-carlo", rtol, seed=0, max_seconds=300)
        row(
            f"{side}×{side}, K = {states}, θ = {theta:.4g}",
            result.method,
            f"{result.fisher[0, 0]:.4g} ± {result.relative_error:.1%}",
            f"{time.perf_counter() - started:.3g} s",
        )


if __name__ == "__main__":
    brain()
    tori()
