"""Hidden fields, beside nipy and ANTs: python benchmarks/segmentation.py"""

import subprocess
import sys
import tempfile

import numpy as np
from brain import noisy_brain
from timing import header, machine_scale, peer, row, seconds, versus, versus_header

import mrfisher as mrf
from mrfisher.hidden.stochastic_em import Copies, StochasticEM
from mrfisher.runtime.execution import running

LARGE = """
import sys, time, numpy as np, mrfisher as mrf
data = np.load(sys.argv[1])
image, mask, started = data["image"], data["mask"], time.perf_counter()
mrf.segment(image, 3, mask, seed=0).fit
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(time.perf_counter() - started, int(peak) / 1e6)
"""
PLAIN = {"shading": 0, "shared_sd": True}
"""The peer neither corrects shading nor chooses a law."""


def hidden(side):
    return mrf.Hidden(mrf.potts(mrf.Lattice((side, side)), 3), mrf.Normal(shared_sd=True))


def beside_peers():
    versus_header()
    model = hidden(512)
    values = mrf.sample(model, [0.8, 0, 1, 2, 0.6], seed=0).reshape(-1, 1)
    with running(0, 1, None, 600) as run:
        copies = Copies.of(model.graph, model.graph.edges, None, 1)
        em = StochasticEM(copies, model.emission, values, 3, run)
        ours = 1e3 * seconds(lambda _: list(em.iterations(100, run))) / 100
    theirs = "bayesImageS (recorded, scaled)", 48 * machine_scale()
    versus("Hidden Potts iteration, 512×512, K = 3", ours, *theirs, "ms", 20)
    image, mask, _ = noisy_brain()
    ours = seconds(lambda seed: mrf.segment(image, 3, mask, seed=seed, workers=1, **PLAIN))
    theirs = "nipy", peer("nipy_labels", image, mask, 3)[0]
    versus("Labels for the 2 mm brain", ours, *theirs, "s", 3)


def accuracy():
    header("noise", "mrfisher", "nipy")
    for noise in 0.01, 0.03, 0.05, 0.07, 0.09, 0.12, 0.15, 0.2:
        image, mask, truth = noisy_brain(noise=noise)
        both = mrf.segment(image, 3, mask, seed=0).labels, peer("nipy_labels", image, mask, 0)[1]
        row(f"{noise:.0%}", *(f"{(labels == truth)[mask].mean():.4f}" for labels in both))


def shaded():
    header("shading", "mrfisher", "time", "N4 and Atropos", "time")
    image, mask, truth = noisy_brain(noise=0.05)
    x, y, z = np.meshgrid(*[np.linspace(-1, 1, side) for side in image.shape], indexing="ij")
    bias = np.sin(2 * x + 1) * np.cos(1.5 * y) + 0.6 * z
    bias = (bias - bias[mask].min()) / np.ptp(bias[mask]) - 0.5
    for strength in 0, 0.4:
        uneven, cells = image * (1 + strength * bias), []
        ours = seconds(lambda seed, own=uneven: mrf.segment(own, 3, mask, seed=seed), 3)
        for taken, labels in (
            (ours, mrf.segment(uneven, 3, mask, seed=0).labels),
            peer("ants_labels", uneven, mask),
        ):
            cells += [f"{(labels == truth)[mask].mean():.4f}", f"{taken:.2g} s"]
        row(f"±{strength / 2:.0%}", *cells)


def on_all_cores():
    header("on two cores", "time", "target")
    for sd in 0.3, 0.6, 1.0:
        taken = seconds(
            lambda s, sd=sd: mrf.bound(hidden(64), [0.8, 0, 1, 2, sd], rtol=0.02, seed=s), 3
        )
        row(f"Bound to 2%, 64×64, K = 3, deviation {sd}", f"{taken:.2g} s", "30 s")
    for side in 64, 512:
        image = mrf.sample(hidden(side), [0.8, 0, 1, 2, 0.6], seed=0)
        taken = seconds(lambda s, side=side, image=image: mrf.fit(hidden(side), image, seed=s), 3)
        row(f"MLE with errors and check, {side}×{side}, deviation 0.6", f"{taken:.2g} s", "")
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        image, mask, _ = noisy_brain(step=1)
        np.savez(file.name, image=image, mask=mask)
        report = subprocess.check_output([sys.executable, "-c", LARGE, file.name])
    taken, gigabytes = map(float, report.split())
    row("The 1 mm brain, with errors", f"{taken:.3g} s, {gigabytes:.2f} GB", "30 s, 1 GB")


if __name__ == "__main__":
    beside_peers()
    accuracy()
    shaded()
    on_all_cores()
