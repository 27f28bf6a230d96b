"""Estimation, beside the recorded times of R packages: python benchmarks/fitting.py"""

from pathlib import Path

import numpy as np
from scipy import ndimage
from timing import header, machine_scale, row, seconds, versus, versus_header

import mrfisher as mrf

ENDIVE = Path(__file__).parents[2] / "shared" / "data" / "endive_grid.csv"


def potts(side, states):
    return mrf.potts(mrf.Lattice((side, side)), states)


def beside_peers():
    scale, critical = machine_scale(), mrf.critical_theta(2)
    versus_header()
    if ENDIVE.exists():
        data, terms = np.loadtxt(ENDIVE, delimiter=","), [mrf.Count(1), mrf.Agreement()]
        ours = seconds(
            lambda _: mrf.fit(mrf.Model(mrf.Lattice(data.shape), 2, terms), data, workers=1)
        )
        versus(
            "Exact MLE with errors, endive", ours, "GiRaF (recorded, scaled)", 8.8 * scale, "s", 10
        )

    small, large = (mrf.sample(potts(side, 2), critical, seed=0) for side in (32, 256))
    settings = {"draws": 1000, "sweeps": 10, "workers": 1}
    ours = seconds(lambda seed: mrf.fit(potts(32, 2), small, "exchange", seed=seed, **settings))
    work = "Exchange, 1,000 steps of 10 sweeps after burn-in, 32×32"
    versus(work, ours, "bayesImageS (recorded, scaled)", scale, "s", 20)
    ours = seconds(lambda _: mrf.fit(potts(256, 2), large, "pseudolikelihood", workers=1), 15)
    work = "Pseudo-likelihood with errors and check, 256×256"
    versus(work, ours, "mrf2d (recorded, scaled)", 0.8 * scale, "s", 40)


def large_fits():
    header("MLE with errors and check, on two cores", "engine", "time", "target")

    def time(name, model, data, target, repeats=3):
        def work(seed):
            return mrf.fit(model(), data, seed=seed)

        row(name, work(0).engine, f"{seconds(work, repeats):.3g} s", target)

    rng = np.random.default_rng(0)
    for theta in 0.6, 1.0:
        image = mrf.sample(potts(512, 3), theta, seed=0)
        time(f"512×512, K = 3, drawn at θ = {theta}", lambda: potts(512, 3), image, "5 s")
    smooth = np.digitize(ndimage.gaussian_filter(rng.normal(size=(512, 512)), 3), [-0.04, 0.04])
    time("512×512, K = 3, smooth blobs", lambda: potts(512, 3), smooth, "5 s")
    couplings = rng.normal(0, 0.1, 1225) + 0.8 * (rng.random(1225) < 0.03)
    rows = mrf.sample(mrf.network(50), np.r_[rng.normal(-0.5, 0.3, 50), couplings], 5000, seed=0)
    time("Network of 50 variables, 5,000 rows", lambda: mrf.network(50), rows, "30 s", 1)


if __name__ == "__main__":
    beside_peers()
    large_fits()
