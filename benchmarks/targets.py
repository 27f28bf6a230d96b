"""Large fields and other hard cases, beside version 0.1 or a peer: python benchmarks/targets.py

A pattern, as in `targets.py torus`, picks rows. Each time is CPU seconds in a process of its own,
after a smaller call that compiles. It takes about half an hour, most of it in version 0.1.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import header, machine_scale, peer, row

import mrfisher as mrf

ROOT, RELEASE = Path(__file__).parents[1], "1fc5cc9"
SHARED = ROOT.parent / "shared"
ONE_CORE = {"seed": 0, "workers": 1}
RECORDED_WOLFF_SECONDS = 54
MOST_SECONDS = 900


def timed(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def bound(shape, states, periodic, theta=None, rtol=0.01):
    def call(sides, rtol):
        model = mrf.potts(mrf.Lattice(sides, periodic=periodic), states)
        at = theta or mrf.critical_theta(states)
        mrf.bound(model, at, rtol=rtol, max_seconds=MOST_SECONDS, **ONE_CORE)

    call((16,) * len(shape), 0.1)
    return timed(partial(call, shape, rtol))


def glass():
    cube = mrf.Lattice((8, 8, 8), periodic=True)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(cube.edges))
    model = mrf.Model(cube, 2, [mrf.Agreement(weights=signs)])
    return timed(lambda: mrf.bound(model, 3, rtol=0.05, **ONE_CORE))


def critical_draw():
    def call(side):
        model = mrf.ising(mrf.Lattice((side, side), periodic=True))
        mrf.sample(model, mrf.critical_theta(2), **ONE_CORE)

    call(512)
    return timed(partial(call, 1024))


def race(name, wanted):
    """The call at this place in one of the shared races."""
    sys.path.append(str(SHARED))
    import races

    for place, (_, call) in enumerate(getattr(races, name)(np.random.default_rng(0))):
        first = timed(call)  # A call may need those before it.
        if place == wanted:
            return timed(call) if first < 60 else first


def metric_costs():
    rows, columns = np.indices((64, 64))
    seen = (rows // 16 * 5 + columns // 16 * 3) % 16
    seen = seen + 2.5 * np.random.default_rng(0).normal(size=(64, 64))
    costs = np.minimum((seen[..., None] - np.arange(16)) ** 2 / 6, 6)
    return costs, 3.0 * np.minimum(abs(np.arange(16)[:, None] - np.arange(16)), 3)


def likeliest(field):
    mrf.most_likely(field, **ONE_CORE)
    started = time.perf_counter()  # The solver runs in another process.
    mrf.most_likely(field, **ONE_CORE)
    return time.perf_counter() - started


def expansion():
    costs, pair = metric_costs()
    factors = [((site,), -own) for site, own in enumerate(costs.reshape(-1, 16))]
    factors += [(tuple(edge), -pair) for edge in mrf.Lattice((64, 64)).edges.tolist()]
    return likeliest(mrf.markov_network([16] * 4096, factors, log=True))


def promedas(number):
    path = SHARED / "data" / "uai" / "map" / f"Promedas_{number}.uai"
    return likeliest(mrf.read_uai(path, path.with_suffix(".uai.evid")))


def toulbar2(number):
    import pytoulbar2

    started, problem = time.perf_counter(), pytoulbar2.CFN(resolution=7, verbose=-1)
    problem.Read(str(SHARED / "data" / "uai" / "map" / f"Promedas_{number}.uai"))
    problem.Solve()
    return time.perf_counter() - started


def from_sampling(name, *arguments):
    import sampling

    return getattr(sampling, name)(*arguments) * (1e-9 if "nano" in name else 1)


def update_of(algorithm):
    return 1e-9 * peer("mcising_site_nanoseconds", 32, algorithm)


CRITICAL_CUBE = 0.44331
THE_RELEASE, NONE = ("0.1", None), ("", None)
ROWS = {
    "K = 3, 200×200 torus": (partial(bound, (200, 200), 3, True), THE_RELEASE, "4×"),
    "K = 3, 256×256 torus": (partial(bound, (256, 256), 3, True), THE_RELEASE, "4×"),
    "Ising, 32³ torus": (
        partial(bound, (32,) * 3, 2, True, CRITICAL_CUBE),
        ("mcising Wolff (recorded, scaled)", lambda: RECORDED_WOLFF_SECONDS * machine_scale()),
        "20×",
    ),
    "Ising, 48³ torus": (partial(bound, (48,) * 3, 2, True, CRITICAL_CUBE), THE_RELEASE, "8×"),
    "Ising, 64³ torus": (partial(bound, (64,) * 3, 2, True, CRITICAL_CUBE), THE_RELEASE, "8×"),
    "K = 4, free 256×256": (partial(bound, (256, 256), 4, False), THE_RELEASE, "5×"),
    "K = 3, free 1024×1024": (partial(bound, (1024, 1024), 3, False), THE_RELEASE, "5×"),
    "K = 10, 64×64 torus, 5%": (
        partial(bound, (64, 64), 10, True, rtol=0.05),
        THE_RELEASE,
        "4×",
    ),
    "Random ±1 couplings, 8³, θ = 3, to 5%": (glass, NONE, "120 s of CPU"),
    "Ising, 32×32 torus, by sampling": (
        partial(from_sampling, "bound_seconds", 32, 2, 1, 0.01, 21),
        ("mcising Wolff", partial(peer, "wolff_seconds_to_one_percent")),
        "50×",
    ),
    "Ising update of a site": (
        partial(from_sampling, "site_nanoseconds", 32, 2, "gibbs"),
        ("mcising Metropolis", partial(update_of, "metropolis")),
        "100×",
    ),
    "Swendsen-Wang for a site": (
        partial(from_sampling, "site_nanoseconds", 32, 2, "swendsen-wang"),
        ("mcising", partial(update_of, "swendsen_wang")),
        "24×",
    ),
    "A draw of a critical 1024×1024 torus": (
        critical_draw,
        (
            "mcising",
            partial(peer, "mcising_draw_seconds", 1024, "swendsen_wang", 0.8814),
        ),
        "2×",
    ),
    "A draw of an ordered 2048×2048 torus": (
        partial(race, "ordered_draw", 0),
        ("mcising", partial(peer, "mcising_draw_seconds", 2048, "metropolis", 1.1)),
        "2×",
    ),
    **{
        title: (partial(race, name, place), (other, partial(race, name, place + 1)), target)
        for title, name, place, other, target in [
            ("1,000 draws of 100 variables", "network_draws", 0, "Gibbs in NumPy", "2×"),
            ("Sparse CRF, training", "sparse_crf", 0, "python-crfsuite", "2×"),
            ("Sparse CRF, 1,000 single sentences", "sparse_crf", 2, "python-crfsuite", "2×"),
            ("Autologistic fit, 100,000 rows", "autologistic", 0, "scikit-learn, no errors", "1×"),
        ]
    },
    "Likeliest state with metric costs": (
        expansion,
        ("PyMaxflow", lambda: peer("pymaxflow_expansion", *metric_costs())),
        "2×",
    ),
    **{
        f"Likeliest state, Promedas {n}": (
            partial(promedas, n),
            ("toulbar2", partial(toulbar2, n)),
            "0.5×",
        )
        for n in (11, 15, 30, 60)
    },
    "Segmenting 2000×2000 colours": (partial(race, "colour_image", 0), THE_RELEASE, "10×"),
    "Belief propagation, K = 16": (partial(race, "belief_propagation", 0), THE_RELEASE, "10×"),
    "Study of an ordered field": (partial(race, "ordered_study", 0), THE_RELEASE, "10×"),
}


def measured(title, who, folder, source=None):
    """Seconds and gigabytes."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    environment |= {"PYTHONPATH": source} if source else {}
    command = [sys.executable, Path(__file__).resolve(), title, who]
    run = subprocess.run(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True)
    return (np.nan, np.nan) if run.returncode else tuple(map(float, run.stdout.split()[-2:]))


def main(pattern):
    header("work", "mrfisher", "memory", "beside", "its time", "ratio", "target")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "src"])
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        for title in filter(re.compile(pattern).search, ROWS):
            _, (name, other), target = ROWS[title]
            ours, memory = measured(title, "ours", folder)
            cells = ["", ""]
            if name:
                who = ("peer", folder) if other else ("ours", folder, f"{folder}/src")
                theirs = measured(title, *who)[0]
                cells = [f"{theirs:.3g} s", f"{theirs / ours:.3g}×"]
            row(title, f"{ours:.3g} s", f"{memory:.1f} GB", name, *cells, target)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        work, (_, rival), _ = ROWS[sys.argv[1]]
        taken = (work if sys.argv[2] == "ours" else rival)()
        print(taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    else:
        main("".join(sys.argv[1:]))
